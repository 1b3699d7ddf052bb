"""The scripts in docs/examples run without an error or a warning, and print their findings."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "docs/examples").glob("*.py"))


@pytest.mark.parametrize(
    "script", [e for e in EXAMPLES if e.stem != "bias_variance"], ids=lambda path: path.stem
)
def test_example(script, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", [str(script), str(tmp_path)])
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    assert "nan" not in printed.split()
    assert len(list(tmp_path.glob("*.png"))) == (13 if script.stem == "tour" else 0)


def test_bias_and_variance():
    found = runpy.run_path(str(EXAMPLES[0].parent / "bias_variance.py"))
    variances = [result.variance for result in found["path"]]
    errors = [result.error for result in found["path"]]
    assert variances == sorted(variances, reverse=True)
    biases = [result.squared_bias for result in found["path"]]
    assert biases[0] < 0.02 and biases[1:] == sorted(biases[1:])
    assert min(errors) < min(errors[0], errors[-1])
    assert found["bagged_tree"].variance < 0.6 * found["tree"].variance
    assert 0.85 < found["bagged_line"].variance / found["line"].variance < 1.25
