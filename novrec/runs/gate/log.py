"""The gate's checks of the log. They need no model, so they come first, in `run` and `recommend` alike."""

from __future__ import annotations

import math
from collections.abc import Iterator
from statistics import median_low

from novrec.config.publishing import GateSettings
from novrec.inputs.problems import OUTSIDE_WINDOW
from novrec.manifest import Check, Manifest
from novrec.runs.folders import changed_settings, night_of
from novrec.runs.gate.checks import Baseline, Estimate, Watched, counted, failed, not_made, passed

# Paths and queries are left out on purpose: a mistake in them is what the gate is there to catch.
WINDOW = ("interactions.window_days",)
WHAT_IS_A_LIKE = ("interactions.rating", "interactions.min_rating", "interactions.goal")

FEWEST_SAMPLED_USERS = 10  # with fewer, two erasures would pass the default limit
FEWEST_LIKES_TO_RISE_FROM = 1000  # a smaller log is a launch or a trial, and may grow by any factor
UNKNOWN_TURNOVER = 0.25  # a night's loss in an untimed log of four days. It is assumed until a log has shown its own
REPLAYED_SHARE = 0.01  # stray dates can put fewer of the rows in the future


def _share_of_items(part: str, whole: str, manifest: Manifest) -> Estimate | None:
    if not manifest["config"]["items"]:
        return None
    items, share = manifest["profile"][whole], manifest["profile"][part] / manifest["profile"][whole]
    return share, math.sqrt(share * (1 - share) / items)


def _distinct_rows(manifest: Manifest) -> Estimate:
    """Repeats are left out, so that an export that doubles its rows is not missed once it is fixed."""
    return counted(manifest["profile"]["rows"] - manifest["profile"]["repeated_rows"])


TOTALS = (
    Watched("Input rows", "max_rows_drop", _distinct_rows, WINDOW),
    Watched("Distinct likes", "max_rows_drop", lambda run: counted(run["profile"]["likes"]), WINDOW + WHAT_IS_A_LIKE),
)
WHOLE_LOG = Watched(
    "Rows in and before the window",
    "max_rows_drop",
    lambda run: counted(run["profile"]["rows"] + run["profile"].get("rows_before_the_window", 0)),
    alike=(),
    ages=False,
)
DESCRIBED = Watched(
    "The share of logged items in the items table",
    "max_described_drop",
    lambda run: _share_of_items("items_logged_and_described", "items_logged", run),
    alike=(),
    ages=False,
    style=".0%",
)
WITH_GENRES = Watched(
    "The share of items with genres",
    "max_described_drop",
    lambda run: _share_of_items("items_with_genres", "items", run),
    alike=("items.genres",),
    ages=False,
    style=".0%",
)


def log_checks(tonight: Manifest, baseline: Baseline, settings: GateSettings) -> Iterator[Check]:
    if tonight["command"] == "recommend":
        yield _not_refused(tonight, baseline)
    if not baseline.published:
        yield not_made("The log", "no earlier run is published")
        return
    yield _histories(tonight, baseline, settings)
    items = tonight["config"]["items"]
    of_items = [] if not items else [DESCRIBED, WITH_GENRES] if items["genres"] else [DESCRIBED]
    for watched in (*TOTALS, *of_items):
        yield watched.check(tonight, baseline, settings)
    if changed_settings(baseline.published[0]["config"], tonight["config"], WINDOW):
        yield WHOLE_LOG.check(tonight, baseline, settings)
    yield _rise(tonight, baseline.published[0], settings)
    if settings.require_fresh_log and tonight["as_of"]:
        yield _freshness(tonight, baseline)


