"""Small blocks, written out."""

import numpy as np
import pyarrow as pa

from novrec.data.block import UserBlock
from novrec.data.genres import Genres
from novrec.data.hashing import id_keys
from novrec.data.rows import Rows, offsets_of


def rows_of(rows):
    """Each entry is an item, or (item, first time, last time)."""
    entries, offsets = [entry for row in rows for entry in row], offsets_of(np.array([len(row) for row in rows]))
    if entries and isinstance(entries[0], tuple):
        items, first, last = np.array(entries, float).T
        return Rows(offsets, items.astype(np.int32), first, last)
    times = None if entries else np.empty(0)
    return Rows(offsets, np.array(entries, np.int32), times, times)


def block_of(likes, held_out=None, passed=None):
    ids, nothing = pa.array([f"u{user}" for user in range(len(likes))]), [[] for _ in likes]
    rows = (rows_of(each or nothing) for each in (likes, passed, held_out))
    return UserBlock(0, ids, id_keys(ids), *rows, np.ones(len(likes), bool))


def genres_of(sets):
    return Genres.of(pa.array([sorted(each) for each in sets], pa.list_(pa.string())))


def listed(rows):
    return [rows[row].tolist() for row in range(len(rows))]
