"""Products of users' weighted histories and pruned tables of links, without the full product ever being made.

`histories` is users by sources and `table` is sources by items. A source is an item, or a token that describes items.
Indices are made unsigned in the inner loops, which spares Numba its check for negative ones.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from novrec.arrays import Flags, Floats, Ints
from novrec.kernels.jit import inline_kernel, lean_kernel
from novrec.kernels.simd import LANES, either, prefetch
from novrec.kernels.top import gather_best, keep_best, maxima_for

Arrays = tuple[Ints, Ints, Floats]
Product = tuple[sparse.csr_array, sparse.csr_array]
"""Histories, and the table that they multiply."""

REASONS = 3  # history items named for each recommendation
HITS_AT_ONCE = 1024  # they stay in the first-level cache
FOLLOWING_COST = 2  # of a link, beside that of tracing one back
MOST_PRODUCTS = 3  # a shorter sum is padded, so that the kernel is compiled once
SWEPT_A_LINK = 16  # sums that vector arithmetic sweeps in the time that it takes to note one link's item

u32 = np.uint32
_NO_FLOATS = np.empty(0, np.float32)


@dataclass(frozen=True)
class Links:
    """What ties each user's history to each of some items. Every array is users by places."""

    total: Floats  # the score
    count: Floats  # how many sources add to it
    strongest: Floats  # the largest term, or 0


def links(
    histories: sparse.csr_array, table: sparse.csr_array, items: Ints, transposed: sparse.csr_array | None = None
) -> Links:
    """The terms of `histories @ table` at each user's `items`, which are distinct. An empty place has none.

    Given the table's transpose, links are traced back from the items for each user for whom that is quicker.
    """
    sums, items = np.zeros((*items.shape, 3), np.float32), np.ascontiguousarray(items, np.int32)
    own, thread, is_long = arrays_of(histories), threading.get_ident(), np.zeros(len(items), bool)
    if transposed is not None:
        weights = _scratch(table.shape[0], thread)[3]
        _trace_links(own, arrays_of(table)[0], arrays_of(transposed), items, weights, is_long, sums)
    _follow_links(own, arrays_of(table), items, _scratch(table.shape[1], thread)[:3], is_long, sums)
    return Links(*np.moveaxis(sums, 2, 0))


def strongest_sources(histories: sparse.csr_array, transposed: sparse.csr_array, items: Ints) -> Ints:
    """Users by places by REASONS: where the largest positive terms at each item come from, largest first, or -1.

    It takes the table's transpose, whose row for an item holds all that can lead to it.
    """
    sources, terms = np.full((*items.shape, REASONS), -1, np.int32), np.zeros((*items.shape, REASONS), np.float32)
    weights = _scratch(histories.shape[1], threading.get_ident())[3]
    _find_sources(arrays_of(histories), arrays_of(transposed), np.array(items, np.int32), weights, terms, sources)
    return sources


def among(items: Ints, others: Ints) -> Flags:
    """Users by places: which of each user's `items` are among their `others`. An empty place is not."""
    found, size = np.zeros(items.shape, bool), max(items.max(initial=0), others.max(initial=0)) + 1
    marks = _scratch(1 << int(size).bit_length(), threading.get_ident())[0]
    _among(np.ascontiguousarray(items, np.int32), np.ascontiguousarray(others, np.int32), marks, found)
    return found


def add_product(tile: Floats, histories: sparse.csr_array, table: sparse.csr_array) -> None:
    """tile += histories @ table, with nothing in between."""
    _add_product(tile, arrays_of(histories), arrays_of(table))


def split_products(
    products: Sequence[Product],
    tile: Floats,
    tiled: Ints,
    priors: tuple[Floats, Floats],
    skipped: tuple[Ints, Ints],
    count: int,
) -> tuple[Ints, Floats]:
    """Add a sum of products to a tile of the `tiled` items, and find each user's best `count` others with any sum.

    `priors` is a base and a scale for each item, or empty, and the others compete by (sum + base)·scale. `skipped` is
    the offsets and items of a row for each user, which never win. Returns users by places, in no order: items or -1,
    and their values.
    """
    items, values = np.full((len(tile), count), -1, np.int32), np.full((len(tile), count), -np.inf, np.float32)
    if not products:
        return items, values
    size, nothing = products[0][1].shape[1], (np.zeros(len(tile) + 1, np.int32), np.empty(0, np.int32), _NO_FLOATS)
    terms = [(arrays_of(histories), arrays_of(table)) for histories, table in products]
    terms += [(nothing, nothing)] * (MOST_PRODUCTS - len(terms))
    rows = np.asarray(skipped[0], np.int64), np.asarray(skipped[1], np.int32)
    sums, (line, room) = _scratch(size, thread := threading.get_ident())[3][:size], _sweeping_scratch(size, thread)
    scratch = sums, line, (*room, maxima_for(count))
    _split_products(tuple(terms), tile, tiled, priors, rows, scratch, items, values)
    return items, values


