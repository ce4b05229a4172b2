"""Scores at a few items for each user. They read an item's own row of lifts, so a common token costs no more."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from novrec.arrays import Floats, Ints
from novrec.kernels.jit import kernel
from novrec.kernels.sparse import REASONS, Arrays, arrays_of, ask_for_next_row, note_reason


def field_sums(
    profiles: sparse.csr_array, lifts: sparse.csr_array, token_fields: Ints, items: Ints, fields: int
) -> Floats:
    """Users by places by fields: Σ profile(w)·lift(item, w) over each field's tokens w."""
    sums = np.zeros((*items.shape, fields), np.float32)
    _field_sums(arrays_of(profiles), arrays_of(lifts), token_fields, np.ascontiguousarray(items, np.int32), sums)
    return sums


def reasons(
    histories: sparse.csr_array,
    followers: sparse.csr_array,
    own: sparse.csr_array,
    lifts: sparse.csr_array,
    token_fields: Ints,
    items: Ints,
    weights: Floats,
) -> Ints:
    """Users by places by REASONS: the history items with the largest positive terms in each score, or -1."""
    sources = np.full((*items.shape, REASONS), -1, np.int32)
    tables = map(arrays_of, (histories, followers, own, lifts))
    _reasons(*tables, token_fields, np.array(items, np.int32, order="C"), weights.astype("f", order="C"), sources)
    return sources


@kernel
def _field_sums(profiles: Arrays, lifts: Arrays, token_fields: Ints, items: Ints, sums: Floats) -> None:
    (profile_starts, profile_tokens, shares), (starts, tokens, values) = profiles, lifts
    profile = np.zeros(len(token_fields), np.float32)
    for user in range(len(items)):
        held = slice(profile_starts[user], profile_starts[user + 1])
        profile[profile_tokens[held]] = shares[held]
        for place, item in enumerate(items[user]):
            ask_for_next_row(starts, tokens, values, items[user], place)
            if item < 0:
                continue
            for entry in range(np.uint32(starts[item]), np.uint32(starts[item + 1])):
                token = np.uint32(tokens[entry])
                sums[user, place, np.uint32(token_fields[token])] += profile[token] * values[entry]
        profile[profile_tokens[held]] = 0


@kernel
def _reasons(
    histories: Arrays,
    followers: Arrays,
    own: Arrays,
    lifts: Arrays,
    token_fields: Ints,
    items: Ints,
    weights: Floats,
    sources: Ints,
) -> None:
    (history_starts, history, recency), (follower_starts, followed, id_lifts) = histories, followers
    (own_starts, own_tokens, shares), (starts, tokens, values) = own, lifts
    worth, strengths = np.zeros(len(token_fields), np.float32), np.zeros(REASONS, np.float32)
    for user, place in np.ndindex(items.shape):
        item = items[user, place]
        if item < 0:
            continue
        for entry in range(starts[item], starts[item + 1]):
            worth[tokens[entry]] = weights[user, place, token_fields[tokens[entry]]] * values[entry]
        strengths[:] = 0
        for step in range(history_starts[user], history_starts[user + 1]):
            source, term = history[step], np.float32(0)
            for entry in range(np.uint32(own_starts[source]), np.uint32(own_starts[source + 1])):
                term += shares[entry] * worth[np.uint32(own_tokens[entry])]
            first, end = follower_starts[source], follower_starts[source + 1]
            link = first + np.searchsorted(followed[first:end], item)
            if link < end and followed[link] == item:
                term += weights[user, place, 0] * id_lifts[link]
            note_reason(strengths, sources[user, place], term * recency[step], source)
        for entry in range(starts[item], starts[item + 1]):
            worth[tokens[entry]] = 0
