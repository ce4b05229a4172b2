from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from novrec.config.lists import Method
from novrec.data.block import Restriction
from novrec.data.trends import BestSellers
from novrec.ranking.novelty import rarity_of
from novrec.ranking.policy import ListPolicy
from novrec.ranking.rank import rank, rank_many
from novrec.ranking.rerank import RERANKERS
from novrec.ranking.scores import TileScores
from tests.made import block_of, block_with, distance, events_of, genres_of, rows_of

item_sets = st.lists(st.sets(st.integers(0, 11)).map(sorted), min_size=3, max_size=3)
groups = st.lists(st.integers(-1, 2), min_size=3, max_size=3).map(np.int32)


def policy_for(genres, size=20, **changes):
    likes = np.arange(len(genres))[::-1]
    return replace(
        ListPolicy(size, False, BestSellers(likes.astype(np.float32)), genres_of(genres), rarity_of(likes)), **changes
    )


class TwoStages(TileScores):
    def __init__(self, rough, refined):
        super().__init__(rough)
        self.refined = refined

    def candidates(self, count, eligible):
        return super().candidates(50, eligible)

    def score(self, items):
        return np.take_along_axis(self.refined, items, axis=1)


class Careless(TileScores):
    """It offers the whole catalogue, whatever is eligible."""

    def candidates(self, count, eligible):
        return np.tile(np.arange(self.values.shape[1]), (len(self.values), 1))


def listed(block, scores, policy, refined=None, kind=TileScores):
    def scorer(users):
        tile = np.float32(scores)[users]
        return kind(tile) if refined is None else TwoStages(tile, refined[users])

    lists = rank(block, scorer, np.arange(len(block)), policy)
    return [[item for item in row if item >= 0] for row in lists.items.tolist()]


@pytest.mark.parametrize("kind", [TileScores, Careless])
@given(item_sets, item_sets, item_sets, groups, item_sets, groups, st.integers(1, 15), st.booleans())
def test_a_list_is_the_best_of_what_is_left_for_that_user(
    kind, likes, passed, allowed, allow, denied, deny, size, exclude
):
    rules = {"lists.allow": Restriction(allow, rows_of(allowed)), "lists.deny": Restriction(deny, rows_of(denied))}
    block = block_of(likes, passed=passed, restrictions=rules)
    lists = listed(block, np.tile(np.arange(12), (3, 1)), policy_for([""] * 12, size, repeats=not exclude), kind=kind)
    for user, items in enumerate(lists):
        left = set(allowed[allow[user]] if allow[user] >= 0 else range(12))
        left -= set(denied[deny[user]] if deny[user] >= 0 else ()) | set(likes[user] + passed[user] if exclude else ())
        assert items == sorted(left, reverse=bool(likes[user]))[:size]  # with no likes, the popular come first


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    genres = ["".join(rng.choice(list("abcdefgh"), rng.integers(1, 4))) for _ in range(300)]
    likes = [sorted(rng.choice(300, 5, replace=False)) for _ in range(6)]
    novelty = np.array([[np.mean([distance(mine, genres[k]) for k in each]) for mine in genres] for each in likes])
    scores = rng.normal(size=(6, 300))
    np.put_along_axis(scores, np.array(likes), -100, axis=1)
    return block_of(likes), genres, scores, novelty


def standardised(values):
    return (values - np.mean(values)) / (np.std(values, ddof=1) or 1)


def test_pd_sorts_the_best_40_by_standardised_score_and_distance(case):
    block, genres, scores, novelty = case
    for user, items in enumerate(listed(block, scores, policy_for(genres, method="pd", weight=0.3))):
        top = np.argsort(-scores[user])[:40]
        traded = 0.7 * standardised(scores[user, top]) + 0.3 * standardised(novelty[user, top])
        assert items == top[np.argsort(-traded)[:20]].tolist()


def test_mmr_picks_greedily_and_standardises_again_at_each_step(case):
    block, genres, scores, _ = case
    for user, items in enumerate(listed(block, scores, policy_for(genres, method="mmr", weight=0.6))):
        left = np.argsort(-scores[user])[:40].tolist()
        picked = [left.pop(0)]
        while len(picked) < 20:
            apart = np.array([np.mean([distance(genres[k], genres[other]) for other in picked]) for k in left])
            picked.append(left.pop(np.argmax(0.4 * standardised(scores[user, left]) + 0.6 * standardised(apart))))
        assert items == picked


def test_shift_adds_novelty_to_the_whole_catalogue_in_units_of_the_top_scores(case):
    block, genres, scores, novelty = case
    for user, items in enumerate(listed(block, scores, policy_for(genres, weight=0.8))):
        order = np.argsort(-scores[user])
        shifted = scores[user] + 4 * np.std(scores[user, order[:100]], ddof=1) * novelty[user] / 0.2
        assert items == np.argsort(-shifted)[:20].tolist()
        assert not set(items) <= set(order[:40])


def test_a_shift_reaches_past_the_shortlist_of_a_two_stage_model(case):
    block, genres, scores, _ = case
    lists = listed(block, scores, policy_for(genres, weight=0.9), refined=3 * scores)
    assert all(len(set(items)) == 20 for items in lists)
    assert any(set(items) - set(np.argsort(-each)[:50]) for items, each in zip(lists, scores, strict=True))


def test_weights_that_are_tried_together_give_the_lists_that_each_gives_alone(case):
    block, genres, scores, _ = case
    policies = [policy_for(genres, size, weight=weight) for size, weight in [(20, 0), (20, 0.5), (5, 0.9), (20, 1)]]
    calls = []

    class Counted(TwoStages):
        def score(self, items):
            calls.append(items)
            return super().score(items)

    together = rank_many(block, lambda users: Counted(np.float32(scores), 3 * scores), np.arange(6), policies)
    assert [each.items.tolist() for each in together] == [listed(block, scores, each, 3 * scores) for each in policies]
    assert sum(items.shape[1] != 50 for items in calls) == 1  # besides the shortlists


def test_the_second_stage_orders_the_shortlist(case):
    block, genres, scores, _ = case
    assert listed(block, scores, policy_for(genres), refined=-scores) == np.argsort(-scores)[:, 49:29:-1].tolist()


@pytest.mark.parametrize("method", ["shift", "pd"])
def test_an_item_without_genres_earns_no_bonus(method):
    policy = policy_for(["a", "a", "", "b"], size=3, method=method, weight=0.9)
    assert listed(block_of([[0]]), [[0, 3, 2, 1]], policy) == [[3, 1, 2]]


def test_long_tail_novelty_favours_what_few_like():
    policy = policy_for([""] * 5, size=2, measure="long-tail", weight=1)
    assert listed(block_of([[0]]), [[5, 4, 3, 2, 1]], policy) == [[4, 3]]


def test_a_view_bars_nothing_an_older_purchase_does_and_only_seen_lists_what_was_bought_and_kept():
    bought, viewed, returned, older = (0, 0, 1), (1, 1, 1), [(2, 0, 1), (2, 0, -1)], 3
    events = events_of([[bought, viewed, *returned]], kinds=np.uint8, counts=np.float32)
    block, scores = block_with(events, older=events_of([[older]])), [[5, 4, 3, 2, 1]]
    assert listed(block, scores, policy_for([""] * 5)) == [[1, 4]]
    assert listed(block, scores, policy_for([""] * 5, repeats=True, only_seen=True)) == [[0, 3]]


def test_every_method_that_a_config_may_name_is_a_reranker():
    assert set(get_args(Method)) == set(RERANKERS)
