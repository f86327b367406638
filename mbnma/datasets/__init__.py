"""Example networks: simulated ones that are always at hand, and published ones that are downloaded once."""

import pandas as pd

from mbnma.data import Network
from mbnma.datasets.download import fetch
from mbnma.datasets.published import PUBLISHED
from mbnma.datasets.simulated import SIMULATED
from mbnma.errors import DataError, suggest

__all__ = ["PUBLISHED", "SIMULATED", "available", "load"]


def available() -> pd.DataFrame:
    """List the data sets, without downloading any.

    Returns
    -------
    pandas.DataFrame
        Indexed by name: `kind` ("simulated" or "published"), `description`, `credit`, `licence` and `source`.
    """
    rows = {
        name: ("simulated", each.description, "", "", f"simulated from {each.formula}")
        for name, each in SIMULATED.items()
    }
    rows |= {
        name: ("published", each.description, each.credit, each.repository.licence, each.repository.page)
        for name, each in PUBLISHED.items()
    }
    columns = ["kind", "description", "credit", "licence", "source"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="name"), columns)


def load(name: str) -> Network:
    """Return a data set as a network. That of a published one has its credit and licence among its notes.

    Parameters
    ----------
    name
        One of those in `available()`. A published data set is read from the folder or mirror that the
        environment variable ``MBNMA_DATA`` names, and otherwise downloaded from its authors' repository.

    Examples
    --------
    >>> net = mbnma.datasets.load("weight_loss")
    """
    names = [*SIMULATED, *PUBLISHED]
    if name not in names:
        raise DataError(f"There is no data set {name!r:.80}. {suggest(name, names, len(names))}")
    if name in SIMULATED:
        return SIMULATED[name].network()
    data = PUBLISHED[name]
    paths = [fetch(file, checksum, data.repository.address) for file, checksum in data.files.items()]
    credit = f"Data: {data.credit}. From {data.repository.page}, under the licence {data.repository.licence}."
    return data.read(*paths)._noting([credit])
