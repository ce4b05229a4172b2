"""The catalogue: every item in the items table or the log."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from novrec.arrays import Hashes, Ints
from novrec.config.inputs import Items
from novrec.data.genres import Genres
from novrec.data.hashing import id_keys

_NO_ITEMS = pa.schema({"item_id": pa.string(), "title": pa.string(), "genres": pa.list_(pa.string())})


@dataclass(frozen=True)
class Feature:
    kind: str  # text, tags or category
    values: pa.Array  # one an item: text, or a list of texts for tags; null where the item has none


@dataclass(frozen=True)
class Catalogue:
    """Items sorted by id. An "item" elsewhere in the package is a position here."""

    ids: pa.Array  # as text, whatever their type in the log
    titles: pa.Array
    genres: Genres
    features: Mapping[str, Feature] = field(default_factory=dict)
    merchandising: Mapping[str, pa.Array] = field(default_factory=dict)  # by "cap:COLUMN" or "boost:COLUMN"

    @classmethod
    def of(cls, items: pa.Table | None, logged: Sequence[pa.Array], settings: Items | None) -> Catalogue:
        """From the items table as `novrec.inputs` reads it, if there is one, and the item ids of the logs."""
        items = _NO_ITEMS.empty_table() if items is None else items
        ids = pc.unique(pa.chunked_array([*items["item_id"].chunks, *logged], pa.string())).sort()
        rows = items.take(pc.index_in(ids, items["item_id"]))
        kinds = settings.features if settings else {}
        features = {name: Feature(kind, rows[f"feature:{name}"].combine_chunks()) for name, kind in kinds.items()}
        rules = {name: rows[name].combine_chunks() for name in rows.column_names if name.startswith(("cap:", "boost:"))}
        return cls(ids, rows["title"].combine_chunks(), Genres.of(rows["genres"].combine_chunks()), features, rules)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def keys(self) -> Hashes:
        return id_keys(self.ids)

    @property
    def table(self) -> pa.Table:
        """What is stored beside a model, whose arrays are in this order."""
        return pa.table({"item_id": self.ids, "title": self.titles})

    def positions(self, ids: pa.Array | pa.ChunkedArray) -> Ints:
        return positions_in(self.ids, ids)

    def renumbering(self, earlier_ids: pa.Array) -> sparse.csr_array:
        """A 0/1 matrix that moves rows from an earlier catalogue's order into this one's. New items get zeros."""
        before = positions_in(earlier_ids, self.ids)
        now = np.flatnonzero(before >= 0)
        return sparse.csr_array((np.ones(len(now), np.float32), (now, before[now])), (len(self), len(earlier_ids)))


def positions_in(known: pa.Array, ids: pa.Array | pa.ChunkedArray) -> Ints:
    """Where each id stands among the known ones, or -1."""
    return np.asarray(pc.index_in(ids, known).fill_null(-1))
