"""Settings of the translation model. The defaults were chosen on validation rows of three data sets."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, field_validator

from novrec.config.section import Section


class TranslationSettings(Section):
    ensemble: Literal["log-linear", "linear"] = "log-linear"
    field_weights: dict[str, NonNegativeFloat] | None = None
    ngram_order: int = Field(2, ge=1, le=8)
    ngram_smoothing: float = Field(0.5, gt=0, lt=1)
    translation_share: float = Field(0.3, ge=0, le=1)
    background_share: float = Field(0.8, gt=0, lt=1)
    tokens_per_item: int = Field(50, ge=1)
    decay: float = Field(0.5, gt=0, le=1)

    @field_validator("field_weights")
    @classmethod
    def _has_some_weight(cls, weights: dict[str, float] | None) -> dict[str, float] | None:
        if weights is not None and not any(weights.values()):
            raise ValueError("give at least one field a weight above 0, or leave the key out to have them fitted")
        return weights
