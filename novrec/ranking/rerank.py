"""The ways to trade score for novelty. Each takes a few users' candidates, and gives their lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from novrec.arrays import Flags, Floats, Ints
from novrec.data.genres import Genres
from novrec.ranking.candidates import Candidates, Revalue
from novrec.ranking.novelty import Shift, standardised
from novrec.ranking.policy import ListPolicy
from novrec.ranking.scores import Scored

RERANKED = 40  # the paper's number of candidates, for lists of 20


def shift(candidates: Candidates, policy: ListPolicy) -> Scored:
    """score + scale·novelty, where the model also favours novelty as it picks candidates from the whole catalogue."""
    usual, towards = _usual_and_shift(candidates, policy)
    pool = candidates.widened(usual, policy.size, towards)
    return candidates.best_from(pool, policy.size, policy.rules, shifted(candidates, policy))


def foresee_shifts(candidates: Candidates, policies: Sequence[ListPolicy]) -> None:
    """Have the model score the novel candidates of several policies together, as for each weight that a dial tries."""
    shifting = [each for each in policies if each.weight and each.method == "shift" and each.size <= Shift.SPREAD_OVER]
    if len(shifting) > 1:
        usual, shifts = zip(*(_usual_and_shift(candidates, each) for each in shifting), strict=True)
        candidates.foresee(usual[0], [(each.size, shift) for each, shift in zip(shifting, shifts, strict=True)])


def shifted(candidates: Candidates, policy: ListPolicy) -> Revalue:
    """What `shift` does to the scores of any items."""
    usual, towards = _usual_and_shift(candidates, policy)
    leading = usual.top(Shift.SPREAD_OVER)
    scales = towards.scales(leading.items, leading.scores)[:, None]
    return lambda scored: Scored(scored.items, scored.scores + scales * towards.novelties.at(scored.items))


def _usual_and_shift(candidates: Candidates, policy: ListPolicy) -> tuple[Scored, Shift]:
    """Both come from what `candidates` has cached."""
    usual = candidates.offered(max(policy.size, Shift.SPREAD_OVER))
    return usual, Shift.of(policy.weight, candidates.novelties(policy.measure))


def profile_distance(candidates: Candidates, policy: ListPolicy) -> Scored:
    """The PD reranker of the BPR-dist paper: the best few, sorted by (1 - λ)·score + λ·novelty."""
    pool = _best_few(candidates, policy)
    novelties = candidates.novelties(policy.measure).at(pool.items)
    traded = traded_off(pool.scores, novelties, pool.filled, policy.weight)
    return policy.rules.chosen(Scored(pool.items, traded), policy.size)


def marginal_relevance(candidates: Candidates, policy: ListPolicy) -> Scored:
    """MMR: the best few, picked one by one for score and for distance from those picked so far."""
    pool = _best_few(candidates, policy)
    picks = pool.items.shape[1] if policy.rules.new_places else policy.size  # a new item may be the last to be picked
    order = mmr(pool.items, pool.scores, policy.genres, policy.weight, picks)
    return policy.rules.chosen(Scored(pool.items, order), policy.size)


RERANKERS: dict[str, Callable[[Candidates, ListPolicy], Scored]] = {
    "shift": shift,
    "pd": profile_distance,
    "mmr": marginal_relevance,
}
"""By `novelty.method`."""


def _best_few(candidates: Candidates, policy: ListPolicy) -> Scored:
    return candidates.best(max(RERANKED, 2 * policy.size), policy.rules)


def traded_off(scores: Floats, novelties: Floats, among: Flags, weight: float) -> Floats:
    """(1 - λ)·score + λ·novelty, each standardised over the flagged candidates."""
    blended = (1 - weight) * standardised(scores, among) + weight * standardised(novelties, among)
    return np.where(among, blended, -np.inf)


def mmr(items: Ints, scores: Floats, genres: Genres, weight: float, size: int) -> Floats:
    """Maximal marginal relevance: pick greedily, trading score for mean distance to the items picked so far.

    The result ranks the picks in order, as `size` for the first down to 1.
    """
    users, width = items.shape
    everyone, left = np.arange(users), items >= 0
    described = genres.described[items] & left
    vectors = _apart(genres.vectors[np.maximum(items, 0).ravel()], width)
    distances, compared = np.zeros(items.shape), np.zeros((users, 1))
    order = np.full(items.shape, -np.inf)
    for rank in range(min(size, width)):
        picks = traded_off(scores, distances / np.maximum(compared, 1), left, weight).argmax(axis=1)
        order[everyone, picks] = np.where(left[everyone, picks], size - rank, order[everyone, picks])
        left[everyone, picks] = False
        cosines = (vectors @ vectors[everyone * width + picks].sum(axis=0)).reshape(items.shape)
        counts = described[everyone, picks][:, None]
        distances += (1 - cosines) * described * counts
        compared += counts
    return order


def _apart(vectors: sparse.csr_array, width: int) -> sparse.csr_array:
    """Each user's `width` rows in columns of their own, so that one product serves all users."""
    users = np.repeat(np.arange(vectors.shape[0]) // width, np.diff(vectors.indptr))
    distinct, columns = np.unique(users * vectors.shape[1] + vectors.indices, return_inverse=True)
    return sparse.csr_array((vectors.data, columns, vectors.indptr), shape=(vectors.shape[0], len(distinct)))