def strongest_products(histories: sparse.csr_array, table: sparse.csr_array, count: int) -> sparse.csr_array:
    """Each row's `count` largest entries of `histories @ table`, outside the history itself."""
    no_tile, own = np.empty((histories.shape[0], 0), np.float32), (histories.indptr, histories.indices)
    items, sums = split_products([(histories, table)], no_tile, np.empty(0, np.int32), (_NO_FLOATS,) * 2, own, count)
    found = items >= 0
    return sparse.csr_array((sums[found], items[found], np.append(0, found.sum(axis=1).cumsum())), histories.shape)


def strongest(table: sparse.csr_array, count: int, column_weights: Floats | None = None) -> sparse.csr_array:
    """Each row's `count` largest entries, in float32. Ties go to the first column.

    With `column_weights`, entries compete by their value times their column's weight, and keep their value.
    """
    starts, columns, values = arrays_of(table)
    lengths = np.diff(starts)
    strengths = values.copy() if column_weights is None else values * column_weights.astype(np.float32)[columns]
    kept = np.ones(table.nnz, bool)
    _mark_strongest((starts, columns, strengths), count, np.empty(lengths.max(initial=0), np.int32), kept)
    pruned = only(table, kept)
    pruned.sort_indices()
    return pruned


def only(table: sparse.csr_array, kept: Flags) -> sparse.csr_array:
    """A compact copy with the flagged entries."""
    places = np.flatnonzero(kept)
    offsets = np.searchsorted(places, table.indptr).astype(np.int32)
    return compact(sparse.csr_array((table.data.take(places), table.indices.take(places), offsets), table.shape))


def scaled(table: sparse.csr_array, rows: Floats | None = None, columns: Floats | None = None) -> sparse.csr_array:
    """A compact copy with each row and each column multiplied by its own number, and without the zeros that gives."""
    values = table.data.astype(np.float32)
    if rows is not None:
        values *= np.repeat(rows.astype(np.float32), np.diff(table.indptr))
    if columns is not None:
        values *= columns.astype(np.float32).take(table.indices)
    product = compact(sparse.csr_array((values, table.indices.copy(), table.indptr.copy()), table.shape))
    product.eliminate_zeros()
    return product


def compact(table: sparse.sparray) -> sparse.csr_array:
    """The table in the types that the kernels read without a copy. Whatever is broadcast should be compact."""
    rows = sparse.csr_array(table)
    return sparse.csr_array(arrays_of(rows)[::-1], rows.shape)


def arrays_of(table: sparse.csr_array) -> Arrays:
    """One set of types, so that each kernel is compiled once."""
    return np.asarray(table.indptr, np.int32), np.asarray(table.indices, np.int32), np.asarray(table.data, np.float32)


@lru_cache(8)
def _scratch(size: int, thread: int) -> tuple[Ints, Ints, Ints, Floats]:
    """A thread's working memory for a catalogue, kept so that a call's cost does not grow with that.

    Every kernel leaves the first array all -1, and the last all 0.
    """
    room = size + HITS_AT_ONCE + 1
    return np.full(size, -1, np.int32), np.empty(room, np.int32), np.empty(room, np.int32), np.zeros(room, np.float32)


@lru_cache(8)
def _sweeping_scratch(size: int, thread: int) -> tuple[Floats, tuple[Ints, Floats]]:
    """The same for a line of scores, and for choosing among them."""
    return np.empty(size, np.float32), (np.empty(size, np.int32), np.empty(size, np.float32))


