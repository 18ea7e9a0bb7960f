"""Each storage pattern against dense algebra."""

import numpy as np
import pytest
from scipy.sparse import csc_array, csr_array

from bayesodds.numerics.cholesky import Cholesky, Updated
from bayesodds.numerics.pattern import Pattern


def linked(inner, bandwidth, border, share, rng):
    """The adjacency of a band and a border in shuffled order, and which coordinates are which."""
    places = np.arange(inner + border)
    kinds = (places >= inner).astype(int)
    links = np.abs(places[:, None] - places) <= bandwidth
    links[inner:, :inner] = rng.random((border, inner)) < share
    links[inner:, inner:] = True
    links, order = np.tril(links) | np.tril(links).T, rng.permutation(places)
    return links[np.ix_(order, order)], kinds[order]


def positive_definite(links, rng):
    lower = np.tril(links * rng.normal(size=links.shape), -1)
    return lower + lower.T + np.diag(np.abs(lower + lower.T).sum(axis=1) + rng.uniform(0.1, 1))


def stored(pattern, links, matrices):
    rows, columns = np.nonzero(np.tril(links))
    flat = np.zeros((len(matrices), pattern.ends[-1]))
    flat[:, pattern.position(rows, columns)] = matrices[:, rows, columns]
    return flat


@pytest.mark.parametrize(
    ("inner", "bandwidth", "border", "share"),
    [
        pytest.param(30, 0, 0, 1, id="diagonal"),
        pytest.param(300, 2, 0, 1, id="band"),
        pytest.param(300, 1, 3, 1, id="band and a short border"),
        pytest.param(300, 0, 20, 1, id="diagonal and a long border"),
        pytest.param(1100, 0, 100, 0.02, id="sparse coupling"),
        pytest.param(0, 0, 25, 1, id="dense"),
    ],
)
def test_the_pattern_is_found_and_its_factor_is_the_dense_one(inner, bandwidth, border, share):
    rng = np.random.default_rng(0)
    links, kinds = linked(inner, bandwidth, border, share, rng)
    pattern = Pattern.of(csr_array(links), kinds)
    assert (pattern.sparse, pattern.border) == (inner, border)
    assert pattern.head.nnz <= inner * (bandwidth + 1)
    assert (pattern.coupling is not None) == (share < 1)
    assert_factor_is_dense_one(pattern, links, rng)


def test_a_field_fills_less_than_its_band():
    row, column = np.divmod(np.arange(900), 30)
    links = np.abs(row[:, None] - row) + np.abs(column[:, None] - column) <= 1
    pattern = Pattern.of(csr_array(links), np.zeros(900, dtype=int))
    assert pattern.ends[-1] < 900 * 30 / 2
    assert_factor_is_dense_one(pattern, links, np.random.default_rng(0))


def assert_factor_is_dense_one(pattern, links, rng):
    links = links[np.ix_(pattern.order, pattern.order)]
    matrices = np.array([positive_definite(links, rng) for _ in range(2)])
    found, dense = Cholesky(pattern, stored(pattern, links, matrices)), np.linalg.cholesky(matrices)
    v = rng.normal(size=(2, 3, len(links)))
    np.testing.assert_allclose(found.log_diagonal, np.log(np.einsum("kii->ki", dense)), atol=1e-10)
    np.testing.assert_allclose(found.forward(v) @ dense.swapaxes(1, 2), v, atol=1e-10)
    np.testing.assert_allclose(found.backward(v) @ dense, v, atol=1e-10)


@pytest.mark.parametrize(("size", "sparse"), [(3, 3), (3, 0), (20, 0)])
def test_the_least_pivot_measures_cancellation_in_each_matrix_alone(size, sparse):
    pattern = Pattern(np.arange(size), csc_array(np.tri(sparse)))
    matrices = np.tile(np.eye(size), (3, 1, 1))
    matrices[:, 0, 1] = matrices[:, 1, 0] = [0.6, 0.999, 1.5]
    with np.errstate(all="ignore"):
        found = Cholesky(pattern, stored(pattern, matrices[0] != 0, matrices))
    np.testing.assert_allclose(found.least_pivot, [1 - 0.6**2, 1 - 0.999**2, 0])


def test_an_updated_factor_is_one_of_the_sum():
    rng, links = np.random.default_rng(0), np.ones((6, 6), dtype=bool)
    pattern = Pattern.of(csr_array(links), np.zeros(6, dtype=int))
    matrices = np.array([positive_definite(links, rng) for _ in range(2)])
    rows = 30 * rng.normal(size=(2, 2, 6))
    found = Updated(Cholesky(pattern, stored(pattern, links, matrices)), rows)
    total, units = matrices + rows.swapaxes(1, 2) @ rows, np.tile(np.eye(6), (2, 1, 1))
    np.testing.assert_allclose(found.backward(found.forward(units)) @ total, units, atol=1e-9)
    np.testing.assert_allclose(2 * found.log_diagonal.sum(axis=1), np.linalg.slogdet(total)[1])


@pytest.mark.parametrize(("block", "border"), [(1, 0), (1, 20), (3, 2), (60, 2)])
def test_probes_give_the_covariance_of_every_linked_pair(block, border):
    rng, part = np.random.default_rng(0), np.r_[np.arange(60) // block, np.full(border, -1)]
    links = (part[:, None] == part) | (part[:, None] < 0) | (part < 0)
    pattern = Pattern.of(csr_array(links), (part < 0).astype(int))
    links = links[np.ix_(pattern.order, pattern.order)]
    matrix = positive_definite(links, rng)
    units = np.eye(pattern.probes.max() + 1)[:, pattern.probes]
    (roots,) = Cholesky(pattern, stored(pattern, links, matrix[None])).backward(units[None])
    np.testing.assert_allclose((roots.T @ roots)[links], np.linalg.inv(matrix)[links], atol=1e-12)
    assert len(units) == block + border
