import re
from pathlib import Path

import pandas as pd
import pytest
from chispa import assert_df_equality

import novrec
from tests.made import tastes

QUICK = {
    "model": {"kind": "bpr-dist", "factors": 20, "epochs": 60, "regularization": 0.02, "candidates": 4, "blocks": 3}
}
SETTINGS = QUICK | {"items": {"genres": "genres"}, "novelty": {"weight": 0.2}}


@pytest.fixture(scope="module")
def frames(spark):
    return [spark.createDataFrame(each) for each in tastes(users=300, items=60)]


@pytest.fixture(scope="module")
def model(frames):
    return novrec.fit(*frames, SETTINGS)


def test_lists_have_the_callers_id_types_and_nothing_seen(model, frames):
    lists = model.recommend(size=5)
    assert lists.dtypes[:3] == [("user_id", "bigint"), ("item_id", "bigint"), ("rank", "int")]
    assert lists.count() == 300 * 5
    assert lists.join(frames[0], ["user_id", "item_id"], "inner").isEmpty()
    assert model.similar_items(size=3).count() == 60 * 3


def test_a_saved_model_gives_the_same_lists_and_serves_newcomers(spark, model, frames, tmp_path):
    log, items = frames
    model.save(tmp_path / "my model")
    assert_df_equality(novrec.load(tmp_path / "my model", log, items).recommend(), model.recommend())

    newcomer = spark.createDataFrame([(1000, item) for item in (0, 12, 24)], log.schema)
    lists = (
        novrec.load(tmp_path / "my model", log.union(newcomer), items).recommend().where("user_id = 1000").toPandas()
    )
    assert set(lists["source"]) == {"bpr-dist"}
    assert {36, 48} & set(lists["item_id"][:3])  # the rest of the group that they like
    with pytest.raises(novrec.InputError, match="already holds files"):
        model.save(tmp_path / "my model")


def test_a_rivals_lists_are_the_baseline(model, frames):
    log, items = frames
    rival = model.recommend().select("user_id", "item_id", "rank")
    settings = {"model": {"kind": "popular"}}
    found = novrec.evaluate(log, items, settings, test=rival.where("rank = 1"), rivals={"today": rival})
    assert found.comparison.metrics["today"]["ndcg"] == 1 > found.comparison.metrics["popular"]["ndcg"]


def test_the_order_of_rows_and_files_does_not_change_the_lists(spark, tmp_path, monkeypatch):
    log = tastes(users=300, items=60)[0]
    (tmp_path / "parts").mkdir()
    log.to_csv(tmp_path / "whole.csv", index=False)
    for part, rows in log.sample(frac=1, random_state=0).groupby(lambda row: row % 3):
        rows.to_csv(tmp_path / f"parts/{part}.csv", index=False)

    def lists(name, **changes):
        config = QUICK | {"interactions": str(tmp_path / name), "output": {"path": str(tmp_path / f"{name}{changes}")}}
        run = novrec.run(config | changes, spark, run_id="night")
        return pd.read_parquet(Path(config["output"]["path"], "runs", run.id, "recommendations"))

    pd.testing.assert_frame_equal(lists("parts"), lists("whole.csv"), check_exact=True)
    assert not lists("whole.csv", seed=2).equals(lists("whole.csv"))

    one_block = {"model": {"kind": "neighbours", "blocks": 1}}
    in_one_task = lists("whole.csv", **one_block)
    monkeypatch.setattr("novrec.runs.contents.USERS_WORTH_A_TASK", 100)
    pd.testing.assert_frame_equal(lists("parts", **one_block), in_one_task, check_exact=True)
    assert len(list(tmp_path.glob("parts*neighbours*/runs/night/recommendations/*.parquet"))) == 2


def test_the_manuals_examples_run_and_leave_the_session_as_it_was(spark, tmp_path, monkeypatch):
    page = Path(__file__).parents[1].joinpath("docs/python.md").read_text(encoding="utf-8")
    log, items = tastes(users=300, items=60)
    log = log.rename(columns={"user_id": "userId", "item_id": "movieId"}).assign(rating=5)
    names = {
        "ratings": spark.createDataFrame(log),
        "movies": items.rename(columns={"item_id": "movieId"}),
        "spark": spark,
    }
    log.to_csv(tmp_path / "ratings.csv", index=False)
    settings = spark.sql("SET").collect()
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example.replace('"models/', f'"{tmp_path}/models/'), names)  # the JVM has its own working directory
    assert names["run"].outcome == "published"
    assert set(names["evaluation"].comparison.metrics) == {"neighbours", "popular"}
    assert spark.sql("SET").collect() == settings


def test_a_text_users_table_keeps_the_logs_id_type_and_denied_items_are_not_similar(spark, frames):
    def frame(name, *values):
        return spark.createDataFrame([(value,) for value in values], f"{name} string")

    settings = {"model": {"kind": "neighbours"}}
    model = novrec.fit(frames[0], None, settings, users=frame("user_id", "1", "2"), deny=frame("item_id", "7"))
    assert model.recommend().dtypes[0] == ("user_id", "bigint")
    assert {row[1] for row in model.similar_items().collect()} == set(range(60)) - {7}
    mixed = novrec.fit(frames[0], None, settings, users=frame("user_id", "1", "guest"))
    assert {row.user_id for row in mixed.recommend().collect()} == {"1", "guest"}
