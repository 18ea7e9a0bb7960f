"""Array types, and sums and shares in log space."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type Gradient = Callable[[FloatArray], tuple[FloatArray, FloatArray]]  # a log density and its slope
type BoolArray = NDArray[np.bool_]


def in_single_precision[T](fit: T) -> T:
    """A copy of a dataclass, with its real arrays rounded."""
    arrays = {field.name: getattr(fit, field.name) for field in fields(fit)}  # type: ignore[arg-type]
    rounded = {
        name: array.astype(np.float32)
        for name, array in arrays.items()
        if getattr(array, "dtype", None) == np.float64
    }
    return replace(fit, **rounded)  # type: ignore[type-var]


def log_sum_exp(logs: FloatArray, axis: int = -1) -> Any:
    """``scipy.special.logsumexp`` without its import and its 100 microseconds a call."""
    top = np.max(logs, axis=axis, keepdims=True, initial=-np.inf)
    top = np.where(np.isfinite(top), top, 0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis)


def log_normalise(logs: FloatArray, axis: int = -1) -> FloatArray:
    """Shift ``logs`` so that their exponentials sum to one along ``axis``."""
    # Taking out the maximum first keeps full precision when the logs are huge.
    logs = logs - np.max(logs, axis=axis, keepdims=True)
    return logs - np.expand_dims(log_sum_exp(logs, axis), axis)
