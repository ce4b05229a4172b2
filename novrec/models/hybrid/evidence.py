"""The components on an executor: a cheap score for the whole catalogue, and the signals that the blend reads.

A signal depends on one user and one item, never on the rest of a shortlist, so it means the same under any allow list
or novelty shift. It is a rate, a ratio or a log-odds, so it also means the same after training on more rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy import sparse

from novrec.arrays import Flags, Floats, Ints
from novrec.data.rows import Rows
from novrec.models.hybrid.traits import Traits, last_days
from novrec.models.sparse_scores import add_product, compact, links, weighted_histories
from novrec.models.translation.ensembles import LogLinear
from novrec.models.translation.subtranslations import SubTranslations
from novrec.ranking.dense import DenseScores

# Chosen on validation rows of four public logs.
BPR_WEIGHT, NEIGHBOURS_WEIGHT = 0.5, 20.0  # in the first stage, where translation weighs 1
FAINT_LINK = 0.003  # the log of a sum of links flattens out below this
SLOW_DECAY = 0.8  # a longer memory than the translation model's
NEW_ITEM_DISCOUNT, NEW_ITEMS_SHARE = 0.25, 0.1

PRIOR = {"neighbours": 0.5, "bpr": 0.2, "translation": 0.3}
"""The blend where validation rows are too few to fit one."""

_SIGNALS = (
    "neighbours",
    "neighbours, linear",
    "strongest link",
    "links",
    "reverse neighbours",
    "cosines",
    "strongest cosine",
    "pairs",
    "bpr",
    "bpr cosine",
    "translation",
    "popularity",
    "casualness",
    "predictability",
    "influence",
    "history length",
    "history popularity",
    "history casualness",
    "history predictability",
    "taste strength",
)
_TIMED_SIGNALS = ("recent neighbours", "follows the last like", "precedes recent likes", "age", "lifetime")


def prior_of(fields: Sequence[str], timed: bool) -> dict[str, float]:
    """Every signal that such data gives, with its prior weight."""
    names = [*_SIGNALS, *(f"translation of {field}" for field in fields), *(_TIMED_SIGNALS if timed else ())]
    return {name: PRIOR.get(name, 0.0) for name in names}


def new_item_discount(new: Flags) -> float:
    """Translation takes an item without likes for a typical one, but many are merely unwanted, so their odds are cut.

    However many there are, together they count for no more than NEW_ITEMS_SHARE of the others.
    """
    count = int(new.sum())
    return min(NEW_ITEM_DISCOUNT, NEW_ITEMS_SHARE * max(len(new) - count, 1) / max(count, 1))


@dataclass(frozen=True)
class Tables:
    """What the hybrid broadcasts, besides BPR's factors and the translation tables."""

    neighbours: sparse.csr_array
    cosines: sparse.csr_array
    traits: Traits
    ensemble: LogLinear


class Evidence:
    """The components, laid out for the users of one block."""

    def __init__(self, bpr: DenseScores, tables: Tables, parts: SubTranslations) -> None:
        self.bpr, self.neighbours, self.cosines, self.traits = bpr, tables.neighbours, tables.cosines, tables.traits
        self.translator, self.new = parts.translator, parts.new
        self.field_weights = tables.ensemble.translation_weights(parts)
        self.base = tables.ensemble.base(parts) + np.float32(np.log(new_item_discount(self.new))) * self.new
        self.mixture = self.translator.mixture(self.field_weights, self.base)
        self.reverse, self.leaders = compact(self.neighbours.T), compact(self.translator.followers.T)
        likes = self.traits["likes"]
        self.profile = {
            "popularity": np.log((likes + 1) / np.float32(likes.sum() / max(np.count_nonzero(likes), 1) + 1)),
            "casualness": self.traits["casualness"],
            "predictability": self.neighbours.sum(axis=0),
        }
        self.influence = np.log(self.neighbours.sum(axis=1) + 0.1)
        self.norms = np.linalg.norm(bpr.item_factors, axis=1) / BPR_WEIGHT


