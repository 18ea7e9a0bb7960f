"""Follow a curved ridge within each of many small blocks."""

from dataclasses import dataclass, field

import numpy as np

from ...arrays import FloatArray

_REACH = 4.0  # standard deviations, beyond which a ridge goes on straight


@dataclass(frozen=True, eq=False)
class Bend:
    """Adds to each coordinate of a block a quadratic in those before it, after scaling it.

    Points have shape (..., block, coordinate, draw), and each of the ``tables`` (block, 1, term).
    """

    tables: tuple[FloatArray, ...] = ()
    spreads: FloatArray = field(default_factory=lambda: np.ones((1, 1, 1)))

    @classmethod
    def fitted(cls, x: FloatArray) -> "Bend":
        """So that it carries standard draws to these standardised points."""
        tables, spreads = [], np.ones((*x.shape[:2], 1))
        for k in range(1, x.shape[1]):
            terms, own = _terms(x[:, :k]), x[:, k, None]
            gram = terms @ terms.swapaxes(1, 2) + np.eye(terms.shape[1])
            tables.append(np.linalg.solve(gram, terms @ own.swapaxes(1, 2)).swapaxes(1, 2))
            spreads[:, k] = (own - tables[-1] @ terms).std(axis=2)
        return cls(tuple(tables), spreads)

    @property
    def log_volume(self) -> FloatArray:
        return np.asarray(np.log(self.spreads).sum(axis=1))

    def forward(self, y: FloatArray) -> FloatArray:
        x = y * self.spreads
        for k, table in enumerate(self.tables, 1):
            x[..., k : k + 1, :] += table @ _terms(x[..., :k, :])
        return x

    def inverse(self, x: FloatArray) -> FloatArray:
        y = x.copy()
        for k, table in enumerate(self.tables, 1):
            y[..., k : k + 1, :] -= table @ _terms(x[..., :k, :])
        return y / self.spreads


def _terms(x: FloatArray) -> FloatArray:
    first, second = np.triu_indices(x.shape[-2])
    held = x.clip(-_REACH, _REACH)
    products = held[..., first, :] * (2 * x - held)[..., second, :]
    return np.concatenate([np.ones_like(x[..., :1, :]), x, products], axis=-2)
