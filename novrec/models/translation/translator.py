"""log P(h|l) for the id and every field: for whole tiles, for shortlists, and by history item."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from pyspark import SparkContext
from scipy import sparse

from novrec.arrays import Flags, Floats, Ints
from novrec.data.events import Likes
from novrec.kernels.sparse import add_product, compact, links, only, strongest
from novrec.models.sparse_scores import weighted_histories
from novrec.models.translation import estimation, kernels
from novrec.models.translation.fields import ID, Field
from novrec.models.translation.settings import TranslationSettings
from novrec.progress import log
from novrec.ranking.index import EXACT_UP_TO, Fronts, Index
from novrec.ranking.search import Search
from novrec.ranking.similar import OnDemand, Related

# Vector arithmetic adds a whole row in the time that a sparse one takes to reach about a twentieth of the items.
DENSE_SHARE = 0.05
MAX_DENSE_CELLS = 32_000_000  # 128 MB
MOST_TOKENS = 100  # of a user's, in a rough search
ITEMS_PER_TOKEN = 50  # that a token proposes as similar


@dataclass(frozen=True)
class Mixture:
    """A weighted sum of the fields' scores, laid out to be searched."""

    followers: sparse.csr_array  # history items by items
    own: sparse.csr_array  # history items by tokens
    rare: sparse.csr_array  # tokens by items
    loadings: sparse.csr_array  # history items by the columns of `common`
    common: Floats  # items by the common tokens, and by the fields that some items lack

    def index(self, fronts: Fronts, base: Floats) -> Index:
        return Index(fronts, base.astype(np.float32), [self.common], self.rare, log_odds=True)

    def search(self, index: Index, histories: sparse.csr_array, rough: bool = False) -> Search:
        """A `rough` search of a large catalogue counts only a user's weightiest rare tokens."""
        vectors, tokens = (histories @ self.loadings).toarray(), histories @ self.own if self.rare.nnz else None
        if tokens is not None and rough and len(self.common) > EXACT_UP_TO:
            tokens = strongest(tokens, MOST_TOKENS, (np.diff(self.rare.indptr) > 0).astype(np.float32))
        return Search(index, histories.shape[0], [vectors], [(histories, self.followers)], tokens)

    def tile(self, histories: sparse.csr_array) -> Floats:
        """Users by the whole catalogue."""
        tile = np.asarray((histories @ self.loadings).toarray() @ self.common.T, np.float32)
        add_product(tile, histories, self.followers)
        add_product(tile, histories @ self.own, self.rare)
        return tile


