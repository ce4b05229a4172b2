"""The one ranking step that serves every model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from pyspark import RDD

from novrec.arrays import Flags, Ints
from novrec.data.block import UserBlock
from novrec.kernels.sparse import REASONS
from novrec.kernels.top import tiles
from novrec.ranking.best_sellers import FRONT, sales_of
from novrec.ranking.candidates import Candidates
from novrec.ranking.policy import ListPolicy
from novrec.ranking.rerank import RERANKERS, foresee_shifts
from novrec.ranking.scores import Lists, NarrowScorer, Scored, Scorer
from novrec.ranking.search import ROOM


def served_users(block: UserBlock) -> Ints:
    return np.flatnonzero(block.served)


def ranked(
    scorers: RDD[tuple[UserBlock, Scorer]], policy: ListPolicy, users: Callable[[UserBlock], Ints] = served_users
) -> RDD[tuple[UserBlock, Lists]]:
    return ranked_many(scorers, [policy], users).mapValues(lambda lists: lists[0])


def ranked_many(
    scorers: RDD[tuple[UserBlock, Scorer]], variants: Sequence[ListPolicy], users: Callable[[UserBlock], Ints]
) -> RDD[tuple[UserBlock, list[Lists]]]:
    """A lone policy also gets reasons."""
    shared, explain = scorers.context.broadcast(variants), len(variants) == 1
    return scorers.map(lambda pair: (pair[0], rank_many(*pair, users(pair[0]), shared.value, explain)))


def rank(block: UserBlock, scorer: Scorer, users: Ints, policy: ListPolicy, explain: bool = False) -> Lists:
    return rank_many(block, scorer, users, [policy], explain)[0]


def rank_many(
    block: UserBlock, scorer: Scorer, users: Ints, policies: Sequence[ListPolicy], explain: bool = False
) -> list[Lists]:
    """The users' lists under each policy. Policies that choose from the same pool share one pass of scoring."""
    lists = [Lists.empty(users, each.size, falls_back(block, users, each)) for each in policies]
    sharing = defaultdict(list)
    for number, policy in enumerate(policies):
        sharing[policy.pool].append(number)

    def fill(numbers: list[int], rows: Ints, candidates: Candidates, by_model: bool) -> None:
        foresee_shifts(candidates, [policies[number] for number in numbers if by_model])
        for number in numbers:
            policy = policies[number]
            chosen = listed(candidates, policy, by_model)
            lists[number].items[rows], lists[number].scores[rows] = chosen.items, chosen.scores
            if explain and (reasons := candidates.scores.because(chosen.items)) is not None:
                if (because := lists[number].because) is None:
                    because = np.full((len(users), policy.size, REASONS), -1, np.int32)
                    lists[number] = replace(lists[number], because=because)
                because[rows] = reasons

    for numbers in sharing.values():
        first, fallback = policies[numbers[0]], lists[numbers[0]].fallback
        for by_model in (False, True):
            width = max(tile_width(scorer, policies[number], by_model) for number in numbers)
            for rows in tiles(np.flatnonzero(fallback != by_model), width):
                fill(numbers, rows, candidates_of(block, scorer, users[rows], first, by_model), by_model)
    return lists


def tile_width(scorer: Scorer, policy: ListPolicy, by_model: bool) -> int:
    """About how many floats each user takes, which decides how many are ranked at a time."""
    if not by_model:
        return FRONT
    novelties = policy.genres.groups.vectors.shape[0] if policy.weight and policy.measure == "genres" else 0
    return max(scorer.width if isinstance(scorer, NarrowScorer) else len(policy.rarity), novelties, ROOM * policy.size)


def falls_back(block: UserBlock, users: Ints, policy: ListPolicy) -> Flags:
    """Which users get the best sellers in place of the model's choice."""
    return (block.likes.lengths[users] == 0) | policy.best_sellers_only


def candidates_of(block: UserBlock, scorer: Scorer, users: Ints, policy: ListPolicy, by_model: bool) -> Candidates:
    scores = scorer(users) if by_model else sales_of(policy.best_sellers, block, users)
    return Candidates(block, users, scores, policy)


def listed(candidates: Candidates, policy: ListPolicy, by_model: bool) -> Scored:
    if by_model and policy.weight:
        return RERANKERS[policy.method](candidates, policy)
    return candidates.best(policy.size, policy.rules)
