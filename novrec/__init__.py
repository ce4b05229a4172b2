"""Top-N lists that are accurate and new to each user."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from novrec.errors import GateError, InputError, NovrecError
from novrec.models import registry  # noqa: F401  # a config may name the kinds that it lists

if TYPE_CHECKING:
    from novrec.api import Recommender, evaluate, fit, load, run

__all__ = ["GateError", "InputError", "NovrecError", "Recommender", "evaluate", "fit", "load", "run"]


def __getattr__(name: str) -> Any:
    """Spark and Numba load on first use, so that the quick commands stay quick."""
    if name == "ml":
        return import_module("novrec.ml")
    if name in __all__:
        return getattr(import_module("novrec.api"), name)
    raise AttributeError(f"module 'novrec' has no attribute {name!r}")
