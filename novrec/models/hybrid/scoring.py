"""The hybrid's two stages for one block: a shortlist for each user, and its scores."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from novrec.arrays import Flags, Floats, Ints
from novrec.data.block import UserBlock
from novrec.kernels.sparse import strongest_sources
from novrec.models.hybrid.candidates import SHORTLIST, by_taste, shortlist_length, shortlists, taste_places
from novrec.models.hybrid.evidence import FRONT, Evidence, Histories
from novrec.models.hybrid.network import Network
from novrec.models.hybrid.scope import Scope
from novrec.models.hybrid.signals import Signals
from novrec.ranking.eligibility import Eligibility
from novrec.ranking.novelty import Shift
from novrec.ranking.scores import SMALLEST_BOOST, NarrowScorer, Scorer, Scores

LOG_RANGE = 80  # float32 ends a little beyond e^±80
_EMPTY = -1e4  # the log-odds of an empty place: finite, so that a row of them gives no NaN


class Blend:
    """A network, with the signals that it reads for the users of one block."""

    def __init__(self, evidence: Evidence, network: Network, repeats: bool) -> None:
        self.network, self.signals = network, Signals(evidence, network.names)
        self.scope = evidence.scope.of_lists(repeats, revisits="is_own" in network.names)


class HybridScores(Scores):
    """An item's score is its share of the odds of the first items that are scored: about its chance to be liked next.

    Chances, unlike log-odds, add up to expected hits. So a novelty shift spends the places that matter least.
    """

    def __init__(self, histories: Histories, blends: Mapping[bool, Blend]) -> None:
        """`blends` is by whether lists may have repeats. The first serves where there is none for that."""
        self._histories, self._blends, self._blend = histories, blends, next(iter(blends.values()))
        self._shortlists: dict[int, Ints] = {}
        self._levels: tuple[Floats, Floats] | None = None
        self._boosts: Floats | None = None
        self._taste = by_taste(histories)

    def candidates(self, count: int, eligible: Eligibility) -> Ints:
        self._blend = self._blends.get(eligible.repeats, self._blend)
        count = taste_places(self._blend.scope) if count <= SHORTLIST else count
        if count not in self._shortlists:
            self._shortlists[count] = shortlists(self._histories, self._blend.scope, self._taste, count, eligible)
        return self._shortlists[count]

    def more_candidates(self, count: int, narrower: Eligibility) -> Ints:
        return self._taste.more_candidates(count, narrower)

    def boosted(self, boosts: Floats) -> HybridScores:
        self._boosts, self._taste = boosts, self._taste.boosted(boosts)
        return self

    def novel_candidates(self, count: int, eligible: Eligibility, shift: Shift) -> Ints:
        return self._taste.novel_candidates(max(count, SHORTLIST), eligible, shift)

    def score(self, items: Ints) -> Floats:
        network, new = self._blend.network, self._histories.evidence.new[items]
        wanting = np.flatnonzero((items >= 0).any(axis=1))  # often few, when a rule has left some places open
        signals = self._blend.signals.at(self._histories.take(wanting), items[wanting])
        blend, translation = np.zeros((2, *items.shape), np.float32)
        blend[wanting], translation[wanting] = network(signals), signals[..., network.names.index("translation")]
        if self._levels is None:  # later items keep the first ones' scale, so that ranking can merge them
            self._levels = levels_of(blend, translation, new, items >= 0)
        log_chances = np.where(new, translation - self._levels[1], blend - self._levels[0])
        if self._boosts is not None:
            log_chances += np.log(np.maximum(self._boosts[items], np.float32(SMALLEST_BOOST)))
        return np.exp(log_chances.clip(-LOG_RANGE, LOG_RANGE))

    def because(self, items: Ints) -> Ints:
        """The likes with the most weight on each item, or else those that translate to it best.

        For an item that the user already knows, the first reason is that item itself.
        """
        histories, evidence = self._histories, self._histories.evidence
        weighted = histories.recent if evidence.scope.ordered else histories.whole
        sources = strongest_sources(weighted, evidence.links["reverse_neighbours"], items)
        unlinked = np.where(sources[..., 0] < 0, items, -1)
        by_content = evidence.translator.because(histories.latest, unlinked, evidence.field_weights.T[unlinked])
        reasons = np.where(unlinked[..., None] < 0, sources, by_content)
        if not self._blend.scope.revisits:
            return reasons
        others = np.where(reasons == items[..., None], -1, reasons)[..., :-1]
        return np.where(histories.own.pairs_at(items)[..., None] >= 0, np.dstack([items, others]), reasons)


def levels_of(blend: Floats, translation: Floats, new: Flags, filled: Flags) -> tuple[Floats, Floats]:
    """What to take from each user's blended and translation scores to make them log-chances.

    Validation likes say little of items without likes. So those get the chances that the translation model gives them,
    and the blend shares out the rest.
    """
    known, everything = filled & ~new, _log_total(translation, filled)
    return _log_total(blend, known) - _log_total(translation, known) + everything, everything


def _log_total(log_odds: Floats, among: Flags) -> Floats:
    log_odds = np.where(among, log_odds, _EMPTY)
    top = log_odds.max(axis=1, keepdims=True)
    return top + np.log(np.exp(log_odds - top).sum(axis=1, keepdims=True))


def hybrid_scorer(block: UserBlock, factors: Floats, evidence: Evidence, networks: Mapping[bool, Network]) -> Scorer:
    blends = {repeats: Blend(evidence, network, repeats) for repeats, network in networks.items()}
    width = max(floats_a_user(each.scope, each.network.names) for each in blends.values())
    return NarrowScorer(lambda users: HybridScores(Histories(evidence, block, factors, users), blends), width)


def floats_a_user(scope: Scope, names: list[str]) -> int:
    """The floats that a user takes: a row of the front, and their shortlist's signals."""
    return FRONT + shortlist_length(scope) * len(names)
