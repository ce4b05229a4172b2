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
from novrec.data.exchange import gathered, paired
from novrec.data.rows import Rows
from novrec.errors import DivergedError
from novrec.models.bpr.merge import Change, merged_step
from novrec.models.bpr.negatives import NearItems
from novrec.models.bpr.plan import round_lengths
from novrec.models.bpr.probe import TRIPLES, Probe
from novrec.models.bpr.shard import ITEMS, Report, Setup, Shard
from novrec.models.factors import Factors
from novrec.progress import step

# A task carries its lineage only back to the last shuffle, so a shuffle now and then keeps it short. Unlike a local
# checkpoint it survives a lost executor, and unlike a reliable one it needs no folder.
ROUNDS_BETWEEN_SHUFFLES = 20
BYTES_A_RANGE = 128 << 20  # of all blocks' changes to some items. The driver merges a lone range, and tasks several
LARGEST_FACTOR = 1e3  # a healthy one is near 1

Curve = list[dict[str, float]]
"""A setup's `epoch` and `loss` as it trained, and its `ndcg` where that was checked."""


@dataclass(frozen=True)
class Start:
    """Factors for each setup to continue from."""

    users: RDD[Mapping[Setup, Floats]]  # for each block
    items: Mapping[Setup, Floats]
    epochs: int = 0  # that the same seed has been trained for, so that further epochs draw afresh

    @classmethod
    def of(cls, factors: Factors, setup: Setup, scale: float = 1.0, epochs: int = 0) -> Start:
        return cls(factors.users.map(lambda users: {setup: users * scale}), {setup: factors.items * scale}, epochs)


@dataclass(frozen=True)
class ItemState:
    """One setup, as the driver sees it between rounds."""

    item_factors: Floats
    loss: float = math.inf
    sample_factors: Floats = field(default_factory=lambda: np.empty((0, 0), np.float32))


