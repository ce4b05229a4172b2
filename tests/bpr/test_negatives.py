import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from novrec.models.bpr import negatives
from novrec.models.bpr.local import Sgd, train_block
from novrec.models.bpr.negatives import NearItems
from tests.made import distance, genres_of, rows_of


def pool_of(pools, item):
    pool = pools.of_item[item]
    return pools.items[pools.offsets[pool] : pools.offsets[pool + 1]]


@given(st.lists(st.sets(st.sampled_from("abcde")), min_size=1, max_size=12), st.sampled_from([0, 0.2, 0.5, 0.6, 1]))
def test_a_pool_holds_the_items_within_tau_equally_often_or_else_all(genres, tau):
    everything = np.arange(len(genres))
    pools = NearItems.of(genres_of(genres), tau).deal(everything, 10_000, 0.5, np.random.default_rng(0))
    for item, mine in enumerate(genres):
        near = [k for k, theirs in enumerate(genres) if mine and theirs and round(distance(mine, theirs), 9) < tau]
        items, counts = np.unique(pool_of(pools, item), return_counts=True)
        assert items.tolist() == (near if len(near) > 1 else everything.tolist())
        assert np.ptp(counts) <= 1


def test_beta_is_the_share_of_negatives_that_are_near():
    near = NearItems.of(genres_of(["a"] * 11 + ["b"] * 90), 0.6)
    factors = np.zeros((8000, 20), np.float32), np.zeros((101, 20), np.float32)
    learned = train_block(rows_of([[0]] * 8000), *factors, near, Sgd(0.01, 0, 1, 0.8), 5, np.random.default_rng(0))
    assert abs(learned.tally[1:11, 1].sum() / 40_000 - (0.8 + 0.2 * 10 / 100)) < 0.015


def test_the_table_stays_bounded_when_every_item_has_its_own_tags(monkeypatch):
    monkeypatch.setattr(negatives, "PAIRS", 100_000)
    genres = [["common", f"own {item}", f"shelf {item % 100}"] for item in range(3000)]
    near = NearItems.of(genres_of(genres), 0.6)
    assert len(near.near.items) < 100_000 + 3000
    pools = near.deal(np.array([7]), 100, 1, np.random.default_rng(0))
    assert {item % 100 for item in pool_of(pools, 7)} == {7}
