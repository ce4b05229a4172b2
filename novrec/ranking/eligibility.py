"""What each user may be offered. This is the one place where seen items, allow lists and deny lists are applied."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from novrec.arrays import Flags, Floats, Ints
from novrec.config.lists import MAIN, is_deny
from novrec.data.block import Restriction, UserBlock
from novrec.data.events import Events
from novrec.data.rows import Rows
from novrec.kernels.jit import lean_kernel


@dataclass(frozen=True)
class Eligibility:
    """For a few users. An item is eligible if it is in none of a user's `barred` rows, and in all the `required`."""

    barred: tuple[Restriction, ...] = ()
    required: tuple[Restriction, ...] = ()
    repeats: bool = False  # whether seen items may be among the eligible
    only_seen: bool = False
    shut_out: Flags | None = None  # users by the catalogue: further items that are not eligible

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
        for name, restriction in block.restrictions.items():
            if name.rpartition(".")[0] in (MAIN, key):
                (barred if is_deny(name) else required).append(restriction.take(users))
        return cls(tuple(barred), tuple(required), repeats, only_seen)

    def without(self, items: Ints, users: int) -> Eligibility:
        """The same, with some items, in ascending order, barred for all its users."""
        return replace(self, barred=(*self.barred, _for_everyone(items, users)))

    def within(self, items: Ints, users: int) -> Eligibility:
        """The same, with all but some items, in ascending order, barred for all its users."""
        return replace(self, required=(*self.required, _for_everyone(items, users)))

    def shutting_out(self, flags: Flags) -> Eligibility:
        return replace(self, shut_out=flags)

    def strike(self, tile: Floats) -> None:
        """In a tile of these users by the whole catalogue, set the scores of the other items to -inf."""
        for each in self.barred:
            _strike(tile, *_arrays(each))
        for each in self.required:
            _strike_others(tile, *_arrays(each))
        if self.shut_out is not None:
            np.putmask(tile, self.shut_out, -np.inf)

    def permits(self, items: Ints) -> Flags:
        """Which of each user's items are eligible. An empty place (-1) is not."""
        permitted, items = items >= 0, np.ascontiguousarray(items, np.int32)
        for must_hold, restrictions in ((False, self.barred), (True, self.required)):
            for each in restrictions:
                _check(items, *_arrays(each), must_hold, permitted)
        return permitted if self.shut_out is None else permitted & ~np.take_along_axis(self.shut_out, items, axis=1)


def _for_everyone(items: Ints, users: int) -> Restriction:
    return Restriction(np.zeros(users, np.int32), Rows(np.array([0, len(items)]), items))


def _still_liked(seen: list[Events], users: int) -> Rows:
    """The items to buy again: not those with a low rating, or sent back. `seen` has the later events first."""
    pairs: Ints = np.empty(0, np.int64)
    decided = pairs
    for events in seen:
        pairs, decided = np.append(pairs, np.setdiff1d(events.likes().pairs, decided)), events.pairs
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
def _strike(values: Floats, groups: Ints, offsets: Ints, items: Ints) -> None:
    for row, group in enumerate(groups):
        if group >= 0:
            for at in range(offsets[group], offsets[group + 1]):
                values[row, items[at]] = -np.inf


@lean_kernel
def _strike_others(values: Floats, groups: Ints, offsets: Ints, items: Ints) -> None:
    """A row's items are sorted, so the others are the gaps between them."""
    for row, group in enumerate(groups):
        if group >= 0:
            start = 0
            for at in range(offsets[group], offsets[group + 1] + 1):
                end = items[at] if at < offsets[group + 1] else values.shape[1]
                for item in range(start, end):
                    values[row, np.uint64(item)] = -np.inf
                start = end + 1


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
