"""The comparisons that make up the benchmark, with their targets."""

import json
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from benchmarks.peers import brms, jags, jags_model, ours
from benchmarks.peers.cases import Case, power_choices, replicate
from benchmarks.peers.measure import Result, combine, run, stopwatch
from benchmarks.peers.tables import Comparison

CHECKOUT = Path(__file__).resolve().parents[2]
BRMS_CASES = ("obesity_loglinear", "obesity_random", "obesity_loglinear_residual_ar1")
HARD_FOR_JAGS = ("triptans_emax_random", "alog_emax_ar1_weekly", "nsclc_fp2")
# About what 4 x 1000 draws give mbnma. Stopping JAGS sooner would charge it too much for its warm-up.
JAGS_ESS = 4000
LONGEST_WAIT = 600

type Rows = Iterator[Comparison]


def attempt(measure: Callable[[], Result]) -> Result:
    try:
        return measure()
    except Exception as error:  # one side's failure must not lose the rest of the run
        return Result(error=" ".join(f"{type(error).__name__}: {error}".split())[:200])


def cache_variables(folder: Path) -> dict[str, str]:
    return {
        "NUMBA_CACHE_DIR": str(folder / "numba"),
        "PYTENSOR_FLAGS": f"base_compiledir={folder / 'pytensor'}",
        # An installed package has its bytecode, even where a checkout is told to write none.
        "PYTHONDONTWRITEBYTECODE": "",
    }


@dataclass
class Benchmark:
    cases: dict[str, Case]
    r_prefix: Path
    stan_prefix: Path
    scratch: Path
    brms_cap: float
    jags_cap: float
    power_cap: float
    brms_fits: dict[str, Result] = field(default_factory=dict)
    worker: ProcessPoolExecutor | None = None

    def jobs(self) -> Iterator[tuple[str, str, Callable[[], Rows]]]:
        """Each job's group, name and code."""
        for name in BRMS_CASES:
            yield "brms", name, partial(self.beside_brms, name)
        yield "ladder", "ladder", self.ladder
        yield "replicate", "replicate", self.replicate
        for name, case in self.cases.items():
            if case.group in ("peers", "survival"):
                yield case.group, name, partial(self.beside_jags, name)
        yield "powers", "powers", self.powers

    def beside_brms(self, name: str) -> Rows:
        case = self.cases[name]
        peer = self.brms_fit(name, case)
        cold, warm = self.cold_and_warm("summary", case)
        yield Comparison(name, "brms", "speed", peer, self.in_worker(ours.speed, case), 100)
        yield Comparison(f"{name}, new process, empty cache", "brms", "wall", peer, cold, 4)
        yield Comparison(f"{name}, new process, warm cache", "brms", "wall", peer, warm, 10)

    def ladder(self) -> Rows:
        peers = [self.brms_fit(name, self.cases[name]) for name in BRMS_CASES]
        quickest = min(peers, key=lambda peer: peer.wall or float("inf"))
        cold, warm = self.cold_and_warm("ladder", self.cases[BRMS_CASES[0]])
        yield Comparison("obesity ladder, empty cache", "brms, three models", "wall", combine(peers), cold, 1)
        yield Comparison("obesity ladder, warm cache", "brms, quickest model", "wall", quickest, warm, 1)

    def replicate(self) -> Rows:
        timed, first = (replicate(self.cases["obesity_dose_emax"], number) for number in (1, 2))
        peer = self.brms_fit("replicate", timed)
        mine = self.in_worker(ours.after_first, first, [timed])
        yield Comparison("simulation replicate after the first", "brms", "wall", peer, mine, 100)
        yield Comparison("simulation replicate after the first", "brms", "cpu", peer, mine)

    def beside_jags(self, name: str) -> Rows:
        case, hard = self.cases[name], name in HARD_FOR_JAGS

        def peer(markov: bool) -> Result:
            cap = self.jags_cap * (2 if hard and not markov else 1)
            return attempt(
                lambda: jags.fit(jags_model.write(case, markov=markov), self.r_prefix, cap, JAGS_ESS)
            )

        mine = self.in_worker(ours.speed, case)
        yield Comparison(name, "JAGS", "speed", peer(markov=False), mine, 20 if hard else 1)
        if "ar1(" in case.formula:
            yield Comparison(name, "JAGS, AR-1 visit by visit", "speed", peer(markov=True), mine, 1)

    def powers(self) -> Rows:
        choices = power_choices(self.cases["nsclc_fp2"])
        programs = map(jags_model.write, choices)
        peer = attempt(lambda: jags.fit_all(list(programs), self.r_prefix, self.power_cap))
        mine = self.in_worker(ours.after_first, self.cases["nsclc_exponential"], choices)
        yield Comparison(f"{len(choices)} power choices, to convergence", "JAGS", "cpu", peer, mine, 10)

    def brms_fit(self, name: str, case: Case) -> Result:
        if name not in self.brms_fits:
            self.brms_fits[name] = attempt(
                lambda: brms.fit(name, case.table(), self.r_prefix, self.stan_prefix, self.brms_cap)
            )
        return self.brms_fits[name]

    def cold_and_warm(self, task: str, case: Case) -> tuple[Result, Result]:
        """Run a task in two new processes: the first fills an empty cache, and the second finds it."""
        variables = cache_variables(Path(mkdtemp(dir=self.scratch)))
        command = [sys.executable, "-m", ours.__name__, task, json.dumps(asdict(case))]

        def new_process() -> Result:
            with stopwatch() as seconds:
                output = run(command, cwd=CHECKOUT, env=variables, timeout=LONGEST_WAIT)
            return replace(Result(**json.loads(output.splitlines()[-1])), wall=seconds.wall, cpu=seconds.cpu)

        return attempt(new_process), attempt(new_process)

    def in_worker(self, measure: Callable[..., Result], *arguments: Any) -> Result:
        """Measure in one lasting process, which imports once and whose crash does not end the run."""

        def submit() -> Result:
            self.worker = self.worker or ProcessPoolExecutor(1, get_context("spawn"))
            try:
                return self.worker.submit(measure, *arguments).result()
            except BrokenProcessPool:
                self.worker = None
                raise

        return attempt(submit)
