"""Time jaxzeta beside its peers, print the ratios, and save them as JSON with a chart."""

import argparse
import json
import os
import re
from pathlib import Path

import jax

from benchmarks import commands, harness, report, score_commands, suites

SUITES = ("headline", "features", "calls", "commands", "scores", "grid")


def results(suite, options):
    if suite in ("commands", "scores"):
        yield from (commands if suite == "commands" else score_commands).measure()
        return
    for make, x64 in suites.cases(suite, options.seed, options.cases):
        if re.search(options.only, repr(make)):
            with jax.enable_x64(x64):
                case = make()
                jax.clear_caches()  # So that each case shows its whole compile time.
                case.name += " x64" * x64
                yield harness.measure(case, options.seconds)


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--suite", choices=SUITES, action="append", help="default: all")
    parser.add_argument("--only", default="", metavar="REGEX", help="e.g. window_zeta or tracker")
    parser.add_argument("--cases", type=int, default=66, help="how many random shapes in the grid")
    parser.add_argument("--seed", type=int, default=0, help="which random shapes")
    parser.add_argument("--seconds", type=float, default=0.3, help="of timing for each contestant")
    parser.add_argument("--out", type=Path, default=Path("results/benchmark"), metavar="DIR")
    options = parser.parse_args()
    # The peers and the commands need room on the GPU too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    options.out.mkdir(parents=True, exist_ok=True)

    saved = {"machine": report.machine(), "results": []}
    print(saved["machine"])
    print("A speed-up above 1 means that jaxzeta is faster. † marks a peer whose values are wrong.")
    for suite in options.suite or SUITES:
        for number, result in enumerate(results(suite, options)):
            print(
                *[report.header(result)] * (number == 0), report.row(result), sep="\n", flush=True
            )
            saved["results"].append(result | {"suite": suite})
            (options.out / "benchmark.json").write_text(json.dumps(saved, indent=1))
    report.chart(saved["results"], saved["machine"], options.out / "benchmark.png")
    print(f"\nWrote benchmark.json and benchmark.png to {options.out}.")


if __name__ == "__main__":
    main()
