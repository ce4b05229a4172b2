"""The hybrid on the driver: it trains the components, and fits their blend on validation likes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from pyspark import RDD
from scipy import sparse

from novrec.config import Config
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.kernels.sparse import compact, strongest
from novrec.models.base import Memory, Model, Range
from novrec.models.bpr.model import Bpr
from novrec.models.factors import Factors
from novrec.models.hybrid.components import Components
from novrec.models.hybrid.fitting import fitted_blends
from novrec.models.hybrid.migration import upgraded_blend
from novrec.models.hybrid.network import Network
from novrec.models.hybrid.scope import Scope
from novrec.models.hybrid.scoring import hybrid_scorer
from novrec.models.hybrid.settings import HybridSettings
from novrec.models.hybrid.signals import signal_names
from novrec.models.hybrid.tastes import Tastes
from novrec.models.neighbours.model import Neighbours
from novrec.models.translation.model import Translation
from novrec.ranking.scores import Scorer
from novrec.ranking.similar import OnDemand, Related
from novrec.storage import Folder


@dataclass(frozen=True)
class Hybrid(Model[HybridSettings]):
    settings: HybridSettings
    components: Components
    networks: dict[bool, Network]  # by whether lists may have repeats. The first is that of the main lists
    blend: dict[str, Any]  # facts about that one
    final_network: Network | None = None  # that takes that one's place in the final pass

    warm_start_keys: ClassVar = ("factors", "learning_rate", "regularization", "candidates")

    @classmethod
    def search_space(cls, config: Config) -> dict[str, Range]:
        parts = Neighbours.search_space(config) | Translation.search_space(config) | Bpr.search_space(config)
        return {key: parts[key] for key in ("neighbours", "ridge", "decay", "regularization") if key in parts}

    @classmethod
    def memory(cls, data: Dataset, settings: HybridSettings) -> Memory:
        return Tastes.memory(data, settings) + Neighbours.memory(data, settings) + Translation.memory(data, settings)

    @classmethod
    def fit(cls, data: Dataset, settings: HybridSettings, seed: int, start: Tastes | None = None) -> Self:
        components = Components.fit(data, settings, seed, start)
        return cls(settings, components, *fitted_blends(components, data, seed))

    def finish(self, data: Dataset) -> Self:
        return replace(self.with_final_choices(), components=self.components.finish(data, self.settings))

    def with_final_choices(self) -> Self:
        final = {next(iter(self.networks)): self.final_network} if self.final_network else {}
        return replace(self, networks=self.networks | final, final_network=None)

    def scorers(self, data: Dataset) -> RDD[tuple[UserBlock, Scorer]]:
        names = signal_names(self.components.scope.on(data), self.components.translation.parts.names)
        networks = {
            repeats: network.reading([name for name in names if name in network.names])
            for repeats, network in self.networks.items()
        }
        return self.components.evidence(data).map(lambda each: (each[0], hybrid_scorer(*each, networks)))

    def factorisation(self, data: Dataset) -> Factors:
        return self.components.tastes.factorisation(data)

    @property
    def warm_state(self) -> Tastes:
        return self.components.tastes

    @classmethod
    def warm_state_class(cls) -> type[Tastes]:
        return Tastes

    def similar(self, data: Dataset, count: int) -> Related:
        """By neighbour weights. An item with too few, such as a new one, is topped up by content, in lower places."""
        by_likes = self.components.neighbours.similar(data, count)
        by_content = self.components.translation.similar(data, count, of=np.diff(by_likes.indptr) < count)
        return OnDemand(partial(topped_up, by_likes, by_content, count))

    def save(self, folder: Folder, data: Dataset) -> None:
        self.components.save(folder, data)
        scope = self.components.scope.as_json()
        networks = [{"repeats": repeats, "network": each.as_json()} for repeats, each in self.networks.items()]
        folder.write_json("blend.json", {"networks": networks, "scope": scope, "facts": self.blend})

    @classmethod
    def load(cls, folder: Folder, data: Dataset, settings: HybridSettings, renumbering: sparse.csr_array) -> Self:
        blend = upgraded_blend(folder.read_json("blend.json"))
        components = Components.load(folder, data, settings, renumbering, Scope(**blend["scope"]))
        networks = {each["repeats"]: Network.from_json(each["network"]) for each in blend["networks"]}
        return cls(settings, components, networks, blend["facts"])

    @property
    def facts(self) -> dict[str, Any]:
        parts = self.components
        fading = {"pair_half_life_days": parts.scope.half_life} if parts.scope.half_life else {}
        return (
            parts.tastes.bpr.facts | parts.neighbours.facts | parts.translation.facts | fading | {"blend": self.blend}
        )


def topped_up(first: Related, second: Related, count: int, items: slice) -> sparse.csr_array:
    """Each row's entries of `first`, which are positive, then its best others of `second`, scaled to lie below 0."""
    leading, others = first[items], second[items]
    others = compact(others - others * (leading > 0))
    others.data = -1 / (1 + np.maximum(others.data, 0))
    return strongest(leading + others, count)
