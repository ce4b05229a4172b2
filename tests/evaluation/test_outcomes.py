import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from novrec.data.hashing import id_keys
from novrec.metrics.moments import Moments
from novrec.metrics.outcomes import Aftermath, figures_of, goal_events
from novrec.ranking.arms import arms_of
from tests.made import block_with, events_of


def sums_of(events):
    """Only the users who came back reach the sums."""
    return {"ndcg": Moments(0, 0, 0), "goal_events": Moments.of(events[events > 0])}


def compared(events, others):
    return figures_of(sums_of(events), len(events), goal_events(sums_of(others), len(others)))


def test_the_interval_is_welchs_over_all_users_of_both_arms():
    rng = np.random.default_rng(0)
    events, others = rng.poisson(0.9, 40), rng.poisson(0.5, 90)
    figures, expected = compared(events, others), stats.ttest_ind(events, others, equal_var=False).confidence_interval()
    assert figures["goal_events_per_user"] == pytest.approx(events.mean())
    assert (figures["difference_low"], figures["difference_high"]) == pytest.approx(expected)


@pytest.mark.parametrize(("lift", "fewest", "most"), [(1.0, 4, 17), (1.5, 180, 200)])
def test_of_200_experiments_about_a_twentieth_of_equal_arms_differ_and_a_real_lift_is_found(lift, fewest, most):
    rng, keys, different = np.random.default_rng(0), id_keys(pa.array(map(str, range(4000)))), 0
    for experiment in range(200):
        treated = arms_of(keys, {"control": 0.5, f"trial_{experiment}": 0.5}) == 1
        events = rng.poisson(rng.lognormal(-1, 1.2, len(keys)) * np.where(treated, lift, 1))
        figures = compared(events[treated], events[~treated])
        different += not figures["difference_low"] <= 0 <= figures["difference_high"]
    assert fewest <= different <= most


def test_only_later_goal_events_count_and_best_sellers_skip_what_a_user_had():
    bought, viewed = 0, 1
    rows = [
        [(0, 5, bought), (0, 11, bought), (2, 12, bought), (3, 12, viewed)],
        [(1, 10, bought)],
        [(1, 11, bought)],  # a newcomer
    ]
    after = Aftermath.of(block_with(events_of(rows, times=float, kinds=np.uint8)), since=10)
    sums = after.sums(after.known, np.array([[3, 2], [1, 2]]), False, np.array([0, 2, 1]))
    assert sums["ndcg"] == Moments(1, pytest.approx(1 / np.log2(3)), pytest.approx(1 / np.log2(3) ** 2))
    assert (sums["best_sellers_ndcg"].total, sums["goal_events"].total) == (1, 2)
