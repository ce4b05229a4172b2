"""The signals that the blend reads. Each is a function from a shortlist to users by places, or users by 1.

A signal depends on one user and one item, never on the rest of a shortlist, so it means the same under any allow list
or novelty shift. It is a rate, a ratio or a log-odds, so it also means the same after training on more days.
To add one, write its function and name it in `pair_signals`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from novrec.arrays import Floats, Ints
from novrec.data.timeline import DAY
from novrec.kernels.sparse import links
from novrec.models.hybrid import item_signals as of_items
from novrec.models.hybrid.evidence import Evidence, Histories
from novrec.models.hybrid.own_signals import own_signals
from novrec.models.hybrid.scope import Scope
from novrec.models.hybrid.shortlist import Shortlist

FAINT_LINK = 0.003  # the log of a sum of links flattens out below this

Signal = Callable[[Shortlist], Floats]

# Each of these is `link_sum` for a weighting of the history and a table of links.
LINK_SUMS = {
    "neighbours": ("whole", "neighbours"),
    "reverse_neighbours": ("whole", "reverse_neighbours"),
    "cosines": ("whole", "cosines"),
}
COUNTED_LINK_SUMS = {"neighbours_by_count": ("by_count", "neighbours")}
ORDERED_LINK_SUMS = {
    "neighbours_of_recent_likes": ("recent", "neighbours"),
    "successors_of_latest_likes": ("latest", "successors"),
    "successors_of_last_basket": ("last_basket", "successors"),
}
FADED_LINK_SUMS = {
    "uptake_after_faded_likes": ("faded", "uptake"),
    "neighbours_of_faded_likes": ("faded", "neighbours"),
    "recent_neighbours_of_faded_likes": ("faded", "recent_neighbours"),
    "recent_neighbours_of_latest_likes": ("latest", "recent_neighbours"),
    "recent_shares_of_latest_likes": ("latest", "recent_shares"),
    "uptake_after_latest_likes": ("latest", "uptake"),
}


def pair_signals(scope: Scope, fields: Sequence[str]) -> dict[str, Signal]:
    """Those that such a log gives. `fields` are the translation model's."""
    plain: list[Signal] = [neighbours_unsquashed, strongest_neighbour, neighbour_count, strongest_cosine, cosine_count]
    plain += [neighbours_per_like, bpr_cosine, translation, history_length]
    plain += [bpr, length_of_user_factors] * (not scope.horizon)  # these grow as the final pass learns the last days
    plain += [follows_last_basket, precedes_latest_likes, age_beside_last_like, factors_of_latest_likes] * scope.ordered
    plain += [days_away] * bool(scope.horizon)
    plain += [faded_history_length, appetite_for_new_items, strongest_recent_shares, recent_share_count] * scope.fades
    plain += [second_step, strength_of_guesses] * scope.looks_ahead
    plain += [second_step_by_cosines] * (scope.looks_ahead and not scope.horizon)
    sums = LINK_SUMS | (COUNTED_LINK_SUMS if scope.counted else {}) | (ORDERED_LINK_SUMS if scope.ordered else {})
    sums |= FADED_LINK_SUMS if scope.fades else {}
    return (
        {signal.__name__: signal for signal in plain}
        | {name: partial(link_sum, *way) for name, way in sums.items()}
        | {f"translation_of_{field}": partial(translation_of_field, number) for number, field in enumerate(fields)}
        | {
            f"neighbours_of_{kind}_events": partial(neighbours_of_kind, number)
            for kind, number in scope.numbers.items()
        }
        | own_signals(scope)
    )


# Where habits fill the lists, these gained nothing on later days of public logs, and took most of the time.
IDLE_BESIDE_HABITS = {
    *("reverse_neighbours", "cosines", "strongest_cosine", "cosine_count", "second_step", "strength_of_guesses"),
    *("follows_last_basket", "precedes_latest_likes", "bpr_cosine", "factors_of_latest_likes"),
    *COUNTED_LINK_SUMS,
    *ORDERED_LINK_SUMS,
    *FADED_LINK_SUMS.keys() - {"recent_shares_of_latest_likes"},
}

