import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from novrec.kernels.top import TILE_BYTES, best, tiles
from novrec.ranking.dense import FactorScorer
from novrec.ranking.similar import similar_by_cosine

seeds = st.integers(0, 2**32)


@given(st.integers(1, 9), st.integers(1, 700), st.integers(1, 70), seeds)
def test_dense_scores_are_the_matrix_product(users, items, factors, seed):
    rng = np.random.default_rng(seed)
    user_factors, item_factors = rng.normal(size=(users + 3, factors)), rng.normal(size=(items, factors))
    chosen = rng.permutation(users + 3)[:users]
    tile = FactorScorer(user_factors, item_factors)(chosen).values
    np.testing.assert_allclose(tile, user_factors[chosen] @ item_factors.T, atol=1e-4)


@given(st.integers(1, 900), st.integers(1, 40), st.sampled_from([1, 9, 10**6]), st.booleans(), seeds)
def test_best_is_a_stable_sort_without_the_struck_items(width, count, spread, is_sorted, seed):
    rng = np.random.default_rng(seed)
    struck = rng.random((3, width)) < np.array([[0], [0.2], [0.98]])
    values = np.where(struck, -np.inf, rng.integers(-spread, spread, (3, width))).astype(np.float32)
    values = np.sort(values) if is_sorted else values
    items, scores = best(values, count)
    for row, line in enumerate(values):
        expected = [item for item in np.argsort(-line, kind="stable") if line[item] > -np.inf][:count]
        assert items[row].tolist() == expected + [-1] * (count - len(expected))
        assert scores[row, : len(expected)].tolist() == line[expected].tolist()


def test_tiles_cover_the_users_within_their_memory_bound():
    parts = list(tiles(np.arange(1000), 50_000))
    assert np.concatenate(parts).tolist() == list(range(1000))
    assert max(map(len, parts)) * 50_000 * 4 <= TILE_BYTES


def test_similar_items_are_the_nearest_liked_others_by_angle():
    factors = np.array([[1, 0], [10, 1], [0, 1], [1, 0.01]])
    similar = similar_by_cosine(factors, np.array([3, 1, 2, 0]), count=1)[:]
    assert np.transpose(similar.nonzero()).tolist() == [[0, 1], [1, 0], [2, 1]]
