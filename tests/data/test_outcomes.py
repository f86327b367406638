from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mbnma import Network


@pytest.fixture
def mixed():
    return pd.DataFrame(
        {
            "study": [1, 1, 2, 2, 2, 3, 3],
            "treatment": ["A", "B", "A", "B", "C", "A", "C"],
            "y": [np.nan, -0.4, -0.3, np.nan, 0.6, 51.0, 51.5],
            "se": [np.nan, 0.5, 0.6, 0.4, 0.7, 0.3, 0.3],
        }
    )


def test_standard_errors_from_sd_and_intervals(visits, refusal):
    se = Network(visits).rows.se
    bare = visits.drop(columns="se")
    np.testing.assert_allclose(Network(bare.assign(sd=visits.se * visits.n**0.5)).rows.se, se)
    np.testing.assert_array_equal(Network(visits.assign(sd=99)).rows.se, se)
    lower, upper = stats.norm.interval(0.9, visits.y, visits.se)
    np.testing.assert_allclose(Network(bare.assign(lower=lower, upper=upper), ci_level=0.9).rows.se, se)
    assert "logarithms" in refusal(bare.assign(y=0.68, lower=0.52, upper=0.89))
    assert "above 0" in refusal(visits.assign(se=0))


def test_contrasts_mix_with_arm_means(mixed, rebuilds):
    net = rebuilds(Network(mixed, reference="A"))
    assert list(net.studies.contrast) == [True, True, False]
    np.testing.assert_array_equal(net.studies.baseline_se, [np.nan, 0.4, np.nan])
    assert list(net.arms.treatment[net.arms.baseline]) == ["A", "B", "A"]
    assert list(net.rows.y) == [-0.4, -0.3, 0.6, 51, 51.5]


@pytest.mark.parametrize(
    ("row", "column", "value", "cause"),
    [
        (3, "se", np.nan, "covariance"),
        (3, "se", 0.65, "not below"),
        (2, "y", np.nan, "exactly one"),
        (1, "y", 49.0, "looks like an arm's mean"),
        (0, "y", "NR", "not a plain number"),
    ],
)
def test_faults_of_contrasts(mixed, refusal, row, column, value, cause):
    table = mixed.astype(object)
    table.loc[row, column] = value
    assert cause in refusal(table)


def test_contrasts_over_time_are_refused(visits, mixed, refusal):
    assert "Contrasts over time" in refusal(visits.assign(y=visits.y.where(visits.dose > 0)))
    assert not Network(mixed.assign(time=mixed.study)).longitudinal
    assert "y is empty" in refusal(mixed, contrasts=False)


def test_time_zero_rows_decide_between_changes_and_absolute_values(visits, same, rebuilds, refusal):
    start = visits[visits.time == 2].assign(time=0, y=0.0, se=0.0)
    changes = Network(pd.concat([visits, start]))
    same(Network(visits), rebuilds(changes))
    assert "Set aside 25 time-0 rows" in " ".join(changes.notes)
    table = pd.concat([visits, start[start.study == "S1"].assign(y=90.0, se=1.0)])
    assert "absolute=" in refusal(table)
    assert list(rebuilds(Network(table, absolute=False)).studies.absolute) == [True] + [False] * 11
    flagged = table.assign(raw=table.study.isin(["S1", "S2"]))
    assert Network(flagged, absolute="raw").studies.absolute.sum() == 2
    assert "not zero" in refusal(table.assign(raw="no"), absolute="raw")


def test_values_far_from_zero_need_a_word(visits, refusal):
    weights = visits.assign(y=visits.y + 90)
    assert "far from zero" in refusal(weights)
    assert Network(weights, absolute=True).studies.absolute.all()


def test_counts_over_time_and_follow_up(counts, visits, rebuilds):
    follow_up = rebuilds(Network(counts.assign(time=counts.study)))
    assert not follow_up.longitudinal
    assert set(follow_up.rows.time) == {1, 2, 10}
    course = rebuilds(Network(visits.drop(columns=["y", "se"]).assign(events=visits.time)))
    assert course.longitudinal
    assert course.studies.absolute.all()
    assert not rebuilds(course.last()).studies.absolute.any()


@pytest.fixture
def correlations(visits):
    arms = Network(visits).arms
    records = [
        (study, treatment, a, b, (0.9 - i / 100) ** (b - a))
        for i, (study, treatment) in enumerate(zip(arms.study, arms.treatment, strict=True))
        for a, b in combinations((2, 4, 12), 2)
    ]
    return pd.DataFrame(records, columns=["study", "treatment", "time1", "time2", "correlation"])


def test_correlations_are_matched_by_label(visits, correlations, rebuilds):
    swapped = correlations.rename(columns={"time1": "time2", "time2": "time1"}).sample(frac=1, random_state=1)
    net = Network(visits.sample(frac=1, random_state=2), correlations=swapped)
    gaps = np.abs(np.subtract.outer([2, 4, 12], [2, 4, 12]))
    for found in (net, rebuilds(net)):
        np.testing.assert_allclose(found.correlations, [(0.9 - i / 100) ** gaps for i in range(25)])


def test_faults_of_correlations(visits, correlations, refusal):
    first = correlations[:1]
    impossible = correlations.assign(correlation=[0.9, -0.9, 0.9] * 25)
    for table, cause in [
        (correlations[1:], "no correlation for 1 pair"),
        (pd.concat([correlations, first.assign(correlation=0.1)]), "conflicts"),
        (pd.concat([correlations, first.assign(study="S99")]), "no such study"),
        (pd.concat([correlations, first.assign(treatment="Plaecbo")]), "Did you mean 'Placebo'"),
        (pd.concat([correlations, first.assign(time2=5)]), "not both visits"),
        (impossible, "not positive definite"),
        (correlations.drop(columns="time1"), "lacks the columns time1"),
    ]:
        assert cause in refusal(visits, correlations=table)


def test_correlations_of_repeated_treatments_need_the_arm(rebuilds, refusal):
    keys = {"study": 1, "treatment": "A"}
    table = pd.DataFrame(keys | {"arm": list("xxyy"), "time": [1, 2, 1, 2], "y": [0, 1, 0, 2], "se": 1})
    pairs = pd.DataFrame(keys | {"arm": ["y", "x"], "time1": 1, "time2": 2, "correlation": [0.2, 0.7]})
    assert [matrix[0, 1] for matrix in rebuilds(Network(table, correlations=pairs)).correlations] == [
        0.7,
        0.2,
    ]
    assert "arm column" in refusal(table, correlations=pairs.drop(columns="arm"))
