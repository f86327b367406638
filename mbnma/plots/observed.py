"""The trials' own numbers, before any model."""

from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import special

from mbnma.data import Network
from mbnma.data.survival import survival_steps
from mbnma.errors import MbnmaError
from mbnma.plots.marks import BLUE, COLOURS, ROW_HEIGHT, Look, dots, key, log_axis, looks, name_rows
from mbnma.plots.page import Plot, page, styled
from mbnma.results.choices import as_list, one_of, shares
from mbnma.results.table import sentences

MOST_ROWS = 48  # in one column of arms
OUTCOMES = {
    "normal": "Mean outcome",
    "binomial": "Proportion with an event",
    "poisson": "Events per unit of exposure",
    "survival": "Events in the interval",
}
WIDE = 0.25  # of an arm's follow-up
LIFE_TABLE = (
    "Points are Kaplan-Meier estimates at the ends of intervals; dotted lines join those that are far apart."
)


def of_studies(network: Network, table: pd.DataFrame, studies: Any) -> pd.DataFrame:
    """Return the rows of the named studies, by default of all."""
    if studies is None:
        return table
    if not (names := [one_of("study", name, network.studies["study"]) for name in as_list(studies)]):
        raise MbnmaError("Name at least one study.")
    return table[table["study"].isin(names)]


def denominators(network: Network) -> Any:
    """Return what turns each row's outcome into the quantity that `OUTCOMES` names."""
    column = {"binomial": "n", "poisson": "exposure"}.get(network.likelihood)
    return network.rows[column].to_numpy(float) if column else 1.0


def outcome_name(network: Network) -> str:
    absolute = network.studies["absolute"]
    if network.likelihood != "normal" or not network.longitudinal or absolute.all():
        return OUTCOMES[network.likelihood]
    return "Mean, or mean change from time 0" if absolute.any() else "Mean change from time 0"


def outcomes(network: Network, prob: float) -> pd.DataFrame:
    """Return the rows with a `value` and its confidence interval, which for counts is exact."""
    rows, tail = network.rows, (1 - shares("prob", prob)[0]) / 2
    if network.likelihood == "normal":
        half = -special.ndtri(tail) * rows["se"]
        return rows.assign(value=rows["y"], lower=rows["y"] - half, upper=rows["y"] + half)
    events, size = rows["events"], denominators(network)
    if network.likelihood == "poisson":
        lower, upper = (
            special.gammaincinv(events, tail) / size,
            special.gammaincinv(events + 1, 1 - tail) / size,
        )
    else:
        lower = special.betaincinv(events, size - events + 1, tail)
        upper = special.betaincinv(events + 1, size - events, 1 - tail).where(events < size, 1)
    return rows.assign(value=events / size, lower=lower.where(events > 0, 0), upper=upper)


def life_table_words(network: Network) -> str:
    rows = network.rows
    before = (rows["time"] + rows["dt"]).groupby(rows["arm_index"]).shift(fill_value=0)
    gaps = (rows["time"] - before > 0.05 * rows["dt"]).any()
    return sentences(LIFE_TABLE, "They miss the events of times that no interval covers." if gaps else "")


def study_page(
    network: Network, table: pd.DataFrame, share: str = "xy"
) -> tuple[Plot, list[tuple[Any, pd.DataFrame, Look]]]:
    """Return a figure with a panel and a key for each study, and each arm's panel, rows and look."""
    studies = {str(study): part for study, part in table.groupby("study", sort=False)}
    crowd = table.groupby("study")["arm"].nunique().max()
    size = None if len(studies) <= 9 else (1.75, max(1.35, 0.16 * crowd))
    figure, arms = (
        page(list(studies), size, 2 if len(studies) in (2, 4) else 3 if len(studies) <= 15 else 4, share),
        [],
    )
    usual = _treatment_looks(network)
    for axes, part in zip(figure.panels, studies.values(), strict=True):
        parts = [rows for _, rows in part.groupby("arm_index", sort=False)]
        names = arm_names(part.drop_duplicates("arm_index"))
        own = usual if set(names) <= set(usual) else looks(names, network.reference)
        key(axes, {name: own[name] for name in names})
        arms += [(axes, rows, own[name]) for name, rows in zip(names, parts, strict=True)]
    return figure, arms


def _treatment_looks(network: Network) -> dict[str, Look]:
    """Give each treatment one look in all panels. Where looks run out, those that never meet share one."""
    graph, reference = network.graph(), network.reference
    if len(graph) <= len(COLOURS) + 1:
        return looks(graph, reference)
    graph.remove_node(reference)
    places = nx.greedy_color(graph)
    spare = list(looks(map(str, range(len(graph)))).values())
    return looks([], reference) | {name: spare[place] for name, place in places.items()}


def arm_names(arms: pd.DataFrame) -> list[str]:
    """Name arms by their treatments, and by their own labels too where a study repeats a treatment."""
    repeated = arms.duplicated(["study", "treatment"], keep=False)
    return [
        treatment if not again else arm if arm.startswith(treatment) else f"{treatment} ({arm})"
        for treatment, arm, again in zip(arms["treatment"], arms["arm"], repeated, strict=True)
    ]


