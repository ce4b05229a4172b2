"""What each user may be offered. This is the one place where seen items, allow lists and deny lists are applied."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from novrec.arrays import Flags, Floats, Ints
from novrec.config.lists import MAIN, is_deny
from novrec.data.block import Restriction, UserBlock
from novrec.data.events import Events
from novrec.data.rows import Rows
from novrec.kernels.jit import lean_kernel


@dataclass(frozen=True, eq=False)
class Assortment:
    """The items that anyone may be offered. What is prepared for one is cached by its identity."""

    flags: Flags | None = None  # for each item. None stands for all
    _narrowed: dict[Assortment, Assortment] = field(default_factory=dict)

    @classmethod
    def of(cls, flags: Flags) -> Assortment:
        return EVERYTHING if flags.all() else cls(flags)

    def __and__(self, other: Assortment) -> Assortment:
        if self.flags is None or other.flags is None:
            return other if self.flags is None else self
        if other not in self._narrowed:
            self._narrowed[other] = Assortment(self.flags & other.flags)
        return self._narrowed[other]


EVERYTHING = Assortment()


@dataclass(frozen=True)
class ShutOut:
    """Items that cannot join those that each user already has."""

    listed: Ints  # users by places
    test: Callable[[Ints, Ints], Flags]  # from those and some other items of each user

    def __call__(self, items: Ints) -> Flags:
        return self.test(self.listed, items)


@dataclass(frozen=True)
class Eligibility:
    """For a few users. An item of the assortment is eligible if it is in no `barred` row, and in all the `required`."""

    seen: Rows  # each user's own barred items, which are also the first of `barred`
    barred: tuple[Restriction, ...] = ()
    required: tuple[Restriction, ...] = ()
    repeats: bool = False  # whether seen items may be among the eligible
    only_seen: bool = False
    assortment: Assortment = EVERYTHING
    shuts_out: ShutOut | None = None  # a further test
    wanting: Flags | None = None  # if given, the other users need no candidates

    @classmethod
    def of(cls, block: UserBlock, users: Ints, repeats: bool, only_seen: bool = False, key: str = MAIN) -> Eligibility:
        """An item is seen once it has a goal event, however old and whatever its rating. A view bars nothing.

        The allow and deny lists of `[lists]` always bind, and so do those of the placement or arm with this `key`.
        """
        own, barred, required = np.arange(len(users)), [], []
        if only_seen or not repeats:
            seen = [events.take(users).goals for events in (block.events, block.older) if len(events.items)]
            if only_seen:
                required.append(Restriction(own, _still_liked(seen, len(users))))
            else:
                barred += [Restriction(own, events) for events in seen]
        own_barred = barred[0].items if barred else Rows.empty(len(users))
        for name, restriction in block.restrictions.items():
            if name.rpartition(".")[0] in (MAIN, key):
                (barred if is_deny(name) else required).append(restriction.take(users))
        return cls(own_barred, tuple(barred), tuple(required), repeats, only_seen)

    def within(self, assortment: Assortment) -> Eligibility:
        return replace(self, assortment=self.assortment & assortment)

    def take(self, users: Ints) -> Eligibility:
        return replace(
            self,
            seen=self.seen.take(users),
            barred=tuple(each.take(users) for each in self.barred),
            required=tuple(each.take(users) for each in self.required),
            shuts_out=self.shuts_out and replace(self.shuts_out, listed=self.shuts_out.listed[users]),
            wanting=None if self.wanting is None else self.wanting[users],
        )

    def strike(self, tile: Floats, items: Ints | None = None, columns: Ints | None = None) -> None:
        """In a tile of these users by the whole catalogue, set the scores of the other items to -inf.

        A tile of only some `items` of the assortment, in ascending order, also needs each item's column in it, or -1.
        """
        if items is None or columns is None:
            items = columns = np.arange(tile.shape[1], dtype=np.int32)
            if self.assortment.flags is not None:
                tile += np.where(self.assortment.flags, 0, -np.inf).astype(np.float32)
        for must_hold, each in self._restrictions:
            groups, offsets, rows = _arrays(each)
            marks = np.empty(tile.shape[1], bool)
            _strike(tile, np.argsort(groups, kind="stable"), groups, offsets, rows, columns, must_hold, marks)
        if self.shuts_out:
            np.putmask(tile, self.shuts_out(np.broadcast_to(items, tile.shape)), -np.inf)
        if self.wanting is not None:
            tile[~self.wanting] = -np.inf

    def permits(self, items: Ints) -> Flags:
        """Which of each user's items are eligible. An empty place (-1) is not."""
        permitted, items = items >= 0, np.ascontiguousarray(items, np.int32)
        if self.assortment.flags is not None:
            permitted &= self.assortment.flags[items]
        if self.wanting is not None:
            permitted &= self.wanting[:, None]
        for must_hold, each in self._restrictions:
            _check(items, *_arrays(each), must_hold, permitted)
        return permitted & ~self.shuts_out(items) if self.shuts_out else permitted

    @property
    def _restrictions(self) -> list[tuple[bool, Restriction]]:
        return [(False, each) for each in self.barred] + [(True, each) for each in self.required]


def _still_liked(seen: list[Events], users: int) -> Rows:
    """The items to buy again: not those with a low rating, or sent back. `seen` has the later events first."""
    pairs: Ints = np.empty(0, np.int64)
    decided = pairs
    for events in seen:
        liked = events.likes().pairs
        pairs, decided = np.append(pairs, liked[~np.isin(liked, decided)]), events.pairs
    return Rows.grouped(pairs >> 32, pairs.astype(np.int32), users)


def _arrays(restriction: Restriction) -> tuple[Ints, Ints, Ints]:
    """One set of types, so that each kernel is compiled once."""
    rows = restriction.items
    return (
        np.asarray(restriction.groups, np.int32),
        np.asarray(rows.offsets, np.int64),
        np.asarray(rows.items, np.int32),
    )


@lean_kernel
def _strike(
    tile: Floats, order: Ints, groups: Ints, offsets: Ints, items: Ints, columns: Ints, must_hold: bool, marks: Flags
) -> None:
    """Users come in the `order` of their groups, so that a long row which many of them share is read once."""
    marked = -1
    for user in order:
        group, line = groups[user], tile[user]
        if group < 0:
            continue
        row = items[offsets[group] : offsets[group + 1]]
        if not must_hold and len(row) < len(line):
            for item in row:
                if columns[item] >= 0:
                    line[columns[item]] = -np.inf
            continue
        if group != marked:
            marked = group
            for column in range(len(marks)):
                marks[column] = False
            for item in row:
                if columns[item] >= 0:
                    marks[columns[item]] = True
        for column in range(len(line)):
            line[column] = line[column] if marks[column] == must_hold else -np.inf


@lean_kernel
def _check(wanted: Ints, groups: Ints, offsets: Ints, items: Ints, must_hold: bool, permitted: Flags) -> None:
    """Clear the flag of each wanted item whose presence in its user's row, by binary search, is not as it must be."""
    for row, group in enumerate(groups):
        for place in range(wanted.shape[1] if group >= 0 else 0):
            low, left = offsets[group], offsets[group + 1] - offsets[group]
            while left > 1:
                half = left >> 1
                low += half * (items[np.uint64(low + half)] <= wanted[row, place])
                left -= half
            if (left > 0 and items[low] == wanted[row, place]) != must_hold:
                permitted[row, place] = False
