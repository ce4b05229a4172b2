"""Products of sparse tables on Spark, pruned as they are made."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pyspark import SparkContext
from scipy import sparse

from novrec.kernels.sparse import compact, strongest
from novrec.models.cocounts import item_ranges

ENTRIES_PER_PIECE = 100_000  # each meets one pruned row of the next table, so a piece's product stays near 100 MB


def pruned_products(
    context: SparkContext, chains: Sequence[Sequence[sparse.csr_array]], keep: int
) -> list[sparse.csr_array]:
    """Each chain's product, in one job. After every step a row keeps its `keep` largest entries.

    One task sums the whole of a row, so the result does not depend on how the rows are shared out.
    """
    if sum(chain[0].nnz for chain in chains) <= ENTRIES_PER_PIECE:  # done before a job would start
        return [_product(chain, slice(None), keep) for chain in chains]
    shared = context.broadcast(chains)
    pieces = [
        (number, slice(start, stop))
        for number, chain in enumerate(chains)
        for start, stop in pairwise(item_ranges(np.diff(chain[0].indptr), ENTRIES_PER_PIECE))
    ]
    spread = context.parallelize(pieces, min(len(pieces), 2 * context.defaultParallelism))
    done = spread.map(lambda piece: (piece[0], _product(shared.value[piece[0]], piece[1], keep))).collect()
    shared.unpersist()
    return [compact(sparse.vstack([rows for of, rows in done if of == number])) for number in range(len(chains))]


def _product(chain: Sequence[sparse.csr_array], rows: slice, keep: int) -> sparse.csr_array:
    product = chain[0][rows]
    for factor in chain[1:]:
        product = strongest(product @ factor, keep)
    return product
