import json

import pandas as pd
import pytest

from mbnma import DataError, Network

TABLES = ("studies", "treatments", "arms", "rows", "covariates")


@pytest.fixture
def visits():
    """Twelve studies of changes over time; S3 has three arms and S12 no placebo."""
    records = []
    for s in range(1, 13):
        arms = {3: [("Placebo", 0), ("A", 10), ("B", 2.5)], 12: [("A", 10), ("A", 20)]}
        for j, (agent, dose) in enumerate(arms.get(s, [("Placebo", 0), ("AB"[s % 2], 20)])):
            for time in (2, 4, 12):
                y = round(-(0.5 + dose / 8 + s / 50) * time / (time + 3), 4)
                records.append((f"S{s}", agent, dose, time, y, 0.25 + (s + j) / 64, 40 + s + j, 50.5 + s))
    return pd.DataFrame(records, columns=["study", "agent", "dose", "time", "y", "se", "n", "age"])


@pytest.fixture
def counts():
    return pd.DataFrame(
        {
            "study": [1, 1, 2, 2, 2, 10, 10],
            "treatment": ["A", "B", "A", "C", "C", "B", "C"],
            "events": [3, 0, 10, 14, 12, 7, 9],
            "n": [40, 41, 90, 1088, 85, 60, 61],
        }
    )


@pytest.fixture
def same():
    def check(left, right, tables=TABLES):
        for name in tables:
            pd.testing.assert_frame_equal(
                getattr(left, name), getattr(right, name), check_exact=True, obj=name
            )
        for name in ("likelihood", "reference", "longitudinal"):
            assert getattr(left, name) == getattr(right, name)

    return check


@pytest.fixture
def rebuilds(same):
    def check(net):
        settings = json.loads(json.dumps(net.settings))
        again = Network(net.table, correlations=net.correlation_table, **settings)
        same(net, again, (*TABLES, "table"))
        return again

    return check


@pytest.fixture
def refusal():
    def message(*args, call=Network, **keywords):
        with pytest.raises(DataError) as caught:
            call(*args, **keywords)
        return str(caught.value)

    return message
