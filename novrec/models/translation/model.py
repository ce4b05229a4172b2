"""The translation recommender of Lin, Sun, Beydoun and Li: a history is the translation of what a user takes next."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from pyspark import RDD, Broadcast, SparkContext
from scipy import sparse

from novrec.arrays import Flags, Ints
from novrec.config import Config
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.hashing import uniform
from novrec.errors import InputError
from novrec.kernels.sparse import compact, only, strongest
from novrec.models.base import Memory, Model, Range
from novrec.models.cocounts import Pairing, count_pairs, pairs_memory
from novrec.models.sparse_scores import load_table, renumbered, save_table
from novrec.models.translation.ensembles import ENSEMBLES, Linear, LogLinear, Weights
from novrec.models.translation.estimation import FOLLOWERS
from novrec.models.translation.fields import ID, Field, fields_of
from novrec.models.translation.settings import TranslationSettings
from novrec.models.translation.subtranslations import SubTranslations
from novrec.progress import step
from novrec.ranking.scores import NarrowScorer, Scorer
from novrec.ranking.similar import Related

if TYPE_CHECKING:
    from novrec.storage import Folder

REHEARSED_SHARE = 0.2  # of the items, which play new ones while the weights are fitted
FITTING_USERS = 8_000  # of the validation users: ample for a few dozen weights

_REHEARSAL_SALT, _FITTING_SALT = 301, 302


@dataclass
class Translation(Model[TranslationSettings]):
    """What is learned is the counts and the weights. The tables follow from the counts and today's catalogue."""

    settings: TranslationSettings
    context: SparkContext
    timed: bool
    fields: list[Field]
    pairs: sparse.csr_array
    item_likes: Ints
    ensemble: Linear | LogLinear

    @classmethod
    def search_space(cls, config: Config) -> dict[str, Range]:
        space = {"decay": Range(0.2, 0.95)} if config.interactions.time else {}
        if config.items and (config.items.genres or config.items.features):
            space |= {"translation_share": Range(0.0, 0.8), "background_share": Range(0.3, 0.99)}
            space |= {"tokens_per_item": Range(10, 100, log=True)}
        return space

    @classmethod
    def memory(cls, data: Dataset, settings: TranslationSettings) -> Memory:
        return pairs_memory(data) + Memory(sum(each.values.nbytes for each in data.catalogue.features.values()))

    @classmethod
    def fit(cls, data: Dataset, settings: TranslationSettings, seed: int, start: Self | None = None) -> Self:
        """Counting is exact and cheap, so it needs neither a seed nor an earlier state."""
        return cls.from_pairs(data, settings, _count(data, settings))

    @classmethod
    def from_pairs(cls, data: Dataset, settings: TranslationSettings, pairs: sparse.csr_array) -> Self:
        """`fit`, for a caller that has counted the pairs of `data` already."""
        fields, pairs = fields_of(data.context, data.catalogue), _strongest_pairs(data, settings, pairs)
        given = _given_weights(settings, fields)
        ensemble = ENSEMBLES[settings.ensemble].given(given) if given else _fit_ensemble(data, fields, pairs, settings)
        return cls(settings, data.context, data.timed, fields, pairs, data.counts.item_likes, ensemble)

    def finish(self, data: Dataset) -> Self:
        return self.with_pairs(data, _count(data, self.settings))

    def with_pairs(self, data: Dataset, pairs: sparse.csr_array) -> Self:
        return replace(self, pairs=_strongest_pairs(data, self.settings, pairs), item_likes=data.counts.item_likes)

    def scorers(self, data: Dataset) -> RDD[tuple[UserBlock, Scorer]]:
        shared, ensemble = self.shared, self.ensemble

        def with_scorer(block: UserBlock) -> tuple[UserBlock, Scorer]:
            translator, score = shared.value.translator, ensemble.scorer(shared.value)
            width = ensemble.tile_width(shared.value)
            return block, NarrowScorer(lambda users: score(translator.histories(block.likes.take(users))), width)

        return data.blocks.map(with_scorer)

    def similar(self, data: Dataset, count: int, of: Flags | None = None) -> Related:
        """Known and new items get the same weights here, so that they compete on likeness alone."""
        weights = self.ensemble.translation_weights(self.parts).max(axis=1)
        return self.parts.translator.similar(weights, count, of)

    def save(self, folder: Folder, data: Dataset) -> None:
        save_table(folder, "pairs.parquet", self.pairs)
        folder.write_table("item_likes.parquet", pa.table({"likes": self.item_likes}))
        folder.write_json("ensemble.json", self.facts)

    @classmethod
    def load(cls, folder: Folder, data: Dataset, settings: TranslationSettings, renumbering: sparse.csr_array) -> Self:
        weights = folder.read_json("ensemble.json")
        ensemble = ENSEMBLES[weights["ensemble"]](**weights["weights"])
        pairs = renumbered(load_table(folder, "pairs.parquet"), renumbering)
        item_likes = renumbering.astype(np.int64) @ folder.read_table("item_likes.parquet")["likes"].to_numpy()
        return cls(
            settings, data.context, data.timed, fields_of(data.context, data.catalogue), pairs, item_likes, ensemble
        )

    @property
    def facts(self) -> dict[str, Any]:
        name = next(name for name, kind in ENSEMBLES.items() if isinstance(self.ensemble, kind))
        return {"ensemble": name, "weights": asdict(self.ensemble)}

    @cached_property
    def parts(self) -> SubTranslations:
        with step("Estimating translations"):
            return SubTranslations.fit(
                self.context, self.fields, self.pairs, self.item_likes, self.settings, self.timed
            )

    @cached_property
    def shared(self) -> Broadcast[SubTranslations]:
        return self.context.broadcast(self.parts)


