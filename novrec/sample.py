"""A small generated sample: half a year of orders at an invented bookshop, whose readers each follow a few series."""

from __future__ import annotations

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd

from novrec.errors import InputError

SHOWN_USER = "reader-1"
READERS, DAYS, FIRST_DAY = 1500, 180, "2026-01-01"

_SUBJECTS = {
    "Mystery": ("Alibi", "Witness", "Inquest", "Cipher", "Verdict"),
    "Science fiction": ("Orbit", "Android", "Starship", "Nebula", "Signal"),
    "Fantasy": ("Dragon", "Crown", "Wizard", "Prophecy", "Sword"),
    "Romance": ("Promise", "Waltz", "Letter", "Courtship", "Vow"),
    "History": ("Empire", "Siege", "Treaty", "Dynasty", "Republic"),
    "Travel": ("Voyage", "Harbour", "Railway", "Island", "Caravan"),
}
_ADJECTIVES = ("Last", "Silent", "Broken", "Golden", "Hidden", "Northern", "Crimson", "Forgotten", "Second", "Winter")

_MARK = "# A generated sample, written by `novrec demo`. No book or reader in it is real."
_CONFIG = """\
{mark}

[interactions]
path = {orders}
time = "day"
basket = "order_id"

[items]
path = {books}
title = "title"
genres = "genres"

[novelty]
max_accuracy_loss = 0.05

[lists]
size = 10
cap = {{ series = 3 }}
new_items = {{ places = 1, days = 14 }}

[output]
path = {out}
"""


def write_sample(folder: Path) -> Path:
    """Write the books, the orders and a config for them. Returns the config's path."""
    config, paths = folder / "novrec.toml", {name: folder / f"{name}.csv" for name in ("books", "orders")}
    ours = config.is_file() and config.read_bytes().startswith(_MARK.encode())
    if folder.exists() and any(folder.iterdir()) and not ours:
        raise InputError(f"{folder} already holds other files.\nName an empty folder: novrec demo FOLDER")
    if not ours:
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(1)
        books = _books(rng)
        books[["item_id", "title", "genres", "series"]].to_csv(paths["books"], index=False)
        _orders(books, rng).to_csv(paths["orders"], index=False)
        quoted = {
            k: json.dumps(str(v.resolve()), ensure_ascii=False) for k, v in {**paths, "out": folder / "out"}.items()
        }
        config.write_text(_CONFIG.format(mark=_MARK, **quoted), encoding="utf-8")
    return config


def _books(rng: np.random.Generator) -> pd.DataFrame:
    books: list[tuple[int, str, str, str, str]] = []
    for genre, subjects in _SUBJECTS.items():
        for subject, adjective in itertools.product(subjects, _ADJECTIVES):
            genres = dict.fromkeys([genre, *rng.choice(list(_SUBJECTS), rng.integers(2))])
            books.append((len(books) + 1, f"The {adjective} {subject}", "|".join(genres), genre, subject))
    return pd.DataFrame(books, columns=["item_id", "title", "genres", "genre", "series"])


def _orders(books: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """A book sells best in the weeks after it comes out, and nobody buys one twice."""
    fame, launches = rng.normal(size=len(books)), rng.integers(-DAYS, DAYS, len(books))
    series, genres = (pd.factorize(books[name])[0] for name in ("series", "genre"))
    lines: list[tuple[str, str, int, int]] = []
    for reader in range(1, READERS + 1):
        favourites = rng.integers(len(books), size=3)
        appeal = 3.0 * np.isin(series, series[favourites]) + 1.5 * (genres == genres[favourites[0]]) + 0.7 * fame
        for day in np.sort(rng.choice(DAYS, rng.integers(3, 9), replace=False)):
            today = np.where(launches <= day, appeal + 2 * np.exp2((launches - day) / 20), -np.inf)
            bought = np.argsort(-(today + rng.gumbel(size=len(books))))[: rng.integers(1, 4)]
            appeal[bought] = -np.inf
            lines += [(f"{reader}-{day}", f"reader-{reader}", book + 1, day) for book in bought]
    orders = pd.DataFrame(lines, columns=["order_id", "user_id", "item_id", "day"])
    return orders.assign(day=pd.Timestamp(FIRST_DAY) + pd.to_timedelta(orders["day"], unit="D"))
