"""A shop's own rules for a list: caps on like items, boosts, and places for new items."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novrec.arrays import Flags, Floats, Ints
from novrec.config.lists import ListSettings, NewItems
from novrec.data.catalogue import Catalogue
from novrec.data.dataset import Dataset
from novrec.data.rows import Rows
from novrec.data.timeline import DAY
from novrec.errors import InputError
from novrec.kernels.jit import lean_kernel
from novrec.kernels.sparse import among
from novrec.ranking.eligibility import Assortment
from novrec.ranking.scores import Scored


@dataclass(frozen=True)
class Caps:
    """The values of all capped columns, numbered together. An item with no value in a column is free of that cap."""

    values: Rows  # of each item
    limits: Ints  # for each value, how many items of a list may have it

    @classmethod
    def of(cls, catalogue: Catalogue, cap: Mapping[str, int]) -> Caps | None:
        items, values, limits = [], [], np.empty(0, np.int32)
        for name, limit in cap.items():
            cells, owners = catalogue.merchandising[f"cap:{name}"], np.arange(len(catalogue))
            if pa.types.is_list(cells.type):
                cells, owners = pc.list_flatten(cells), np.asarray(pc.list_parent_indices(cells))
            coded = pc.dictionary_encode(cells)
            numbers = np.asarray(coded.indices.fill_null(-1))
            items.append(owners[numbers >= 0])
            values.append(numbers[numbers >= 0] + len(limits))
            limits = np.append(limits, np.full(len(coded.dictionary), limit, np.int32))
        return cls(Rows.grouped(np.concatenate(items), np.concatenate(values), len(catalogue)), limits) if cap else None

    def admit(self, items: Ints, count: int) -> Flags:
        """Which of each row's items get in, taken from the left until `count` have. An empty place (-1) does not."""
        admitted, held = np.zeros(items.shape, bool), np.zeros(len(self.limits), np.int32)
        rows = np.ascontiguousarray(items, np.int32)
        _admit(rows, count, self.values.offsets, self.values.items, self.limits, held, admitted)
        return admitted

    def shut_out(self, listed: Ints, items: Ints) -> Flags:
        """Which of each row's `items` are among its `listed` ones, or would break a cap beside them."""
        shut, held = among(items, listed), np.zeros(len(self.limits), np.int32)
        rows = [np.ascontiguousarray(each, np.int32) for each in (listed, items)]
        _shut_out(*rows, self.values.offsets, self.values.items, self.limits, held, shut)
        return shut


@dataclass(frozen=True)
class Merchandising:
    caps: Caps | None = None
    boost: str | None = None  # the name of its column
    boosts: Floats | None = None  # for each item
    new_places: int = 0
    new: Assortment | None = None

    @classmethod
    def of(cls, data: Dataset, lists: ListSettings) -> Merchandising:
        catalogue, boosts, new = data.catalogue, None, lists.new_items
        if lists.boost:
            boosts = catalogue.merchandising[f"boost:{lists.boost}"].fill_null(1).to_numpy()
        places = (new.places, Assortment(_are_new(data, new))) if new and new.places else ()
        return cls(Caps.of(catalogue, lists.cap), lists.boost, boosts, *places)

    def __bool__(self) -> bool:
        return bool(self.caps or self.boost or self.new_places)

    def chosen(self, pool: Scored, count: int) -> Scored:
        """Each user's best `count` under the caps, with the best new items among them, all in order of score."""
        if not (self.caps or self.new_places):
            return pool.top(count)
        ordered = pool.top(pool.items.shape[1])
        # The new items go first, so that neither a cap nor the end of the list keeps them out.
        turns = np.argsort(~self._reserved(ordered), axis=1, kind="stable")
        admitted = np.empty(turns.shape, bool)
        np.put_along_axis(admitted, turns, self._admit(np.take_along_axis(ordered.items, turns, axis=1), count), axis=1)
        return ordered.only(admitted).top(count)

    def chosen_new(self, pool: Scored) -> Scored:
        """The items that take the places for new ones."""
        ordered = pool.top(pool.items.shape[1])
        return ordered.only(self._reserved(ordered)).top(self.new_places)

    def _reserved(self, ordered: Scored) -> Flags:
        if self.new is None or self.new.flags is None:
            return np.zeros(ordered.items.shape, bool)
        return self._admit(np.where(self.new.flags[ordered.items], ordered.items, -1), self.new_places)

    def _admit(self, items: Ints, count: int) -> Flags:
        return self.caps.admit(items, count) if self.caps else (items >= 0) & ((items >= 0).cumsum(axis=1) <= count)


def _are_new(data: Dataset, settings: NewItems) -> Flags:
    if data.has_clock:
        return data.first_logged >= data.counts.timeline.end - settings.days * DAY
    if settings.days != NewItems(places=0).days:
        raise InputError(
            "new_items.days needs dates or timestamps, and the log has none.\n"
            "Set interactions.time, or leave days out: the new items are then those that are not in the log."
        )
    return np.isinf(data.first_logged)


@lean_kernel
def _admit(items: Ints, count: int, offsets: Ints, values: Ints, limits: Ints, held: Ints, admitted: Flags) -> None:
    """`held` is zeroed space for a count of each value."""
    for row in range(len(items)):
        taken = 0
        for place, item in enumerate(items[row]):
            fits = item >= 0 and taken < count
            for at in range(offsets[item], offsets[item + 1] if fits else 0):
                fits &= held[values[at]] < limits[values[at]]
            if fits:
                admitted[row, place], taken = True, taken + 1
                for at in range(offsets[item], offsets[item + 1]):
                    held[values[at]] += 1
        for place, item in enumerate(items[row]):
            for at in range(offsets[item], offsets[item + 1] if admitted[row, place] else 0):
                held[values[at]] = 0


@lean_kernel
def _shut_out(listed: Ints, items: Ints, offsets: Ints, values: Ints, limits: Ints, held: Ints, shut: Flags) -> None:
    for row in range(len(items)):
        for change in (1, -1):
            for item in listed[row]:
                for at in range(offsets[item], offsets[item + 1] if item >= 0 else 0):
                    held[values[at]] += change
            for place in range(items.shape[1] if change > 0 else 0):
                item = items[row, place]
                for at in range(offsets[item], offsets[item + 1] if item >= 0 else 0):
                    shut[row, place] |= held[values[at]] >= limits[values[at]]
