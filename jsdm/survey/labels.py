"""Matching the labels of one table to those of another."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..errors import InputError, listed


def match(wanted: Iterable[object], offered: Iterable[object]) -> np.ndarray:
    """The position in `offered` of each label in `wanted`, or -1.

    Labels that have no exact match may match by another spelling (`001` and `1`; `Parus major`,
    `Parus_major` and `Parus.major`), but only where that spelling is unique on both sides.
    """
    ours, theirs = (pd.Index([str(label) for label in labels], dtype=object) for labels in (wanted, offered))
    positions = _match_unique(ours, theirs)
    if (unmatched := positions < 0).any():
        loose = _match_unique(ours.map(_plain_spelling), theirs.map(_plain_spelling))
        positions[unmatched] = loose[unmatched]
    return positions


def require_unique(labels: pd.Index, what: str, remedy: str) -> None:
    """Refuse repeated labels, naming them."""
    if labels.has_duplicates:
        raise InputError(f"Duplicate {what}: {listed(labels[labels.duplicated()].unique())}. {remedy}")


def _match_unique(ours: pd.Index, theirs: pd.Index) -> np.ndarray:
    single = np.flatnonzero(~theirs.duplicated(keep=False))
    positions = np.append(single, -1)[theirs[single].get_indexer(ours)]
    positions[ours.duplicated(keep=False)] = -1
    return positions


def _plain_spelling(label: str) -> str:
    if number := re.fullmatch(r"0*(\d+)(\.0+)?", label):
        return number[1]
    # R's make.names and tree programs turn spaces and brackets into dots and underscores.
    return re.sub(r"[\s_.()'-]+", " ", unicodedata.normalize("NFC", label)).strip()
