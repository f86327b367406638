"""Treatments in order, draw by draw."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mbnma.errors import MbnmaError, listed
from mbnma.results.answer import Answer
from mbnma.results.choices import numbers, one_of, row_labels, treatment_table
from mbnma.results.effects import Measure
from mbnma.results.posterior import Posterior, interval_table
from mbnma.results.scenario import curve_at, is_linear, need_consistency
from mbnma.results.survival import quantile_draws, restricted_mean_draws, survival_draws
from mbnma.results.table import Table, captioned, sentences

BY = ("effect", "auc", "survival", "restricted_mean", "median")


def ranked_draws(
    posterior: Posterior,
    time: Any = None,
    better: str | None = None,
    treatments: Any = None,
    parameter: str | None = None,
    by: str = "effect",
    **setting: Any,
) -> Answer:
    """Return what is ranked, as [draw, treatment, time], signed so that the best is the lowest."""
    design = posterior.design
    need_consistency(design, "ranks")
    if better not in ("lower", "higher"):
        raise MbnmaError('Ranks need the direction of benefit: give better="lower" or better="higher".')
    by = one_of("way to rank called", by, BY)
    if by != "effect" and parameter is not None:
        raise MbnmaError(f"Rank by a parameter or by={by!r}, not both.")
    if by == "median" and time is not None:
        raise MbnmaError('A median is not for one time. Leave out time=, or rank by="survival".')
    if by == "effect":
        answer = _effects(posterior, time, treatments, parameter, setting)
    elif by == "auc" and design.curve.axis != "hazard":
        answer = _areas(posterior, time, treatments, setting)
    elif by == "median":
        answer = replace(
            quantile_draws(posterior, 0.5, treatments, **setting), columns=pd.DataFrame({"time": [np.nan]})
        )
    else:
        answer = (survival_draws if by == "survival" else restricted_mean_draws)(
            posterior, time, treatments, **setting
        )
    if "versus" in answer.rows or len(answer.rows) < 2:
        raise MbnmaError("Ranks need at least two treatments, and no versus=.")
    caption = sentences(
        f"Rank 1 is the best, and {better} is better. Ranked:", answer.caption[0].lower() + answer.caption[1:]
    )
    return replace(answer, draws=answer.draws if better == "lower" else -answer.draws, caption=caption)


def _effects(posterior: Posterior, time: Any, treatments: Any, parameter: str | None, setting: Any) -> Answer:
    design = posterior.design
    measure = Measure.of(design, time, parameter, setting.get("new_study"))
    scenario = measure.scenario(posterior, treatment_table(design, treatments), **setting)
    return Answer(
        measure.draws(scenario),
        row_labels(scenario.treatments),
        measure.columns(design),
        scenario.extrapolated(measure.time),
        sentences(f"The {measure.name}.", scenario.caption),
    )


def _areas(posterior: Posterior, time: Any, treatments: Any, setting: Any) -> Answer:
    design = posterior.design
    if design.curve.axis == "none":
        raise MbnmaError("An area under the curve needs a time curve, such as emax(t).")
    ends = design.clock.seen[-1:] if time is None else numbers("time", time)
    scenario = Measure.of(design, ends).scenario(posterior, treatment_table(design, treatments), **setting)
    # Gauss-Legendre in the square root of time, which crowds the nodes where curves rise fastest.
    x, weight = np.polynomial.legendre.leggauss(24)
    root = (x + 1) / 2
    curve = curve_at(design, np.outer(ends, root**2).ravel())

    def area(theta: Any) -> np.ndarray:
        mean = curve(theta).mean(1)
        return (mean.reshape(*mean.shape[:2], len(ends), -1) * (weight * root)).sum(-1) * ends

    return Answer(
        scenario.map(area, len(ends) * len(x), is_linear(design)),
        row_labels(scenario.treatments),
        pd.DataFrame({"time": ends}),
        scenario.extrapolated(ends),
        sentences("The area under the curve from 0 to `time`, on the link scale.", scenario.caption),
    )


def rank_bounds(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and last of the ranks, from 1, that each of [draw, treatment] shares with its ties."""
    order = np.argsort(draws, 1)
    ordered, place = np.take_along_axis(draws, order, 1), np.arange(1, draws.shape[1] + 1)
    differs = np.pad(ordered[:, 1:] != ordered[:, :-1], ((0, 0), (1, 1)), constant_values=True)
    first, last = np.empty((2, *draws.shape), int)
    np.put_along_axis(first, order, np.maximum.accumulate(np.where(differs[:, :-1], place, 0), 1), 1)
    ends = np.where(differs[:, 1:], place, place[-1])
    np.put_along_axis(last, order, np.minimum.accumulate(ends[:, ::-1], 1)[:, ::-1], 1)
    return first, last


def rank_shares(first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return the probability of each rank, [treatment, rank]. Tied treatments share their ranks equally."""
    draws, size = first.shape
    shares, ties = np.zeros(size * size), last - first + 1
    cell = np.arange(size) * size + first - 1
    for step in range(ties.max()):
        shares += np.bincount(cell[ties > step] + step, 1 / ties[ties > step], size * size)
    return shares.reshape(size, size) / draws


def rank_table(ranked: Answer, prob: float = 0.95) -> Table:
    """Summarise the ranks of `ranked_draws`, best first at each time."""
    size, parts = len(ranked.rows), []
    for k, labels in enumerate(ranked.columns.to_dict("records")):
        first, last = rank_bounds(ranked.draws[..., k])
        ranks = interval_table((first + last) / 2, prob)
        part = ranked.rows[["treatment"]].assign(
            **labels,
            mean_rank=ranks["mean"],
            **ranks[["lower", "median", "upper"]],
            sucra=(size - ranks["mean"]) / (size - 1),
            p_best=((first == 1) / last).mean(0),
            extrapolated=ranked.extrapolated[:, k],
            **{
                name: np.broadcast_to(x, ranked.extrapolated.shape)[:, k] for name, x in ranked.shares.items()
            },
        )
        parts.append(part.sort_values("mean_rank", kind="stable"))
    words = f"`lower` and `upper` bound {100 * prob:g}% of the ranks; tied treatments share theirs."
    return captioned(pd.concat(parts, ignore_index=True), ranked.caption, words)


def rank_probabilities(ranked: Answer, cumulative: bool = False) -> Table:
    """Return the probability of each rank of `ranked_draws`, by treatment or, for several times, (time, treatment)."""
    names, times = pd.Index(ranked.rows["treatment"]), ranked.columns["time"]
    ranks = pd.RangeIndex(1, len(names) + 1, name="rank")
    shares = [rank_shares(*rank_bounds(ranked.draws[..., k])) for k in range(len(times))]
    parts = [pd.DataFrame(share.cumsum(1) if cumulative else share, names, ranks) for share in shares]
    when = f" at time {times[0]:g}" if len(times) == 1 and times.notna().all() else ""
    far = names[ranked.extrapolated.any(1)]
    return captioned(
        parts[0] if len(parts) == 1 else pd.concat(parts, keys=times, names=["time"]),
        f"The probability of each rank{' or a better one' if cumulative else ''}{when}.",
        ranked.caption,
        f"Extrapolated: {listed(far)}." if len(far) else "",
    )
