"""What every command shares: its config, its progress display and how it ends."""

from __future__ import annotations

import functools
import logging
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from typing import Any

import click

from novrec.config.loading import load_config
from novrec.config.secrets import hiding, redacted
from novrec.errors import NovrecError, Stopped
from novrec.interrupts import before_stopping, stopped_by_signals
from novrec.progress import shown_on_stderr

# A signal may end the JVM too, and Py4J logs a traceback for each call that then fails.
before_stopping.append(lambda: logging.disable(logging.ERROR))


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="novrec")
def novrec() -> None:
    """Top-N lists that are accurate and new to each user.

    Exit status: 0 done; 2 bad config or input; 3 the gate refused; 130 or 143 stopped by a signal; 1 anything else.
    """


def command(function: Callable[..., None]) -> click.Command:
    """Register a command that takes CONFIG and `--set`. The function gets the `Config` first."""

    @novrec.command()
    @click.argument("config")
    @click.option("--set", "overrides", multiple=True, metavar="SECTION.KEY=VALUE", help="Override one setting.")
    @functools.wraps(function)
    def registered(config: str, overrides: tuple[str, ...], **options: Any) -> None:
        with reported():
            settings = load_config(config, overrides)
            with hiding(settings):
                function(settings, **options)

    return registered


@contextmanager
def reported() -> Iterator[None]:
    """Show progress, and end on a failure with its exit status and no secrets."""
    try:
        with stopped_by_signals(), shown_on_stderr():
            yield
    except (NovrecError, Stopped) as error:
        click.echo(f"novrec: {redacted(str(error))}", err=True)
        sys.exit(error.exit_status)
    except Exception:
        click.echo(redacted(traceback.format_exc()), err=True)
        sys.exit(1)


def _night(context: click.Context, option: click.Parameter, text: str | None) -> date | None:
    if text == "yesterday":
        return date.today() - timedelta(days=1)
    try:
        return None if text is None else date.fromisoformat(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a date such as 2027-01-31 nor 'yesterday'.") from None


run_id_option = click.option("--run-id", metavar="ID", help="Name the run. A finished one is not run again.")
as_of_option = click.option(
    "--as-of", metavar="DATE", callback=_night, help="The night that the run stands for: YYYY-MM-DD, or 'yesterday'."
)
force_option = click.option("--force", is_flag=True, help="Publish even if the gate refuses.")
