"""The best few of each row of a tile.

A heap spends its time on comparisons that the CPU cannot predict. These kernels count instead, a vector at a time.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from novrec.arrays import Floats, Ints
from novrec.kernels.jit import inline_kernel, lean_kernel
from novrec.kernels.simd import LANES, bit_count, lanes_above, larger, load, lowest_bit, padded, store

TILE_BYTES = 8 << 20  # stays in the last-level cache
FEWEST_USERS, MOST_USERS = 18, 1024  # with fewer, a huge catalogue's item factors would be read too often
GROUP = 6  # users that a dense kernel scores at once. Their sums take 12 of AVX2's 16 registers; more would spill

_NOTHING = np.float32(-np.inf)


def tiles(users: Ints, width: int) -> Iterator[Ints]:
    """The users in groups whose rows of `width` floats make a tile."""
    size = int(np.clip(TILE_BYTES // (4 * max(width, 1)), FEWEST_USERS, MOST_USERS)) // GROUP * GROUP
    return (users[start : start + size] for start in range(0, len(users), size))


def best(values: Floats, count: int) -> tuple[Ints, Floats]:
    """Each row's highest columns and their values, best first, ties to the lower column.

    A value of -inf is never chosen. Places that stay empty hold column -1 and -inf.
    """
    columns = np.full((len(values), count), -1, np.int32)
    scores, width = np.full(columns.shape, -np.inf, np.float32), values.shape[1]
    scratch = scratch_for(width, count)
    if count:
        _select(np.ascontiguousarray(values, np.float32), scratch, np.empty(count, np.int32), columns, scores)
    return columns, scores


def scratch_for(width: int, count: int) -> tuple[Ints, Floats, Floats]:
    return np.empty(width, np.int32), np.empty(width, np.float32), maxima_for(count)


def maxima_for(count: int) -> Floats:
    return np.empty(padded(2 * count), np.float32)


@lean_kernel
def keep_best(columns: Ints, scores: Floats, size: int, count: int) -> int:
    """Of the first `size` places, none of them -inf, move the `count` best to the start. Returns how many that is.

    They stay in their order. Among equals, the lower columns are kept. Pass `size` as an int64: each other type takes a
    second to compile.
    """
    if size <= count or not count:
        return min(size, count)
    last = _bounds(scores, size, count)[1]
    left = np.int64(_keep_down_to(columns, scores, size, last, np.int32(2**31 - 1)))
    if left > count:
        ties = count - _count_above(scores, left, last)
        _keep_down_to(columns, scores, left, last, _highest_tied_column(columns, scores, left, last, ties))
    return count


@inline_kernel
def _keep_down_to(columns: Ints, scores: Floats, size: int, last: float, highest: np.int32) -> int:
    """Keep the scores above `last`, and those equal to it up to the `highest` column. Returns how many there are."""
    kept = np.uint64(0)
    for place in range(np.uint64(size)):
        column, score = columns[place], scores[place]
        columns[kept], scores[kept] = column, score
        kept += np.uint64((score > last) | ((score == last) & (column <= highest)))
    return int(kept)


@inline_kernel
def _highest_tied_column(columns: Ints, scores: Floats, size: int, tie: float, count: int) -> np.int32:
    """The `count`-th lowest of the columns that have the score `tie`, by bisection, or any higher up to the next."""
    low, high = np.int32(0), np.int32(2**31 - 1)
    middle = high
    while low < high:
        within = np.int32(0)
        for place in range(np.uint64(size)):
            within = np.int32(within + ((scores[place] == tie) & (columns[place] <= middle)))
        if within == count:
            break
        low, high = (low, middle) if within > count else (np.int32(middle + 1), high)
        middle = np.int32((low + high) // 2)
    return middle


@lean_kernel
def _select(values: Floats, scratch: tuple[Ints, Floats, Floats], ties: Ints, columns: Ints, scores: Floats) -> None:
    found, found_scores, _ = scratch
    for row in range(len(values)):
        size = gather_best(values[row], scratch, columns.shape[1])
        for place in range(size):
            ties[place] = 0
        for place in range(size):
            better = _count_above(found_scores, size, found_scores[place])
            columns[row, better + ties[better]], scores[row, better + ties[better]] = found[place], found_scores[place]
            ties[better] += 1


@lean_kernel
def gather_best(line: Floats, scratch: tuple[Ints, Floats, Floats], count: int) -> int:
    """Put the best `count` columns of a line, and their values, at the start of `scratch_for`'s first two arrays.

    Returns how many that is. They are in the line's order, and none is -inf.
    """
    (found, found_scores, maxima), size = scratch, np.int64(0)
    whole, floor = len(line) - len(line) % LANES, _floor(line, maxima, count)
    for start in range(0, whole, LANES):
        lanes = lanes_above(load(line, start), floor)
        while lanes:
            column = np.uint64(start + lowest_bit(lanes))
            found[np.uint64(size)], found_scores[np.uint64(size)] = column, line[column]
            size, lanes = size + 1, lanes & (lanes - 1)
    for rest in range(whole, len(line)):
        found[size], found_scores[size] = rest, line[rest]
        size += line[rest] > floor
    return keep_best(found, found_scores, size, count)


@inline_kernel
def _floor(line: Floats, maxima: Floats, count: int) -> np.float32:
    """A value that at least `count` of the line exceed, and seldom many more: it is found among maxima of groups."""
    groups = len(maxima)
    if len(line) < 3 * groups:
        return _NOTHING
    for group in range(0, groups, LANES):
        store(maxima, group, load(line, group))
    for start in range(groups, len(line) - groups + 1, groups):
        for group in range(0, groups, LANES):
            store(maxima, group, larger(load(maxima, group), load(line, start + group)))
    return _bounds(maxima, groups, count)[0]


@lean_kernel
def _bounds(values: Floats, size: int, count: int) -> tuple[np.float32, np.float32]:
    """Of the first `size` values: the largest that is below the `count`-th largest, or -inf; and that one itself.

    Each value that lies between the bounds so far replaces one of them. They are met in a scattered order, so that
    this happens about 2·ln(size) times even if they are sorted.
    """
    low, high, span, at = _NOTHING, -_NOTHING, 1, 0
    while span < size:
        span *= 2
    stride = int(0.618 * span) | 1
    for _ in range(span):
        at = (at + stride) & (span - 1)
        value = values[np.uint64(min(at, size - 1))]
        if (low < value) & (value < high):
            if _count_above(values, size, value) >= count:
                low = value
            else:
                high = value
    return low, high


@inline_kernel
def _count_above(values: Floats, size: int, bound: float) -> int:
    above, whole = 0, size - size % LANES
    for start in range(0, whole, LANES):
        above += bit_count(lanes_above(load(values, start), bound))
    if whole:  # the last values, in a vector that overlaps the one before
        return above + bit_count(lanes_above(load(values, size - LANES), bound) >> (LANES - size % LANES))
    for place in range(size):
        above += values[place] > bound
    return above
