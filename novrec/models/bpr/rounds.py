"""Training on Spark. A round broadcasts the item factors, trains every block on its own copy, and merges the copies."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from pyspark import RDD, Broadcast, StorageLevel

from novrec.arrays import Floats, Ints
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.exchange import gathered
from novrec.errors import DivergedError
from novrec.models.bpr.merge import Change, merged_step
from novrec.models.bpr.negatives import NearItems
from novrec.models.bpr.probe import TRIPLES, Probe
from novrec.models.bpr.shard import ITEMS, USERS, Point, Report, Shard
from novrec.models.factors import Factors

# A task carries its lineage only back to the last shuffle, so a shuffle now and then keeps it short. Unlike a local
# checkpoint it survives a lost executor, and unlike a reliable one it needs no folder.
ROUNDS_BETWEEN_SHUFFLES = 20
BYTES_A_RANGE = 128 << 20  # of all blocks' changes to some items. The driver merges a lone range, and tasks several
LARGEST_FACTOR = 1e3  # a healthy one is near 1


@dataclass(frozen=True)
class Standing:
    """One point, as the driver sees it between rounds."""

    item_factors: Floats
    loss: float = math.inf
    watched_factors: Floats = field(default_factory=lambda: np.empty((0, 0), np.float32))


@dataclass(frozen=True)
class Rounds:
    """The state of several points that train together, after some rounds."""

    shards: RDD[Shard]
    near: Broadcast[dict[float | None, NearItems]]
    standings: Mapping[Point, Standing]
    rounds: int = 0
    epochs: int = 0

    @classmethod
    def begin(
        cls,
        data: Dataset,
        points: Sequence[Point],
        start: Factors | None = None,
        watched: Callable[[UserBlock], Ints] = lambda block: np.empty(0, np.int64),
    ) -> Rounds:
        size, genres = len(data.catalogue), data.catalogue.genres
        near = data.context.broadcast({tau: NearItems.of(genres, tau) for tau in {point.tau for point in points}})

        def shard(block: UserBlock, earlier: Floats | None = None) -> Shard:
            factors = {p: p.initial(len(block), USERS, block.index) if earlier is None else earlier for p in points}
            likes = replace(block.likes, first_times=None, last_times=None)
            return Shard(block.index, likes, watched(block), factors)

        shards = data.blocks.zip(start.users).map(lambda pair: shard(*pair)) if start else data.blocks.map(shard)
        standings = {point: Standing(start.items if start else point.initial(size, ITEMS)) for point in points}
        return cls(shards, near, standings)

    def only(self, points: Collection[Point]) -> Rounds:
        return replace(self, standings={point: each for point, each in self.standings.items() if point in points})

    def advance(self, epochs: int) -> Rounds:
        """The state after one more round, which is cached until it is released."""
        blocks, near, done, shards = self.shards.getNumPartitions(), self.near, self.epochs, self.shards
        if self.rounds and self.rounds % ROUNDS_BETWEEN_SHUFFLES == 0:
            shards = shards.keyBy(lambda shard: shard.index).partitionBy(blocks, int).values()
        # Never unpersisted: Python then deletes its file, and a lost executor's blocks are rebuilt from it.
        items = shards.context.broadcast({point: each.item_factors for point, each in self.standings.items()})
        probe_size = -(-TRIPLES // blocks)
        shards = shards.map(lambda shard: shard.trained(items.value, near.value, done, epochs, probe_size))
        shards.persist(StorageLevel.MEMORY_AND_DISK)
        steps, reports = _merged(shards, [each.item_factors for each in self.standings.values()])
        standings = {
            point: self._moved(point, steps[point], [each[point] for each in reports]) for point in self.standings
        }
        return Rounds(shards, near, standings, self.rounds + 1, done + epochs)

    def factors(self, point: Point) -> Factors:
        return Factors(self.shards.map(lambda shard: shard.user_factors[point]), self.standings[point].item_factors)

    def release(self) -> None:
        if self.rounds:
            self.shards.unpersist()

    def _moved(self, point: Point, step: Floats, reports: Sequence[Report]) -> Standing:
        before, probe = self.standings[point], Probe.joined([report.probe for report in reports])
        if not all(max(values.max(), -values.min()) < LARGEST_FACTOR for values in (step, probe.user_factors)):
            raise DivergedError(
                f"Training diverged with learning_rate = {point.sgd.learning_rate:g} and regularization = "
                f"{point.sgd.regularization:g}.\nLower model.learning_rate; 0.01 to 0.05 suits most logs."
            )
        item_factors, loss = probe.guarded(before.item_factors, step, before.loss if len(reports) > 1 else math.inf)
        return Standing(item_factors, loss, np.vstack([report.watched_factors for report in reports]))


@dataclass(frozen=True)
class _Part:
    """One block's changes to one range of items. Its reports ride along with the first range."""

    block: int
    size: int
    changes: dict[Point, Change]
    reports: Mapping[Point, Report]


def _merged(shards: RDD[Shard], copies: Sequence[Floats]) -> tuple[dict[Point, Floats], list[Mapping[Point, Report]]]:
    """Each point's step, and each block's reports, in one Spark job."""
    blocks = shards.getNumPartitions()
    ranges = min(blocks, math.ceil(blocks * sum(each.nbytes for each in copies) / BYTES_A_RANGE))
    edges = np.linspace(0, len(copies[0]), ranges + 1).astype(int).tolist()

    def parts(shard: Shard) -> Iterator[tuple[int, _Part]]:
        for k, (start, end) in enumerate(pairwise(edges)):
            changes = {point: change.within(start, end) for point, change in shard.changes.items()}
            yield k, _Part(shard.index, end - start, changes, {} if k else shard.reports)

    def merge(parts: list[_Part]) -> tuple[dict[Point, Floats], list[Mapping[Point, Report]]]:
        first, *_ = parts = sorted(parts, key=lambda part: part.block)
        steps = {point: merged_step([part.changes[point] for part in parts], first.size) for point in first.changes}
        return steps, [part.reports for part in parts]

    keyed = shards.flatMap(parts)
    merged = [merge(keyed.values().collect())] if ranges == 1 else gathered(keyed, ranges).map(merge).collect()
    first_steps, reports = merged[0]
    return {point: np.vstack([steps[point] for steps, _ in merged]) for point in first_steps}, reports
