"""A scenario's hazards and survival, with the assumptions that an extrapolation may add."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mbnma.errors import MbnmaError
from mbnma.model.design import Design
from mbnma.results.choices import numbers, one_treatment
from mbnma.results.posterior import Posterior
from mbnma.results.scenario import Scenario, Theta, curve_at
from mbnma.results.table import sentences

GROWTH = 1.12  # of the cells over which hazards are integrated: two Gauss-Legendre nodes then suffice
ROUGH = 1.6  # growth of cells that hold little of the hazard, or serve only a rough answer
LOG_LIMIT = 200.0  # a fitted tail can overflow, long after it has left no survivor


@dataclass(frozen=True, eq=False)
class Hazards:
    """The hazards of the first `size` treatments of a scenario. With `waning`, its last is what they wane to.

    `background` holds the times from which each floor applies, and the floors.
    """

    scenario: Scenario
    size: int
    waning: np.ndarray | None
    background: tuple[np.ndarray, np.ndarray] | None

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        treatments: pd.DataFrame,
        uses_levels: bool = True,
        waning: Any = None,
        waning_to: Any = None,
        background: Any = None,
        **setting: Any,
    ) -> "Hazards":
        design, size = posterior.design, len(treatments)
        if waning is not None:
            waning = numbers("waning", waning)
            if len(waning) > 2 or waning[0] > waning[-1]:
                raise MbnmaError(
                    "waning must be the time at which effects stop, or (start, end) of their decline."
                )
            treatments = pd.concat(
                [treatments.astype(object), one_treatment(design, waning_to).astype(object)]
            )
        elif waning_to is not None:
            raise MbnmaError("waning_to needs the times of waning, such as waning=(24, 60).")
        scenario = Scenario.of(posterior, treatments, uses_levels or background is not None, **setting)
        return cls(scenario, size, waning, None if background is None else _life_table(background))

    @property
    def design(self) -> Design:
        return self.scenario.design

    @property
    def caption(self) -> str:
        waning = floor = ""
        if self.waning is not None:
            start, end = self.waning[[0, -1]]
            how = (
                f"stop at time {end:g}"
                if start == end
                else f"decline linearly from time {start:g} to 0 at {end:g}"
            )
            waning = f"Log hazard ratios against {self.scenario.treatments['label'].iloc[-1]} {how}."
        if self.background is not None:
            floor = "No hazard falls below the background mortality."
        return sentences(self.scenario.caption, waning, floor)

    def extrapolated(self, time: np.ndarray) -> np.ndarray:
        marks = self.scenario.extrapolated(time)
        return marks if self.waning is None else marks[:-1] | (marks[-1] & (time > self.waning[0]))

    def log_hazard(
        self, time: np.ndarray, read_at: np.ndarray | None = None
    ) -> Callable[[Theta], np.ndarray]:
        """Return the function to the log hazard, [draw, study, treatment, time], reading the curve at `read_at`."""
        curve = curve_at(self.design, time if read_at is None else read_at)
        kept = floor = None
        if self.waning is not None:
            start, end = self.waning[[0, -1]]
            kept = (
                np.clip((end - time) / (end - start), 0, 1) if end > start else (time <= start).astype(float)
            )
        if self.background is not None:
            with np.errstate(divide="ignore"):
                floor = np.log(self.background[1])[np.searchsorted(self.background[0], time, "right") - 1]

        def function(theta: Theta) -> np.ndarray:
            eta = curve(theta)
            if kept is not None:
                eta = kept * eta[:, :, :-1] + (1 - kept) * eta[:, :, -1:]
            return eta if floor is None else np.maximum(eta, floor)

        return function

    def edges(self, end: float, growth: float = GROWTH) -> np.ndarray:
        """Return the starts of cells within which hazards are smooth. Those before a time do not depend on `end`."""
        clock = self.design.clock
        first = clock.seen[0] / 8
        steps = np.arange(np.log(max(end, first) / first) / np.log(growth) + 1)
        # A hazard that is steep near 0 needs narrow cells all the way down to t0.
        early: Any = (
            clock.t0 * ROUGH ** np.arange(np.log(first / clock.t0) / np.log(ROUGH)) if clock.t0 else []
        )
        parts = [
            [0, clock.t0],
            early,
            first * growth**steps,
            clock.curve.knots(clock.seen) if clock.curve.knots else [],
        ]
        parts += [] if self.waning is None else [self.waning]
        parts += [] if self.background is None else [self.background[0]]
        if clock.curve.at != "integral" and growth == GROWTH:
            parts += [self._intervals(study, end) for study in self.scenario.studies]
        edges = np.unique(np.concatenate(parts))
        return edges[(edges < end) | (edges == 0)]

    def survival(
        self, time: np.ndarray, then: Callable[[np.ndarray], np.ndarray] = np.asarray, growth: float = GROWTH
    ) -> np.ndarray:
        """Return survival, [draw, treatment, time], averaged over the baseline and passed through `then`."""
        if time.max() > 1000 * self.design.clock.seen[-1]:
            raise MbnmaError(
                f"Time {time.max():g} is over 1000 times the longest follow-up. Give times in the data's unit."
            )
        edges = self.edges(max(time.max(), self.design.clock.seen[0]), growth)
        # Each time adds one part of a cell to the whole cells before it, so no time affects another's answer.
        before = np.searchsorted(edges, time, "right") - 1
        partial = np.flatnonzero(time > edges[before])
        start, end = np.r_[edges[:-1], edges[before[partial]]], np.r_[edges[1:], time[partial]]
        node, weight = nodes(start, end)
        log_hazard = self.log_hazard(node, self._read_at(node))
        whole = len(edges) - 1

        def function(theta: Theta) -> np.ndarray:
            hazard = np.exp(np.minimum(log_hazard(theta), LOG_LIMIT))
            pieces = (hazard[..., : len(start)] + hazard[..., len(start) :]) * weight
            at_edges = np.zeros((*pieces.shape[:-1], whole + 1))
            np.cumsum(pieces[..., :whole], -1, out=at_edges[..., 1:])
            total = at_edges[..., before]
            total[..., partial] += pieces[..., whole:]
            return then(np.exp(-total).mean(1))

        return self.scenario.map(function, len(node))

    def _intervals(self, study: int, end: float) -> np.ndarray:
        """Return the edges of a study's intervals, continued at their median width until past `end`."""
        rows = self.design.network.rows
        if len(self.scenario.baseline.studies):
            rows = rows[rows["arm_index"] == self.design.baseline[study]]
            edges = np.unique(np.r_[0, rows["time"], rows["time"] + rows["dt"]])
        else:
            edges = np.zeros(1)
        width = rows["dt"].median()
        return np.r_[edges, edges[-1] + width * np.arange(1, (end - edges[-1]) / width + 2)]

    def _read_at(self, time: np.ndarray) -> np.ndarray | None:
        """Under at="end" or "mid", a study's hazard is a step function, as it was in the likelihood."""
        if self.design.curve.at == "integral":
            return None
        points = []
        for study in self.scenario.studies:
            edges = self._intervals(study, time.max())
            k = np.searchsorted(edges, time)
            points.append(edges[k] if self.design.curve.at == "end" else (edges[k - 1] + edges[k]) / 2)
        return np.array(points)[:, None]


def nodes(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first Gauss-Legendre node of each cell, then the second of each; and the weight of either."""
    half = (end - start) / 2
    return np.r_[start + half * (1 - 3**-0.5), start + half * (1 + 3**-0.5)], half


def _life_table(given: Any) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(given, Mapping | pd.Series):
        rate = numbers("background", given)
        if len(rate) > 1:
            raise MbnmaError(
                "background must be one rate, or rates by starting time, such as {0: 0.001, 12: 0.002}."
            )
        return np.zeros(1), rate
    table = dict(given.items())
    times, rates = (
        numbers("Each time of background", list(table)),
        numbers("background", list(table.values())),
    )
    if times.min() > 0 or len(table) < len(given):
        raise MbnmaError(
            "background needs one rate for each time, counted from 0 at randomisation (not by age)."
        )
    return np.sort(times), rates[np.argsort(times)]