def _histories(tonight: Manifest, baseline: Baseline, settings: GateSettings) -> Check:
    """Yesterday must still be there. Totals cannot tell when ids are permuted, re-keyed or swapped."""
    name, history = "Users' histories", tonight["history"]
    if history is None:
        return not_made(name, f"run {baseline.published[0]['run_id']} has no readable sample of them")
    if history["users"] < FEWEST_SAMPLED_USERS:
        return not_made(name, f"only {history['users']} sampled users have likes that the log should still hold")
    turnover = _usual_loss(baseline, settings, default=0 if history["timed"] else UNKNOWN_TURNOVER) * history["nights"]
    if turnover + settings.max_history_loss >= 1 > settings.max_history_loss:
        return not_made(name, f"this log usually replaces its likes within {history['nights']} night(s)")
    found = f"{history['lost']:.0%} of the sampled likes of run {history['since_run']} are gone from the log"
    if history["lost"] <= turnover + settings.max_history_loss:
        return passed(name, f"{found}.")
    return failed(
        name,
        f"{found}: ids may have changed, or rows are missing. gate.max_history_loss allows "
        f"{settings.max_history_loss:.0%}, beyond a usual {turnover:.0%}.",
    )


def _usual_loss(baseline: Baseline, settings: GateSettings, default: float) -> float:
    """The share of its likes that this log loses in a night. It takes two runs, so one forced night sets no norm."""
    losses = [each["lost"] / each["nights"] for each in baseline.histories(settings)]
    return median_low(losses) if len(losses) >= 2 else default


def _rise(tonight: Manifest, last: Manifest, settings: GateSettings) -> Check:
    """Against the last run alone, since a median lags behind a log that grows fast."""
    name = "The log's growth"
    if changed := changed_settings(last["config"], tonight["config"], WINDOW + WHAT_IS_A_LIKE):
        return not_made(name, f"{', '.join(changed)} changed since run {last['run_id']}")
    if last["profile"]["likes"] < FEWEST_LIKES_TO_RISE_FROM:
        return not_made(name, f"run {last['run_id']} had fewer than {FEWEST_LIKES_TO_RISE_FROM:,} likes")
    nouns = {"rows": "rows", "likes": "likes", "users_with_likes": "users with likes"}
    key = max(nouns, key=lambda key: tonight["profile"][key] / last["profile"][key])
    now, then = tonight["profile"][key], last["profile"][key]
    found = f"The log has {now:,} {nouns[key]}, where run {last['run_id']} had {then:,}"
    if now / then - 1 <= settings.max_rise * nights_between(last, tonight):
        return passed(name, f"{found}.")
    return failed(name, f"{found}: {now / then - 1:.0%} more; gate.max_rise allows {settings.max_rise:.0%} a night.")


def _freshness(tonight: Manifest, baseline: Baseline) -> Check:
    name, as_of = "The log's freshness", tonight["as_of"] or ""
    before = next((run for run in baseline.published if run["as_of"] and run["as_of"] < as_of), None)
    if before is None:
        return not_made(name, "no published run has an earlier --as-of")
    later = tonight["skipped"].get("interactions", {}).get(OUTSIDE_WINDOW, {"rows": 0})["rows"]
    if later > REPLAYED_SHARE * tonight["profile"]["rows"]:
        return passed(name, f"The log goes on for {later:,} rows after {as_of}.")
    now, then = tonight["log"], before["log"]
    moved = f"--as-of moved from {before['as_of']} to {as_of}"
    if now["latest_event"] and then["latest_event"] and now["latest_event"] <= then["latest_event"]:
        return failed(name, f"{moved}, but the log has no event after {then['latest_event']}.")
    if now["fingerprint"] == then["fingerprint"]:
        return failed(name, f"{moved}, but the log is the same as in run {before['run_id']}.")
    return passed(name, f"{moved}, and the log with it.")


def _not_refused(tonight: Manifest, baseline: Baseline) -> Check:
    """`recommend` cannot measure accuracy, so it defers to a run that did, on the same log."""
    name = "Earlier refusals"
    if not any(run["log"] == tonight["log"] for run in baseline.published):
        for run in baseline.refused:
            if run["command"] == "run" and run["log"] == tonight["log"]:
                return failed(name, f"The gate refused run {run['run_id']}, which read this same log.")
    return passed(name, "No refused run read this log.")


def nights_between(earlier: Manifest, later: Manifest) -> int:
    return max((night_of(later) - night_of(earlier)).days, 1)
