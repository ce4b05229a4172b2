"""The models. Each learns from a dataset and scores the catalogue for a block of users."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from novrec.models.base import Model


def model_class(kind: str) -> type[Model]:
    """The class of a `model.kind`. It is imported on demand, so that a job loads only the kernels it runs."""
    name = "bpr" if kind == "bpr-dist" else kind
    return getattr(import_module(f"novrec.models.{name}"), name.capitalize())
