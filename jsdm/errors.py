"""Errors and warnings, and the wording that they share."""

import contextlib
import difflib
import importlib
import math
import warnings
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real
from pathlib import Path
from types import ModuleType

# contextlib stands between the user and a function that `ticking` decorates.
_NOT_THE_USER = (str(Path(__file__).parent), contextlib.__file__.removesuffix(".py"))


class InputError(ValueError):
    """Input that jsdm cannot use. The message names the cause and what settles it."""


class InputNotice(UserWarning):
    """Input that jsdm used, in a way that the user should know of."""


class ConvergenceWarning(UserWarning):
    """Chains that cannot be trusted yet."""


def warn(message: str, category: type[Warning] = InputNotice) -> None:
    """Warn, pointing at the user's own line."""
    warnings.warn(message, category, skip_file_prefixes=_NOT_THE_USER)


def listed(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def require_known(names: Iterable[object], known: Collection[object], what: str) -> None:
    """Refuse names that are not among `known`, suggesting the nearest ones."""
    unknown = [name for name in dict.fromkeys(names) if name not in known]
    if unknown:
        close = difflib.get_close_matches(str(unknown[0]), [str(name) for name in known])
        hint = f"Did you mean {listed(close)}?" if close else f"Choose from {listed(known) or 'none'}."
        raise InputError(f"Unknown {what}: {listed(unknown)}. {hint}")


def require_positive(name: str, value: object) -> None:
    """Refuse all but a positive, finite number."""
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name}= must be a positive number, not {value!r}.")


def require_count(name: str, value: object, least: int = 1, most: int = 10**9) -> None:
    """Refuse all but a whole number within limits."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name}= must be a whole number from {least} to {most:,}, not {value!r}.")


def require_probability(name: str, value: object) -> None:
    """Refuse all but a number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name}= must be between 0 and 1, not {value!r}.")


def require_choice(option: str, given: object, choices: Sequence[str]) -> None:
    """Refuse an option that is neither None nor one of its choices."""
    if given is not None and given not in choices:
        raise InputError(f"{option}= is one of {listed(choices)}, not {given!r}.")


def from_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'{purpose} needs {module}. Install it with: pip install "jsdm[{extra}]"'
        ) from error
