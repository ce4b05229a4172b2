import numpy as np
import pytest

from novrec.config.publishing import GateSettings
from novrec.runs.gate import objections
from tests.runs.nights import figures


def manifest(day, config=None, **changes):
    header = {"run_id": f"n{day}", "command": "run", "as_of": f"2026-03-{day:02}", "config": config or {}}
    return header | figures(day, **changes)


WEEK = [manifest(day) for day in range(7, 0, -1)]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"rows": 10_000}, "Input rows fell by 90%, to 10,000 from a median of 100,000"),
        ({"users_served": 6000}, "Users served fell by 40%"),
        ({"items_listed": 20}, "Coverage (items listed) fell by 99%"),
        ({"ndcg": 0.1}, "Validation nDCG fell by 50%, to 0.1 from a median of 0.2"),
        ({"broken_rows": 3}, "3 rows"),
        ({"ranked_rows": 400_000}, "400,000 rows were written, but 200,000 read back"),
        ({"list_rows": 0}, "No user got a list"),
        ({"fingerprint": "day 7"}, "the log is the same as in run n7"),
    ],
)
def test_a_bad_night_gets_one_objection_that_names_its_cause(changes, words):
    [reason] = objections(manifest(8, **changes), WEEK, GateSettings())
    assert words in reason


def test_mild_falls_and_any_rise_pass():
    assert not objections(manifest(8, rows=75_000, ndcg=0.16, users_served=10**6), WEEK, GateSettings())


def test_one_freak_night_does_not_set_the_bar():
    assert not objections(manifest(9), [manifest(8, rows=10**7), *WEEK], GateSettings())


def test_sampling_noise_on_small_data_passes():
    random = np.random.default_rng(0)

    def small_night():
        ndcg = random.binomial(1, 0.15, 50) * random.uniform(0.3, 1, 50)
        counts = {name: int(random.poisson(15)) for name in ["rows", "users_served", "items_listed"]}
        return manifest(1, ndcg=ndcg.mean(), error=ndcg.std(ddof=1) / 50**0.5, measured_users=50, **counts)

    refused = [bool(objections(small_night(), [small_night() for _ in range(5)], GateSettings())) for _ in range(500)]
    assert sum(refused) <= 2


def test_accuracy_of_a_handful_of_users_is_not_judged():
    assert not objections(manifest(8, ndcg=0, error=0, measured_users=4), WEEK, GateSettings())


def test_another_model_is_compared_on_its_input_but_not_on_its_accuracy():
    tonight = manifest(8, {"model": {"kind": "popular"}}, ndcg=0.05, items_listed=40, rows=10_000)
    [reason] = objections(tonight, WEEK, GateSettings())
    assert reason.startswith("Input rows")


def test_a_sliding_window_does_not_hide_a_log_that_stopped():
    last = "2026-03-07T23:59:00+00:00"
    [reason] = objections(manifest(8, rows=97_000, latest_event=last), [manifest(7, latest_event=last)], GateSettings())
    assert f"no event after {last}" in reason


@pytest.mark.parametrize("as_of", [None, "2026-03-07"])
def test_the_same_log_is_fine_unless_the_night_has_moved_on(as_of):
    assert not objections(manifest(7) | {"as_of": as_of}, WEEK, GateSettings())


@pytest.mark.parametrize("settings", [{"enabled": False}, {"max_rows_drop": 1, "require_fresh_log": False}])
def test_checks_can_be_turned_off(settings):
    assert not objections(manifest(8, rows=1, fingerprint="day 7"), WEEK, GateSettings(**settings))
