"""The command line. Spark and the models are imported only inside the commands that need them."""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence

from novrec.cli import history, inspection, jobs, studies
from novrec.cli.command import novrec

__all__ = ["history", "inspection", "jobs", "main", "studies", "submitted"]  # a module registers its commands


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Success returns, because Databricks takes any `SystemExit` for a failure."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # cron's locale may have no letters for a title
    try:
        novrec(arguments, prog_name="novrec")
    except SystemExit as ended:
        if ended.code:
            raise


def submitted(name: str) -> None:
    """Run the named command with the arguments of a script under spark-submit."""
    main([name, *sys.argv[1:]])
