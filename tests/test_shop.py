"""A generated shop's nights, with placements, merchandising and arms."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from novrec import InputError
from novrec.config.loading import parse_config
from novrec.pipeline.recommend import recommend
from novrec.pipeline.run import run
from tests.made import DAY, START, shop

FIRST, SECOND = date(2026, 4, 20), date(2026, 4, 30)
CUT = datetime(2026, 4, 21, tzinfo=UTC).timestamp()
LOG, PRODUCTS = shop()
UNSOLD = list(range(120, 126))
PRODUCTS = pd.concat([PRODUCTS, pd.DataFrame({"item_id": UNSOLD, "genres": "g0"})])
PRODUCTS = PRODUCTS.assign(family=PRODUCTS.item_id % 12, margin=np.where(PRODUCTS.item_id % 2, "1,5", ""))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    for night in (FIRST, SECOND):
        LOG.to_parquet(folder / f"log-{night}.parquet")
    PRODUCTS.to_csv(folder / "products.csv", index=False)
    pd.DataFrame({"item_id": range(0, 120, 3)}).to_csv(folder / "offers.csv", index=False)
    pd.DataFrame({"item_id": range(10)}).to_csv(folder / "recalled.csv", index=False)
    return folder


def config_for(folder, **changes):
    lists = {"size": 8, "cap": {"family": 2}, "boost": "margin", "new_items": {"places": 1, "days": 1}}
    tables = {
        "interactions": {"path": str(folder / "log-{date}.parquet"), "time": "time"},
        "items": {"path": str(folder / "products.csv"), "genres": "genres"},
        "lists": lists | {"deny": str(folder / "recalled.csv")},
        "placements": {
            "buy_again": {"only_seen": True, "size": 4},
            "offers": {"allow": str(folder / "offers.csv"), "new_items": {"places": 0}},
        },
        "arms": {
            "bold": {"share": 0.3, "novelty": {"weight": 0.8}},
            "control": {"share": 0.4},
            "plain": {"share": 0.3, "kind": "popular"},
        },
        "output": {"path": str(folder / "out")},
    }
    return parse_config(tables | changes)


@pytest.fixture(scope="module")
def nights(spark, folder):
    return [run(config_for(folder), spark, str(night), night) for night in (FIRST, SECOND)]


def table(run, name):
    return pd.read_parquet((run.folder / name).path)


def pairs(frame):
    return set(zip(frame.user_id, frame.item_id, strict=True))


def test_every_list_keeps_its_own_rules_and_those_of_the_main_lists(nights):
    night, seen = nights[0], pairs(LOG[LOG.time < CUT])
    main, again, offers = (
        table(night, name) for name in ("recommendations", "placements/buy_again", "placements/offers")
    )
    for lists in (main, again, offers):
        assert lists.groupby([lists.user_id, lists.item_id % 12]).size().max() == 2
        assert lists.item_id.min() >= 10
    assert set(main.groupby("user_id").size()) == {8}
    assert not (pairs(main) | pairs(offers)) & seen
    assert pairs(again) <= seen
    assert set(offers.item_id % 3) == {0}
    first_logged = LOG[LOG.time < CUT].groupby("item_id").time.min()
    assert (~main.item_id.isin(first_logged.index[first_logged < CUT - DAY])).groupby(main.user_id).any().all()
    assert (main.item_id % 2).mean() > 0.55
    for name in ("similar_items", "bought_together"):
        related = table(night, name)
        assert related.groupby([related.item_id, related.similar_item_id % 12]).size().max() <= 2
        assert related.similar_item_id.min() >= 10
    assert (table(night, "popular").item_id % 12).value_counts().max() <= 2


def test_buy_it_again_has_learned_repeats_though_the_main_lists_have_none(nights):
    figures = nights[1].manifest["facts"]["lists"]["placements.buy_again"]
    assert figures["metrics"]["ndcg"] > 0.9 * figures["rivals"]["frequent"]["ndcg"] > 0.3


def test_users_keep_their_arms_and_each_arm_has_its_own_lists_and_figures(nights):
    first, second = (table(night, "recommendations").groupby("user_id")[["arm", "source"]].first() for night in nights)
    assert first.arm.equals(second.arm[first.index])
    assert first.arm.value_counts(normalize=True)["control"] == pytest.approx(0.4, abs=0.06)
    assert (first.source == "popular").equals(first.arm == "plain")
    manifest = nights[0].manifest
    bold, control, plain = (manifest["facts"]["lists"][f"arms.{name}"] for name in ("bold", "control", "plain"))
    assert bold["metrics"]["epd"] > control["metrics"]["epd"]
    assert control["metrics"]["ndcg"] > plain["metrics"]["ndcg"]
    assert control["rules"]["ndcg_without"] > control["metrics"]["ndcg"]
    by_share = 0.3 * bold["metrics"]["ndcg"] + 0.4 * control["metrics"]["ndcg"] + 0.3 * plain["metrics"]["ndcg"]
    assert manifest["metrics"]["ndcg"] == pytest.approx(by_share)


def test_outcomes_are_what_the_log_and_the_earlier_lists_give(nights):
    found = table(nights[1], "outcomes").set_index(["arm", "metric"]).value
    lists, later = table(nights[0], "recommendations"), LOG[(LOG.time >= CUT) & (LOG.time < START + 120 * DAY)]
    wanted, per_user = pairs(later) - pairs(LOG[LOG.time < CUT]), {}
    for arm, rows in lists.groupby("arm"):
        counts = pd.Series([user for user, _ in wanted]).value_counts().reindex(rows.user_id.unique()).dropna()
        hits = rows[[pair in wanted for pair in zip(rows.user_id, rows.item_id, strict=True)]]
        ideal = (1 / np.log2(np.arange(8) + 2)).cumsum()[np.minimum(counts.astype(int), 8) - 1]
        gains = (1 / np.log2(hits["rank"] + 1)).groupby(hits.user_id).sum().reindex(counts.index, fill_value=0)
        per_user[arm] = later.user_id.isin(rows.user_id).sum() / rows.user_id.nunique()
        assert found[arm, "ndcg"] == pytest.approx((gains / ideal).mean())
        assert found[arm, "hit_rate"] == pytest.approx((gains > 0).mean())
        assert found[arm, "goal_events_per_user"] == pytest.approx(per_user[arm])
    assert found["bold", "difference"] == pytest.approx(per_user["bold"] - per_user["control"])
    assert table(nights[0], "outcomes").empty
    report = (nights[1].folder).read_bytes("report.html").decode()
    assert "of returning users chose something on their list; with recent best sellers" in report
    assert "The experiment" in report


def test_a_held_recommend_reads_the_published_night_and_shows_no_figure_of_other_settings(spark, folder, nights):
    arms = {"bold": {"share": 0.6, "novelty": {"weight": 0.2}}, "control": {"share": 0.4}}
    config = config_for(folder, arms=arms)
    (nights[0].folder / "placements/offers").write_bytes("part-00000.parquet", b"damaged")
    held = recommend(config, spark, "look", publishing=False)
    assert (held.outcome, held.output.current_id()) == ("held", nights[1].id)
    assert f"log-{SECOND}.parquet" in str(held.manifest["files"])
    now, then = (each.manifest["facts"]["lists"] for each in (held, nights[1]))
    assert now["arms.control"] == then["arms.control"]
    assert "ndcg" not in now["arms.bold"]["metrics"] | held.manifest["metrics"]
    assert now["arms.bold"]["metrics"]["epd"] < then["arms.bold"]["metrics"]["epd"]
    assert recommend(config, spark, "look").outcome == "published"


def test_a_boost_that_is_no_number_names_its_item(spark, folder, tmp_path):
    PRODUCTS.assign(margin=np.where(PRODUCTS.item_id == 7, "-1", "2")).to_csv(tmp_path / "p.csv", index=False)
    config = config_for(folder, items={"path": str(tmp_path / "p.csv")}, output={"path": str(tmp_path / "out")})
    with pytest.raises(InputError, match=r'(?s)margin.*"-1" for item 7'):
        run(config, spark, as_of=FIRST)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arms": {"bold": {"share": 0.5}}}, "add up to 0.5"),
        ({"placements": {"../up": {}}}, "lower-case letters"),
        ({"placements": {"few": {"size": 1, "new_items": {"places": 2}}}}, "placements.few has 1 places"),
        ({"items": None}, r'cap names "family", which must be a column of \[items\]'),
    ],
)
def test_a_config_that_cannot_be_served_is_refused(folder, changes, message):
    with pytest.raises(InputError, match=message):
        config_for(folder, **changes)
