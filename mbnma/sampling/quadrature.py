"""Check, at a posterior's own draws, that its hazards were integrated finely enough."""

from collections.abc import Mapping

import numpy as np

from mbnma.curves import namespace as numeric
from mbnma.errors import MbnmaError
from mbnma.model.design import Design
from mbnma.model.mean import complete, fitted_predictor
from mbnma.sampling.draws import thinned

CHECKED_DRAWS = 100
MOST_ERROR = 0.02  # root mean square, in the total log likelihood: far below Monte Carlo error in any answer
FINEST = 256


def needed_fineness(design: Design, variables: Mapping[str, np.ndarray]) -> int:
    """Return the least fineness, from the design's own up, that a finer rule agrees with."""
    fineness = design.clock.fineness
    if design.grid.row is None:
        return fineness
    flat = {name: x.reshape(-1, x.shape[-1]) for name, x in variables.items()}
    values = complete(numeric, design, {name: thinned(x, CHECKED_DRAWS) for name, x in flat.items()})

    def log_likelihood(fineness: int) -> np.ndarray:
        with np.errstate(all="ignore"):
            eta = np.clip(fitted_predictor(numeric, design.refined(fineness), values), -500, 50)
        return design.likelihood.log_density(numeric, eta, values).sum(-1)

    coarse = log_likelihood(fineness)
    while fineness <= FINEST:
        fine = log_likelihood(4 * fineness)
        if np.sqrt(np.mean((fine - coarse) ** 2)) <= MOST_ERROR:
            return fineness
        coarse, fineness = fine, 4 * fineness
    raise MbnmaError(
        "This hazard changes too sharply within an interval to be integrated. Use narrower intervals, a "
        "simpler curve, or narrower priors."
    )
