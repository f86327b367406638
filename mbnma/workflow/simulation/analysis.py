"""One way of analysing a simulated network."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from mbnma.data import Network
from mbnma.data.build import as_label
from mbnma.formula import parse
from mbnma.model.priors import Priors


@dataclass(frozen=True)
class Analysis:
    """A formula to fit in a simulation study, and the part of each network that it sees.

    Parameters
    ----------
    formula, priors, link
        As for `Model`.
    without
        Studies to leave out.
    at
        A time, or ``"last"``, to keep one visit of each arm for standard network meta-analysis.
    """

    formula: str
    priors: Priors = None
    link: str | None = None
    without: Collection[str | float] = ()
    at: float | Literal["last"] | None = None

    def __post_init__(self) -> None:
        parse(self.formula)
        studies = [self.without] if isinstance(self.without, str | int | float) else self.without
        object.__setattr__(self, "without", tuple(sorted(str(as_label(study)) for study in studies)))

    @property
    def whole(self) -> bool:
        """Whether it sees all the data, and so can be compared with the others that do."""
        return not self.without and self.at is None

    def data(self, network: Network) -> Network:
        """Return the part of a network that this analysis sees."""
        if self.without:
            table, pairs = (
                each if each is None else each[~each["study"].isin(self.without)]
                for each in (network.table, network.correlation_table if self.at is None else None)
            )
            network = Network(table, correlations=pairs, **network.settings)
        if self.at is None:
            return network
        return network.last() if self.at == "last" else network.at(self.at)
