"""The checked trials that every model starts from."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import networkx as nx
import numpy as np
import pandas as pd

from mbnma.data import display, graph, visits
from mbnma.data.build import Choices, as_label, build
from mbnma.data.correlations import correlation_table, read_correlations
from mbnma.data.kaplan_meier import km_intervals
from mbnma.data.patients import ipd_intervals
from mbnma.data.read import READING, Reading, Source
from mbnma.data.roles import ROLES, check_keywords
from mbnma.errors import DataError

if TYPE_CHECKING:
    from mbnma.plots.network import NetworkPlots

_MEANING = (
    "reference",
    "absolute",
    "correlations",
    "censoring",
    "likelihood",
    "longitudinal",
    "contrasts",
    "ci_level",
)


class Network:
    """A checked network of trials, from a table with one row for each arm and time.

    Parameters
    ----------
    data : pandas.DataFrame or path
        The table, or a CSV, TSV, .xlsx, .rds or .rda file. It is never modified.
    reference : str or number, optional
        The treatment that effects are measured against. By default dose 0, else a treatment called
        placebo, else the best-connected treatment.
    absolute : bool or str, optional
        Whether studies without time-0 rows report absolute values rather than changes from baseline,
        or a column that says so for each study.
    correlations : pandas.DataFrame or path, optional
        Correlations between an arm's visits: columns `study`, `treatment`, `time1`, `time2` and
        `correlation`, and `arm` where a study repeats a treatment.
    censoring : {"half", "end"}
        Whether patients censored within a survival interval count for half of it or all of it.
    likelihood : {"normal", "binomial", "poisson", "survival"}, optional
        Settles columns that fit more than one.
    longitudinal : bool, optional
        Where each arm has one visit, whether the times form a time course or are only the follow-up.
    contrasts : bool, optional
        Whether a study with one empty `y` reports contrasts against that arm. By default it does,
        unless its values look like the other studies' arm means.
    ci_level : float
        The coverage of the confidence intervals in `lower` and `upper`.
    sheet, correlations_sheet : str or int, optional
        The sheet of a workbook, by name or position from 0, or the object of an .rda file.
    sep, decimal, encoding : str, optional
        The separator, decimal mark and encoding of a text file.
    **roles : str or None
        The column of each role: `study`, `treatment`, `agent`, `dose`, `agent_class`, `arm`, `time`, `y`,
        `se`, `sd`, `lower`, `upper`, `n`, `events`, `exposure`, `dt`, `at_risk`, `censored` and `trials`.
        A role defaults to the column of its name, and None unbinds it. Other columns are covariates.

    Attributes
    ----------
    likelihood, reference : str
    longitudinal : bool
        Whether the outcome is a time course, which needs a time curve.
    studies, treatments, arms, rows, covariates : pandas.DataFrame
        The data as a model reads them, in an order that does not depend on that of the table.
    correlations : list of numpy.ndarray or None
        Each arm's correlation matrix over its rows.
    notes : tuple of str
        Everything that was decided, repaired or set aside.
    table : pandas.DataFrame
        The tidy data: ``Network(net.table, correlations=net.correlation_table, **net.settings)``
        gives the same network.

    Raises
    ------
    DataError
        With all faults of the table, each by study and row.

    Examples
    --------
    >>> table = pd.DataFrame({"study": [1, 1], "treatment": ["Placebo", "A"], "r": [3, 9], "n": [40, 41]})
    >>> Network(table).likelihood
    'binomial'
    """

    def __init__(
        self,
        data: Source,
        *,
        reference: str | float | None = None,
        absolute: bool | str | None = None,
        correlations: Source | None = None,
        censoring: str = "half",
        likelihood: str | None = None,
        longitudinal: bool | None = None,
        contrasts: bool | None = None,
        ci_level: float = 0.95,
        sheet: str | int | None = None,
        correlations_sheet: str | int | None = None,
        sep: str | None = None,
        decimal: str | None = None,
        encoding: str = "utf-8-sig",
        **roles: str | None,
    ) -> None:
        check_keywords(roles, (*ROLES, *_MEANING, *READING, "correlations_sheet"))
        stated = bool(absolute) if isinstance(absolute, bool | np.bool_) else None
        if absolute is not None:
            roles["absolute"] = str(absolute) if stated is None else None
        choices = Choices(
            as_label(reference), stated, likelihood, longitudinal, contrasts, censoring, ci_level
        )
        tables = build(data, roles, Reading(sheet, sep, decimal, encoding), choices)
        self.likelihood, self.reference = tables.likelihood, tables.reference
        self.longitudinal = tables.longitudinal
        self.studies, self.treatments = tables.studies, tables.treatments
        self.arms, self.rows, self.covariates = tables.arms, tables.rows, tables.covariates
        self.table, self.settings, self.notes = tables.table, tables.settings, tables.notes
        self._table_arms = tables.table_arms
        self.correlations: list[np.ndarray] | None = None
        if correlations is not None:
            self.correlations, notes = read_correlations(
                correlations,
                Reading(correlations_sheet, sep, decimal, encoding, "correlations_sheet"),
                tables,
            )
            self.notes += tuple(notes)

    @classmethod
    def from_ipd(
        cls,
        table: Source,
        *,
        width: float | None = None,
        breaks: Sequence[float] | None = None,
        **keywords: Any,
    ) -> Self:
        """Return the survival network of a table with a row for each patient.

        Parameters
        ----------
        table : pandas.DataFrame or path
            Columns `study`, `treatment` (or `agent` and `dose`), `time` and `event`, which is 1 for an
            event and 0 for censoring. Other columns are averaged into each arm's covariates.
        width : float, optional
            The width of every interval. By default each study gets 6 to 30 intervals, narrower where
            events are dense, whatever the unit of time.
        breaks : sequence of float, optional
            The times at which intervals end. Later follow-up forms one more interval.
        **keywords
            The columns of those roles, and `reference`, `censoring`, `sheet`, `sep`, `decimal` and
            `encoding` as for `Network`.

        Notes
        -----
        A censored patient counts for the share of the interval for which they were observed.
        """
        counts = ipd_intervals(table, width, breaks, keywords)
        return cls(counts.table, **counts.keywords)._noting(counts.notes)

    @classmethod
    def from_km(
        cls,
        curves: Source,
        at_risk: Source,
        *,
        width: float | None = None,
        breaks: Sequence[float] | None = None,
        **keywords: Any,
    ) -> Self:
        """Return the survival network of digitised Kaplan-Meier curves.

        Parameters
        ----------
        curves : pandas.DataFrame or path
            Columns `study`, `treatment`, `time` and `survival` (a proportion or a percentage). Digitising
            noise is repaired and reported in the notes.
        at_risk : pandas.DataFrame or path
            Columns `study`, `treatment`, `time` (from 0) and `at_risk`, and optionally the arm's
            `total_events`.
        width, breaks
            The intervals, as for `from_ipd`.
        **keywords
            As for `from_ipd`; a role's keyword serves both tables. `at_risk_column` and `at_risk_sheet`
            name the column and sheet of the numbers at risk.

        References
        ----------
        Guyot, Ades, Ouwens and Welton (2012), BMC Medical Research Methodology 12:9.
        """
        counts = km_intervals(curves, at_risk, width, breaks, keywords)
        return cls(counts.table, **counts.keywords)._noting(counts.notes)

    @cached_property
    def correlation_table(self) -> pd.DataFrame | None:
        """The supplied correlations as a tidy table, or None."""
        return (
            None if self.correlations is None else correlation_table(self.correlations, self.arms, self.rows)
        )

    def at(self, time: float) -> Self:
        """Return the network of the visits at one time, for standard network meta-analysis.

        Parameters
        ----------
        time : float
            A time at which some study has visits. Studies without two arms then are left out, and
            listed in the notes.
        """
        return self._one_visit(*visits.rows_at(self._timed_rows(), time))

    def last(self) -> Self:
        """Return the network of each study's last visit, for standard network meta-analysis.

        Where the arms of a study end at different times, this is the last visit that they share.
        """
        if not self.longitudinal and self.likelihood != "survival":
            return self
        return self._one_visit(*visits.last_rows(self._timed_rows()))

    def _timed_rows(self) -> pd.DataFrame:
        if self.likelihood == "survival" or "time" not in self.rows:
            raise DataError("Only means or counts with a time column have visits to choose from.")
        return self.rows

    def _one_visit(self, kept: np.ndarray, notes: list[str]) -> Self:
        chosen = np.full(len(self.arms), np.nan)
        chosen[self.rows["arm_index"][kept]] = self.rows["time"][kept]
        mask = self.table["time"].to_numpy() == chosen[self._table_arms]
        table = self.table[mask].drop(columns=["absolute"] if self.settings["absolute"] else [])
        for name, values in self.covariates.items():
            table[name] = values.to_numpy()[self._table_arms[mask]]
        settings: dict[str, Any] = self.settings | {"longitudinal": False, "absolute": False}
        if self.reference not in set(table["treatment"]):
            notes.append(f"The former reference, {self.reference}, has no visit then.")
            settings["reference"] = None
        return type(self)(table, **settings)._noting(notes)

    def _noting(self, notes: Iterable[str]) -> Self:
        result = copy(self)
        result.notes = tuple(dict.fromkeys([*notes, *self.notes]))
        return result

    def graph(self, level: str = "treatment") -> nx.Graph:
        """Return the graph of direct comparisons.

        Parameters
        ----------
        level : {"treatment", "agent", "agent_class"}
            What the nodes are.

        Returns
        -------
        networkx.Graph
            Nodes have `patients` (NaN if unknown) and `arms`; edges have `studies`, a tuple of labels.
        """
        return graph.comparison_graph(self.arms, self.treatments, level)

    def components(self, level: str = "treatment") -> list[tuple[str, ...]]:
        """Return the connected parts of the graph at a level, that of the reference first."""
        return graph.components(self.graph(level))

    def loops(self, level: str = "treatment") -> list[tuple[str, ...]]:
        """Return independent loops of the graph at a level, including those within a multi-arm study."""
        return graph.loops(self.graph(level))

    def bridges(self, level: str = "treatment") -> list[tuple[str, ...]]:
        """Return the comparisons that alone join two parts of the graph at a level."""
        return graph.bridges(self.graph(level))

    @property
    def plot(self) -> "NetworkPlots":
        """The network's plots, such as ``net.plot.network()``. Each returns a matplotlib figure."""
        from mbnma.plots.network import NetworkPlots

        return NetworkPlots(self)

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)
