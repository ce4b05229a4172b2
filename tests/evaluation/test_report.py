import os
import shutil
from dataclasses import asdict

import pytest
from playwright.sync_api import sync_playwright

from novrec.report import evaluation_report, run_report
from novrec.report.terminal import print_findings
from novrec.report.trend import extended_trend
from novrec.report.verdicts import evaluation_verdict
from novrec.studies.results import Difference, Estimate, Result

HOSTILE = "</svg><img src=x onerror=alert(1)>\x1b[2J[/b]"
LOG = {"basket": "invoice", "goal": None, "rating": None}
CONFIG = {"interactions": LOG, "lists": {"size": 20}, "evaluation": {"split": "random", "fraction": 0.2, "test": None}}
EXAMPLES = [
    {
        "user": HOSTILE,
        "likes": 1,
        "history": [{"title": "<script>alert(1)</script>", "genres": [HOSTILE], "hit": False}],
        "lists": {"ours": [{"title": "Amélie", "genres": ["Comedy"], "hit": True}]},
    }
]
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def evaluation(ndcg, epd, significant=True, rival="als"):
    def result(ndcg, epd, differences):
        metrics = {"ndcg": Estimate(ndcg, 0.001), "epd": Estimate(epd, 0.001)}
        facts = {"curve": [{"epoch": 10, "loss": 0.5}, {"epoch": 20, "loss": 0.4}]}
        return asdict(Result(metrics, differences, {}, {}, {}, {}, facts))

    changes = {"ndcg": ndcg - 0.2, "epd": epd - 0.6}
    differences = {key: Difference(value, 0.001, 0.01, significant and value != 0) for key, value in changes.items()}
    systems = {"ours": result(ndcg, epd, differences), rival: result(0.2, 0.6, {})}
    return {
        "run_id": "tonight",
        "command": "evaluate",
        "config": CONFIG,
        "profile": {"rows": 1234},
        "split": {"method": "random", "training_likes": 80, "test_likes": 20, "users": 10},
        "comparison": {"systems": systems, "baseline": rival, "list_size": 20, "repeats": 1},
    }


def run(**changes):
    return {
        "run_id": "tonight",
        "night": "2026-03-04",
        "command": "run",
        "config": CONFIG,
        "model": "bpr",
        "model_run": "tonight",
        "log": {"end": 1e9},
        "counts": {"users_served": 100},
        "outcomes": [],
        "metrics": {"ndcg": 0.25, "hit_rate": 0.4, "epc": 0.9},
        "measured_users": 30,
        "facts": {"rivals": {"popular": {"ndcg": 0.1, "hit_rate": 0.2}}, "validation": {"days": 14}},
        "gate": {
            "passed": True,
            "forced": False,
            "reasons": [],
            "checks": [{"name": "A", "result": "passed", "detail": ""}],
        },
        **changes,
    }


def outcomes(day, users, hit_rate):
    figures = {"returning_users": users, "hit_rate": hit_rate, "ndcg": 0.2}
    figures |= {"best_sellers_hit_rate": 0.31, "best_sellers_ndcg": 0.1}
    return {
        "run_id": f"n{day}",
        "night": f"2026-03-0{day}",
        "days": 4 - day,
        "control": None,
        "lists": {"lists": figures},
    }


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium on the PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def opened(browser, tmp_path):
    def open_page(html, width=1200):
        (tmp_path / "report.html").write_text(html, encoding="utf-8")
        page, events = browser.new_page(viewport={"width": width, "height": 800}), []
        for event in ("request", "console", "pageerror", "dialog"):
            page.on(event, lambda happened: events.append(happened))
        page.goto((tmp_path / "report.html").as_uri())
        assert len(events) == 1  # the request for the file itself
        return page

    return open_page


def test_the_page_opens_with_the_verdict_and_draws_its_charts_offline(opened):
    page = opened(evaluation_report(evaluation(0.25, 0.7), EXAMPLES))
    assert page.inner_text("h1").startswith("ours is more accurate than als")
    headings = ["Comparison", "Accuracy against novelty", "Training", "Where they differ", "A few users", "The data"]
    assert page.locator("h2").all_inner_texts() == headings
    ours, theirs = (dot.bounding_box() for dot in page.locator("svg").first.locator("circle").all())
    assert ours["x"] > theirs["x"] + 100
    assert ours["y"] < theirs["y"] - 100
    assert page.inner_text(".hit bdi") == "Amélie"


