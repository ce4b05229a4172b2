import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from novrec.kernels.sparse import strongest
from novrec.models.translation import estimation, products
from novrec.models.translation.ensembles import likeliest_shares
from novrec.models.translation.fields import fields_of
from novrec.models.translation.settings import TranslationSettings
from novrec.models.translation.translator import Translator
from tests.made import rows_of
from tests.translation.examples import catalogue_of

SIZE = 60


def translator_of(spark, catalogue, pairs=None, likes=None, timed=True):
    size = len(catalogue)
    pairs = sparse.csr_array((size, size) if pairs is None else pairs, dtype=np.float32)
    likes = np.ones(size, int) if likes is None else likes
    return Translator.fit(
        spark.sparkContext, fields_of(None, catalogue), pairs, likes, TranslationSettings(decay=0.5), timed
    )


def generated(spark, seed):
    """Common and rare tokens, empty fields and new items."""
    random = np.random.default_rng(seed)
    texts = [" ".join(f"w{word}" for word in random.zipf(1.3, random.integers(9))) for _ in range(SIZE)]
    makers = [f"m{maker}" if maker else None for maker in random.integers(30, size=SIZE)]
    likes = random.integers(4, size=SIZE)
    pairs = random.random((SIZE, SIZE)) * (random.random((SIZE, SIZE)) < 0.02) * (likes > 0)
    return translator_of(spark, catalogue_of(SIZE, text=("text", texts), maker=("category", makers)), pairs, likes)


def item_by_item(translator):
    """Fields by history items by items, in dense arithmetic."""
    own, lifts = translator.own.toarray(), translator.lifts.toarray()
    by_tokens = [(own * (translator.token_fields == field)) @ lifts.T for field in (1, 2)]
    return np.array([translator.followers.toarray(), *by_tokens])


@given(st.integers(0, 1000))
def test_tiles_shortlists_and_reasons_match_dense_arithmetic(spark, seed):
    translator, random = generated(spark, seed), np.random.default_rng(seed)
    histories = translator.histories(rows_of([random.permutation(SIZE)[:length] for length in (1, 4, 9)]))
    weights, base, items = random.random((3, SIZE)), random.random(SIZE), np.tile(random.permutation(SIZE)[:9], (3, 1))

    tables, described = item_by_item(translator), translator.described[:, None]
    scores = histories.toarray() @ tables
    scores = np.where(described, scores, scores.mean(axis=2, where=described, keepdims=True))
    tile = translator.mixture(weights).tile(histories) + base
    np.testing.assert_allclose(tile, base + (weights[:, None] * scores).sum(axis=0), rtol=1e-4)
    np.testing.assert_allclose(translator.at(histories, items), scores[..., items[0]].transpose(1, 2, 0), rtol=1e-4)

    terms = histories.toarray()[:, None] * (weights[:, None] * tables).sum(axis=0).T[items]
    reasons = translator.because(histories, items, weights.T[items])
    named = np.where(reasons >= 0, np.take_along_axis(terms, reasons, axis=2), 0)
    np.testing.assert_allclose(named, -np.sort(-terms)[..., :3], rtol=1e-4)
    assert (named[reasons >= 0] > 0).all()


def test_an_empty_place_has_no_reasons(spark):
    translator = generated(spark, 0)
    histories = translator.histories(rows_of([range(SIZE)]))
    assert translator.because(histories, np.array([[-1]]), np.ones(3)).tolist() == [[[-1, -1, -1]]]


def test_an_empty_field_scores_between_a_match_and_a_mismatch(spark):
    translator = translator_of(spark, catalogue_of(5, author=("category", ["Woolf", "Woolf", "Poe", "Poe", None])))
    [[_, match, mismatch, _, empty]] = translator.mixture(np.array([0, 1])).tile(translator.histories(rows_of([[0]])))
    assert match > mismatch
    assert empty == pytest.approx((match + mismatch) / 2)


def test_recent_likes_weigh_more_only_in_a_timed_log(spark):
    for timed, expected in ((True, [2 / 5**0.5, 1 / 5**0.5]), (False, [2**-0.5, 2**-0.5])):
        histories = translator_of(spark, catalogue_of(2), timed=timed).histories(rows_of([[1, 0]], timed=True))
        assert histories.toarray()[0] == pytest.approx(expected)


def test_tables_are_the_same_for_any_partitioning(spark, monkeypatch):
    whole = generated(spark, 0).lifts.toarray()
    for entries in (7, 60):
        monkeypatch.setattr(products, "ENTRIES_PER_PIECE", entries)
        np.testing.assert_array_equal(generated(spark, 0).lifts.toarray(), whole)


def test_a_token_in_every_item_leaves_every_table_linear_in_the_catalogue(spark):
    size = 3000
    catalogue = catalogue_of(size, text=("text", [f"the w{item // 2}" for item in range(size)]))
    translator = translator_of(spark, catalogue, sparse.eye_array(size, k=2))
    mixture = translator.mixture(np.ones(2))
    assert translator.lifts.nnz <= size * (2 + estimation.TRANSLATED_TOKENS)
    assert mixture.common.shape[1] <= estimation.TRANSLATIONS
    similar = translator.similar(np.array([0, 1]), count=3)[:]
    assert np.diff(similar.indptr).max() == 3
    assert not similar.diagonal().any()
    assert strongest(similar, 1).indices.tolist() == [item ^ 1 for item in range(size)]


def test_a_large_catalogue_keeps_fewer_tokens_an_item(spark, monkeypatch):
    monkeypatch.setattr(estimation, "MAX_ENTRIES", 10)
    translator = translator_of(spark, catalogue_of(2, text=("text", ["a b c d e f g h i j"] * 2)))
    assert np.diff(translator.own.indptr).tolist() == [5, 5]


def test_the_linear_ensemble_shares_weight_by_the_likes_that_each_field_explains():
    probabilities = np.array([[0.1, 0]] * 5 + [[0, 0.3]] + [[0, 0]])
    assert likeliest_shares(probabilities) == pytest.approx([(5 + 1) / 8, (1 + 1) / 8])
    assert likeliest_shares(np.empty((0, 4))) == pytest.approx([0.25] * 4)
