"""Run a JAGS program until its chains are long enough, or until a time limit."""

import json
import subprocess
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.peers.jags_model import Program
from benchmarks.peers.measure import CHAINS, CORES, MIN_ESS, SEED, Result, RunError, combine, diagnose

RUNNER = Path(__file__).with_name("jags_chains.R")
ADAPTATION = 500
FIRST_BATCH = 500
GROWTH = 0.5
BURN_IN = 0.1  # of the draws after adaptation; R2jags discards half, which would halve the speed


def fit(program: Program, r_prefix: Path, cap: float, ess: float = MIN_ESS) -> Result:
    """Sample until converged with bulk ESS `ess`, or for about `cap` CPU seconds."""
    with closing(lengthen(program, r_prefix, cap)) as runs:
        for draws, cpu in runs:
            result = replace(diagnose(draws), cpu=cpu)
            if result.converged and (result.ess or 0) >= ess:
                break
    return replace(result, capped=not result.converged)


def fit_all(programs: list[Program], r_prefix: Path, cap: float) -> Result:
    """The CPU time that the programs need to converge, with one running on each core."""
    with ThreadPoolExecutor(CORES) as pool:
        results = list(pool.map(lambda program: fit(program, r_prefix, cap), programs))
    total = combine(results)
    if not total.capped:
        return total
    projected = sum(max(result.cpu or 0, MIN_ESS / (result.speed or np.inf)) for result in results)
    return replace(
        total, note=f"{total.note} within {cap:g} s each, about {projected:.0f} s by their ESS so far"
    )


def lengthen(program: Program, r_prefix: Path, cap: float) -> Generator[tuple[np.ndarray, float]]:
    """Ever longer chains without their burn-in, each with the CPU seconds that JAGS has spent."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.bug").write_text(program.text)
        (folder / "job.json").write_text(json.dumps(job(program)))
        command = [r_prefix / "bin/Rscript", RUNNER, folder]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, bufsize=1) as jags:
            assert jags.stdin and jags.stdout and jags.stderr
            draws, batch = np.empty((len(program.reported), CHAINS, 0)), FIRST_BATCH
            while batch >= FIRST_BATCH:
                print(batch, file=jags.stdin)
                if not (answer := jags.stdout.readline()):
                    raise RunError(f"JAGS failed: {' '.join(jags.stderr.read().split())[-300:]}")
                new = np.fromfile(folder / "draws.bin").reshape(CHAINS, batch, -1)
                draws, cpu = np.concatenate([draws, new.transpose(2, 0, 1)], axis=2), float(answer)
                length = draws.shape[2]
                yield draws[..., int(BURN_IN * length) :], cpu
                affordable = (cap - cpu) * (length + ADAPTATION) / max(cpu, 1e-3)
                batch = int(min(max(GROWTH * length, FIRST_BATCH), affordable))


def job(program: Program) -> dict[str, Any]:
    """The data, start values and settings, as R reads them."""

    def plain(values: Any) -> Any:
        values = np.asarray(values, dtype=float)
        return np.where(np.isnan(values), np.array(None), values).tolist()

    random = np.random.default_rng(SEED)
    starts = [
        {".RNG.name": "base::Mersenne-Twister", ".RNG.seed": SEED + chain}
        | {
            node: plain(lower + (upper - lower) * random.random(np.shape(lower)))
            for node, (lower, upper) in program.starts.items()
        }
        for chain in range(CHAINS)
    ]
    data = {name: plain(values) for name, values in program.data.items()}
    return {"data": data, "starts": starts, "glm": program.glm, "adaptation": ADAPTATION}
