"""What every model owes its users, on generated logs that hold the cases which break other recommenders."""

import csv
import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from novrec.config.model import KINDS
from novrec.data.exchange import frame_of
from novrec.data.loading import load
from novrec.errors import DivergedError
from novrec.ranking.rank import ranked
from novrec.ranking.tables import list_tables, lists_schema
from novrec.training.protocol import Trainer
from tests.inputs.reading import config_of

QUICK = {"factors": 4, "epochs": 2, "regularization": 0.02}

ODD_IDS = ["9007199254740993", "9007199254740992", "-7", "007", "7", "NA", "null", "nan", "1e3", "Ünï", "书", "a,b"]
ODD_IDS += ["0b9f6f2e-5c1d-4c58-9d0e-3f1a2b4c6d7e"]
EVERYONES, WITHDRAWN, UNSEEN = "everyone has it", "withdrawn", "no one has it"
ITEMS = [*ODD_IDS, EVERYONES, WITHDRAWN, UNSEEN, *(f"i{number}" for number in range(14))]
STOCK = {"de": set(ITEMS[:6]), "fr": set(ITEMS[4:12])}
HEAVY_EVENTS = 200_000


@dataclass(frozen=True)
class Outcome:
    trained: object
    data: object
    lists: dict  # each user's rows, by rank

    def items(self, user):
        return [row.item_id for row in self.lists.get(user, [])]


def listed(model, data, policy):
    lists = defaultdict(list)
    ids, kind = data.catalogue.ids, model.settings.kind
    tables = ranked(model.scorers(data), policy).flatMap(lambda pair: list_tables(pair[0].user_ids, pair[1], ids, kind))
    for row in frame_of(data.spark, tables, lists_schema(data)).collect():
        lists[row.user_id].append(row)
    return {user: sorted(rows, key=lambda row: row.rank) for user, rows in lists.items()}


def with_model(config, **keys):
    return config.model_copy(update={"model": config.model.model_copy(update=keys)})


