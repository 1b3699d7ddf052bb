"""Rewrite the tables of docs/performance.md, between its markers, from the JSON of a run."""

import json
import re
import sys
from pathlib import Path

from run import HEADER, table_rows

PAGE = Path(__file__).parents[1] / "docs/performance.md"


def main(paths):
    page = PAGE.read_text()
    results = [result for path in paths for result in json.loads(path.read_text())["results"]]
    for suite in {result["suite"] for result in results}:
        rows = [row for result in results if result["suite"] == suite for row in table_rows(result)]
        table = "\n".join([HEADER, *("| " + " | ".join(row) + " |" for row in rows)])
        between = f"(?s)(?<=<!-- {suite} -->\n).*?(?=<!-- end -->)"
        page = re.sub(between, table + "\n", page, count=1)
    PAGE.write_text(page)


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]] or [Path(__file__).parent / "results/latest.json"])