@dataclass(frozen=True)
class Translator:
    """Field 0 is the id. Where an item lacks a field, it scores the user's mean over the items that have it."""

    names: list[str]
    described: Flags  # fields by items
    followers: sparse.csr_array  # history items by items: the id's lifts
    own: sparse.csr_array  # items by the tokens of all other fields: P_l(w)
    lifts: sparse.csr_array  # the same shape
    token_fields: Ints
    means: Floats  # history items by fields: the mean score that each gives
    decay: float

    @classmethod
    def fit(
        cls,
        context: SparkContext,
        fields: Sequence[Field],
        pairs: sparse.csr_array,
        item_likes: Ints,
        settings: TranslationSettings,
        timed: bool,
    ) -> Translator:
        """From the pruned counts of item pairs, whose rows are the earlier items."""
        size = len(item_likes)
        most = estimation.affordable(settings.tokens_per_item, size * len(fields), estimation.MAX_ENTRIES)
        if most < settings.tokens_per_item and any(np.quantile(each.tokens.lengths, 0.9) > most for each in fields):
            log.warning("The catalogue is so large that each item keeps only its %d most telling tokens a field.", most)
        owns = [estimation.own_tokens(field, most) for field in fields]
        lifts = [
            estimation.token_lifts(own, translated, *settings.shares(timed))
            for own, translated in zip(owns, estimation.translated_tokens(context, owns, pairs), strict=True)
        ]
        followers = estimation.id_lifts(pairs, item_likes)
        followers.sort_indices()
        described = np.array([item_likes > 0, *(field.tokens.lengths > 0 for field in fields)])
        sums = [followers.sum(axis=1), *(own @ table.sum(axis=0) for own, table in zip(owns, lifts, strict=True))]
        no_tokens = sparse.csr_array((size, 0))
        return cls(
            names=[ID, *(field.name for field in fields)],
            described=described,
            followers=followers,
            own=compact(sparse.hstack([no_tokens, *owns])),
            lifts=compact(sparse.hstack([no_tokens, *lifts])),
            token_fields=np.repeat(np.arange(1, len(described), dtype=np.int32), [own.shape[1] for own in owns]),
            means=(np.column_stack(sums) / np.maximum(described.sum(axis=1), 1)).astype(np.float32),
            decay=settings.decay if timed else 1.0,
        )

    def histories(self, likes: Likes) -> sparse.csr_array:
        """Users by items, in unit rows: n likes count as √n, since they are far from independent evidence."""
        histories = weighted_histories(likes, self.own.shape[0], self.decay)
        histories.data /= np.repeat(np.sqrt(histories.power(2).sum(axis=1)), np.diff(histories.indptr))
        return histories

    def at(self, histories: sparse.csr_array, items: Ints) -> Floats:
        """Users by places by fields: the scores of each user's `items`."""
        scores = kernels.field_sums(histories @ self.own, self.lifts, self.token_fields, items, len(self.names))
        scores[..., 0] = links(histories, self.followers, items).total
        return np.where(self.described.T[items], scores, (histories @ self.means)[:, None])

    def because(self, histories: sparse.csr_array, items: Ints, weights: Floats) -> Ints:
        """The history items that add most to each of `items`. `weights` is by field, or users by places by fields."""
        weights = np.broadcast_to(weights, (*items.shape, len(self.names)))
        return kernels.reasons(histories, self.followers, self.own, self.lifts, self.token_fields, items, weights)

    def mixture(self, weights: Floats) -> Mixture:
        """The weighted fields. `weights` is by field, or fields by items. Make one for many tiles."""
        size, weights = self.own.shape[0], self._by_item(weights)
        followers, lifts = self._weighted(weights)
        reach = np.bincount(lifts.indices, minlength=lifts.shape[1])
        widest = np.argsort(-reach, kind="stable")[: MAX_DENSE_CELLS // size]
        common = widest[reach[widest] > DENSE_SHARE * size]
        stand_ins = weights * ~self.described
        lacking = stand_ins.any(axis=1)
        columns = sparse.hstack([lifts[:, common], sparse.csr_array(stand_ins[lacking].T)], "csr", np.float32)
        loadings = sparse.hstack([self.own[:, common], sparse.csr_array(self.means[:, lacking])])
        rare = only(lifts, np.isin(np.arange(len(reach)), common, invert=True)[lifts.indices])
        return Mixture(followers, self.own, compact(rare.T), compact(loadings), columns.toarray())

    def similar(self, weights: Floats, count: int, of: Flags | None = None) -> Related:
        """The best others for a history of that one item. `of` flags the rows that are wanted."""
        followers, lifts = self._weighted(self._by_item(weights))
        by_token = strongest(compact(lifts.T), max(ITEMS_PER_TOKEN, count + 1))
        own = self.own
        if of is not None:
            followers, own = (only(each, np.repeat(of, np.diff(each.indptr))) for each in (followers, own))
        return OnDemand(partial(_likeliest_others, followers, own, by_token, count))

    def _by_item(self, weights: Floats) -> Floats:
        return np.broadcast_to(np.asarray(weights, np.float32).reshape(len(self.names), -1), self.described.shape)

    def _weighted(self, weights: Floats) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The id's lifts and the other fields', with what weighs nothing left out."""
        followers, lifts = self.followers.copy(), self.lifts.copy()
        followers.data *= weights[0].take(followers.indices)
        cells = np.repeat(np.arange(0, weights.size, len(weights)), np.diff(lifts.indptr))
        lifts.data *= weights.T.ravel().take(cells + self.token_fields.take(lifts.indices))
        followers.eliminate_zeros()
        lifts.eliminate_zeros()
        return followers, lifts


def _likeliest_others(
    followers: sparse.csr_array, own: sparse.csr_array, by_token: sparse.csr_array, count: int, items: slice
) -> sparse.csr_array:
    scores = compact(followers[items] + own[items] @ by_token)
    owners = np.repeat(np.arange(*items.indices(own.shape[0])), np.diff(scores.indptr))
    return strongest(only(scores, scores.indices != owners), count)
