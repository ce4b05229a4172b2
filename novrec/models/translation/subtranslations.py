"""One sub-translation for each field: P(l|h) ∝ P(l)·P(h|l) (Lin et al., equation 7)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pyspark import SparkContext
from scipy import sparse

from novrec.arrays import Flags, Floats, Ints
from novrec.models.translation.fields import Field
from novrec.models.translation.language import log_priors
from novrec.models.translation.settings import TranslationSettings
from novrec.models.translation.translator import Translator
from novrec.ranking.index import EXACT_UP_TO, Fronts


@dataclass(frozen=True)
class SubTranslations:
    priors: Floats  # fields by items: log P(l) less the field's mean, and so 0 where the field is empty
    newness: Floats  # 1 / (1 + likes), so that its first like does not change how an item is scored all at once
    translator: Translator

    @classmethod
    def fit(
        cls,
        context: SparkContext,
        fields: Sequence[Field],
        pairs: sparse.csr_array,
        item_likes: Ints,
        settings: TranslationSettings,
        timed: bool,
    ) -> SubTranslations:
        logs = np.ma.masked_invalid(
            log_priors(context, fields, item_likes, settings.ngram_order, settings.ngram_smoothing)
        )
        priors = (logs - logs.mean(axis=1, keepdims=True)).filled(0).astype(np.float32)
        return cls(
            priors,
            (1 / (1 + item_likes)).astype(np.float32),
            Translator.fit(context, fields, pairs, item_likes, settings, timed),
        )

    @property
    def names(self) -> list[str]:
        return self.translator.names

    @property
    def new(self) -> Flags:
        """The items that nobody has taken."""
        return ~self.translator.described[0]

    def fronts(self, size: int = EXACT_UP_TO) -> Fronts:
        """Of the most liked items."""
        return Fronts(1 / self.newness, size)
