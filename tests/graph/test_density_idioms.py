"""Log densities as people write them compile, and give graphs that do not grow with the data."""

import math
from collections import namedtuple
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import special

from bootmix._graph import operations as ops
from bootmix._graph.nodes import in_order
from density_harness import around, assert_density_compiles, density_refusal

rng = np.random.default_rng(0)
t = np.linspace(0, 10, 200)
flux, error = np.sin(t) + rng.normal(0, 0.1, 200), np.full(200, 0.1)
BOUNDS = {"amplitude": (0, 5), "frequency": (0, 5), "offset": (-2, 2)}
LOW, HIGH = np.array(list(BOUNDS.values())).T
START = [1.0, 1.0, 0.1]
CASES = []


def case(start, most_nodes=100, scale=0.02, checks=0):
    def register(function):
        CASES.append(pytest.param(function, start, most_nodes, scale, checks, id=function.__name__))
        return function

    return register


def fit(model):
    return -0.5 * np.sum(((flux - model) / error) ** 2)


def wave(t, amplitude, frequency, offset=0):
    return amplitude * np.sin(frequency * t) + offset


@case(START, scale=1)
def bounds_in_arrays(theta):
    theta = np.atleast_1d(np.asarray(theta, dtype=float)).copy()
    if np.any(theta < LOW) or (theta > HIGH).any() or not all([theta[0] < 4, theta[1] < 4]):
        return -np.inf
    theta[0] = 10 ** theta[0]
    first, *others = theta
    return fit(wave(t, first, *others)) + max(others[1], 0) - min(abs(first), 3) + sum(theta)


@case(START, scale=1, checks=2)
def bounds_in_a_dict(theta):
    values = dict(zip(BOUNDS, theta.tolist(), strict=True))
    if any(not low < values[name] < high for name, (low, high) in BOUNDS.items()):
        return -math.inf
    prior = math.log(values["amplitude"]) + math.prod(x * x for x in values.values())
    return float(fit(partial(wave, **values)(t))) - prior / values["frequency"]


Plain = namedtuple("Plain", "amplitude frequency offset")


class Named(NamedTuple):
    amplitude: float
    frequency: float
    offset: float

    def model(self):
        return wave(t, *np.array(self))


@dataclass(frozen=True)
class Frozen:
    amplitude: float
    frequency: float
    offset: float = 0.0

    def __post_init__(self):
        object.__setattr__(self, "scale", math.exp(self.offset))

    @classmethod
    def of(cls, theta):
        return cls(*theta)

    @cached_property
    def level(self):
        return float(self.offset)

    @property
    def model(self):
        return wave(t, **asdict(replace(self, offset=self.level))) * self.scale


DEFAULT = Frozen(1.0, 1.0)


@case(START, checks=1)
def records(theta):
    plain = Plain._make(theta)._replace(offset=0.0)
    total = fit(wave(t, **plain._asdict())) + fit(Named(*theta).model())
    return total + fit(Frozen.of(theta).model) * isinstance(DEFAULT, Frozen)


table = pd.DataFrame({"t": t, "flux": flux, "night": np.arange(200) % 3, "band": list("gr") * 100})
catalogue = table.to_records(column_dtypes={"band": "U1"})


@case(START)
def record_arrays(theta):
    green = catalogue[catalogue.band == "g"]
    return -np.sum((green["flux"] - wave(green.t, *theta)) ** 2)


@case(START, 200, checks=20)
def pandas_columns(theta):
    frame = table.copy()
    frame["model"] = wave(frame.t, *theta) + frame.band.map({"g": theta[2], "r": 0.0})
    total = -np.sum((frame.flux - frame["model"] - theta[table.night.values]) ** 2)
    for night, rows in table.groupby("night"):
        total -= ((rows.flux - theta[night] * rows.t) ** 2).sum()
    for row in table.head(5).itertuples():
        total -= (row.flux - theta[row.night]) ** 2
    total += table.head(4).apply(lambda row: row["t"] * theta[0], axis=1).sum()
    total += table.t.head(4).apply(lambda x, rate: rate * x, args=(theta[0],)).sum()
    return total + table.t.head(4).apply(lambda x: math.exp(-theta[0] * x)).sum()


@np.vectorize
def broken_line(x, slope):
    return 0 if x == 0 else slope * x


