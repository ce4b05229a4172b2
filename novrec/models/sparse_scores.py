"""Users' histories as sparse rows, and tables of links as they are stored. `novrec.kernels.sparse` multiplies them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy import sparse

from novrec.arrays import Floats, Ints
from novrec.data.events import Likes
from novrec.data.rows import Rows
from novrec.kernels.sparse import compact

if TYPE_CHECKING:
    from novrec.storage import Folder

FAINTEST_WEIGHT = 1e-3  # of a like, beside a weight of 1 for the latest


def weighted_histories(likes: Likes, catalogue_size: int, decay: float = 1.0) -> sparse.csr_array:
    """Users by items: 1 for the likes of a user's last basket, and `decay` times less for each basket back."""
    if decay == 1:
        return likes.matrix(catalogue_size)
    return pruned_histories(likes, catalogue_size, decay**likes.steps_back)


def pruned_histories(likes: Rows, catalogue_size: int, weights: Floats) -> sparse.csr_array:
    """Users by items, without the likes whose weight is too small to matter."""
    kept = weights > FAINTEST_WEIGHT
    return likes.keep(kept).matrix(catalogue_size, weights[kept].astype(np.float32))


def values_at(table: sparse.csr_array, items: Ints) -> Floats:
    """Users by places: the entries of a users-by-items table at each user's `items`, and 0 in an empty place."""
    rows = np.repeat(np.arange(len(items)), items.shape[1])
    return np.asarray(table.sorted_indices()[rows, np.maximum(items, 0).ravel()]).reshape(items.shape) * (items >= 0)


def renumbered(table: sparse.csr_array, renumbering: sparse.csr_array) -> sparse.csr_array:
    """An items-by-items table on today's catalogue."""
    moved = compact(renumbering @ table @ renumbering.T)
    moved.sort_indices()
    return moved


def save_table(folder: Folder, name: str, table: sparse.csr_array) -> None:
    entries = table.tocoo()
    shape = {"rows": str(table.shape[0]), "columns": str(table.shape[1])}
    folder.write_table(
        name, pa.table({"row": entries.row, "column": entries.col, "value": entries.data}, metadata=shape)
    )


def load_table(folder: Folder, name: str) -> sparse.csr_array:
    entries = folder.read_table(name)
    shape = int(entries.schema.metadata[b"rows"]), int(entries.schema.metadata[b"columns"])
    rows, columns, values = (entries[column].to_numpy() for column in ("row", "column", "value"))
    return compact(sparse.coo_array((values, (rows, columns)), shape))
