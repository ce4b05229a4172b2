import numpy as np
import pytest
from pyspark.ml.recommendation import ALS

from novrec.config.model import ModelSettings
from novrec.errors import InputError
from novrec.models.als import Als, solve_users
from tests.evaluation.blocks import rows_of


def test_users_are_solved_as_mllib_solves_them(spark):
    histories = [[0, 1], [1, 2, 3], [0, 3], [2]]
    likes = [(user, item, 1.0) for user, items in enumerate(histories) for item in items]
    als = ALS(rank=3, maxIter=1, regParam=0.3, alpha=5, implicitPrefs=True, numUserBlocks=1, numItemBlocks=1, seed=1)
    model = als.fit(spark.createDataFrame(likes, "user int, item int, rating float"))
    users, items = (
        np.array([row[1] for row in sorted(side.collect())]) for side in (model.userFactors, model.itemFactors)
    )
    assert solve_users(rows_of(histories), items, items.T @ items, 5, 0.3) == pytest.approx(users, abs=1e-5)


def test_more_epochs_than_the_stack_holds_are_refused(data):
    with pytest.raises(InputError, match="checkpoint"):
        Als.fit(data, ModelSettings(kind="als", epochs=100), seed=1)
