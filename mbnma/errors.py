"""Every error that a user can cause, and the one warning."""

from collections.abc import Iterable
from difflib import get_close_matches


class MbnmaError(Exception):
    """Base class of the errors that bad input can cause."""


class FormulaError(MbnmaError):
    """A formula cannot be read, or does not suit the data."""


class DataError(MbnmaError):
    """A table cannot be read, or does not describe a network of trials."""


class IdentifiabilityError(MbnmaError):
    """The trials cannot determine some coefficient of a model.

    `formula` is a nearby formula that they can determine, if one was found. Where it differs only in making
    shape coefficients exchangeable, `pooled` names them.
    """

    def __init__(self, message: str, formula: str | None = None, pooled: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.formula, self.pooled = formula, pooled


class PriorError(MbnmaError):
    """A prior cannot be read, or matches nothing in the model."""


class ConvergenceWarning(UserWarning):
    """An answer was taken from a fit that has not converged."""


def suggest(word: object, valid: Iterable[object], most: int = 12) -> str:
    """Return a sentence that offers the closest valid name, or else lists the valid names."""
    names = [str(name) for name in valid]
    by_folded = {name.casefold(): name for name in names}
    if close := get_close_matches(str(word).casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from: {listed(names, most)}." if names else ""


def listed(names: Iterable[object], most: int = 12) -> str:
    """Join names with commas, counting those past `most`."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest
