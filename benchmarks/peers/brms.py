"""brms at its defaults: R writes the program, and CmdStan compiles and runs it."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from subprocess import TimeoutExpired
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.peers.measure import CHAINS, CORES, SEED, Result, diagnose, run, stopwatch

PROGRAM = Path(__file__).with_name("brms_program.R")


def fit(model: str, table: pd.DataFrame, r_prefix: Path, stan_prefix: Path, cap: float) -> Result:
    """Go from a new R process to a summary. Sampling stops after `cap` seconds of wall time.

    `cpu` is the chains' alone, warm-up included; `wall` is the whole wait.
    """
    with TemporaryDirectory() as name:
        folder = Path(name)
        table.to_csv(folder / "table.csv", index=False)
        with stopwatch() as whole:
            run([r_prefix / "bin/Rscript", PROGRAM, model, folder / "table.csv", folder])
            with stopwatch() as compilation:
                make: list[str | Path] = ["make", "-C", stan_prefix / "bin/cmdstan", folder / "model"]
                run(["micromamba", "run", "-p", stan_prefix, *make])
            with stopwatch() as sampling:
                chains = sample(folder, cap)
            result = summarise(chains, (folder / "reported.txt").read_text().split())
    return replace(result, wall=whole.wall, cpu=sampling.cpu, compilation=compilation.wall)


def sample(folder: Path, cap: float) -> list[Path]:
    """Run the chains with CmdStan's defaults, which are brms's, and list those that finished."""
    deadline = time.monotonic() + cap

    def chain(number: int) -> Path | None:
        draws = folder / f"chain{number}.csv"
        settings = f"id={number} random seed={SEED} data file=data.json output file={draws.name} sample"
        try:
            run([folder / "model", *settings.split()], cwd=folder, timeout=deadline - time.monotonic())
        except TimeoutExpired:
            return None
        return draws

    with ThreadPoolExecutor(CORES) as pool:
        return [path for path in pool.map(chain, range(1, CHAINS + 1)) if path]


def summarise(chains: list[Path], reported: list[str]) -> Result:
    if len(chains) < CHAINS:
        return Result(converged=False, capped=True, note=f"{len(chains)} of {CHAINS} chains ended in time")
    tables = [pd.read_csv(path, comment="#", usecols=[*reported, "divergent__"]) for path in chains]
    draws = np.stack([table[reported].to_numpy().T for table in tables], axis=1)
    return diagnose(draws, divergences=int(sum(table["divergent__"].sum() for table in tables)))
