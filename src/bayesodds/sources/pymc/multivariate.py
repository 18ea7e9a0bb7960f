"""Coordinates for multivariate priors in which they have no funnels."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.multivariate import ZeroSumNormalRV, _LKJCholeskyCovRV
from pymc.distributions.transforms import CholeskyCovPacked, ZeroSumTransform
from pymc.logprob.transforms import Transform
from pytensor.assumptions import LOWER_TRIANGULAR, FactState
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.random.basic import MvNormalRV


class Rewritten(NamedTuple):
    """A variable's ``natural`` and ``unconstrained`` values, as functions of a new free variable,
    ``draw``, that has this ``transform``. ``held`` is the reverse, from the written variable."""

    draw: Variable
    transform: Transform | None
    natural: Variable
    unconstrained: Variable
    log_jacobian: Variable
    held: Variable


type Rewrite = Callable[[Variable, Variable, Any, tuple[int, ...]], Rewritten]


def rewrite_for(
    rv: Variable, transform: Any, is_positive: Callable[[Variable], bool]
) -> Rewrite | None:
    """It takes the variable with its parents rewritten and as written, its transform and shape."""
    if type(transform) is CholeskyCovPacked and rv.ndim == 1:
        return _covariance_factor
    if isinstance(rv.owner.op, ZeroSumNormalRV) and type(transform) is ZeroSumTransform:
        return _zero_sum if is_positive(rv.owner.inputs[2]) else None
    factor = shared_factor(rv) if transform is None else None
    declared = getattr(factor.owner.op, "assumptions", ()) if factor is not None else ()
    return _normal_rows if (LOWER_TRIANGULAR, FactState.TRUE) in declared else None


def shared_factor(rv: Variable) -> Variable | None:
    """The Cholesky factor that the rows of a multivariate normal share, if it has an LKJ prior."""
    if type(rv.owner.op) is not MvNormalRV or rv.ndim != 2:
        return None
    covariance = rv.owner.op.dist_params(rv.owner)[1]
    while covariance.owner and isinstance(covariance.owner.op, DimShuffle):
        covariance = covariance.owner.inputs[0]
    op = covariance.owner.op if covariance.owner else None
    if covariance.ndim != 2 or not isinstance(getattr(op, "core_op", op), Dot):
        return None
    factor, other = covariance.owner.inputs
    is_square = (
        other.owner and isinstance(other.owner.op, DimShuffle) and factor in other.owner.inputs
    )
    is_lkj = any(x.owner and isinstance(x.owner.op, _LKJCholeskyCovRV) for x in ancestors([factor]))
    return factor if is_square and is_lkj else None


def _covariance_factor(
    rv: Variable, old: Variable, packed: Any, shape: tuple[int, ...]
) -> Rewritten:
    """PyMC's coordinates are the factor's entries, each a correlation times a standard deviation.
    That makes a funnel of every row, where the LKJ prior has the two independent."""
    polar, value = ScalesAndCorrelations(math.isqrt(2 * shape[0])), packed.forward(rv)
    log_jacobian = polar.log_jac_det(polar.forward(rv)) - packed.log_jac_det(value)
    return Rewritten(rv, polar, rv, value, log_jacobian, polar.forward(old))


def _zero_sum(rv: Variable, old: Variable, isometry: Any, shape: tuple[int, ...]) -> Rewritten:
    """Its transform keeps lengths, so the unconstrained values are independent normals."""
    axes, scale = rv.owner.op.ndim_supp, rv.owner.inputs[2]
    draw = pm.Normal.dist(size=(*shape[:-axes], *(length - 1 for length in shape[-axes:])))
    natural = pt.specify_shape(scale * isometry.backward(draw), old.type.shape)
    held = isometry.forward(old) / old.owner.inputs[2]
    return Rewritten(draw, None, natural, scale * draw, pt.log(scale) + pt.zeros_like(draw), held)


def _normal_rows(rv: Variable, old: Variable, transform: None, shape: tuple[int, ...]) -> Rewritten:
    factor, draw = shared_factor(rv), pm.Normal.dist(size=shape)
    assert factor is not None
    value = pt.specify_shape(rv.owner.op.dist_params(rv.owner)[0] + draw @ factor.T, old.type.shape)
    offsets = old - old.owner.op.dist_params(old.owner)[0]
    held = pt.linalg.solve_triangular(shared_factor(old), offsets.T, lower=True).T
    log_jacobian = pt.log(pt.abs(pt.diagonal(factor))) + pt.zeros_like(draw)
    return Rewritten(draw, None, value, value, log_jacobian, held)


class ScalesAndCorrelations(Transform):
    """For a packed factor of this ``order``. A row's last place has the log of its length, and each
    other has the asinh of its entry over the last: for two variables, Fisher's z."""

    name = "scales-and-correlations"
    ndim_supp = 1

    def __init__(self, order: int) -> None:
        rows, columns = np.tril_indices(order)
        self._rows, self._is_last = rows, rows == columns
        self._last, self._adder = np.flatnonzero(self._is_last), np.eye(order)[rows]

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        log_lengths = pt.log(pt.dot(value**2, self._adder)) / 2
        ratios = value / value[self._last[self._rows]]
        return pt.switch(self._is_last, log_lengths[self._rows], pt.arcsinh(ratios))

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        ratios, log_diagonal = self._parts(value)
        return ratios * pt.exp(log_diagonal)[self._rows]

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        ratios, log_diagonal = self._parts(value)
        return pt.sum(log_diagonal[self._rows] + ~self._is_last * pt.log1p(ratios**2) / 2)

    def _parts(self, value: Variable) -> tuple[Variable, Variable]:
        ratios = pt.switch(self._is_last, 1.0, pt.sinh(value))
        return ratios, value[self._last] - pt.log(pt.dot(ratios**2, self._adder)) / 2
