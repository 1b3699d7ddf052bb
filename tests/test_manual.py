"""The generated parts of the manual are current."""

import runpy
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def test_the_list_of_functions_that_compile_is_current():
    page = runpy.run_path(str(DOCS / "_scripts/list_functions.py"))["page"]()
    assert (DOCS / "functions.md").read_text() == page, "Run docs/_scripts/list_functions.py."
