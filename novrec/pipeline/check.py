"""A run's checks of its config, inputs and destinations, and a description of the data. The gate is not applied."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from novrec.config import Config
from novrec.data.catalogue import Catalogue
from novrec.data.loading import Loaded, load
from novrec.data.validation import plan_validation
from novrec.exports.steps import check_exports
from novrec.pipeline.memory import Needs, check_memory, gigabytes
from novrec.ranking.serving import Serving
from novrec.runs.placement import check_output
from novrec.runs.table import check_table
from novrec.storage import Folder
from novrec.training.protocol import described

COMMONEST = 8

Lines = Iterator[tuple[str, str]]


def check(config: Config, spark: SparkSession, as_of: date | None = None) -> dict[str, dict[str, str]]:
    """Raise what a run would raise for them. Otherwise return the findings, by heading and by name."""
    check_output(config, spark, as_of)
    if config.output.table:
        check_table(spark, config.output.table, Folder(config.output.path, spark))
    check_exports(config.export, spark)
    loaded = load(spark, config, as_of, test=True)
    Serving.of(loaded.data, config, {})
    holdout = plan_validation(loaded.data, config.validation)
    loaded.data.release()
    findings: dict[str, Iterable[tuple[str, str]]] = {
        "Interactions": [*_interactions(loaded), ("a run validates on", described(holdout))],
        "Catalogue": _catalogue(loaded, described=config.items is not None),
        "Commonest values": _commonest(loaded.data.catalogue),
        "Left out": _left_out(loaded),
        f"Memory for {config.model.kind} (estimated)": _memory(check_memory(config, loaded), loaded),
    }
    return {heading: found for heading, lines in findings.items() if (found := dict(lines))}


def _interactions(loaded: Loaded) -> Lines:
    profile, likes = loaded.profile, np.sort(loaded.data.counts.item_likes)[::-1]
    if files := [file["bytes"] for file in loaded.files]:
        yield "files read", f"{len(files):,}, with {sum(files) / 1e6:,.1f} MB"
    yield "usable rows", f"{profile['rows']:,}, of which {profile['repeated_rows']:,} repeat a user and item"
    yield "likes", f"{profile['likes']:,}, or {profile['likes'] / profile['users_with_likes']:,.1f} a user who has any"
    yield (
        "users",
        "{users:,}, of whom {users_with_likes:,} have likes and {users_served:,} get a list".format(**profile),
    )
    yield "top 1% of items", f"have {likes[: math.ceil(len(likes) / 100)].sum() / likes.sum():.0%} of the likes"
    if (latest := profile["latest_time"]) and latest > 0:
        yield "latest event", f"{datetime.fromtimestamp(latest, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _catalogue(loaded: Loaded, described: bool) -> Lines:
    profile = loaded.profile
    yield "items", "{items:,}, of which {items_with_likes:,} have likes".format(**profile)
    if described:
        matched, logged = profile["items_logged_and_described"], profile["items_logged"]
        yield "in the items table", f"{matched:,} of the {logged:,} logged items ({matched / logged:.1%})"
        yield "with genres", f"{profile['items_with_genres']:,}"
    for name, feature in loaded.data.catalogue.features.items():
        lengths = pc.list_value_length(feature.values) if feature.kind == "tags" else pc.binary_length(feature.values)
        yield f"with {name} ({feature.kind})", f"{np.count_nonzero(lengths.fill_null(0)):,}"
    if not loaded.data.listable.all():
        yield "allowed for everyone", f"{loaded.data.listable.sum():,}"


def _commonest(catalogue: Catalogue) -> Lines:
    columns = {"genres": catalogue.genres.names.take(catalogue.genres.vectors.indices)}
    for name, feature in catalogue.features.items():
        if feature.kind != "text":
            columns[name] = pc.list_flatten(feature.values) if feature.kind == "tags" else feature.values
    for name, values in columns.items():
        counted = pa.Table.from_struct_array(pc.value_counts(values.drop_null()))
        first = counted.sort_by([("counts", "descending"), ("values", "ascending")])[:COMMONEST].to_pylist()
        if first:
            shown = ", ".join(f'"{row["values"]}" {row["counts"]:,}' for row in first)
            yield f"{name} ({len(counted):,})", shown


def _left_out(loaded: Loaded) -> Lines:
    for name, reasons in loaded.skipped.items():
        for reason, found in reasons.items():
            examples = ", ".join(f'"{example}"' for example in found["examples"] if example)
            yield f"{name}: {reason}", f"{found['rows']:,}" + f", such as {examples}" * bool(examples)


def _memory(needs: Needs, loaded: Loaded) -> Lines:
    yield (
        "driver",
        f"{gigabytes(needs.driver_heap)} of heap, and {gigabytes(needs.driver_python)} of overhead for Python",
    )
    yield "each executor core", f"{gigabytes(needs.task_python)} of overhead for Python"
    yield "all executors", f"{gigabytes(needs.cached)} of heap or disk for cached blocks"
    yield "blocks", f"{loaded.profile['blocks']:,}, so training keeps at most as many tasks busy"
