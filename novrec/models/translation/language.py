"""P(l): n-gram models of the items' features, counted over likes (Lin et al., equations 5 and 6).

An n-gram and its context are known by 64-bit hashes. Counts are whole numbers, so no partitioning can change them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from pyspark import SparkContext

from novrec.arrays import Floats, Hashes, Ints
from novrec.data.hashing import pair_keys
from novrec.data.rows import Rows, offsets_of
from novrec.models.ranges import item_ranges
from novrec.models.translation.fields import Field

TOKENS_PER_PIECE = 200_000
KEY_RANGES = 16  # fixed, since each range is pruned by itself
MAX_COUNTS = 4_000_000  # 64 MB

_START = -1  # stands before an item's first token


@dataclass(frozen=True)
class Sentences:
    """The sequences that one n-gram model reads, one an item. Tokens are numbered across all fields."""

    tokens: Rows
    fields: Ints  # the field of each entry of `tokens`

    def ngrams(self, order: int) -> Iterator[tuple[Hashes, Hashes]]:
        """For n from 1 to `order`: the keys of each token's context, and of the n-gram that it ends."""
        tokens = self.tokens.items
        place = np.arange(len(tokens)) - self.tokens.offsets[self.tokens.owners]
        # The bits are flipped because 0 hashes to itself.
        context, last = pd.util.hash_array(~self.fields.astype(np.uint64)), tokens.astype(np.uint64)
        for back in range(1, order + 1):
            yield context, pair_keys(context, last)
            earlier = np.where(place >= back, np.roll(tokens, back), _START)
            context = pd.util.hash_array(pair_keys(~context, earlier.astype(np.uint64)))

    def counts(self, item_likes: Ints, order: int) -> pd.Series:
        weights = item_likes[self.tokens.owners]
        liked = weights > 0
        return _summed(pd.Series(weights[liked], keys[liked]) for pair in self.ngrams(order) for keys in pair)

    def part(self, start: int, stop: int) -> Sentences:
        first, last = self.tokens.offsets[[start, stop]]
        return Sentences(self.tokens.take(np.arange(start, stop)), self.fields[first:last])


def log_priors(
    context: SparkContext, fields: Sequence[Field], item_likes: Ints, order: int, smoothing: float
) -> Floats:
    """Fields by items: log P(l) for the id and then each field, as a mean per token so that length costs nothing.

    It is NaN where the field is empty, as the id is for an item that nobody has taken.
    """
    priors = np.full((1 + len(fields), len(item_likes)), np.nan)
    taken = item_likes > 0
    priors[0, taken] = np.log(item_likes[taken] / item_likes.sum())
    if not fields:
        return priors
    corpus = sentences_of(fields)
    counts = count_ngrams(context, corpus, item_likes, order)
    vocabularies = np.array([field.vocabulary for field in fields])
    for sentences in corpus:
        logs = np.log(token_probabilities(sentences, counts, vocabularies, order, smoothing))
        for number in np.unique(sentences.fields):
            own, lengths = sentences.fields == number, fields[number].tokens.lengths
            sums = np.bincount(sentences.tokens.owners[own], logs[own], len(lengths))
            np.divide(sums, lengths, out=priors[1 + number], where=lengths > 0)
    return priors


def sentences_of(fields: Sequence[Field]) -> list[Sentences]:
    """Text and tags each make their own sentences. An item's categories make one together, in the config's order."""
    firsts = offsets_of(np.array([field.vocabulary for field in fields]))

    def joined(numbers: list[int]) -> Sentences:
        parts = [fields[number].tokens for number in numbers]
        by_item = np.argsort(np.concatenate([part.owners for part in parts]), kind="stable")
        tokens = np.concatenate([fields[number].tokens.items + np.int32(firsts[number]) for number in numbers])
        sources = np.repeat(np.array(numbers, np.int16), [len(part.items) for part in parts])
        return Sentences(Rows(np.sum([part.offsets for part in parts], axis=0), tokens[by_item]), sources[by_item])

    categories = [number for number, field in enumerate(fields) if field.kind == "category"]
    others = [[number] for number in range(len(fields)) if number not in categories]
    return [joined(numbers) for numbers in [*others, categories] if numbers]


def count_ngrams(context: SparkContext, corpus: Sequence[Sentences], item_likes: Ints, order: int) -> pd.Series:
    """How many likes had each n-gram and context, by key: a map-reduce that keeps the most frequent."""
    if sum(len(sentences.fields) for sentences in corpus) <= TOKENS_PER_PIECE:  # done before a job would start
        return _summed(sentences.counts(item_likes, order) for sentences in corpus)
    shared, most = context.broadcast((corpus, item_likes)), MAX_COUNTS // KEY_RANGES
    pieces = [
        (number, start, stop)
        for number, sentences in enumerate(corpus)
        for start, stop in pairwise(item_ranges(sentences.tokens.lengths, TOKENS_PER_PIECE))
    ]

    def count(piece: tuple[int, int, int]) -> Iterator[tuple[int, pd.Series]]:
        (number, start, stop), (corpus, likes) = piece, shared.value
        counts = corpus[number].part(start, stop).counts(likes[start:stop], order)
        ranges = counts.index.to_numpy() % KEY_RANGES
        return ((part, counts[ranges == part]) for part in range(KEY_RANGES))

    counted = context.parallelize(pieces, min(len(pieces), 2 * context.defaultParallelism)).flatMap(count)
    ranges = counted.groupByKey(min(KEY_RANGES, context.defaultParallelism), partitionFunc=int).values()
    kept = ranges.map(lambda parts: _summed(parts).sort_index().nlargest(most)).collect()
    shared.unpersist()
    return pd.concat(kept)


def token_probabilities(
    sentences: Sentences, counts: pd.Series, vocabularies: Ints, order: int, smoothing: float
) -> Floats:
    """P(token | the tokens before it): C(n-gram) / C(context), with a share `smoothing` left to the next lower order.

    That is Jelinek-Mercer interpolation. It ends in the uniform distribution, so nothing has probability 0.
    """
    probabilities = 1 / vocabularies[sentences.fields]
    for keys in sentences.ngrams(order):
        contexts, ngrams = (counts.reindex(key, fill_value=0).to_numpy() for key in keys)
        seen = contexts > 0
        probabilities[seen] = (1 - smoothing) * ngrams[seen] / contexts[seen] + smoothing * probabilities[seen]
    return probabilities


def _summed(parts: Iterable[pd.Series]) -> pd.Series:
    return pd.concat(parts).groupby(level=0, sort=False).sum()
