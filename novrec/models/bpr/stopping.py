"""Choosing among setups, and when to stop, by the nDCG of a sample of validation users whom the driver ranks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from novrec.arrays import Floats, Ints
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.hashing import uniform
from novrec.data.validation import fitting_users
from novrec.kernels.top import tiles
from novrec.metrics.definitions import ndcg
from novrec.models.bpr.plan import LOCAL_EPOCHS, Plan, round_lengths
from novrec.models.bpr.rounds import Curve, Rounds, Start
from novrec.models.bpr.shard import Setup
from novrec.progress import step
from novrec.ranking.dense import FactorScorer
from novrec.ranking.eligibility import Eligibility

FEWEST_USERS, MOST_USERS, MOST_SCORES = 500, 5000, 2 * 10**8  # what the driver ranks for each setup at each check
GAIN, PATIENCE = 1.005, 2  # a setup is dropped after this many checks without this gain on its own best
LIST_SIZE = 20
_SALT = 201


@dataclass(frozen=True)
class Leader:
    """The best setup so far, and the state in which it was."""

    setup: Setup
    state: Rounds
    ndcg: float


def train_and_choose(
    data: Dataset, plan: Plan, local_epochs: int | None, start: Start | None
) -> tuple[Setup, Rounds, Curve]:
    """Train the plan's setups together, and check them every LOCAL_EPOCHS. Returns the winner, its state and its curve.

    If the plan stops early, the winner is the best at any check. Otherwise it is the best at the last.
    """
    sample = _Sample(data)
    state = Rounds.begin(data, plan.setups, start, sample.users_of)
    leader, curves, checked_at = Leader(plan.setups[0], state, -1.0), {each: Curve() for each in plan.setups}, 0
    with step("Training BPR", plan.epochs) as advance:
        for length in round_lengths(plan.epochs, local_epochs, state.needs_ramp):
            outdated, state = [state, leader.state], state.advance(length)
            advance(length)
            if state.epochs >= min(checked_at + LOCAL_EPOCHS, plan.epochs):
                checked_at, ndcgs = state.epochs, sample.ndcgs(state)
                for setup, value in ndcgs.items():
                    curves[setup].append({"epoch": state.epochs, "loss": state.item_states[setup].loss, "ndcg": value})
                best = max(ndcgs, key=ndcgs.__getitem__)
                if ndcgs[best] > leader.ndcg or not plan.stops_early:
                    leader = Leader(best, state, ndcgs[best])
                promising = [setup for setup in ndcgs if is_promising(curves[setup], leader.ndcg)]
                state = state.only(promising if plan.stops_early else [*promising, best])
            _release(outdated, but=leader.state)
            if not state.item_states:
                break
    _release([state], but=leader.state)
    return leader.setup, leader.state, curves[leader.setup]


def is_promising(curve: Curve, to_beat: float) -> bool:
    """Whether a setup is still gaining, and fast enough to catch the leader within a few checks."""
    ndcgs = np.array([check["ndcg"] for check in curve])
    earlier, recent = ndcgs[:-PATIENCE].max(initial=0), ndcgs[-PATIENCE:].max()
    return len(curve) <= PATIENCE or (recent > GAIN * earlier and recent + 2 * (recent - earlier) >= to_beat)


def _release(states: Sequence[Rounds], but: Rounds) -> None:
    for state in states:
        if state.shards is not but.shards:
            state.release()


class _Sample:
    """Some of the fitting users, brought to the driver."""

    def __init__(self, data: Dataset) -> None:
        share = np.clip(MOST_SCORES // len(data.catalogue), FEWEST_USERS, MOST_USERS) / data.counts.measurable

        def users_of(block: UserBlock) -> Ints:
            users = fitting_users(block)
            return users[uniform(block.keys[users], _SALT) < share]

        self.users_of, self.repeats = users_of, data.repeats
        self.blocks = data.blocks.map(lambda block: replace(block, restrictions={}).take(users_of(block))).collect()

    def ndcgs(self, state: Rounds) -> dict[Setup, float]:
        return {setup: self._ndcg(each.sample_factors, each.item_factors) for setup, each in state.item_states.items()}

    def _ndcg(self, user_factors: Floats, item_factors: Floats) -> float:
        """The user factors are those of the sample's blocks in turn."""
        scorer, total, first = FactorScorer(user_factors, item_factors), 0.0, 0
        for block in self.blocks:
            for users in tiles(np.arange(len(block)), len(item_factors)):
                items = scorer(first + users).candidates(LIST_SIZE, Eligibility.of(block, users, self.repeats))
                total += ndcg(items, block.held_out.take(users)).sum()
            first += len(block)
        return float(total / max(first, 1))
