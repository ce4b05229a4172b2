"""Each kind of list measured on the validation likes, beside the obvious lists and beside plainer forms of itself."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from novrec.config.evaluation import baseline_kinds
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.validation import reporting_users
from novrec.metrics.measure import Measured, measure_each
from novrec.models.base import Model, model_class
from novrec.progress import log, step
from novrec.ranking.merchandising import Merchandising
from novrec.ranking.policy import ListPolicy
from novrec.ranking.rank import rank, rank_many
from novrec.ranking.scores import Lists, Scorer

CLEARLY = 2  # standard errors
NO_NOVELTY, NO_RULES = "{}, no novelty", "{}, no rules"  # the names of a model's plainer forms


@dataclass(frozen=True)
class Figures:
    own: Measured
    rivals: dict[str, Measured]  # the baselines, and the model without novelty and without merchandising rules
    kind: str


@step("Measuring")
def measured_beside_rivals(model: Model, validation: Dataset, policies: Mapping[str, ListPolicy]) -> dict[str, Figures]:
    """By the policies' keys. Every arm is measured on all the reporting users, so that their figures compare."""
    kinds = {key: "popular" if each.best_sellers_only else model.settings.kind for key, each in policies.items()}
    forms = {(key, name): form for key, each in policies.items() for name, form in _forms(each, kinds[key]).items()}
    baselines = {
        (key, name): (model_class(name).scorer, replace(policy, weight=0, best_sellers_only=False))  # type: ignore[attr-defined]
        for key, policy in policies.items()
        for name in baseline_kinds(policy.repeats)
        if name != kinds[key]
    }
    shared = validation.context.broadcast((forms, baselines))

    def systems(block: UserBlock, scorer: Scorer) -> Iterator[tuple[UserBlock, dict[tuple[str, str], Lists]]]:
        forms, baselines = shared.value
        for repeats in {form.repeats for form in forms.values()}:
            seen_as = block.for_repeats(repeats)
            users, own = reporting_users(seen_as), {key: each for key, each in forms.items() if each.repeats == repeats}
            lists = dict(zip(own, rank_many(block, scorer, users, list(own.values())), strict=True))
            for key, (scorer_of, policy) in baselines.items():
                if policy.repeats == repeats:
                    lists[key] = rank(block, scorer_of(block, policy.best_sellers), users, policy)
            yield seen_as, lists

    measured = measure_each(model.scorers(validation).flatMap(lambda pair: systems(*pair)), validation)
    figures = {}
    for key, kind in kinds.items():
        rivals = {name: measured[of, name] for of, name in (*baselines, *forms) if of == key}
        figures[key] = Figures(rivals.pop(kind), rivals, kind)
        if not policies[key].best_sellers_only:
            _warn_if_behind(key, figures[key], baseline_kinds(policies[key].repeats))
    return figures


def _forms(policy: ListPolicy, kind: str) -> dict[str, ListPolicy]:
    forms = {kind: policy}
    if policy.weight:
        forms[NO_NOVELTY.format(kind)] = policy.weighted(0)
    if policy.rules:
        forms[NO_RULES.format(kind)] = replace(policy, rules=Merchandising())
    return forms


def _warn_if_behind(key: str, figures: Figures, baselines: tuple[str, ...]) -> None:
    """Accuracy that was spent on novelty is no fault."""
    kind, own = figures.kind, figures.rivals.get(NO_NOVELTY.format(figures.kind), figures.own)
    for name in baselines if own.users else ():
        rival = figures.rivals.get(name, own)
        ours, theirs = own.means["ndcg"], rival.means["ndcg"]
        if theirs - ours > CLEARLY * math.hypot(own.errors["ndcg"], rival.errors["ndcg"]):
            log.warning(
                "In [%s], %s is behind %s on validation likes: nDCG %.4f against %.4f", key, kind, name, ours, theirs
            )
