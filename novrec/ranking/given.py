"""Scores for items that the caller chooses, on the scale of the lists' scores."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from novrec.arrays import Floats, Ints
from novrec.data.block import UserBlock
from novrec.data.rows import Rows
from novrec.kernels.sparse import REASONS
from novrec.kernels.top import tiles
from novrec.ranking.candidates import Candidates
from novrec.ranking.policy import ListPolicy
from novrec.ranking.rank import candidates_of, falls_back, listed, tile_width
from novrec.ranking.rerank import shifted
from novrec.ranking.scores import Scored, Scorer

FLOATS_A_PLACE = 64  # about what the hybrid works out for each item, which bounds the users that are scored at once


def scores_of(
    block: UserBlock, scorer: Scorer, users: Ints, wanted: Rows, policy: ListPolicy
) -> tuple[Floats, Ints | None]:
    """A score and `REASONS` reasons for each entry of `wanted`, which has distinct items for each of the `users`.

    An item on the user's list gets the score that it has there. Every item is scored, whether it is eligible or not.
    """
    scores, reasons = np.empty(len(wanted.items), np.float32), None
    # Users with about as many items go together, since a tile is as wide as its longest row.
    magnitudes, by_model = np.frexp(wanted.lengths)[1], ~falls_back(block, users, policy)
    for magnitude, personal in {*zip(magnitudes.tolist(), by_model.tolist(), strict=True)} - {(0, False), (0, True)}:
        alike = np.flatnonzero((magnitudes == magnitude) & (by_model == personal))
        for rows in tiles(alike, max(tile_width(scorer, policy, personal), FLOATS_A_PLACE << magnitude)):
            places = np.arange(wanted.lengths[rows].max())
            filled, entries = places < wanted.lengths[rows, None], wanted.offsets[rows, None] + places
            items = np.where(filled, wanted.items.take(entries, mode="clip"), -1)
            fresh = partial(candidates_of, block, scorer, users[rows], policy, personal)
            values, because = _of_tile(fresh, items, policy, personal)
            scores[entries[filled]] = values[filled]
            if because is not None:
                reasons = np.full((len(scores), REASONS), -1, np.int32) if reasons is None else reasons
                reasons[entries[filled]] = because[filled]
    return scores, reasons


def _of_tile(
    fresh: Callable[[], Candidates], items: Ints, policy: ListPolicy, by_model: bool
) -> tuple[Floats, Ints | None]:
    """The lists are made first, because a model may take its scale from the first items that it scores."""
    candidates = fresh()
    lists = listed(candidates, policy, by_model)
    values, because = candidates.scores.score(items), candidates.scores.because(items)
    has_novelty = by_model and policy.weight > 0
    revalue = shifted(candidates, policy) if has_novelty and policy.method == "shift" else None
    if np.isinf(values).any():  # making the lists has overwritten the scores of ineligible items
        values = fresh().scores.score(items)
    if revalue:
        values = revalue(Scored(items, values)).scores
    elif has_novelty:
        values = _below(lists, values)
    rows, places, ranks = np.nonzero((items[..., None] == lists.items[:, None]) & (items >= 0)[..., None])
    values[rows, places] = lists.scores[rows, ranks]
    return values, because


def _below(lists: Scored, values: Floats) -> Floats:
    """A reranker has scores for its own few picks alone. Other items follow the list, in the model's order."""
    last = np.where(lists.filled, lists.scores, 0).min(axis=1, keepdims=True)
    return last - 2 + values / (1 + np.abs(values))  # the last term lies between -1 and 1
