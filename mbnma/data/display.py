"""Describe a network in text and in HTML."""

from html import escape
from textwrap import fill
from typing import TYPE_CHECKING

from mbnma.data.faults import counted
from mbnma.errors import listed

if TYPE_CHECKING:
    from mbnma.data.network import Network

_OUTCOMES = {
    "normal": "means with standard errors (normal)",
    "binomial": "events among patients (binomial)",
    "poisson": "events over person-time (Poisson)",
    "survival": "events among those at risk in intervals (survival)",
}


def _title(net: "Network") -> str:
    sizes = [counted(len(net.studies), "study", "studies"), counted(len(net.treatments), "treatment")]
    return (
        f"Network of {', '.join(sizes)}, {counted(len(net.arms), 'arm')} and {counted(len(net.rows), 'row')}"
    )


def _connections(net: "Network", level: str) -> str:
    graph, parts = net.graph(level), net.components(level)
    loops = graph.number_of_edges() - len(graph) + len(parts)
    shape = f"{counted(loops, 'loop')}, {counted(len(net.bridges(level)), 'bridge')}"
    if len(parts) == 1:
        return f"connected, {shape}"
    return f"{len(parts)} separate parts, {shape}: {listed((f'[{listed(part, 6)}]' for part in parts), 8)}"


def _facts(net: "Network") -> dict[str, str]:
    facts = {"Outcome": _OUTCOMES[net.likelihood], "Reference": net.reference}
    if net.arms["n"].notna().all():
        facts["Patients"] = f"{net.arms['n'].sum():,.0f}"
    if "time" in net.rows:
        ends = net.rows["time"] + net.rows.get("dt", 0)
        span = dict.fromkeys(f"{time:g}" for time in (net.rows["time"].min(), ends.max()))
        facts["Visits" if net.longitudinal else "Follow-up"] = " to ".join(span)
    if net.likelihood == "survival":
        whole = net.settings["censoring"] == "end"
        part = "the time observed" if net.settings["trials"] else "half"
        facts["Censored"] = f"count for {'all' if whole else part} of their last interval"
    facts["Treatments"] = listed(net.treatments["treatment"], 20)
    facts["By treatment"] = _connections(net, "treatment")
    if net.treatments["agent"].notna().all():
        facts["Agents"] = listed(net.treatments["agent"].unique(), 20)
        facts["By agent"] = _connections(net, "agent")
    if net.treatments["agent_class"].notna().all():
        facts["Classes"] = listed(net.treatments["agent_class"].unique(), 20)
    if len(net.covariates.columns):
        facts["Covariates"] = listed(net.covariates.columns, 20)
    if net.correlations is not None:
        facts["Correlations"] = "supplied for every arm"
    return facts


def as_text(net: "Network") -> str:
    """Describe a network for a terminal."""
    lines = [
        fill(f"  {name:<14}{fact}", 100, subsequent_indent=" " * 16) for name, fact in _facts(net).items()
    ]
    notes = [fill(f"  - {note}", 100, subsequent_indent="    ") for note in net.notes]
    return "\n".join([_title(net), *lines, *(["Notes", *notes] if notes else [])])


def as_html(net: "Network") -> str:
    """Describe a network for a notebook. The classes keep MathJax from reading labels as mathematics."""
    cell = 'style="text-align:left"'
    rows = "".join(f"<tr><th {cell}>{k}</th><td {cell}>{escape(v)}</td></tr>" for k, v in _facts(net).items())
    notes = "".join(f"<li>{escape(note)}</li>" for note in net.notes)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><strong>{_title(net)}</strong>'
        f"<table>{rows}</table><ul>{notes}</ul></div>"
    )
