import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from mbnma import Network
from mbnma.data import survival_steps


@pytest.fixture
def intervals():
    return pd.DataFrame(
        {
            "study": 1,
            "treatment": list("AAABBB"),
            "time": [0, 2, 4] * 2,
            "dt": [2, 2, 20] * 2,
            "events": [10, 8, 20, 5, 5, 9],
            "at_risk": [100, 86, 70, 90, 85, 78],
        }
    )


def trial(n, seed=1):
    """Exponential survival with a hazard ratio of 0.6, and uniform censoring."""
    rng = np.random.default_rng(seed)
    death, lost = rng.exponential(np.repeat([10, 10 / 0.6], n)), rng.uniform(0, 40, 2 * n)
    treatment = np.repeat(["Placebo", "A"], n)
    return pd.DataFrame(
        {"study": "S", "treatment": treatment, "time": np.minimum(death, lost), "event": death < lost}
    )


def digitise(patients):
    curves, numbers = [], []
    for treatment, arm in patients.groupby("treatment"):
        keys = {"study": "S", "treatment": treatment}
        curve = stats.ecdf(stats.CensoredData.right_censored(arm.time, ~arm.event)).sf
        curves.append(pd.DataFrame(keys | {"time": curve.quantiles, "survival": curve.probabilities}))
        marks = np.arange(0, 36, 6)
        numbers.append(
            pd.DataFrame(keys | {"time": marks, "at_risk": [(arm.time >= t).sum() for t in marks]})
        )
    return pd.concat(curves, ignore_index=True), pd.concat(numbers, ignore_index=True)


def hazards(net):
    """Each arm's maximum-likelihood constant hazard."""

    def rate(rows):
        def score(h):
            return (
                rows.events * rows.dt / np.expm1(h * rows.dt) - (rows.trials - rows.events) * rows.dt
            ).sum()

        return optimize.brentq(score, 1e-6, 5)

    return np.array([rate(rows) for _, rows in net.rows.groupby("arm_index")])


def test_censoring_is_read_from_the_next_interval(intervals, rebuilds):
    net = Network(intervals, reference="A")
    assert list(rebuilds(net).rows.censored) == [4, 8, 0, 0, 2, 0]
    assert list(net.rows.trials) == [98, 82, 70, 90, 84, 78]
    assert list(rebuilds(Network(intervals, reference="A", censoring="end")).rows.trials) == list(
        intervals.at_risk
    )
    assert "last interval is long" in " ".join(net.notes)
    known = Network(intervals.assign(censored=[4, 8, 50, 0, 2, 69]), reference="A")
    assert (known.rows.trials[2], known.notes) == (45, ())
    np.testing.assert_allclose(survival_steps(net).survival[:3], [1, 88 / 98, 88 / 98 * 74 / 82])


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [("time", 1, "overlaps"), ("events", 87, "more events"), ("at_risk", 95, "rises"), ("dt", 0, "above 0")],
)
def test_impossible_intervals_are_refused_by_row(intervals, refusal, column, value, cause):
    intervals.loc[1, column] = value
    assert any("row 1:" in line and cause in line for line in refusal(intervals).splitlines())


def test_patients_are_counted_by_hand(rebuilds, refusal):
    table = pd.DataFrame(
        {
            "study": 1,
            "treatment": "A",
            "time": [0, 1, 2, 2, 3.5, 4],
            "event": [1, 0, 1, 0, 0, 1],
            "age": range(6),
        }
    )
    net = rebuilds(Network.from_ipd(table, width=2))
    columns = ["time", "dt", "events", "at_risk", "censored", "trials"]
    assert net.rows[columns].to_numpy().tolist() == [[0, 2, 2, 6, 2, 5.5], [2, 2, 1, 2, 1, 1.75]]
    assert list(net.covariates.age) == [2.5]
    assert list(Network.from_ipd(table, breaks=[2], censoring="end").rows.trials) == [6, 2]
    assert "row 0: event is '2'" in refusal(table.assign(event=table.event + 1), call=Network.from_ipd)
    for keywords in ({"width": 0}, {"width": 1e-9}, {"width": "x"}, {"breaks": [3, 1]}, {"breaks": 3}):
        assert f"{next(iter(keywords))}=" in refusal(table, call=Network.from_ipd, **keywords)


def test_default_intervals_keep_the_patients_hazard():
    patients = trial(2000)
    totals = patients.groupby("treatment")[["event", "time"]].sum().loc[["Placebo", "A"]]
    np.testing.assert_allclose(hazards(Network.from_ipd(patients)), totals.event / totals.time, rtol=0.01)


@pytest.mark.parametrize("rounded", [False, True])
def test_default_intervals_depend_on_neither_unit_nor_order(rounded):
    patients = trial(150)
    if rounded:
        patients["time"] = np.ceil(patients.time)
    days = Network.from_ipd(patients.assign(time=patients.time * 30.4375)[::-1]).rows
    days[["time", "dt"]] /= 30.4375
    pd.testing.assert_frame_equal(Network.from_ipd(patients).rows, days)


@pytest.mark.parametrize("seed", range(3))
def test_curves_give_back_their_patients(seed, rebuilds):
    patients = trial(300, seed)
    curves, numbers = digitise(patients)
    net = rebuilds(Network.from_km(curves, numbers))
    np.testing.assert_allclose(hazards(net), hazards(Network.from_ipd(patients)), rtol=0.03)
    in_days = [table.assign(time=table.time * 30.4375)[::-1] for table in (curves, numbers)]
    other = Network.from_km(in_days[0].assign(survival=curves.survival * 100), in_days[1])
    np.testing.assert_allclose(other.rows[["events", "trials"]], net.rows[["events", "trials"]])


def test_total_events_settle_the_censoring_where_numbers_at_risk_are_few():
    patients = trial(300)
    curves, numbers = digitise(patients)
    totals = patients.groupby("treatment").event.sum()
    start = numbers[numbers.time == 0].assign(total_events=lambda table: table.treatment.map(totals))
    found = Network.from_km(curves, start).rows.groupby("treatment").events.sum()
    np.testing.assert_allclose(found, totals, atol=1)


def test_more_than_noise_is_refused(refusal):
    curves, numbers = digitise(trial(100))
    for bad_curves, bad_numbers, cause in [
        (curves.assign(survival=1 - curves.survival), numbers, "rises"),
        (curves.assign(survival=curves.survival.mask(curves.index == 5, 0.2)), numbers, "row 5"),
        (curves.assign(time=curves.time / 12), numbers, "one unit of time"),
        (curves.assign(time=curves.time * 30), numbers, "one unit of time"),
        (curves, numbers[numbers.time > 0], "start at time 0"),
        (curves, numbers.replace({"A": "B"}), "no numbers at risk"),
        (curves, numbers.assign(at_risk=numbers.at_risk.mask(numbers.index == 2, 99)), "row 2"),
    ]:
        assert cause in refusal(bad_curves, bad_numbers, call=Network.from_km)


def test_bonner_gives_the_published_hazard_ratio(shared_data):
    files = [shared_data / f"survival_bonner_{name}.csv" for name in ("km", "at_risk")]
    net = Network.from_km(*files, reference="Radiotherapy")
    control, cetuximab = hazards(net)
    assert cetuximab / control == pytest.approx(0.68, abs=0.03)
    assert "1 negative time, 7 upward steps" in " ".join(net.notes)
