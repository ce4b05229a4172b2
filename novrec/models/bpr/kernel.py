"""One epoch of BPR's stochastic gradient descent (Wasilewski and Hurley 2019, Figure 1).

Samples are drawn a window at a time and then learned, so that the rows they need can be fetched ahead. Threads may run
`epoch` on the same factors at once, each with its own users and `Scratch`; nothing is locked.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from novrec.arrays import Flags, Floats, Ints
from novrec.jit import inline_kernel, lean_kernel
from novrec.models.bpr.negatives import Pools
from novrec.simd import LANES, VectorRows, either, load, prefetch, store, total

WINDOW = 1024  # samples; with their candidates they fit the first-level cache
INTERLEAVE = 17  # coprime to WINDOW. Neighbouring slots get different users, so one update need not wait for the last
BATCH = 32  # samples whose negatives are chosen before any is learned, so that the choices can overlap
AHEAD = 8  # samples between asking for a row and using it
TRIES = 16  # liked candidates in a row, after which a pool is given up

# The gradient 1 / (1 + e^x) at the middle of each step of x. Beyond the reach it is within 4e-4 of 0 or 1.
REACH, STEPS = 8, 1024
GRADIENTS = expit(REACH - (np.arange(STEPS) + 0.5) * 2 * REACH / STEPS).astype(np.float32)

u64, f32 = np.uint64, np.float32


class Scratch(NamedTuple):
    """One thread's working memory. A slot of the window is a user, a liked item and the candidates; user -1 is none."""

    window: Ints
    liked: Flags  # by the user whose samples are being drawn
    cursors: Ints  # the next place in each pool
    tally: Floats  # for each item, Σ g·(1 - g)·|p|² and the number of the samples that touched it
    slot_shape: tuple[int, ...]  # as long as there are candidates: a tuple's length is known when the loop is compiled

    @classmethod
    def of(cls, pools: Pools, candidates: int, rng: np.random.Generator) -> Scratch:
        items = len(pools.of_item)
        window = np.full((WINDOW + AHEAD, 2 + candidates), -1, np.int32)
        cursors = pools.offsets[:-1] + (rng.random(len(pools.offsets) - 1) * np.diff(pools.offsets)).astype(np.int64)
        return cls(window, np.zeros(items, bool), cursors, np.zeros((items, 2), f32), (0,) * candidates)


@lean_kernel
def epoch(
    users: Ints,
    offsets: Ints,
    likes: Ints,
    user_rows: VectorRows,
    item_rows: VectorRows,
    pools: Pools,
    scratch: Scratch,
    rates: Floats,
    beta: float,
    seed: np.uint64,
) -> None:
    """Learn each like of `users` once. `rates` are the users' learning rate, the items', and the regularization."""
    window, liked, slot = scratch.window, scratch.liked, u64(0)
    near_below = u64(beta * 2**32)
    for user in users:
        start, end = u64(offsets[user]), u64(offsets[user + 1])
        for at in range(start, end):
            liked[u64(likes[at])] = True
        for at in range(start, end):
            item = likes[at]
            seed = seed * u64(6364136223846793005) + u64(1442695040888963407)  # Knuth's MMIX generator
            pool = pools.of_item[u64(item)] * (seed >> u64(32) < near_below)
            if _draw(pools, u64(pool), scratch, slot) or _draw(pools, u64(0), scratch, slot):
                window[slot, 0], window[slot, 1] = user, item
            slot = (slot + u64(INTERLEAVE)) % u64(WINDOW)
            if slot == 0:
                learn(user_rows, item_rows, scratch, rates)
        for at in range(start, end):
            liked[u64(likes[at])] = False
    if slot:
        learn(user_rows, item_rows, scratch, rates)


