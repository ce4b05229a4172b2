from collections import Counter
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from novrec.data.block import Restriction
from novrec.data.catalogue import Catalogue
from novrec.data.hashing import id_keys
from novrec.ranking import index, search
from novrec.ranking.arms import arms_of
from novrec.ranking.eligibility import Assortment
from novrec.ranking.index import Fronts, Index
from novrec.ranking.merchandising import Caps, Merchandising
from novrec.ranking.rank import rank_many
from novrec.ranking.scores import Scores, TileScores
from novrec.ranking.search import Search
from tests.made import block_of, genres_of, rows_of
from tests.ranking.test_rank import Careless, listed, policy_for

ITEMS, USERS = 60, 3
GENRES = ["abcde"[item % 5] for item in range(ITEMS)]


def for_each_item(values):
    return st.lists(values, min_size=ITEMS, max_size=ITEMS)


def item_sets(most):
    return st.lists(st.sets(st.integers(0, ITEMS - 1), max_size=most).map(sorted), min_size=USERS, max_size=USERS)


def caps_of(**columns):
    """Each column is its cells and its limit."""
    cells = {f"cap:{name}": column for name, (column, _) in columns.items()}
    size = len(next(iter(cells.values())))
    catalogue = Catalogue(pa.array(map(str, range(size))), pa.nulls(size), genres_of([""] * size), {}, cells)
    return Caps.of(catalogue, {name: limit for name, (_, limit) in columns.items()})


class Plain(Scores):
    """A model with only the two calls that every one must have."""

    def __init__(self, values):
        self.tile = TileScores(values)

    def candidates(self, count, eligible):
        return self.tile.more_candidates(count, eligible)

    def score(self, items):
        return self.tile.score(items)


def searched(tile):
    """A search whose front is a sixth of the catalogue, and whose links reach only every other item."""
    fronts, links = Fronts(np.linspace(1, 2, ITEMS), 10), sparse.csr_array(tile * (np.arange(ITEMS) % 2))
    return Search(
        Index(fronts, np.zeros(ITEMS), log_odds=True),
        len(tile),
        products=[(sparse.eye_array(len(tile), format="csr"), links)],
    )


@pytest.fixture(scope="module", autouse=True)
def small_fronts():
    with patch.multiple(index, EXACT_UP_TO=10), patch.multiple(search, ROOM=0.1, ALLOWED_BEHIND=20):
        yield


@pytest.mark.parametrize("kind", [TileScores, Careless, Plain, searched])
@settings(max_examples=120)
@given(
    likes=item_sets(20),
    allowed=st.none() | item_sets(ITEMS),
    denied=item_sets(10),
    denied_here=item_sets(10),
    families=for_each_item(st.sampled_from([None, *"xxxxxxxyyz"])),
    tags=for_each_item(st.sets(st.sampled_from("pqrstuvw"), max_size=2).map(sorted)),
    limits=st.none() | st.tuples(st.integers(1, 3), st.integers(1, 3)),
    boosts=st.none() | for_each_item(st.sampled_from([0, 0.5, 1, 30])),
    new=st.sets(st.integers(0, ITEMS - 1), max_size=8),
    places=st.integers(0, 3),
    size=st.integers(3, 12),
    seen_rule=st.sampled_from(["exclude", "repeat", "only"]),
    method=st.sampled_from(["shift", "pd", "mmr"]),
    weight=st.sampled_from([0, 0.5, 1]),
    seed=st.integers(0, 99),
)
def test_no_mix_of_options_breaks_a_rule_or_leaves_a_place_that_could_be_filled(
    kind, likes, allowed, denied, denied_here, families, tags, limits, boosts, new, places, size, seen_rule, method,
    weight, seed,
):  # fmt: skip
    given_rows = {
        "lists.allow": allowed,
        "lists.deny": denied,
        "arms.a.deny": denied_here,
        "arms.b.allow": [[]] * USERS,
    }
    restrictions = {key: Restriction(np.arange(USERS), rows_of(rows)) for key, rows in given_rows.items() if rows}
    caps = limits and caps_of(
        family=(pa.array(families, pa.string()), limits[0]), tags=(pa.array(tags, pa.list_(pa.string())), limits[1])
    )
    is_new = Assortment(np.isin(np.arange(ITEMS), list(new))) if places else None
    rules = Merchandising(caps, boosts and "boost", boosts and np.float32(boosts), places, is_new)
    policy = policy_for(GENRES, size, method=method, weight=weight, rules=rules, restricted_by="arms.a")
    policy = replace(policy, assortment=Assortment(np.arange(ITEMS) % 7 > 0))
    policy = replace(policy, repeats=seen_rule != "exclude", only_seen=seen_rule == "only")
    scores = np.random.default_rng(seed).normal(size=(USERS, ITEMS))

    def keeps_caps(items):
        held = Counter(families[i] for i in items if families[i]), Counter(tag for i in items for tag in tags[i])
        return all(max(each.values(), default=0) <= limit for each, limit in zip(held, limits or (), strict=False))

    for user, items in enumerate(listed(block_of(likes, restrictions=restrictions), scores, policy, kind=kind)):
        eligible = set(allowed[user] if allowed else range(ITEMS)) - {
            *denied[user],
            *denied_here[user],
            *range(0, ITEMS, 7),
        }
        seen = set(likes[user])
        eligible = {"exclude": eligible - seen, "repeat": eligible, "only": eligible & seen}[seen_rule]
        assert len(set(items)) == len(items) <= size
        assert set(items) <= eligible
        assert keeps_caps(items)
        assert len(items) == size or not any(keeps_caps([*items, other]) for other in eligible - set(items))
        newcomers = [item for item in items if item in new]
        if not limits:
            assert len(newcomers) >= min(places, len(eligible & new))
        elif places and eligible & new:
            assert newcomers


