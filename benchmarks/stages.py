"""Time each stage of an analysis as users meet it, on every published network and on simulated ones."""

import argparse
import io
import resource
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mbnma
from benchmarks.peers.jobs import CHECKOUT, cache_variables
from benchmarks.peers.measure import SEED, run, stopwatch
from benchmarks.peers.tables import hardware
from mbnma.datasets.simulated import dose_time_network
from tests.published_networks import KEYWORDS, published_network

HEADLINE = "emax(t) ~ dose_emax(agent) + (1|arm)"
# Each network gets the first of these that it can determine.
FORMULAS = (
    "hazard_fp(t, 0, 1) ~ treatment",
    f"{HEADLINE} + ar1(t)",
    "emax(t) ~ treatment + (1|arm) + ar1(t); et50 ~ shared()",
    "y ~ dose_emax(agent) + (1|arm)",
    "y ~ dose_loglinear(agent) + (1|arm)",
    "y ~ treatment + (1|arm)",
)
SIMULATED = {"30 studies, 10 agents, 8 visits": (30, 10, 8), "300 studies, 10 agents, 8 visits": (300, 10, 8)}


def stages(name: str, data: Path) -> dict[str, Any]:
    """Return the wall seconds of each stage, in a process that has imported and compiled already."""
    row: dict[str, Any] = {"network": name}

    def timed[T](stage: str, work: Callable[[], T]) -> T:
        """Of several calls under one name, the slowest is kept."""
        with stopwatch() as seconds:
            result = work()
        row[stage] = max(row.get(stage, 0), seconds.wall)
        return result

    with TemporaryDirectory() as scratch:
        file, page = Path(scratch, "fit.nc"), Path(scratch, "fit.html")
        first = mbnma.fit("y ~ treatment", dose_time_network(3, 1, 2).last(), seed=SEED, progressbar=False)
        first.save(file)
        first.plot.forest().savefig(io.BytesIO())

        if name in SIMULATED:
            dose_time_network(*SIMULATED[name], seed=2027).table.to_csv(
                table := Path(scratch, "trials.csv"), index=False
            )
            net = timed("read", lambda: mbnma.Network(table, absolute=False))
        else:
            net = timed("read", lambda: published_network(data, name))
        row["rows"] = len(net.rows)
        formula = _formula(net)
        model = timed("build", lambda: mbnma.Model(formula, net))
        fit = timed("sample", lambda: model.fit(seed=SEED, progressbar=False))
        row["converged"] = "yes" if fit.converged else "no"
        timed("ELPD", fit.elpd)
        timed("DIC", fit.dic)
        for answer in _answers(fit):
            timed("slowest table", answer)
        for plot in _plots(fit):
            timed("slowest plot", lambda plot=plot: plot().savefig(io.BytesIO()))  # type: ignore[misc]
        timed("report", lambda: fit.report(page, better="lower", consistency=False))
        timed("save", lambda: fit.save(file))
        timed("load", lambda: mbnma.load(file))
    row["peak MB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (
        2**20 if sys.platform == "darwin" else 2**10
    )
    return row


def _formula(net: Any) -> str:
    for formula in FORMULAS:
        with suppress(mbnma.MbnmaError):
            return mbnma.Model(formula, net).formula
    raise SystemExit(f"None of the formulas suits this network:\n{net}")


def _answers(fit: Any) -> Iterator[Callable[[], Any]]:
    axis = fit.model.design.curve.axis
    time = None if axis == "none" else float(fit.network.rows["time"].median())
    yield from (fit.summary, lambda: fit.effects(time), lambda: fit.predict(time), lambda: fit.league(time))
    yield lambda: fit.rank(time, better="lower")
    if axis == "hazard":
        yield from (fit.median_survival, lambda: fit.restricted_mean(time))


def _plots(fit: Any) -> list[Callable[[], Any]]:
    by_axis = {"none": [], "time": [fit.plot.curves], "hazard": [fit.plot.survival]}
    return [fit.network.plot.network, fit.plot.forest, *by_axis[fit.model.design.curve.axis]]


def start_up(data: Path) -> Iterator[dict[str, Any]]:
    """Yield the wall seconds of new processes, first with an empty cache and then with a warm one."""
    file = str(data / "obesity.csv")
    python, command = [sys.executable, "-c"], [sys.executable, "-m", "mbnma"]
    commands = {
        "`import mbnma`": [*python, "import mbnma"],
        "and a `Network`": [*python, f"import mbnma; mbnma.Network({file!r})"],
        "and a `Model`": [*python, f"import mbnma; mbnma.Model({HEADLINE!r}, {file!r})"],
        "and a fit's summary": [
            *python,
            f"import mbnma; mbnma.fit({HEADLINE!r}, {file!r}, seed=1).summary()",
        ],
        "`mbnma --help`": [*command, "--help"],
        "`mbnma check`": [*command, "check", file],
        "`mbnma fit`": [*command, "fit", file, HEADLINE, "--seed", "1"],
        "`mbnma ladder`": [*command, "ladder", file, "--seed", "1"],
    }
    for label, words in commands.items():
        row: dict[str, Any] = {"new process, obesity trials": label}
        with TemporaryDirectory() as cache:
            for state in ("empty cache", "warm cache"):
                with stopwatch() as seconds:
                    run(words, env=cache_variables(Path(cache)))
                row[state] = seconds.wall
        yield row


def print_table(rows: Iterator[dict[str, Any]]) -> None:
    for number, row in enumerate(rows):
        if not number:
            print("| " + " | ".join(row) + " |\n|" + "---|" * len(row))
        print(
            "| " + " | ".join(f"{x:.2f}" if isinstance(x, float) else str(x) for x in row.values()) + " |",
            flush=True,
        )
    print()


def main(arguments: list[str] | None = None) -> None:
    names = ["start-up", *KEYWORDS, *SIMULATED]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stages", description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=CHECKOUT.parent / "shared/data", help="folder of the data files"
    )
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="START", help=f"beginnings of: {'; '.join(names)}"
    )
    args = parser.parse_args(arguments)
    chosen = [name for name in names if name.startswith(tuple(args.only))]
    if "start-up" in chosen:
        print_table(start_up(args.data))
        chosen.remove("start-up")
    # A process for each network, so that its peak memory is its own.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        print_table(pool.submit(stages, name, args.data).result() for name in chosen)
    print(f"Wall seconds. Hardware: {hardware()}.")


if __name__ == "__main__":
    main()