# The user's mean of each of these item signals, over their likes, is a signal too.
HISTORY_MEANS = ("popularity", "brevity_of_its_users_histories", "weight_on_it")


def signal_names(scope: Scope, fields: Sequence[str]) -> list[str]:
    """Every signal that such a log gives, in the order that `Signals` needs."""
    return [*of_items.item_signals(scope), *(f"history_{name}" for name in HISTORY_MEANS), *pair_signals(scope, fields)]


class Signals:
    """The named signals, for the users of one block. Those of items alone are worked out once."""

    def __init__(self, evidence: Evidence, names: Sequence[str]) -> None:
        by_item = of_items.item_signals(evidence.scope)
        by_pair = pair_signals(evidence.scope, evidence.translator.names)

        def columns(*names: str) -> Floats:
            if names not in evidence.columns:
                stacked = np.column_stack([by_item[name](evidence) for name in names])
                evidence.columns[names] = stacked.astype(np.float32)
            return evidence.columns[names]

        self._of_items, self._of_histories = columns(*filter(by_item.__contains__, names)), columns(*HISTORY_MEANS)
        self._of_pairs = [by_pair[name] for name in names if name in by_pair]

    def at(self, histories: Histories, items: Ints) -> Floats:
        """Users by places by signals."""
        shortlist, of_items = Shortlist(histories, items), self._of_items.shape[1]
        first = of_items + len(HISTORY_MEANS)
        signals = np.empty((first + len(self._of_pairs), *items.shape), np.float32)
        signals[:of_items] = np.moveaxis(self._of_items.take(items, axis=0), 2, 0)
        means = histories.whole @ self._of_histories / histories.likes.lengths[:, None]
        signals[of_items:first] = means.T[..., None]
        for row, signal in enumerate(self._of_pairs, first):
            signals[row] = signal(shortlist)
        return np.moveaxis(signals, 0, 2)


def link_sum(weighting: str, table: str, shortlist: Shortlist) -> Floats:
    """log(1 + Σ weight of a like · its link to the item / FAINT_LINK)"""
    return _squashed(shortlist.links(weighting, table).total)


def neighbours_unsquashed(shortlist: Shortlist) -> Floats:
    """The sum of the likes' neighbour weights on the item: the `neighbours` model's score."""
    return shortlist.links("whole", "neighbours").total


def strongest_neighbour(shortlist: Shortlist) -> Floats:
    """The largest of those weights, squashed."""
    return _squashed(shortlist.links("whole", "neighbours").strongest)


def neighbour_count(shortlist: Shortlist) -> Floats:
    """log(1 + the likes that have a weight on the item)"""
    return _log1p(shortlist.links("whole", "neighbours").count)


def strongest_cosine(shortlist: Shortlist) -> Floats:
    """The largest cosine of the item and a like, by their users, squashed."""
    return _squashed(shortlist.links("whole", "cosines").strongest)


def cosine_count(shortlist: Shortlist) -> Floats:
    """log(1 + the likes that are among the item's strongest pairs)"""
    return _log1p(shortlist.links("whole", "cosines").count)


def neighbours_per_like(shortlist: Shortlist) -> Floats:
    """log(1 + 1000·the mean of the likes' neighbour weights on the item)"""
    return _log1p(neighbours_unsquashed(shortlist) * np.float32(1000 / shortlist.histories.likes.lengths[:, None]))


def second_step(shortlist: Shortlist) -> Floats:
    """The neighbour weights on the item from the user's likeliest next items, each weighted by its own score."""
    return link_sum("guesses", "recent_neighbours" if shortlist.evidence.scope.horizon else "neighbours", shortlist)


def second_step_by_cosines(shortlist: Shortlist) -> Floats:
    """The same, by those items' cosines with it."""
    return link_sum("guesses", "cosines", shortlist)


def strength_of_guesses(shortlist: Shortlist) -> Floats:
    """The sum of those items' scores, squashed: how predictable the user is."""
    return _squashed(shortlist.histories.guesses.sum(axis=1))[:, None]


def strongest_recent_shares(shortlist: Shortlist) -> Floats:
    """Of the latest likes' shares of users who lately had the item too, the largest, squashed."""
    return _squashed(shortlist.links("latest", "recent_shares").strongest)


