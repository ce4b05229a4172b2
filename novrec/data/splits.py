"""Training and test likes for a study. The same data and seed give the same split on any cluster."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from novrec.arrays import Floats
from novrec.config import Config
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset, Holdout
from novrec.data.hashing import pair_keys, uniform
from novrec.data.hiding import hide_drawn, hide_latest
from novrec.data.loading import Loaded, ScannedInputs
from novrec.data.validation import check_split_is_possible, plan_validation
from novrec.errors import InputError
from novrec.inputs import Reader
from novrec.progress import log, step

TIMES_SAMPLED = 200_000  # puts the cut within about 0.1% of the likes from the exact quantile

_SALT = 2**63  # seeds are below it, and so are the salts of validation, which a split must not repeat


def load_split(reader: Reader) -> Loaded:
    """The inputs as a dataset whose held-out likes are the test likes of `[evaluation]`."""
    config = reader.config
    with ScannedInputs(reader, test=True) as inputs:
        if config.evaluation.test:
            loaded = inputs.build()
            loaded = replace(loaded, data=replace(loaded.data, holdout=Holdout("given")))
        else:
            loaded = _split(inputs, config)
    if not loaded.data.counts.measurable:
        advice = (
            "evaluation.test needs new likes by users of the log" if config.evaluation.test else "Change [evaluation]"
        )
        raise InputError(f"No user has both a training like and a test like to measure by.\n{advice}.")
    return loaded


def split_facts(data: Dataset) -> dict[str, Any]:
    """What the manifest says of a split."""
    assert data.holdout
    counts, cut = data.counts, data.holdout.cut
    return {
        "method": data.holdout.split,
        "training_likes": counts.likes,
        "test_likes": counts.held_out,
        "users": counts.measurable,
        "cut": None if cut is None else datetime.fromtimestamp(cut, UTC).isoformat(" ", "seconds"),
    }


def without_test(data: Dataset) -> Dataset:
    """The data without its test likes. Left in `held_out`, they would be used for early stopping."""
    return replace(data.map(lambda block: block.measuring(np.zeros(len(block), bool))), holdout=None)


def _split(inputs: ScannedInputs, config: Config) -> Loaded:
    settings = config.evaluation
    if settings.cut and config.interactions.time:
        return inputs.build(cut=settings.cut.timestamp())
    whole = inputs.build()
    data, fraction, salt = whole.data, settings.fraction, _SALT + config.seed
    split = settings.split or ("time" if data.has_clock or settings.cut else "random")
    check_split_is_possible("evaluation", split, data)
    with step("Splitting"):
        if split == "time":
            plan = (
                plan_validation(data, config.validation.model_copy(update={"split": None})) if data.has_clock else None
            )
            by_days = plan and "fraction" not in settings.model_fields_set
            if plan and by_days and plan.cut is None and not settings.split:
                log.warning("Testing on each user's latest likes, since %s.", plan.note)
                split = "last"
            else:
                cut = plan.cut if plan and by_days and plan.cut else _time_at(data, 1 - fraction, salt)
                data.release()
                return inputs.build(cut=cut)
        repeats, item_keys = data.repeats, data.context.broadcast(data.catalogue.keys)

        def hidden(block: UserBlock) -> UserBlock:
            if split == "last":
                return hide_latest(block, fraction, repeats)
            return hide_drawn(block, item_keys.value, salt, fraction, repeats)

        return replace(whole, data=data.holding_out(Holdout(split), hidden))


def _time_at(data: Dataset, quantile: float, salt: int) -> float:
    """The time before which that share of the likes lies. Without repeats, only a pair's first event counts."""
    share, repeats = TIMES_SAMPLED / data.counts.likes, data.repeats
    item_keys = data.context.broadcast(data.catalogue.keys)

    def sample(block: UserBlock) -> Floats:
        likes = block.goal_likes
        times = likes.last_times if repeats else likes.first_times
        assert times is not None
        return times[uniform(pair_keys(block.keys[likes.owners], item_keys.value[likes.items]), salt) < share]

    return float(np.quantile(np.concatenate(data.blocks.map(sample).collect()), quantile, method="higher"))
