"""BPR, and BPR with distance-constrained sampling (Wasilewski and Hurley, UMAP 2019).

Both minimise Σ -ln σ(p_u·q_i - p_u·q_j) + λ|Θ|² over liked items i and others j. With probability β, `bpr-dist` draws j
among the items within genre distance τ of i, so that it never learns to prefer the familiar to the different.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from pyspark import RDD, StorageLevel
from scipy import sparse

from novrec.arrays import Flags, Floats
from novrec.config.model import ModelSettings
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.models.base import Model
from novrec.models.bpr import schedule
from novrec.models.bpr.local import train_block
from novrec.models.bpr.negatives import NearItems
from novrec.models.bpr.schedule import Outcome, point_of, race, train_for
from novrec.models.factors import Factors, load_factors
from novrec.ranking.dense import similar_by_cosine
from novrec.ranking.scores import Scorer
from novrec.storage import Folder

CHEAP_SAMPLES = 5 * 10**7  # a few seconds' training, which the finish repeats in full
FINISH_SHARE = 10  # otherwise one epoch in this many is kept for the finish
WARM_SHARE = 3  # a warm start trains for a third of a cold one's epochs, at most
# It also shrinks the earlier factors, or the epochs of all nights would add up to an overfit: after ten nights, warm
# starts had up to a tenth less nDCG than cold ones without this, and none less with it.
WARM_SCALE = 0.4
FOLD_IN_EPOCHS = 100
CHEAP_FLOATS = 2**24  # of item factors. With more, moving them is most of a round, however few the samples


@dataclass(frozen=True)
class Bpr(Model):
    settings: ModelSettings
    outcome: Outcome
    cold_epochs: int  # what the last cold start trained for
    start: Factors | None = None
    finish_epochs: int = 0  # with none, the finish trains again from the start

    @classmethod
    def fit(cls, data: Dataset, settings: ModelSettings, seed: int, start: Self | None = None) -> Self:
        origin = start.outcome.factors.scaled(WARM_SCALE) if start else None
        can_choose = data.counts.judged >= schedule.FEWEST_WATCHED
        usual = schedule.MOST_EPOCHS if can_choose else schedule.EPOCHS
        epochs = settings.epochs or (-(-start.cold_epochs // WARM_SHARE) if start else usual)
        points = [point_of(settings, seed, each) for each in _choices(data, settings, can_choose, start)]
        finish_epochs = _finish_epochs(data, settings, epochs) if settings.epochs else 0
        plan = epochs - finish_epochs, settings.local_epochs, origin
        if len(points) > 1 or (can_choose and not settings.epochs):
            outcome = race(data, points, *plan, stop_early=not settings.epochs)
        else:
            [outcome] = train_for(data, points, *plan)
        cold_epochs = start.cold_epochs if start else outcome.epochs + finish_epochs
        finish_epochs = finish_epochs if settings.epochs else _finish_epochs(data, settings, outcome.epochs)
        return cls(settings, outcome, cold_epochs, origin, finish_epochs)

    @classmethod
    def fit_many(cls, data: Dataset, points: Sequence[tuple[ModelSettings, int]]) -> list[Self]:
        """Finished models for (settings, seed) pairs with equal `epochs`, trained in the same rounds."""
        first = points[0][0]
        epochs = first.epochs or schedule.EPOCHS
        outcomes = train_for(data, [point_of(*each) for each in points], epochs, first.local_epochs, None)
        return [cls(settings, each, each.epochs) for (settings, _), each in zip(points, outcomes, strict=True)]

    def finish(self, data: Dataset) -> Self:
        before, point = self.outcome, self.outcome.point
        if self.finish_epochs:
            point = replace(point, seed=point.seed + 1)  # or it would repeat the first round's draws
        epochs, origin = (self.finish_epochs, before.factors) if self.finish_epochs else (before.epochs, self.start)
        [after] = train_for(data, [point], epochs, self.settings.local_epochs, origin)
        return replace(self, outcome=replace(before, factors=after.factors, epochs=before.epochs + self.finish_epochs))

    def scorers(self, data: Dataset) -> RDD[tuple[UserBlock, Scorer]]:
        return self.outcome.factors.scorers(data)

    def similar(self, data: Dataset, count: int) -> sparse.csr_array:
        return similar_by_cosine(self.outcome.factors.items, data.counts.item_likes, count)

    def save(self, folder: Folder, data: Dataset) -> None:
        self.outcome.factors.save(folder, data)
        folder.write_json("bpr.json", {**self.facts, "seed": self.outcome.point.seed, "cold_epochs": self.cold_epochs})

    @classmethod
    def load(cls, folder: Folder, data: Dataset, settings: ModelSettings, renumbering: sparse.csr_array) -> Self:
        """Users who are new, or whose likes have changed, are learned against the saved item factors."""
        saved = folder.read_json("bpr.json")
        point = point_of(settings, saved["seed"], (saved["regularization"], saved["candidates"]))
        blocks, item_factors = load_factors(folder, data, renumbering)
        shared = data.context.broadcast((item_factors, NearItems.of(data.catalogue.genres, point.tau)))

        def folded_in(block: UserBlock, factors: Floats, stale: Flags) -> Floats:
            users, rng = np.flatnonzero(stale), np.random.default_rng([point.seed, block.index])
            sgd, likes = replace(point.sgd, learns_items=False), block.likes.take(users)
            factors[users] = train_block(likes, factors[users], *shared.value, sgd, FOLD_IN_EPOCHS, rng).user_factors
            return factors

        users = blocks.map(lambda each: folded_in(*each)).persist(StorageLevel.MEMORY_AND_DISK)
        outcome = Outcome(point, Factors(users, item_factors), saved["epochs"], saved["curve"])
        return cls(settings, outcome, saved["cold_epochs"])

    @property
    def facts(self) -> dict[str, Any]:
        point = self.outcome.point
        return {
            "factors": point.factors,
            "epochs": self.outcome.epochs,
            "learning_rate": point.sgd.learning_rate,
            "regularization": point.sgd.regularization,
            "candidates": point.sgd.candidates,
            "curve": self.outcome.curve,
        }


def _choices(
    data: Dataset, settings: ModelSettings, can_choose: bool, start: Bpr | None
) -> Sequence[tuple[float, int]]:
    if start:
        return [(start.outcome.point.sgd.regularization, start.outcome.point.sgd.candidates)]
    strongest, gentlest, _ = schedule.REGULARIZATIONS
    if settings.regularization is not None or _is_heavy(data, settings):
        return [strongest]
    return schedule.REGULARIZATIONS if can_choose else [gentlest]


def _finish_epochs(data: Dataset, settings: ModelSettings, epochs: int) -> int:
    costly = epochs * data.counts.likes > CHEAP_SAMPLES or _is_heavy(data, settings)
    return -(-epochs // FINISH_SHARE) if costly and data.counts.held_out and epochs > 1 else 0


def _is_heavy(data: Dataset, settings: ModelSettings) -> bool:
    return len(data.catalogue) * point_of(settings, 0).factors > CHEAP_FLOATS
