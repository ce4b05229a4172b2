"""Equations 6, 7 and 9 of Lin et al. on three courses, worked on paper.

    course  title      likes
    0       red fox    3
    1       red hen    1
    2       fox hen    2

Three learners took course 0 first. One went on to course 1, and two to course 2.
"""

from math import exp, log, sqrt

import numpy as np
import pytest

from novrec.models.translation.estimation import own_tokens, translations
from novrec.models.translation.fields import fields_of
from novrec.models.translation.language import count_ngrams, sentences_of, token_probabilities
from novrec.models.translation.model import Translation
from novrec.models.translation.settings import TranslationSettings
from tests.translation.examples import catalogue_of, dataset_of, scores_of

CATALOGUE = catalogue_of(3, title=("text", ["red fox", "red hen", "fox hen"]))
HISTORIES = [[0, 1], [0, 2], [0, 2]]
LIKES = np.array([3, 1, 2])
SHARES = {"translation_share": 0.3, "background_share": 0.8, "backward_weight": 0}

# Of the 12 words in liked titles, red is 4, fox 5 and hen 3. Half of each estimate goes to the order below.
FOX, HEN, RED = ((count / 12 + 1 / 3) / 2 for count in (5, 3, 4))
TITLE_PRIORS = [
    sqrt((4 / 6 + RED) / 2 * (3 / 4 + FOX) / 2),
    sqrt((4 / 6 + RED) / 2 * (1 / 4 + HEN) / 2),
    sqrt((2 / 6 + FOX) / 2 * (2 / 2 + HEN) / 2),
]

# Every word is in two titles, so P_l(w) is 1/2 and P(w) is 1/3. Only "red fox" ever comes earlier, so every word
# translates to red and to fox with probability 1/2 each. P(w|l) for those two is then 0.7·P_l(w) + 0.3·1/2.
HAS, LACKS = (1 + 0.2 / 0.8 * (0.7 * own + 0.3 / 2) * 3 for own in (1 / 2, 0))
TITLE_LIKELIHOODS = [HAS, sqrt(HAS * LACKS), sqrt(HAS * LACKS)]  # of the history "red fox", per word

# Course 0 leads once to course 1 and twice to course 2. Each count is divided by √(likes + 1).
LEADS = np.array([0, 1 / sqrt(2), 2 / sqrt(3)])
ID_LIKELIHOODS = 1 + 100 * LEADS / LEADS.sum()


def normalised(values):
    return values / np.sum(values)


P_TITLE = normalised(np.multiply(TITLE_PRIORS, TITLE_LIKELIHOODS))
P_ID = normalised(LIKES / 6 * ID_LIKELIHOODS)


def fitted(spark, **settings):
    return Translation.fit(
        dataset_of(spark, CATALOGUE, HISTORIES, timed=True), TranslationSettings(**SHARES | settings), 1
    )


def scores_after_course_0(spark, **settings):
    return scores_of(fitted(spark, **settings), dataset_of(spark, CATALOGUE, [[0]], timed=True))[0]


def test_equation_6_divides_the_count_of_an_ngram_by_that_of_its_context(spark):
    [titles] = sentences_of(fields_of(None, CATALOGUE))
    counts = count_ngrams(spark.sparkContext, [titles], LIKES, order=2)
    probabilities = token_probabilities(titles, counts, np.array([3]), order=2, smoothing=0)
    assert probabilities == pytest.approx([4 / 6, 3 / 4, 4 / 6, 1 / 4, 2 / 6, 2 / 2])


def test_pairs_run_forwards_and_count_a_little_backwards(spark):
    assert fitted(spark, backward_weight=0.25).pairs.toarray().tolist() == [[0, 1, 2], [0.25, 0, 0], [0.5, 0, 0]]


def test_translations_run_from_the_later_item_to_the_history(spark):
    model = fitted(spark)
    [table] = translations(spark.sparkContext, [own_tokens(model.fields[0], 50)], model.pairs)
    assert table.toarray() == pytest.approx(np.array([[1 / 2, 0, 1 / 2]] * 3))  # fox, hen, red


def test_equation_7_multiplies_the_language_model_by_the_translation_model(spark):
    assert scores_after_course_0(spark, ensemble="linear", field_weights={"title": 1}) == pytest.approx(P_TITLE, 1e-5)


def test_equation_9_sums_the_sub_translations_with_weights_that_sum_to_1(spark):
    scores = scores_after_course_0(spark, ensemble="linear", field_weights={"item_id": 1, "title": 3})
    assert scores == pytest.approx(0.25 * P_ID + 0.75 * P_TITLE, 1e-5)


def test_the_log_linear_ensemble_multiplies_powers_of_the_sub_translations(spark):
    scores = scores_after_course_0(spark, field_weights={"item_id": 1, "title": 3})
    expected = [exp(0.25 * log(by_id) + 0.75 * log(by_title)) for by_id, by_title in zip(P_ID, P_TITLE, strict=True)]
    assert normalised(np.exp(scores)) == pytest.approx(normalised(expected), 1e-5)