class Case:
    """The evidence on a few users."""

    def __init__(self, evidence: Evidence, users: Ints, likes: Rows) -> None:
        self.evidence, self.users, self.likes = evidence, users, likes
        self.histories = weighted_histories(likes, len(evidence.new))
        self.recent = evidence.translator.histories(likes)

    def first_stage(self) -> Floats:
        tile = self.evidence.bpr(self.users).values
        self.evidence.mixture.add_to(tile, self.recent)
        add_product(tile, NEIGHBOURS_WEIGHT * self.histories, self.evidence.neighbours)
        return tile

    def signals(self, items: Ints, names: Sequence[str]) -> Floats:
        """Users by places by the named signals."""
        signals = np.empty((len(names), *items.shape), np.float32)
        for name, values in chain(self._signals(items), self._timed_signals(items) if "age" in names else ()):
            signals[names.index(name)] = values
        return np.moveaxis(signals, 0, 2)

    def because(self, items: Ints) -> Ints:
        """The likes with the most weight on each item. Where none has any, those that translate to it best."""
        evidence = self.evidence
        histories = self.histories if self.likes.last_times is None else self._decayed(SLOW_DECAY)
        sources = links(histories, evidence.neighbours, items).sources
        unlinked = np.where(sources[..., 0] < 0, items, -1)
        by_content = evidence.translator.because(self.recent, unlinked, evidence.field_weights.T[unlinked])
        return np.where(unlinked[..., None] < 0, sources, by_content)

    def _signals(self, items: Ints) -> Iterator[tuple[str, Floats]]:
        evidence, lengths = self.evidence, self.likes.lengths[:, None]
        linked = links(self.histories, evidence.neighbours, items)
        yield "neighbours", _log(linked.total)
        yield "neighbours, linear", linked.total
        yield "strongest link", _log(linked.strengths[..., 0])
        yield "links", np.log1p(linked.count)
        yield "reverse neighbours", _log(links(self.histories, evidence.reverse, items).total)
        paired = links(self.histories, evidence.cosines, items)
        yield "cosines", _log(paired.total)
        yield "strongest cosine", _log(paired.strengths[..., 0])
        yield "pairs", np.log1p(paired.count)

        tastes = evidence.bpr.user_factors[self.users]
        products = (evidence.bpr.item_factors.take(items, axis=0) @ tastes[..., None])[..., 0] / BPR_WEIGHT
        yield "bpr", products
        strengths = np.linalg.norm(tastes, axis=1, keepdims=True)
        yield "bpr cosine", products / (evidence.norms[items] * strengths + 1e-6)
        yield "taste strength", strengths

        fields = evidence.translator.at(self.recent, items)
        yield "translation", evidence.base[items] + np.einsum("upf,upf->up", fields, evidence.field_weights.T[items])
        for number, field in enumerate(evidence.translator.names):
            yield f"translation of {field}", fields[..., number]

        for name, column in evidence.profile.items():
            yield name, column[items]
            yield f"history {name}", (self.histories @ column)[:, None] / lengths
        yield "history length", np.log(lengths)
        yield "influence", evidence.influence[items]

    def _timed_signals(self, items: Ints) -> Iterator[tuple[str, Floats]]:
        evidence, last = self.evidence, self.likes.steps_from_end == 0
        yield "recent neighbours", _log(links(self._decayed(SLOW_DECAY), evidence.neighbours, items).total)
        yield "follows the last like", links(self._decayed(0), evidence.translator.followers, items).total
        yield "precedes recent likes", links(self.recent, evidence.leaders, items).total
        lifetimes = evidence.traits["spread_days"][items] + 1
        yield "age", np.arcsinh((last_days(self.likes)[last, None] - evidence.traits["mean_day"][items]) / lifetimes)
        yield "lifetime", np.log(lifetimes)

    def _decayed(self, decay: float) -> sparse.csr_array:
        return weighted_histories(self.likes, len(self.evidence.new), decay)


def _log(weights: Floats) -> Floats:
    return np.log1p(weights / FAINT_LINK)
