"""The signals of a user's own dealings with a candidate: who takes what again, and when. See `OwnItems`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from novrec.arrays import Flags, Floats, Ints
from novrec.data.timeline import DAY
from novrec.data.trends import fade
from novrec.models.hybrid.scope import Scope
from novrec.models.hybrid.shortlist import Shortlist

VISIT_HALF_LIVES = {"few": 1.5, "dozen": 6.0, "many": 30.0}
DAY_HALF_LIVES = {"short": 0.5, "medium": 2.0, "long": 8.0}  # in horizons
NEVER = 5.0  # on the log scales of age below, beyond any real one


def own_signals(scope: Scope) -> dict[str, Callable[[Shortlist], Floats]]:
    if not scope.revisits:
        return {}
    plain = [is_own, own_goal_events, own_goal_count, users_share_of_repeats]
    plain += [visits_since_own_last, users_visits] * scope.ordered
    plain += [days_since_own_last, days_since_own_first, own_gap, overdue, overdue_for_most] * bool(scope.horizon)
    plain += [own_last_event_is_a_goal] * (scope.ordered and bool(scope.kinds))
    signals: dict[str, Callable[[Shortlist], Floats]] = {signal.__name__: signal for signal in plain}
    for span, visits in VISIT_HALF_LIVES.items() if scope.ordered else ():
        signals[f"own_share_of_{span}_visits"] = partial(own_share_of_visits, visits, False)
    for span, horizons in DAY_HALF_LIVES.items() if scope.horizon else ():
        signals[f"own_share_of_{span}_days"] = partial(own_share_of_visits, horizons * (scope.horizon or 0), True)
        signals[f"own_{span}_goals"] = partial(own_faded_goals, horizons)
    for kind, number in scope.numbers.items():
        signals[f"own_{kind}_events"] = partial(own_events_of_kind, number, np.inf)
        if scope.horizon:
            signals[f"own_recent_{kind}_events"] = partial(own_events_of_kind, number, scope.horizon / 2)
    return signals


def is_own(shortlist: Shortlist) -> Floats:
    """1 if the user has any positive event on it."""
    return shortlist.own(np.ones(len(shortlist.histories.own.starts)))


def own_goal_events(shortlist: Shortlist) -> Floats:
    """log(1 + the user's goal events on it)"""
    own = shortlist.histories.own
    return shortlist.own(np.log1p(own.summed(own.events.is_goal)))


def own_goal_count(shortlist: Shortlist) -> Floats:
    """log(1 + the sum of their counts), with the largest, such as litres of fuel, squashed again."""
    own = shortlist.histories.own
    return shortlist.own(np.arcsinh(np.log1p(own.summed(own.events.is_goal * own.counts))))


def own_share_of_visits(half_life: float, by_days: bool, shortlist: Shortlist) -> Floats:
    """log(1 + 100·the share of the user's visits that had it), where visits fade from their last one."""
    return shortlist.own(np.log1p(100 * shortlist.histories.own.share_of_visits(half_life, by_days)))


def own_faded_goals(horizons: float, shortlist: Shortlist) -> Floats:
    """log(1 + 5·the user's goal events on it), faded from now."""
    own, half_life = shortlist.histories.own, horizons * (shortlist.evidence.scope.horizon or 0)
    return shortlist.own(np.log1p(5 * own.goals_summed(fade(_days_since_visits(shortlist), half_life))))


def own_events_of_kind(number: int, half_life: float, shortlist: Shortlist) -> Floats:
    """log(1 + 3·the user's events of one kind on it), faded from now."""
    own = shortlist.histories.own
    weights = fade(_days_since_visits(shortlist), half_life)[own.visits.of_events] if half_life < np.inf else own.counts
    return shortlist.own(np.log1p(3 * own.summed(own.events.is_of_kind(number) * weights)))


def own_last_event_is_a_goal(shortlist: Shortlist) -> Floats:
    """1 if they last bought it, -1 if they last viewed or carted it, and 0 if they never met it."""
    own = shortlist.histories.own
    return shortlist.own(np.where(own.events.is_goal[own.ends], 1.0, -1.0))


def visits_since_own_last(shortlist: Shortlist) -> Floats:
    """log(1 + the user's visits since their last event on it)"""
    own = shortlist.histories.own
    return shortlist.own(np.log1p(own.visits.later[own.visits.of_events[own.ends]]), NEVER)


def days_since_own_last(shortlist: Shortlist) -> Floats:
    """log(0.02 + the horizons since their last visit that had it)"""
    return shortlist.own(_log_horizons(shortlist, _days_ago(shortlist, shortlist.histories.own.ends)), NEVER)


def days_since_own_first(shortlist: Shortlist) -> Floats:
    """log(0.02 + the horizons since their first visit that had it)"""
    return shortlist.own(_log_horizons(shortlist, _days_ago(shortlist, shortlist.histories.own.starts)), NEVER)


def own_gap(shortlist: Shortlist) -> Floats:
    """log(0.02 + the mean horizons between their visits that had it), where there are two or more."""
    gaps, repeated = _gaps(shortlist)
    return shortlist.own(np.where(repeated, _log_horizons(shortlist, gaps), NEVER), NEVER)


def overdue(shortlist: Shortlist) -> Floats:
    """log(the time since the last of those / that gap): above 0 it is due, and far above it was given up."""
    gaps, repeated = _gaps(shortlist)
    since = _days_ago(shortlist, shortlist.histories.own.ends)
    return shortlist.own(repeated * (_log_horizons(shortlist, since) - _log_horizons(shortlist, gaps)))


def overdue_for_most(shortlist: Shortlist) -> Floats:
    """The same by the gap of all its users, which is known even after one event."""
    own = shortlist.histories.own
    since, gaps = _days_ago(shortlist, own.ends), shortlist.evidence.usual_gaps[own.pair_items]
    return shortlist.own(_log_horizons(shortlist, since) - _log_horizons(shortlist, gaps))


def users_share_of_repeats(shortlist: Shortlist) -> Floats:
    """1 - the user's items / their events"""
    own = shortlist.histories.own
    return 1 - (np.bincount(own.pair_users, minlength=len(own.events)) / np.maximum(own.events.lengths, 1))[:, None]


def users_visits(shortlist: Shortlist) -> Floats:
    """log(the user's visits)"""
    return np.log(np.bincount(shortlist.histories.own.visits.owners))[:, None]


def _days_since_visits(shortlist: Shortlist) -> Floats:
    now = shortlist.evidence.scope.now
    assert now is not None
    return (np.maximum(now - shortlist.histories.own.visits.times, 0) / DAY).astype(np.float32)


def _days_ago(shortlist: Shortlist, events: Ints) -> Floats:
    return _days_since_visits(shortlist)[shortlist.histories.own.visits.of_events[events]]


def _gaps(shortlist: Shortlist) -> tuple[Floats, Flags]:
    own = shortlist.histories.own
    repeats, days = own.ends - own.starts, _days_ago(shortlist, own.starts) - _days_ago(shortlist, own.ends)
    return np.abs(days) / np.maximum(repeats, 1), repeats > 0


def _log_horizons(shortlist: Shortlist, days: Floats) -> Floats:
    return np.minimum(np.log(0.02 + shortlist.evidence.scope.in_horizons(days)), NEVER - 1)
