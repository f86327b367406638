"""The measures, shared by every tool that is timed."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CHAINS = 4
CORES = 2
SEED = 1
MAX_R_HAT = 1.01
MIN_ESS = 400
DRAWS_PER_DIVERGENCE = 1000


class RunError(Exception):
    """A tool failed. The benchmark records it and goes on."""


@dataclass(frozen=True)
class Result:
    """What one tool did on one job. Measures that the job does not take stay None."""

    wall: float | None = None
    cpu: float | None = None
    compilation: float | None = None
    ess: float | None = None
    r_hat: float | None = None
    divergences: int | None = None
    converged: bool | None = None
    capped: bool = False  # stopped at a time limit, so that its times are lower bounds
    note: str = ""
    error: str = ""

    @property
    def speed(self) -> float | None:
        """Bulk ESS of the worst parameter for each CPU second."""
        return self.ess / self.cpu if self.ess and self.cpu else None


@dataclass
class Seconds:
    wall: float = 0.0
    cpu: float = 0.0


@contextmanager
def stopwatch() -> Iterator[Seconds]:
    """Time a block. CPU time counts every thread, and the child processes that end inside it."""

    def cpu() -> float:
        times = os.times()
        return time.process_time() + times.children_user + times.children_system

    seconds, wall_start, cpu_start = Seconds(), time.perf_counter(), cpu()
    yield seconds
    seconds.wall, seconds.cpu = time.perf_counter() - wall_start, cpu() - cpu_start


def diagnose(draws: np.ndarray, divergences: int | None = None) -> Result:
    """The worst parameter's diagnostics, from draws of shape (parameter, chain, draw)."""
    # Imported here so that a timed process does not wait for it on the benchmark's account.
    from arviz_stats.base import array_stats

    bulk = float(np.min(array_stats.ess(draws, method="bulk")))
    tail = float(np.min(array_stats.ess(draws, method="tail", prob=(0.05, 0.95))))
    r_hat = float(np.max(array_stats.rhat(draws)))
    smooth = (divergences or 0) * DRAWS_PER_DIVERGENCE <= draws[0].size
    converged = r_hat <= MAX_R_HAT and bulk >= MIN_ESS and tail >= MIN_ESS and smooth
    return Result(ess=bulk, r_hat=r_hat, divergences=divergences, converged=converged)


def combine(results: Sequence[Result]) -> Result:
    """Several fits as one job."""
    converged = sum(bool(result.converged) for result in results)
    return Result(
        wall=sum(result.wall or 0 for result in results) or None,
        cpu=sum(result.cpu or 0 for result in results) or None,
        converged=converged == len(results),
        capped=any(result.capped for result in results),
        note=f"{converged} of {len(results)} converged" if len(results) > 1 else "",
        error=next((result.error for result in results if result.error), ""),
    )


def run(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> str:
    """Run a program and return what it printed. A timeout or an interrupt ends its children too."""
    with subprocess.Popen(
        command,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as process:
        try:
            output, complaints = process.communicate(timeout=timeout)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        last_lines = " ".join((complaints or output).strip().splitlines()[-2:])
        raise RunError(f"{Path(command[0]).name} failed: {last_lines}")
    return output
