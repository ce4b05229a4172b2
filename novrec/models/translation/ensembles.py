"""The two ways to join the sub-translations, and how each finds its weights on validation likes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pyspark import RDD, Broadcast
from scipy import sparse
from scipy.special import softmax

from novrec.arrays import Floats, Ints
from novrec.data.block import UserBlock
from novrec.data.validation import fitting_users
from novrec.kernels.top import tiles
from novrec.models.softmax import Examples, fit_weights, shortlist_examples
from novrec.models.translation.subtranslations import SubTranslations
from novrec.ranking.eligibility import Assortment, Eligibility
from novrec.ranking.scores import Scores, TileScores

Weights = dict[str, float]
"""By field. A field that is not named weighs nothing."""

HistoryScorer = Callable[[sparse.csr_array], Scores]

FITTING_FRONT = 4096
KNOWN_PLACES, NEW_PLACES = 100, 50  # in a shortlist to fit on
FIRST_GUESS = 0.5  # about the middle of the weights that were fitted on three data sets
EM_STEPS = 200


@dataclass(frozen=True)
class Linear:
    """s = Σ α_i·p_i with Σ α_i = 1 (Lin et al., equation 9). Each p_i sums to 1 over the catalogue."""

    alphas: Weights

    @classmethod
    def given(cls, alphas: Weights) -> Linear:
        return cls(alphas)

    @classmethod
    def fit(cls, blocks: RDD[UserBlock], shared: Broadcast[SubTranslations], names: list[str], repeats: bool) -> Linear:
        def held_out_probabilities(block: UserBlock) -> list[Floats]:
            parts = shared.value
            probabilities, found = _probabilities(parts), []
            for users in tiles(fitting_users(block), len(parts.new)):
                held_out = block.held_out.take(users)
                by_field = probabilities(parts.translator.histories(block.likes.take(users)))
                found.append(by_field[:, held_out.owners, held_out.items].T)
            return found

        found = blocks.flatMap(held_out_probabilities).collect()
        return cls(_named(names, likeliest_shares(np.vstack([np.empty((0, len(names))), *found]))))

    def translation_weights(self, parts: SubTranslations) -> Floats:
        return _by_item(self.alphas, self.alphas, parts)

    def tile_width(self, parts: SubTranslations) -> int:
        """Each field's chances are shared out over the whole catalogue, so all of it is visited."""
        return len(parts.new)

    def scorer(self, parts: SubTranslations) -> HistoryScorer:
        alphas, probabilities = _ordered(self.alphas, parts.names), _probabilities(parts)

        def score(histories: sparse.csr_array) -> Scores:
            terms = alphas[:, None, None] * probabilities(histories)

            def explain(items: Ints) -> Ints:
                # A history item multiplies a field's term, so it matters in proportion to that term.
                listed = np.take_along_axis(terms, items[None], axis=2)
                return parts.translator.because(histories, items, np.moveaxis(listed, 0, 2))

            return TileScores(terms.sum(axis=0), explain)

        return score


