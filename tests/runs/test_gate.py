"""The gate's arithmetic, on manifests alone."""

import numpy as np
import pytest

from novrec.config.publishing import GateSettings
from novrec.runs.gate.checks import Baseline, findings
from tests.runs.nights import checks_of, config_for, figures, night

CONFIG = {"items": {"genres": "genres"}, "lists": {"size": 20}}


def manifest(day, config=None, command="run", forced=False, **changes):
    date = f"2026-03-{day:02}"
    header = {"run_id": f"n{day}", "command": command, "as_of": date, "night": date, "started": date}
    gate = {"reasons": ["an objection"] * forced}
    return header | {"config": CONFIG | (config or {}), "gate": gate} | figures(day, **changes)


WEEK = [manifest(day) for day in range(7, 0, -1)]


def objections(tonight, published=WEEK, refused=(), **settings):
    return findings(checks_of(tonight, Baseline(published, refused), GateSettings(**settings)), False)["reasons"]


def test_an_ordinary_night_passes_every_check():
    assert {check["result"] for check in checks_of(manifest(8), Baseline(WEEK), GateSettings())} == {"passed"}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"lost": 0.5}, "50% of the sampled likes of run last are gone"),
        ({"repeated_rows": 50_000}, "Input rows fell by 50%, to 50,000 where recent runs suggest 100,000"),
        ({"rows": 10_000, "config": {"interactions": {"window_days": 30}}}, "in and before the window fell by 90%"),
        ({"likes": 20_000}, "Distinct likes fell by 60%"),
        ({"users_with_likes": 50_000}, "50,000 users with likes, where run n7 had 10,000: 400% more"),
        ({"items_logged_and_described": 1450}, "logged items in the items table fell by 50%"),
        ({"items_with_genres": 0}, "items with genres fell by 100%"),
        ({"users_served": 6000}, "Users served fell by 40%"),
        ({"users_with_fallback": 6000}, "60% of the users get the popular list"),
        ({"items_listed": 20}, "Coverage (items listed) fell by 99%"),
        ({"change": 0.92}, "listed items that stayed fell by 90%"),
        ({"ndcg": 0.1}, "Validation nDCG fell by 50%, to 0.1 where recent runs suggest 0.2"),
        ({"ndcg": 0.1, "config": {"lists": {"size": 21}}}, "Validation nDCG fell by 50%"),
        ({"ndcg": 0.1, "days": 12}, "Validation nDCG fell by 50%"),
        ({"broken_rows": 3}, "3 rows"),
        ({"ranked_rows": 4}, "4 rows were written, but 1 read back"),
        ({"list_rows": 0}, "No user got a list"),
        ({"fingerprint": "day 7"}, "the log is the same as in run n7"),
    ],
)
def test_a_bad_night_gets_one_objection_that_names_its_cause(changes, words):
    [reason] = objections(manifest(8, **changes))
    assert words in reason


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"rows": 75_000, "ndcg": 0.16, "lost": 0.1}, id="mild falls"),
        pytest.param({"rows": 300_000, "users_with_likes": 30_000, "users_served": 30_000}, id="fast growth"),
        pytest.param({"ndcg": 0.1, "popular": 0.05}, id="days that are hard to predict"),
        pytest.param({"popular": 0.19, "change": 0.95, "popular_change": 0.9}, id="a holiday"),
        pytest.param({"rows": 40_000, "users_served": 4000, "aged": 0.6}, id="a peak leaves a log of the last days"),
        pytest.param({"ndcg": 0, "error": 0, "measured_users": 4}, id="a handful of users measure it"),
        pytest.param({"ndcg": 0.05, "split": "last"}, id="another split"),
        pytest.param({"ndcg": 0.05, "days": 7}, id="half as many validation days"),
        pytest.param({"change": 0.95, "warm_start": {"used": False}}, id="a cold start"),
    ],
)
def test_a_good_night_passes(changes):
    assert not objections(manifest(8, **changes))


def test_a_log_that_is_fixed_after_three_doubled_nights_passes():
    doubled = [manifest(day, rows=200_000, repeated_rows=100_000, likes=50_000) for day in (10, 9, 8)]
    assert not objections(doubled[-1])
    assert not objections(manifest(11), [*doubled, *WEEK])


def test_a_log_that_is_replaced_every_night_is_still_judged_by_its_totals():
    days = [manifest(day, aged=1, users=0) for day in (3, 2)]
    assert not objections(manifest(4, aged=1, users=0), days)
    assert objections(manifest(4, aged=1, users=0, rows=10_000), days)[0].startswith("Input rows fell by 90%")


def test_a_fall_on_days_that_no_earlier_run_measured_is_given_more_room_but_a_collapse_is_refused():
    short, long = ([manifest(day, days=days) for day in range(7, 0, -1)] for days in (1, 14))
    assert objections(manifest(8, ndcg=0.135, days=14), long)
    assert not objections(manifest(8, ndcg=0.135, days=1), short)
    assert objections(manifest(8, ndcg=0.09, days=1), short)


