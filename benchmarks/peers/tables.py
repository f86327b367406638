"""Comparisons, and the Markdown that shows them."""

import os
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from benchmarks.peers.measure import Result

TITLES = {
    "speed": "Bulk ESS of the worst parameter for each CPU second, warm-up included",
    "wall": "Seconds of waiting",
    "cpu": "CPU seconds, without compilation",
}


@dataclass(frozen=True)
class Comparison:
    job: str
    tool: str
    measure: Literal["speed", "wall", "cpu"]
    peer: Result
    ours: Result
    target: float | None = None

    @property
    def ratio(self) -> float | None:
        """How many times faster mbnma is."""
        peer, ours = getattr(self.peer, self.measure), getattr(self.ours, self.measure)
        if not (peer and ours) or self.peer.error or self.ours.error:
            return None
        return ours / peer if self.measure == "speed" else peer / ours

    @property
    def lower_bound(self) -> bool:
        return self.peer.capped and self.measure != "speed"

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        if self.ratio is None:
            return "not measured"
        if not self.ours.converged:
            return "missed"
        if self.ratio >= self.target:
            return "met"
        return "undecided" if self.lower_bound else "missed"


def number(value: float | None, at_least: bool = False) -> str:
    if value is None:
        return ""
    return "> " * at_least + (f"{value:,.0f}" if value >= 100 else f"{value:.3g}")


def health(result: Result) -> str:
    """R-hat, with the divergences of a sampler that can have them."""
    if result.r_hat is None:
        return ""
    return f"{result.r_hat:.3f}" + ("" if result.divergences is None else f" ({result.divergences})")


def remark(tool: str, result: Result) -> str:
    text = result.error or result.note or ("not converged" if result.converged is False else "")
    return f"{tool}: {text}" if text else ""


def cells(row: Comparison) -> dict[str, str]:
    columns = {
        "job": row.job,
        "peer": row.tool,
        "theirs": number(getattr(row.peer, row.measure), row.lower_bound),
        "mbnma": number(getattr(row.ours, row.measure)),
        "times faster": number(row.ratio, row.lower_bound),
        "target": f"{number(row.target)} {row.verdict}".strip(),
    }
    if row.measure == "speed":
        columns |= {"their R-hat (divergences)": health(row.peer), "ours": health(row.ours)}
    if row.measure == "wall":
        columns["their compilation"] = number(row.peer.compilation)
    remarks = (remark(row.tool, row.peer), remark("mbnma", row.ours))
    return columns | {"notes": "; ".join(filter(None, remarks))}


def markdown(rows: Sequence[Comparison]) -> str:
    """One table for each measure."""
    lines = []
    for measure, title in TITLES.items():
        if table := [cells(row) for row in rows if row.measure == measure]:
            grid = [list(table[0]), ["---"] * len(table[0]), *(list(row.values()) for row in table)]
            body = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in grid]
            lines += [f"### {title}", "", *body, ""]
    return "\n".join(lines)


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )
