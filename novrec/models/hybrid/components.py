"""What the hybrid learns from the log before any blending: three models, tables of links, and each item's traits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyspark import RDD, Broadcast
from scipy import sparse

from novrec.arrays import Floats
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.exchange import paired
from novrec.kernels.sparse import compact, scaled, strongest
from novrec.models.cocounts import PairCounts, Pairing, count_pairs
from novrec.models.hybrid.evidence import MOST_LINKS, Evidence, Tables
from novrec.models.hybrid.migration import upgraded_traits
from novrec.models.hybrid.scope import Scope
from novrec.models.hybrid.settings import HybridSettings
from novrec.models.hybrid.tastes import Tastes
from novrec.models.hybrid.traits import Traits, traits_of
from novrec.models.neighbours.model import Neighbours, pairing_for
from novrec.models.neighbours.regression import Regression, solved
from novrec.models.sparse_scores import load_table, renumbered, save_table
from novrec.models.translation.ensembles import LogLinear
from novrec.models.translation.model import Translation
from novrec.storage import Folder

# Chosen on validation likes of public logs, as are the constants of `candidates` and `signals`.
SHRINKAGE = 3  # likes
UPTAKE_MEMORY = 5  # the likes that lead to a new one fade this many times more slowly than it does
SPARE_PAIRS = 40  # that a row keeps beyond its neighbours
UPTAKE_KEEP = 100
RIDGE_SHARE = 0.15  # of `ridge`, since these counts are far smaller than those of all pairs


@dataclass(frozen=True)
class Components:
    tastes: Tastes
    neighbours: Neighbours
    translation: Translation
    links: dict[str, sparse.csr_array]  # `scope.link_tables`: history items by items
    traits: Traits
    scope: Scope

    @classmethod
    def fit(cls, data: Dataset, settings: HybridSettings, seed: int, start: Tastes | None) -> Components:
        scope = Scope.of(data)
        return cls._counted(
            data,
            settings,
            scope,
            Tastes.fit(data, settings, seed, start, briefly=scope.only_habits),
            lambda pairs: Translation.from_pairs(data, _for_translation(settings), pairs),
        )

    def finish(self, data: Dataset, settings: HybridSettings) -> Components:
        tastes = self.tastes.finish(data)
        return self._counted(data, settings, self.scope, tastes, lambda pairs: self.translation.with_pairs(data, pairs))

    @classmethod
    def _counted(
        cls,
        data: Dataset,
        settings: HybridSettings,
        scope: Scope,
        tastes: Tastes,
        translation_from: Callable[[sparse.csr_array], Translation],
    ) -> Components:
        """Everything that follows from counts of pairs, which one job makes.

        `uptake` is the share of an item's users who have lately taken up each other item for the first time.
        """
        width, ridge, wanted = scope.neighbours, RIDGE_SHARE * settings.ridge, scope.link_tables
        pairings = {"all": pairing_for(settings)}
        if "successors" in wanted:
            pairings["ordered"] = Pairing(width + SPARE_PAIRS, decay=settings.decay)
        if half_life := scope.half_life:
            pairings["recent"] = Pairing(width + SPARE_PAIRS, half_life=half_life)
            if "uptake" in wanted:
                pairings["uptake"] = Pairing(UPTAKE_KEEP, half_life=UPTAKE_MEMORY * half_life, taken_up=half_life)
        counts = dict(zip(pairings, count_pairs(data, *pairings.values()), strict=True))
        shares = {"recent_shares": "recent", "uptake": "uptake"}
        links = {name: shares_of_users(counts[pairing]) for name, pairing in shares.items() if name in wanted}
        regressions = {"neighbours": Regression(counts["all"], settings.neighbours, settings.ridge)}
        if "successors" in wanted:
            regressions["successors"] = successor_regression(counts["ordered"], settings.decay, width, ridge)
        if "recent_neighbours" in wanted:
            regressions["recent_neighbours"] = Regression(counts["recent"], width, ridge)
        weights = solved(data.context, *regressions.values())
        links |= {name: strongest(each, MOST_LINKS) for name, each in zip(regressions, weights, strict=True)}
        neighbours = Neighbours(settings, links.pop("neighbours"))
        translation = translation_from(counts.get("ordered", counts["all"]).pairs)
        traits = traits_of(data, counts["all"], scope)
        return cls(tastes, neighbours, translation, links, traits, scope)

    def evidence(self, data: Dataset) -> RDD[tuple[UserBlock, Floats, Evidence]]:
        """Each block with its users' BPR factors."""
        tables, parts, scope = self._tables, self.translation.shared, self.scope.on(data)
        blocks = paired(data.blocks, self.tastes.cached_users)
        return blocks.map(lambda pair: (*pair, tables.value.evidence(parts.value, scope)))

    def save(self, folder: Folder, data: Dataset) -> None:
        self.tastes.save(folder / "bpr", data)
        self.neighbours.save(folder / "neighbours", data)
        self.translation.save(folder / "translation", data)
        for name, table in self.links.items():
            save_table(folder, f"{name}.parquet", table)
        folder.write_table("traits.parquet", pa.table(self.traits))

    @classmethod
    def load(
        cls, folder: Folder, data: Dataset, settings: HybridSettings, renumbering: sparse.csr_array, scope: Scope
    ) -> Components:
        traits = folder.read_table("traits.parquet")
        return cls(
            Tastes.load(folder / "bpr", data, settings, renumbering),
            Neighbours.load(folder / "neighbours", data, settings, renumbering),
            Translation.load(folder / "translation", data, _for_translation(settings), renumbering),
            {name: renumbered(load_table(folder, f"{name}.parquet"), renumbering) for name in scope.link_tables},
            upgraded_traits({name: renumbering @ traits[name].to_numpy() for name in traits.column_names}),
            scope,
        )

    @cached_property
    def _tables(self) -> Broadcast[Tables]:
        translation, weights = self.translation, self.neighbours.weights
        assert isinstance(translation.ensemble, LogLinear)
        links = self.links | {"neighbours": weights, "reverse_neighbours": compact(weights.T)}
        if not self.scope.only_habits:
            links["cosines"] = cosines_of(translation.pairs, self.traits["likes"] * self.traits["brevity"])
        factors = self.tastes.item_factors(self.traits["likes"])
        return translation.context.broadcast(Tables(links, self.traits, translation.ensemble, factors))


