"""The one way to train, for `run`, `evaluate`, `sweep`, `tune` and the Python API.

1. The validation pass hides the validation likes, fits the model on the rest, and makes every choice.
2. The final pass keeps those choices, and learns from all events.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from novrec.config import Config
from novrec.config.lists import NoveltySettings
from novrec.config.model import ModelSettings
from novrec.data.dataset import Dataset, Holdout
from novrec.data.validation import plan_validation, with_validation
from novrec.metrics.measure import Measured
from novrec.models.base import Model, State, model_class
from novrec.progress import log, stage
from novrec.ranking.eligibility import Assortment
from novrec.ranking.policy import ListPolicy
from novrec.ranking.serving import Serving
from novrec.training.dial import dial
from novrec.training.figures import summary_of
from novrec.training.rivals import measured_beside_rivals

VALIDATION_PASS, FINAL_PASS = "Validation pass", "Final pass"
BYTES_HELD_TOGETHER = 256 << 20  # of the models that a study has in hand at once


@dataclass(frozen=True)
class System:
    """A model with a novelty setting: what a study compares."""

    model: ModelSettings
    novelty: NoveltySettings | None = None


@dataclass(frozen=True)
class Trained:
    """What a run publishes and stores."""

    validation: Dataset
    validated: Model  # the state after the validation pass, from which a warm start continues
    model: Model
    serving: Serving
    metrics: Measured  # of the main lists
    facts: dict[str, Any]


@dataclass(frozen=True)
class Finished:
    """One model of a study, with the policy and the facts of each system that ranks with it."""

    model: Model
    repeat: int
    policies: dict[str, ListPolicy]
    facts: dict[str, dict[str, Any]]


class Trainer:
    """Training on one dataset, which has no held-out likes of its own."""

    def __init__(self, data: Dataset, config: Config, holdout: Holdout | None = None) -> None:
        self.data, self.config = data, config
        self.holdout = holdout or plan_validation(data, config.validation)
        self._hidden = with_validation(data, self.holdout)
        log.info("Validating on %s", described(self.holdout))

    @cached_property
    def validation(self) -> Dataset:
        """The data without its validation likes. Where no user has any, nothing is hidden."""
        return self._hidden if self._hidden.counts.measurable else self.data

    def validated(self, settings: ModelSettings, seed: int, start: State | None = None) -> Model:
        with stage(VALIDATION_PASS):
            return model_class(settings.kind).fit(self.validation, settings, seed, start)

    def on_validation(self, policy: ListPolicy) -> ListPolicy:
        """At a cut in time, an item without likes is withheld: tonight's catalogue may know it only from later days."""
        liked = Assortment.of(self.validation.counts.item_likes > 0)
        return replace(policy, assortment=policy.assortment & liked) if self.holdout.cut else policy

    def validation_policy(self, novelty: NoveltySettings | None = None) -> ListPolicy:
        return self.on_validation(ListPolicy.of(self.validation, self.config.lists, novelty))

    def train(self, start: State | None = None) -> Trained:
        """The config's model, with the figures of each kind of list. `start` is an earlier state, on `validation`."""
        config, policies, dials = self.config, {}, {}
        serving = Serving.of(self.validation, config, {})
        validated = self.validated(config.model.settings(), config.seed, start)
        with stage(VALIDATION_PASS):
            for key, table in config.list_tables.items():
                policy = self.on_validation(serving.policies[key])
                policies[key], dials[key] = dial(validated, self.validation, policy, table.novelty)
            figures = measured_beside_rivals(validated, self.validation, policies)
        model = self._finished(validated)
        metrics, facts = summary_of(figures, dials, serving.shares)
        serving = Serving.of(self.data, config, {key: policy.weight for key, policy in policies.items()})
        return Trained(self.validation, validated, model, serving, metrics, model.facts | self.facts | facts)

    def train_systems(self, systems: Mapping[str, System], repeats: int) -> Iterator[list[Finished]]:
        """Each system's model as `train` makes it, for `repeats` seeds, in batches. Systems share what they can."""
        users_of: dict[str, dict[str, System]] = defaultdict(dict)
        for name, system in systems.items():
            self._policy(system.novelty)  # a setting that the data cannot serve fails before any training
            users_of[system.model.model_dump_json()][name] = system
        without_dial = defaultdict(list)
        for sharing in users_of.values():
            settings = next(iter(sharing.values())).model
            for repeat in range(repeats):
                if any(_has_aim(system.novelty) for system in sharing.values()):
                    yield [self._dialled(settings, repeat, sharing)]
                else:
                    without_dial[model_class(settings.kind)].append((settings, repeat, sharing))
        for kind, waiting in without_dial.items():
            size = max(1, BYTES_HELD_TOGETHER // max(kind.memory(self.data, waiting[0][0]).shared, 1))
            for batch in (waiting[first : first + size] for first in range(0, len(waiting), size)):
                recipes = [(settings, self.config.seed + repeat) for settings, repeat, _ in batch]
                with stage(", ".join(dict.fromkeys(settings.kind for settings, _ in recipes))):
                    models = kind.fit_and_finish(self.validation, self.data, recipes)
                yield [self._for_systems(model, *each[1:]) for model, each in zip(models, batch, strict=True)]

    @property
    def facts(self) -> dict[str, Any]:
        """What the manifest says of the validation likes, and of the log's pace."""
        cut = self.holdout.cut
        validation = asdict(self.holdout) | {"cut": cut and datetime.fromtimestamp(cut, UTC).isoformat(" ", "seconds")}
        return {"validation": validation} | (
            {"half_life_days": self.data.trends.half_life} if self.data.has_clock else {}
        )

    def release(self) -> None:
        self._hidden.release()

    def _finished(self, validated: Model) -> Model:
        with stage(FINAL_PASS):
            return validated.finish(self.data)

    def _policy(self, novelty: NoveltySettings | None) -> ListPolicy:
        return ListPolicy.of(self.data, self.config.lists, novelty)

    def _for_systems(self, model: Model, repeat: int, systems: Mapping[str, System]) -> Finished:
        policies = {name: self._policy(system.novelty) for name, system in systems.items()}
        return Finished(model, repeat, policies, dict.fromkeys(systems, model.facts))

    def _dialled(self, settings: ModelSettings, repeat: int, systems: Mapping[str, System]) -> Finished:
        validated = self.validated(settings, self.config.seed + repeat)
        finished = self._for_systems(self._finished(validated), repeat, systems)
        for name, system in systems.items():
            if _has_aim(system.novelty):
                policy, facts = dial(validated, self.validation, self.validation_policy(system.novelty), system.novelty)
                finished.policies[name] = finished.policies[name].weighted(policy.weight)
                finished.facts[name] = finished.facts[name] | {"novelty": facts}
        return finished


def described(holdout: Holdout) -> str:
    if holdout.days:
        what = f"the last {holdout.days:g} days" if holdout.days > 1 else f"the last {24 * holdout.days:g} hours"
    else:
        what = "each user's latest likes" if holdout.split == "last" else "a few likes of each user, drawn at random"
    return what + (f", since {holdout.note}" if holdout.note else "")


def _has_aim(novelty: NoveltySettings | None) -> bool:
    return novelty is not None and novelty.weight is None
