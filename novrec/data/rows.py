"""A list of items for each of several users, stored end to end."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from novrec.arrays import Flags, Floats, Ints


@dataclass(frozen=True)
class Rows:
    """Row u is `items[offsets[u]:offsets[u + 1]]`, in catalogue positions.

    In a timed log each entry also has the times of the pair's first and last event, in epoch seconds.
    """

    offsets: Ints
    items: Ints
    first_times: Floats | None = None
    last_times: Floats | None = None

    @classmethod
    def grouped(cls, owners: Ints, items: Ints, count: int) -> Rows:
        """`count` rows from (row, item) pairs in any order. A row is sorted and has no repeats."""
        pairs = np.sort(owners.astype(np.int64) << 32 | items)
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        return cls(offsets_of(np.bincount(pairs >> 32, minlength=count)), pairs.astype(np.int32))

    @classmethod
    def empty(cls, count: int) -> Rows:
        return cls(np.zeros(count + 1, np.int64), np.empty(0, np.int32))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Ints:
        return self.items[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def owners(self) -> Ints:
        """The row of each entry."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @property
    def pairs(self) -> Ints:
        """Each entry's row and item as one number."""
        return self.owners.astype(np.int64) << 32 | self.items

    @property
    def steps_from_end(self) -> Ints:
        """For each entry, how many follow it in its row."""
        return np.repeat(self.offsets[1:], self.lengths) - 1 - np.arange(len(self.items))

    def keep(self, entries: Flags) -> Rows:
        """The same rows with only the flagged entries."""
        return self._gather(offsets_of(entries)[self.offsets], entries)

    def take(self, rows: Ints) -> Rows:
        """The given rows, in the given order."""
        lengths = self.offsets[rows + 1] - self.offsets[rows]
        offsets = offsets_of(lengths)
        return self._gather(offsets, np.repeat(self.offsets[rows] - offsets[:-1], lengths) + np.arange(offsets[-1]))

    def oldest_first(self) -> Rows:
        """Each row in the order of its entries' last events, if they have times."""
        if self.last_times is None:
            return self
        return self._gather(self.offsets, np.lexsort((self.last_times, self.owners)))

    def matrix(self, catalogue_size: int, weights: Floats | None = None) -> sparse.csr_array:
        """Rows by items, holding `weights` (one an entry) or ones."""
        values = np.ones(len(self.items), np.float32) if weights is None else weights
        return sparse.csr_array((values, self.items, self.offsets), shape=(len(self), catalogue_size), copy=True)

    def _gather(self, offsets: Ints, entries: Ints | Flags) -> Rows:
        first, last = (None if times is None else times[entries] for times in (self.first_times, self.last_times))
        return Rows(offsets, self.items[entries], first, last)


def offsets_of(lengths: Ints | Flags) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
