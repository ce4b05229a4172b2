import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from novrec.data.events import Likes
from novrec.kernels.sparse import links, split_products, strongest, strongest_products, strongest_sources
from novrec.models.sparse_scores import load_table, renumbered, save_table, weighted_histories
from novrec.storage import Folder

seeds = st.integers(0, 10_000)


def random_table(seed, rows, columns):
    """Small whole numbers, so that there are ties and sums are exact."""
    return np.random.default_rng(seed).choice([0, 0, 0, 1, 2, 3], (rows, columns)).astype(np.float32)


def test_links_give_the_sum_the_count_and_the_strongest_sources():
    histories = sparse.csr_array([[1, 1, 2, 1, 0], [0, 0, 0, 0, 1]])
    table = sparse.csr_array([[1, 0, 0], [5, 0, -1], [2, 0, 0], [3, 0, 0], [9, 7, 0]])
    found = links(histories, table, items := np.array([[2, 0, 1], [1, -1, -1]]))
    assert found.total.tolist() == [[-1, 13, 0], [7, 0, 0]]
    assert found.count.tolist() == [[1, 4, 0], [1, 0, 0]]
    assert found.strongest.tolist() == [[0, 5, 0], [7, 0, 0]]
    none = [-1, -1, -1]
    assert strongest_sources(histories, table.T.tocsr(), items).tolist() == [
        [none, [1, 2, 3], none],
        [[4, -1, -1], none, none],
    ]


@given(seeds, st.integers(1, 9))
def test_tracing_links_back_gives_what_following_them_does(seed, places):
    """Few places make tracing the quicker way, and short histories make following it."""
    histories, table = np.tril(random_table(seed, 9, 9)), random_table(seed + 1, 9, 9)
    items = np.random.default_rng(seed).permuted(np.tile(np.arange(-1, 9), (9, 1)), axis=1)[:, :places]
    found = links(sparse.csr_array(histories), sparse.csr_array(table), items, sparse.csr_array(table.T))
    terms = histories[:, None] * table.T[items] * (items >= 0)[..., None]
    np.testing.assert_array_equal(found.total, terms.sum(axis=2))
    np.testing.assert_array_equal(found.count, (terms > 0).sum(axis=2))
    np.testing.assert_array_equal(found.strongest, terms.max(axis=2))


@given(seeds, st.integers(1, 8))
def test_pruning_keeps_the_largest_entries_and_breaks_ties_by_column(seed, count):
    table, weights = random_table(seed, 5, 12), np.arange(12) % 2 + 1
    expected = table.copy()
    for row in expected:
        row[np.argsort(-row * weights, kind="stable")[count:]] = 0
    np.testing.assert_array_equal(strongest(sparse.csr_array(table), count, weights).toarray(), expected)


@given(seeds, st.integers(1, 8))
def test_the_strongest_products_leave_out_the_history(seed, count):
    histories, table = random_table(seed, 4, 9), random_table(seed + 1, 9, 9)
    expected = strongest(sparse.csr_array(histories @ table * (histories == 0)), count)
    found = strongest_products(sparse.csr_array(histories), sparse.csr_array(table), count)
    np.testing.assert_array_equal(found.toarray(), expected.toarray())


def test_each_basket_back_weighs_less():
    likes = Likes(np.array([0, 4, 5]), np.array([2, 0, 1, 3, 2]), last_times=np.array([1.0, 5, 9, 9, 9]))
    assert weighted_histories(likes, 4, 0.5).toarray().tolist() == [[0.5, 1, 0.25, 1], [0, 0, 1, 0]]


def test_a_saved_table_keeps_its_empty_last_rows(tmp_path):
    table = [[0, 2, 0], [0, 0, 0]]
    save_table(Folder(str(tmp_path)), "table.parquet", sparse.csr_array(table))
    assert load_table(Folder(str(tmp_path)), "table.parquet").toarray().tolist() == table


def test_renumbering_drops_items_that_left_and_gives_new_ones_no_links():
    table = sparse.csr_array([[0, 1, 2], [3, 0, 4], [5, 6, 0]])
    first_is_new_and_second_left = sparse.csr_array([[0, 0, 0], [1, 0, 0], [0, 0, 1]])
    assert renumbered(table, first_is_new_and_second_left).toarray().tolist() == [[0, 0, 0], [0, 0, 2], [0, 5, 0]]


@given(st.integers(0, 1000), st.integers(0, 9), st.sampled_from([80, 20_000]))
def test_split_products_fill_the_tile_and_find_the_best_others_whether_or_not_they_sweep(seed, count, size):
    rng, tiled, skipped = np.random.default_rng(seed), np.arange(0, 80, 7, dtype=np.int32), np.array([1, 2, 3, 4, 5])
    histories, table = rng.integers(0, 2, (5, 6)), np.pad(rng.integers(0, 3, (6, 80)), ((0, 0), (0, size - 80)))
    bases, scales = rng.integers(-3, 3, size).astype(np.float32), rng.integers(1, 3, size).astype(np.float32)
    tile, products = np.ones((5, len(tiled)), np.float32), [(sparse.csr_array(histories), sparse.csr_array(table))]
    items, values = split_products(products, tile, tiled, (bases, scales), (np.arange(6), skipped), count)
    sums = histories @ table
    np.testing.assert_array_equal(tile, 1 + sums[:, tiled])
    sums[:, tiled], sums[np.arange(5), skipped] = 0, 0
    for user, row in enumerate(sums):
        expected = sorted((-(row[item] + bases[item]) * scales[item], item) for item in np.flatnonzero(row))[:count]
        assert sorted(zip(-values[user], items[user], strict=True))[: len(expected)] == expected
        assert (items[user] >= 0).sum() == len(expected)
