"""Products of sparse tables on Spark, pruned as they are made."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pyspark import SparkContext
from scipy import sparse

from novrec.models.cocounts import item_ranges
from novrec.models.sparse_scores import compact, strongest

ENTRIES_PER_PIECE = 50_000  # each meets one pruned row of the next table, so a piece's product stays near 100 MB


def pruned_products(
    context: SparkContext, chains: Sequence[Sequence[sparse.csr_array]], keep: int
) -> list[sparse.csr_array]:
    """Each chain's product, in one job. After every step a row keeps its `keep` largest entries.

    One task sums the whole of a row, so the result does not depend on how the rows are shared out.
    """
    if not chains:
        return []
    factors = context.broadcast([chain[1:] for chain in chains])
    pieces = [
        (number, chain[0][start:stop])
        for number, chain in enumerate(chains)
        for start, stop in pairwise(item_ranges(np.diff(chain[0].indptr), ENTRIES_PER_PIECE))
    ]

    def multiply(piece: tuple[int, sparse.csr_array]) -> tuple[int, sparse.csr_array]:
        number, rows = piece
        for factor in factors.value[number]:
            rows = strongest(rows @ factor, keep)
        return number, rows

    done = context.parallelize(pieces, min(len(pieces), 2 * context.defaultParallelism)).map(multiply).collect()
    factors.unpersist()
    return [compact(sparse.vstack([rows for of, rows in done if of == number])) for number in range(len(chains))]
