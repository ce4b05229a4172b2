"""The gate's checks of the written lists, and of the model's accuracy."""

from __future__ import annotations

import math
from collections.abc import Iterator
from datetime import date
from statistics import median
from typing import NamedTuple

from novrec.config.publishing import GateSettings
from novrec.manifest import Check, Counts, Manifest
from novrec.runs.folders import changed_settings, night_of
from novrec.runs.gate.checks import STANDARD_ERRORS, Baseline, Watched, counted, failed, fall, not_made, passed
from novrec.runs.gate.log import WHAT_IS_A_LIKE, WINDOW, nights_between

FEWEST_MEASURED_USERS = 30  # below this, the standard error of nDCG is itself mostly noise
SIMILAR_DAYS = 1.5  # as a ratio. On a generated shop, nDCG halved between half a day's validation and a quarter's
# Between measurements that have no day in common. A generated shop whose items launch in bursts had about twice this.
LUCK_OF_DAYS = 0.15
TIMES_CHANCE = 2  # a random list's nDCG is at most about its size over the catalogue's
NEAR_TIE = 0.05  # where tastes are faint, a sound model ends about level with the popular list
LEAST_SHARED_TASTE = 1.1  # nine public logs had 1.18 to 15, and at most 1.06 once shuffled

# Training settings are left out on purpose: a mistake in them is what the gate is there to catch.
_AIM = (
    *(*WINDOW, *WHAT_IS_A_LIKE, "model.kind", "novelty", "arms"),
    *(f"lists.{key}" for key in ("exclude_seen", "only_seen", "cap", "boost", "new_items")),
)
USERS = Watched("Users served", "max_users_drop", lambda run: counted(run["counts"]["users_served"]), WINDOW)
COVERAGE = Watched(
    "Coverage (items listed)",
    "max_coverage_drop",
    lambda run: counted(run["counts"]["items_listed"]),
    (*_AIM, "lists.size"),
)


class Accuracy(NamedTuple):
    ndcg: float
    error: float
    popular: float  # the nDCG of the popular list on the same rows
    split: str | None  # how those rows were chosen
    days: float  # how far they reach past a cut in time, or 0
    night: date

    def luck_against(self, other: Accuracy) -> float:
        """The standard error, as a share, that comes of measuring on other days: all users share their launches."""
        apart = max((self.night - other.night).days, 1)
        return LUCK_OF_DAYS * math.sqrt(min(apart / self.days, 1)) if self.days else 0.0

    def is_comparable(self, other: Accuracy) -> bool:
        shorter, longer = sorted([self.days, other.days])
        return self.split == other.split and longer <= SIMILAR_DAYS * shorter


def list_checks(tonight: Manifest, baseline: Baseline, settings: GateSettings) -> Iterator[Check]:
    yield _whole(tonight["counts"])
    is_personal = tonight["model"] != "popular"
    if is_personal and tonight["command"] == "run":
        yield _accuracy(tonight, baseline, settings) if baseline.published else _first_accuracy(tonight)
    if not baseline.published:
        return
    yield USERS.check(tonight, baseline, settings)
    yield COVERAGE.check(tonight, baseline, settings)
    if is_personal:
        yield _fallbacks(tonight, baseline, settings)
        yield _overlap(tonight, baseline, settings)


def _whole(counts: Counts) -> Check:
    name, rows = "Whole lists", counts["list_rows"] + sum(counts.get("placement_rows", {}).values())
    if rows != counts["ranked_rows"]:
        return failed(
            name,
            f"{counts['ranked_rows']:,} rows were written, but {rows:,} read back. "
            "On a cluster, output.path must be storage that every node shares.",
        )
    if not counts["list_rows"]:
        return failed(name, "No user got a list.")
    if counts["broken_rows"]:
        return failed(name, f"{counts['broken_rows']:,} rows of the lists lack an id, a rank or a finite score.")
    return passed(name, f"All {rows:,} rows read back.")


def _measured(run: Manifest) -> Accuracy | None:
    if run["command"] == "recommend" or run["measured_users"] < FEWEST_MEASURED_USERS:
        return None
    facts = run["facts"]
    popular = facts["rivals"].get("popular", run["metrics"])["ndcg"]
    plan = facts.get("validation", {})
    rows = plan.get("split"), plan.get("days") or 0, night_of(run)
    return Accuracy(run["metrics"]["ndcg"], run["errors"]["ndcg"], popular, *rows)


