"""Rewrite the tables of docs/performance.md, and the README's chart, from the JSON of some runs.

A later file's result replaces an earlier one's for the same case, scale and CPU variant.
"""

import json
import re
import sys
from itertools import chain
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from run import HEADER, SUITES, duration, overall_rows, table_rows

DOCS = Path(__file__).parents[1] / "docs"
# The chart's label, the case, and the start of its peer's name.
HEADLINES = [
    ("Bootstrap a mean, n = 10,000, against SciPy", "mean, n = 10,000", "SciPy"),
    ("Bootstrap a lambda, 2 x 10,000, against SciPy", "difference of means", "SciPy"),
    (
        "Gaussian mixture, 200,000 x 8, against scikit-learn",
        "200,000 x 8, k = 8, full",
        "scikit-learn",
    ),
    ("BayesianRidge, 200,000 x 50, against scikit-learn", "BayesianRidge", "scikit-learn"),
    ("Bagged trees, 20,000 x 10, against scikit-learn", "bagging, 20,000 x 10", "scikit-learn"),
    ("Ensemble sampler, a line fit in NumPy, against emcee", "line fit, 50 rows", "emcee"),
]


def load(paths):
    """{(variant, scale): {case: result}}, and the variant of the first file."""
    runs = {}
    for path in paths:
        run = json.loads(path.read_text())
        found = runs.setdefault((run["configuration"]["CPU variant"], run["scale"]), {})
        found |= {result["case"]: result for result in run["results"]}
    return runs, next(iter(runs))[0]


def markdown(header, rows):
    return "\n".join([header, *("| " + " | ".join(row) + " |" for row in rows)])


def limits(results):
    header = "| Kernel | Time | Limit | Its time | Fraction reached |\n" + "|---" * 5 + "|"
    return markdown(
        header,
        (
            [
                r["case"],
                duration(r["seconds"]),
                p["name"],
                duration(p["seconds"]),
                f"{p['ratio']:.0%}",
            ]
            for r in results
            for p in r["peers"]
        ),
    )


def growth(usual, avx2, larger):
    def ratio(others, case, figure):
        known = case in others and usual[case][figure] > 1e-9
        return f"{others[case][figure] / usual[case][figure]:.1f}x" if known else ""

    header = (
        "| Case | Time on AVX2 | Time at ten times the rows | Memory there |\n" + "|---" * 4 + "|"
    )
    return markdown(
        header,
        (
            [
                case,
                ratio(avx2, case, "seconds"),
                ratio(larger, case, "seconds"),
                ratio(larger, case, "peak_bytes"),
            ]
            for case in usual
            if case in avx2 or case in larger
        ),
    )


def chart(results):
    ratios = [
        next(
            p["ratio"]
            for r in results
            if r["case"].startswith(case)
            for p in r["peers"]
            if p["name"].startswith(peer)
        )
        for _, case, peer in HEADLINES
    ]
    ax = Figure(figsize=(8.5, 2.6), layout="constrained").subplots()
    ax.bar_label(ax.barh([label for label, *_ in HEADLINES], ratios), fmt="{:.0f}x", padding=3)
    ax.set(xscale="log", xlim=(1, 2 * max(ratios)), xlabel="times as fast, on two threads")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    with rc_context({"savefig.dpi": 110}):
        ax.figure.savefig(DOCS / "speed.png", metadata={"Software": None})


def main(paths):
    runs, variant = load(paths)
    usual = runs[variant, 1]
    by_suite = {suite: [r for r in usual.values() if r["suite"] == suite] for suite in SUITES}
    tables = {
        suite: limits(results)
        if suite == "limits"
        else markdown(HEADER, chain(*map(table_rows, results), overall_rows(results)))
        for suite, results in by_suite.items()
        if results
    }
    if len(runs) > 1:
        tables["growth"] = growth(usual, runs.get(("avx2", 1), {}), runs.get((variant, 10), {}))
    page = (DOCS / "performance.md").read_text()
    for name, table in tables.items():
        page = re.sub(f"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", table + "\n", page, count=1)
    (DOCS / "performance.md").write_text(page)
    if all(by_suite.values()):
        chart(usual.values())


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]] or [Path(__file__).parent / "results/latest.json"])
