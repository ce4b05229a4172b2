import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import nnls

from novrec.kernels.sparse import strongest
from novrec.models.cocounts import PairCounts
from novrec.models.neighbours.model import Neighbours
from novrec.models.neighbours.regression import DROPOUT, Regression
from novrec.models.neighbours.settings import NeighboursSettings
from tests.translation.examples import catalogue_of, dataset_of, scores_of


def counts_of(likes, keep):
    """Undamped counts, with each row pruned to its strongest."""
    sums, scales = likes.T @ likes, np.sqrt(likes.sum(axis=0) + 1, dtype="f")
    pairs = strongest(sparse.csr_array(sums - np.diag(np.diag(sums))), keep, 1 / scales)
    weakest = np.where(pairs.toarray() > 0, pairs.toarray() / scales, np.inf).min(axis=1)
    return PairCounts(pairs, np.diag(sums), scales, np.float32(weakest if keep < len(sums) - 1 else 0 * scales))


def regress(counts, items, neighbours, ridge):
    return Regression(counts, neighbours, ridge).weights(items)


def exact_weights(likes, item, neighbours, ridge):
    """SciPy's non-negative least squares on the likes themselves, with the penalty as extra rows."""
    design = np.vstack([likes[:, neighbours], np.diag(np.sqrt(ridge + DROPOUT * likes[:, neighbours].sum(axis=0)))])
    return nnls(design, np.pad(likes[:, item], (0, len(neighbours))))[0]


@given(st.integers(0, 1000))
def test_weights_are_the_non_negative_ridge_regression_on_the_likes(seed):
    likes = (np.random.default_rng(seed).random((80, 9)) < 0.3).astype(float)
    weights = regress(counts_of(likes, keep=9), slice(3, 5), neighbours=8, ridge=5).toarray()
    for row, item in enumerate([3, 4]):
        others = np.delete(np.arange(9), item)
        np.testing.assert_allclose(weights[row, others], exact_weights(likes, item, others, 5), atol=2e-3)
        assert weights[row, item] == 0


def test_estimating_pruned_counts_comes_nearer_the_exact_weights_than_reading_them_as_zero():
    rng = np.random.default_rng(0)
    likes = (rng.random((3000, 120)) < 0.4 * rng.random((3000, 1))).astype(float)
    pruned = counts_of(likes, keep=20)
    as_zero = PairCounts(pruned.pairs, pruned.totals, pruned.scales, 0 * pruned.cutoffs)
    exact, estimated, zeroed = (regress(each, slice(120), 20, 25) for each in (counts_of(likes, 120), pruned, as_zero))
    assert abs(estimated - exact).sum() < abs(zeroed - exact).sum() / 2


def test_linked_items_come_first_with_their_reason_and_popularity_orders_the_rest(spark):
    histories = [[0], *[[0, 1]] * 4, *[[2]] * 2, *[[3]] * 9]
    data = dataset_of(spark, catalogue_of(5), histories)
    model = Neighbours.fit(data, NeighboursSettings(kind="neighbours", ridge=3.5), seed=1)
    scores = scores_of(model, data)[0]
    np.testing.assert_allclose(scores[1], 4 / (1.3 * 5 + 3.5), atol=1e-5)
    assert scores[1] > scores[3] > scores[2] > scores[4]
    assert scores_of(model, data, [[1, 3]] * len(histories))[0].tolist() == [[0, -1, -1], [-1, -1, -1]]
    assert np.argwhere(model.similar(data, 3).toarray()).tolist() == [[0, 1], [1, 0]]