@inline_kernel
def _draw(pools: Pools, pool: np.uint64, scratch: Scratch, slot: np.uint64) -> bool:
    """Fill a slot with the pool's next items that the user has not liked, if it has any."""
    cursor, first, end = scratch.cursors[pool], pools.offsets[pool], pools.offsets[pool + u64(1)]
    prefetch(pools.items, cursor + LANES)
    drawn = misses = 0
    while drawn < len(scratch.slot_shape) and misses < TRIES:
        candidate = pools.items[u64(cursor)]
        cursor = cursor + 1 if cursor + 1 < end else first
        if scratch.liked[u64(candidate)]:
            misses += 1
        else:
            scratch.window[slot, u64(2 + drawn)] = candidate
            drawn, misses = drawn + 1, 0
    scratch.cursors[pool] = cursor
    return misses == 0


@lean_kernel
def learn(user_rows: VectorRows, item_rows: VectorRows, scratch: Scratch, rates: Floats) -> None:
    """Take one step for each sample in the window, against its highest-scoring candidate, and empty the window."""
    window, candidates = scratch.window, len(scratch.slot_shape)
    for batch in range(0, WINDOW, BATCH):
        if candidates > 1:
            for slot in range(u64(batch), u64(batch + BATCH)):
                _fetch(user_rows, item_rows, scratch, slot + u64(AHEAD))
                if window[slot, 0] >= 0:
                    window[slot, 2] = _highest_scoring(user_rows, item_rows, scratch, slot)
        for slot in range(u64(batch), u64(batch + BATCH)):
            if candidates == 1:
                _fetch(user_rows, item_rows, scratch, slot + u64(AHEAD))
            if window[slot, 0] >= 0:
                _step(user_rows, item_rows, scratch.tally, window[slot, 0], window[slot, 1], window[slot, 2], rates)
                window[slot, 0] = -1


@inline_kernel
def _fetch(user_rows: VectorRows, item_rows: VectorRows, scratch: Scratch, slot: np.uint64) -> None:
    prefetch(user_rows, scratch.window[slot, 0])
    for column in range(1, 2 + len(scratch.slot_shape)):
        prefetch(item_rows, scratch.window[slot, column])


@inline_kernel
def _highest_scoring(user_rows: VectorRows, item_rows: VectorRows, scratch: Scratch, slot: np.uint64) -> np.int32:
    p, best = load(user_rows, scratch.window[slot, 0]), scratch.window[slot, 2]
    highest = total(p * load(item_rows, best))
    for column in range(3, 2 + len(scratch.slot_shape)):
        candidate = scratch.window[slot, column]
        score = total(p * load(item_rows, candidate))
        best = either(score > highest, candidate, best)
        highest = score if score > highest else highest
    return best


@inline_kernel
def _step(
    user_rows: VectorRows, item_rows: VectorRows, tally: Floats, user: int, item: int, negative: int, rates: Floats
) -> None:
    user_rate, item_rate, regularization = rates[0], rates[1], rates[2]
    p, q_item, q_negative = load(user_rows, user), load(item_rows, item), load(item_rows, negative)
    difference = q_item - q_negative
    g = _gradient(total(p * difference))
    store(user_rows, user, (f32(1) - user_rate * regularization) * p + (user_rate * g) * difference)
    decay, pull = f32(1) - item_rate * regularization, (item_rate * g) * p
    store(item_rows, item, decay * q_item + pull)
    store(item_rows, negative, decay * q_negative - pull)
    curvature = g * (f32(1) - g) * total(p * p)
    for touched in (u64(item), u64(negative)):
        tally[touched, 0] += curvature
        tally[touched, 1] += f32(1)


@inline_kernel
def _gradient(margin: np.float32) -> np.float32:
    place = (margin + f32(REACH)) * f32(STEPS / (2 * REACH))
    place = place if place > 0 else f32(0)  # written so that NaN, too, stays inside the table
    place = place if place < f32(STEPS - 1) else f32(STEPS - 1)
    return GRADIENTS[u64(np.int32(place))]
