"""Fitting the blend: executors describe the validation users' shortlists, and the driver fits networks to them."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from novrec.arrays import Floats, Ints
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.hashing import uniform
from novrec.data.validation import FITTING_SHARE, fitting_users, reporting_users
from novrec.models.hybrid.candidates import by_taste, shortlist_length, shortlists, taste_places
from novrec.models.hybrid.components import Components
from novrec.models.hybrid.evidence import Evidence, Histories
from novrec.models.hybrid.hedge import hedged
from novrec.models.hybrid.network import CAUTIOUS, QUICK, THOROUGH, Network, fit_network, shares_of
from novrec.models.hybrid.scope import MANY_USERS, revisits
from novrec.models.hybrid.scoring import floats_a_user
from novrec.models.hybrid.signals import IDLE_BESIDE_HABITS, Signals, signal_names
from novrec.models.softmax import Examples, shortlist_examples
from novrec.progress import step
from novrec.ranking.eligibility import Eligibility

# The blend that fitting starts from, and that stands where validation likes are too few to fit one.
PRIOR = {"neighbours": 0.5, "bpr": 0.2, "translation": 0.3, "best_sellers": 0.5, "own_goal_events": 2.0, "is_own": 1.0}
MOST_EXAMPLE_VALUES = 150_000_000  # 300 MB on the driver
FEW_EXAMPLES = 3000
AMPLE_USERS = 8000  # with fewer measurable ones, the final network also learns from those who gave the run's figures

_SALT = 401


@step("Fitting the blend")
def fitted_blends(
    components: Components, data: Dataset, seed: int
) -> tuple[dict[bool, Network], dict[str, Any], Network | None]:
    """The networks by whether lists may have repeats, facts about the main one, and that one for the final pass."""
    has_few, repeats = data.counts.measurable < AMPLE_USERS, data.repeats
    prior, fitting, reporting = _examples(components, data, repeats, has_few)
    tasks = [(prior, fitting)]
    tasks += [_examples(components, data, not repeats, False)[:2]] if data.mixed else []
    tasks += [(prior, fitting + reporting)] if reporting else []

    def fitted(prior: dict[str, float], examples: list[Examples]) -> Network:
        if data.holdout and data.holdout.cut:
            return hedged(fit_network(examples, prior, seed, CAUTIOUS), examples)
        if sum(map(len, examples)) < FEW_EXAMPLES:
            return fit_network(examples, prior, seed, CAUTIOUS)
        return fit_network(examples, prior, seed, QUICK if data.counts.users_with_likes > MANY_USERS else THOROUGH)

    with threadpool_limits(1), ThreadPoolExecutor() as pool:
        networks = list(pool.map(fitted, *zip(*tasks, strict=True)))
    final = networks.pop() if reporting else None
    facts = {"users": sum(map(len, fitting)), "shares": shares_of(networks[0], fitting)}
    return dict(zip((repeats, not repeats), networks, strict=False)), facts, final


def _examples(
    components: Components, data: Dataset, repeats: bool, with_reporting: bool
) -> tuple[dict[str, float], list[Examples], list[Examples]]:
    """The signals with their prior weights, and the shortlists of the fitting users and of the reporting ones."""
    scope = components.scope.on(data).of_lists(repeats, revisits(data, repeats))
    names = signal_names(scope, components.translation.parts.names)
    names = [name for name in names if not (scope.habitual and name in IDLE_BESIDE_HABITS)]
    values = (1 if with_reporting else FITTING_SHARE) * data.counts.measurable * shortlist_length(scope) * len(names)
    share, width = MOST_EXAMPLE_VALUES / max(values, 1), floats_a_user(scope, names)
    next_counts_most = bool(data.holdout and data.holdout.split == "last")

    def of_block(block: UserBlock, factors: Floats, evidence: Evidence) -> list[list[Examples]]:
        block = block.measuring(uniform(block.keys, _SALT) < share).for_repeats(repeats)
        signals = Signals(evidence, names)

        def described(users: Ints, eligible: Eligibility) -> tuple[Ints, Callable[[Ints], Floats]]:
            """Only items that have likes. Half precision is ample, and halves what is sent."""
            histories, known = Histories(evidence, block, factors, users), eligible.within(evidence.known)
            items = shortlists(histories, scope, by_taste(histories), taste_places(scope), known)
            return items, lambda items: signals.at(histories, items).astype(np.float16, order="C")

        groups = fitting_users(block), reporting_users(block)[: None if with_reporting else 0]
        return [shortlist_examples(block, users, described, width, repeats, next_counts_most) for users in groups]

    fitting, reporting = zip(*components.evidence(data).map(lambda each: of_block(*each)).collect(), strict=True)
    return {name: PRIOR.get(name, 0.0) for name in names}, list(chain(*fitting)), list(chain(*reporting))
