"""All the lists that a config asks for: the main ones or their arms, and each placement."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql.types import StructType

from novrec.arrays import Ints
from novrec.config import Config
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.ranking.arms import arms_of
from novrec.ranking.merchandising import Merchandising
from novrec.ranking.policy import ListPolicy
from novrec.ranking.rank import rank_many
from novrec.ranking.scores import Lists, Scorer
from novrec.ranking.tables import list_tables, lists_schema

RECOMMENDATIONS = "recommendations"


def table_of(key: str) -> str:
    """Where in a run's folder the lists with this key are."""
    return key.replace(".", "/") if key.startswith("placements.") else RECOMMENDATIONS


@dataclass(frozen=True)
class Served:
    """One kind of list, for those users of a block who are in one arm."""

    key: str
    arm: str | None
    lists: Lists

    def tables(self, user_ids: pa.Array, item_ids: pa.Array, kind: str) -> Iterator[pa.Table]:
        for table in list_tables(user_ids, self.lists, item_ids, kind):
            yield table.append_column("arm", pa.repeat(self.arm, len(table))) if self.arm else table


@dataclass(frozen=True)
class Serving:
    policies: Mapping[str, ListPolicy]  # by the keys of `Config.list_tables`
    shares: Mapping[str, float]  # of the arms, by name

    @classmethod
    def of(cls, data: Dataset, config: Config, weights: Mapping[str, float]) -> Serving:
        """`weights` has the novelty weights that the dial found, by key."""
        policies = {}
        shared_rules: dict[str, Merchandising] = {}  # what ranking works out for some rules is cached with them
        for key, table in config.list_tables.items():
            policy = ListPolicy.of(data, table, table.novelty, key)
            rules = shared_rules.setdefault(table.model_dump_json(include={"cap", "boost", "new_items"}), policy.rules)
            policies[key] = replace(policy, rules=rules, weight=weights.get(key, policy.weight))
        return cls(policies, {name: arm.share for name, arm in config.arms.items()})

    @property
    def tables(self) -> list[str]:
        return list(dict.fromkeys(map(table_of, self.policies)))

    def only(self, table: str) -> Serving:
        return Serving({key: each for key, each in self.policies.items() if table_of(key) == table}, self.shares)

    def schema(self, data: Dataset) -> StructType:
        return lists_schema(data).add("arm", "string") if self.shares else lists_schema(data)

    def rank(self, block: UserBlock, scorer: Scorer, users: Ints) -> list[Served]:
        """Each user's lists. The main one follows their arm."""
        served = []
        for arm, members, policies in self.by_arm(block, users):
            lists = rank_many(block, scorer, members, list(policies.values()), explain=True)
            served += [Served(key, arm, each) for key, each in zip(policies, lists, strict=True)]
        return served

    def by_arm(self, block: UserBlock, users: Ints) -> Iterator[tuple[str | None, Ints, dict[str, ListPolicy]]]:
        """Each arm, with those of the users who are in it and the policies of their lists. With no arms it is None."""
        arms: list[str | None] = [*self.shares] or [None]
        positions = arms_of(block.keys[users], self.shares) if self.shares else np.zeros(len(users))
        for position, arm in enumerate(arms):
            keys = [key for key in self.policies if not key.startswith("arms.") or key == f"arms.{arm}"]
            yield arm, users[positions == position], {key: self.policies[key] for key in keys}
