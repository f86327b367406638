"""The graph of direct comparisons, and the plots of a network."""

from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.collections import LineCollection

from mbnma.data import Network
from mbnma.plots import observed
from mbnma.plots.marks import BLUE, COLOURS, GREY, key, looks
from mbnma.plots.page import NORMAL, SMALL, Plot, inches, page, styled
from mbnma.results.table import sentences

SMALLEST_NODE, LARGEST_NODE, WIDEST_EDGE = 3.0, 24.0, 6.0  # points
UPRIGHT = 10  # nodes, past which a ring's labels point outwards


@dataclass(frozen=True, repr=False)
class NetworkPlots:
    """The plots of `net.plot`. Each returns a matplotlib figure."""

    source: Network

    def network(self, level: str = "treatment") -> Plot:
        """Draw the direct comparisons, with nodes sized by patients and edges by studies, and components apart.

        Parameters
        ----------
        level : {"treatment", "agent", "agent_class"}
            What the nodes are.
        """
        return _graph(self.source, level)

    def data(self, studies: Any = None, *, prob: float = 0.95) -> Plot:
        """Draw the outcomes: time courses or Kaplan-Meier curves by study, or else a row for each arm.

        Parameters
        ----------
        studies
            The studies to show. By default all.
        prob
            The coverage of the confidence intervals.
        """
        return observed.data(self.source, studies, prob)

    def log_cumulative_hazard(self, studies: Any = None) -> Plot:
        """Draw each arm's log cumulative hazard against log time, to judge whether hazards are proportional."""
        return observed.log_cumulative_hazard(self.source, studies)

    def __repr__(self) -> str:
        return "Plots of a network: network(), data(), log_cumulative_hazard()."


@styled
def _graph(network: Network, level: str) -> Plot:
    graph, parts = network.graph(level), network.components(level)
    unit = "arms" if network.arms["n"].isna().any() else "patients"
    amounts = np.array([amount for _, amount in graph.nodes(unit)], float)
    sizes = dict(zip(graph, _diameter(amounts / amounts.max()), strict=True))
    where, angles, extent = _layout(parts)
    figure = page(size=extent)
    axes = figure.panels[0]
    axes.set(xlim=(0, extent[0]), ylim=(-extent[1], 0))
    axes.set_axis_off()

    counts = np.array([len(studies) for *_, studies in graph.edges(data="studies")], int)
    thickness = min(1.1, WIDEST_EDGE / counts.max(initial=1))
    rings = {node: np.array([where[each] for each in part]) for part in parts for node in part}
    edges = [_edge(where[a], where[b], rings[a]) for a, b in graph.edges]
    axes.add_collection(
        LineCollection(edges, linewidths=np.maximum(thickness * counts, 0.3), color="0.45", alpha=0.6)
    )
    x, y = np.array([where[node] for node in graph]).T
    areas = np.array(list(sizes.values())) ** 2
    axes.scatter(x, y, areas, _colours(network, graph, level), edgecolors="white", linewidths=0.5, zorder=3)
    for part in parts:
        for node in part:
            _label(axes, node, where[node], angles[node], sizes[node] / 2 + 4, len(part) > UPRIGHT)

    entries: dict[str, Any] = {}
    for amount in sorted({amounts.min(), amounts.max()}):
        size = _diameter(amount / amounts.max())
        entries[_counted(amount, unit[:-1], unit)] = {
            "marker": "o",
            "ms": size,
            "ls": "",
            "color": "0.7",
            "mew": 0,
        }
    for count in sorted({counts.min(), counts.max()} if len(counts) else ()):
        entries[_counted(count, "study", "studies")] = {"lw": max(thickness * count, 0.3), "color": "0.65"}
    key(axes, entries, labelspacing=1.5, handletextpad=1.3, borderpad=1.0)
    figure.beside = 0.7 + max(map(inches, entries))
    caption = sentences(
        f"A node's area shows its number of {unit}, and a line's width the number of studies that compare the pair.",
        f"The network has {len(parts)} components, which no study joins." if len(parts) > 1 else "",
    )
    nodes = {"treatment": ("treatment", "treatments"), "agent": ("agent", "agents")}.get(
        level, ("class", "classes")
    )
    title = (
        f"Network of {_counted(len(graph), *nodes)} in {_counted(len(network.studies), 'study', 'studies')}"
    )
    return figure.relabel(title, caption=caption)


def _diameter(share: Any) -> Any:
    return np.maximum(LARGEST_NODE * np.sqrt(share), SMALLEST_NODE)


def _edge(start: np.ndarray, end: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """Return a line's points. On a large ring it bends inwards, so as not to pass behind other nodes."""
    middle, t = (start + end) / 2, np.linspace(0, 1, 21)[:, None]
    control = middle + (len(ring) > UPRIGHT) * 0.35 * (ring.mean(0) - middle)
    return (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end


def _counted(count: float, one: str, several: str) -> str:
    return f"{count:,.0f} {one if count == 1 else several}"


def _layout(parts: list[tuple[str, ...]]) -> tuple[dict[str, Any], dict[str, float], tuple[float, float]]:
    """Put each component on a ring, and the rings in rows. Return nodes' places and angles, and the extent."""
    where, angles = {}, {}
    left = top = width = height = 0.0
    for part in parts:
        size = len(part)
        radius = (
            0.4
            if size <= 2
            else max(0.065 * size, min(0.3 * size, 1.6) if len(parts) == 1 else 0.17 * size**0.9)
        )
        margin = 0.35 + max(inches(node, NORMAL) for node in part)
        across, down = radius + margin, radius + (margin if size > UPRIGHT else 0.42)
        if left and left + 2 * across > max(width, 6.5):
            left, top = 0.0, height
        for k, node in enumerate(part):
            angles[node] = np.pi / 2 - 2 * np.pi * k / size
            offset = radius * np.array([np.cos(angles[node]), np.sin(angles[node])]) * (size > 1)
            where[node] = np.array([left + across, -top - down]) + offset
        left += 2 * across
        width, height = max(width, left), max(height, top + 2 * down)
    return where, angles, (width, height)


def _colours(network: Network, graph: nx.Graph, level: str) -> list[Any]:
    """Colour doses by their agent, or treatments by their class, where there are few enough."""
    treatments = network.treatments.drop_duplicates(level).set_index(level, drop=False)
    first = next(iter(graph))
    for column in ("agent", "agent_class"):
        groups = treatments[column].drop(first)
        if groups.notna().all() and groups.nunique() <= len(COLOURS) and groups.duplicated().any():
            own = looks(groups)
            return [GREY if node == first else own[groups[node]]["color"] for node in graph]
    return [GREY if node == first else BLUE for node in graph]


def _label(axes: Any, name: str, place: Any, angle: float, gap: float, outwards: bool) -> None:
    dx, dy = np.cos(angle), np.sin(angle)
    look: dict[str, Any] = {
        "ha": "center" if abs(dx) < 0.2 else "left" if dx > 0 else "right",
        "va": "center" if abs(dy) < 0.6 else "bottom" if dy > 0 else "top",
    }
    if outwards:
        right = dx > -1e-9
        look = {"ha": "left" if right else "right", "va": "center", "size": SMALL, "rotation_mode": "anchor"}
        look["rotation"] = np.degrees(angle) + (0 if right else 180)
    axes.annotate(name, place, (gap * dx, gap * dy), textcoords="offset points", **look)
