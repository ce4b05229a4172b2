"""The calls that a notebook makes of a trained model, mostly with pandas frames."""

import time
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import SQLTransformer

import novrec
from novrec.api import recommender
from novrec.api.frames import as_spark
from tests.made import tastes

STORED = Path(__file__).with_name("released") / "version_1"
LOG, ITEMS = tastes(users=200, items=60)
NOW = pd.Timestamp(time.time(), unit="s")
LAPSED, DENIED, STRANGER = 900, 901, 902
BEST_SELLERS = LOG.groupby("item_id").size().rename(str).sort_index().sort_values(ascending=False, kind="stable")
FIRST, SECOND, THIRD = map(int, BEST_SELLERS.index[:3])


@pytest.fixture(scope="module")
def model(spark):
    """Nobody may have the best seller. A user from before the window has seen the next, and another is denied it."""
    lapsed = pd.DataFrame({"user_id": [LAPSED], "item_id": [SECOND], "at": [NOW - pd.Timedelta(days=99)]})
    settings = {
        "interactions": {"time": "at", "window_days": 30},
        "items": {"genres": "genres"},
        "validation": {"split": "random"},
        "model": {"kind": "neighbours", "blocks": 3},
        "arms": {"plain": {"share": 0.5}, "bold": {"share": 0.5, "novelty": {"weight": 0.4}}},
        "placements": {"again": {"only_seen": True, "size": 3}},
    }
    allow = ITEMS.query("item_id != @FIRST")[["item_id"]]
    deny = pd.DataFrame({"user_id": [DENIED], "item_id": [SECOND]})
    return novrec.fit(pd.concat([LOG.assign(at=NOW), lapsed]), ITEMS, settings, allow=allow, deny=deny)


@pytest.fixture(scope="module")
def everyones(model):
    return in_order(model.recommend(5))


def in_order(lists):
    return lists.toPandas().sort_values(["user_id", "rank"], ignore_index=True)


def test_named_users_get_their_own_arms_lists_however_they_are_named(model, everyones, monkeypatch):
    expected = everyones.query("user_id < 9")
    assert set(expected["arm"]) == {"plain", "bold"}
    pd.testing.assert_frame_equal(in_order(model.recommend(users=[*range(8), "8", 7.0, None], size=5)), expected)
    frame = pd.DataFrame({"UserID": [*range(9), 8]})
    pd.testing.assert_frame_equal(in_order(model.recommend(users=frame, size=5)), expected)
    assert model.recommend(users=[]).dtypes == model.recommend().dtypes
    assert [row.user_id for row in model.recommend(1, users=[9, 3, 7]).collect()] == [9, 3, 7]
    monkeypatch.setattr(recommender, "FEW_USERS", 2)
    pd.testing.assert_frame_equal(in_order(model.recommend(users=np.arange(9), size=5)), expected)


def test_users_with_no_history_get_the_best_sellers_that_they_may_have(model):
    rows = model.recommend(users=[LAPSED, DENIED, STRANGER, "guest"], size=1).collect()
    assert {row.user_id: row.item_id for row in rows} == {"900": THIRD, "901": THIRD, "902": SECOND, "guest": SECOND}
    assert {row.source for row in rows} == {"popular"}


def test_a_loaded_model_has_the_same_arms_and_takes_new_names_of_columns(model, everyones, tmp_path):
    model.save(tmp_path / "model")
    log, barred = LOG.assign(when=NOW), pd.DataFrame({"sku": [FIRST]})
    changes = {"interactions": {"time": "when"}, "lists": {"deny": {"item": "sku"}}}
    loaded = novrec.load(tmp_path / "model", log, ITEMS, changes, deny=barred)
    pd.testing.assert_frame_equal(in_order(loaded.recommend(5, users=range(200))), everyones)
    with pytest.raises(novrec.InputError, match=r"settled \[novelty\]"):
        novrec.load(tmp_path / "model", log, ITEMS, {"novelty": {"target_epd": 0.9}})


def test_a_placement_has_its_own_rules_and_bad_arguments_are_named(model):
    again = [row.item_id for row in model.recommend(users=7, placement="again").collect()]
    assert len(again) == 3 and set(again) < set(LOG.query("user_id == 7")["item_id"])
    for call, words in [
        (lambda: model.recommend(placement="sale"), "it has: again"),
        (lambda: model.recommend([7, 9]), r"users=\["),
        (lambda: model.score(ITEMS), 'no column "user_id"'),
        (lambda: model.score([(7, 1)]), "Spark or a pandas DataFrame"),
        (model.user_factors, "neighbours has no factors"),
    ]:
        with pytest.raises(novrec.InputError, match=words):
            call()


