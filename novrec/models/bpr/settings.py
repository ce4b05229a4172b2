"""Settings of BPR and BPR-dist. One that is left out adapts to the data."""

from typing import ClassVar

from pydantic import Field

from novrec.config.model import ModelSettings

MAX_FACTORS = 1024


class BprSettings(ModelSettings):
    kind: str = "bpr"
    factors: int | None = Field(None, ge=1, le=MAX_FACTORS)
    epochs: int | None = Field(None, ge=1)
    learning_rate: float | None = Field(None, gt=0)
    regularization: float | None = Field(None, ge=0)
    candidates: int | None = Field(None, ge=1, le=256)
    beta: float = Field(0.8, ge=0, le=1)
    tau: float = Field(0.6, ge=0, le=1)
    local_epochs: int | None = Field(None, ge=1)

    # If set, the share of the epochs for which the finish continues, however cheap it would be to train again.
    finish_share: ClassVar[float | None] = None
