"""The first stage: cheap scores that can be searched. Each source adds its best few to a user's shortlist."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from novrec.arrays import Ints
from novrec.data.rows import offsets_of
from novrec.data.trends import fade
from novrec.models.hybrid.evidence import Histories
from novrec.models.hybrid.scope import Scope
from novrec.ranking.eligibility import Eligibility
from novrec.ranking.scores import Scored
from novrec.ranking.search import Search

SHORTLIST = 100  # five times the usual list. The time to score a shortlist grows with it
OWN_PLACES, OWN_HALF_LIFE = 80, 15.0  # in visits
NEIGHBOURS_WEIGHT, BPR_WEIGHT = 20.0, 0.5  # beside translation's 1
TASTE_WEIGHT = 2.0

Source = Callable[[Histories], Search]


def by_taste(histories: Histories) -> Search:
    """The first source: translation + 0.5·BPR + 20·neighbours, and with a clock the log of the item's rise."""
    evidence = histories.evidence
    search = evidence.mixture.search(evidence.indexes["taste"], histories.latest, rough=True)
    neighbours = NEIGHBOURS_WEIGHT * histories.whole, evidence.links["neighbours"]
    vectors = [*search.vectors, np.float32(BPR_WEIGHT) * histories.tastes]
    return replace(search, vectors=vectors, products=[*search.products, neighbours])


def by_recent_pairs(histories: Histories) -> Search:
    """(The faded likes' weights in the recent pairs + a little trend) · rise^0.3"""
    return _by_links(histories, "rising", histories.faded, "recent_neighbours")


def by_recent_shares(histories: Histories) -> Search:
    """What else the users of the latest likes have lately had."""
    return _by_links(histories, "sales", histories.latest, "recent_shares")


def by_uptake(histories: Histories) -> Search:
    """What the users of the faded likes have lately taken up."""
    return _by_links(histories, "sales", histories.faded, "uptake")


def by_trend_to_taste(histories: Histories) -> Search:
    """log(its share of the latest first likes) + 2·translation of the whole history, less translation's priors."""
    evidence, whole = histories.evidence, histories.whole.copy()
    lengths = np.diff(whole.indptr)
    whole.data *= np.repeat(TASTE_WEIGHT / np.sqrt(lengths), lengths)
    return evidence.mixture.search(evidence.indexes["trend"], whole, rough=True)


def by_succession(histories: Histories) -> Search:
    """What tends to follow the latest likes."""
    return _by_links(histories, "sales", histories.latest, "successors")


def by_sales(histories: Histories) -> Search:
    """The best sellers, so that the blend can always do as well as they do."""
    return Search(histories.evidence.indexes["sales"], len(histories.users))


def further_sources(scope: Scope) -> dict[Source, int]:
    """The sources after `by_taste` and the user's own items, with the number of places that each fills."""
    if scope.habitual:
        wanted = [(by_recent_shares, 20, scope.fades), (by_sales, 20, bool(scope.horizon))]
    else:
        wanted = [
            (by_succession, 20, scope.ordered and "successors" in scope.link_tables),
            (by_recent_pairs, 25, scope.fades),
            (by_uptake, 25, scope.fades),
            (by_sales, 20, bool(scope.horizon)),
            (by_trend_to_taste, 40, scope.fades),
        ]
    return {source: places for source, places, applies in wanted if applies}


def taste_places(scope: Scope) -> int:
    return 30 if scope.habitual else 60 if scope.horizon else SHORTLIST


def shortlist_length(scope: Scope) -> int:
    return taste_places(scope) + OWN_PLACES * scope.revisits + sum(further_sources(scope).values())


def shortlists(histories: Histories, scope: Scope, taste: Search, count: int, eligible: Eligibility) -> Ints:
    """Users by places: `count` eligible items by taste, and then each further source's best others."""
    items = taste.candidates(count, eligible)
    if scope.revisits:
        items = np.hstack([items, _own_items(histories, eligible, items)])
    for source, places in {} if eligible.only_seen else further_sources(scope).items():
        items = np.hstack([items, source(histories).found(places, eligible, items).top(places).items])
    return items


def _own_items(histories: Histories, eligible: Eligibility, taken: Ints) -> Ints:
    """The user's own other items, by their events of any kind, which fade with each later visit."""
    own = histories.own
    is_ordered, lengths = histories.evidence.scope.ordered, np.bincount(own.pair_users, minlength=len(taken))
    at = own.pair_users, np.arange(len(own.starts)) - offsets_of(lengths)[own.pair_users]
    mine = Scored.empty(len(taken), lengths.max())
    mine.items[at] = own.pair_items
    weights = (fade(own.visits.later, OWN_HALF_LIFE) + 0.05)[own.visits.of_events] if is_ordered else own.counts
    mine.scores[at] = own.summed(weights)
    return mine.only(eligible.permits(mine.items) & ~mine.among(taken)).top(OWN_PLACES).items


def _by_links(histories: Histories, index: str, weighted: sparse.csr_array, table: str) -> Search:
    evidence = histories.evidence
    return Search(evidence.indexes[index], len(histories.users), products=[(weighted, evidence.links[table])])