def successor_regression(ordered: PairCounts, decay: float, neighbours: int, ridge: float) -> Regression:
    """Each like regressed on the likes before it, where each step back weighs d = `decay` times less.

    Xᵀy is the ordered counts C themselves. Two likes g steps apart stay together in every later row of X, with products
    that sum to dᵍ / (1 - d²). So XᵀX is d·(C + Cᵀ) / (1 - d²), and needs no count of its own.
    """
    rows = 1 / max(1 - decay**2, 0.1)
    together = strongest(
        compact((ordered.pairs + ordered.pairs.T) * (decay * rows)), neighbours + SPARE_PAIRS, 1 / ordered.scales
    )
    gram = PairCounts(together, ordered.totals * rows, ordered.scales, ordered.cutoffs * np.float32(decay * rows))
    return Regression(gram, neighbours, ridge, targets=compact(ordered.pairs.T))


def cosines_of(pairs: sparse.csr_array, totals: Floats) -> sparse.csr_array:
    """The counts of pairs as cosines, shrunk so that a chance pair of rare items is not a close one."""
    scales = 1 / np.sqrt(totals + SHRINKAGE)
    return scaled(pairs, scales, scales)


def shares_of_users(counts: PairCounts) -> sparse.csr_array:
    """For each pair, the share of the first item's users who have the second, shrunk in the same way."""
    return scaled(counts.pairs, rows=1 / (counts.totals + SHRINKAGE))


def _for_translation(settings: HybridSettings) -> HybridSettings:
    """Only the log-linear ensemble gives log-odds, which the first stage adds up."""
    return settings.model_copy(update={"ensemble": "log-linear"})
