"""The rerankers, over each user's best few candidates. An empty place is item -1 with score -inf."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from novrec.arrays import Flags, Floats, Ints
from novrec.data.genres import Genres

CANDIDATES = 40  # the paper's, for lists of 20


def spread(values: Floats, among: Flags) -> Floats:
    """Each row's sample standard deviation over its flagged places."""
    squares = _centred(values, among) ** 2
    return np.sqrt(squares.sum(axis=1) / np.maximum(among.sum(axis=1) - 1, 1))


def _centred(values: Floats, among: Flags) -> Floats:
    values = np.where(among, values, 0).astype(np.float64)
    return (values - values.sum(axis=1, keepdims=True) / np.maximum(among.sum(axis=1, keepdims=True), 1)) * among


def traded_off(scores: Floats, novelties: Floats, among: Flags, weight: float) -> Floats:
    """(1 - λ)·score + λ·novelty, each standardised over the flagged candidates. The PD reranker sorts by this."""
    score, novelty = (
        _centred(values, among) / np.maximum(spread(values, among), 1e-6)[:, None] for values in (scores, novelties)
    )
    return np.where(among, (1 - weight) * score + weight * novelty, -np.inf)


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
