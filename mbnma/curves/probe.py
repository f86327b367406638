"""Trial runs of a user's curve, so that its mistakes show where it is defined and not inside a fit."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from mbnma.curves import namespace
from mbnma.curves.base import Parameter
from mbnma.errors import FormulaError, listed

FUNCTIONS = ("exp", "expm1", "exprel", "log", "log1p", "sqrt", "abs", "tanh", "sigmoid", "softplus")
X = np.array([0, 0.3, 1, 2.5, 12, 100])


class _Symbol:
    """Stands for a parameter as the sampler sees it: open to arithmetic, but with no value to inspect."""

    __array_ufunc__ = None

    def _same(self, *others: object) -> "_Symbol":
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _same
    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __neg__ = _same

    def __array__(self, *arguments: object, **options: object) -> Any:
        raise TypeError("a parameter has no value to read or compare")

    __bool__ = __eq__ = __array__


def probe(function: Callable[..., Any], parameters: tuple[Parameter, ...]) -> bool:
    """Check a curve, and find whether it is linear in its identity-link parameters."""
    positive = np.array([[parameter.link == "log"] for parameter in parameters])
    first, second = np.random.default_rng(0).uniform(0.5, 1.5, (2, len(parameters), 1))
    # Parameters on the identity link take both signs, and the others stay where they are.
    second, mixed = (np.where(positive, first, values) for values in (-second, 2 * first + 3 * second))
    symbolic = SimpleNamespace(**dict.fromkeys(FUNCTIONS, lambda x: _Symbol()))
    try:
        with np.errstate(all="ignore"):
            function(symbolic, X, *(_Symbol() for _ in parameters))
            results = np.array([function(namespace, X, *values) for values in (first, second, mixed)], float)
    except Exception as error:
        raise FormulaError(
            f"{function.__name__} cannot be used as a curve: {error}. Use only arithmetic and the functions "
            f"of its first argument, in place of NumPy's: {listed(FUNCTIONS)}."
        ) from error
    if results.shape != (3, len(X)) or not (
        np.abs(results[0, 0]) < 1e-12 and np.isfinite(results[:, :4]).all()
    ):
        raise FormulaError(
            f"{function.__name__} must give a finite value for each time or dose, and zero at 0. "
            'Mark any parameter that cannot be negative, as in @mbnma.curve("time", onset="rate").'
        )
    a, b, both = results
    return bool(np.allclose(2 * a - 3 * b, both, rtol=1e-10, atol=1e-12))
