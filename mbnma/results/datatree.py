"""A fit as an ArviZ DataTree, under the names and dimensions of the model's PyMC graph."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from mbnma.curves import namespace as numeric
from mbnma.model.labels import ROW, row_labels, tree_name, vectors
from mbnma.model.mean import fitted_predictor
from mbnma.results.posterior import Posterior, batches

SAMPLE = ("chain", "draw")


def datatree(
    posterior: Posterior, statistics: Mapping[str, np.ndarray], log_likelihood: bool = True
) -> xr.DataTree:
    """Return the posterior, the sampler's statistics, the data, and each row's log density given the others."""
    design, shape = posterior.design, posterior.shape
    coords = {dim: np.arange(size) for dim, size in zip(SAMPLE, shape, strict=True)}
    rows = {ROW: row_labels(design)}
    named, arrays = vectors(design), {}
    for name, vector in named.items():
        draws = posterior.values[name].reshape(*shape, -1)
        arrays[name] = ((*SAMPLE, vector.dim), draws) if vector.dim else (SAMPLE, draws[..., 0])
    groups = {
        "posterior": xr.Dataset(arrays, coords | {v.dim: list(v.levels) for v in named.values() if v.dim}),
        "sample_stats": xr.Dataset({name: (SAMPLE, x) for name, x in statistics.items()}, coords),
        "observed_data": xr.Dataset({"observed": (ROW, design.likelihood.observed)}, rows),
    }
    if log_likelihood:
        pointwise = np.concatenate(
            [
                design.likelihood.pointwise(numeric, fitted_predictor(numeric, design, values), values)
                for values in batches(design, posterior.values)
            ]
        )
        groups["log_likelihood"] = xr.Dataset(
            {"observed": ((*SAMPLE, ROW), pointwise.reshape(*shape, -1))}, coords | rows
        )
    renamed = {name: tree_name(str(name)) for name in groups["posterior"].variables if "/" in str(name)}
    return xr.DataTree.from_dict(groups | {"posterior": groups["posterior"].rename(renamed)})
