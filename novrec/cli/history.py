"""The commands that look at earlier runs. For a local folder with no table or export, they start no Spark."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from novrec.cli.command import command
from novrec.config import Config
from novrec.storage import needs_spark

if TYPE_CHECKING:
    from novrec.runs.folders import Output, Run

COLUMNS = ("", "run", "night", "command", "outcome", "model", "rows", "users", "ndcg", "epd", "changed")


@command
def runs(config: Config) -> None:
    """List the runs, newest first. A star marks the published one."""
    with output_of(config, needs_session=False) as output:
        current = output.current_id()
        rows = [("*" * (run.id == current), *_cells(run, run.id == current)) for run in reversed(output.runs())]
    if not rows:
        click.echo(f"There are no runs in {output.folder}.")
        return
    widths = [max(map(len, column)) for column in zip(COLUMNS, *rows, strict=True)]
    for row in (COLUMNS, *rows):
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


@command
@click.option("--to", "run_id", metavar="ID", help="The run to publish. Default: the last with an earlier model.")
def rollback(config: Config, run_id: str | None) -> None:
    """Publish an earlier run, and move output.table and the exports with it."""
    from novrec.runs.publishing import roll_back

    with output_of(config, needs_session=bool(config.output.table or config.export)) as output:
        run = roll_back(output, config.output, run_id, config.export)
    click.echo(f"Run {run.id} is published: {run.folder}")


@contextmanager
def output_of(config: Config, needs_session: bool) -> Iterator[Output]:
    from novrec.runs.folders import Output

    submitted = "PYSPARK_GATEWAY_PORT" in os.environ  # a path without a scheme may then be on HDFS
    if needs_session or submitted or needs_spark(config.output.path):
        from novrec.session import session_for

        with session_for(config) as spark:
            yield Output(config.output.path, spark)
    else:
        yield Output(config.output.path)


def _cells(run: Run, is_current: bool) -> Iterator[str]:
    manifest, verdict = run.manifest, run.verdict
    counts, metrics = manifest.get("counts", {}), manifest.get("metrics", {})
    outcome = "killed" if verdict["outcome"] == "running" and not run.lock.is_held() else verdict["outcome"]
    if is_current:  # even if its driver was killed before it could say so
        outcome = "published"
    yield from (run.id, manifest["night"], manifest["command"], outcome + ", forced" * verdict["forced"])
    figures = [
        (manifest.get("model"), ""),
        (counts.get("rows"), ","),
        (counts.get("users_served"), ","),
        (metrics.get("ndcg"), ".4f"),
        (metrics.get("epd"), ".3f"),
        (manifest.get("change"), ".0%"),
    ]
    yield from ("-" if value is None else format(value, style) for value, style in figures)
