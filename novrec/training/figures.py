"""The figures of each kind of list, as a run stores them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from novrec.config.lists import MAIN
from novrec.manifest import LIST_FACTS, ListFigures, Means
from novrec.metrics.measure import Measured
from novrec.training.rivals import NO_RULES, Figures

Facts = dict[str, Any]


def summary_of(
    figures: Mapping[str, Figures], dials: Mapping[str, Facts], shares: Mapping[str, float]
) -> tuple[Measured, Facts]:
    """From each list's figures and its dial's facts, by key. `shares` are those of the arms, by name."""
    return main_and_facts({key: _stored(each, dials[key]) for key, each in figures.items()}, shares)


def main_and_facts(lists: Mapping[str, ListFigures], shares: Mapping[str, float]) -> tuple[Measured, Facts]:
    """The main lists' figures, and a run's facts: `rivals`, `novelty` and `rules` of those, and `lists` for the others.

    With arms, the main figures are their means by share, for the metrics that are means over users.
    """
    if shares:
        arms = [lists[f"arms.{name}"] for name in shares]
        weights = [share / sum(shares.values()) for share in shares.values()]
        errors = _mixed([arm["errors"] for arm in arms], weights)
        popular = _mixed([arm["rivals"].get("popular", arm["metrics"]) for arm in arms], weights)
        means = _mixed([arm["metrics"] for arm in arms], weights)
        main: ListFigures = {
            "metrics": {name: value for name, value in means.items() if name in errors},
            "errors": errors,
            "measured_users": min(arm["measured_users"] for arm in arms),
            "rivals": {"popular": {name: popular[name] for name in errors}} if "ndcg" in errors else {},
        }
    else:
        main = lists[MAIN]
    facts: Facts = {name: value for name, value in main.items() if name in LIST_FACTS}
    facts |= {"lists": others} if (others := {key: each for key, each in lists.items() if key != MAIN}) else {}
    return Measured(main["metrics"], main["errors"], main["measured_users"]), facts


def novelty_weights(facts: Facts) -> dict[str, float]:
    """The weight that training settled on for each list that has novelty, by key."""
    lists = {MAIN: facts, **facts.get("lists", {})}
    return {key: each["novelty"]["weight"] for key, each in lists.items() if each.get("novelty")}


def _stored(figures: Figures, dial: Facts) -> ListFigures:
    own = figures.own
    rivals = {name: each.means for name, each in figures.rivals.items()}
    stored: ListFigures = {"metrics": own.means, "errors": own.errors, "measured_users": own.users, "rivals": rivals}
    if dial:
        stored["novelty"] = dial
    if without := rivals.get(NO_RULES.format(figures.kind), {}).get("ndcg"):
        stored["rules"] = {"ndcg_without": without, "accuracy_loss": 1 - own.means["ndcg"] / without}
    return stored


def _mixed(arms: Sequence[Means], weights: Sequence[float]) -> Means:
    shared = [name for name in arms[0] if all(name in arm for arm in arms)]
    return {name: sum(weight * arm[name] for arm, weight in zip(arms, weights, strict=True)) for name in shared}
