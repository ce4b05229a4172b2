"""The validation slice: a few likes of a bounded number of users, hidden so that a run can measure itself."""

import numpy as np

from novrec.arrays import Flags, Hashes, Ints
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.hashing import pair_keys, uniform

USERS = 20_000
LIKES_PER_USER = 5
SHARE_OF_LIKES = 0.2
TUNING_SHARE = 0.7  # of the slice's users. The rest measure the run, and no choice depends on them

# The salts are fixed, not seeded: a warm start must not have learned tonight's validation rows last night.
_USER_SALT, _LIKE_SALT, _TUNING_SALT = 101, 102, 103


def with_validation(data: Dataset) -> Dataset:
    """The dataset with the validation slice as its held-out likes."""
    share = min(1.0, USERS / max(data.counts.users_with_likes, 1))
    item_keys = data.context.broadcast(data.catalogue.keys)
    return data.map(lambda block: block.hold_out(validation_likes(block, item_keys.value, share)))


def validation_likes(block: UserBlock, item_keys: Hashes, user_share: float) -> Flags:
    """Which likes to hide: a chosen user's latest in a timed log, else those with the lowest hashes. Never all."""
    likes = block.likes
    chosen = np.flatnonzero((uniform(block.keys, _USER_SALT) < user_share)[likes.owners])
    owners, from_end = likes.owners[chosen], likes.steps_from_end[chosen]
    lengths = likes.lengths[owners]
    if likes.last_times is not None:
        eligible = from_end < SHARE_OF_LIKES * lengths
    else:
        draws = uniform(pair_keys(block.keys[owners], item_keys[likes.items[chosen]]), _LIKE_SALT)
        lowest_last = np.lexsort((-draws, owners))
        chosen, eligible = chosen[lowest_last], draws[lowest_last] < SHARE_OF_LIKES
    hidden = np.zeros(len(likes.items), bool)
    hidden[chosen] = eligible & (from_end < np.minimum(LIKES_PER_USER, lengths - 1))
    return hidden


def tuning_users(block: UserBlock) -> Ints:
    """The users whose held-out likes choose settings: early stopping, blend weights and the novelty dial."""
    return block.judged[_tunes(block)]


def measured_users(block: UserBlock) -> Ints:
    """The users whose held-out likes give a run's metrics."""
    return block.judged[~_tunes(block)]


def _tunes(block: UserBlock) -> Flags:
    return uniform(block.keys[block.judged], _TUNING_SALT) < TUNING_SHARE
