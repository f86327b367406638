"""Speak to the user of a terminal."""

import re
import sys
from contextlib import suppress

from mbnma.cli.options import OPTIONS, UNBOUND, flag

_CALLS = {
    "net.at(time) or net.last()": "--visit TIME or --visit last",
    "pass correlations= to Network": "give --correlations FILE",
    "Network.from_ipd": "--ipd",
    "Network.from_km": "--km",
    "mbnma.fit gives": "mbnma fit gives",
}
_KEYWORD = re.compile(
    r"""(?<![^\s])(?P<name>\w+)=(?:(?P<value>'[^']*'|"[^"]*"|None|True|False)|(?=[\s.,;:)]|$))"""
)


def say(text: str) -> None:
    """Write a line to standard error, unless nobody is there to read it."""
    if sys.stderr:
        with suppress(OSError):
            print(text, file=sys.stderr, flush=True)


def in_options(text: str) -> str:
    """Reword a message that names Python's keywords and calls, so that it names options."""

    def option(match: re.Match[str]) -> str:
        name, value = match["name"], match["value"]
        if name not in OPTIONS or name == "at":  # which in a message is the keyword of a hazard curve
            return match[0]
        if OPTIONS[name].kind == "switch" and value in ("True", "False"):
            return flag(name if value == "True" else f"no_{name}")
        words = {"None": UNBOUND, "True": "true", "False": "false"}
        return f"{flag(name)} {words.get(value, value)}" if value else flag(name)

    for call, typed in _CALLS.items():
        text = text.replace(call, typed)
    # A line that is underlined is the user's own formula.
    lines = text.split("\n")
    quoted = [set(below) == {" ", "^"} for below in [*lines[1:], ""]]
    return "\n".join(
        line if own else _KEYWORD.sub(option, line) for line, own in zip(lines, quoted, strict=True)
    )
