"""The command line. Spark and the models are imported only inside the commands that need them."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from novrec.cli import jobs
from novrec.cli.command import novrec

for _name in ("history", "inspection", "studies"):
    if find_spec(f"novrec.cli.{_name}"):
        import_module(f"novrec.cli.{_name}")

__all__ = ["jobs", "main", "submitted"]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Success returns, because Databricks takes any `SystemExit` for a failure."""
    try:
        novrec(arguments, prog_name="novrec")
    except SystemExit as ended:
        if ended.code:
            raise


def submitted(name: str) -> None:
    """Run the named command with the arguments of a script under spark-submit."""
    main([name, *sys.argv[1:]])