def test_pairs_keep_their_rows_and_get_the_lists_scores(model, everyones):
    seen = LOG["item_id"][0]
    others = pd.DataFrame({"user_id": [0, 0, STRANGER, 0, None], "item_id": [seen, seen, SECOND, 999, 1]})
    pairs = pd.concat([everyones[["user_id", "item_id"]], others], ignore_index=True).rename_axis("row")
    scored = model.score(pairs.assign(score="theirs")).toPandas().set_index("row").sort_index()
    assert [*scored] == ["user_id", "item_id", "score", "because"] and len(scored) == len(pairs)
    listed = scored[: len(everyones)].reset_index(drop=True)
    pd.testing.assert_frame_equal(listed[["score", "because"]], everyones[["score", "because"]], check_exact=True)
    once, twice, stranger, *unknown = scored["score"][len(everyones) :]
    assert np.isfinite(once) and once == twice and np.isnan(unknown).all()
    assert stranger == model.recommend(1, users=[STRANGER]).first().score


@pytest.mark.parametrize("kind", ["bpr-dist", "als"])
def test_the_factors_multiply_to_the_scores(spark, kind):
    log, items = (pd.read_csv(STORED / name) for name in ("log.csv", "items.csv"))
    model = novrec.load(STORED / "saved" / kind, log, items)
    users, items = (dict(frame.collect()) for frame in (model.user_factors(), model.item_factors()))
    assert set(users) == set(log["user_id"])
    rows = model.recommend(users=list(users)[:3]).collect()
    products = [np.dot(users[row.user_id], items[row.item_id]) for row in rows]
    assert rows and products == pytest.approx([row.score for row in rows], abs=1e-4)


def test_the_types_of_pandas_reach_spark(spark):
    frame = pd.DataFrame(
        {
            "id": pd.array([2**53 + 1, None], "Int64"),
            "small": np.array([200, 1], np.uint8),
            "kind": pd.Categorical(["a", None]),
            "mixed": [7, "seven"],
            "tags": [["a", "b"], np.nan],
            "empty": [None, None],
            "at": pd.to_datetime(["2026-03-01 10:00:00.000000001", None]),
            3: [0.5, np.nan],
        }
    )
    assert [tuple(row) for row in as_spark(frame, spark, "log").collect()] == [
        (2**53 + 1, 200, "a", "7", ["a", "b"], None, datetime(2026, 3, 1, 10), 0.5),
        (None, 1, None, "seven", None, None, None, None),
    ]


def test_a_pipeline_and_its_model_are_saved_and_loaded(spark, tmp_path):
    settings = {"items": {"genres": "genres"}, "model": {"kind": "popular"}}
    deny = pd.DataFrame({"item_id": [FIRST]})
    stage = novrec.ml.Recommender(settings=settings, items=ITEMS, deny=deny, predictionCol="prediction")
    renaming = SQLTransformer(statement="SELECT who AS user_id, item_id, 'private' AS address FROM __THIS__")
    Pipeline(stages=[renaming, stage]).save(str(tmp_path / "pipeline"))
    log = spark.createDataFrame(LOG.rename(columns={"user_id": "who"}))
    Pipeline.load(str(tmp_path / "pipeline")).fit(log).write().overwrite().save(str(tmp_path / "pipeline"))

    loaded = PipelineModel.load(str(tmp_path / "pipeline"))
    scored = loaded.transform(log.where("who = 7")).collect()
    assert {row.item_id: row.prediction for row in scored} == {
        item: BEST_SELLERS[str(item)] for item in LOG.query("user_id == 7")["item_id"]
    }
    assert loaded.stages[1].recommender.recommend(1, users=[STRANGER]).first().item_id == SECOND
    assert [*pd.read_parquet(next(tmp_path.rglob("frames/interactions")))] == ["user_id", "item_id"]
    with pytest.raises(novrec.InputError, match=r"settings have lists\.deny"):
        novrec.ml.Recommender(settings={"lists": {"deny": "s3a://key:secret@bucket/a"}}).save(str(tmp_path / "other"))
    with pytest.raises(novrec.InputError, match="settings have export"):
        novrec.ml.Recommender(settings={"export": [{"url": "redis://:secret@db"}]}).save(str(tmp_path / "other"))


def test_a_loaded_model_can_be_saved_over_itself(spark, tmp_path):
    path, log = str(tmp_path / "model"), spark.createDataFrame(LOG)
    fitted = novrec.ml.Recommender(settings={"model": {"kind": "bpr", "factors": 8, "epochs": 2}}).fit(log)
    fitted.save(path)
    novrec.ml.RecommenderModel.load(path).write().overwrite().save(path)
    again = novrec.ml.RecommenderModel.load(path)
    assert sorted(again.transform(log).collect()) == sorted(fitted.transform(log).collect())
