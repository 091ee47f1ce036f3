"""The command line: a thin layer on the Python interface.

Commands import what they need inside their bodies, so that `--help` answers at once.
"""

import typer

from jsdm.cli import demo, fit, map, null
from jsdm.cli.report import plainly

app = typer.Typer(
    help="Joint species distribution models, odds-ratio maps and null models for presence-absence surveys.",
    no_args_is_help=True,
    add_completion=False,
    # Without markup, a name such as [red] in a message stays as it was written.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.callback()
def _commands() -> None:
    pass


for _command in (demo.demo, fit.fit, map.map, null.null):
    app.command(_command.__name__)(plainly(_command))
