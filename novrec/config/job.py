"""The whole config of a job."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from novrec.config.evaluation import (
    EvaluationSettings,
    Rival,
    SweepSettings,
    TuneSettings,
    ValidationSettings,
    check_rivals,
)
from novrec.config.inputs import Input, Interactions, Items, Users
from novrec.config.lists import ListSettings, NoveltySettings
from novrec.config.model import ModelTable
from novrec.config.publishing import Exports, GateSettings, OutputSettings
from novrec.config.section import Section


class Config(Section):
    seed: int = Field(1, ge=0, lt=2**63)
    interactions: Interactions
    sources: dict[str, Input] = Field(default_factory=dict)
    users: Users | None = None
    items: Items | None = None
    model: ModelTable = Field(default_factory=ModelTable)
    novelty: NoveltySettings | None = None
    lists: ListSettings = Field(default_factory=ListSettings)
    validation: ValidationSettings = Field(default_factory=ValidationSettings)
    evaluation: EvaluationSettings = Field(default_factory=EvaluationSettings)
    compare: list[Rival] = Field(default_factory=list)
    sweep: SweepSettings = Field(default_factory=SweepSettings)
    tune: TuneSettings = Field(default_factory=TuneSettings)
    gate: GateSettings = Field(default_factory=GateSettings)
    output: OutputSettings
    export: Exports = Field(default_factory=list)
    spark: dict[str, str] = Field(default_factory=dict)

    @property
    def inputs(self) -> dict[str, Input]:
        """Every input, by its key."""
        inputs: dict[str, Input | None] = {"interactions": self.interactions, "items": self.items, "users": self.users}
        inputs |= {
            "lists.allow": self.lists.allow,
            "lists.deny": self.lists.deny,
            "evaluation.test": self.evaluation.test,
        }
        inputs |= {f"sources.{name}": source for name, source in self.sources.items()}
        inputs |= {f"compare.{number}.lists": rival.lists for number, rival in enumerate(self.compare)}
        return {key: each for key, each in inputs.items() if each}

    @field_validator("spark", mode="before")
    @classmethod
    def _as_spark_spells_them(cls, table: Any) -> Any:
        return _flattened(table) if isinstance(table, dict) else table

    @model_validator(mode="after")
    def _rivals_can_be_told_apart(self) -> Self:
        check_rivals(self.compare, self.model, self.evaluation, self.lists)
        return self


def _flattened(table: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """TOML reads an unquoted `spark.driver.memory` as nested tables; Spark wants one dotted key and text."""
    settings = {}
    for key, value in table.items():
        name = prefix + key
        if isinstance(value, dict):
            settings.update(_flattened(value, f"{name}."))
        else:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            settings[name if name.startswith("spark.") else f"spark.{name}"] = text
    return settings
