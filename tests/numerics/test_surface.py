"""A surface is exact for quadratics, and reaches nearly all of the draws."""

import numpy as np
import pytest

from bayesodds.numerics.surface import Surface

DRAWS = np.random.default_rng(0).standard_normal((4000, 3)) @ [[1, 0, 0], [9, 1, 0], [0, 0, 1e-4]]


def quadratics(x):
    return np.array([2 + x[:, 0] * x[:, 1], 1e8 * x[:, 2] ** 2 - x[:, 0]])


def test_it_gives_quadratics_exactly():
    surface = Surface.fitted(quadratics, DRAWS)
    np.testing.assert_allclose(surface(DRAWS), quadratics(DRAWS), atol=1e-8)


def test_it_reaches_nearly_all_draws_and_nothing_far_from_them():
    surface = Surface.fitted(quadratics, DRAWS)
    assert surface.reaches(DRAWS).mean() == pytest.approx(0.98, abs=0.01)
    assert not surface.reaches(np.array([[0, 0, 1e-3], [1, -1, 0]])).any()


def test_there_is_none_from_repeated_draws_or_undefined_values():
    assert Surface.fitted(quadratics, DRAWS[:10].repeat(50, axis=0)) is None
    assert Surface.fitted(lambda x: np.full((1, len(x)), np.nan), DRAWS) is None
