"""Settings of `evaluate`, `sweep` and `tune`."""

from typing import Literal

from pydantic import Field

from novrec.config.inputs import Input
from novrec.config.model import ModelSettings, NoveltySettings
from novrec.config.section import Section


class EvaluationSettings(Section):
    split: Literal["random", "time", "last"] = "random"
    fraction: float = Field(0.2, gt=0, lt=1)
    test: Input | None = None


class Rival(ModelSettings):
    name: str
    novelty: NoveltySettings | None = None


class SweepSettings(Section):
    pass


class TuneSettings(Section):
    pass
