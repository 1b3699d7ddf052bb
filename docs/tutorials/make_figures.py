"""Redraw the tutorials' figures: `python docs/tutorials/make_figures.py [PAGE.md ...]`.

Each page's examples run in order. Wherever the page shows an image, the figure that the examples
drew last is saved to that image's path.
"""

import doctest
import re
import sys
from pathlib import Path

import matplotlib
from matplotlib import pyplot
from PIL import Image

IMAGE = re.compile(r"!\[[^\]]*\]\((figures/[^)]+)\)")
STYLE = {"figure.figsize": (6.4, 3.6), "axes.spines.top": False, "axes.spines.right": False}


def make_figures(page):
    namespace = {"__name__": "__main__"}
    parts = IMAGE.split(page.read_text(encoding="utf-8"))
    for text, image in zip(parts[::2], parts[1::2], strict=False):
        for example in doctest.DocTestParser().get_examples(text):
            exec(example.source, namespace)
        if not pyplot.get_fignums():
            raise ValueError(f"No example in {page.name} draws {image}.")
        path = page.parent / image
        pyplot.savefig(path, dpi=120)
        pyplot.close("all")
        # A palette makes the file about a third of the size.
        small = Image.open(path).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
        small.save(path, optimize=True)
        print(f"Saved {path}")


if __name__ == "__main__":
    matplotlib.use("agg")
    with matplotlib.rc_context(STYLE):
        for page in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.md")):
            make_figures(Path(page))
