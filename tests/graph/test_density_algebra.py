"""Linear algebra in densities, recorded and compared with NumPy and SciPy."""

import numpy as np
import pytest
from scipy import linalg

from bootmix._graph.nodes import in_order
from density_harness import around, assert_density_compiles, density_refusal

POINTS = around([1.2, 0.7, 0.3], count=2)


def known(*shape):
    return np.random.default_rng(shape).normal(size=shape)


WIDE = known(40, 50)


def summary(x):
    """A few numbers that depend on every item and its place."""
    return (x * np.cos(np.arange(x.size).reshape(x.shape))).sum() + x.ndim


def assert_compiles(function, n):
    """It takes a general matrix, a positive definite one, a vector, and a known matrix."""

    def density(p, u, v, y):
        general = u * p[0] + v * p[1]
        return summary(function(general, u @ u.T * p[0] + p[2] * np.eye(n), y * p[1] - p[2], v))

    u, v = known(2, n, n)
    return assert_density_compiles(density, POINTS, (u, v, known(n)), rtol=1e-8, atol=1e-9)


def filled(a, values):
    np.fill_diagonal(a, values)
    return a


def in_place(a, b):
    a @= b
    return a


SQUARE = {
    "solve": lambda a, s, y, c: np.linalg.solve(a, y),
    "solve a known matrix": lambda a, s, y, c: np.linalg.solve(c, y) + np.linalg.solve(c.T, a),
    "solve for known sides": lambda a, s, y, c: np.linalg.solve(a, c[:, :2]),
    "inv": lambda a, s, y, c: np.linalg.inv(a) + linalg.inv(s),
    "det": lambda a, s, y, c: np.linalg.det(a) / linalg.det(a + c),
    "slogdet": lambda a, s, y, c: np.array([*np.linalg.slogdet(a), *np.linalg.slogdet(-a)]),
    "cholesky": lambda a, s, y, c: np.linalg.cholesky(s + np.triu(c, 1)),
    "upper": lambda a, s, y, c: linalg.cholesky(s + np.tril(c, -1)) @ y,
    "cho_factor": lambda a, s, y, c: linalg.cho_factor(s)[0] + linalg.cho_factor(s, True)[0],
    "overwritten": lambda a, s, y, c: linalg.cho_factor(s, True, overwrite_a=True)[0],
    "cho_solve": lambda a, s, y, c: linalg.cho_solve(linalg.cho_factor(s, overwrite_a=True), y),
    "lower": lambda a, s, y, c: linalg.cho_solve((np.linalg.cholesky(s), True), a),
    "known factor": lambda a, s, y, c: linalg.cho_solve(linalg.cho_factor(c @ c.T), y),
    "triangle": lambda a, s, y, c: linalg.solve_triangular(s + c, y, lower=True),
    "unit": lambda a, s, y, c: linalg.solve_triangular(a / 9, c, "T", unit_diagonal=True),
    "pos": lambda a, s, y, c: linalg.solve(s + np.tril(c, -1), y, assume_a="pos"),
    "sym": lambda a, s, y, c: linalg.solve(a, y, lower=True, assume_a="sym"),
    "transposed": lambda a, s, y, c: linalg.solve(a, y, transposed=True),
    "lu_factor": lambda a, s, y, c: linalg.lu_factor(a)[0],
    "lu_solve": lambda a, s, y, c: linalg.lu_solve(linalg.lu_factor(a), c, trans=1),
    "known lu": lambda a, s, y, c: linalg.lu_solve(linalg.lu_factor(c), y),
    "pinv": lambda a, s, y, c: np.linalg.pinv(a),
    "powers": lambda a, s, y, c: sum(np.linalg.matrix_power(a / 3, k) for k in (0, 1, 6, -2)),
    "expm": lambda a, s, y, c: linalg.expm(a / 4) + linalg.expm(a - 9 * s),
    "products": lambda a, s, y, c: a @ s + np.dot(c.T, a) + a.T @ c + np.inner(a, s),
    "vectors": lambda a, s, y, c: a @ y + y @ a + c @ y + y @ c + y @ c @ y,
    "oblong": lambda a, s, y, c: (c[:2] @ a) @ (a @ c[:, :3]),
    "in place": lambda a, s, y, c: in_place(a, c),
    "multi_dot": lambda a, s, y, c: np.linalg.multi_dot([a, c, y]) + np.linalg.multi_dot([y, a]),
    "einsum": lambda a, s, y, c: np.einsum("ij,kj->ki", a, c) + np.einsum("i,ij,j", y, s, y),
    "forms": lambda a, s, y, c: np.einsum("ni,ij,nj->n", c, a, c) + np.einsum("ii->i", a),
    "ellipsis": lambda a, s, y, c: np.einsum("...i,...i", a, y) + np.einsum("ij,ji", a, s),
    "tensordot": lambda a, s, y, c: np.tensordot(y, np.stack([c, c * c]), (0, 1)),
    "double dot": lambda a, s, y, c: np.tensordot(a, c) + np.tensordot(a, s, 1),
    "outer": lambda a, s, y, c: np.outer(y, y + 1) @ a,
    "kron": lambda a, s, y, c: np.kron(c[:2, :3], a),
    "kron of vectors": lambda a, s, y, c: np.kron(y, y[:2]),
    "diagonals": lambda a, s, y, c: np.diag(a, 1) + np.diagonal(a.T, 1) * np.trace(a),
    "diag": lambda a, s, y, c: np.diag(y) + np.diag(y[1:], -1),
    "fill": lambda a, s, y, c: filled(a, y) + filled(s, 2) + filled(c.copy(), y[:2]),
    "indices": lambda a, s, y, c: a[np.diag_indices_from(a)],
    "block_diag": lambda a, s, y, c: linalg.block_diag(a, y[0], c[:2], y),
    "toeplitz": lambda a, s, y, c: linalg.toeplitz(y) + linalg.toeplitz(y, c[0]),
    "norms": lambda a, s, y, c: np.array([np.linalg.norm(a, k) for k in (None, 1, -np.inf)]),
}