@dataclass(frozen=True)
class Rounds:
    """The state of several setups that train together, after some rounds."""

    shards: RDD[Shard]
    near: Broadcast[dict[float | None, NearItems]]
    item_states: Mapping[Setup, ItemState]
    rounds: int = 0
    epochs: int = 0
    needs_ramp: bool = False  # several blocks are about to start from random factors

    @classmethod
    def begin(
        cls,
        data: Dataset,
        setups: Sequence[Setup],
        start: Start | None = None,
        sample: Callable[[UserBlock], Ints] = lambda block: np.empty(0, np.int64),
    ) -> Rounds:
        size, genres = len(data.catalogue), data.catalogue.genres
        near = data.context.broadcast({tau: NearItems.of(genres, tau) for tau in {setup.tau for setup in setups}})

        def shard(block: UserBlock, earlier: Mapping[Setup, Floats] | None = None) -> Shard:
            factors = earlier or {setup: setup.initial_users(block) for setup in setups}
            return Shard(block.index, Rows(block.likes.offsets, block.likes.items), sample(block), factors)

        if start:
            shards = paired(data.blocks, start.users).map(lambda pair: shard(*pair))
            return cls(shards, near, {setup: ItemState(start.items[setup]) for setup in setups}, epochs=start.epochs)
        item_states = {setup: ItemState(setup.initial(size, ITEMS)) for setup in setups}
        return cls(data.blocks.map(shard), near, item_states, needs_ramp=data.blocks.getNumPartitions() > 1)

    def trained_for(self, epochs: int, local_epochs: int | None) -> tuple[Rounds, dict[Setup, Curve]]:
        """The state after that many more epochs, and each setup's loss on the way."""
        state, curves = self, {setup: Curve() for setup in self.item_states}
        with step("Training BPR", epochs) as advance:
            for length in round_lengths(epochs, local_epochs, self.needs_ramp):
                previous, state = state, state.advance(length)
                previous.release()
                for setup, each in state.item_states.items():
                    curves[setup].append({"epoch": state.epochs, "loss": each.loss})
                advance(length)
        return state, curves

    def as_start(self) -> Start:
        items = {setup: each.item_factors for setup, each in self.item_states.items()}
        return Start(self.shards.map(lambda shard: shard.user_factors), items, self.epochs)

    def only(self, setups: Collection[Setup]) -> Rounds:
        return replace(self, item_states={setup: each for setup, each in self.item_states.items() if setup in setups})

    def advance(self, epochs: int) -> Rounds:
        """The state after one more round, which is cached until it is released."""
        blocks, near, done, shards = self.shards.getNumPartitions(), self.near, self.epochs, self.shards
        if self.rounds and self.rounds % ROUNDS_BETWEEN_SHUFFLES == 0:
            shards = shards.keyBy(lambda shard: shard.index).partitionBy(blocks, int).values()
        # Never unpersisted: a lost executor's blocks are rebuilt from it, by workers that remember where its file was.
        items = shards.context.broadcast({setup: each.item_factors for setup, each in self.item_states.items()})
        probe_size = -(-TRIPLES // blocks)
        shards = shards.map(lambda shard: shard.trained(items.value, near.value, done, epochs, probe_size))
        shards.persist(StorageLevel.MEMORY_AND_DISK)
        steps, reports = _merged(shards, [each.item_factors for each in self.item_states.values()])
        item_states = {
            setup: self._moved(setup, steps[setup], [each[setup] for each in reports]) for setup in self.item_states
        }
        return Rounds(shards, near, item_states, self.rounds + 1, done + epochs)

    def factors(self, setup: Setup) -> Factors:
        users = self.shards.map(lambda shard: shard.user_factors[setup]).persist(StorageLevel.MEMORY_AND_DISK)
        return Factors(users, self.item_states[setup].item_factors)

    def release(self) -> None:
        if self.rounds:
            self.shards.unpersist()

    def _moved(self, setup: Setup, change: Floats, reports: Sequence[Report]) -> ItemState:
        before, probe = self.item_states[setup], Probe.joined([report.probe for report in reports])
        if not all(max(values.max(), -values.min()) < LARGEST_FACTOR for values in (change, probe.user_factors)):
            raise DivergedError(
                f"Training diverged with learning_rate = {setup.sgd.learning_rate:g} and regularization = "
                f"{setup.sgd.regularization:g}.\nLower model.learning_rate; 0.01 to 0.05 suits most logs."
            )
        item_factors, loss = probe.guarded(before.item_factors, change, before.loss if len(reports) > 1 else math.inf)
        return ItemState(item_factors, loss, np.vstack([report.sample_factors for report in reports]))


@dataclass(frozen=True)
class _Part:
    """One block's changes to one range of items. Its reports ride along with the first range."""

    block: int
    size: int
    changes: dict[Setup, Change]
    reports: Mapping[Setup, Report]


def _merged(shards: RDD[Shard], copies: Sequence[Floats]) -> tuple[dict[Setup, Floats], list[Mapping[Setup, Report]]]:
    """Each setup's step, and each block's reports, in one Spark job."""
    blocks = shards.getNumPartitions()
    ranges = min(blocks, math.ceil(blocks * sum(each.nbytes for each in copies) / BYTES_A_RANGE))
    edges = np.linspace(0, len(copies[0]), ranges + 1).astype(int).tolist()

    def parts(shard: Shard) -> Iterator[tuple[int, _Part]]:
        for k, (start, end) in enumerate(pairwise(edges)):
            changes = {setup: change.within(start, end) for setup, change in shard.changes.items()}
            yield k, _Part(shard.index, end - start, changes, {} if k else shard.reports)

    def merge(parts: list[_Part]) -> tuple[dict[Setup, Floats], list[Mapping[Setup, Report]]]:
        first, *_ = parts = sorted(parts, key=lambda part: part.block)
        steps = {setup: merged_step([part.changes[setup] for part in parts], first.size) for setup in first.changes}
        return steps, [part.reports for part in parts]

    keyed = shards.flatMap(parts)
    merged = [merge(keyed.values().collect())] if ranges == 1 else gathered(keyed, ranges).map(merge).collect()
    first_steps, reports = merged[0]
    return {setup: np.vstack([steps[setup] for steps, _ in merged]) for setup in first_steps}, reports
