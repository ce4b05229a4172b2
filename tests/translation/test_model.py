import numpy as np
import pytest
from pydantic import ValidationError

from novrec.data.validation import with_validation
from novrec.errors import InputError
from novrec.models.translation.model import Translation
from novrec.models.translation.settings import TranslationSettings
from novrec.storage import Folder
from tests.translation.examples import catalogue_of, dataset_of, scores_of, topical_library

TOPICS, TAKEN = 8, 96


@pytest.fixture(scope="module")
def library(spark):
    return dataset_of(spark, *topical_library())


@pytest.fixture(scope="module", params=["log-linear", "linear"])
def model(request, library):
    return Translation.fit(with_validation(library), TranslationSettings(ensemble=request.param), seed=1).finish(
        library
    )


def test_fitted_weights_trust_the_field_that_predicts(model):
    weights = model.facts["weights"]
    if model.facts["ensemble"] == "linear":
        assert sum(weights["alphas"].values()) == pytest.approx(1)
    for_new_items = weights.get("alphas") or weights["new_item_translation"]
    assert for_new_items["blurb"] > 3 * for_new_items["colour"]


def test_new_items_on_a_users_topic_beat_known_items_off_it(model, library):
    scores, items = scores_of(model, library), np.arange(len(library.catalogue))
    for user in range(TOPICS):
        on_topic = items % TOPICS == user
        assert scores[user, on_topic & (items >= TAKEN)].min() > scores[user, ~on_topic].max()


def test_the_reason_for_a_new_item_is_the_history_item_on_its_topic(spark, model, library):
    reader = dataset_of(spark, library.catalogue, [[0, 1, 2, 3]])
    assert scores_of(model, reader, [[TAKEN + 2, TAKEN]])[0, :, 0].tolist() == [2, 0]


def test_similar_items_share_a_topic_even_when_new(model, library):
    items, similar = model.similar(library, 3)[:].nonzero()
    assert np.bincount(items).tolist() == [3] * len(library.catalogue)
    assert (items % TOPICS == similar % TOPICS).all()


def test_a_saved_model_scores_as_before_and_ranks_items_added_since(spark, model, library, tmp_path):
    def loaded(data):
        renumbering = data.catalogue.renumbering(library.catalogue.ids)
        return Translation.load(Folder(str(tmp_path)), data, model.settings, renumbering)

    model.save(Folder(str(tmp_path)), library)
    np.testing.assert_array_equal(scores_of(loaded(library), library), scores_of(model, library))

    grown = dataset_of(spark, topical_library(per_topic=16)[0], [[3, 11]])
    assert scores_of(loaded(grown), grown)[0, -TOPICS:].argmax() == 3


def test_counts_and_tables_are_the_same_for_any_number_of_blocks(spark):
    settings = TranslationSettings(field_weights={"item_id": 1, "blurb": 1})
    one, many = (
        Translation.fit(dataset_of(spark, *topical_library(), timed=True, blocks=blocks), settings, seed=1)
        for blocks in (1, 3)
    )
    np.testing.assert_array_equal(one.pairs.toarray(), many.pairs.toarray())
    np.testing.assert_array_equal(one.parts.priors, many.parts.priors)
    np.testing.assert_array_equal(one.parts.translator.lifts.toarray(), many.parts.translator.lifts.toarray())


def test_the_id_alone_learns_what_comes_next(spark):
    catalogue = catalogue_of(12)
    courses = dataset_of(spark, catalogue, [range(start, start + 5) for start in range(8)] * 5, timed=True)
    model = Translation.fit(with_validation(courses), TranslationSettings(), seed=1).finish(courses)
    [scores] = scores_of(model, dataset_of(spark, catalogue, [[5]], timed=True))
    assert scores.argmax() == 6
    assert scores[7] > scores[4]


@pytest.mark.parametrize("ensemble", ["log-linear", "linear"])
def test_a_log_with_no_pairs_and_no_validation_rows_ranks_by_content(spark, ensemble):
    data = dataset_of(spark, catalogue_of(4, genres=[["a"], ["b"], ["a"], ["b"]]), [[0], [1]])
    scores = scores_of(Translation.fit(with_validation(data), TranslationSettings(ensemble=ensemble), seed=1), data)
    assert scores[:, 2:].argmax(axis=1).tolist() == [0, 1]


def test_a_weight_for_an_unknown_field_is_refused_with_the_known_ones(library):
    with pytest.raises(InputError, match=r'"blurp".*item_id, blurb, colour'):
        Translation.fit(library, TranslationSettings(field_weights={"blurp": 1}), seed=1)


@pytest.mark.parametrize("weights", [{}, {"title": 0}, {"title": 2, "item_id": -1}])
def test_weights_that_cannot_be_scaled_to_shares_are_refused(weights):
    with pytest.raises(ValidationError):
        TranslationSettings(field_weights=weights)
