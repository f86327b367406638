"""Run nutpie's No-U-Turn sampler on a program, one chain to a thread and outside Python's lock."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import nutpie
import pyarrow
from nutpie.compile_pymc import CompiledPyMCModel

from mbnma.errors import MbnmaError
from mbnma.sampling.threads import cancellation
from mbnma.tape import kernel
from mbnma.tape.program import Program

STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "depth": "tree_depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}
START_RADIUS = 2.0  # in posterior SDs, so that chains start apart and R-hat keeps its meaning
MOST_FALL = 4  # of the log density at a starting point, in multiples of what a normal's would be


@dataclass(frozen=True)
class Run:
    """The settings of one run of the sampler."""

    draws: int
    tune: int
    chains: int
    target_accept: float


def run_chains(
    program: Program,
    run: Run,
    seed: np.random.SeedSequence,
    cores: int,
    report: Callable[[float], None] | None = None,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return draws [chain, draw, coordinate] and the sampler's statistics. `report` hears the share done.

    Each chain has its own seed and memory, so the draws do not depend on the number of cores.
    """
    done = np.zeros(run.chains)
    stopping, cancelled = False, cancellation.get()

    def chain(number: int, seed: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        def hear(progress: list[Any]) -> None:
            done[number] = progress[0].finished_draws / (run.tune + run.draws)
            if report:
                report(float(done.mean()))

        sampler = nutpie.sample(
            _model(program.copy()),
            draws=run.draws,
            tune=run.tune,
            chains=1,
            cores=1,
            seed=seed,
            target_accept=run.target_accept,
            progress_bar=False,
            progress_callback=hear if report else None,
            return_raw_trace=True,
            blocking=False,
        )
        while not (stopping or (cancelled and cancelled.is_set())):
            try:
                return _read(sampler.wait(timeout=0.1), run.draws)
            except TimeoutError:
                continue
            except RuntimeError as error:
                raise MbnmaError(
                    f"The sampler could not run ({str(error).splitlines()[0]}). The priors may leave no values at "
                    "which the data are possible: check them, and the link."
                ) from error
        sampler.cancel()
        raise InterruptedError

    with ThreadPoolExecutor(min(cores, run.chains)) as pool:
        try:
            points, statistics = zip(
                *pool.map(chain, count(), seed.generate_state(run.chains).tolist()), strict=True
            )
        finally:
            stopping = True  # an interrupt or a failure in one chain stops the others
    return np.stack(points), {
        name: np.stack([each[name] for each in statistics]) for name in STATISTICS.values()
    }


def _model(program: Program) -> CompiledPyMCModel:
    attempts = count()

    def start(seed: int) -> np.ndarray:
        # Where the density falls far faster than a normal's, as an exponentiated polynomial does, a chain would
        # be stranded. So the point closes in on the pilot's, as it also does whenever nutpie asks again.
        point = (
            np.random.default_rng(seed).uniform(-1, 1, program.size) * START_RADIUS * 0.9 ** next(attempts)
        )
        points = np.outer(0.7 ** np.arange(20), point)
        density = program.evaluate(points, "log_density")[0][:, 0]
        return points[np.argmax(density[-1] - density <= MOST_FALL * (point @ point / 2 + 5))]

    return CompiledPyMCModel(
        dims={},
        compiled_logp_func=kernel.play,
        compiled_expand_func=kernel.keep,
        initial_point_func=start,
        user_data=program.gradient_header("log_density"),
        logp_func=program,  # keeps alive the memory that the header points to
        expand_func=None,
        shared_data={},
        shared_var_keys={},
        n_expanded=program.size,
        shape_info=(["point"], None, [(program.size,)]),
        _n_dim=program.size,
        _shapes={"point": (program.size,)},
        _coords={},
    )


def _read(trace: Any, draws: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    (points,), (statistics,) = trace.get_arrow_trace()
    columns = {ours: pyarrow.array(statistics.column(theirs)) for theirs, ours in STATISTICS.items()}
    flat = pyarrow.array(points.column("point")).flatten().to_numpy()
    kept = {name: column.to_numpy(zero_copy_only=False)[-draws:] for name, column in columns.items()}
    return flat.reshape(points.num_rows, -1)[-draws:], kept
