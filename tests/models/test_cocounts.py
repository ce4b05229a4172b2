from itertools import permutations

import numpy as np
import pytest
from scipy import sparse

from novrec.models import cocounts
from novrec.models.cocounts import MAX_HISTORY, PairCounts, count_pairs, item_ranges, pair_sums
from tests.made import rows_of
from tests.translation.examples import catalogue_of, dataset_of

ITEMS = 30
HISTORIES = [np.random.default_rng(user).permutation(ITEMS)[: 1 + user % 25].tolist() for user in range(60)]


def test_plain_counts_match_a_loop_over_every_pair(spark):
    expected = np.zeros((ITEMS, ITEMS))
    for history in HISTORIES:
        for pair in permutations(history, 2):
            expected[pair] += min(1, (10 / len(history)) ** 0.5)
    counts = count_pairs(dataset_of(spark, catalogue_of(ITEMS), HISTORIES, blocks=2))
    np.testing.assert_allclose(counts.pairs.toarray(), expected, rtol=1e-3)


def test_ordered_pairs_run_from_earlier_to_later_and_decay():
    sums = pair_sums(rows_of([[2, 0, 3, 1], [0, 3]]), 4, decay=0.5)(slice(0, 4))
    assert sums.toarray().tolist() == [[2, 0.5, 0, 2], [0, 1, 0, 0], [1, 0.25, 1, 0.5], [0, 1, 0, 2]]


@pytest.mark.parametrize("decay", [None, 0.7])
def test_pruned_counts_are_the_same_for_any_partitioning(spark, monkeypatch, decay):
    def counted(blocks):
        return count_pairs(dataset_of(spark, catalogue_of(ITEMS), HISTORIES, timed=True, blocks=blocks), decay, keep=5)

    whole = counted(1)
    monkeypatch.setattr(cocounts, "LIKES_PER_RANGE", 100)
    split = counted(3)
    assert whole.pairs.nnz == 5 * ITEMS
    np.testing.assert_array_equal(split.pairs.toarray(), whole.pairs.toarray())
    np.testing.assert_array_equal([split.totals, split.cutoffs], [whole.totals, whole.cutoffs])


@pytest.mark.parametrize("timed", [False, True])
def test_a_huge_history_pairs_only_some_of_its_likes(spark, timed):
    counts = count_pairs(dataset_of(spark, catalogue_of(5000), [list(range(5000))], timed))
    paired = np.flatnonzero(counts.totals)
    assert len(paired) == MAX_HISTORY
    assert (paired.min() == 5000 - MAX_HISTORY) == timed


def test_pruning_discounts_popular_items_and_notes_where_it_cut():
    rows_1_and_2 = sparse.csr_array([[6.0, 9, 4, 3], [0, 4, 5, 0]])
    counts = PairCounts.pruned(rows_1_and_2, first_item=1, scales=np.array([6.0, 3, 2, 1]), keep=2)
    assert counts.pairs.toarray().tolist() == [[0, 0, 4, 3], [0, 4, 0, 0]]
    assert counts.totals.tolist() == [9, 5]
    assert counts.cutoffs.tolist() == [2, 0]


def test_ranges_cover_the_items_and_share_out_the_work():
    assert item_ranges(np.array([4, 0, 2, 2, 1, 3, 0]), most=5).tolist() == [0, 1, 4, 7]
    assert item_ranges(np.zeros(3, int), most=5).tolist() == [0, 3]
