"""Load fits from a file."""

from typing import Any

from mbnma.api.fitted import Fit
from mbnma.api.model import Model
from mbnma.data import Network
from mbnma.results.storage import restored_design, restored_draws, restored_scores
from mbnma.results.storage_file import Location, Record, damage_reported, read_file
from mbnma.results.storage_tables import restored_network


class SavedModel(Model):
    """A model with the priors and decisions that it was saved with, whatever the defaults are now."""

    def __init__(self, record: Record, network: Network) -> None:
        self._record, self.network = record, network
        self.formula, self.link, self.given_priors = record["formula"], record["link"], record["given_priors"]
        self.design = restored_design(record, network)
        self.prior_driven, self.notes = tuple(record["prior_driven"]), tuple(record["notes"])

    def __reduce__(self) -> tuple[Any, ...]:
        return SavedModel, (self._record, self.network)


def load_fits(path: Location) -> tuple[list[Fit], Record]:
    """Return the fits in a file, and its record."""
    record, arrays = read_file(path)
    with damage_reported(path):
        network, fits = restored_network(record["network"]), []
        for each in record["fits"]:
            model = SavedModel(each["model"], network)
            fits.append(Fit(model, restored_draws(each, model.design, arrays), restored_scores(each)))
    return fits, record
