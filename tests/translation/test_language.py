from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from novrec.models.translation import language
from novrec.models.translation.fields import fields_of
from novrec.models.translation.language import count_ngrams, log_priors, sentences_of
from tests.translation.examples import catalogue_of, topical_library


def priors_of(spark, likes, order=2, smoothing=0.5, **features):
    fields = fields_of(None, catalogue_of(len(likes), **features))
    return log_priors(spark.sparkContext, fields, np.array(likes), order, smoothing)[1:]


def plain_prior(text, texts, likes, order):
    """The mean log-probability of a text's words, by counting tuples."""

    def ngrams(words):
        padded = ["<s>"] * order + words
        return [[tuple(padded[end - n : end + 1]) for n in range(order)] for end in range(order, len(padded))]

    counts = Counter()
    for words, weight in zip(texts, likes, strict=True):
        for ngram in (ngram for ending in ngrams(words) for ngram in ending):
            counts.update({ngram: weight, (*ngram[:-1], "any"): weight})
    logs = []
    for ending in ngrams(text):
        probability = 1 / len({word for words in texts for word in words})
        for ngram in ending:
            if context := counts[(*ngram[:-1], "any")]:
                probability = 0.7 * counts[ngram] / context + 0.3 * probability
        logs.append(np.log(probability))
    return np.mean(logs)


@given(
    st.lists(st.tuples(st.lists(st.sampled_from("abc"), min_size=1, max_size=6), st.integers(0, 4)), min_size=1),
    st.integers(1, 4),
)
def test_priors_of_any_order_match_plain_counting(spark, items, order):
    texts, likes = zip(*items, strict=True)
    [priors] = priors_of(spark, likes, order, 0.3, text=("text", [" ".join(text) for text in texts]))
    assert priors == pytest.approx([plain_prior(text, texts, likes, order) for text in texts])


def test_an_item_nobody_took_has_the_popularity_of_its_words_and_never_zero(spark):
    [priors] = priors_of(spark, [9, 0, 0], text=("text", ["learn excel", "learn excel", "knit socks"]))
    assert priors[0] == priors[1] > priors[2] > -np.inf


def test_a_long_description_is_no_less_likely_for_its_length(spark):
    [priors] = priors_of(spark, [1, 1], order=1, text=("text", ["a b", "a b " * 200]))
    assert priors[0] == pytest.approx(priors[1])


def test_categories_form_one_sequence(spark):
    kinds, levels = ["video", "video", "quiz", None], ["easy", "hard", "hard", "easy"]
    priors = priors_of(spark, [3, 1, 4, 0], smoothing=1e-9, kind=("category", kinds), level=("category", levels))
    expected = [[4 / 8, 4 / 8, 4 / 8, np.nan], [3 / 4, 1 / 4, 4 / 4, 3 / 8]]
    assert np.exp(priors) == pytest.approx(np.array(expected), nan_ok=True)


def test_counts_on_spark_are_the_same_for_any_partitioning_and_keep_the_most_frequent(spark, monkeypatch):
    corpus, likes = sentences_of(fields_of(None, topical_library()[0])), np.arange(120) % 7

    def counts(tokens_per_piece):
        monkeypatch.setattr(language, "TOKENS_PER_PIECE", tokens_per_piece)
        return count_ngrams(spark.sparkContext, corpus, likes, order=3).sort_index()

    whole = counts(10**6)
    assert counts(400).equals(whole)
    assert counts(37).equals(whole)

    monkeypatch.setattr(language, "MAX_COUNTS", 2 * language.KEY_RANGES)
    pruned = counts(400)
    assert counts(37).equals(pruned)
    assert len(pruned) <= 2 * language.KEY_RANGES < len(whole)
    assert pruned.max() == whole.max()
    assert pruned.equals(whole[pruned.index])