def recent_share_count(shortlist: Shortlist) -> Floats:
    """log(1 + the latest likes that have such a share)"""
    return _log1p(shortlist.links("latest", "recent_shares").count)


def neighbours_of_kind(number: int, shortlist: Shortlist) -> Floats:
    """`link_sum` over the items on which the user has an event of one kind. Its weight is that kind's worth."""
    return _squashed(
        links(shortlist.histories.of_kind(number), shortlist.evidence.links["neighbours"], shortlist.items).total
    )


def follows_last_basket(shortlist: Shortlist) -> Floats:
    """The translation model's lift of the item's id, after the likes of the last basket."""
    return shortlist.links("last_basket", "followers").total


def precedes_latest_likes(shortlist: Shortlist) -> Floats:
    """The same lift the other way round: of the latest likes, after the item."""
    return shortlist.links("latest", "leaders").total


def bpr(shortlist: Shortlist) -> Floats:
    """p·q, for the user's factors p and the item's q."""
    return shortlist.bpr_scores


def bpr_cosine(shortlist: Shortlist) -> Floats:
    """p·q / (|p|·|q|)"""
    lengths = shortlist.evidence.factor_lengths[shortlist.items] * length_of_user_factors(shortlist)
    return shortlist.bpr_scores / (lengths + 1e-6)


def length_of_user_factors(shortlist: Shortlist) -> Floats:
    """|p|, which is larger for a clearer taste."""
    return np.linalg.norm(shortlist.histories.tastes, axis=1, keepdims=True)


def factors_of_latest_likes(shortlist: Shortlist) -> Floats:
    """The cosine of q and the weighted sum of the latest likes' factors."""
    latest = shortlist.evidence.item_factors.sums(shortlist.histories.latest)
    lengths = shortlist.evidence.factor_lengths[shortlist.items] * np.linalg.norm(latest, axis=1, keepdims=True)
    return shortlist.factor_products(latest) / (lengths + 1e-6)


def translation(shortlist: Shortlist) -> Floats:
    """The translation model's score: the log-odds of the item, given the latest likes."""
    evidence, items = shortlist.evidence, shortlist.items
    return evidence.base[items] + np.einsum("upf,upf->up", shortlist.fields, evidence.field_weights.T[items])


def translation_of_field(number: int, shortlist: Shortlist) -> Floats:
    """log P(latest likes | item) by one field."""
    return shortlist.fields[..., number]


def history_length(shortlist: Shortlist) -> Floats:
    """log(the user's likes)"""
    return np.log(shortlist.histories.likes.lengths)[:, None]


def faded_history_length(shortlist: Shortlist) -> Floats:
    """log(1 + the sum of the user's faded likes)"""
    return np.log1p(shortlist.histories.faded.sum(axis=1))[:, None]


def appetite_for_new_items(shortlist: Shortlist) -> Floats:
    """log(1 + 10·the user's likes faded from their first event / the same from their last)"""
    histories = shortlist.histories
    first, last = (histories.fading(times) for times in (histories.likes.first_times, histories.likes.last_times))
    shares = np.bincount(histories.likes.owners, first) / np.bincount(histories.likes.owners, last)
    return np.log1p(10 * shares)[:, None]


def days_away(shortlist: Shortlist) -> Floats:
    """log(0.05 + the horizons since the user's last like)"""
    scope = shortlist.evidence.scope
    assert scope.now and scope.horizon
    return np.log(0.05 + np.maximum(scope.now - shortlist.histories.last_times, 0) / DAY / scope.horizon)[:, None]


def age_beside_last_like(shortlist: Shortlist) -> Floats:
    """arcsinh((the day of the user's last like - the mean day of the item's likes) / (1 + their deviation))"""
    traits, items = shortlist.evidence.traits, shortlist.items
    days = (shortlist.histories.last_times // DAY)[:, None] - traits["mean_day"][items]
    return np.arcsinh(days / (traits["spread_days"][items] + 1))


def _squashed(weights: Floats) -> Floats:
    return _log1p(weights / FAINT_LINK)


def _log1p(values: Floats) -> Floats:
    """NumPy's own is several times slower on a CPU without AVX-512."""
    return np.log(1 + values)
