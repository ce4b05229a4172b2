"""The hybrid's two stages for one block: as a scorer, and as the source of the examples that fit the blend."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from novrec.arrays import Flags, Floats, Ints
from novrec.data.block import UserBlock
from novrec.models.hybrid.evidence import Case, Evidence
from novrec.models.hybrid.network import Network
from novrec.models.softmax import SHORTLIST, Examples, shortlist_examples
from novrec.ranking.scores import Scorer, Scores

LOG_RANGE = 80  # float32 ends a little beyond e^±80
_EMPTY = -1e4  # the log-odds of an empty place: finite, so that a row of them gives no NaN


def blended(case: Case, network: Network) -> Scores:
    """Scores whose `refine` gives each item's chance of being the user's next like, among their first shortlist.

    Chances, unlike log-odds, add up to expected hits. So a novelty shift spends the places that matter least.
    """
    levels: list[Floats] = []

    def refine(items: Ints) -> Floats:
        signals, new, filled = case.signals(items, network.names), case.evidence.new[items], items >= 0
        blend, translation = network(signals), signals[..., network.names.index("translation")]
        if not levels:  # later shortlists keep the first one's scale, so that ranking can merge them
            levels.extend(levels_of(blend, translation, new, filled))
        log_chances = np.where(new, translation - levels[1], blend - levels[0])
        return np.exp(log_chances.clip(-LOG_RANGE, LOG_RANGE))

    return Scores(case.first_stage(), refine, case.because, SHORTLIST)


def levels_of(blend: Floats, translation: Floats, new: Flags, filled: Flags) -> tuple[Floats, Floats]:
    """What to take from each user's blended and translation scores to make them log-chances.

    Validation rows say little of items without likes. So those get the chances that the translation model gives them,
    and the blend shares out the rest.
    """
    known, everything = filled & ~new, _log_total(translation, filled)
    return _log_total(blend, known) - _log_total(translation, known) + everything, everything


def _log_total(log_odds: Floats, among: Flags) -> Floats:
    log_odds = np.where(among, log_odds, _EMPTY)
    top = log_odds.max(axis=1, keepdims=True)
    return top + np.log(np.exp(log_odds - top).sum(axis=1, keepdims=True))


def hybrid_scorer(block: UserBlock, evidence: Evidence, network: Network) -> Scorer:
    return lambda users: blended(Case(evidence, users, block.likes.take(users)), network)


def blend_examples(block: UserBlock, evidence: Evidence, names: list[str]) -> list[Examples]:
    """The tuning users' shortlists, of items that have likes."""
    barred = np.where(evidence.new, -np.inf, 0).astype(np.float32)

    def describe(users: Ints) -> tuple[Floats, Callable[[Ints], Floats]]:
        case = Case(evidence, users, block.likes.take(users))
        tile = case.first_stage()
        tile += barred
        return tile, lambda items: case.signals(items, names)

    return shortlist_examples(block, describe, len(evidence.new))
