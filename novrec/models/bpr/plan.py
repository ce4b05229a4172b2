"""How long BPR trains and with which settings: as the config says, or as validation likes choose where it is silent."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import accumulate, chain, repeat, takewhile
from typing import NamedTuple

import numpy as np

from novrec.data.dataset import Dataset
from novrec.models.bpr.local import Sgd
from novrec.models.bpr.settings import BprSettings
from novrec.models.bpr.shard import Setup

FACTORS, LEARNING_RATE = 64, 0.05
FACTORS_A_CANDIDATE = 4  # with fewer, a model cannot outscore its negatives, and shrinks to nothing
FEWEST_VALIDATION_USERS = 50  # with fewer, they would choose by noise
EPOCHS, MOST_EPOCHS = 60, 200  # without enough of them to stop by, and with
WARM_SHARE = 1 / 3  # of a cold start's epochs, at most, for a warm one

CHEAP_SAMPLES = 5 * 10**7  # a few seconds' training, which the finish repeats in full
CHEAP_FLOATS = 2**24  # of item factors. With more, moving them is most of a round, however few the samples
FINISH_SHARE = 0.1  # of the epochs, for a finish that continues

LOCAL_EPOCHS = 10
# From random factors, blocks that are left alone settle on different axes, and their changes cancel. Long first rounds
# cost 64 blocks a tenth of the nDCG on a log with faint tastes.
RAMP = (2, 2, 3, 3, 5, 5)


class Penalty(NamedTuple):
    """A regularization, and the number of candidates for each negative that suits it."""

    regularization: float
    candidates: int


# The strong one was about the best on validation likes of MovieLens 1M, goodbooks-10k and Book-Crossing alike. It can
# collapse on a small catalogue or faint tastes, where the others do not.
STRONG, MEDIUM, WEAK = Penalty(0.04, 16), Penalty(0.015, 4), Penalty(0.003, 8)


@dataclass(frozen=True)
class ColdStart:
    """What the last training from random factors settled on. Warm starts keep to it."""

    penalty: Penalty
    epochs: int


@dataclass(frozen=True)
class Plan:
    """The training before the finish."""

    setups: list[Setup]  # they train side by side, and the best on validation likes is kept
    epochs: int  # exactly, unless it stops early
    stops_early: bool


def plan_of(data: Dataset, settings: BprSettings, seed: int, earlier: ColdStart | None) -> Plan:
    can_choose = data.counts.measurable >= FEWEST_VALIDATION_USERS
    if earlier:
        penalties = [earlier.penalty]
    elif settings.regularization is not None or _has_huge_catalogue(data, settings):
        penalties = [STRONG]
    else:
        penalties = [STRONG, MEDIUM, WEAK] if can_choose else [MEDIUM]

    if settings.epochs:  # they include those of the finish
        epochs = settings.epochs - finishing_epochs(data, settings, settings.epochs)
    elif earlier:
        epochs = math.ceil(earlier.epochs * WARM_SHARE)
    else:
        epochs = MOST_EPOCHS if can_choose else EPOCHS
    return Plan([setup_of(settings, seed, each) for each in penalties], epochs, can_choose and not settings.epochs)


def finishing_epochs(data: Dataset, settings: BprSettings, epochs: int) -> int:
    """For how many epochs the finish continues a training of `epochs`. With 0 it trains again, as that is cheap."""
    if settings.finish_share:
        return math.ceil(round(epochs * settings.finish_share, 9))
    costly = epochs * data.counts.likes > CHEAP_SAMPLES or _has_huge_catalogue(data, settings)
    return math.ceil(round(epochs * FINISH_SHARE, 9)) if costly and data.counts.held_out and epochs > 1 else 0


def setup_of(settings: BprSettings, seed: int, penalty: Penalty = STRONG) -> Setup:
    """The settings, with their gaps filled from the defaults and the penalty."""
    factors, restricted = settings.factors or FACTORS, settings.kind == "bpr-dist" and settings.beta > 0
    sgd = Sgd(
        settings.learning_rate or LEARNING_RATE,
        penalty.regularization if settings.regularization is None else settings.regularization,
        settings.candidates or max(1, min(penalty.candidates, factors // FACTORS_A_CANDIDATE)),
        settings.beta if restricted else 0.0,
    )
    return Setup(factors, sgd, settings.tau if restricted else None, seed)


def round_lengths(epochs: int, local_epochs: int | None, ramp: bool) -> list[int]:
    """The epochs of each round. A `ramp` is for several blocks that start from random factors."""
    lengths = repeat(local_epochs) if local_epochs else chain(RAMP if ramp else (), repeat(LOCAL_EPOCHS))
    starts = takewhile(lambda start: start < epochs, accumulate(lengths, initial=0))
    return np.diff([*starts, epochs]).tolist()


def _has_huge_catalogue(data: Dataset, settings: BprSettings) -> bool:
    return len(data.catalogue) * (settings.factors or FACTORS) > CHEAP_FLOATS
