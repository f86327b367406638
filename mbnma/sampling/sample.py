"""Sample a posterior, and adapt and go on until it has converged or the rounds are used up."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mbnma.curves import namespace as numeric
from mbnma.errors import MbnmaError
from mbnma.model.design import Design
from mbnma.sampling.diagnostics import Diagnostics, diagnose
from mbnma.sampling.draws import Draws, Settings
from mbnma.sampling.nuts import Run, run_chains
from mbnma.sampling.pilot import pilot, refresh
from mbnma.sampling.quadrature import needed_fineness
from mbnma.sampling.target import Target
from mbnma.sampling.threads import available_cores

MOST_LENGTHENING = 8
# Gradients for each draw asked for, over all rounds: a hopeless model must not run for hours.
MOST_STEPS = 300
MOST_VALUES = 2 * 10**8  # draws times coefficients in one run: 1.6 GB
Report = Callable[[int, float], None]  # hears the round, and the share of it that is done


def sample(
    design: Design, settings: Settings, report: Report | None = None, earlier: Draws | None = None
) -> Draws:
    """Return posterior draws. The same seed gives the same draws, on any number of cores.

    An `earlier` run of the same design lends its shape to the first round's whitening.
    """
    if settings.seed is None:
        settings = replace(settings, seed=int(np.random.default_rng().integers(2**31)))
    while True:
        target = Target(design)
        pilot(target)
        if earlier:
            refresh(target, target.coordinates.plain(earlier.variables))
        draws = sample_target(target, settings, report)
        fineness = needed_fineness(design, draws.variables)
        if fineness == design.clock.fineness:
            return draws
        design = design.refined(fineness)


def sample_target(
    target: Target, settings: Settings, report: Report | None = None, refit: bool = False
) -> Draws:
    """Sample from a whitened target. A `refit` serves one held-out density, and need only be usable."""
    most_draws = MOST_VALUES // (target.size * settings.chains)
    if settings.draws + settings.tune > most_draws:
        raise MbnmaError(
            f"This model has room for {most_draws} draws in a chain, warm-up included. Ask for fewer."
        )
    most_draws = min(most_draws, MOST_LENGTHENING * settings.draws)

    steps_left = MOST_STEPS * max(settings.draws, Settings.draws)
    stuck = False
    run = Run(settings.draws, settings.tune, settings.chains, settings.target_accept)
    for number, seed in enumerate(np.random.SeedSequence(settings.seed).spawn(settings.rounds), start=1):
        cores = settings.cores or available_cores()
        points, statistics = run_chains(target.whitened, run, seed, cores, report and partial(report, number))
        (plain,) = target.whitened.evaluate(points, "plain", cores=cores)
        variables = target.coordinates.variables(numeric, plain)[0]
        diagnostics = diagnose(target.design, variables, statistics["diverging"])
        if (diagnostics.usable if refit else diagnostics.converged) or number == settings.rounds:
            break
        # Chains that stay apart are in different modes. Trying until they happen to agree would hide all but one.
        if stuck and diagnostics.stuck:
            break
        stuck = diagnostics.stuck
        steps_left -= (steps := statistics["n_steps"].mean()) * (run.draws + run.tune)
        run = _next_run(run, diagnostics, number, most_draws)
        if steps * (run.draws + run.tune) > steps_left:
            break
        refresh(target, plain)
    return Draws(variables, statistics, diagnostics, settings, number, target.design.clock.fineness)


def _next_run(run: Run, diagnostics: Diagnostics, number: int, most_draws: int) -> Run:
    """Take smaller steps after divergences, and more draws once a fresh whitening alone has not been enough."""
    accept = 1 - (1 - run.target_accept) / 3 if diagnostics.divergent else run.target_accept
    slow = len(diagnostics.problems) > diagnostics.divergent
    draws = (
        min(2 * run.draws, most_draws) if slow and (number > 1 or not diagnostics.divergent) else run.draws
    )
    return Run(draws, max(run.tune, min(2 * run.tune, 400)), run.chains, accept)
