"""A search against the whole tile, on a catalogue that is several times its front."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from novrec.data.block import Restriction
from novrec.kernels.sparse import compact
from novrec.ranking.eligibility import Assortment
from novrec.ranking.index import EXACT_UP_TO, Fronts, Index
from novrec.ranking.merchandising import Merchandising
from novrec.ranking.rank import rank
from novrec.ranking.scores import TileScores
from novrec.ranking.search import Search
from tests.made import block_of, rows_of
from tests.ranking.test_rank import policy_for

ITEMS, USERS, FRONT = 3 * EXACT_UP_TO, 40, 1024
RNG = np.random.default_rng(0)
FAME = (RNG.permutation(ITEMS) + 20.0) ** -1
FACTORS, TASTES = (np.float32(RNG.normal(0, 0.2, (rows, 20))) for rows in (ITEMS, USERS))
LIKES = [sorted(RNG.choice(ITEMS, 12, replace=False, p=FAME / FAME.sum())) for _ in range(USERS)]
HISTORIES = rows_of(LIKES).matrix(ITEMS)
LINKS = compact(
    sparse.coo_array(
        (RNG.uniform(0, 7, 20 * ITEMS), (np.repeat(range(ITEMS), 20), RNG.integers(ITEMS, size=20 * ITEMS)))
    )
)
INDEX = Index(Fronts(FAME, FRONT), np.float32(np.log(FAME)), [FACTORS], log_odds=True)
WHOLE = np.float32(INDEX.base + TASTES @ FACTORS.T + (HISTORIES @ LINKS).toarray())
POLICY = policy_for(["abcdefg"[item % 7] for item in range(ITEMS)])
OBSCURE = np.median(FAME) > FAME


def searched(users):
    return Search(INDEX, len(users), [TASTES[users]], [(HISTORIES[users], LINKS)])


def for_each_user(rows):
    return Restriction(np.arange(USERS), rows_of([np.sort(row) for row in rows]))


def test_a_search_scores_any_item_as_the_tile_does():
    items = np.array([RNG.permutation(ITEMS)[:50] for _ in range(USERS)])
    np.testing.assert_allclose(searched(np.arange(USERS)).score(items), np.take_along_axis(WHOLE, items, 1), atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "restrictions"),
    [
        pytest.param({}, {}, id="plain"),
        pytest.param({"weight": 0.3}, {}, id="a novelty shift"),
        pytest.param({"assortment": Assortment(OBSCURE)}, {}, id="only obscure items are in stock"),
        pytest.param({"rules": Merchandising(boost="b", boosts=np.float32(1 + 300 * OBSCURE))}, {}, id="a boost"),
        pytest.param(
            {},
            {"lists.allow": for_each_user(RNG.permutation(ITEMS)[: 300 * USERS].reshape(USERS, -1))},
            id="short allow lists",
        ),
        pytest.param(
            {}, {"lists.deny": for_each_user([np.argsort(-FAME)[:200]] * USERS)}, id="the best known are denied"
        ),
    ],
)
def test_a_search_finds_nearly_all_that_visiting_every_item_does(changes, restrictions):
    block, policy, users = block_of(LIKES, restrictions=restrictions), replace(POLICY, **changes), np.arange(USERS)
    found = rank(block, searched, users, policy).items
    exact = rank(block, lambda users: TileScores(WHOLE[users], log_odds=True), users, policy).items
    assert (found >= 0).all()
    assert (found[..., None] == exact[:, None]).any(axis=2).mean() >= 0.93
