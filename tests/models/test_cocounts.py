from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from novrec.models import cocounts
from novrec.models.cocounts import (
    MAX_HISTORY,
    PAIRS_A_LIKE,
    Pairing,
    affordable_pairs,
    count_pairs,
    histories_of,
    pair_rows,
)
from novrec.models.ranges import item_ranges
from tests.made import DAY, block_with, events_of
from tests.translation.examples import catalogue_of, dataset_of

ITEMS = 30
HISTORIES = [np.random.default_rng(user).permutation(ITEMS)[: 1 + user % 25].tolist() for user in range(60)]


def test_plain_counts_match_a_loop_over_every_pair(spark):
    expected = np.zeros((ITEMS, ITEMS))
    for history in HISTORIES:
        for pair in permutations(history, 2):
            expected[pair] += min(1, (10 / len(history)) ** 0.5)
    [counts] = count_pairs(dataset_of(spark, catalogue_of(ITEMS), HISTORIES, blocks=2), Pairing())
    np.testing.assert_allclose(counts.pairs.toarray(), expected, rtol=1e-3)


def rows_for(histories, pairing, scales=(1, 1, 1, 1)):
    """Each like is an item and its day, and today is day 10."""
    block = block_with(events_of([[(item, day * DAY) for item, day in row] for row in histories], times=float))
    found = histories_of(block, catalogue_of(4).keys, np.ones(4, int), 10 * DAY)
    return pair_rows(found, range(4), pairing, np.float32(scales), PAIRS_A_LIKE)


@given(st.integers(0, 1000), st.integers(1, 8), st.sampled_from([None, 0.5]))
def test_sweeping_a_rows_sums_and_noting_its_pairs_give_the_same_bits(seed, keep, decay):
    rng, items = np.random.default_rng(seed), 60
    rows = [[(item, day * DAY) for day, item in enumerate(rng.permutation(items)[:12])] for _ in range(40)]
    found = histories_of(block_with(events_of(rows, times=float)), catalogue_of(items).keys, np.ones(items), 12 * DAY)
    swept, noted = (
        pair_rows(found, range(items), Pairing(keep, decay), np.ones(size, np.float32), PAIRS_A_LIKE)
        for size in (items, 10_000)
    )
    assert np.diff(swept.pairs.indptr).max() == keep
    np.testing.assert_array_equal(swept.pairs.toarray(), noted.pairs[:, :items].toarray())
    np.testing.assert_array_equal(swept.cutoffs, noted.cutoffs)


def test_ordered_pairs_run_from_earlier_to_later_and_decay():
    counts = rows_for([[(2, 1), (0, 2), (3, 3), (1, 4)], [(0, 1), (3, 2)]], Pairing(decay=0.5))
    assert counts.pairs.toarray().tolist() == [[0, 0.5, 0, 2], [0, 0, 0, 0], [1, 0.25, 0, 0.5], [0, 1, 0, 0]]
    assert counts.totals.tolist() == [2, 1, 1, 2]


def test_a_baskets_items_have_no_order_among_themselves():
    counts = rows_for([[(0, 1), (1, 1), (2, 2), (3, 2)]], Pairing(decay=0.5))
    assert counts.pairs.toarray().tolist() == [[0, 0.5, 1, 1], [0.5, 0, 1, 1], [0, 0, 0, 0.5], [0, 0, 0.5, 0]]


def test_recent_pairs_fade_with_the_age_of_both_likes():
    counts = rows_for([[(0, 0), (1, 6), (2, 8), (3, 10)]], Pairing(half_life=2))
    assert counts.pairs.toarray()[3].tolist() == [0, 0.25, 0.5, 0]
    assert counts.pairs[1, 2] == 0.125


def test_uptake_fades_the_second_like_from_its_first_event():
    counts = rows_for([[(0, 8), (1, 4), (1, 10), (2, 10)]], Pairing(half_life=2, taken_up=3))
    assert counts.pairs.toarray()[0].tolist() == [0, 0.5 * 0.25, 0.5, 0]


def test_an_item_with_very_many_users_is_counted_on_a_sample_that_stands_for_all(spark, monkeypatch):
    monkeypatch.setattr(cocounts, "MAX_USERS", 500)
    data = dataset_of(spark, catalogue_of(3), [[0, 1], [0, 2]] * 1000)
    histories = histories_of(data.blocks.first(), data.catalogue.keys, data.counts.item_likes, None)
    assert np.count_nonzero(histories.multiples[histories.items == 0]) == pytest.approx(500, rel=0.15)
    counts = pair_rows(histories, range(1), Pairing(), np.ones(3, np.float32), PAIRS_A_LIKE)
    assert counts.pairs.toarray()[0] == pytest.approx([0, 1000, 1000], rel=0.2)


@pytest.mark.parametrize("decay", [None, 0.7])
def test_pruned_counts_are_the_same_for_any_partitioning(spark, monkeypatch, decay):
    def counted(blocks):
        return count_pairs(
            dataset_of(spark, catalogue_of(ITEMS), HISTORIES, timed=True, blocks=blocks), Pairing(5, decay)
        )[0]

    whole = counted(1)
    monkeypatch.setattr(cocounts, "LIKES_PER_RANGE", 100)
    split = counted(3)
    assert whole.pairs.nnz == 5 * ITEMS
    np.testing.assert_array_equal(split.pairs.toarray(), whole.pairs.toarray())
    np.testing.assert_array_equal([split.totals, split.cutoffs], [whole.totals, whole.cutoffs])


@pytest.mark.parametrize("timed", [False, True])
def test_a_huge_history_pairs_only_some_of_its_likes(spark, timed):
    [counts] = count_pairs(dataset_of(spark, catalogue_of(5000), [list(range(5000))], timed), Pairing())
    paired = np.flatnonzero(counts.totals)
    assert len(paired) == MAX_HISTORY
    assert (paired.min() == 5000 - MAX_HISTORY) == timed


def test_pruning_discounts_popular_items_and_notes_where_it_cut():
    histories = [[(1, 1), (0, 1)]] * 6 + [[(1, 1), (2, 1)]] * 4 + [[(1, 1), (3, 1)]] * 3
    counts = rows_for(histories, Pairing(keep=2), scales=[6, 3, 2, 1])
    assert counts.pairs.toarray()[1:3].tolist() == [[0, 0, 4, 3], [0, 4, 0, 0]]
    assert counts.totals[1:3].tolist() == [13, 4]
    assert counts.cutoffs[1:3].tolist() == [2, 0]


def test_ranges_cover_the_items_and_share_out_the_work():
    assert item_ranges(np.array([4, 0, 2, 2, 1, 3, 0]), most=5).tolist() == [0, 1, 4, 7]
    assert item_ranges(np.zeros(3, int), most=5).tolist() == [0, 3]


def test_a_row_keeps_pairs_in_step_with_its_items_likes(spark):
    [counts] = count_pairs(dataset_of(spark, catalogue_of(100), [range(100), range(60), range(30)]), Pairing(keep=50))
    assert np.diff(counts.pairs.indptr).tolist() == [50] * 30 + [40] * 30 + [20] * 40


def test_on_a_huge_catalogue_the_rare_items_lose_pairs_first_and_the_log_says_so(caplog):
    likes = np.repeat([1, 1000], [3_000_000, 1000])
    pairs = affordable_pairs(likes, [200])
    assert pairs * 1000 > 200
    assert np.minimum(likes * pairs // 1, 200).sum() <= cocounts.TABLE_ENTRIES
    assert "3,001,000 items have likes" in caplog.text
    assert affordable_pairs(likes[-100_000:], [200]) == PAIRS_A_LIKE
