"""Images, Fourier transforms, complex numbers, sparse products and dominant eigenvalues."""

import numpy as np
import pytest
import scipy.fft
from scipy import ndimage, signal, sparse, special
from scipy.spatial import distance

from density_harness import around, assert_density_compiles, density_refusal

RNG = np.random.default_rng(0)
IMAGE, SERIES = RNG.random((19, 22)) + 0.1, RNG.normal(size=240)
POINTS = around([0.7, 1.2], 0.1, 2)


def kernel(x, shape):
    return IMAGE[: shape[0], : shape[1]] - x[1] / 3


@pytest.mark.parametrize("shape", [(3, 5), (4, 2), (1, 4)])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("function", [signal.convolve, signal.correlate, signal.convolve2d])
def test_convolutions(function, mode, shape):
    assert_density_compiles(lambda x: function(IMAGE ** x[0], kernel(x, shape), mode), POINTS)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("function", [signal.fftconvolve, signal.correlate, signal.convolve2d])
def test_a_kernel_larger_than_the_image(function, mode):
    assert_density_compiles(lambda x: function(kernel(x, (3, 4)), IMAGE[:6, :7], mode), POINTS)


@pytest.mark.parametrize("boundary", ["fill", "wrap", "symm"])
@pytest.mark.parametrize("mode", ["full", "same"])
def test_boundaries(mode, boundary):
    def function(x):
        return signal.convolve2d(IMAGE ** x[0], IMAGE[:4, :3], mode, boundary, x[1])

    assert_density_compiles(function, POINTS)


@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest", "wrap", "constant"])
@pytest.mark.parametrize("function", [ndimage.convolve, ndimage.correlate])
def test_filters(function, mode):
    assert_density_compiles(
        lambda x: function(IMAGE ** x[0], kernel(x, (4, 3)), mode=mode, cval=x[0]), POINTS
    )


def test_a_large_convolution_is_left_to_the_library():
    large = np.ones((90, 90))
    reason = density_refusal(lambda x: signal.fftconvolve(large * x[0], large[:31, :31]).sum(), [1])
    assert "does faster" in reason


def both_parts(z):
    return np.stack([z.real, z.imag])


@pytest.mark.parametrize(
    ("size", "n", "norm"),
    [(6, None, None), (40, 33, "ortho"), (90, 120, "forward"), (105, None, None), (101, 101, None)],
)
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_transforms(name, size, n, norm):
    transform, turn = getattr(np.fft, name), 1 if name == "rfft" else 1 + 0.5j * SERIES[-size:]
    assert_density_compiles(
        lambda x: both_parts(transform((SERIES[:size] + x[0]) * turn, n, norm=norm)), POINTS
    )


@pytest.mark.parametrize("library", [np.fft, scipy.fft])
def test_transforms_of_images(library):
    def function(x):
        spectrum = library.rfft2(IMAGE ** x[0]) * library.rfft2(IMAGE[:5, :5], IMAGE.shape)
        whole = library.ifft2(library.fftshift(library.fft2(IMAGE * x[1])))
        return library.irfft2(spectrum) + abs(whole) + library.fft(IMAGE * x[0], axis=0).imag

    assert_density_compiles(function, POINTS)


def wave(x):
    return x[0] - 1 + 1j * SERIES[:30] * x[1]


SPARSE = sparse.csr_matrix(IMAGE * (IMAGE > 0.8))
COLUMNS = sparse.csc_array(SPARSE)
CASES = {
    "powers": lambda x: both_parts(wave(x) ** x[1] + wave(x) ** 3 + 2.0 ** wave(x) + wave(x) ** -1),
    "log and root": lambda x: both_parts(np.log(wave(x)) + np.sqrt(wave(x))),
    "moved": lambda x: both_parts(np.where(SERIES[:31] > 0, np.append(wave(x)[::-1], x[0]), 2)),
    "product": lambda x: both_parts(
        np.exp(1j * IMAGE * x[0]) @ wave(x)[:22] + IMAGE.dot(wave(x)[8:])
    ),
    "wofz": lambda x: special.wofz(5 * SERIES + x[0] + 0.01j * x[1]).real,
    "sparse": lambda x: SPARSE @ IMAGE[0] ** x[0] + SPARSE * IMAGE[1] ** x[1],
    "sparse, transposed": lambda x: (
        SPARSE.T.dot(IMAGE[:, 0] ** x[0]) + IMAGE[:, 1] ** x[1] @ COLUMNS
    ),
    "sparse, by a matrix": lambda x: COLUMNS @ IMAGE.T[:, :3] ** x[0],
    "cdist": lambda x: distance.cdist(IMAGE[:, :2] / x, IMAGE[:5, 2:4], "cityblock"),
    "pdist": lambda x: distance.squareform(distance.pdist(IMAGE[:, :2] / x)),
    "cross": lambda x: np.cross(IMAGE[:, :3] * x[0], [x[0], x[1], 1]) + np.i0(x[0]),
}


@pytest.mark.parametrize("name", CASES)
def test_cases(name):
    assert_density_compiles(CASES[name], POINTS)


def leslie(x):
    """Only the last age breeds, so that all the eigenvalues have one modulus."""
    matrix = np.diag(x[0] * np.array([0.3, 0.8, 0.9]), -1)
    matrix[0, -1] = 20 * x[1]
    return matrix


@pytest.mark.parametrize("matrix", [leslie, lambda x: IMAGE[:, :19] ** x[0]])
@pytest.mark.parametrize(
    "greatest",
    [lambda w: np.max(np.abs(w)), lambda w: max(w.real), lambda w: np.real(np.max(w))],
)
def test_dominant_eigenvalues(matrix, greatest):
    assert_density_compiles(lambda x: greatest(np.linalg.eigvals(matrix(x))), POINTS)


def test_a_negative_item_leaves_the_eigenvalues_to_python():
    def function(x):
        return abs(np.linalg.eigvals(leslie(x))).max()

    assert_density_compiles(function, [[0.7, 1.2], [0.7, -1.2]], least_share=0.5)


def test_other_eigenvalues_are_refused():
    assert density_refusal(lambda x: abs(np.linalg.eigvals(leslie(x))).min(), POINTS[0])
