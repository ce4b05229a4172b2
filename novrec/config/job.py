"""The whole config of a job."""

import math
from typing import Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from novrec.config.evaluation import (
    EvaluationSettings,
    Rival,
    SweepSettings,
    TuneSettings,
    ValidationSettings,
    check_rivals,
)
from novrec.config.inputs import Input, Interactions, ItemRestriction, Items, Users
from novrec.config.lists import MAIN, Arm, ListName, ListSettings, NoveltySettings, Placement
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
    placements: dict[ListName, Placement] = Field(default_factory=dict)
    arms: dict[ListName, Arm] = Field(default_factory=dict)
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
        inputs |= {**self.restrictions, "evaluation.test": self.evaluation.test}
        inputs |= {f"sources.{name}": source for name, source in self.sources.items()}
        inputs |= {f"compare.{number}.lists": rival.lists for number, rival in enumerate(self.compare)}
        return {key: each for key, each in inputs.items() if each}

    @property
    def list_tables(self) -> dict[str, Placement]:
        """Each kind of list that a run makes, by its key, with nothing left out. The main lists or their arms lead."""
        arms = {f"arms.{name}": arm for name, arm in self.arms.items()}
        placements = {f"placements.{name}": placement for name, placement in self.placements.items()}
        return {**(arms or {MAIN: Placement().filled_in(self.lists, self.novelty)}), **placements}

    @property
    def restrictions(self) -> dict[str, ItemRestriction]:
        """Every allow and deny list, by its key."""
        tables = (self.list_tables | {MAIN: self.lists}).items()
        named = {f"{key}.{name}": getattr(table, name) for key, table in tables for name in ("allow", "deny")}
        return {key: each for key, each in named.items() if each}

    @property
    def merchandising_columns(self) -> dict[str, tuple[str, str]]:
        """The columns of `[items]` that caps and boosts name: by "cap:COLUMN" or "boost:COLUMN", a key and COLUMN."""
        return {
            f"{rule}:{column}": (f"{key}.{rule}", column)
            for key, table in (*self.list_tables.items(), (MAIN, self.lists))
            for rule, columns in (("cap", table.cap), ("boost", [table.boost] if table.boost else []))
            for column in columns
        }

    @field_validator("placements", "arms")
    @classmethod
    def _filled_in(cls, tables: dict[str, Placement], info: ValidationInfo) -> dict[str, Placement]:
        lists, novelty = info.data.get("lists") or ListSettings(), info.data.get("novelty")
        return {name: table.filled_in(lists, novelty) for name, table in tables.items()}

    @field_validator("arms")
    @classmethod
    def _arms_share_everyone(cls, arms: dict[str, Arm]) -> dict[str, Arm]:
        total = sum(arm.share for arm in arms.values())
        if arms and not math.isclose(total, 1, abs_tol=0.011):  # so that 0.33 will do for a third
            raise ValueError(f"the shares add up to {total:g}; make that 1, with an arm for the usual lists")
        return arms

    @field_validator("spark", mode="before")
    @classmethod
    def _as_spark_spells_them(cls, table: Any) -> Any:
        return _flattened(table) if isinstance(table, dict) else table

    @model_validator(mode="after")
    def _rivals_can_be_told_apart(self) -> Self:
        check_rivals(self.compare, self.model, self.evaluation, self.lists)
        return self

    @model_validator(mode="after")
    def _merchandising_has_its_inputs(self) -> Self:
        for key, column in self.merchandising_columns.values():
            if self.items is None:
                raise ValueError(f'{key} names "{column}", which must be a column of [items]; add that table')
        for key, table in self.list_tables.items():
            if table.new_items and table.new_items.places > table.size:
                raise ValueError(f"{key} has {table.size} places, fewer than new_items.places; lower that")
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
