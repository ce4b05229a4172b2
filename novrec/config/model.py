"""Settings of the model, the novelty dial and the lists."""

from typing import Literal, Self

from pydantic import Field, model_validator

from novrec.config.als import AlsSettings
from novrec.config.bpr import BprSettings
from novrec.config.inputs import ItemRule
from novrec.config.neighbours import NeighboursSettings
from novrec.config.section import Section
from novrec.config.translation import TranslationSettings

MAX_LIST_SIZE = 10_000

Kind = Literal["bpr", "bpr-dist", "translation", "neighbours", "popular", "als", "hybrid"]


class ModelSettings(BprSettings, TranslationSettings, NeighboursSettings, AlsSettings):
    """The keys of every kind in one table, since `hybrid` reads them all."""

    kind: Kind = "hybrid"
    blocks: int | None = Field(None, ge=1, le=65_536)
    warm_start: bool = True


class NoveltySettings(Section):
    method: Literal["shift", "pd", "mmr"] = "shift"
    measure: Literal["genres", "long-tail"] | None = None
    target_epd: float | None = Field(None, ge=0, le=1)
    max_accuracy_loss: float | None = Field(None, ge=0, lt=1)
    weight: float | None = Field(None, ge=0, le=1)

    @model_validator(mode="after")
    def _has_one_aim(self) -> Self:
        if [self.target_epd, self.max_accuracy_loss, self.weight].count(None) != 2:
            raise ValueError("give exactly one of target_epd, max_accuracy_loss and weight")
        return self


class ListSettings(Section):
    size: int = Field(20, ge=1, le=MAX_LIST_SIZE)
    allow: ItemRule | None = None
    deny: ItemRule | None = None
    exclude_seen: bool = True
