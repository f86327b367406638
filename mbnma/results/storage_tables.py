"""Tables and networks as plain data. A network is kept as it was understood, and is never read again."""

import numpy as np
import pandas as pd

from mbnma.data import Network
from mbnma.results.storage_file import Record

_TABLES = ("studies", "treatments", "arms", "rows", "covariates", "table")


def table_record(table: pd.DataFrame) -> Record:
    """Describe a table's columns. Its index is not kept."""
    columns = [
        [name, str(column.dtype), column.to_numpy(object, na_value=None).tolist()]
        for name, column in table.items()
    ]
    return {"length": len(table), "columns": columns}


def restored_table(record: Record) -> pd.DataFrame:
    # The type that text is given depends on the version of pandas.
    columns = {
        name: pd.Series(cells, dtype=object).infer_objects()
        if dtype == "str"
        else pd.Series(cells, dtype=dtype)
        for name, dtype, cells in record["columns"]
    }
    return pd.DataFrame(columns, index=range(record["length"]))


def network_record(network: Network) -> Record:
    return {name: table_record(getattr(network, name)) for name in _TABLES} | {
        "likelihood": network.likelihood,
        "reference": network.reference,
        "longitudinal": network.longitudinal,
        "settings": network.settings,
        "notes": network.notes,
        "table_arms": network._table_arms.tolist(),
        "correlations": network.correlations and [matrix.tolist() for matrix in network.correlations],
    }


def restored_network(record: Record) -> Network:
    network = Network.__new__(Network)
    vars(network).update(
        {name: restored_table(record[name]) for name in _TABLES},
        **{name: record[name] for name in ("likelihood", "reference", "longitudinal", "settings")},
        notes=tuple(record["notes"]),
        _table_arms=np.array(record["table_arms"]),
        correlations=record["correlations"]
        and [np.array(matrix, float) for matrix in record["correlations"]],
    )
    return network
