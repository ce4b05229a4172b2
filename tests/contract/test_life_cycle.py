"""Every kind learns something, survives being saved and loaded, and can be handed its own earlier state."""

from dataclasses import asdict, replace

import numpy as np
import pytest

from novrec.config.model import KINDS
from novrec.data.rows import Rows
from novrec.data.splits import without_test
from novrec.ranking.given import scores_of
from novrec.ranking.policy import ListPolicy
from novrec.ranking.rank import rank, ranked
from novrec.ranking.rerank import RERANKERS
from novrec.ranking.scores import TileScores
from novrec.runs.saved import SavedModel, save_trained
from novrec.storage import Folder
from novrec.training.protocol import Trainer
from tests.inputs.reading import config_of
from tests.made import dataset_of, measure, tastes

QUICK = {"factors": 16, "epochs": 10, "local_epochs": 10}
FLOORS = {"popular": 0.1, "frequent": 0.1}  # the others know who they recommend for
PERSONAL_FLOOR = 0.2


@pytest.fixture(scope="module")
def data(spark):
    log, items = tastes(users=800, items=200)
    tested = np.random.default_rng(0).random(len(log)) < 0.2
    return dataset_of(spark, log[~tested], items, log[tested])


@pytest.fixture(scope="module", params=list(KINDS))
def life(request, data, tmp_path_factory):
    keys = {"epochs": 4, "factors": 12, "alpha": 5, "regularization": 0.3} if request.param == "als" else QUICK
    config, folder = config_of(model={"kind": request.param, **keys}), Folder(tmp_path_factory.mktemp("model"))
    trainer = Trainer(without_test(data), config)
    trained = trainer.train()
    save_trained(folder, trained, trainer.data, config)
    return trainer, trained, SavedModel.at(folder)


def ndcg(model, data, policy):
    return measure(ranked(model.scorers(data), policy), data).means["ndcg"]


def test_it_passes_a_floor_that_a_random_scorer_fails(life, data):
    _, trained, _ = life

    def at_random(users):
        return TileScores(np.random.default_rng(0).random((len(users), 200), np.float32))

    chance = measure(
        ranked(data.blocks.map(lambda block: (block, at_random)), trained.serving.policies["lists"]), data
    ).means["ndcg"]
    assert (
        ndcg(trained.model, data, trained.serving.policies["lists"])
        > FLOORS.get(trained.model.settings.kind, PERSONAL_FLOOR)
        > chance
    )


def test_the_loaded_model_makes_the_same_lists(life, data):
    _, trained, saved = life
    [before], [after] = (
        ranked(model.scorers(data), trained.serving.policies["lists"]).values().collect()
        for model in (trained.model, saved.load(data))
    )
    np.testing.assert_array_equal(after.items, before.items)
    np.testing.assert_allclose(after.scores, before.scores, rtol=1e-4)
    assert saved.settings.model_dump() == trained.model.settings.model_dump()


def test_given_items_get_the_scores_and_reasons_of_the_lists(life):
    """They are scored beside lists of 3, and compared with lists of 20, so most are off the list."""
    trainer, trained, _ = life
    plain, users = ListPolicy.of(trainer.data, trainer.config.lists), np.arange(12)
    policies = [plain, *(replace(plain, method=method, weight=0.3) for method in RERANKERS)]

    def both_ways(block, scorer, policy):
        """Each user asks for their list, and for some of the first items whether they have seen them or not."""
        lists = rank(block, scorer, users, policy, explain=True)
        asked = [[*lists.items[user], *range(user**2)] for user in users]
        wanted = Rows.grouped(np.repeat(users, [*map(len, asked)]), np.concatenate(asked), len(users))
        size = 3 if policy.method == "shift" else policy.size  # the other methods' scores depend on it
        return lists, wanted, *scores_of(block, scorer, users, wanted, replace(policy, size=size))

    found = trained.model.scorers(trainer.data).flatMap(lambda pair: [both_ways(*pair, each) for each in policies])
    for policy, (lists, wanted, scores, reasons) in zip(policies, found.collect(), strict=True):
        listed = np.searchsorted(wanted.pairs, users[:, None] << 32 | lists.items)
        np.testing.assert_allclose(scores[listed], lists.scores, rtol=1e-5, atol=1e-6)
        np.testing.assert_array_equal(None if reasons is None else reasons[listed], lists.because)
        assert np.isfinite(scores).all()
        if policy.method != "shift":
            assert (np.delete(scores, listed) < np.delete(lists.scores[wanted.owners, -1], listed)).all()


def test_a_warm_start_is_as_accurate_and_its_keys_are_settings(life, data):
    trainer, trained, saved = life
    settings, keys = trained.model.settings, trained.model.warm_start_keys
    assert set(keys or ()) <= set(type(settings).model_fields)
    assert saved.record["holdout"] == (None if keys is None else asdict(trainer.holdout))
    start = saved.load(trainer.validation) if keys is None else saved.load_validated(trainer.validation, settings)
    warm = trainer.validated(settings, 1, start).finish(trainer.data)
    assert ndcg(warm, data, trained.serving.policies["lists"]) > 0.95 * ndcg(
        trained.model, data, trained.serving.policies["lists"]
    )
