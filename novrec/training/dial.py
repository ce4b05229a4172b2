"""The novelty dial: finding the weight that meets a user's aim on validation likes, and what it costs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from novrec.arrays import Floats, Ints
from novrec.config.lists import NoveltySettings
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.hashing import uniform
from novrec.data.validation import fitting_users, reporting_users
from novrec.errors import InputError
from novrec.metrics.measure import Measured, measure_many
from novrec.models.base import Model
from novrec.progress import log, step
from novrec.ranking.policy import ListPolicy
from novrec.ranking.rank import ranked_many

WEIGHTS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
FINER_WEIGHTS = 5  # tried between the two of those that bracket the aim
USERS = 12_000  # of both groups together
CAUTION = 1.0  # standard errors to spare, since a limit on the loss must hold on the days to come
EPD_TOLERANCE = 0.01
_SALT = 301


def dial(
    model: Model, data: Dataset, policy: ListPolicy, novelty: NoveltySettings | None
) -> tuple[ListPolicy, dict[str, Any]]:
    """The policy with its weight set, and what it cost. `data` has the validation likes held out.

    A loss is measured on the reporting users. A blend has learned the likes of the others, and scores them too high for
    novelty to push out: they showed under half of the true loss. EPD needs no likes, so it uses the larger group,
    and the blend that will be published.
    """
    if novelty is None:
        return policy, {}
    share, repeats = USERS / max(data.counts.measurable, 1), policy.repeats

    def measured(weights: Sequence[float], model: Model, group: Callable[[UserBlock], Ints]) -> dict[float, Measured]:
        def sample(block: UserBlock) -> Ints:
            users = group(block)
            return users[uniform(block.keys[users], _SALT) < share]

        weights = sorted({0.0, *weights})  # a loss is measured against the first
        scorers = model.scorers(data).map(lambda pair: (pair[0].for_repeats(repeats), pair[1]))
        lists = ranked_many(scorers, [policy.weighted(weight) for weight in weights], sample)
        return dict(zip(weights, measure_many(lists, data), strict=True))

    with step("Setting the novelty dial"):
        weight, tried = novelty.weight, {}
        if weight is None:
            judged = (
                (model, reporting_users) if novelty.target_epd is None else (model.with_final_choices(), fitting_users)
            )
            tried = measured(WEIGHTS, *judged)
            _check_reachable(tried, novelty)
            low, high = _bracket(tried, novelty)
            tried |= measured(np.linspace(low, high, FINER_WEIGHTS + 2)[1:-1].tolist(), *judged) if low < high else {}
            weight = _weight(tried, novelty)
        reported = measured([weight], model, reporting_users) if novelty.max_accuracy_loss is None else tried
    facts: dict[str, Any] = {"method": policy.method, "measure": policy.measure, "weight": weight}
    if reported[0.0].users:
        curve = [{"weight": each, **point.means} for each, point in sorted((tried or reported).items())]
        facts |= _cost(reported, weight) | {"curve": curve}
        log.info("Novelty weight %.3f costs %.1f%% of validation nDCG", weight, 100 * facts["accuracy_loss"])
    return policy.weighted(weight), facts


def _curve(tried: dict[float, Measured], metric: str) -> tuple[Floats, Floats]:
    weights = sorted(tried)
    return np.array(weights), np.array([tried[weight].means[metric] for weight in weights])


def _overshoot(tried: dict[float, Measured], novelty: NoveltySettings) -> tuple[Floats, Floats]:
    """How far past the aim each weight goes. The aim is where this first rises above 0."""
    if novelty.target_epd is not None:
        weights, epd = _curve(tried, "epd")
        return weights, epd - novelty.target_epd
    weights, lost = _curve(tried, "ndcg_lost")
    errors = np.array([tried[weight].errors["ndcg_lost"] for weight in weights])
    return weights, lost + CAUTION * errors - (novelty.max_accuracy_loss or 0) * tried[0.0].means["ndcg"]


def _bracket(tried: dict[float, Measured], novelty: NoveltySettings) -> tuple[float, float]:
    weights, overshoot = _overshoot(tried, novelty)
    past = np.flatnonzero(overshoot > 0)
    return (weights[max(past[0] - 1, 0)], weights[past[0]]) if len(past) else (weights[-1], weights[-1])


def _weight(tried: dict[float, Measured], novelty: NoveltySettings) -> float:
    weights, overshoot = _overshoot(tried, novelty)
    low, high = _bracket(tried, novelty)
    if novelty.target_epd is None or low == high:
        return round(float(low), 4)  # a loss is a limit, so only a weight that was seen to keep it will do
    return round(float(np.interp(0, overshoot[np.isin(weights, [low, high])], [low, high])), 4)


def _check_reachable(tried: dict[float, Measured], novelty: NoveltySettings) -> None:
    if not tried[0.0].users or (novelty.target_epd is None and not tried[0.0].means["ndcg"]):
        raise InputError("The log has too few likes to find a novelty weight on validation likes.\nSet novelty.weight.")
    if novelty.target_epd is not None:
        _, epd = _curve(tried, "epd")
        if not epd[0] - EPD_TOLERANCE <= novelty.target_epd <= epd.max() + EPD_TOLERANCE:
            raise InputError(
                f"novelty.target_epd = {novelty.target_epd:g} cannot be reached: with this model and "
                f'method = "{novelty.method}", EPD goes from {epd[0]:.3f} to {epd.max():.3f}.\n'
                "Choose a target in that range."
            )


def _cost(tried: dict[float, Measured], weight: float) -> dict[str, float]:
    cost = {}
    for metric in tried[0.0].means.keys() & {"ndcg", "epd", "efd"}:
        cost[f"{metric}_without"] = tried[0.0].means[metric]
        cost[metric] = float(np.interp(weight, *_curve(tried, metric)))
    return dict(sorted(cost.items())) | {
        "accuracy_loss": 1 - cost["ndcg"] / cost["ndcg_without"] if cost["ndcg_without"] else 0.0
    }
