import numpy as np
import pandas as pd
import pytest

from novrec.config.loading import parse_config
from novrec.data.loading import load

USERS, ITEMS, TASTES = 160, 60, 4
QUICK_BPR = {"kind": "bpr", "factors": 8, "epochs": 20, "local_epochs": 20, "regularization": 0.01}


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A generated log. User u likes ten items of genre u % 4, one a day, and two others."""
    folder, rng = tmp_path_factory.mktemp("log"), np.random.default_rng(0)
    rows = []
    for user in range(USERS):
        own = np.arange(ITEMS) % TASTES == user % TASTES
        liked = [*rng.choice(np.flatnonzero(own), 10, replace=False), *rng.choice(np.flatnonzero(~own), 2, False)]
        rows += [
            (f"u{user}", f"i{item}", 1_700_000_000 + 86_400 * day) for day, item in enumerate(rng.permutation(liked))
        ]
    pd.DataFrame(rows, columns=["user_id", "item_id", "time"]).to_parquet(folder / "log.parquet")
    items = [(f"i{item}", f"Title {item}", f"g{item % TASTES}") for item in range(ITEMS)]
    pd.DataFrame(items, columns=["item_id", "title", "genres"]).to_parquet(folder / "items.parquet")
    return folder


@pytest.fixture(scope="session")
def config_with(files):
    def config(**tables):
        usual = {
            "interactions": {"path": str(files / "log.parquet"), "time": "time"},
            "items": {"path": str(files / "items.parquet"), "title": "title", "genres": "genres"},
            "model": {"kind": "popular", "blocks": 2},
            "lists": {"size": 5},
            "output": {"path": str(files.parent / "studies")},
        }
        return parse_config(usual | tables)

    return config


@pytest.fixture(scope="session")
def data(spark, config_with):
    return load(spark, config_with()).data