def _count(data: Dataset, settings: TranslationSettings) -> sparse.csr_array:
    return count_pairs(data, Pairing(FOLLOWERS, settings.decay if data.timed else None))[0].pairs


def _strongest_pairs(data: Dataset, settings: TranslationSettings, pairs: sparse.csr_array) -> sparse.csr_array:
    """Ordered pairs are few, and not everyone keeps to the order, so each also counts a little backwards."""
    if data.timed:
        pairs = compact(pairs + settings.backward_weight * pairs.T)
    return strongest(pairs, FOLLOWERS, 1 / np.sqrt(data.counts.item_likes + 1))


def _given_weights(settings: TranslationSettings, fields: list[Field]) -> Weights | None:
    """The config's weights, scaled to sum to 1."""
    if (weights := settings.field_weights) is None:
        return None
    names = [ID, *(field.name for field in fields)]
    if unknown := [name for name in weights if name not in names]:
        raise InputError(
            f'model.field_weights names "{unknown[0]}", but no item has such a field (there are: {", ".join(names)}).\n'
            "Correct the name, or add the field to [items.features]."
        )
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


@step("Weighing the fields")
def _fit_ensemble(
    data: Dataset, fields: list[Field], pairs: sparse.csr_array, settings: TranslationSettings
) -> Linear | LogLinear:
    """Weights fitted in a rehearsal, where some items play new ones: no count says who went on to take them.

    Nearly all validation likes are of known items, so nothing else would show how far to trust content alone.
    """
    known = uniform(data.catalogue.keys, _REHEARSAL_SALT) >= (REHEARSED_SHARE if fields else 0)
    pairs = only(pairs, known[pairs.indices])
    parts = SubTranslations.fit(data.context, fields, pairs, data.counts.item_likes * known, settings, data.timed)
    share = FITTING_USERS / max(data.counts.measurable, 1)
    sample = data.blocks.map(lambda block: block.take(np.flatnonzero(uniform(block.keys, _FITTING_SALT) < share)))
    shared = data.context.broadcast(parts)
    ensemble = ENSEMBLES[settings.ensemble].fit(sample, shared, parts.names, data.repeats)
    shared.destroy()
    return ensemble
