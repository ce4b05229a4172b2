"""P(h|l) from the counts of item pairs, after Berger and Lafferty, *Information Retrieval as Statistical Translation*.

Every table holds lifts: the log of how much likelier a token of the history is under an item than under one that has
nothing to do with it. Most lifts are 0, so the tables are sparse.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from pyspark import SparkContext
from scipy import sparse

from novrec.arrays import Floats, Ints
from novrec.kernels.sparse import compact, scaled, strongest
from novrec.models.translation.fields import Field
from novrec.models.translation.products import pruned_products

FOLLOWERS = 100  # items that each item leads to
TRANSLATIONS = 50  # tokens w in each row of t(w|f)
TRANSLATED_TOKENS = 15  # tokens that translation adds to an item
MAX_ENTRIES = 20_000_000  # in one kind of table, over all fields: 160 MB
MAX_TRANSLATED = 5_000_000  # of the tokens that translation adds, which matter far less than an item's own
FEWEST_ENTRIES = 4  # in a row, however large the catalogue


def affordable(entries: int, rows: int, most: int) -> int:
    """`entries` a row, or fewer if there are too many rows."""
    return min(entries, max(FEWEST_ENTRIES, most // max(rows, 1)))


def id_lifts(pairs: sparse.csr_array, item_likes: Ints) -> sparse.csr_array:
    """History items by items. By Bayes' rule P(h|l) / P(h) is P(l|h) / P(l), which a row of `pairs` gives.

    P(l) is flattened to its square root, or a chance pair of two rare items would outweigh any other.
    """
    return _log1p(FOLLOWERS * distributions(scaled(pairs, columns=1 / np.sqrt(item_likes + 1))))


def own_tokens(field: Field, most: int) -> sparse.csr_array:
    """Items by tokens: P_l(w), the TF-IDF weights of an item's `most` telling tokens, which sum to 1.

    A token that only one item has can match nothing, and is left out.
    """
    weights = field.tokens.matrix(field.vocabulary)
    weights.sum_duplicates()
    weights.data = 1 + np.log(weights.data)
    holders = np.bincount(weights.indices, minlength=field.vocabulary)
    rarity = np.log((len(field.tokens) + 1) / (holders + 0.5))
    return distributions(strongest(scaled(weights, columns=rarity * (holders > 1)), most))


def translations(
    context: SparkContext, owns: Sequence[sparse.csr_array], pairs: sparse.csr_array
) -> list[sparse.csr_array]:
    """For each field, tokens f by tokens w: t(w|f), how often w is in a history that leads to an item with f."""
    leaders = compact(pairs.T)
    keep = affordable(TRANSLATIONS, sum(own.shape[1] for own in owns), MAX_ENTRIES)
    counts = pruned_products(context, [(compact(own.T), leaders, own) for own in owns], keep)
    return [distributions(table) for table in counts]


def translated_tokens(
    context: SparkContext, owns: Sequence[sparse.csr_array], pairs: sparse.csr_array
) -> list[sparse.csr_array]:
    """For each field, items by tokens: Σ_f t(w|f)·P_l(f)."""
    chains = list(zip(owns, translations(context, owns, pairs), strict=True))
    keep = affordable(TRANSLATED_TOKENS, sum(own.shape[0] for own in owns), MAX_TRANSLATED)
    return pruned_products(context, chains, keep)


def token_lifts(
    own: sparse.csr_array, translated: sparse.csr_array, translation_share: float, background_share: float
) -> sparse.csr_array:
    """Items by tokens: log(1 + (1 - b)/b · P(w|l) / P(w)), where P(w) is the catalogue's and has a share b."""
    background = own.sum(axis=0, dtype=float) / max(own.sum(dtype=float), 1)
    odds = (1 - background_share) / background_share
    emitted = (1 - translation_share) * own + translation_share * translated
    return _log1p(scaled(emitted, columns=odds * _inverse(background)))


def distributions(table: sparse.csr_array) -> sparse.csr_array:
    """The table with each row scaled to sum to 1, unless it is empty."""
    return scaled(table, rows=_inverse(table.sum(axis=1)))


def _inverse(values: Floats) -> Floats:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def _log1p(table: sparse.csr_array) -> sparse.csr_array:
    return compact(sparse.csr_array((np.log(1 + table.data), table.indices, table.indptr), table.shape))
