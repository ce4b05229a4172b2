"""Settings of the hybrid: those of the models that it blends."""

from typing import ClassVar

from novrec.models.bpr.settings import BprSettings
from novrec.models.neighbours.settings import NeighboursSettings
from novrec.models.translation.settings import TranslationSettings


class HybridSettings(BprSettings, NeighboursSettings, TranslationSettings):
    kind: str = "hybrid"

    finish_share: ClassVar[float | None] = 0.2  # the blend then reads the factors that it was fitted on
