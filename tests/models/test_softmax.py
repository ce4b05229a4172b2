from dataclasses import replace

import numpy as np

from novrec.models.softmax import Examples, fit_weights, shortlist_examples
from novrec.ranking.scores import TileScores
from tests.made import block_of, rows_of


def choices(utility, users, signals=2, places=8, seed=0):
    """Each user takes one place, with the softmax of its utility as the chance."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((users, places, signals), np.float32)
    taken = (utility(features) + rng.gumbel(size=(users, places))).argmax(axis=1)
    return Examples(features, np.arange(places) == taken[:, None], np.ones((users, places), bool))


def test_the_weights_behind_generated_choices_are_recovered():
    examples = choices(lambda features: features @ [2, -1], 4000)
    np.testing.assert_allclose(fit_weights([examples], np.zeros(2)), [2, -1], atol=0.1)
    assert fit_weights([examples], np.zeros(2), lowest=0)[1] == 0


def test_without_examples_the_prior_stands():
    assert fit_weights([], np.array([0.3, 0.7])).tolist() == [0.3, 0.7]


def test_an_empty_place_has_no_say():
    examples = choices(lambda features: features @ [1, 1], 200)
    padded = Examples(
        np.pad(examples.features, [(0, 0), (0, 1), (0, 0)], constant_values=50),
        *(np.pad(flags, [(0, 0), (0, 1)]) for flags in (examples.hits, examples.filled)),
    )
    np.testing.assert_allclose(fit_weights([padded], np.zeros(2)), fit_weights([examples], np.zeros(2)), atol=1e-3)


def test_shortlists_leave_out_seen_items_and_users_without_a_hit():
    block = replace(block_of([[4], [4]], passed=[[3], []]), held_out=rows_of([[1], [0]]))

    def shortlists(users, eligible):
        scores = TileScores(np.tile(np.arange(5, dtype=np.float32), (len(users), 1)))
        return scores.candidates(2, eligible), lambda items: items[..., None]

    examples = Examples.joined(shortlist_examples(block, block.measurable, shortlists, 5, repeats=False))
    assert examples.features.tolist() == [[[2], [1]]]
    assert examples.hits.tolist() == [[False, True]]
