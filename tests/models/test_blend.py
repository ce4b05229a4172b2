import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import expit, softmax

from novrec.data.events import Likes
from novrec.models.hybrid.evidence import new_item_discount
from novrec.models.hybrid.hedge import hedged
from novrec.models.hybrid.loss import logistic_loss
from novrec.models.hybrid.model import topped_up
from novrec.models.hybrid.network import Network, fit_network, loss_and_gradients, shares_of
from novrec.models.hybrid.own_items import OwnItems
from novrec.models.hybrid.scoring import levels_of
from novrec.models.hybrid.traits import DAY, eras, item_sums, rhythm_sums
from novrec.models.softmax import Examples
from tests.made import events_of
from tests.models.test_softmax import choices

PRIOR = {"a": 1.0, "b": 0.0, "noise": 0.0}


def product(features):
    return 3 * features[..., 0] * features[..., 1]


def test_gradients_match_finite_differences():
    rng, examples = np.random.default_rng(1), choices(product, 5, signals=3)
    parameters = [rng.standard_normal(shape) for shape in (3, (3, 4), 4, 4)]
    loss, gradients = loss_and_gradients(parameters, examples)
    for values, gradient in zip(parameters, gradients, strict=True):
        for index in np.ndindex(values.shape):
            values[index] += 1e-6
            slope = (loss_and_gradients(parameters, examples)[0] - loss) / 1e-6
            values[index] -= 1e-6
            np.testing.assert_allclose(gradient[index], slope, atol=1e-3)


@given(st.integers(0, 1000), st.integers(1, 15))
def test_the_loss_is_the_logistic_one_at_the_users_best_intercept(seed, hits):
    scores, places = np.random.default_rng(seed).normal(0, 2, 40), np.arange(40)
    taken, filled = places < hits, places < 30
    best = minimize_scalar(lambda shift: np.logaddexp(0, np.where(taken, -1, 1) * (scores + shift))[filled].sum())
    loss, slopes = logistic_loss(scores[None], Examples(scores[None], 0.5 * taken[None], filled[None]))
    np.testing.assert_allclose(loss, 0.5 * best.fun, rtol=1e-5)
    np.testing.assert_allclose(slopes[0], 0.5 * filled * (expit(scores + best.x) - taken), atol=1e-3)


@given(st.integers(0, 1000), st.sampled_from([0, 1, 300]), st.sampled_from([1, 9, 10]))
def test_the_loss_stays_finite_for_wild_scores_and_for_a_shortlist_of_nothing_but_hits(seed, spread, hits):
    scores, places = np.random.default_rng(seed).normal(0, spread, (1, 12)).astype(np.float32), np.arange(12)[None]
    loss, slopes = logistic_loss(scores, Examples(scores, places < hits, places < 10))
    assert np.isfinite(loss)
    assert (np.abs(slopes) <= 1).all()


def test_the_network_learns_an_interaction_that_no_linear_blend_can_and_says_what_it_used():
    examples, unseen = choices(product, 4000, signals=3), choices(product, 300, signals=3, seed=1).features
    network = fit_network([examples], PRIOR, seed=1)
    assert (network(unseen).argmax(axis=1) == product(unseen).argmax(axis=1)).mean() > 0.8
    assert shares_of(network, [examples])["noise"] < 0.1


def test_with_few_examples_the_blend_is_the_prior():
    examples = choices(product, 10, signals=3)
    np.testing.assert_array_equal(fit_network([examples], PRIOR, seed=1)(examples.features), examples.features[..., 0])


def test_the_hedge_gives_a_quarter_of_the_score_to_the_best_single_signal_at_its_own_weight():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((300, 100, 3), np.float32)
    examples = Examples(features, rng.random((300, 100)) < expit(2 * features[..., 1] - 2), np.ones((300, 100), bool))
    prior_only = fit_network([], PRIOR, seed=1)
    np.testing.assert_allclose(hedged(prior_only, [examples]).linear, [0.75, 0.25 * 2, 0], atol=0.05)
    assert hedged(prior_only, []) is prior_only


def test_a_saved_network_reads_other_signals_by_name():
    examples = choices(product, 100, signals=3)
    network = fit_network([examples], PRIOR, seed=1)
    moved = Network.from_json(network.as_json()).reading(["b", "added", "a"])
    a, b, added = np.moveaxis(examples.features, 2, 0)
    expected = network(np.dstack([a, b, np.full_like(a, network.means[2])]))
    np.testing.assert_allclose(moved(np.dstack([b, added, a])), expected, atol=1e-5)


def test_new_items_get_the_translation_models_chances_and_the_blend_shares_out_the_rest():
    blend, translation = np.array([[7.0, 5, 99, 99]]), np.log([[1.0, 2, 1, 99]])
    new, filled = np.array([[False, False, True, False]]), np.array([[True, True, True, False]])
    of_blend, of_translation = levels_of(blend, translation, new, filled)
    np.testing.assert_allclose(np.exp(translation - of_translation)[0, 2], 0.25)
    np.testing.assert_allclose(np.exp(blend - of_blend)[0, :2], 0.75 * softmax([7, 5]))


def test_a_catalogue_of_mostly_unliked_items_discounts_them_further():
    assert new_item_discount(np.arange(1000) >= 990) == 0.25
    assert new_item_discount(np.arange(1010) >= 10) == 0.001


def test_content_fills_only_the_places_that_likes_leave():
    by_likes = sparse.csr_array([[0, 0.01, 0, 0], [0.2, 0, 0.1, 0]])
    by_content = sparse.csr_array([[0, 9, 1, 3], [0, 0, 0, 50]])
    np.testing.assert_allclose(
        topped_up(by_likes, by_content, 2, slice(None)).toarray(), [[0, 0.01, 0, -0.25], [0.2, 0, 0.1, 0]]
    )


def test_an_items_era_is_the_mean_and_spread_of_its_days():
    times = np.array([100.5, 7, 104]) * DAY
    likes = Likes(np.array([0, 2, 3]), np.array([0, 2, 0]), times, times)
    found = eras(np.array([2, 0, 1]), *item_sums(likes, 3)[:2])
    assert found["mean_day"].tolist() == [102, 0, 7]
    assert found["spread_days"].tolist() == [2, 0, 0]


def test_an_items_rhythm_sums_its_users_returns_and_days():
    rows = [[(0, 1), (0, 4), (0, 8), (2, 9)], [(0, 6)]]
    events = events_of([[(item, day * DAY) for item, day in row] for row in rows], times=float)
    assert rhythm_sums(events, 10 * DAY, 3).tolist() == [[2, 0, 0], [7, 0, 0], [9 + 4, 0, 1]]


def test_a_stray_row_in_the_future_counts_in_a_rhythm_as_today():
    events = events_of([[(0, 4 * DAY), (0, 3e6 * DAY), (1, 3e6 * DAY)]], times=float)
    assert rhythm_sums(events, 10 * DAY, 2).tolist() == [[1, 0], [6, 0], [6, 0]]


def test_a_pairs_share_of_visits_fades_by_visits_or_by_days():
    rows = [[(0, 1), (0, 5), (1, 3), (1, 5)], [(1, 9)]]
    own = OwnItems(events_of([[(item, day * DAY) for item, day in row] for row in rows], times=float))
    np.testing.assert_allclose(own.share_of_visits(1, by_days=False), [5 / 7, 6 / 7, 1], rtol=1e-6)
    np.testing.assert_allclose(own.share_of_visits(1, by_days=True), [17 / 21, 20 / 21, 1], rtol=1e-6)
