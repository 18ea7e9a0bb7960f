"""Starts for a search on a rugged surface, made from the optima that it has found."""

import numpy as np
from numpy.random import Generator

from ...arrays import FloatArray
from ...model.target import Target
from ...numerics.lbfgs import Optima

_PARENTS, _PARTNERS = 16, 64  # optima that are crossed with the prior, and compared with those
# A target that is too dear for many searches has more crossings screened for each.
_POOL_WORK, _ALL_POOLS_WORK, _POOLS = 8000, 1e11, (8, 2048)
_BATCH = 8192


def crossings(
    target: Target, ends: Optima, count: int, scale: FloatArray, rng: Generator
) -> FloatArray:
    """The best of many points that keep what two high optima agree on, and redraw the rest.

    One part of a model, such as a second period, is then searched with the other parts in place,
    and for one evaluation a try.
    """
    order = np.argsort(-ends.value)[: np.isfinite(ends.value).sum()]
    tops = order[np.diff(ends.value[order], prepend=np.inf) < -0.01][:_PARTNERS]
    x, widths = ends.x[tops], np.minimum(3 * ends.scale[tops[:_PARENTS], None], scale / 10)
    differs = np.abs(x[:_PARENTS, None] - x) > widths
    # Redrawing only what the data leave loose would lead back to the same optimum.
    pairs = np.argwhere((differs & (widths < scale / 10)).any(axis=2) & ~differs.all(axis=2))
    if not len(pairs):
        return target.draw_starts(count, rng)
    wanted = min((target.work / _POOL_WORK) ** 2, _ALL_POOLS_WORK / count / target.work)
    size, found = int(np.clip(wanted, *_POOLS)), []
    for own in np.array_split(rng.choice(pairs, count), -(-count * size // _BATCH)):
        pool = target.draw_starts(len(own) * size, rng).reshape(len(own), size, -1)
        pool = np.where(differs[*own.T, None], pool, x[own[:, 0], None])
        logs = target.log_density(pool.reshape(-1, target.dim).astype(np.float32))
        found.append(pool[np.arange(len(own)), logs.reshape(-1, size).argmax(axis=1)])
    return np.concatenate(found)
