"""Save fits to a file."""

from collections.abc import Sequence
from typing import Any

from mbnma.api.base import FitBase
from mbnma.model.labels import tree_name
from mbnma.results.storage import SavedDraws, design_record, draws_record, installed_versions
from mbnma.results.storage_file import Location, Record, write_file
from mbnma.results.storage_tables import network_record


class Saving(FitBase):
    @property
    def versions(self) -> dict[str, str]:
        """The versions of mbnma, its main libraries and Python that made the draws."""
        return dict(self.draws.versions if isinstance(self.draws, SavedDraws) else installed_versions())

    def save(self, path: Location) -> None:
        """Write the fit, with its data and priors, as a netCDF file for `mbnma.load` and for ArviZ.

        Parameters
        ----------
        path
            For example ``"fit.nc"``. A file that is there is replaced only once the new one is complete.
        """
        save_fits(path, [self], {})


def save_fits(path: Location, fits: Sequence[Saving], extra: Record, log_likelihood: bool = True) -> None:
    """Write fits of one network. The first has ArviZ's usual groups, and the others are under `steps`."""
    from mbnma.results.datatree import datatree

    groups: dict[str, Any] = {}
    records = []
    needed: list[str] = []
    for number, fit in enumerate(fits):
        model, group = fit.model, f"/steps/{number}" if number else ""
        tree = datatree(fit._posterior, fit.draws.statistics, log_likelihood and not number)
        groups |= {f"{group}/{name}": child.to_dataset() for name, child in tree.children.items()}
        described = design_record(model.design, model.given_priors)
        described |= {"notes": model.notes, "prior_driven": model.prior_driven}
        record = draws_record(model.design, fit.draws, fit.known_scores)
        paths = {
            part: {name: f"{group}/{part}/{tree_name(name)}" for name in arrays}
            for part, arrays in {
                "posterior": fit.draws.variables,
                "sample_stats": fit.draws.statistics,
            }.items()
        }
        records.append(record | paths | {"model": described, "versions": fit.versions})
        needed += [each for part in paths.values() for each in part.values()]
    write_file(path, groups, extra | {"network": network_record(fits[0].network), "fits": records}, needed)
