"""Choose among the exact simplifications, and split what is left into independent parts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import BoolArray, IntArray
from ..numerics.sparsity import components
from .conjugate import integrate_conjugate
from .discrete import dequantise, sum_discrete
from .normal import integrate_normal
from .reduction import Reduction, embedded, exact_marginal
from .target import FEW, Factors, Target

MOST_OUTER = 12  # coordinates on which a conditional proposal may depend
_LARGEST_BLOCK = 8
_SMALL = 30  # coordinates in which every estimator works with no simplification
_EACH_SAVED = 5  # times dearer that a gradient may be, for each time fewer the coordinates are
_MOST_PARTS = 64


def _forward_draws(whole: Target) -> Reduction | None:
    """A normalised prior with no data below it integrates to 1."""
    if (prior := whole.prior) is None or not prior.is_target:
        return None
    target = Target(
        lambda x: np.zeros(len(x)), None, lambda size, rng: np.empty((size, 0)), whole.levels[:0]
    )
    return Reduction(
        "Took the mass of a normalised prior to be 1",
        whole,
        target,
        lambda x: x[..., :0],
        lambda x, rng: (prior.draw(len(x), rng), np.zeros(len(x))),
    )


def _conjugate(whole: Target) -> Reduction | None:
    """A few coordinates are sampled in less time than it takes to read their children."""
    return integrate_conjugate(whole) if whole.dim > FEW else None


def _all_normal(whole: Target) -> Reduction | None:
    return integrate_normal(whole, whole.smooth)


def _local_normal(whole: Target) -> Reduction | None:
    """Leaves coordinates that many others meet, whose integral would tie those together."""
    if whole.factors is None:
        return None
    busyness = whole.factors.scopes.sum(axis=0)
    local = busyness <= 2 * np.median(busyness)
    return None if local.all() else integrate_normal(whole, whole.smooth & local)


# Each entry is tried in turn, until one leaves few coordinates.
REWRITES: list[tuple[Callable[[Target], Reduction | None], ...]] = [
    (_forward_draws,),
    (_conjugate, sum_discrete, dequantise),
    (_all_normal, sum_discrete, dequantise),
    (sum_discrete, dequantise),
    (_local_normal, sum_discrete, dequantise),
]


def simplify(whole: Target) -> list[Reduction]:
    """The reductions, in order, that leave the fewest coordinates to be fitted jointly."""
    best: list[Reduction] = []
    least, few = None, list[list[Reduction]]()
    for rewrites in REWRITES if whole.dim else ():
        found, target = [], whole
        for rewrite in rewrites:
            if target.dim and (reduction := rewrite(target)):
                found.append(reduction.with_redraws())
                target = found[-1].target
            elif rewrite is _conjugate:
                break
        if not found:
            continue
        if target.dim <= FEW:
            few.append(found)
            # A conjugate integral ties its children together, so their sum can be far dearer.
            if not (target.dim and rewrites[0] is _conjugate and len(found) > 1):
                break
            continue
        if _is_poor_bargain(whole, target):
            continue
        least = least or (_coupled(whole), whole.dim)
        if (size := (_coupled(target), target.dim)) <= least and not (best and size == least):
            best, least = found, size
    return min(few, key=lambda own: own[-1].target.work * own[-1].target.dim, default=best)


def _is_poor_bargain(whole: Target, target: Target) -> bool:
    """Whether it leaves enough to need gradients, and makes them far dearer for what it saves."""
    dearer = target.move_work / whole.move_work
    is_large = whole.is_differentiable and _coupled(target) > MOST_OUTER
    return is_large and dearer > _EACH_SAVED * whole.dim / target.dim


def simplify_partly(whole: Target) -> list[Reduction]:
    """The same, but with something left: all of a small target, or else one coordinate."""
    found = simplify(whole)
    if found and not found[-1].target.dim and whole.dim > _SMALL and whole.smooth.any():
        spared = np.arange(whole.dim) == whole.smooth.argmax()
        found = simplify(
            replace(
                whole,
                latent_normal=lambda allowed, exact: whole.latent_normal(allowed & ~spared, exact),
            )
        )
    return [reduction for reduction in found if reduction.target.dim]


def independent_coordinates(target: Target) -> BoolArray:
    """Many smooth coordinates that are independent given the others; else none."""
    if target.factors is None or not target.smooth.any():
        return np.zeros(target.dim, dtype=bool)
    colours = target.factors.colours
    chosen = target.smooth & (colours == np.bincount(colours[target.smooth]).argmax())
    return chosen & (chosen.sum() >= FEW)


def independent_blocks(target: Target) -> IntArray:
    """Many small blocks of one size that are independent given a few coordinates, a row each."""
    if target.factors is None:
        return np.empty((0, 0), dtype=int)
    scopes = target.factors.scopes
    busiest = np.argsort(-(scopes.T @ np.diff(scopes.indptr)), kind="stable")
    for count in range(min(MOST_OUTER, target.dim - 2 * FEW) + 1):
        inner = np.setdiff1d(np.flatnonzero(target.smooth), busiest[:count])
        labels = components(scopes[:, inner])[2]
        sizes = np.bincount(labels)[labels]
        size = int(np.bincount(sizes, minlength=1).argmax())
        order = np.argsort(labels, kind="stable")
        own = inner[order][sizes[order] == size]
        if 1 < size <= _LARGEST_BLOCK and len(own) >= max(FEW * size, target.dim - MOST_OUTER):
            return own.reshape(-1, size)
    return np.empty((0, 0), dtype=int)


def _coupled(target: Target) -> int:
    """How many coordinates a conditional proposal would leave."""
    independent = int(independent_coordinates(target).sum())
    if target.dim - independent <= FEW:
        return target.dim - independent
    normal = target.latent_normal(target.smooth, False)
    return target.dim - max(
        independent, len(normal.latent) if normal else independent_blocks(target).size
    )


def independent_parts(whole: Target) -> list[tuple[BoolArray, Target]]:
    """Each part's coordinates and its target, if there are several. Their integrals multiply."""
    if whole.factors is None or whole.dim <= FEW or independent_coordinates(whole).all():
        return []
    _, of_factor, of_coordinate = components(whole.factors.scopes)
    labels, sizes = np.unique(of_coordinate, return_counts=True)
    if not 1 < len(labels) <= _MOST_PARTS or sizes.max() > whole.dim - FEW:
        return []
    # The first part takes the factors that depend on nothing.
    of_factor = np.where(np.isin(of_factor, labels), of_factor, labels[0])
    return [
        (of_coordinate == label, _part(whole, of_coordinate == label, of_factor == label))
        for label in labels
    ]


def _part(whole: Target, kept: BoolArray, own: BoolArray) -> Target:
    factors = whole.factors
    assert factors is not None
    part = Factors(
        lambda x, smoothed: factors.evaluate(embedded(x, kept), smoothed)[:, own],
        factors.scopes[own][:, kept],
        factors.work,
    )
    return exact_marginal(replace(whole, prior=None), kept, part, whole.chunk)
