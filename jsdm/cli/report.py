"""What commands say on the terminal, and the status that they exit with."""

import functools
import re
import sys
import warnings
from collections.abc import Callable, Collection
from contextvars import ContextVar
from typing import Any

import typer

from jsdm.cli.options import as_flags
from jsdm.cli.wording import in_options
from jsdm.errors import ConvergenceWarning, InputError, InputNotice

BAD_INPUT = 2  # As for a mistyped option.
NOT_CONVERGED = 3
INTERRUPTED = 130

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_OPTIONS: ContextVar[Collection[str]] = ContextVar("The options of the command that is running", default=())


def say(text: object = "", *, err: bool = False) -> None:
    """Print text as it is, but for control characters, which a terminal would obey."""
    stream = sys.stderr if err else sys.stdout
    shown = _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(text))
    encoding = stream.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def advise(text: object) -> None:
    """Say what the library says, with its advice in the words of the command."""
    say(in_options(str(text), _OPTIONS.get()))


def say_check(fit: Any, **options: Any) -> None:
    """Say what a fitted model misses. A survey too large to check is no fault of the fit."""
    import jsdm

    try:
        sentences = jsdm.check(fit, progress=sys.stderr.isatty(), **options).sentences
    except InputError as error:
        sentences = [f"Not made. {error}"]
    advise("\n  ".join(["\nPredictive check:", *sentences]))


def plainly(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command print notices as plain lines, and end on bad input with a message and no traceback."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        def tell(kind: str, message: object) -> None:
            text, suggested = in_options(str(message), arguments), getattr(message, "arguments", None)
            if suggested and set(suggested) <= set(arguments):
                text = text.rpartition("\n")[0] + f"\nTo read it so, add: {as_flags(suggested)}"
            say(f"{kind}: {text}", err=True)

        _OPTIONS.set(set(arguments))
        with warnings.catch_warnings():
            for category in (InputNotice, ConvergenceWarning):
                warnings.simplefilter("default", category)
            warnings.showwarning = lambda message, category, *_, **__: tell(
                "Note" if issubclass(category, InputNotice) else "Warning", message
            )
            try:
                command(**arguments)
            except BrokenPipeError:
                raise
            except (InputError, OSError, MemoryError, ImportError) as error:
                tell("Error", error if str(error) else "There is not enough memory.")
                raise typer.Exit(BAD_INPUT) from None

    return run