@given(for_each_item(st.sampled_from("xxxxxxxxxxxxxxxyyyz")), st.integers(1, 3), st.integers(1, 9), st.integers(0, 99))
def test_a_capped_list_is_what_walking_down_the_whole_catalogue_gives(families, limit, size, seed):
    scores, expected = np.random.default_rng(seed).random((1, ITEMS)), []
    for item in np.argsort(-scores[0]):
        if item and sum(families[other] == families[item] for other in expected) < limit:
            expected.append(item)
    policy = policy_for(GENRES, size, rules=Merchandising(caps_of(family=(pa.array(families), limit))))
    assert listed(block_of([[0]]), scores, policy) == [expected[:size]]


@pytest.mark.parametrize("as_log_odds", [False, True])
def test_a_boost_multiplies_a_chance_and_zero_puts_an_item_last(as_log_odds):
    chances, boosts = np.array([[1, 0.4, 0.3, 0.2, 0.1]]), np.float32([1, 0, 1, 1.6, 2.9])
    policy = policy_for([""] * 5, rules=Merchandising(boost="margin", boosts=boosts))
    scores = np.log(chances) if as_log_odds else chances
    lists = listed(block_of([[0]]), scores, policy, kind=lambda tile: TileScores(tile, log_odds=as_log_odds))
    assert lists == [[3, 2, 4, 1]]


def test_the_best_new_items_take_the_last_places_and_need_none_if_they_are_listed_anyway():
    def with_new(*new):
        rules = Merchandising(new_places=2, new=Assortment(np.isin(np.arange(ITEMS), new)))
        return listed(block_of([[0]]), [-np.arange(ITEMS)], policy_for(GENRES, 4, rules=rules))[0]

    assert with_new(50, 40, 59) == [1, 2, 40, 50]
    assert with_new(1, 3, 50) == [1, 2, 3, 4]


def test_policies_that_share_a_pass_get_the_lists_that_they_get_alone():
    block, scores = block_of([[0, 7], [], [3]]), np.random.default_rng(0).random((3, ITEMS), np.float32)
    boosted = Merchandising(boost="b", boosts=np.linspace(0, 2, ITEMS, dtype=np.float32))
    changes = [
        {},
        {"weight": 0.7},
        {"repeats": True, "only_seen": True},
        {"rules": boosted},
        {"best_sellers_only": True},
    ]
    policies = [policy_for(GENRES, 3 + number, **each) for number, each in enumerate(changes)]
    together = rank_many(block, lambda users: TileScores(scores[users]), np.arange(3), policies)
    for lists, policy in zip(together, policies, strict=True):
        assert [row[row >= 0].tolist() for row in lists.items] == listed(block, scores, policy)


def test_arms_have_their_shares_in_any_order_and_an_arm_that_grows_keeps_its_users():
    keys = id_keys(pa.array(map(str, range(40_000))))

    def names(**shares):
        return np.array(list(shares))[arms_of(keys, shares)]

    before = names(control=0.7, bold=0.2, plain=0.1)
    assert [np.mean(before == name) for name in ("control", "bold", "plain")] == pytest.approx(
        [0.7, 0.2, 0.1], abs=0.01
    )
    assert (names(plain=0.1, bold=0.2, control=0.7) == before).all()
    assert (names(control=0.5, bold=0.4, plain=0.1)[before == "bold"] == "bold").all()
