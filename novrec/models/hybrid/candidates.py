"""The first stage: cheap scores of the whole catalogue. Each source adds its best few to a user's shortlist."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from novrec.arrays import Floats, Ints
from novrec.kernels.top import best
from novrec.models.hybrid.evidence import Histories
from novrec.models.hybrid.scope import Scope
from novrec.models.sparse_scores import add_product
from novrec.ranking.eligibility import Eligibility
from novrec.ranking.scores import TileScores

SHORTLIST = 100  # five times the usual list. The time to score a shortlist grows with it
NEIGHBOURS_WEIGHT = 20.0  # beside translation's 1
RISE_POWER, TASTE_WEIGHT = 0.3, 2.0
OWN_HALF_LIFE = 15.0  # in visits

Source = Callable[[Histories, Floats], None]
"""It fills a tile for a few users. -inf marks an item that it does not offer."""


def by_taste(histories: Histories) -> Floats:
    """The first source: translation + 0.5·BPR + 20·neighbours, and with a clock the log of the item's rise."""
    evidence = histories.evidence
    tile = evidence.bpr(histories.users).values
    evidence.mixture.add_to(tile, histories.latest)
    add_product(tile, NEIGHBOURS_WEIGHT * histories.whole, evidence.links["neighbours"])
    if evidence.scope.horizon:
        tile += evidence.log_rise
    return tile


def by_recent_pairs(histories: Histories, tile: Floats) -> None:
    """(The faded likes' weights in the recent pairs + a little trend) · rise^0.3"""
    evidence = histories.evidence
    tile[:] = 1e-6 * evidence.traits["best_sellers"]
    add_product(tile, histories.faded, evidence.links["recent_neighbours"])
    tile *= evidence.rise**RISE_POWER


def by_uptake(histories: Histories, tile: Floats) -> None:
    """What the users of the faded likes have lately taken up."""
    tile[:] = 1e-6 * histories.evidence.traits["best_sellers"]
    add_product(tile, histories.faded, histories.evidence.links["uptake"])


def by_trend_to_taste(histories: Histories, tile: Floats) -> None:
    """log(its share of the latest first likes) + 2·translation of the whole history, less translation's priors."""
    evidence = histories.evidence
    tile[:] = evidence.log_uptake - evidence.base
    lengths = np.sqrt(histories.likes.lengths, dtype=np.float32)[histories.likes.owners]
    evidence.mixture.add_to(tile, histories.likes.matrix(tile.shape[1], TASTE_WEIGHT / lengths))


def by_succession(histories: Histories, tile: Floats) -> None:
    """What tends to follow the latest likes."""
    tile[:] = 1e-9 * histories.evidence.traits["likes"]
    add_product(tile, histories.latest, histories.evidence.links["successors"])


def by_sales(histories: Histories, tile: Floats) -> None:
    """The best sellers, so that the blend can always do as well as they do."""
    tile[:] = histories.evidence.traits["best_sellers"]


def by_own_events(histories: Histories, tile: Floats) -> None:
    """The user's own items, by their events of any kind, which fade with each later visit."""
    own = histories.own
    weights = np.exp2(-own.visits_back / OWN_HALF_LIFE) + 0.05 if histories.evidence.scope.ordered else own.counts
    tile[:] = -np.inf
    tile[own.pair_users, own.pair_items] = own.summed(weights)


def further_sources(scope: Scope, only_seen: bool = False) -> dict[Source, int]:
    """The sources after `by_taste`, with the number of places that each fills."""
    sources: dict[Source, int] = {by_own_events: 80} if scope.revisits else {}
    if only_seen:
        return sources
    sources |= {by_succession: 20} if scope.ordered and "successors" in scope.link_tables else {}
    return sources | (
        {by_recent_pairs: 25, by_uptake: 25, by_sales: 20, by_trend_to_taste: 40} if scope.horizon else {}
    )


def taste_places(scope: Scope) -> int:
    return 60 if scope.horizon else SHORTLIST


def shortlist_length(scope: Scope) -> int:
    return taste_places(scope) + sum(further_sources(scope).values())


def shortlists(histories: Histories, scope: Scope, taste: TileScores, count: int, eligible: Eligibility) -> Ints:
    """Users by places: `count` eligible items by taste, and then each further source's best others."""
    items, sources = taste.candidates(count, eligible), further_sources(scope, eligible.only_seen)
    tile = np.empty_like(taste.values) if sources else taste.values
    for source, places in sources.items():
        source(histories, tile)
        eligible.strike(tile)
        users, filled = np.nonzero(items >= 0)
        tile[users, items[users, filled]] = -np.inf
        items = np.hstack([items, best(tile, places)[0]])
    return items
