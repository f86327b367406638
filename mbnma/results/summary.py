"""The table of a fit's coefficients."""

import pandas as pd

from mbnma.model.reported import reported
from mbnma.results.posterior import Posterior, interval_table
from mbnma.sampling.diagnostics import Diagnostics


def summary(
    posterior: Posterior, diagnostics: Diagnostics, prob: float = 0.95, studies: bool = False
) -> pd.DataFrame:
    keys, draws = reported(posterior.design, posterior.values, studies)
    position = {key: k for k, key in enumerate(diagnostics.keys)}
    rows = [position[key] for key in keys]
    table = interval_table(draws, prob).assign(
        ess_bulk=diagnostics.ess_bulk[rows],
        ess_tail=diagnostics.ess_tail[rows],
        r_hat=diagnostics.r_hat[rows],
    )
    return table.set_axis(pd.MultiIndex.from_tuples(keys, names=["parameter", "term", "level"]))
