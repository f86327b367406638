"""The graph of direct comparisons, and what holds it together."""

from collections import defaultdict
from itertools import combinations

import networkx as nx
import pandas as pd

from mbnma.errors import DataError, suggest

_LEVELS = ("treatment", "agent", "agent_class")


def comparison_graph(arms: pd.DataFrame, treatments: pd.DataFrame, level: str) -> nx.Graph:
    """Return the graph whose nodes are treatments, agents or classes, in the order of `treatments`."""
    if level not in _LEVELS:
        raise DataError(f"There is no level {level!r}. {suggest(level, _LEVELS)}")
    if treatments[level].isna().any():
        raise DataError(f"The network has no {level} role: name its column with {level}=.")
    graph = nx.Graph()
    by_node = arms.groupby(level)["n"]
    patients, sizes = by_node.sum(min_count=1), by_node.size()
    for node in dict.fromkeys(treatments[level]):
        graph.add_node(node, patients=float(patients[node]), arms=int(sizes[node]))
    members: dict[str, dict[str, None]] = defaultdict(dict)
    for study, node in zip(arms["study"], arms[level], strict=True):
        members[study][node] = None
    edges = defaultdict(list)
    for study, nodes in members.items():
        for pair in combinations(sorted(nodes), 2):
            edges[pair].append(study)
    graph.add_edges_from((*pair, {"studies": tuple(studies)}) for pair, studies in edges.items())
    return graph


def _in_order(graph: nx.Graph, parts: list) -> list[tuple[str, ...]]:
    position = {node: i for i, node in enumerate(graph)}
    ordered = [tuple(sorted(part, key=position.__getitem__)) for part in parts]
    return sorted(ordered, key=lambda part: [position[node] for node in part])


def components(graph: nx.Graph) -> list[tuple[str, ...]]:
    """Return the connected parts, that of the first node first."""
    return _in_order(graph, list(nx.connected_components(graph)))


def bridges(graph: nx.Graph) -> list[tuple[str, ...]]:
    """Return the comparisons whose removal would split the graph."""
    return _in_order(graph, list(nx.bridges(graph)))


def loops(graph: nx.Graph) -> list[tuple[str, ...]]:
    """Return a basis of the cycles, shortest first, each in the order in which it is walked."""
    return sorted(
        (tuple(cycle) for cycle in nx.cycle_basis(graph, next(iter(graph)))), key=lambda c: (len(c), c)
    )
