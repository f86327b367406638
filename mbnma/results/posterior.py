"""A Design with its draws, and the one way in which draws become a table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mbnma.curves import namespace as numeric
from mbnma.errors import MbnmaError
from mbnma.model.design import Design
from mbnma.model.mean import complete, fitted_predictor

BATCH_CELLS = 2**18  # draws times rows: keeps the arrays in the cache, however large the network


@dataclass(frozen=True, eq=False)
class Posterior:
    """`variables` holds each random variable as [chain, draw, level]."""

    design: Design
    variables: Mapping[str, np.ndarray]
    seed: int  # for answers that need random numbers of their own, so that they are the same each time

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of chains and of draws in each."""
        chains, draws, _ = next(iter(self.variables.values())).shape
        return chains, draws

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """All that the mean function takes, as [draw, level] with the chains end to end."""
        return complete(
            numeric, self.design, {name: x.reshape(-1, x.shape[-1]) for name, x in self.variables.items()}
        )

    def predictor(self) -> np.ndarray:
        """Return the linear predictor of the network's rows, as [draw, row]."""
        return fitted_predictor(numeric, self.design, self.values)


def batches(design: Design, values: Mapping[str, np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
    """Yield the draws a few at a time."""
    size = max(BATCH_CELLS // len(design.grid.arm), 50)
    for start in range(0, len(next(iter(values.values()))), size):
        yield {name: x[start : start + size] for name, x in values.items()}


def interval_table(draws: np.ndarray, prob: float = 0.95) -> pd.DataFrame:
    """Summarise each column of draws by its mean, SD, median and equal-tailed interval."""
    if isinstance(prob, bool) or not isinstance(prob, int | float) or not 0 < prob < 1:
        raise MbnmaError(f"prob must be between 0 and 1, such as 0.95, not {prob!r}.")
    ordered = np.sort(draws.T, axis=1)  # sorting first is several times faster than selecting three quantiles
    lower, median, upper = np.quantile(ordered, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=1)
    return pd.DataFrame(
        {
            "mean": ordered.mean(1),
            "sd": ordered.std(1, ddof=1),
            "lower": lower,
            "median": median,
            "upper": upper,
        }
    )