def test_users_text_stays_text(opened):
    page = opened(evaluation_report(evaluation(0.25, 0.7, rival=HOSTILE), EXAMPLES))
    assert page.locator("img, script").count() == 0
    assert page.inner_text(".history bdi") == "<script>alert(1)</script>"
    assert page.locator("svg .legend").nth(1).text_content().startswith("</svg><img")


def test_a_refused_run_gives_the_gates_reasons_and_fits_a_phone(opened):
    refused = run(
        gate={
            "passed": False,
            "forced": False,
            "checks": [{"name": HOSTILE, "result": "failed", "detail": HOSTILE}],
            "reasons": ["Input rows fell by 90%."],
        }
    )
    page = opened(run_report(refused, EXAMPLES), width=390)
    assert "The gate refused" in page.inner_text("h1")
    assert "Input rows fell by 90%." in page.inner_text("header")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_terminal_obeys_no_escape_or_markup_in_a_name(capsys):
    print_findings(evaluation(0.25, 0.7, rival=HOSTILE))
    printed = capsys.readouterr().out
    assert "\x1b" not in printed
    assert r"\x1b[2J[/b]" in printed


@pytest.mark.parametrize(
    ("manifest", "sentence"),
    [
        (evaluation(0.25, 0.6), "ours is more accurate than als (nDCG@20 0.250 against 0.200, p=0.010)."),
        (
            evaluation(0.15, 0.7),
            "ours is less accurate than als (nDCG@20 0.150 against 0.200, p=0.010) "
            "but more novel (EPD 0.700 against 0.600).",
        ),
        (
            evaluation(0.21, 0.7, significant=False),
            "ours is not clearly more or less accurate than als (nDCG@20 0.210 against 0.200, p=0.010).",
        ),
    ],
)
def test_the_verdict_claims_only_significant_differences(manifest, sentence):
    assert evaluation_verdict(manifest).sentence == sentence


@pytest.mark.parametrize(("epd", "tone"), [(0.5, "plain"), (0.7, "bad")])
def test_a_model_that_is_the_baseline_and_less_accurate_is_bad_unless_it_is_more_novel(epd, tone):
    manifest = evaluation(0.3, epd)
    manifest["comparison"]["systems"] = dict(reversed(manifest["comparison"]["systems"].items()))
    assert evaluation_verdict(manifest).tone == tone


def test_an_hourly_run_does_not_settle_its_own_nights_hit_rate():
    hourly = run(night="2026-03-01", command="recommend", outcomes=[outcomes(1, 100, 0.02)])
    trend = extended_trend(extended_trend([], run(night="2026-03-01", outcomes=[])), hourly)
    trend = extended_trend(trend, run(night="2026-03-02", outcomes=[outcomes(1, 100, 0.4)]))
    assert trend[0]["hit_rate"] == pytest.approx(0.4)


def test_a_run_opens_with_what_customers_did_and_keeps_the_metrics_for_later(opened):
    trend = []
    for day in range(1, 5):
        so_far = [outcomes(before, 80 * (4 - before), 0.27 + 0.1 * (day - before)) for before in range(1, day)]
        tonight = run(night=f"2026-03-0{day}", outcomes=so_far)
        trend = extended_trend(trend, tonight)
    assert [night.get("hit_rate") for night in trend] == [pytest.approx(0.37)] * 3 + [None]
    most_listed = [{"item_id": "1", "title": HOSTILE, "share": 0.5}]
    page = opened(run_report(tonight | {"trend": trend, "most_listed": most_listed}, EXAMPLES), width=390)
    sentence = "47% of returning customers bought something on their list; with recent best sellers, 31%."
    assert page.inner_text("h1") == sentence
    assert "prediction, not cause" in page.inner_text("header")
    headings = [
        "Night by night",
        "The most listed items",
        "A few users",
        "The gate's checks",
        "Metrics of the main lists",
    ]
    assert page.locator("h2").all_inner_texts()[:5] == headings
    assert (page.locator("svg").count(), page.locator("img").count()) == (2, 0)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_first_night_opens_with_its_rehearsal_and_one_too_small_to_measure_with_its_users():
    assert "<h1>In a rehearsal, 40% of returning customers bought" in run_report(run())
    small = run_report(run(metrics={}, measured_users=0))
    assert "<h1>The bpr model made lists for 100 users; they passed the gate." in small
    assert "nDCG" not in small