@dataclass(frozen=True)
class LogLinear:
    """s = Σ a_i·log P_i(l) + b_i·log P_i(h|l). New items have weights of their own, and a bias to level the scales."""

    language: Weights
    translation: Weights
    new_item_language: Weights
    new_item_translation: Weights
    new_item_bias: float

    @classmethod
    def given(cls, alphas: Weights) -> LogLinear:
        """s = Σ α_i·log p_i, but for a constant."""
        return cls(alphas, alphas, alphas, alphas, 0.0)

    @classmethod
    def fit(
        cls, blocks: RDD[UserBlock], shared: Broadcast[SubTranslations], names: list[str], repeats: bool
    ) -> LogLinear:
        """Softmax regression on shortlists of known and new items together."""
        language, translation = FIRST_GUESS * np.eye(len(names))[0], np.full(len(names), FIRST_GUESS)

        def examples(blocks: Iterable[UserBlock]) -> Iterator[tuple[int, list[Examples]]]:
            parts = shared.value
            mixture = parts.translator.mixture(translation)
            index = mixture.index(parts.fronts(FITTING_FRONT), language @ parts.priors)
            groups = {Assortment(~parts.new): KNOWN_PLACES, Assortment(parts.new): NEW_PLACES}

            def shortlists(
                block: UserBlock, users: Ints, eligible: Eligibility
            ) -> tuple[Ints, Callable[[Ints], Floats]]:
                histories = parts.translator.histories(block.likes.take(users))
                search = mixture.search(index, histories, rough=True)
                found = [search.found(places, eligible.within(each)).top(places) for each, places in groups.items()]
                return np.hstack([each.items for each in found]), lambda items: _features(parts, histories, items)

            for block in blocks:
                users, of_block = fitting_users(block), partial(shortlists, block)
                yield block.index, shortlist_examples(block, users, of_block, FITTING_FRONT, repeats)

        # Shortlists leave out the items that a negative weight would favour, so they cannot vouch for one.
        guess = np.tile([*language, *translation, 0], 2)
        by_block = blocks.coalesce(blocks.context.defaultParallelism).mapPartitions(examples)  # a task makes an index
        found = [each for _, some in sorted(by_block.collect(), key=lambda pair: pair[0]) for each in some]
        known, new = fit_weights(found, guess, lowest=0).reshape(2, -1)
        priors, likelihoods = slice(len(names)), slice(len(names), -1)
        return cls(
            language=_named(names, known[priors]),
            translation=_named(names, known[likelihoods]),
            new_item_language=_named(names, new[priors]),
            new_item_translation=_named(names, new[likelihoods]),
            new_item_bias=float(new[-1] - known[-1]),
        )

    def translation_weights(self, parts: SubTranslations) -> Floats:
        return _by_item(self.translation, self.new_item_translation, parts)

    def tile_width(self, parts: SubTranslations) -> int:
        return parts.fronts().width

    def base(self, parts: SubTranslations) -> Floats:
        """The part of each item's score that is the same for everyone."""
        priors = _by_item(self.language, self.new_item_language, parts) * parts.priors
        return priors.sum(axis=0) + np.float32(self.new_item_bias) * parts.newness

    def scorer(self, parts: SubTranslations) -> HistoryScorer:
        weights = self.translation_weights(parts)
        mixture = parts.translator.mixture(weights)
        index = mixture.index(parts.fronts(), self.base(parts))

        def score(histories: sparse.csr_array) -> Scores:
            def explain(items: Ints) -> Ints:
                return parts.translator.because(histories, items, weights.T[items])

            return replace(mixture.search(index, histories), explain=explain)

        return score


ENSEMBLES: dict[str, type[Linear | LogLinear]] = {"linear": Linear, "log-linear": LogLinear}


def likeliest_shares(probabilities: Floats) -> Floats:
    """The α that make likes most probable, by expectation-maximisation. `probabilities` is likes by fields.

    Each field is credited with one like of its own, so that without any they share equally.
    """
    probabilities = probabilities[probabilities.any(axis=1)]
    alphas = np.full(probabilities.shape[1], 1 / probabilities.shape[1])
    for _ in range(EM_STEPS):
        credit = 1 + alphas * ((1 / (probabilities @ alphas)) @ probabilities)
        alphas = credit / credit.sum()
    return alphas


def _probabilities(parts: SubTranslations) -> Callable[[sparse.csr_array], Floats]:
    """A function from histories to every p_i: fields by users by items."""
    mixtures = [parts.translator.mixture(weights) for weights in np.eye(len(parts.names))]
    return lambda histories: softmax([each.tile(histories) for each in mixtures] + parts.priors[:, None], axis=2)


def _features(parts: SubTranslations, histories: sparse.csr_array, items: Ints) -> Floats:
    """log P(l) and log P(h|l) of each field, and a 1: once for the weights of known items, once for those of new."""
    ones, new = np.ones((*items.shape, 1), np.float32), parts.newness[items][..., None]
    terms = np.dstack([parts.priors.T[items], parts.translator.at(histories, items), ones])
    return np.dstack([terms * (1 - new), terms * new])


def _named(names: Sequence[str], weights: Floats) -> Weights:
    return dict(zip(names, weights.tolist(), strict=True))


def _ordered(weights: Weights, names: Sequence[str]) -> Floats:
    return np.array([weights.get(name, 0) for name in names], np.float32)


def _by_item(known: Weights, new: Weights, parts: SubTranslations) -> Floats:
    """Fields by items: each item's own mix of the two sets of weights."""
    both = np.column_stack([_ordered(known, parts.names), _ordered(new, parts.names)])
    return both[:, :1] * (1 - parts.newness) + both[:, 1:] * parts.newness
