"""The private classes that the pickles of 0.1.0 name, for the regressions and for inference."""

import pickle

import pytest


@pytest.mark.parametrize(
    ("module", "name", "kind"),
    [
        ("linear_model._evidence", "Spectrum", "spectrum"),
        ("linear_model._logistic", "_Solution", "logistic fit"),
        ("linear_model._prior", "Prior", "normal prior"),
        ("linear_model._scatter", "Scatter", "scatter"),
        ("linear_model._solution", "Solution", "least squares"),
        ("linear_model._solution", "WideRidgeSolution", "wide ridge"),
        ("inference._likelihood", "_Model", "likelihood"),
    ],
)
def test_each_is_found(module, name, kind):
    assert pickle.loads(f"cbootmix.{module}\n{name}\n.".encode())._kind == kind


def test_the_model_keeps_the_methods_that_are_stored_bound():
    model = pickle.loads(b"cbootmix.inference._likelihood\n_Model\n.")
    assert {"total", "gradient", "hessian"} <= vars(model).keys()
