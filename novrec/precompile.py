"""Compile the default model's kernels on two made-up items, in the order that a run needs them.

A first run starts this in a process of its own, since it would otherwise compile them one by one after Spark has
started. BPR's are left out: they depend on its settings.
"""

import numpy as np
import pyarrow as pa
from scipy import sparse

from novrec.data.block import Restriction
from novrec.data.genres import Genres
from novrec.data.rows import Rows
from novrec.kernels.cache import mark_precompiled
from novrec.kernels.sparse import among, compact, links, strongest_products, strongest_sources
from novrec.kernels.top import best
from novrec.metrics.definitions import eild, hits
from novrec.models.cocounts import Histories, PairCounts, Pairing, pair_rows
from novrec.models.neighbours.regression import Regression
from novrec.models.translation.kernels import field_sums, reasons
from novrec.ranking.dense import Panels, dots
from novrec.ranking.eligibility import Eligibility


def main() -> None:
    both, ones = np.arange(2, dtype=np.int32), np.ones(2, np.float32)
    tile, items, likes = np.outer(ones, ones), np.stack([both, both]), Rows.grouped(both, both, 2)
    table, eligible = compact(sparse.csr_array(tile)), Eligibility(likes, (Restriction(both, likes),))
    best(Panels(tile).times(tile), 1)
    pair_rows(Histories(likes.offsets, both, both, ones, ones, ones), range(2), Pairing(), ones, 1)
    Regression(PairCounts(table, ones, ones, ones), neighbours=2, ridge=1).weights(slice(None))
    strongest_products(table, table, 1)
    dots(tile, tile, items)
    eligible.strike(tile)
    field_sums(table, table, both, items, 2)
    links(table, table, items, table)
    eligible.permits(items)
    among(items, items)
    hits(items, likes)
    eild(items, Genres.of(pa.array([["a"], ["b"]])))
    strongest_sources(table, table, items)
    reasons(table, table, table, table, both, items, np.ones((2, 2, 2)))
    mark_precompiled()


if __name__ == "__main__":
    main()
