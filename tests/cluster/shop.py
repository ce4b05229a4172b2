"""A generated shop: forty days of a log in which users and items come and go, and likes that it never shows."""

import json

import numpy as np
import pandas as pd

DAYS, EVENTS, HIDDEN = 40, 25, 10
FIRST_DAY = pd.Timestamp("2026-01-01", tz="UTC")


def generated(users, items=400):
    """The log, the catalogue, and each user's hidden likes."""
    random = np.random.default_rng(0)
    traits = random.normal(size=(items, 6))
    appeal = random.normal(size=(users, 6)) @ traits.T + random.normal(size=items) + random.gumbel(size=(users, items))
    liked = random.permuted(np.argsort(-appeal)[:, : EVENTS + HIDDEN], axis=1)
    shown = liked[:, :EVENTS]
    # Each user is active for 20 days, and each item is on sale for 50.
    days = random.uniform(-15, DAYS - 5, (users, 1)) + random.uniform(0, 20, shown.shape)
    launches = random.uniform(-48, DAYS - 2, items)
    days = np.clip(days, launches[shown], launches[shown] + 50)
    times = FIRST_DAY + pd.to_timedelta(np.rint(days.ravel() * 86_400), unit="s")
    log = pd.DataFrame({"user_id": np.repeat(np.arange(users), EVENTS), "item_id": shown.ravel(), "at": times})
    genres = ["|".join(f"genre {k}" for k in np.flatnonzero(row > 0.5)) for row in traits]
    return log, pd.DataFrame({"item_id": np.arange(items), "genres": genres}), liked[:, EVENTS:]


def written(folder, users):
    """Write the shop and a config for it. Returns the config's path."""
    log, items, _ = generated(users)
    log.to_parquet(folder / "log.parquet", coerce_timestamps="us")
    items.to_csv(folder / "items.csv", index=False)
    config = folder / "novrec.toml"
    config.write_text(
        f"""
        interactions.path = {json.dumps(str(folder / "log.parquet"))}
        items = {{ path = {json.dumps(str(folder / "items.csv"))}, genres = "genres" }}
        model.blocks = 2
        output.path = "out"
        """
    )
    return config


def settings(out, **model):
    return [f"--set=output.path={out}", *(f"--set=model.{key}={value}" for key, value in model.items())]


def published(out):
    """The lists as a consumer finds them."""
    lists = pd.read_parquet(out / "runs" / (out / "CURRENT").read_text().strip() / "recommendations")
    return lists.drop(columns="because").sort_values(["user_id", "rank"], ignore_index=True)


def manifest(out, run_id):
    return json.loads((out / "runs" / run_id / "manifest.json").read_text())
