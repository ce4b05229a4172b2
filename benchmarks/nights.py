"""Replay the nights of a timed log in one session, and say which of them the gate refuses.

python -m benchmarks.nights CONFIG --last 2017-12-31
"""

from datetime import datetime, timedelta

import click

import novrec
from novrec.config.loading import load_config
from novrec.runs.folders import Output
from novrec.session import session_for


@click.command()
@click.argument("path")
@click.option("--last", type=click.DateTime(["%Y-%m-%d"]), required=True, help="The last night.")
@click.option("--out", default="replay", show_default=True, help="In place of the config's output folder.")
@click.option("--nights", default=30, show_default=True)
@click.option("--set", "overrides", multiple=True, metavar="SECTION.KEY=VALUE")
def main(path: str, last: datetime, out: str, nights: int, overrides: tuple[str, ...]) -> None:
    config, refused = load_config(path, overrides), 0
    output = config.output.model_copy(update={"path": out, "table": None})
    config = config.model_copy(update={"output": output, "export": []})  # old nights must not reach any reader
    with session_for(config) as spark:
        for night in (last.date() - timedelta(back) for back in reversed(range(nights))):
            try:
                run = novrec.run(config, spark, str(night), night)
            except novrec.GateError:
                run, refused = Output(config.output.path, spark).run(str(night)), refused + 1
            manifest = run.manifest
            figures = {
                "lost": (manifest.get("history") or {}).get("lost"),
                "ndcg": manifest.get("metrics", {}).get("ndcg"),
                "popular": manifest.get("facts", {}).get("rivals", {}).get("popular", {}).get("ndcg"),
                "change": manifest.get("change"),
                "seconds": manifest["timings"]["total"],
            }
            shown = (f"{name} {value:.3g}" for name, value in figures.items() if value is not None)
            click.echo("  ".join([str(night), run.outcome, *shown, *manifest["gate"]["reasons"]]))
    click.echo(f"{refused} of {nights} nights were refused.")


if __name__ == "__main__":
    main()
