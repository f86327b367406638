"""Time mbnma beside brms and JAGS, one job at a time, and print the tables as Markdown."""

import argparse
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.peers import cases
from benchmarks.peers.jobs import CHECKOUT, Benchmark
from benchmarks.peers.measure import stopwatch
from benchmarks.peers.tables import Comparison, hardware, markdown


def options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    groups = "a case, or brms, ladder, replicate, peers, survival or powers"
    parser.add_argument("--only", nargs="+", default=[], metavar="GROUP_OR_CASE", help=groups)
    home, shared = CHECKOUT / "benchmarks", CHECKOUT.parent / "shared"
    for name, default, meaning in (
        ("--r-prefix", os.environ.get("MBNMA_R_PREFIX", home / ".peers/r"), "environment with R and JAGS"),
        ("--stan-prefix", os.environ.get("MBNMA_STAN_PREFIX", home / ".peers/stan"), "one with CmdStan"),
        ("--data", shared / "data", "folder of the data files"),
        ("--reference", shared / "reference", "folder of cases.json"),
        ("--output", home / "results/peers.json", "JSON file, written after each job"),
    ):
        parser.add_argument(name, type=lambda text: Path(text).resolve(), default=str(default), help=meaning)
    for name, seconds, meaning in (
        ("--brms-cap", 150, "wall seconds of sampling for a brms model"),
        ("--jags-cap", 8, "CPU seconds for a JAGS model, doubled for the three hard cases"),
        ("--power-cap", 6, "CPU seconds for JAGS on each power choice"),
    ):
        parser.add_argument(name, type=float, default=seconds, help=f"{meaning} (default {seconds})")
    return parser


def main() -> None:
    parser = options()
    args = parser.parse_args()
    if not (args.reference / "cases.json").exists():
        parser.error(f"{args.reference} has no cases.json: give its folder with --reference")
    args.output.parent.mkdir(parents=True, exist_ok=True)
    rows: list[Comparison] = []
    durations: dict[str, float] = {}
    with TemporaryDirectory() as scratch:
        benchmark = Benchmark(
            cases.read(args.reference, args.data),
            args.r_prefix,
            args.stan_prefix,
            Path(scratch),
            args.brms_cap,
            args.jags_cap,
            args.power_cap,
        )
        jobs = list(benchmark.jobs())
        known = {label for group, name, _ in jobs for label in (group, name)}
        if unknown := set(args.only) - known:
            parser.error(f"unknown {', '.join(sorted(unknown))}: choose from {', '.join(sorted(known))}")
        for group, name, job in jobs:
            if args.only and not {group, name} & set(args.only):
                continue
            with stopwatch() as seconds:
                rows += job()
            print(f"{name}: {seconds.wall:.0f} s", file=sys.stderr)
            durations[group] = durations.get(group, 0) + seconds.wall
            results = [asdict(row) | {"ratio": row.ratio, "verdict": row.verdict} for row in rows]
            record = {"hardware": hardware(), "seconds": durations, "results": results}
            args.output.write_text(json.dumps(record, indent=1))
    print(markdown(rows))
    print(f"Hardware: {hardware()}.")
    print("Seconds taken:", ", ".join(f"{group} {wall:.0f}" for group, wall in durations.items()) + ".")


if __name__ == "__main__":
    main()