def arm_page(network: Network, table: pd.DataFrame) -> tuple[Plot, list[pd.DataFrame]]:
    """Return a figure with a row for each arm, in columns that keep studies whole, and each column's rows."""
    contrast = network.studies["contrast"].to_numpy()[table["study_index"]]
    named = zip(table["study"], arm_names(table), contrast, strict=True)
    table = table.assign(label=[f"{study}: {arm}{' (contrast)' * bool(c)}" for study, arm, c in named])
    count = min(-(-len(table) // MOST_ROWS), 5)
    first = pd.Series(np.arange(len(table)), table.index).groupby(table["study"]).transform("min")
    columns = [part for _, part in table.groupby(first * count // len(table))]
    rows = max(len(part) for part in columns)
    size = (3.6 if len(columns) == 1 else 2.0, 0.8 * ROW_HEIGHT * max(rows, 4))
    figure = page([""] * len(columns), size, len(columns), "x")
    for axes, part in zip(figure.panels, columns, strict=True):
        name_rows(axes, list(part["label"]), rows)
        starts = np.flatnonzero(~part["study"].duplicated())[1:] - 0.5
        axes.hlines(starts, 0, 1, transform=axes.get_yaxis_transform(), color="0.88", linewidth=0.6, zorder=0)
    return figure, columns


def draw_steps(axes: Any, rows: pd.DataFrame, look: Look, width: float = 1.1) -> None:
    """Draw an arm's `survival_steps`. A step across a wide interval would show a plateau that nobody saw."""
    x, y, colour = rows["time"].to_numpy(), rows["survival"].to_numpy(), look["color"]
    wide, gap = np.diff(x) > WIDE * x[-1], np.full(len(x) - 1, np.nan)
    across, down = np.c_[x[:-1], x[1:], x[1:], gap], np.c_[y[:-1], y[:-1], y[1:], gap]
    axes.plot(across[~wide].ravel(), down[~wide].ravel(), color=colour, linewidth=width)
    axes.plot(
        across[wide][:, [0, 2, 3]].ravel(), down[wide][:, [0, 2, 3]].ravel(), ":", color=colour, lw=width
    )
    dots(axes, x[1:], y[1:], colour=colour, marker=look["marker"], markersize=2.8)


@styled
def data(network: Network, studies: Any, prob: float) -> Plot:
    if network.likelihood == "survival":
        table = of_studies(network, survival_steps(network), studies)
        figure, arms = study_page(network, table, "y")
        for axes, rows, look in arms:
            draw_steps(axes, rows, look)
        for axes in figure.panels:
            axes.set(xlim=(0, None), ylim=(0, 1.02))
        return figure.relabel("Observed survival by study", "Time", "Survival", life_table_words(network))

    table, name = of_studies(network, outcomes(network, prob), studies), outcome_name(network)
    bars = f"Bars are {100 * prob:g}% confidence intervals."
    if not network.longitudinal:
        figure, columns = arm_page(network, table)
        for axes, part in zip(figure.panels, columns, strict=True):
            axes.hlines(range(len(part)), part["lower"], part["upper"], color=BLUE, linewidth=1)
            dots(axes, part["value"], range(len(part)), markersize=3.5)
        return figure.relabel("Observed outcomes by arm", name, "", bars)

    mixed = network.studies["absolute"].nunique() > 1
    figure, arms = study_page(network, table, "" if mixed else "y")
    for axes, rows, look in arms:
        axes.vlines(rows["time"], rows["lower"], rows["upper"], color=look["color"], linewidth=0.7)
        axes.plot(rows["time"], rows["value"], linewidth=1, markersize=2.8, **look)
    for axes in figure.panels:
        axes.update_datalim([(0, 0)], updatey=False)
        axes.autoscale_view()
    return figure.relabel(
        "Observed time courses by study", "Time", name, f"{bars} Each study has its own time axis."
    )


@styled
def log_cumulative_hazard(network: Network, studies: Any) -> Plot:
    if network.likelihood != "survival":
        raise MbnmaError("A cumulative hazard needs survival data. Draw plot.data() for this network.")
    table = of_studies(network, survival_steps(network), studies)
    figure, arms = study_page(network, table)
    log_axis(figure, "x")
    for axes, rows, look in arms:
        finite = rows[(rows["survival"] > 0) & (rows["survival"] < 1)]
        axes.plot(finite["time"], np.log(-np.log(finite["survival"])), linewidth=1, markersize=2.8, **look)
    caption = (
        "From Kaplan-Meier estimates at the ends of intervals, where they are between 0 and 1. Parallel lines "
        "suggest proportional hazards, and straight lines a Weibull model."
    )
    return figure.relabel(
        "Log cumulative hazard by study", "Time (log scale)", "Log cumulative hazard", caption
    )
