"""The library's messages, which advise in Python, in the words of a command."""

import re
from collections.abc import Collection

# Quoted names are matched too, so that what looks like an argument inside one is left alone.
_NAME = r"(?<!\w)'[^'\n]*'"
_ARGUMENT = r"""\b(?P<name>[a-z_]+)=(?P<value>True|"[^"]*"|'[^']*'|\([^()]*\)|\{[^{}]*\}|\d+)?"""

# The option that a command must have, if any; the advice; and what the command says for it.
_ADVICE = [
    ("", r"\nNext, jsdm\.check [^\n]*", ""),
    ("", r" See jsdm\.diagnose\.", ""),
    ("", r"fit the survey with jsdm\.Model", "fit the survey with jsdm fit"),
    ("", r"which cross_validate does", "which jsdm.cross_validate does in Python"),
    ("draws", r"\(for jsdm's own fits, with jsdm\.extend\)", "(leave out --draws, or raise it)"),
    ("effort", r"family=jsdm\.Counts\(effort='(\w+)'\)", r"--effort \1"),
    ("visits", r"family=jsdm\.Detections\(\), with visits= in the Survey", "--visits"),
    ("family", r"family=jsdm\.Detections\(\)", "--family detections"),
    ("family", r"family=(jsdm\.families\.Classes\([^()]*\))", r"Python's \1"),
    ("family", r" or jsdm\.Counts\(\), or a dict [^\n]*?Detections\(\)", " or 'detections'"),
    ("detection_formula", r"in Detections\(\)", "in --detection-formula"),
    ("family", r"Give those species 'presence' in a dict", "In Python, give them 'presence' in a dict"),
    ("group", r"add jsdm\.Group\(column\) to the effects", "give --group COLUMN"),
    ("local", r"effects=\[jsdm\.Local\(\)\]", "--spatial 0 --patches 0"),
    ("nugget", r"\bLocal\(factors=(\d+)[^()]*nugget=True[^()]*\)", r"--local \1 --nugget"),
    ("nugget", r"\bLocal\(nugget=True\)", "--nugget"),
    ("local", r"such as jsdm\.Local\(\)", "such as --local 2"),
    ("local", r"\bLocal\(own_factors=\)", "Python's Local(own_factors=)"),
    ("local", r" among the effects, or a covariate", ", or a covariate"),
]
_EFFECT = r"(?<![\w.])(?P<effect>Spatial|Patches|Local)\((?:(?:factors|patterns)=(?P<size>\d+)[^()]*)?\)"
_NO_SIZE_OPTION = r"(?<![\w.])(?:Group|Temporal)\((?:[^()]|\([^()]*\))*\)"


def in_options(message: str, options: Collection[str]) -> str:
    """Spell the Python in a message, such as `missing="absent"`, as a command with these options takes it."""
    advice = [(pattern, words) for option, pattern, words in _ADVICE if not option or option in options]
    patterns = [*(pattern for pattern, _ in advice), _NAME, _EFFECT, _NO_SIZE_OPTION, _ARGUMENT]

    def spelt(found: re.Match[str]) -> str:
        for pattern, words in advice:
            if own := re.fullmatch(pattern, found[0]):
                return own.expand(words)
        if (effect := (found["effect"] or "").lower()) in options:
            return f"--{effect} {found['size']}" if found["size"] else f"the default --{effect}"
        if re.fullmatch(_NO_SIZE_OPTION, found[0]):
            return f"Python's {found[0]}"
        if found["name"] not in options:
            return found[0]
        value = (found["value"] or "").removeprefix("True").strip('()"').replace("', '", "' '")
        value = re.sub(r"^\{'(.*)': (.*)\}$", r"\1=\2", value)
        return f"--{found['name'].replace('_', '-')} {value}".rstrip()

    return re.sub("|".join(patterns), spelt, message)