def written(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return str(path)


def awkward_events():
    """(user, item, rating, time). A rating of 4 or more is a like."""
    random = np.random.default_rng(1)
    users = [*ODD_IDS, *(f"u{number}" for number in range(120)), "in de", "in fr"]
    usual = [item for item in ITEMS if item not in (UNSEEN, EVERYONES)]
    likes = [(user, str(item)) for user in users for item in [*random.choice(usual, 6, replace=False), EVERYONES]]
    events = [(user, item, 5, 1_700_000_000 + second) for second, (user, item) in enumerate(likes)]
    events += events[:50]
    events += [("saw all", item, 1 if item == UNSEEN else 5, 1) for item in ITEMS]
    events += [("saw all but one", item, 1 if item == UNSEEN else 5, 1) for item in ITEMS if item != "i3"]
    events += [("regrets", "i0", 5, 1), ("regrets", "i0", 1, 2), ("dislikes", "i1", -1, 1), ("dislikes", "i2", 2, 1)]
    return events


SEEN = defaultdict(set)
for _user, _item, *_ in awkward_events():
    SEEN[_user].add(_item)
COUNTRIES = dict.fromkeys([*SEEN, "newcomer"], "") | {"in de": "DE", "in fr": "FR", "newcomer in de": "DE"}
del COUNTRIES["u0"]


def awkward(folder):
    unusable = [("u1", UNSEEN, "NaN", 1), ("u1", UNSEEN, "good", 1), ("", UNSEEN, 5, 1)]
    log = written(folder / "log 1.csv", [("user.id", "rank", "score", "seen at"), *awkward_events(), *unusable])
    described = [(item, f"<script>{item}", f"own {item}|too {item}", f"tag {item}|also {item}") for item in ITEMS]
    stock = [(country, item) for country, items in STOCK.items() for item in items]
    return {
        "interactions": {
            "path": log,
            "user": "user.id",
            "item": "rank",
            "rating": "score",
            "min_rating": 4,
            "time": "seen at",
        },
        "items": {
            "path": written(folder / "items.csv", [("item_id", "the.title", "genres", "tags"), *described]),
            "genres": "genres",
            "features": {"the.title": "text", "tags": "tags"},
        },
        "users": written(folder / "users.csv", [("user_id", "country"), *COUNTRIES.items()]),
        "lists": {
            "size": 50,
            "allow": {"path": written(folder / "stock.csv", [("country", "item_id"), *stock]), "by": ["country"]},
            "deny": written(folder / "withdrawn.csv", [("item_id",), (WITHDRAWN,)]),
        },
        "model": {"blocks": 2},
    }


def one_user(folder):
    """Integer ids past 2^53 and a null among them, no genres, and more blocks than users."""
    log = {"user_id": [-(2**60) - 1] * 2 + [None], "item_id": [2**53 + 1, 2**53, 5]}
    pq.write_table(pa.table(log), folder / "log.parquet")
    pq.write_table(pa.table({"item_id": [2**53 + 2, 2**53 + 3], "genres": ["", None]}), folder / "new.parquet")
    pq.write_table(pa.table({"item_id": [2**53], "genres": ["(no genres listed)"]}), folder / "old.parquet")
    return {
        "interactions": {"path": str(folder / "log.parquet"), "max_unusable": 0.5},
        "items": {"path": str(folder / "{new,old}.parquet"), "genres": "genres"},
        "model": {"blocks": 2},
    }


def one_item(folder):
    log = written(folder / "log.csv", [("user_id", "item_id"), ("a", "x"), ("b", "x"), ("b", "x")])
    return {"interactions": log, "lists": {"exclude_seen": False}}


def heavy_user(folder):
    """User 0 has events on 20,000 items, which is all but ten. Each of the others has three."""
    users = np.concatenate([np.zeros(HEAVY_EVENTS, int), np.arange(60) // 3 + 1])
    items = np.concatenate([np.arange(HEAVY_EVENTS) % 20_000, np.arange(60) % 20 + 19_990])
    pq.write_table(pa.table({"user_id": users, "item_id": items}), folder / "log.parquet")
    return {"interactions": str(folder / "log.parquet")}


@pytest.fixture(scope="module")
def loaded(spark, tmp_path_factory):
    @cache
    def loaded(case):
        config = config_of(**case(tmp_path_factory.mktemp("a folder")))
        return config, load(spark, config).data

    return loaded


@pytest.fixture(scope="module", params=list(KINDS))
def run(request, loaded):
    @cache
    def run(case):
        config, data = loaded(case)
        trained = Trainer(data, with_model(config, kind=request.param, **QUICK)).train()
        return Outcome(trained, data, listed(trained.model, data, trained.serving.policies["lists"]))

    return run


def test_a_list_longer_than_the_catalogue_is_all_that_is_unseen_and_allowed_with_ids_unchanged(run):
    outcome = run(awkward)
    for user, country in COUNTRIES.items():
        expected = STOCK.get(country.lower(), set(ITEMS)) - SEEN.get(user, set()) - {WITHDRAWN}
        assert sorted(outcome.items(user)) == sorted(expected), user


def test_only_the_named_users_get_a_list_and_none_is_padded(run):
    outcome = run(awkward)
    assert set(outcome.lists) == set(COUNTRIES) - {"saw all"}
    assert outcome.items("saw all but one") == ["i3"]


def test_ranks_count_from_one_and_scores_are_finite_and_fall(run):
    for rows in run(awkward).lists.values():
        scores = [row.score for row in rows]
        assert [row.rank for row in rows] == list(range(1, len(rows) + 1))
        assert all(map(math.isfinite, scores))
        assert scores == sorted(scores, reverse=True)


def test_a_user_with_no_likes_gets_the_popular_list(run):
    outcome = run(awkward)
    for user in ("newcomer", "regrets", "dislikes"):
        assert {row.source for row in outcome.lists[user]} == {"popular"}
        assert outcome.items(user)[0] == EVERYONES
    assert {row.source for row in outcome.lists["NA"]} == {outcome.trained.model.settings.kind}


def test_a_reason_is_an_item_from_the_users_own_history(run):
    for user, rows in run(awkward).lists.items():
        assert {item for row in rows for item in row.because or ()} <= SEEN.get(user, set())


def test_seen_items_come_back_when_they_are_not_excluded(run):
    outcome = run(awkward)
    lists = listed(
        outcome.trained.model, outcome.data, replace(outcome.trained.serving.policies["lists"], repeats=True)
    )
    assert {row.item_id for row in lists["saw all"]} == set(ITEMS) - {WITHDRAWN}


def test_no_metric_or_similarity_is_nan_and_no_item_is_similar_to_itself(run):
    outcome = run(awkward)
    similar = outcome.trained.model.similar(outcome.data, 5)[:]
    assert "ndcg" in outcome.trained.metrics.means
    assert np.isfinite([*outcome.trained.metrics.means.values(), *similar.data]).all()
    assert not similar.diagonal().any()


def test_one_user_in_more_blocks_keeps_integer_ids_that_a_float_would_round(run):
    outcome = run(one_user)
    assert list(outcome.lists) == [-(2**60) - 1]
    assert sorted(outcome.items(-(2**60) - 1)) == [2**53 + 2, 2**53 + 3]


def test_the_only_item_can_be_bought_again(run):
    outcome = run(one_item)
    assert {user: outcome.items(user) for user in outcome.lists} == {"a": ["x"], "b": ["x"]}
    assert outcome.trained.model.similar(outcome.data, 5)[:].nnz == 0


def test_a_user_with_200_000_events_gets_what_is_left(run):
    outcome = run(heavy_user)
    assert sorted(outcome.items(0)) == list(range(20_000, 20_010))
    assert [len(outcome.items(user)) for user in range(1, 21)] == [20] * 20


@pytest.mark.parametrize("kind", ["bpr", "bpr-dist", "hybrid"])
def test_a_learning_rate_of_1000_is_a_clear_failure(loaded, kind):
    config, data = loaded(awkward)
    with pytest.raises(DivergedError, match="learning_rate"):
        Trainer(data, with_model(config, kind=kind, learning_rate=1000.0, **QUICK)).train()
