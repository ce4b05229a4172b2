"""The commands that publish lists."""

from __future__ import annotations

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import click

from novrec.cli.command import as_of_option, command, force_option, novrec, reported, run_id_option
from novrec.config import Config
from novrec.config.loading import load_config

if TYPE_CHECKING:
    from novrec.runs.folders import Run

HEADLINE_METRICS = ("precision", "recall", "ndcg", "epd", "eild")

no_publish_option = click.option(
    "--no-publish", is_flag=True, help="Stop before publishing. To publish later, repeat the run id without this."
)


@command
@run_id_option
@as_of_option
@force_option
@no_publish_option
def run(config: Config, run_id: str | None, as_of: date | None, force: bool, no_publish: bool) -> None:
    """Read, train, measure, write lists, pass the gate and publish."""
    _print_summary(_run(config, run_id, as_of, force, not no_publish))


@command
@run_id_option
@as_of_option
@force_option
@no_publish_option
def recommend(config: Config, run_id: str | None, as_of: date | None, force: bool, no_publish: bool) -> None:
    """Publish fresh lists from the published model and today's histories, with no retraining."""
    from novrec.session import session_for

    with session_for(config) as spark:
        from novrec.pipeline import recommend

        _print_summary(recommend.recommend(config, spark, run_id, as_of, force, not no_publish))


@novrec.command()
@click.argument("folder", default="sample", type=click.Path(file_okay=False, path_type=Path))
def demo(folder: Path) -> None:
    """Generate a small sample in FOLDER, run the main job on it, and show one user's list."""
    from novrec.cli.inspection import print_user
    from novrec.sample import SHOWN_USER, write_sample

    with reported():
        config = load_config(str(write_sample(folder)))
        finished = _run(config, None, None, force=False)
        print_user(config, SHOWN_USER)
    _print_summary(finished)


def _run(config: Config, run_id: str | None, as_of: date | None, force: bool, publishing: bool = True) -> Run:
    from novrec.session import session_for

    with session_for(config) as spark:
        from novrec.pipeline import run

        return run.run(config, spark, run_id, as_of, force, publishing)


def _print_summary(finished: Run) -> None:
    metrics = finished.manifest.get("metrics", {})
    if measured := [f"{name} {metrics[name]:.3f}" for name in HEADLINE_METRICS if name in metrics]:
        click.echo(f"On {'validation rows' if 'ndcg' in metrics else 'a sample of the lists'}: {', '.join(measured)}")
    click.echo(f"Run {finished.id} is {finished.outcome}: {finished.folder}")
