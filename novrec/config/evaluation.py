"""Settings of how a run measures itself, and of `evaluate`, `sweep` and `tune`."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from novrec.config.inputs import Input
from novrec.config.lists import ListSettings, Method, NoveltySettings
from novrec.config.model import ModelTable, known_kind
from novrec.config.section import Section

Grid = Annotated[list[Annotated[float, Field(ge=0, le=1)]], Field(max_length=101)]
Split = Literal["random", "time", "last"]


def baseline_kinds(repeats: bool) -> tuple[str, ...]:
    """The obvious lists that every run is measured beside."""
    return ("popular", "frequent") if repeats else ("popular",)


def default_rivals(lists: ListSettings) -> tuple[str, ...]:
    return ("als", *baseline_kinds(lists.repeats))


class ValidationSettings(Section):
    """What is left out is chosen from the data."""

    split: Split | None = None
    days: float | None = Field(None, gt=0, le=100_000)

    @model_validator(mode="after")
    def _has_days_only_in_time(self) -> Self:
        if self.days and self.split not in (None, "time"):
            raise ValueError('days needs split = "time"')
        return self


class EvaluationSettings(Section):
    split: Split | None = None  # time with a clock, else random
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
        if self.cut and self.split not in (None, "time"):
            raise ValueError('cut needs split = "time"')
        return self


class Rival(ModelTable):
    """A model to train, or `lists` that another system made."""

    name: str = Field(min_length=1)
    novelty: NoveltySettings | None = None
    lists: Input | None = None

    @model_validator(mode="after")
    def _is_a_model_or_lists(self) -> Self:
        if self.lists and (self.novelty or self.model.model_dump() != ModelTable().model_dump()):
            raise ValueError("give lists or a model's keys, not both")
        return self

    @property
    def model(self) -> ModelTable:
        return ModelTable(**self.model_dump(exclude={"name", "novelty", "lists"}, exclude_unset=True))


class SweepSettings(Section):
    """What is left out depends on `[model]`: the paper's Figure 2 for BPR, else every novelty method."""

    tau: Grid | None = None
    beta: Grid | None = None
    kinds: list[Annotated[str, AfterValidator(known_kind)]] | None = None
    methods: list[Method] | None = None
    weights: Grid | None = None
    repeats: int = Field(1, ge=1, le=100)


class TuneSettings(Section):
    minutes: float = Field(10, gt=0)
    trials: int = Field(200, ge=1)


def check_rivals(rivals: list[Rival], model: ModelTable, settings: EvaluationSettings, lists: ListSettings) -> None:
    names = [rival.name for rival in rivals]
    for rival in rivals:
        if names.count(rival.name) > 1:
            raise ValueError(f'two [[compare]] tables are named "{rival.name}"; give each its own name')
        if rival.blocks not in (None, model.blocks):
            raise ValueError(f'all systems share one set of blocks; move blocks from "{rival.name}" to [model]')
    choices = dict.fromkeys([model.kind, *(names or default_rivals(lists))])
    if settings.baseline not in (None, *choices):
        raise ValueError(f'evaluation.baseline is "{settings.baseline}"; name one of {", ".join(choices)}')
