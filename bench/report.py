"""Put the JSON of some runs into the tables of bench/README.md, and draw the manual's charts.

A result replaces the row of the same case, so a run may cover any part of the benchmarks.
"""

import json
import re
import sys
from pathlib import Path

from matplotlib.figure import Figure
from run import HEADER, duration, overall_rows, table_rows
from sweep import summary_cells

ROOT = Path(__file__).parents[1]
RESULTS, MANUAL = ROOT / "bench/README.md", ROOT / "docs/performance.md"
LIMITS_HEADER = "| Kernel | Time | Limit | Its time | Fraction reached |\n" + "|---" * 5 + "|"
GROWTH_HEADER = (
    "| Case | Time on AVX2 | Time at ten times the rows | Memory there |\n" + "|---" * 4 + "|"
)
SWEEP_HEADER = (
    "| Estimator | Shapes | `fit`, worst | `fit`, mean | `predict`, worst | `predict`, mean |\n"
    + "|---" * 6
    + "|"
)
# Each chart's suites, and what it is set against.
CHARTS = {
    "statistics": (["statistics"], "SciPy"),
    "densities": (["densities"], "emcee at its quickest"),
    "permutations": (["permutation"], "SciPy"),
    "posteriors": (["posteriors", "evidence", "likelihood"], "the quickest peer"),
}


def table_pattern(name):
    return f"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"


def read_table(page, name):
    """{case: its rows}. A row with no case of its own belongs to the one above."""
    cases, case = {}, None
    for line in re.search(table_pattern(name), page.read_text())[0].splitlines()[2:]:
        row = [cell.strip() for cell in line.strip()[1:-1].split("|")]
        cases.setdefault(case := row[0] or case, []).append(row)
    return cases


def update_table(page, name, header, cases):
    rows = [row for own in (read_table(page, name) | cases).values() for row in own]
    table = "\n".join([header, *("| " + " | ".join(row) + " |" for row in rows), ""])
    page.write_text(re.sub(table_pattern(name), lambda _: table, page.read_text(), count=1))


def limit_rows(result):
    ours = [result["case"], duration(result["seconds"])]
    for peer in result["peers"]:
        yield [*ours, peer["name"], duration(peer["seconds"]), f"{peer['ratio']:.0%}"]


def growth_rows(usual, avx2, larger):
    def ratio(others, case, figure):
        known = case in others and usual[case][figure] > 1e-9
        return f"{others[case][figure] / usual[case][figure]:.1f}x" if known else ""

    figures = (avx2, "seconds"), (larger, "seconds"), (larger, "peak_bytes")
    return {
        case: [[case, *(ratio(others, case, figure) for others, figure in figures)]]
        for case in usual
        if case in avx2 or case in larger
    }


def update_suites(runs):
    found = {}
    for run in runs:
        key = run["configuration"]["CPU variant"], run["scale"]
        found.setdefault(key, {}).update({result["case"]: result for result in run["results"]})
    variant = next(iter(found))[0]
    usual = found[variant, 1]
    for suite in {result["suite"] for result in usual.values()}:
        own = [result for result in usual.values() if result["suite"] == suite]
        header, rows = (LIMITS_HEADER, limit_rows) if suite == "limits" else (HEADER, table_rows)
        cases = {result["case"]: list(rows(result)) for result in own}
        update_table(RESULTS, suite, header, cases | {row[0]: [row] for row in overall_rows(own)})
    avx2 = {} if variant == "avx2" else found.get(("avx2", 1), {})
    growth = growth_rows(usual, avx2, found.get((variant, 10), {}))
    update_table(RESULTS, "growth", GROWTH_HEADER, growth)


def update_sweep(runs):
    by_estimator = {}
    for run in runs:
        for name, results in run.items():
            by_estimator.setdefault(name, []).extend(results)
    rows = {name: [summary_cells(name, own, False)] for name, own in by_estimator.items() if own}
    update_table(MANUAL, "sweep", SWEEP_HEADER, rows)


def least_ratios(suites):
    """For each case, its ratio to the quickest peer that is not bootmix itself."""
    for suite in suites:
        for case, rows in read_table(RESULTS, suite).items():
            peers = [row for row in rows if row[4] and not row[3].startswith("bootmix")]
            if peers:
                yield case, min(float(row[5][:-1].replace(",", "")) for row in peers)


def draw_chart(name, suites, peer):
    cases, ratios = zip(*sorted(least_ratios(suites), key=lambda one: one[1]), strict=True)
    ax = Figure(figsize=(8, 0.8 + 0.22 * len(cases)), layout="constrained").subplots()
    bars = ax.barh(cases, [ratio - 1 for ratio in ratios], left=1)
    ax.bar_label(bars, [f"{ratio:.3g}x" for ratio in ratios], padding=3)
    least = 1 if ratios[0] >= 1 else ratios[0] / 4  # with room for the label
    ax.set(xscale="log", xlim=(least, 3 * ratios[-1]), ylim=(-0.6, len(cases)))
    ax.set_xlabel(f"times as fast as {peer}", loc="right")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter("")
    ax.spines[["top", "right"]].set_visible(False)
    ax.figure.savefig(ROOT / f"docs/figures/{name}.png", dpi=100, metadata={"Software": None})


def main(paths):
    runs = [json.loads(path.read_text()) for path in paths]
    if suites := [run for run in runs if "results" in run]:
        update_suites(suites)
    update_sweep([run for run in runs if "results" not in run])
    for name, (suites, peer) in CHARTS.items():
        draw_chart(name, suites, peer)


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]] or sorted((ROOT / "bench/results").glob("*.json")))