def test_one_freak_night_does_not_set_the_bar():
    assert not objections(manifest(9), [manifest(8, rows=10**7), *WEEK])


def test_sampling_noise_on_small_data_passes():
    random = np.random.default_rng(0)

    def small_night():
        ndcg = random.binomial(1, 0.15, 50) * random.uniform(0.3, 1, 50)
        counts = {name: int(random.poisson(15)) for name in ["rows", "users_served", "items_listed"]}
        error = ndcg.std(ddof=1) / 50**0.5
        return manifest(1, ndcg=ndcg.mean(), error=error, measured_users=50, users_with_fallback=0, **counts)

    assert sum(bool(objections(small_night(), [small_night() for _ in range(5)])) for _ in range(500)) <= 2


def test_another_model_is_compared_on_its_input_but_not_on_its_accuracy():
    [reason] = objections(manifest(8, {"model": {"kind": "als"}}, ndcg=0.05, items_listed=40, likes=5000))
    assert reason.startswith("Distinct likes")


def test_a_forced_recommend_does_not_wipe_out_what_accuracy_was():
    [reason] = objections(manifest(9, ndcg=0.1), [manifest(8, command="recommend", forced=True), *WEEK])
    assert reason.startswith("Validation nDCG")
    assert not objections(manifest(9, ndcg=0.1), [manifest(8, ndcg=0.1, forced=True), *WEEK])


def test_a_first_night_behind_the_popular_list_is_refused_if_its_log_looks_shuffled():
    [reason] = objections(manifest(1, ndcg=0.09, shared_taste=1), [])
    assert "is 0.09, where the popular list has 0.1" in reason
    assert not objections(manifest(1, ndcg=0.05), [])
    assert not objections(manifest(1, ndcg=0.05, shared_taste=1) | {"model": "bpr-dist"}, [])
    assert not objections(manifest(1, ndcg=0.098, shared_taste=1), [])
    assert not objections(manifest(1, ndcg=0.004, popular=0.005, shared_taste=1), [])
    rivals = {"popular": {"ndcg": 0.1}, "hybrid, no novelty": {"ndcg": 0.2}}
    assert not objections(manifest(1, ndcg=0.05, shared_taste=1, facts={"rivals": rivals}), [])


def test_recommend_refuses_the_log_that_a_run_was_refused_on():
    refused = [manifest(8, ndcg=0.1)]
    assert objections(manifest(8, command="recommend"), WEEK, refused) == [
        "The gate refused run n8, which read this same log."
    ]
    assert not objections(manifest(9, command="recommend"), WEEK, refused)


def test_an_untimed_log_of_the_last_days_shows_its_own_turnover():
    def untimed(day, lost, **changes):
        return manifest(day, lost=lost, timed=False, **changes)

    first = manifest(1, history=None)
    assert not objections(untimed(2, 0.33), [first])
    assert objections(untimed(2, 0.5), [first])
    three_days = [untimed(3, 0.33), untimed(2, 0.33), first]
    assert not objections(untimed(4, 0.45), three_days)
    assert not objections(untimed(5, 0.67, nights=2), three_days)
    assert objections(untimed(4, 0.9), three_days)
    assert objections(untimed(8, 0.33))


def test_one_forced_change_of_ids_does_not_excuse_the_next():
    assert objections(manifest(3, lost=0.9), [manifest(2, lost=1, forced=True), manifest(1, history=None)])


def test_a_sliding_window_does_not_hide_a_log_that_stopped():
    last = "2026-03-07T23:59:00+00:00"
    [reason] = objections(manifest(8, rows=97_000, latest_event=last), [manifest(7, latest_event=last)])
    assert f"no event after {last}" in reason


@pytest.mark.parametrize(("later_rows", "is_refused"), [(20, True), (5000, False)])
def test_a_day_with_no_events_passes_where_the_log_goes_on_after_it(later_rows, is_refused):
    skipped = {"interactions": {"outside the window": {"rows": later_rows}}}
    assert bool(objections(manifest(8, fingerprint="day 7", skipped=skipped))) == is_refused


@pytest.mark.parametrize("as_of", [None, "2026-03-07"])
def test_the_same_log_is_fine_unless_the_night_has_moved_on(as_of):
    assert not objections(manifest(7) | {"as_of": as_of}, WEEK[:1])


def test_checks_can_be_turned_off():
    settings = {"max_rows_drop": 1, "max_history_loss": 1, "require_fresh_log": False}
    assert not objections(manifest(8, rows=2, lost=1, fingerprint="day 7"), **settings)


def test_a_check_that_cannot_be_made_is_in_the_verdict(tmp_path):
    night(config_for(tmp_path), 1)
    verdict = night(config_for(tmp_path), 2, history=None).verdict
    assert verdict["unchecked"] == ["Users' histories could not be checked: run n1 has no readable sample of them."]
