"""The command line: a thin layer on the Python interface.

Commands import what they need inside their bodies, so that `--help` answers at once.
"""

import gc
from typing import Annotated

import typer

from jsdm.cli import demo, fit, map, null
from jsdm.cli.report import plainly, say

app = typer.Typer(
    help="Joint species distribution models, odds-ratio maps and null models for presence-absence surveys.",
    no_args_is_help=True,
    add_completion=False,
    # Without markup, a name such as [red] in a message stays as it was written.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _say_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"jsdm {version('jsdm')}")
        raise typer.Exit


@app.callback()
def _commands(
    version: Annotated[
        bool, typer.Option("--version", callback=_say_version, help="Show the version and exit.")
    ] = False,
) -> None:
    # Importing and compiling make millions of objects, which Python would otherwise search again and again.
    gc.set_threshold(100_000, 20, 20)


for _command in (demo.demo, fit.fit, map.map, null.null):
    app.command(_command.__name__)(plainly(_command))