@np.vectorize(otypes=[float])
def plateau(x, slope):
    return 0 if x == 0 else slope * min(x, 0.5)


@case(START, 200)
def vectorized_functions(theta):
    inner = np.vectorize(lambda x: x * theta[1])
    return np.sum(
        broken_line(t[:20] * 9, theta[0]) + plateau(t[:20], slope=theta[2]) + inner(t[:20])
    )


@case([5.0, 1.0, 0.1], scale=0.3)
def pieces(theta):
    early, late = t < theta[0], t > theta[0] + 2
    with np.errstate(divide="ignore"):
        model = np.piecewise(t, [early, late], [lambda x: theta[1] * x, theta[2], np.log])
    return fit(model) + fit(np.piecewise(t, [t < 5], [lambda x: theta[1] * x, 1.0]))


group, covariates = rng.integers(0, 300, 5000), rng.normal(size=(5000, 3))
response = rng.normal(size=5000)


@case(rng.normal(size=905))
def random_slopes(theta):
    (mean, log_scale), slopes, effects = theta[:2], theta[2:5], theta[5:].reshape(300, 3)
    model = mean + (covariates * (slopes + effects[group])).sum(axis=1) + theta[group % 8]
    prior = -0.5 * np.sum(effects**2) / np.exp(2 * log_scale) - effects.size * log_scale
    return prior - 0.5 * np.sum((response - model) ** 2)


cases = rng.poisson(20, 200)
interval = np.exp(-np.arange(20) / 4) / 4.5


@case([0.3, 0.1, 5.0], 2100, 0.005)
def epidemic(theta):
    susceptible, infected, incidence = np.zeros((3, len(cases)))
    susceptible[0], infected[0] = 1e4 - theta[2], theta[2]
    for day in range(len(cases) - 1):
        incidence[day + 1] = susceptible[day] * (1 - np.exp(-theta[0] * infected[day] / 1e4))
        susceptible[day + 1] = susceptible[day] - incidence[day + 1]
        infected[day + 1] += infected[day] + incidence[day + 1] - theta[1] * infected[day]
    rate = np.maximum(incidence, 1e-6)
    return np.sum(cases * np.log(rate) - rate)


@case([1.1, 5.0], 800, 0.005)
def renewal(theta):
    rate = np.zeros(200)
    rate[:20] = theta[1]
    for day in range(20, 200):
        rate[day] = theta[0] * np.sum(rate[day - 20 : day][::-1] * interval)
    return np.sum(cases * np.log(rate) - rate)


def predation(z, growth, attack):
    return np.array([growth * z[0] - attack * z[0] * z[1], attack * z[0] * z[1] - z[1]])


@case([1.0, 0.5], 1700)
def runge_kutta(theta):
    states, h = [np.array([1.0, 2.0])], 0.05
    for _ in range(30):
        k1 = predation(z := states[-1], *theta)
        k2 = predation(z + h / 2 * k1, *theta)
        k3 = predation(z + h / 2 * k2, *theta)
        states.append(z + h / 6 * (k1 + 2 * k2 + 2 * k3 + predation(z + h * k3, *theta)))
    return -np.sum((np.log(np.array(states)[:, 0]) - flux[:31]) ** 2)


@case([0.8, 0.4, 1.0], 700)
def age_classes(theta):
    survival, fertility, decline = theta
    numbers = np.zeros((60, 30))
    numbers[0] = 10 * np.exp(-np.arange(30) * decline)
    for year in range(59):
        numbers[year + 1, 0] = fertility * numbers[year, 3:].sum()
        numbers[year + 1, 1:] = numbers[year, :-1] * survival
        numbers[year + 1][-1] += numbers[year, -1] * survival
    return np.sum(np.sqrt(numbers + 1)) - np.sum((np.log(numbers.sum(axis=1)) - flux[:60]) ** 2)


@case([0.5, 1.0], 420)
def growing_array(theta):
    level = np.array([theta[1]])
    for _ in range(199):
        level = np.append(level, level[-1] * theta[0] + 1)
    return fit(level)


@case([0.3, 3.0, 1.0], 130)
def kepler(theta):
    e, period, amplitude = theta
    mean = 2 * np.pi * t / period
    anomaly, bad = mean.copy(), np.ones(len(t), bool)
    while bad.any():
        residual = anomaly[bad] - e * np.sin(anomaly[bad]) - mean[bad]
        anomaly[bad] -= residual / (1 - e * np.cos(anomaly[bad]))
        bad = np.abs(anomaly - e * np.sin(anomaly) - mean) > 1e-8
    return fit(amplitude * np.cos(anomaly))


