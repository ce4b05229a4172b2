"""Each item regressed on its strongest neighbours, from pruned pair counts alone.

For item j with neighbours N, the weights w >= 0 minimise |x_j - X_N·w|² + Σ_a (ridge + DROPOUT·|x_a|²)·w_a², where X is
users by items. This is EASE (Steck 2019) on a sparse support, with the signs of SLIM (Ning and Karypis 2011).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from pyspark import SparkContext
from scipy import sparse

from novrec.arrays import Floats, Ints
from novrec.kernels.jit import lean_kernel
from novrec.kernels.sparse import Arrays, arrays_of, ask_for_next_row, compact, strongest
from novrec.models.cocounts import PairCounts
from novrec.models.ranges import by_ranges
from novrec.progress import step

# These three were chosen on validation likes of four public logs.
DROPOUT = 0.3  # a ridge in step with an item's likes, which keeps its effect on a log of any size
PRUNED_SHARE = 0.55  # a pruned count is taken as this share of the most it could be. Zero would overweigh neighbours
SWEEPS = 6

LINKS_PER_TASK = 1_000_000  # about half a second's work


@dataclass(frozen=True)
class Regression:
    counts: PairCounts  # XᵀX
    neighbours: int
    ridge: float
    targets: sparse.csr_array | None = None  # row j is Xᵀy for item j, where what is predicted is not its own column

    def weights(self, items: slice) -> sparse.csr_array:
        """The given items by the catalogue: each one's weights on its neighbours."""
        counts, size = self.counts, self.neighbours
        weights = strongest((counts.pairs if self.targets is None else self.targets)[items], size, 1 / counts.scales)
        diagonal = ((1 + DROPOUT) * counts.totals + self.ridge).astype(np.float32)
        scratch = np.full(len(diagonal), -1, np.int32), np.empty(size + 1, np.int32)
        gram, vectors = np.empty((size, size), np.float32), np.empty((3, size), np.float32)
        ceilings = np.float32(PRUNED_SHARE) * counts.cutoffs
        _solve(arrays_of(weights), arrays_of(counts.pairs), diagonal, counts.scales, ceilings, scratch, gram, vectors)
        weights.eliminate_zeros()
        return weights


@step("Regressing items on their neighbours")
def solved(context: SparkContext, *regressions: Regression) -> list[sparse.csr_array]:
    """For each regression, liked items by the items that they predict. One Spark job shares out ranges of items."""
    works = [np.diff(each.counts.pairs.indptr) for each in regressions]
    return [compact(rows.T) for rows in by_ranges(context, Regression.weights, regressions, works, LINKS_PER_TASK)]


@lean_kernel
def _solve(
    targets: Arrays,
    pairs: Arrays,
    diagonal: Floats,
    scales: Floats,
    ceilings: Floats,
    scratch: tuple[Ints, Ints],
    gram: Floats,
    vectors: Floats,
) -> None:
    """Replace each target's counts by its weights.

    Coordinate descent with w >= 0 converges on any non-negative matrix, even one that pruning has left indefinite.
    Which of a row's pairs are with other neighbours cannot be predicted, so those are set aside with no branch.
    """
    (target_starts, sources, values), (starts, partners, counts) = targets, pairs
    (places, hits), residual, scale, ceiling = scratch, vectors[0], vectors[1], vectors[2]
    for target in range(len(target_starts) - 1):
        near = sources[target_starts[target] : target_starts[target + 1]]
        weights = values[target_starts[target] : target_starts[target + 1]]
        for a in range(len(near)):
            places[near[a]], scale[a], ceiling[a] = a, scales[near[a]], ceilings[near[a]]
            residual[a], weights[a] = weights[a], 0
        for a in range(len(near)):
            for b in range(len(near)):
                gram[a, b] = min(ceiling[a] * scale[b], ceiling[b] * scale[a])
        for a in range(len(near)):
            ask_for_next_row(starts, partners, counts, near, a)
            gram[a, a], found = diagonal[near[a]], np.uint32(0)
            for entry in range(np.uint32(starts[near[a]]), np.uint32(starts[near[a] + 1])):
                hits[found] = entry
                found = np.uint32(found + (places[np.uint32(partners[entry])] >= 0))
            for entry in hits[:found]:
                other = np.uint32(places[np.uint32(partners[np.uint32(entry)])])
                gram[np.uint32(a), other] = gram[other, np.uint32(a)] = counts[np.uint32(entry)]
        for _ in range(SWEEPS):
            for a in range(len(near)):
                step = max(residual[a] / gram[a, a], -weights[a])
                if step != 0:
                    weights[a] += step
                    for b in range(len(near)):
                        residual[b] -= step * gram[a, b]
        for a in range(len(near)):
            places[near[a]] = -1
