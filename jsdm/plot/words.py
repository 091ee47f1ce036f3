"""Species, terms and conditions as a reader would write them."""

import re
from collections.abc import Mapping
from typing import Any

from jsdm.words import in_words

_DEGREES = {"1": "linear", "2": "quadratic", "3": "cubic"}
_POWERS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_EFFECTS = {
    "spatial": "shared spatial patterns",
    "patches": "each species' own patches",
    "own_fields": "the patches that pairs share",
    "temporal": "time",
    "local": "each site's own records",
}
_CALL = r"\(([^,()]+|[^,()]*\([^()]*\)[^,()]*)(?:,.*)?\)"  # a call's brackets, and its first argument


def name(text: object) -> str:
    """A species or a column, with spaces for the underscores between its words."""
    return re.sub(r"(?<=[^\W_]|\.)_(?=[^\W_])", " ", str(text))


def term(text: object) -> str:
    """A column of a formula: "poly(rain, 2)[2]:habitat[T.bog]" is "rain, quadratic × habitat: bog"."""
    parts = re.split(r":(?![^\[(]*[\])])", str(text).replace("`", ""))
    return name(" × ".join(map(_factor, parts)))


def _factor(text: str) -> str:
    if found := re.fullmatch(rf"poly{_CALL}\[(\d+)\]", text):
        return f"{found[1]}, {_DEGREES.get(found[2], f'degree {found[2]}')}"
    if found := re.fullmatch(rf"(?:bs|cr|cc){_CALL}\[(\d+)\]", text):
        return f"{found[1]}, spline {found[2]}"
    if found := re.fullmatch(rf"(?:C{_CALL}|([^\[]+))\[(?:T\.)?(.*)\]", text):
        return f"{found[1] or found[2]}: {found[3]}"
    if found := re.fullmatch(r"I\((.*)\)", text):
        return re.sub(r" ?\*\* ?(\d+)(?![\d.])", lambda power: power[1].translate(_POWERS), found[1])
    return text


def conditions(attrs: Mapping[str, Any]) -> str:
    """What a result takes as known."""
    parts = []
    if given := attrs.get("given"):
        effects = [] if given == "none" else given.split(", ")
        if {"spatial", "patches"} <= set(effects):
            effects = [
                "location",
                *(each for each in effects if each not in ("spatial", "patches", "own_fields")),
            ]
        known = ["the covariates", *(_EFFECTS.get(each, name(each)) for each in effects)]
        parts.append(f"allowing for {in_words(known)}")
    if "observed" in attrs:
        parts.append(f"knowing the records of {name(attrs['observed'])}")
    if "hold" in attrs:
        parts.append(f"at {name(attrs['hold'])}")
    if "effort" in attrs:
        parts.append(f"for {name(attrs['effort'])}")
    if attrs.get("kind") == "fitted values":
        parts.append("fitted values")
    return "; ".join(parts)
