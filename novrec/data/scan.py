"""The one pass over an input: its usable rows, cached in chunks, and what the driver needs to know of them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame

from novrec.data.exchange import BATCH_ROWS, ID_COLUMNS, added_up, chunks_of, coded, gathered, paired, replaced
from novrec.data.hashing import id_keys
from novrec.errors import InputError
from novrec.inputs.ids import any_odd, check_ids_match, id_faults, unspelled
from novrec.inputs.limits import check_catalogue_size
from novrec.inputs.problems import Origin, Tally, reading

SAMPLED_USERS = 1000
IDS_SENT_DIRECTLY = 2_000_000  # by all tasks together. Past that, a shuffle finds the distinct ones first
SAMPLED_ONE_IN, SAMPLE_MARGIN = 256, 0.98  # which counts 20 million items to within 0.4%, at one standard error
LEAST_SHARES, MOST_SHARES = 8, 200


def _no_ids() -> pa.Array:
    return pa.array([], pa.string())


@dataclass(frozen=True)
class Summary(Tally):
    likes: int = 0
    items: pa.Array = field(default_factory=_no_ids)
    some_users: pa.Array = field(default_factory=_no_ids)
    latest_time: float = -math.inf
    kinds: Counter[str] = field(default_factory=Counter)  # the rows of each kind of event
    # These two matter only on the way to the driver. A chunk with too many items sends just a sample of their hashes.
    has_all_items: bool = True
    item_sample: frozenset[int] = frozenset()
    odd_ids: frozenset[str] = frozenset()  # the id columns that need a closer look

    def __add__(self, other: Summary) -> Summary:
        return Summary(
            **vars(self.plus(other)),
            likes=self.likes + other.likes,
            items=pc.unique(pa.concat_arrays([self.items, other.items])),
            some_users=_first_users(pc.unique(pa.concat_arrays([self.some_users, other.some_users]))),
            latest_time=max(self.latest_time, other.latest_time),
            kinds=self.kinds + other.kinds,
            has_all_items=self.has_all_items and other.has_all_items,
            item_sample=self.item_sample | other.item_sample,
            odd_ids=self.odd_ids | other.odd_ids,
        )


@dataclass(frozen=True)
class Scan:
    cached: RDD[tuple[pa.Table, Summary]]
    summary: Summary

    @classmethod
    def of(cls, frame: DataFrame, origin: Origin | None = None) -> Scan:
        """Scan a frame that may have the columns `user_id`, `item_id`, `liked` and `problem`, among others.

        Given its origin, an input is refused for too many unusable rows, or for ids that cannot be trusted.
        """
        with reading(origin.label) if origin else nullcontext():
            chunks = chunks_of(frame)
            # Chunks are read back about once. In the heap, those of a log that is past the limit would take gigabytes.
            cached = _summarised(chunks).persist(StorageLevel.DISK_ONLY)
            summary = _total(cached, origin)
        if origin:
            origin.check(summary)
            for role in sorted(summary.odd_ids):
                if (
                    faults := _distinct(cached.keys(), role, _shares(cached), together=True)
                    .flatMap(id_faults)
                    .collect()
                ):
                    raise InputError(f"{origin.place(role)} {min(faults)}")
        return cls(cached, summary)

    def between(self, start: float, end: float) -> Summary:
        """The summary of the usable rows with start <= time < end."""

        def inside(chunk: pa.Table) -> pa.Table:
            times = chunk["time"].to_numpy()
            return _without_unused_ids(chunk.filter((start <= times) & (times < end)))

        return _total(_summarised(self.chunks.map(inside)))

    def check_every_user(self, place: str, other: Scan, other_place: str) -> None:
        """Refuse another input if it spells any one of this one's users in another way."""

        def check(ours: pa.Array, theirs: pa.Array) -> None:
            check_ids_match(place, ours, other_place, theirs, spelling_only=True, each=True)

        ours, theirs = (
            _distinct(each.chunks, "user_id", _shares(self.cached), together=True) for each in (self, other)
        )
        with reading(other_place):
            paired(ours, theirs).foreach(lambda pair: check(*pair))

    @property
    def chunks(self) -> RDD[pa.Table]:
        return self.cached.keys()


