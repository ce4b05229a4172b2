import numpy as np
import pandas as pd

from novrec.kernels.sparse import strongest
from novrec.models.baskets import baskets_of, bought_together
from tests.made import DAY, START, block_with, dataset_of, events_of, lists_of


def test_an_item_counts_in_the_last_basket_that_a_customer_had_it_in():
    rows = [[(0, 1), (1, 1), (2, 1), (2, 5), (3, 5), (4, 9)], [(0, 1)]]
    assert lists_of(baskets_of(block_with(events_of(rows, times=float))).likes) == [[0, 1], [2, 3]]


def test_a_named_basket_holds_together_over_several_times():
    rows = [[(0, 1, 7), (1, 2, 7), (2, 2, 8), (3, 4, 0), (4, 4, 0)]]
    found = lists_of(baskets_of(block_with(events_of(rows, times=float, baskets=np.int32))).likes)
    assert sorted(found) == [[0, 1], [3, 4]]


def test_an_items_partner_leads_though_the_best_seller_shares_more_baskets_with_it(spark):
    rng, rows = np.random.default_rng(0), []
    for customer in range(1500):
        torch = rng.integers(10)  # item 10 + k is the battery for torch k, and item 99 is milk
        basket = {torch, *rng.integers(20, 60, 3), *[10 + torch] * (rng.random() < 0.3), *[99] * (rng.random() < 0.8)}
        rows += [(customer, item, START + DAY) for item in basket]
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "time"])
    data = dataset_of(spark, log, interactions={"table": "log", "time": "time"})
    ids, first = np.array(data.catalogue.ids.to_pylist(), int), strongest(bought_together(data), 1).tocoo()
    partners = dict(zip(ids[first.row], ids[first.col], strict=True))
    assert [partners[torch] for torch in range(10)] == list(range(10, 20))