def _accuracy(tonight: Manifest, baseline: Baseline, settings: GateSettings) -> Check:
    """nDCG must have fallen both in itself and beside the popular list's.

    Days that are hard to predict lower both figures, and a holiday lifts the popular list. Bad training does neither.
    The ratio also carries over a change of `lists.size`.
    """
    name, now = "Validation nDCG", _measured(tonight)
    if now is None:
        return not_made(name, f"fewer than {FEWEST_MEASURED_USERS} users measure it")
    earlier = baseline.figures(tonight, _measured, (*_AIM, "interactions.time"))
    if not (recent := [then for then in earlier if now.is_comparable(then)][: settings.recent_runs]):
        return not_made(name, "no published run measured it under the same settings, split and days")
    usual = median(then.ndcg for then in recent)
    if ratios := [then.ndcg / then.popular for then in recent if then.popular]:
        usual = min(usual, median(ratios) * now.popular)
    luck = usual * median(map(now.luck_against, recent))
    error = math.hypot(now.error, median(then.error for then in recent), luck)
    return fall(name, now.ndcg, usual, error, "max_accuracy_drop", settings, ".3g")


def _first_accuracy(tonight: Manifest) -> Check:
    """With no earlier run, the popular list is the only yardstick.

    A shuffled log puts a model only a little behind it, which it can also be on a sound log. So the log must look
    shuffled too. Where tastes are faint, other kinds can be far behind on a sound one.
    Accuracy that was spent on novelty is no fault.
    """
    name, now = "Validation nDCG", _measured(tonight)
    if now is None:
        return not_made(name, f"fewer than {FEWEST_MEASURED_USERS} users measure it")
    if tonight["model"] != "hybrid":
        return not_made(
            name, "no earlier run is published, and only the default model is sure to match the best sellers"
        )
    ndcg = tonight["facts"]["rivals"].get(f"{tonight['model']}, no novelty", tonight["metrics"])["ndcg"]
    found = f"{ndcg:.3g}, where the popular list has {now.popular:.3g}"
    if now.popular < TIMES_CHANCE * tonight["config"]["lists"]["size"] / tonight["profile"]["items"]:
        return not_made(name, "no earlier run is published, and the popular list is little better than chance")
    if ndcg > now.popular + STANDARD_ERRORS * now.error or tonight["shared_taste"] >= LEAST_SHARED_TASTE:
        return passed(name, f"{found}.")
    found += ", and users share no more taste than if the log's ids were shuffled"
    if ndcg >= (1 - NEAR_TIE) * now.popular:  # the lists are as good as best sellers, and the log may have no more
        return not_made(name, f"it is {found}")
    return failed(name, f"{name} is {found}.")


def _fallback_share(run: Manifest) -> float | None:
    counts = run["counts"]
    return counts["users_with_fallback"] / max(counts["users_served"], 1) if "users_with_fallback" in counts else None


def _fallbacks(tonight: Manifest, baseline: Baseline, settings: GateSettings) -> Check:
    name, share = "The share of fallbacks", _fallback_share(tonight) or 0
    earlier = baseline.figures(tonight, _fallback_share, (*WINDOW, *WHAT_IS_A_LIKE, "users.id", "model.kind", "arms"))
    if not (recent := list(earlier)[: settings.recent_runs]):
        return not_made(name, "no published run has it under the same settings")
    usual, error = max(median(recent), recent[0]), 0.5 / math.sqrt(max(tonight["counts"]["users_served"], 1))
    found = f"{share:.0%} of the users get the popular list for want of a history, where recent runs had {usual:.0%}"
    if share - usual <= max(settings.max_fallback_rise, STANDARD_ERRORS * error):
        return passed(name, f"{found}.")
    return failed(name, f"{found}; gate.max_fallback_rise allows {100 * settings.max_fallback_rise:.0f} points more.")


def _overlap(tonight: Manifest, baseline: Baseline, settings: GateSettings) -> Check:
    """Lists may change as much as they usually do, or as much as the best sellers did."""
    name, change = "The share of listed items that stayed", tonight["change"]

    def is_warm(run: Manifest) -> bool:
        return "warm_start" in run and run["warm_start"]["used"]

    def stayed(run: Manifest) -> float | None:
        is_alike = run["command"] == tonight["command"] and is_warm(run) == is_warm(tonight)
        return 1 - run["change"] if is_alike and run["change"] is not None else None

    alike = ("seed", "interactions.window_days", "model", "novelty", "lists", "arms")
    recent = list(baseline.figures(tonight, stayed, alike))[: settings.recent_runs]
    last = baseline.published[0]
    if change is None or not recent or changed_settings(last["config"], tonight["config"], alike):
        return not_made(name, "no published run has it under the same settings")
    usual = min(median(recent), 1 - (tonight["popular_change"] or 0)) ** nights_between(last, tonight)
    error = math.sqrt(usual * (1 - usual) / max(tonight["counts"]["users_served"], 1))
    return fall(name, 1 - change, usual, error, "max_overlap_drop", settings, ".0%")