@lean_kernel
def _mark_strongest(table: Arrays, count: int, best: Ints, kept: Flags) -> None:
    """In each row with more than `count` entries, clear the flags of all but the strongest. The values are spoiled."""
    starts, columns, strengths = table
    for row in range(len(starts) - 1):
        first, length = starts[row], starts[row + 1] - starts[row]
        if length > count:
            for place in range(length):
                best[place] = columns[first + place]
            keep_best(best, strengths[first:], np.int64(length), count)
            found = 0
            for entry in range(first, first + length):
                kept[entry] = (found < count) & (best[found] == columns[entry])
                found += kept[entry]


@lean_kernel
def _among(items: Ints, others: Ints, marks: Ints, found: Flags) -> None:
    for user in range(len(items)):
        for item in others[user]:
            marks[item] = 0
        for place, item in enumerate(items[user]):
            found[user, place] = (item >= 0) & (marks[item] == 0)
        for item in others[user]:
            marks[item] = -1


@lean_kernel
def _add_product(tile: Floats, histories: Arrays, table: Arrays) -> None:
    (history_starts, history, weights), (starts, targets, values) = histories, table
    for user in range(len(tile)):
        for entry in range(history_starts[user], history_starts[user + 1]):
            source, weight = history[entry], weights[entry]
            for link in range(u32(starts[source]), u32(starts[source + 1])):
                tile[user, u32(targets[link])] += weight * values[link]


@lean_kernel
def _split_products(
    products: tuple[tuple[Arrays, Arrays], ...],
    tile: Floats,
    tiled: Ints,
    priors: tuple[Floats, Floats],
    skipped: tuple[Ints, Ints],
    scratch: tuple[Floats, Floats, tuple[Ints, Floats, Floats]],
    items: Ints,
    best: Floats,
) -> None:
    """For a user with many links it is quicker to sweep all the sums afterwards than to note which were touched."""
    (sums, line, selection), (skipped_starts, skipped_items), count = scratch, skipped, items.shape[1]
    (touched, scores, _), (bases, scales) = selection, priors
    for user in range(len(tile)):
        sweeps, found = SWEPT_A_LINK * _count_links(products, user) >= len(sums), u32(0)
        for (history_starts, history, weights), (starts, targets, values) in products:
            for entry in range(history_starts[user], history_starts[user + 1]):
                ask_for_next_row(starts, targets, values, history, entry)
                weight, out = weights[entry], range(u32(starts[history[entry]]), u32(starts[history[entry] + 1]))
                if sweeps:
                    for link in out:
                        sums[u32(targets[link])] += weight * values[link]
                else:
                    for link in out:
                        item = touched[found] = u32(targets[link])
                        found = u32(found + (sums[item] == 0))
                        sums[item] += weight * values[link]
        row = tile[user]
        for place in range(u32(len(tiled))):
            row[place] += sums[u32(tiled[place])]
            sums[u32(tiled[place])] = 0
        for item in skipped_items[skipped_starts[user] : skipped_starts[user + 1]]:
            sums[item] = 0
        if sweeps:
            _sweep(sums, bases, scales, line)
            kept = gather_best(line, selection, count) if count else 0
        else:
            offered = u32(0)
            for other in touched[:found]:
                score = _competing(sums, bases, scales, np.uint64(other))
                touched[offered], scores[offered], sums[u32(other)] = other, score, 0
                offered = u32(offered + (score > -np.inf))
            kept = keep_best(touched, scores, np.int64(offered), count)
        for place in range(kept):
            items[user, place], best[user, place] = touched[place], scores[place]


@inline_kernel
def _count_links(products: tuple[tuple[Arrays, Arrays], ...], user: int) -> int:
    count = 0
    for (history_starts, history, _), (starts, _, _) in products:
        for source in history[history_starts[user] : history_starts[user + 1]]:
            count += starts[source + 1] - starts[source]
    return count


@lean_kernel
def _sweep(sums: Floats, bases: Floats, scales: Floats, line: Floats) -> None:
    for item in range(np.uint64(len(sums))):
        line[item], sums[item] = _competing(sums, bases, scales, item), 0


@inline_kernel
def _competing(sums: Floats, bases: Floats, scales: Floats, item: np.uint64) -> float:
    score = (sums[item] + bases[item] if len(bases) else sums[item]) * (scales[item] if len(scales) else np.float32(1))
    return either(sums[item] != 0, score, np.float32(-np.inf))