def _summarised(chunks: RDD[pa.Table]) -> RDD[tuple[pa.Table, Summary]]:
    return chunks.map(partial(_sorted_out, IDS_SENT_DIRECTLY // max(1, chunks.getNumPartitions())))


def _total(summarised: RDD[tuple[pa.Table, Summary]], origin: Origin | None = None) -> Summary:
    by_task = summarised.values().mapPartitions(lambda some: [sum(some, Summary())])
    total = added_up(by_task, Summary.__add__) if summarised.getNumPartitions() else Summary()
    place = origin.place("item_id") if origin and "item_id" in origin.columns else "The catalogue"
    if total.has_all_items:
        check_catalogue_size(len(total.items), place)
        return total
    check_catalogue_size(int(len(total.item_sample) * SAMPLED_ONE_IN * SAMPLE_MARGIN), place, "at least ")
    shares = _distinct(summarised.keys(), "item_id", _shares(summarised))
    check_catalogue_size(shares.map(len).sum(), place)
    return replace(total, items=pa.concat_arrays(shares.collect()), has_all_items=True, item_sample=frozenset())


def _shares(chunks: RDD[Any]) -> int:
    """Among how many tasks to share out the distinct ids. Even one task's may be more than the catalogue's limit."""
    return max(LEAST_SHARES, min(MOST_SHARES, chunks.getNumPartitions()))


def _distinct(chunks: RDD[pa.Table], name: str, count: int, *, together: bool = False) -> RDD[pa.Array]:
    """The distinct ids of a column, each in one of `count` shares. `together` puts `101` and `101.0` in the same."""

    def shares(chunk: pa.Table) -> Iterator[tuple[int, pa.Array]]:
        ids = coded(chunk, name)[0]
        homes = id_keys(unspelled(ids) if together else ids) % np.uint64(count)
        order = np.argsort(homes.astype(np.int32), kind="stable")
        return enumerate(map(ids.take, np.split(order, np.searchsorted(homes[order], np.arange(1, count)))))

    def merged(parts: Iterable[pa.Array]) -> pa.Array:
        return pc.unique(pa.chunked_array(parts, pa.string()))

    return gathered(chunks.flatMap(shares), count).map(merged)


def _sorted_out(most_items: int, chunk: pa.Table) -> tuple[pa.Table, Summary]:
    """A chunk's usable rows, and the summary of all of them."""
    tally = Tally(len(chunk))
    if "problem" in chunk.column_names:
        tally = Tally.of(chunk["problem"])
        if tally.problems:
            chunk = _without_unused_ids(chunk.filter(chunk["problem"].is_null()))
        chunk = chunk.drop_columns("problem")
    names = chunk.column_names
    ids = {name: coded(chunk, name)[0] if name in names else _no_ids() for name in ID_COLUMNS}
    counted = pc.value_counts(chunk["event"]).to_pylist() if "event" in names else []
    has_few = len(ids["item_id"]) <= most_items
    return chunk, Summary(
        **vars(tally),
        likes=pc.sum(chunk["liked"], min_count=0).as_py() if "liked" in names else len(chunk),
        items=ids["item_id"] if has_few else _no_ids(),
        some_users=_first_users(ids["user_id"]),
        latest_time=float(chunk["time"].to_numpy().max(initial=-math.inf)) if "time" in names else -math.inf,
        kinds=Counter({entry["values"]: entry["counts"] for entry in counted}),
        has_all_items=has_few,
        item_sample=frozenset(_sampled_keys(ids["item_id"])),
        odd_ids=frozenset(name for name in ID_COLUMNS if any_odd(ids[name])),
    )


def _sampled_keys(ids: pa.Array) -> Iterator[int]:
    for start in range(0, len(ids), BATCH_ROWS):
        keys = id_keys(ids[start : start + BATCH_ROWS])
        yield from keys[keys % np.uint64(SAMPLED_ONE_IN) == 0].tolist()


def _without_unused_ids(chunk: pa.Table) -> pa.Table:
    for name in {"user_id", "item_id"} & set(chunk.column_names):
        ids = chunk[name].combine_chunks()
        used = pc.dictionary_encode(ids.indices)
        chunk = replaced(
            chunk, name, pa.DictionaryArray.from_arrays(used.indices, ids.dictionary.take(used.dictionary))
        )
    return chunk


def _first_users(ids: pa.Array) -> pa.Array:
    """A sample that two inputs share even where one pads its ids with zeros, so that the mismatch can be shown."""
    if len(ids) <= SAMPLED_USERS:
        return ids
    return ids.take(pc.bottom_k_unstable(pc.utf8_ltrim(ids, "0 "), SAMPLED_USERS))
