"""The one distance between items: 1 - the cosine of their 0/1 genre vectors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from novrec.arrays import Flags, Ints
from novrec.data.rows import Rows


@dataclass(frozen=True)
class GenreGroups:
    """Items with the same genres form a group. There are usually far fewer groups than items."""

    of_item: Ints
    vectors: sparse.csr_array
    by_genre: sparse.csr_array  # the transpose


@dataclass(frozen=True)
class Genres:
    names: pa.Array
    vectors: sparse.csr_array  # items by genres, in unit rows; an item without genres has an empty row

    @classmethod
    def of(cls, lists: pa.Array) -> Genres:
        """From a list of genre names for each item."""
        mentions = pc.list_flatten(lists)
        names = pc.unique(mentions).sort()
        owners = np.asarray(pc.list_parent_indices(lists))
        rows = Rows.grouped(owners, np.asarray(pc.index_in(mentions, names)), len(lists))
        return cls(names, rows.matrix(len(names), 1 / np.sqrt(rows.lengths[rows.owners])))

    @cached_property
    def described(self) -> Flags:
        """Which items have genres. The others have no distance to anything."""
        return np.diff(self.vectors.indptr) > 0

    @cached_property
    def groups(self) -> GenreGroups:
        set_keys = (self.vectors > 0).astype(np.uint64) @ pd.util.hash_array(np.arange(1, len(self.names) + 1))
        _, examples, of_item = np.unique(set_keys, return_index=True, return_inverse=True)
        return GenreGroups(of_item.astype(np.int32), self.vectors[examples], self.vectors[examples].T.tocsr())

    def profiles(self, histories: Rows) -> sparse.csr_array:
        """Each history's mean genre vector. An item's mean distance to the history is 1 - profile · its vector."""
        owners = histories.owners
        described = np.bincount(owners, self.described[histories.items], len(histories))
        return histories.matrix(self.vectors.shape[0], 1 / np.maximum(described, 1)[owners]) @ self.vectors