@lean_kernel
def _trace_links(
    histories: Arrays, out_starts: Ints, transposed: Arrays, items: Ints, weight_of: Floats, done: Flags, sums: Floats
) -> None:
    """For the users who have more links out of their history than into their items, and are then flagged as `done`."""
    (history_starts, history, weights), (starts, origins, values) = histories, transposed
    for user in range(len(items)):
        entries, saved = range(history_starts[user], history_starts[user + 1]), 0
        for entry in entries:
            saved += FOLLOWING_COST * (out_starts[history[entry] + 1] - out_starts[history[entry]])
        for item in items[user]:
            saved -= starts[item + 1] - starts[item] if item >= 0 else 0
        if saved <= 0:
            continue
        done[user] = True
        for entry in entries:
            weight_of[history[entry]] = weights[entry]
        for place, item in enumerate(items[user]):
            ask_for_next_row(starts, origins, values, items[user], place)
            total, largest, count = np.float32(0), np.float32(0), u32(0)
            for link in range(u32(starts[item]), u32(starts[item + 1] if item >= 0 else 0)):
                term = weight_of[u32(origins[link])] * values[link]
                total, largest, count = total + term, either(term > largest, term, largest), u32(count + (term != 0))
            sums[user, place, 0], sums[user, place, 1], sums[user, place, 2] = total, count, largest
        for entry in entries:
            weight_of[history[entry]] = 0


@lean_kernel
def _follow_links(
    histories: Arrays, table: Arrays, items: Ints, scratch: tuple[Ints, Ints, Ints], done: Flags, sums: Floats
) -> None:
    """Whether a link hits one of the items cannot be predicted, so the hits are first set aside with no branch."""
    (history_starts, history, weights), (starts, targets, values) = histories, table
    places, hit_links, hit_entries = scratch
    for user in range(len(items)):
        if done[user]:
            continue
        for place, item in enumerate(items[user]):
            if item >= 0:
                places[item] = place
        entry, end = history_starts[user], history_starts[user + 1]
        while entry < end:
            hits = u32(0)
            while entry < end and hits < HITS_AT_ONCE:
                ask_for_next_row(starts, targets, values, history, entry)
                for out in range(u32(starts[history[entry]]), u32(starts[history[entry] + 1])):
                    hit_links[hits], hit_entries[hits] = out, entry
                    hits = u32(hits + (places[u32(targets[out])] >= 0))
                entry += 1
            for hit in range(hits):
                link, origin = u32(hit_links[hit]), u32(hit_entries[hit])
                at, term = u32(places[u32(targets[link])]), weights[origin] * values[link]
                sums[user, at, 0] += term
                sums[user, at, 1] += np.float32(1)
                sums[user, at, 2] = max(sums[user, at, 2], term)
        for item in items[user]:
            places[item] = -1


@lean_kernel
def _find_sources(
    histories: Arrays, transposed: Arrays, items: Ints, weight_of: Floats, terms: Floats, sources: Ints
) -> None:
    (history_starts, history, weights), (starts, origins, values) = histories, transposed
    for user in range(len(items)):
        for entry in range(history_starts[user], history_starts[user + 1]):
            weight_of[history[entry]] = weights[entry]
        for place, item in enumerate(items[user]):
            ask_for_next_row(starts, origins, values, items[user], place)
            for link in range(u32(starts[item]), u32(starts[item + 1] if item >= 0 else 0)):
                source = origins[link]
                term = weight_of[u32(source)] * values[link]
                if term > terms[user, place, REASONS - 1]:
                    note_reason(terms[user, place], sources[user, place], term, source)
        for entry in range(history_starts[user], history_starts[user + 1]):
            weight_of[history[entry]] = 0


@inline_kernel
def ask_for_next_row(starts: Ints, columns: Ints, values: Floats, rows: Ints, place: int) -> None:
    """Start fetching a table's row for the place after this one in `rows`. Rows are short and lie anywhere in a large
    table, so a loop over them would spend nearly half its time waiting."""
    last = len(rows) - 1
    prefetch(starts, rows[min(place + 3, last)])
    coming = max(rows[min(place + 1, last)], 0)
    for entry in range(starts[coming], starts[coming + 1], LANES):
        prefetch(columns, entry)
        prefetch(values, entry)


@inline_kernel
def note_reason(terms: Floats, sources: Ints, term: float, source: int) -> None:
    """Put a term in its place among the largest so far."""
    for rank in range(REASONS):
        if term > terms[rank]:
            term, terms[rank] = terms[rank], term
            source, sources[rank] = sources[rank], source
