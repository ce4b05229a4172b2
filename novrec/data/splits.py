"""Training and test likes. Every choice follows from ids, times and the seed, so any cluster makes the same split."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from novrec.arrays import Flags, Floats, Hashes
from novrec.config.evaluation import EvaluationSettings
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.hashing import pair_keys, uniform
from novrec.data.rows import Rows
from novrec.errors import InputError
from novrec.progress import step

TIMES_SAMPLED = 200_000  # puts the cut within about 0.1% of the likes from the exact quantile

_SALT = 2**63  # seeds are below it, and so are the validation slice's salts, which a split must not repeat


@dataclass(frozen=True)
class Split:
    data: Dataset  # with the test likes held out
    cut: float | None = None  # of a split in time, in epoch seconds

    @property
    def facts(self) -> dict[str, Any]:
        counts, cut = self.data.counts, self.cut
        return {
            "training_likes": counts.likes,
            "test_likes": counts.held_out,
            "users": counts.judged,
            "cut": None if cut is None else datetime.fromtimestamp(cut, UTC).isoformat(" ", "seconds"),
        }


def split(data: Dataset, settings: EvaluationSettings, seed: int, exclude_seen: bool = True) -> Split:
    """A pair is on both sides only when seen items may be listed. A given test table is in `data` already."""
    with step("Splitting"):
        made = Split(data) if settings.test else _cut(data, settings, seed, exclude_seen)
        if not made.data.counts.judged:
            advice = "evaluation.test needs new likes by users of the log" if settings.test else "Change [evaluation]"
            raise InputError(f"No user has both a training like and a test like to measure by.\n{advice}.")
    return made


def _cut(data: Dataset, settings: EvaluationSettings, seed: int, exclude_seen: bool) -> Split:
    if settings.split != "random" and not data.timed:
        raise InputError(f'evaluation.split = "{settings.split}" needs times.\nName their column in interactions.time.')
    fraction, item_keys = settings.fraction, data.context.broadcast(data.catalogue.keys)

    def draws(block: UserBlock) -> Floats:
        return pair_draws(block, item_keys.value, seed)

    if settings.split == "random":
        return Split(data.map(lambda block: block.hold_out(draws(block) < fraction)))
    if settings.split == "last":
        return Split(data.map(lambda block: hold_out_latest(block, fraction, draws(block), exclude_seen)))
    if settings.cut:
        cut = settings.cut.timestamp()
    else:
        share = TIMES_SAMPLED / data.counts.likes
        sample = data.blocks.map(lambda block: _times(block.likes, exclude_seen)[draws(block) < share])
        cut = float(np.quantile(np.concatenate(sample.collect()), 1 - fraction, method="higher"))
    return Split(data.map(lambda block: hold_out_since(block, cut, exclude_seen)), cut)


def without_test(data: Dataset) -> Dataset:
    """What a model may see. It would take held-out likes for validation rows."""
    return data.map(lambda block: replace(block, held_out=Rows.empty(len(block))))


def pair_draws(block: UserBlock, item_keys: Hashes, seed: int) -> Floats:
    """A number in [0, 1) for each like."""
    return uniform(pair_keys(block.keys[block.likes.owners], item_keys[block.likes.items]), _SALT + seed)


def hold_out_since(block: UserBlock, cut: float, exclude_seen: bool) -> UserBlock:
    return _as_it_was(block, _times(block.likes, exclude_seen) >= cut, np.full(len(block), cut))


def hold_out_latest(block: UserBlock, fraction: float, tie_breaks: Floats, exclude_seen: bool) -> UserBlock:
    """Each user's latest likes: the fraction rounded up, but never all."""
    likes, times = block.likes, _times(block.likes, exclude_seen)
    due = np.minimum(np.ceil(np.round(fraction * likes.lengths, 9)), likes.lengths - 1)
    latest = np.empty(len(times), bool)
    latest[np.lexsort((tie_breaks, times, likes.owners))] = likes.steps_from_end < due[likes.owners]
    cuts = np.full(len(block), np.inf)
    np.minimum.at(cuts, likes.owners[latest], times[latest])
    return _as_it_was(block, latest, cuts)


def _times(rows: Rows, first: bool) -> Floats:
    """Where seen items are never listed, only a pair's first event could have been recommended."""
    times = rows.first_times if first else rows.last_times
    assert times is not None
    return times


def _as_it_was(block: UserBlock, tested: Flags, cuts: Floats) -> UserBlock:
    """The block with nothing left in it from each user's cut on, but the tested likes."""

    def earlier(rows: Rows) -> Flags:
        return _times(rows, first=True) < cuts[rows.owners]

    history = block.likes.keep(~tested | earlier(block.likes))
    last = _times(history, first=False)
    last = np.where(last < cuts[history.owners], last, _times(history, first=True))  # no event between them is kept
    return replace(
        block,
        likes=replace(history, last_times=last).oldest_first(),
        passed=block.passed.keep(earlier(block.passed)),
        held_out=block.likes.keep(tested),
    )
