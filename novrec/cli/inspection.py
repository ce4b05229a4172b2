"""The commands that look at the data and at one user's list. Users' text is printed as text, never as markup."""

from __future__ import annotations

from datetime import date

import click

from novrec.cli.command import as_of_option, command
from novrec.cli.history import output_of
from novrec.config import Config
from novrec.text import printable

LIKES_SHOWN = 10


@command
@as_of_option
def check(config: Config, as_of: date | None) -> None:
    """Validate the config and the data, and say what a run would need."""
    from novrec.session import session_for

    with session_for(config) as spark:
        from novrec.pipeline import check

        findings = check.check(config, spark, as_of)
    for heading, lines in findings.items():
        click.secho(heading, bold=True)
        width = max(map(len, lines))
        for name, value in lines.items():
            click.echo(printable(f"  {name:{width}}  {value}"))
    click.echo("The config and the data are fit for a run.")


@command
@click.option("--user", "user_id", required=True, metavar="ID", help="The user, as the interactions spell the id.")
@click.option("--likes", type=click.IntRange(1), default=LIKES_SHOWN, show_default=True, help="How many likes to show.")
def show(config: Config, user_id: str, likes: int) -> None:
    """Show one user's history and published list, with titles and reasons."""
    print_user(config, user_id, likes)


def print_user(config: Config, user_id: str, likes: int = LIKES_SHOWN) -> None:
    from novrec.pipeline import show

    with output_of(config, needs_session=False) as output:
        run = output.require_published()
        shown = show.show(run, user_id)

    def title(item_id: str) -> str:
        return printable(shown.titles.get(item_id) or item_id)

    def line(start: str, item_id: str, note: str) -> None:
        notes = [printable(f"id {item_id}")] * bool(shown.titles.get(item_id)) + [note] * bool(note)
        click.echo(f"{start:>4} {title(item_id)}  {click.style(', '.join(notes), dim=True)}".rstrip())

    count, which = len(shown.likes), f" (the {'latest' if shown.timed else 'strongest'} {likes})"
    click.secho(
        f"User {printable(user_id)} likes {count:,} item{'s' * (count != 1)}{which * (count > likes)}", bold=True
    )
    for item_id, times in list(shown.likes.items())[:likes]:
        line("-", item_id, f"{times:,g} times" * (times != 1))
    if not shown.listed:
        click.echo(f"\nRun {run.id} has no list for them: they are not in [users], or no item is left to offer.")
        return
    click.secho(f"\nTheir list in run {run.id}", bold=True)
    for rank, entry in enumerate(shown.listed, 1):
        line(f"{rank}.", entry.item_id, f"{entry.source} {entry.score:.3g}")
        if entry.because:
            click.secho(f"       because they like {'; '.join(map(title, entry.because))}", dim=True)
