"""The default model on a generated shop with a clock: seasons, repeats, kinds of event, windows and segments."""

from datetime import date
from functools import cache

import numpy as np
import pandas as pd
import pytest

import novrec
from tests.made import DAY, START, shop

LOG, ITEMS = shop(customers=900, days=134)
CUT = START + 120 * DAY
PAST, FUTURE = LOG[LOG.time < CUT], LOG[LOG.time >= CUT]
QUICK = {"factors": 8, "epochs": 10}


def fitted(spark, log, interactions=None, users=None, **tables):
    settings = {"interactions": {"time": "time"} | (interactions or {}), "model": QUICK} | tables
    frames = {} if users is None else {"users": spark.createDataFrame(users[0])}
    settings |= {} if users is None else {"users": users[1]}
    return novrec.fit(spark.createDataFrame(log), None, {"lists": {"size": 10}} | settings, **frames)


def lists_of(model):
    return model.recommend().toPandas()


def ndcg(lists, future):
    wanted = future[["user_id", "item_id"]].drop_duplicates()
    hits = lists.merge(wanted, on=["user_id", "item_id"])
    gains = (1 / np.log2(hits["rank"] + 1)).groupby(hits.user_id).sum()
    ideal = wanted.groupby("user_id").size().map(lambda count: (1 / np.log2(np.arange(min(count, 10)) + 2)).sum())
    return (gains.reindex(ideal.index, fill_value=0) / ideal).mean()


def new_to_user(future):
    merged = future.merge(PAST[["user_id", "item_id"]].drop_duplicates(), how="left", indicator=True)
    return merged[merged["_merge"] == "left_only"]


@pytest.fixture(scope="module")
def trained(spark):
    @cache
    def trained(kind="hybrid", **lists):
        model = fitted(spark, PAST, model=QUICK | {"kind": kind}, lists={"size": 10, **lists})
        return model, lists_of(model)

    return trained


@pytest.mark.parametrize(("lists", "rival"), [({}, "popular"), ({"exclude_seen": False}, "frequent")])
def test_the_default_beats_the_obvious_on_the_next_days_and_its_own_figure_is_near_the_truth(trained, lists, rival):
    (model, listed), future = trained(**lists), FUTURE if lists else new_to_user(FUTURE)
    assert model.facts["validation"]["split"] == "time"
    assert ndcg(listed, future) > 1.1 * ndcg(trained(rival, **lists)[1], future)
    assert model.metrics["ndcg"] > model.facts["rivals"][rival]["ndcg"]
    assert model.metrics["ndcg"] == pytest.approx(ndcg(listed, future), rel=0.3)


def test_stray_rows_from_the_far_future_leave_every_list_full_and_as_accurate(spark, trained):
    best_sellers, repeats = PAST.item_id.value_counts().index[:2], {"size": 10, "exclude_seen": False}
    strays = PAST[:4].assign(item_id=np.tile(best_sellers, 2), time=START + 100 * 365 * DAY)
    listed, usual = lists_of(fitted(spark, pd.concat([PAST, strays]), lists=repeats)), trained(exclude_seen=False)[1]
    assert len(listed) == len(usual)
    assert ndcg(listed, FUTURE) == pytest.approx(ndcg(usual, FUTURE), rel=0.03)


