"""The hybrid on the driver: it trains the components, and fits their blend on validation rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark import RDD, Broadcast
from scipy import sparse

from novrec.config.model import ModelSettings
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.models.base import Model
from novrec.models.bpr import Bpr
from novrec.models.cocounts import PairCounts, count_pairs
from novrec.models.factors import Factors
from novrec.models.hybrid.evidence import BPR_WEIGHT, Evidence, Tables, prior_of
from novrec.models.hybrid.network import Network, fit_network, shares_of
from novrec.models.hybrid.scoring import blend_examples, hybrid_scorer
from novrec.models.hybrid.traits import Traits, cosines_of, traits_of
from novrec.models.neighbours import Neighbours, neighbour_counts
from novrec.models.sparse_scores import compact, strongest
from novrec.models.translation import Translation
from novrec.models.translation.ensembles import LogLinear
from novrec.progress import step
from novrec.ranking.scores import Scorer
from novrec.storage import Folder

# The blend gained nothing on validation rows from a search over these, which is most of what BPR alone costs.
BPR_SETTINGS = {"epochs": 40, "regularization": 0.04}


@dataclass(frozen=True)
class Components:
    bpr: Bpr
    neighbours: Neighbours
    translation: Translation
    traits: Traits

    def prior(self, data: Dataset) -> dict[str, float]:
        return prior_of(self.translation.parts.names, data.timed and "mean_day" in self.traits)

    def evidence(self, data: Dataset) -> RDD[tuple[UserBlock, Evidence]]:
        tables, parts = self._tables, self.translation.shared
        return self._factors.scorers(data).mapValues(lambda bpr: Evidence(bpr, tables.value, parts.value))

    @cached_property
    def _tables(self) -> Broadcast[Tables]:
        translation = self.translation
        assert isinstance(translation.ensemble, LogLinear)
        cosines = cosines_of(translation.pairs, self.traits)
        return translation.context.broadcast(
            Tables(self.neighbours.weights, cosines, self.traits, translation.ensemble)
        )

    @cached_property
    def _factors(self) -> Factors:
        """BPR's, weighted for the first stage. BPR only ever pushes a new item down, so that gets the mean like's."""
        factors, likes = self.bpr.outcome.factors, self.traits["likes"][:, None]
        typical = (likes * factors.items).sum(axis=0) / max(likes.sum(), 1)
        return replace(factors, items=BPR_WEIGHT * np.where(likes > 0, factors.items, typical))


@dataclass(frozen=True)
class Hybrid(Model):
    settings: ModelSettings
    components: Components
    network: Network
    blend: dict[str, Any]  # facts about the network

    @classmethod
    def fit(cls, data: Dataset, settings: ModelSettings, seed: int, start: Self | None = None) -> Self:
        counts, pairs = _counted(data, settings)
        components = Components(
            Bpr.fit(data, _for_bpr(settings), seed, start.components.bpr if start else None),
            Neighbours.from_counts(data, settings, counts),
            Translation.from_pairs(data, _for_translation(settings), pairs),
            traits_of(data, counts),
        )
        prior, evidence = components.prior(data), components.evidence(data)
        with step("Fitting the blend"):
            examples = evidence.flatMap(lambda pair: blend_examples(*pair, list(prior))).collect()
            network = fit_network(examples, prior, seed)
        blend = {"users": sum(map(len, examples)), "shares": shares_of(network, examples)}
        return cls(settings, components, network, blend)

    def finish(self, data: Dataset) -> Self:
        counts, pairs = _counted(data, self.settings)
        components = Components(
            self.components.bpr.finish(data),
            Neighbours.from_counts(data, self.settings, counts),
            self.components.translation.with_pairs(data, pairs),
            traits_of(data, counts),
        )
        return replace(self, components=components)

    def scorers(self, data: Dataset) -> RDD[tuple[UserBlock, Scorer]]:
        network = self.network.reading(list(self.components.prior(data)))
        return self.components.evidence(data).map(lambda pair: (pair[0], hybrid_scorer(*pair, network)))

    def similar(self, data: Dataset, count: int) -> sparse.csr_array:
        """By neighbour weights. An item with too few, such as a new one, is topped up by content, in lower places."""
        by_likes = self.components.neighbours.similar(data, count)
        by_content = self.components.translation.similar(data, count, of=np.diff(by_likes.indptr) < count)
        return topped_up(by_likes, by_content, count)

    def save(self, folder: Folder, data: Dataset) -> None:
        for name in ("bpr", "neighbours", "translation"):
            getattr(self.components, name).save(folder / name, data)
        folder.write_table("traits.parquet", pa.table(self.components.traits))
        folder.write_json("blend.json", {"network": self.network.as_json(), "facts": self.blend})

    @classmethod
    def load(cls, folder: Folder, data: Dataset, settings: ModelSettings, renumbering: sparse.csr_array) -> Self:
        traits, blend = folder.read_table("traits.parquet"), folder.read_json("blend.json")
        components = Components(
            Bpr.load(folder / "bpr", data, _for_bpr(settings), renumbering),
            Neighbours.load(folder / "neighbours", data, settings, renumbering),
            Translation.load(folder / "translation", data, _for_translation(settings), renumbering),
            {name: renumbering @ traits[name].to_numpy() for name in traits.column_names},
        )
        return cls(settings, components, Network.from_json(blend["network"]), blend["facts"])

    @property
    def facts(self) -> dict[str, Any]:
        parts = self.components
        return parts.bpr.facts | parts.neighbours.facts | parts.translation.facts | {"blend": self.blend}


def topped_up(first: sparse.csr_array, second: sparse.csr_array, count: int) -> sparse.csr_array:
    """Each row's entries of `first`, which are positive, then its best others of `second`, scaled to lie below 0."""
    others = compact(second - second * (first > 0))
    others.data = -1 / (1 + np.maximum(others.data, 0))
    return strongest(first + others, count)


def _counted(data: Dataset, settings: ModelSettings) -> tuple[PairCounts, sparse.csr_array]:
    """The counts for neighbours, and the pairs for translation. Without times they are the same."""
    counts = neighbour_counts(data, settings)
    return counts, (count_pairs(data, settings.decay) if data.timed else counts).pairs


def _for_bpr(settings: ModelSettings) -> ModelSettings:
    return settings.model_copy(update={k: value for k, value in BPR_SETTINGS.items() if getattr(settings, k) is None})


def _for_translation(settings: ModelSettings) -> ModelSettings:
    """Only the log-linear ensemble gives log-odds, which the first stage adds up."""
    return settings.model_copy(update={"ensemble": "log-linear"})
