"""Run the benchmarks, print a Markdown table and write the same figures as JSON."""

import argparse
import importlib
import json
import os
from pathlib import Path
from statistics import geometric_mean

from harness import measure

SUITES = ["bootstrap", "statistics", "analyses", "permutation", "mixture", "linear", "mcmc"]
SUITES += ["logistic", "refits", "densities", "posteriors", "evidence", "likelihood", "ensemble"]
SUITES += ["busy", "cluster", "limits"]
HEADER = "| Case | bootmix | Peak memory | Peer | Its time | Ratio | Target |\n" + "|---" * 7 + "|"
OVERALL_TARGETS = {"statistics": ("SciPy", 50)}
THREAD_VARIABLES = ["OMP", "OPENBLAS", "MKL", "NUMBA"]


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def table_rows(result):
    memory = f"{result['peak_bytes'] / 1e6:.1f} MB"
    if result["memory_target"]:
        share = result["peak_bytes"] / result["input_bytes"]
        missed = " **missed**" if share >= result["memory_target"] else ""
        memory += f", {share:.2g}x the input (target {result['memory_target']}x{missed})"
    ours = [result["case"], duration(result["seconds"]), memory]
    for peer in result["peers"]:
        target = f"{peer['target']:,}x" if peer["target"] else ""
        if peer["target"] and peer["ratio"] < peer["target"]:
            target += " **missed**"
        ratio = f"{peer['ratio']:,.{2 if peer['ratio'] < 10 else 0}f}x"
        yield [*ours, peer["name"], duration(peer["seconds"]), ratio, target]
        ours = [""] * 3
    if not result["peers"]:
        yield [*ours, "", "", "", ""]


def overall_rows(results):
    """The geometric mean of the ratios, for each suite that has a target for it."""
    for suite, (peer, target) in OVERALL_TARGETS.items():
        peers = [one for r in results if r["suite"] == suite for one in r["peers"]]
        if ratios := [one["ratio"] for one in peers if one["name"] == peer]:
            ratio = geometric_mean(ratios)
            shown = f"{target}x" + " **missed**" * (ratio < target)
            yield [f"geometric mean of {len(ratios)}", "", "", peer, "", f"{ratio:.0f}x", shown]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=SUITES, action="append", help="default: all")
    parser.add_argument("--match", default="", help="run only cases with this in their name")
    parser.add_argument("--threads", type=int, default=2, help="for every library (default: 2)")
    parser.add_argument("--json", type=Path, default=Path(__file__).parent / "results/latest.json")
    parser.add_argument("--alone", action="store_true", help="time bootmix and no peer")
    parser.add_argument("--scale", type=int, default=1, help="multiply the rows; implies --alone")
    options = parser.parse_args()
    alone = options.alone or options.scale > 1
    os.environ |= {"BENCH_SCALE": str(options.scale), "BENCH_ALONE": "yes" * alone}
    for library in THREAD_VARIABLES:  # each is read when its library loads
        os.environ[f"{library}_NUM_THREADS"] = str(options.threads)

    from bootmix._core.config import configuration

    report = {"configuration": configuration(), "scale": options.scale, "results": []}
    print("; ".join(f"{name}: {value}" for name, value in report["configuration"].items()))
    print("\n" + HEADER)
    options.json.parent.mkdir(parents=True, exist_ok=True)
    for suite in options.suite or SUITES[: -3 if alone else None]:
        for name, make_case in importlib.import_module(f"suite_{suite}").cases():
            if options.match in name:
                result = measure(make_case(name))
                report["results"].append({"suite": suite, **result})
                for row in table_rows(result):
                    print("| " + " | ".join(row) + " |", flush=True)
                options.json.write_text(json.dumps(report, indent=1))
    for row in overall_rows(report["results"]):
        print("| " + " | ".join(row) + " |")


if __name__ == "__main__":
    main()
