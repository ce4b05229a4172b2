"""A model against its rivals, on one split."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame

from novrec.arrays import Ints
from novrec.config import Config
from novrec.config.evaluation import Rival, default_rivals
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.exchange import frame_of, gathered, paired
from novrec.data.splits import without_test
from novrec.progress import log, step
from novrec.ranking.scores import Lists
from novrec.ranking.tables import list_tables, lists_schema
from novrec.studies.comparison import compare
from novrec.studies.listing import Entry, lists_of
from novrec.studies.outside import outside_lists
from novrec.studies.results import Comparison
from novrec.studies.tallies import Repeats
from novrec.training.protocol import Finished, System, Trainer


@dataclass(frozen=True)
class Evaluation:
    comparison: Comparison
    recommendations: DataFrame  # every system's lists of the first repeat, with a `model` column
    finished: Finished  # the model of the first repeat


def evaluate(data: Dataset, config: Config, outside: Mapping[str, DataFrame]) -> Evaluation:
    """`data` has the test likes held out. `outside` has the rows of each rival that gives `lists`, by its name."""
    repeats, kind = config.evaluation.repeats, config.model.kind
    rivals = config.compare or [Rival(name=each, kind=each) for each in default_rivals(config.lists) if each != kind]
    rival_names = [rival.name for rival in rivals]
    name = f"{kind} (model)" if kind in rival_names else kind
    systems = {name: System(config.model.settings(), config.novelty)}
    systems |= {rival.name: System(rival.model.settings(), rival.novelty) for rival in rivals if not rival.lists}

    made: list[RDD[Any]] = []
    facts = {}
    for rival, frame in outside.items():
        if not (config.evaluation.test or config.evaluation.cut):
            log.warning("%r is a fair rival only if it never saw the test likes. Set evaluation.test or .cut.", rival)
        with step("Reading a rival's lists"):
            given, facts[rival] = outside_lists(rival, frame, data, _listed_users, config.lists.size)
        made.append(given.mapValues(partial(dict.fromkeys, [(rival, repeat) for repeat in range(repeats)])))
    trainer = Trainer(without_test(data), config)
    finished = [each for batch in trainer.train_systems(systems, repeats) for each in batch]
    facts |= {system: chosen for each in finished if not each.repeat for system, chosen in each.facts.items()}

    with step("Ranking and comparing"):
        lists = _side_by_side([*made, lists_of(finished, data, _listed_users)], data, [name, *rival_names], repeats)
        comparison = compare(lists, data, config.evaluation.baseline or rival_names[0], config.lists.size)
    results = {system: replace(result, facts=facts[system]) for system, result in comparison.systems.items()}
    return Evaluation(
        replace(comparison, systems=results),
        _frame(lists, data, {system: each.model.kind for system, each in systems.items()}),
        next(each for each in finished if name in each.policies and not each.repeat),
    )


def _listed_users(block: UserBlock) -> Ints:
    return np.flatnonzero(block.served | (block.held_out.lengths > 0))


def _side_by_side(
    made: list[RDD[tuple[UserBlock, dict[Entry, Lists]]]], data: Dataset, names: list[str], repeats: int
) -> RDD[tuple[UserBlock, Repeats]]:
    """The shuffle also keeps the lists, so that writing them does not rank again."""

    def arranged(parts: list[dict[Entry, Lists]]) -> Repeats:
        lists = {entry: each for part in parts for entry, each in part.items()}
        return {name: [lists[name, repeat] for repeat in range(repeats)] for name in names}

    by_block = data.context.union([each.map(lambda pair: (pair[0].index, pair[1])) for each in made])
    return paired(data.blocks, gathered(by_block, data.blocks.getNumPartitions())).mapValues(arranged)


def _frame(lists: RDD[tuple[UserBlock, Repeats]], data: Dataset, kinds: Mapping[str, str]) -> DataFrame:
    item_ids = data.context.broadcast(data.catalogue.ids)

    def tables(block: UserBlock, systems: Repeats) -> Iterator[pa.Table]:
        for name, repeats in systems.items():
            for table in list_tables(block.user_ids, repeats[0], item_ids.value, kinds.get(name, "lists")):
                yield table.append_column("model", pa.repeat(name, len(table)))

    return frame_of(data.spark, lists.flatMap(lambda pair: tables(*pair)), lists_schema(data).add("model", "string"))
