"""What all commands share: help, messages, file names and safe writing."""

import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest
import typer
from typer.testing import CliRunner

from jsdm.cli import app
from jsdm.cli.options import reads_occurrences
from jsdm.cli.outputs import file_stems
from jsdm.cli.report import plainly, say
from jsdm.survey import read_occurrences


def test_help_imports_nothing_heavy():
    code = (
        "import sys, jsdm.cli\n"
        "for command in ([], *([c.name] for c in jsdm.cli.app.registered_commands)):\n"
        "    jsdm.cli.app([*command, '--help'], standalone_mode=False)\n"
        "print({'numpy', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert all(f" {name} [OPTIONS]" in shown for name in ("fit", "map", "null"))
    assert shown.endswith("set()\n")


@pytest.fixture
def show(tmp_path):
    """Run a command that only reads a table and prints its species."""

    @reads_occurrences
    def command(path: str, *, reader: dict) -> None:
        say(" ".join(read_occurrences(path, **reader)))

    app = typer.Typer()
    app.command()(plainly(command))

    def run(text, *options):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return CliRunner().invoke(app, [str(tmp_path / "t.csv"), *options])

    return run


def test_a_message_names_the_option_that_settles_it(show):
    text = "site,a,b\nS1,1,0\nS2,,1\n"
    refused = show(text)
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert refused.stderr.startswith("Error: ")
    assert refused.stderr.endswith("To read it so, add: --missing unsurveyed\n")
    assert show(text, "--missing", "absent").stdout == "a b\n"


@pytest.mark.parametrize("n_covariates", [2, 9])
def test_the_suggested_options_can_be_pasted(n_covariates, show):
    names = ",".join(f"Bob's $(depth) {i}" for i in range(n_covariates))
    rows = [f"S{i},{i % 2},{-9 if i == 3 else 1}" + f",{i + 2}" * n_covariates for i in range(6)]
    text = "\n".join([f"site,a,b c,{names}", *rows])
    options = shlex.split(show(text).stderr.splitlines()[-1].removeprefix("To read it so, add:"))
    assert options[0] == ("--covariates" if n_covariates == 2 else "--species-between")
    assert show(text, *options).stdout == "a b c\n"


def test_names_and_notices_are_printed_plainly(show):
    result = show("site,[red]a,<b>,drop=$x,\x1b[2Jb\nS1,3,0,1,1\n")
    assert result.stdout == "[red]a <b> drop=$x \\x1b[2Jb\n"
    assert result.stderr == (
        "Note: Amounts above zero were read as presences, for 4 species: "
        "'[red]a', '<b>', 'drop=$x', '\\x1b[2Jb'. To model the amounts too, fit with "
        "family='counts', 'classes' or 'amounts'.\n"
    )


def test_file_stems():
    pairs = [
        ("Aus bus", "Isoëtes"),
        ("aus/bus", "Isoëtes"),
        ("../..", "-$=a:b"),
        ("ü" * 300, "ü" * 300),
        ("CON",),
    ]
    stems = file_stems(pairs)
    assert stems[:3] == ["Aus_bus--Isoëtes", "aus_bus--Isoëtes-2", "unnamed--a_b"]
    assert len(stems[3].encode()) < 200
    assert stems[4] == "CON-2"


def test_version():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.stdout) == (0, f"jsdm {version('jsdm')}\n")
