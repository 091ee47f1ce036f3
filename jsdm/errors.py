"""Errors and warnings, and the wording that they share."""

import difflib
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)


class InputError(ValueError):
    """Input that jsdm cannot use. The message names the cause and what settles it."""


class InputNotice(UserWarning):
    """Input that jsdm used, in a way that the user should know of."""


class ConvergenceWarning(UserWarning):
    """Chains that cannot be trusted yet."""


def warn(message: str, category: type[Warning] = InputNotice) -> None:
    """Warn, pointing at the user's own line."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE,))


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
