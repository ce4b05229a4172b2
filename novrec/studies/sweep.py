"""Accuracy against novelty over a grid of settings: the paper's Figure 2, or the dial of any model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any, NamedTuple

from novrec.config import Config
from novrec.config.lists import NoveltySettings
from novrec.config.model import ModelSettings
from novrec.data.dataset import Dataset
from novrec.data.splits import without_test
from novrec.errors import InputError
from novrec.metrics.measure import measure_each
from novrec.models.bpr.settings import BprSettings
from novrec.progress import step
from novrec.studies.listing import lists_of
from novrec.studies.results import Point, Sweep
from novrec.training.protocol import System, Trainer

BPR_KINDS = ("bpr", "bpr-dist")
TAUS = (0.2, 0.4, 0.6, 0.8, 1.0)  # those of the paper's Figure 2
TENTHS = tuple(tenth / 10 for tenth in range(11))


class Place(NamedTuple):
    curve: str
    setting: str
    at: float


def sweep(data: Dataset, config: Config) -> Sweep:
    """`data` has the test likes held out."""
    systems = dict(grid(config, has_genres=bool(data.catalogue.genres.described.any())))
    if not systems:
        raise InputError("The sweep has no points.\nGive sweep.weights, or sweep.tau and sweep.beta, some values.")
    trainer = Trainer(without_test(data), config)
    if any(system.model.kind == "bpr-dist" for system in systems.values()):
        systems = _with_one_schedule(trainer, systems)
    named = {repr(place): system for place, system in systems.items()}
    repeats, facts = defaultdict(list), dict[str, Any]()
    for batch in trainer.train_systems(named, config.sweep.repeats):
        for each in batch:
            facts.setdefault(each.model.settings.kind, each.model.facts)
        with step("Ranking and measuring"):
            lists = lists_of(batch, data, lambda block: block.measurable)
            for (name, _), measured in measure_each(lists, data).items():
                repeats[name].append(measured.means)
    return Sweep([Point(*place, _mean(repeats[repr(place)])) for place in systems], facts)


def grid(config: Config, has_genres: bool) -> Iterator[tuple[Place, System]]:
    settings, model = config.sweep, config.model
    is_bpr = model.kind in BPR_KINDS

    def variant(kind: str, **changes: float) -> ModelSettings:
        return model.settings(kind).model_copy(update=changes)

    def given(values: list | None, usual: tuple) -> list:
        return list(dict.fromkeys(usual if values is None else values))

    if settings.tau or settings.beta or (is_bpr and has_genres):
        if not has_genres:
            raise InputError("sweep.tau and sweep.beta need genres, and no item has any.\nSet items.genres.")
        for tau in given(settings.tau, TAUS):
            for beta in sorted(given(settings.beta, TENTHS)):
                # With β = 0, τ changes nothing, so all the curves start from one plain BPR.
                point = variant("bpr-dist", tau=tau, beta=beta) if beta else variant("bpr")
                yield Place(f"bpr-dist, τ {tau:g}", "β", beta), System(point)
    methods = ("pd",) if is_bpr else ("shift", "pd", "mmr") if has_genres else ("shift", "pd")
    measure = config.novelty.measure if config.novelty else None
    for kind in given(settings.kinds, ("bpr" if is_bpr else model.kind,)):
        for method in given(settings.methods, methods):
            for weight in sorted(given(settings.weights, TENTHS)):
                novelty = NoveltySettings(method=method, measure=measure, weight=weight)
                yield Place(f"{kind} + {method}", "weight", weight), System(variant(kind), novelty)


def _with_one_schedule(trainer: Trainer, systems: dict[Place, System]) -> dict[Place, System]:
    """As in the paper, what is left open is tuned for plain BPR alone. The points can then train together."""
    plain = trainer.config.model.settings("bpr")
    assert isinstance(plain, BprSettings)
    if plain.epochs and plain.regularization is not None:
        return systems
    facts = trainer.validated(plain, trainer.config.seed).facts
    chosen = {key: facts[key] for key in ("epochs", "regularization", "candidates") if getattr(plain, key) is None}
    return {
        place: System(system.model.model_copy(update=chosen), system.novelty)
        if system.model.kind in BPR_KINDS
        else system
        for place, system in systems.items()
    }


def _mean(repeats: list[dict[str, float]]) -> dict[str, float]:
    return {metric: fmean(means[metric] for means in repeats) for metric in repeats[0]}
