"""Products of sparse tables on Spark, pruned as they are made."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from pyspark import SparkContext
from scipy import sparse

from novrec.kernels.sparse import strongest
from novrec.models.ranges import by_ranges

ENTRIES_PER_PIECE = 100_000  # each meets one pruned row of the next table, so a piece's product stays near 100 MB


def pruned_products(
    context: SparkContext, chains: Sequence[Sequence[sparse.csr_array]], keep: int
) -> list[sparse.csr_array]:
    """Each chain's product, in one job. After every step a row keeps its `keep` largest entries.

    One task sums the whole of a row, so the result does not depend on how the rows are shared out.
    """
    works = [np.diff(chain[0].indptr) for chain in chains]
    return by_ranges(context, partial(_product, keep), chains, works, ENTRIES_PER_PIECE)


def _product(keep: int, chain: Sequence[sparse.csr_array], rows: slice) -> sparse.csr_array:
    product = chain[0][rows]
    for factor in chain[1:]:
        product = strongest(product @ factor, keep)
    return product