@case([5.0, 1.0, 0.1], scale=0.3)
def transit(theta):
    centre, duration, depth = theta
    model, inside = np.ones_like(t), np.abs(t - centre) < duration
    model[inside] -= depth * np.sqrt(1 - ((t[inside] - centre) / duration) ** 2)
    model[t > 9] *= depth
    early = np.where(t < centre - 3)[0]
    model[early] = depth * t[early]
    return fit(model) + np.sum(flux[inside] * depth) + np.log1p(model[~inside] ** 2).mean()


@case([50.5, 1.0, 2.0], scale=1, checks=3)
def change_point(theta):
    day, rate = int(theta[0]), np.empty(200)
    rate[:day], rate[day:] = theta[1], theta[2] * t[day:]
    return fit(rate) + flux[:day].sum() + flux[day]


counts, habitat = rng.binomial(5, 0.5, (200, 3)), rng.normal(size=200)


@case([1.5, 0.1, 0.2])
def latent_abundance(theta):
    rate, p = np.exp(theta[0] + theta[1] * habitat)[:, None], special.expit(theta[2])
    n, seen = np.arange(5, 105), counts[:, None, :]
    missed = n[None, :, None] - seen
    visits = seen * np.log(p) + missed * np.log1p(-p) - special.gammaln(missed + 1)
    terms = n * np.log(rate) - rate + 2 * special.gammaln(n + 1) + visits.sum(axis=2)
    top = terms.max(axis=1, keepdims=True)
    return np.sum(top[:, 0] + np.log(np.exp(terms - top).sum(1)))


detected = rng.integers(0, 2, (200, 20))


@case(START)
def occupancy(theta):
    psi = special.expit(theta[0] + theta[1] * habitat)
    p = special.expit(theta[2] + 0.1 * np.arange(20))
    history = np.prod(p**detected * (1 - p) ** (1 - detected), axis=1)
    return np.log(psi * history + (1 - psi) * (detected.sum(1) == 0)).sum()


pixel_y, pixel_x = np.mgrid[:64, :64]
image = rng.normal(size=(32, 32))


@case([30.0, 31.0, 4.0, 1.0])
def galaxy(theta):
    radius = np.hypot(pixel_x - theta[0], pixel_y - theta[1])
    model = theta[3] * np.exp(-radius / theta[2])
    model[radius > 20] = 0
    model[radius < 2] = theta[3] - radius[radius < 2] / theta[2]
    model[:, -2:] += theta[3]
    return -np.sum((image - model.reshape(32, 2, 32, 2).mean(axis=(1, 3)).T) ** 2)


def all_walkers(theta):
    good = np.all((theta > LOW) & (theta < HIGH), axis=1)
    out = np.full(len(theta), -np.inf)
    amplitude, frequency, offset = theta[good].T
    model = wave(t, amplitude[:, None], frequency[:, None], offset[:, None])
    out[good] = -0.5 * np.sum((flux - model) ** 2, axis=1) - np.log(theta[good, 0] * theta.max())
    late = np.flatnonzero(theta[:, 2] > 0)
    out[late] -= theta[late, 2]
    return np.where(theta[:, 1] < 2, out, -np.inf)


@case(START, scale=1)
def vectorize_is_true(theta):
    return all_walkers(theta[None])[0]


@pytest.mark.parametrize(("function", "start", "most_nodes", "scale", "checks"), CASES)
def test_density(function, start, most_nodes, scale, checks):
    path = assert_density_compiles(function, around(start, scale), rtol=1e-9)
    nodes = in_order(path.roots)
    assert len(nodes) <= most_nodes
    assert sum(one.reason is not None for one in path.conditions) <= checks
    assert not any(node.op in (ops.COMPRESS, ops.PUT) and not node.constant for node in nodes)


def test_a_vectorized_function_is_read_for_effects():
    noisy = np.vectorize(lambda x: x + rng.normal())
    assert "random" in density_refusal(lambda theta: fit(theta[0] * noisy(t)), START)


def test_a_record_is_not_compared_with_one_from_outside():
    assert "compares" in density_refusal(lambda theta: theta[0] * (Frozen(1, 1) == DEFAULT), START)