def test_the_blend_reads_less_of_other_users_only_where_habits_fill_the_lists(spark, trained):
    """The shop's customers have about 15 products each. Merged in threes, they have enough to fill a list."""
    households, future = (each.assign(user_id=each.user_id // 3) for each in (PAST, FUTURE))
    repeats = {"size": 10, "exclude_seen": False}
    model = fitted(spark, households, lists=repeats)
    rival = fitted(spark, households, lists=repeats, model={"kind": "frequent"})
    assert "second_step" in trained(exclude_seen=False)[0].facts["blend"]["shares"]
    assert "second_step" not in model.facts["blend"]["shares"]
    assert ndcg(lists_of(model), future) > ndcg(lists_of(rival), future)


@pytest.mark.parametrize("kind", ["hybrid", "popular"])
def test_what_is_out_of_season_is_not_listed(trained, kind):
    listed = trained(kind)[1].merge(ITEMS, on="item_id")
    assert (listed.peak > 85).mean() > 0.9


def test_frequent_lists_a_customers_own_items_by_count_and_then_best_sellers(trained):
    listed, counts = trained("frequent", exclude_seen=False)[1], PAST.groupby(["user_id", "item_id"]).size()
    times = counts.reindex(pd.MultiIndex.from_frame(listed[["user_id", "item_id"]]), fill_value=0)
    for user, row in times.groupby("user_id"):
        assert row.tolist() == [*sorted(counts[user], reverse=True), *[0] * 10][:10]


def test_only_seen_lists_nothing_else_and_names_the_item_as_its_reason(trained):
    listed = trained(only_seen=True)[1]
    assert listed.groupby("user_id").size().equals(PAST.groupby("user_id").item_id.nunique().clip(upper=10))
    assert len(listed.merge(PAST[["user_id", "item_id"]].drop_duplicates())) == len(listed)
    assert (listed.because.str[0] == listed.item_id).all()


def test_the_spelling_of_item_ids_does_not_change_what_is_learned_from_baskets(spark, trained):
    """Translation has no random numbers, so its scores must agree but for rounding."""
    model = fitted(spark, PAST.assign(item_id=999 - PAST.item_id), model={"kind": "translation"})
    usual, listed = trained("translation")
    assert model.metrics["ndcg"] == pytest.approx(usual.metrics["ndcg"], rel=0.005)
    np.testing.assert_allclose(lists_of(model).score, listed.score, atol=0.02)


def test_the_worth_of_carts_and_views_is_learned_and_neither_bars_an_item(spark):
    """What is carted is bought a week later. Views are noise."""
    rng = np.random.default_rng(0)
    buys = LOG.sort_values("time").drop_duplicates(["user_id", "item_id"]).assign(event="buy")
    carts = buys.sample(frac=0.5, random_state=0).assign(event="Cart", time=lambda rows: rows.time - 7 * DAY)
    views = carts.assign(event="view", item_id=rng.integers(120, size=len(carts)))
    log = pd.concat([buys, carts, views]).query("time < @CUT")
    listed = lists_of(fitted(spark, log, {"event": "event", "goal": "buy"}))

    def share_listed(events):
        pending = new_to_user(events.query("@CUT - 7 * @DAY <= time < @CUT"))
        return len(pending.merge(listed[listed["rank"] <= 3], on=["user_id", "item_id"])) / len(pending)

    assert share_listed(carts) > 0.8 > 0.2 > share_listed(views)
    assert listed.merge(PAST, on=["user_id", "item_id"]).empty


def test_a_window_bounds_what_is_learned_and_not_what_was_seen(spark, tmp_path):
    retired = pd.DataFrame({"user_id": range(900), "item_id": 500, "time": START})
    pd.concat([PAST, retired]).to_parquet(tmp_path / "log.parquet")
    interactions = {"path": str(tmp_path / "log.parquet"), "time": "time", "window_days": 30}
    config = {"interactions": interactions, "model": {"kind": "neighbours"}, "output": {"path": str(tmp_path / "out")}}
    run = novrec.run(config, spark, as_of=date(2026, 4, 30))
    listed, recent = run.folder.read_table("recommendations").to_pandas(), PAST[PAST.time >= CUT - 30 * DAY]
    assert listed.merge(PAST, on=["user_id", "item_id"]).empty
    assert set(listed.user_id) == set(recent.user_id)
    assert set(listed.item_id) <= set(recent.item_id)
    profile = run.manifest["profile"]
    assert (profile["rows"], profile["rows_before_the_window"]) == (len(recent), len(PAST) - len(recent) + 900)


def test_a_newcomer_gets_the_best_sellers_of_their_segment(spark):
    log = pd.DataFrame({"user_id": range(300), "item_id": np.repeat([1, 2], [200, 100]), "time": START})
    users = pd.DataFrame({"user_id": range(303), "country": ["de"] * 200 + ["fr"] * 100 + ["FR", "de", "pt"]})
    listed = lists_of(fitted(spark, log, users=(users, {"segments": ["country"]}), model={"kind": "neighbours"}))
    assert listed.query("user_id >= 300 and rank == 1").sort_values("user_id").item_id.tolist() == [2, 1, 1]


def test_where_too_few_come_back_the_run_says_so_and_hides_each_users_latest(spark):
    validation = fitted(spark, PAST[PAST.user_id < 60], model={"kind": "popular"}).facts["validation"]
    assert (validation["split"], validation["note"]) == (
        "last",
        "fewer than 100 users came back in the log's last days",
    )


def test_a_goal_that_no_row_has_is_refused_with_the_kinds_that_there_are(spark):
    with pytest.raises(novrec.InputError, match=r'goal "purchase".*it has: buy'):
        fitted(spark, PAST.assign(event="buy"), {"event": "event", "goal": ["purchase"]})


def test_a_warm_start_never_follows_a_state_that_has_learned_tonights_validation_likes(spark, tmp_path):
    LOG.to_parquet(tmp_path / "log.parquet")

    def night(day, days):
        config = {
            "interactions": {"path": str(tmp_path / "log.parquet"), "time": "time"},
            "model": {"kind": "bpr", "factors": 4, "epochs": 2, "regularization": 0.02},
            "validation": {"days": days} if days else {},
            "output": {"path": str(tmp_path / "out")},
        }
        return novrec.run(config, spark, as_of=date(2026, 4, day), force=True).manifest

    night(1, days=7)
    chose_more = night(2, days=None)
    assert (chose_more["warm_start"]["used"], chose_more["facts"]["validation"]["days"]) == (True, 8)
    assert "has learned likes that tonight's run validates on" in night(3, days=14)["warm_start"]["reason"]
