"""Make the network that a request names."""

import os
from typing import Any

from mbnma import datasets
from mbnma.cli.arguments import Request
from mbnma.cli.options import COLUMNS, READING, UNBOUND, flag
from mbnma.data import Network
from mbnma.errors import MbnmaError, listed

_ONLY_WITH = {"event": ["ipd"], "width": ["ipd", "km"], "breaks": ["ipd", "km"]}
_ONLY_WITH |= {name: ["km"] for name in ("survival", "total_events", "at_risk_sheet")}


def is_saved(request: Request) -> bool:
    """Whether the file is a saved fit or ladder, by its suffix or the first bytes of every netCDF-4 file."""
    path = request.get("data")
    if path is None or not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".nc" or file.read(4) == b"\x89HDF"


def read_network(request: Request) -> Network:
    """Read the data or load the example, and keep one visit if that is asked for."""
    network = _whole(request)
    if (visit := request.get("visit")) is None:
        return network
    if visit == "last":
        return network.last()
    try:
        time = float(visit)
    except ValueError:
        raise MbnmaError(f"--visit takes a time or 'last', not {visit!r:.80}.") from None
    return network.at(time)


def _whole(request: Request) -> Network:
    if len(request.pick("data", "example")) != 1:
        names = listed(datasets.available().index, 30)
        raise MbnmaError(f"Name either a data file or, with --example, one of: {names}.")
    if is_saved(request):
        raise MbnmaError(
            f"{request.get('data')} is a saved fit or ladder, not data. `mbnma report` reads it."
        )
    keywords = _keywords(request)
    forms = [name for name in ("example", "ipd", "km") if request.get(name, False) is not False]
    if len(forms) > 1:
        raise MbnmaError(f"Give only one of {' and '.join(map(flag, forms))}.")
    for name, needs in _ONLY_WITH.items():
        if name in keywords and not set(needs) & set(forms):
            raise MbnmaError(f"{flag(name)} needs {' or '.join(map(flag, needs))}.")
    if forms == ["ipd"]:
        return Network.from_ipd(request.get("data"), **keywords)
    if forms == ["km"]:
        keywords = {"at_risk_column" if name == "at_risk" else name: x for name, x in keywords.items()}
        return Network.from_km(request.get("data"), request.get("km"), **keywords)
    if not forms:
        return Network(request.get("data"), **keywords)
    example = datasets.load(request.get("example"))
    if not keywords:
        return example
    own: dict[str, Any] = {"correlations": example.correlation_table} | example.settings
    return Network(example.table, **own | keywords)


def _keywords(request: Request) -> dict[str, Any]:
    keywords = request.pick(*READING)
    keywords |= {role: None if x.lower() == UNBOUND else x for role, x in request.pick(*COLUMNS).items()}
    if (absolute := keywords.get("absolute", "").lower()) in ("true", "false"):
        keywords["absolute"] = absolute == "true"
    if keywords.get("sep") in ("tab", r"\t"):
        keywords["sep"] = "\t"
    return keywords
