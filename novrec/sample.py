"""A small generated sample: invented books, and invented readers who each follow a few series and genres."""

from __future__ import annotations

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd

from novrec.errors import InputError

SHOWN_USER = "reader-1"
READERS = 1500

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
path = {ratings}
rating = "rating"
min_rating = 4

[items]
path = {books}
title = "title"
genres = "genres"

[novelty]
max_accuracy_loss = 0.05

[lists]
size = 10

[output]
path = {out}
"""


def write_sample(folder: Path) -> Path:
    """Write the books, the ratings and a config for them. Returns the config's path."""
    config, paths = folder / "novrec.toml", {name: folder / f"{name}.csv" for name in ("books", "ratings")}
    ours = config.is_file() and config.read_bytes().startswith(_MARK.encode())
    if folder.exists() and any(folder.iterdir()) and not ours:
        raise InputError(f"{folder} already holds other files.\nName an empty folder: novrec demo FOLDER")
    if not ours:
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(1)
        books = _books(rng)
        books[["item_id", "title", "genres"]].to_csv(paths["books"], index=False)
        _ratings(books, rng).to_csv(paths["ratings"], index=False)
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


def _ratings(books: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    fame, readers = rng.normal(size=len(books)), []
    series, genres = books["series"].to_numpy(), books["genre"].to_numpy()
    for reader in range(1, READERS + 1):
        favourites = rng.integers(len(books), size=3)
        appeal = 2.0 * np.isin(series, series[favourites]) + 1.5 * (genres == genres[favourites[0]])
        read = np.argsort(-(appeal + 0.7 * fame + rng.gumbel(size=len(books))))[: rng.integers(10, 30)]
        stars = np.clip(np.rint(3 + appeal[read] / 2 + rng.normal(0, 0.7, len(read))), 1, 5).astype(int)
        readers.append(pd.DataFrame({"user_id": f"reader-{reader}", "item_id": read + 1, "rating": stars}))
    return pd.concat(readers)