@pytest.mark.parametrize("n", [3, 6, 10, 19])
@pytest.mark.parametrize("name", SQUARE)
def test_square_matrices(name, n):
    assert_compiles(SQUARE[name], n)


STACKS = {
    "solve": lambda a, s, y: np.linalg.solve(a, y[..., None]),
    "one side": lambda a, s, y: np.linalg.solve(a, y[0]),
    "one matrix": lambda a, s, y: np.linalg.solve(a[0], s),
    "inv": lambda a, s, y: np.linalg.inv(a),
    "det": lambda a, s, y: np.linalg.det(a) + np.prod(np.linalg.slogdet(a), axis=0),
    "cholesky": lambda a, s, y: np.linalg.cholesky(s) + np.linalg.cholesky(s, upper=True),
    "products": lambda a, s, y: a @ s + a[0] @ s,
    "einsum": lambda a, s, y: np.einsum("ni,nij,nj->n", y, a, y) + np.einsum("...ii", a),
}


@pytest.mark.parametrize("shape", [(40, 2, 2), (2, 3, 3), (2, 9, 9)])
@pytest.mark.parametrize("name", STACKS)
def test_stacks(name, shape):
    def density(p, u, v, y):
        s = u @ u.transpose(0, 2, 1) + p[2] * np.eye(shape[-1])
        return summary(STACKS[name](u * p[0] + v * p[1], s, y * p[1]))

    assert_density_compiles(density, POINTS, (*known(2, *shape), known(*shape[:2])), rtol=1e-8)


def gaussian_process(p, t, y, errors):
    covariance = p[0] * np.exp(-0.5 * ((t[:, None] - t[None, :]) / p[1]) ** 2)
    factor = linalg.cho_factor(covariance + np.diag(errors**2 + p[2] ** 2))
    return -0.5 * y @ linalg.cho_solve(factor, y) - np.log(np.diag(factor[0])).sum()


def test_the_nodes_of_a_gaussian_process_do_not_grow_with_its_rows():
    paths = [assert_density_compiles(gaussian_process, POINTS, known(3, n)) for n in (50, 150)]
    assert len(in_order(paths[0].roots)) == len(in_order(paths[1].roots)) < 60


@pytest.mark.parametrize("shape", [(300, 2), (300, 10), (100, 50), (5, 60)])
def test_a_known_design(shape):
    def density(beta, x, y):
        residuals = y - x @ beta
        return summary(residuals @ x) + summary(x.T @ (x * residuals[:, None]))

    assert_density_compiles(density, around(known(shape[1])), (known(*shape), known(shape[0])))


