"""An effect modifier's columns: one row for each study, and the same transform at new values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mbnma.errors import DataError, listed, suggest
from mbnma.formula.spec import Modifier, Spec

if TYPE_CHECKING:
    from mbnma.data import Network

# Where a transform is not defined everywhere: the test of a value, and the words for it.
DOMAINS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], str]] = {
    "log": (lambda x: x > 0, "a number above 0"),
    "sqrt": (lambda x: x >= 0, "a number of at least 0"),
}


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of one modifier, centred so that a row of zeros is the average study."""

    names: tuple[str, ...]
    values: np.ndarray  # studies by names
    column: str
    encode: Callable[[object], np.ndarray] = field(repr=False)

    def at(self, values: Mapping[str, object]) -> np.ndarray:
        """Return the row for given covariate values, or the average study's if this column is not given."""
        return self.encode(values[self.column]) if self.column in values else np.zeros(len(self.names))


def covariate_columns(spec: Spec, modifier: Modifier, network: "Network") -> Columns:
    """Build the columns of a modifier that names a covariate.

    Parameters
    ----------
    spec, modifier
        The formula, and one of its modifiers other than `baseline_risk()`.
    network
        The trials. A study's value is the mean over its arms, weighted by `n` if they all have one.

    Returns
    -------
    Columns
        With a row for each of the network's studies, in their order.
    """
    column = str(modifier.column)
    available = {str(name): name for name in network.covariates.columns}
    if column not in available:
        advice = suggest(column, available) or "The table has no columns beyond those that fill a role."
        raise spec.error(modifier.span, f"There is no covariate {column!r}. {advice}")
    cells = network.covariates[available[column]]
    study = network.arms["study_index"].to_numpy(int)
    labels = network.studies["study"].to_numpy()

    def require(good: Any, problem: str, owner: np.ndarray = study) -> None:
        if len(bad := np.unique(owner[~np.asarray(good, bool)])):
            where = f"{'study' if len(bad) == 1 else 'studies'} {listed(labels[bad])}"
            raise DataError(f"In {where}, the covariate {column!r} {problem}")

    texts = np.array([_label(cell) for cell in cells], object)
    require(texts != "", "is missing. Fill it in for every arm, or leave out the study.")
    if modifier.transform == "C":
        first = texts[np.unique(study, return_index=True)[1]]
        require(texts == first[study], "differs between arms. A category must hold for a whole study.")
        _check_spread(spec, modifier, len(set(first)))
        return _categories(modifier, first, _levels(cells))

    x = pd.to_numeric(cells.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    require(np.isfinite(x), f"is not a number. Correct it, or write C({column}) for categories.")
    n = network.arms["n"].to_numpy(float, na_value=np.nan)
    weight = np.where(np.isin(study, study[~(n > 0)]), 1, n)
    means = np.bincount(study, weight * x) / np.bincount(study, weight)
    if modifier.transform in DOMAINS:
        allowed, words = DOMAINS[modifier.transform]
        require(allowed(means), f"must be {words} for {modifier.transform}().", np.arange(len(means)))
    # Weighting leaves rounding errors, which must not pass for differences between studies.
    _check_spread(spec, modifier, 1 + int((np.diff(np.sort(means)) > 1e-12 * np.abs(x).max()).sum()))
    return _numbers(modifier, means)


def _check_spread(spec: Spec, modifier: Modifier, distinct: int) -> None:
    needed = 1 + int(dict(modifier.arguments).get("degree", 1))
    if distinct < needed:
        found = "is the same in every study" if distinct == 1 else f"has only {distinct} values over studies"
        raise spec.error(
            modifier.span,
            f"The covariate {modifier.column!r} {found}, and this term needs {needed} different values. "
            "Remove the term.",
        )


def _term(modifier: Modifier, column: str | None) -> str:
    options = "".join(f", {value:.0f}" for _, value in modifier.arguments)
    return f"{modifier.transform}({column}{options})"


def _numbers(modifier: Modifier, means: np.ndarray) -> Columns:
    from formulae import design_matrices  # slow to import, and most models have no modifier

    # formulae calls the names that it is given, so it never sees the user's text.
    matrix = design_matrices(
        f"0 + {_term(modifier, 'x')}",
        pd.DataFrame({"x": means}),
        extra_namespace={"log": np.log, "sqrt": np.sqrt},
    ).common
    raw = np.asarray(matrix.design_matrix, float)
    centre = raw.mean(0)
    allowed, words = DOMAINS.get(modifier.transform, (np.isfinite, "a number"))
    term = _term(modifier, modifier.column)

    def encode(value: object) -> np.ndarray:
        x = np.array([value if isinstance(value, Real | np.bool_) else np.nan], float)
        if not (np.isfinite(x) & allowed(x)).all():
            raise DataError(f"For {term}, {modifier.column!r} must be {words}, not {value!r}.")
        return np.asarray(matrix.evaluate_new_data(pd.DataFrame({"x": x})).design_matrix)[0] - centre

    names = [f"{term}[{k + 1}]" for k in range(len(centre))] if len(centre) > 1 else [term]
    return Columns(tuple(names), raw - centre, str(modifier.column), encode)


def _categories(modifier: Modifier, studies: np.ndarray, levels: list[str]) -> Columns:
    contrasts = np.array(levels[1:], object)
    raw = (studies[:, None] == contrasts).astype(float)
    centre = raw.mean(0)

    def encode(value: object) -> np.ndarray:
        if (label := _label(value)) not in levels:
            raise DataError(f"No study has {value!r} as its {modifier.column!r}. {suggest(label, levels)}")
        return (contrasts == label) - centre

    names = tuple(f"{_term(modifier, modifier.column)}[{level}]" for level in contrasts)
    return Columns(names, raw - centre, str(modifier.column), encode)


def _levels(cells: pd.Series) -> list[str]:
    """The categories in use, with numbers in their order and then text in its own."""
    labels = pd.Series(sorted(set(map(_label, cells))))
    return list(labels[pd.to_numeric(labels, errors="coerce").sort_values(kind="stable").index])


def _label(cell: Any) -> str:
    """Spell a cell so that 1 and 1.0 agree, as do "A" and "A ". A missing cell is empty."""
    if pd.isna(cell) is True:
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip()
