"""Settings of `evaluate`, `sweep` and `tune`."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from novrec.config.inputs import Input
from novrec.config.model import Kind, ModelSettings, NoveltySettings
from novrec.config.section import Section

DEFAULT_RIVALS: tuple[Kind, ...] = ("als", "popular")

Grid = Annotated[list[Annotated[float, Field(ge=0, le=1)]], Field(max_length=101)]


class EvaluationSettings(Section):
    split: Literal["random", "time", "last"] = "random"
    fraction: float = Field(0.2, gt=0, lt=1)
    cut: datetime | None = None
    test: Input | None = None
    repeats: int = Field(1, ge=1, le=100)
    baseline: str | None = None

    @field_validator("cut")
    @classmethod
    def _in_utc_unless_zoned(cls, cut: datetime | None) -> datetime | None:
        return cut and cut.replace(tzinfo=cut.tzinfo or UTC)

    @model_validator(mode="after")
    def _cuts_only_in_time(self) -> Self:
        if self.cut and self.split != "time":
            raise ValueError('cut needs split = "time"')
        return self


class Rival(ModelSettings):
    """A model to train, or `lists` that another system made."""

    name: str = Field(min_length=1)
    novelty: NoveltySettings | None = None
    lists: Input | None = None

    @model_validator(mode="after")
    def _is_a_model_or_lists(self) -> Self:
        if self.lists and (self.novelty or self.model != ModelSettings()):
            raise ValueError("give lists or a model's keys, not both")
        return self

    @property
    def model(self) -> ModelSettings:
        return ModelSettings(**self.model_dump(exclude={"name", "novelty", "lists"}, exclude_unset=True))


class SweepSettings(Section):
    """What is left out depends on `[model]`: the paper's Figure 2 for BPR, else every novelty method."""

    tau: Grid | None = None
    beta: Grid | None = None
    kinds: list[Kind] | None = None
    methods: list[Literal["shift", "pd", "mmr"]] | None = None
    weights: Grid | None = None
    repeats: int = Field(1, ge=1, le=100)


class TuneSettings(Section):
    minutes: float = Field(10, gt=0)
    trials: int = Field(200, ge=1)


def check_rivals(rivals: list[Rival], model: ModelSettings, settings: EvaluationSettings) -> None:
    names = [rival.name for rival in rivals]
    for rival in rivals:
        if names.count(rival.name) > 1:
            raise ValueError(f'two [[compare]] tables are named "{rival.name}"; give each its own name')
        if rival.blocks not in (None, model.blocks):
            raise ValueError(f'all systems share one set of blocks; move blocks from "{rival.name}" to [model]')
    choices = dict.fromkeys([model.kind, *(names or DEFAULT_RIVALS)])
    if settings.baseline not in (None, *choices):
        raise ValueError(f'evaluation.baseline is "{settings.baseline}"; name one of {", ".join(choices)}')