@pytest.mark.parametrize(
    "form",
    [
        lambda r, c: -0.5 * r @ c @ r,
        lambda r, c: np.dot(-r, np.dot(c.T, r)),
        lambda r, c: np.einsum("i,ij,j", r, c, r * r[0]),
        lambda r, c: r @ c @ (r + 1),
    ],
)
def test_large_quadratic_forms(form):
    density = lambda p, y, c: form(y - p[0], c)  # noqa: E731
    points = [*POINTS, [np.inf, 0, 0]]
    assert_density_compiles(density, points, (known(201), known(201, 201)), least_share=0.75)


def kalman_filter(p, y):
    step, seen = np.array([[1, 1], [0, p[0]]]), np.array([[1.0, 0]])
    state, covariance, total = np.zeros(2), np.eye(2), 0
    for observed in y:
        state, covariance = step @ state, step @ covariance @ step.T + np.diag(p[1:])
        error, variance = observed - seen @ state, seen @ covariance @ seen.T + 1
        gain = covariance @ seen.T @ np.linalg.inv(variance)
        state, covariance = state + gain @ error, (np.eye(2) - gain @ seen) @ covariance
        total += np.log(np.linalg.det(variance)) + error @ np.linalg.solve(variance, error)
    return total


def test_a_kalman_filter_has_one_path():
    assert not assert_density_compiles(kalman_filter, POINTS, (known(10),)).has_guards


@pytest.mark.parametrize("n", [2, 3, 4, 5])
def test_pivots_are_chosen_at_each_point(n):
    def density(p):
        a = p.reshape(n, n)
        return np.array([*np.linalg.solve(a, np.arange(n)), *np.linalg.slogdet(a)])

    exchanges = [np.eye(n)[::-1].ravel(), np.roll(np.eye(n), 1, 0).ravel()]
    assert_density_compiles(density, [np.eye(n).ravel(), *exchanges, *known(9, n * n)])


def moving_design(p, t):
    return np.column_stack([np.ones(len(t)), np.sin(p[0] * t), np.exp(p[1] * t)])


@pytest.mark.parametrize(
    "function",
    [
        lambda p, t, y: np.hstack(np.linalg.lstsq(moving_design(p, t), y)[:3]),
        lambda p, t, y: np.linalg.pinv(moving_design(p, t)) @ y,
        lambda p, t, y: np.polyfit(t * p[0] + p[1] / 99, y, 2, cov=True)[1],
        lambda p, t, y: np.hstack(np.linalg.lstsq(WIDE[:, :30], y * p[0])),
        lambda p, t, y: np.hstack(linalg.lstsq(np.vander(t, 3), y - p[0])[:3]),
        lambda p, t, y: np.linalg.lstsq(WIDE, y * p[0])[0],
    ],
)
def test_least_squares_far_from_the_first_point(function):
    assert_density_compiles(function, [[1, 1], [0.01, -4], [30, 6]], known(2, 40), rtol=1e-8)


@pytest.mark.parametrize("n", [2, 6, 19])
@pytest.mark.parametrize(
    "function",
    [
        np.linalg.cholesky,
        np.linalg.inv,
        lambda a: linalg.cho_factor(a)[0],
        lambda a: linalg.solve_triangular(a - 1, np.ones(len(a))),
    ],
)
def test_a_point_at_which_the_library_raises_is_left_to_it(function, n):
    def density(p):
        return summary(function(np.ones((n, n)) + p[0] * np.eye(n)))

    with pytest.raises(np.linalg.LinAlgError):
        density([0.0])
    assert_density_compiles(density, [[1], [0]], least_share=0.5)


def test_what_scipy_finds_not_finite_is_left_to_it():
    def density(p, factor):
        return linalg.cho_solve((factor, True), factor[0] / p[0])

    assert_density_compiles(density, [[1], [0]], (known(6, 6),), least_share=0.5)


@pytest.mark.parametrize("reads", [False, True])
def test_an_array_that_scipy_may_have_overwritten_cannot_be_read(reads):
    def density(p):
        a, b = WIDE[:3, :3] * p[0], np.ones(3)
        a[np.diag_indices(3)] += 1
        x = linalg.solve(a, b, overwrite_a=True, overwrite_b=True)
        return x @ a if reads else x

    if reads:
        assert "since changed" in density_refusal(density, POINTS[0])
    else:
        assert_density_compiles(density, POINTS)


@pytest.mark.parametrize("n", [3, 19])
def test_a_write_through_a_diagonal_is_never_lost(n):
    def density(p):
        a = WIDE[:n, :n] * p[0]
        np.einsum("ii->i", a)[:] += 1
        return summary(a)

    if not density_refusal(density, POINTS[0]):
        assert_density_compiles(density, POINTS)
