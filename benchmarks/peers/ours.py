"""mbnma's side, through its public interface alone.

As a program, this is the new process whose wait is timed: it takes one case as JSON and prints a result.
"""

import json
import sys
from dataclasses import asdict, replace
from typing import Any

import numpy as np

import mbnma
from benchmarks.peers.cases import Case
from benchmarks.peers.measure import SEED, Result, RunError, combine, diagnose, stopwatch


def network(case: Case) -> Any:
    return mbnma.Network(case.table(), **case.network)


def fit(case: Case, net: Any, seed: int = SEED) -> Any:
    model = mbnma.Model(case.formula, net, priors=case.priors, link=case.link)
    return model.fit(seed=seed, progressbar=False)


def speed(case: Case) -> Result:
    """Time a fit with its pilot, warm-up and diagnostics. A first fit pays for imports and compilation."""
    fit(case, network(case), SEED + 1)
    net = network(case)
    with stopwatch() as seconds:
        fitted = fit(case, net)
        converged = bool(fitted.converged)
    result = diagnose(reported_draws(fitted), int(fitted.idata.sample_stats["diverging"].sum()))
    return replace(result, wall=seconds.wall, cpu=seconds.cpu, converged=converged and result.converged)


def reported_draws(fitted: Any) -> np.ndarray:
    """The draws behind each row of the summary, found by their mean so that names do not matter."""
    variables = [v.transpose(..., "chain", "draw") for v in fitted.idata.posterior.data_vars.values()]
    draws = np.concatenate([v.to_numpy().reshape(-1, *v.shape[-2:]) for v in variables])
    summary = fitted.summary()
    same = np.isclose(summary[["mean"]].to_numpy(float), draws.mean(axis=(1, 2)), rtol=1e-9, atol=0)
    if not (found := same.any(axis=1)).all():
        raise RunError(f"idata.posterior has no draws for {summary.index[~found][0]}")
    return draws[same.argmax(axis=1)]


def to_summary(case: Case) -> Result:
    """Go from the table to a summary."""
    with stopwatch() as seconds:
        fitted = fit(case, network(case))
        fitted.summary()
    return Result(wall=seconds.wall, cpu=seconds.cpu, converged=bool(fitted.converged))


def after_first(first: Case, cases: list[Case]) -> Result:
    """The cost of further fits in a process that has made one."""
    to_summary(first)
    return combine([to_summary(case) for case in cases])


def ladder(case: Case) -> Result:
    steps = mbnma.ladder(network(case), seed=SEED, progressbar=False)
    note = f"{steps.table['converged'].eq(True).sum()} of {len(steps.table)} steps converged"
    return Result(converged=bool(steps.best.converged), note=note)


if __name__ == "__main__":
    task = {"summary": to_summary, "ladder": ladder}[sys.argv[1]]
    print(json.dumps(asdict(task(Case(**json.loads(sys.argv[2]))))))
