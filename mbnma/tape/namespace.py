"""The array namespace, in the form that records on a tape. Constants are worked out at once, by NumPy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mbnma.curves import namespace as numeric
from mbnma.tape import codes
from mbnma.tape.recorder import Recorder, Traced


def _unary(name: str) -> Callable[[Any], Any]:
    code, direct = getattr(codes, name.upper()), getattr(numeric, name)
    return lambda x: x.recorder.unary(code, x) if isinstance(x, Traced) else direct(x)


abs, exp, expm1, exprel = map(_unary, ["abs", "exp", "expm1", "exprel"])
log, log1p, log1mexp, log_ndtr = map(_unary, ["log", "log1p", "log1mexp", "log_ndtr"])
sigmoid, softplus, sqrt, tanh = map(_unary, ["sigmoid", "softplus", "sqrt", "tanh"])
gammaln = numeric.gammaln  # only ever of data


def _recorder(parts: Sequence[Any]) -> Recorder | None:
    return next((part.recorder for part in parts if isinstance(part, Traced)), None)


def concatenate(parts: Sequence[Any]) -> Any:
    if (recorder := _recorder(parts)) is None:
        return numeric.concatenate(parts)
    return Traced(recorder, np.concatenate([recorder.cells(part) for part in parts]))


def segment_sum(x: Any, segment: np.ndarray, size: int) -> Any:
    if isinstance(x, Traced):
        return x.recorder.segment_sum(x, segment, size)
    return numeric.segment_sum(x, segment, size)


def total(x: Any) -> Any:
    return x if len(x) == 1 else segment_sum(x, np.zeros(len(x), int), 1)


def segment_dot(x: Any, y: Any, segment: np.ndarray, size: int) -> Any:
    """Add the products x y within segments, which may come in any order. Only the tape has this."""
    if (recorder := _recorder([x, y])) is None:
        return np.bincount(segment, x * y, size)
    return recorder.sparse_dot(recorder.cells(x), recorder.cells(y), segment, size)
