"""Settings for Sphinx. `make docs` builds the site, and the tests run its examples."""

import sys
from importlib import metadata
from pathlib import Path

from docutils import nodes

sys.path.insert(0, str(Path(__file__).parent / "_scripts"))

project = "bootmix"
version = release = metadata.version("bootmix")

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "api_pages",
]
myst_heading_anchors = 4
smartquotes = False  # a quoted option, such as "gini", must stay as it is typed
default_role = "literal"  # docstrings put code between single backticks, as the pages do

# _scripts/api_pages.py writes the pages of the reference, with each class's methods.
autosummary_generate = False
autodoc_typehints = "none"
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_title = f"bootmix {release}"
html_static_path = ["_static"]
html_css_files = ["bootmix.css"]
html_copy_source = html_show_copyright = False
templates_path = ["_templates"]
# The sidebar lists every page, so the bar at the top lists none.
html_sidebars = {"**": ["contents.html"]}
html_theme_options = {
    "navbar_center": [],
    "secondary_sidebar_items": ["page-toc"],
    "show_toc_level": 2,
    "footer_start": ["sphinx-version"],
}


def trim_examples(app, doctree):
    """Drop the blank line that doctest needs before an example's closing fence."""
    for block in doctree.findall(nodes.literal_block):
        if (text := block.astext()).endswith("\n"):
            block.rawsource = text.rstrip()
            block[:] = [nodes.Text(block.rawsource)]


def setup(app):
    app.connect("doctree-read", trim_examples)
