import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mbnma import DataError, Network


def test_tables_are_in_natural_order_with_the_reference_first(visits, rebuilds):
    before = visits.copy()
    net = Network(visits)
    assert list(net.studies.study) == [f"S{i}" for i in range(1, 13)]
    assert list(net.treatments.treatment) == ["Placebo", "A 10", "A 20", "B 2.5", "B 20"]
    assert list(net.treatments.treatment[net.arms.treatment_index]) == list(net.arms.treatment)
    assert list(net.arms.arm[net.rows.arm_index]) == list(net.rows.arm)
    assert list(net.arms.treatment[net.arms.baseline]) == ["Placebo"] * 11 + ["A 10"]
    assert list(net.covariates.age) == list(51.5 + net.arms.study_index)
    assert (net.likelihood, net.longitudinal) == ("normal", True)
    pd.testing.assert_frame_equal(visits, before)
    rebuilds(pickle.loads(pickle.dumps(net)))


@pytest.mark.parametrize("seed", range(3))
def test_row_order_and_index_do_not_matter(visits, counts, same, seed):
    for table in (visits, counts):
        shuffled = table.sample(frac=1, random_state=seed).set_axis([7] * len(table))
        same(Network(table), Network(shuffled))


def test_codes_strings_and_categories_agree(counts, same):
    codes = counts.assign(treatment=counts.treatment.map({"A": 1, "B": 2, "C": 10}))
    net = Network(codes, reference=2)
    assert list(net.treatments.treatment) == ["2", "1", "10"]
    for column in (
        codes.treatment.astype(float),
        codes.treatment.astype(str),
        codes.treatment.astype("Int64"),
        pd.Categorical(codes.treatment, categories=[10, 5, 2, 1]),
    ):
        same(net, Network(codes.assign(treatment=column), reference="2"))


def test_stray_spaces_and_letter_case_make_no_new_treatment(counts, same):
    messy = Network(counts.assign(treatment=["A ", "B.", "\uff21", "\xa0C", "c", " B", "C"]))
    same(Network(counts), messy)
    assert "'c' as 'C'" in " ".join(messy.notes)


def test_units_change_no_choice(visits):
    scaled = visits.assign(
        y=visits.y * 1000, se=visits.se * 1000, dose=visits.dose * 1000, time=visits.time * 7
    )
    columns = ["study_index", "treatment_index", "baseline"]
    pd.testing.assert_frame_equal(Network(visits).arms[columns], Network(scaled).arms[columns])


def test_a_tie_for_reference_is_broken_by_data_not_by_spelling():
    table = pd.DataFrame({"study": 1, "treatment": ["A", "B"], "y": [1.0, 2.0], "se": [0.5, 0.4]})
    assert Network(table).reference == "B"
    assert Network(table.assign(treatment=["B", "A"])).reference == "A"


def test_repeated_treatments_are_separate_arms(counts, visits, refusal, rebuilds):
    assert list(rebuilds(Network(counts, reference="A")).arms.arm[2:5]) == ["A", "C (1)", "C (2)"]
    twins = visits.assign(dose=visits.dose.mask(visits.study == "S12", 10), arm=visits.dose)
    assert "arm=" in refusal(twins, arm=None)
    assert list(rebuilds(Network(twins)).arms.arm[-2:]) == ["A 10 (10)", "A 10 (20)"]


def test_all_controls_are_one_treatment_outside_the_drugs_classes(rebuilds):
    table = pd.DataFrame(
        {
            "study": [1, 1, 2, 2, 3, 3],
            "agent": ["A", "A", "B", "B", "placebo", "B"],
            "dose": [0, 1, 0, 2, None, 2],
            "class": ["X", "X", "X", "X", None, "X"],
            "y": 1.0,
            "se": 0.3,
        }
    )
    treatments = rebuilds(Network(table)).treatments
    assert treatments.to_numpy().tolist() == [
        ["placebo", "placebo", 0, "placebo"],
        ["A 1", "A", 1, "X"],
        ["B 2", "B", 2, "X"],
    ]


def test_doses_without_agents_need_evidence_of_one_drug(visits, refusal):
    one = visits[visits.agent != "B"].drop(columns="agent")
    assert set(Network(one).treatments.agent) == {"Placebo", "Drug"}
    labelled = visits.assign(treatment=visits.agent + " " + visits.dose.astype(str))
    assert "agent='drug'" in refusal(labelled.rename(columns={"agent": "drug"}))


@pytest.mark.parametrize("extra", [{}, {"arm": "agent"}, {"treatment": "agent"}])
def test_a_titration_is_refused_by_name(visits, refusal, extra):
    table = visits[visits.study != "S12"]
    table = table.assign(mg=table.dose.where(table.time > 2, table.dose / 2)).drop(columns="dose")
    message = refusal(table, dose="mg", agent="agent", **extra)
    assert "titration" in message
    assert "'mg'" in message


def test_visits_without_a_time_role_do_not_pass_for_arms(visits, refusal):
    assert "time='week'" in refusal(visits.rename(columns={"time": "week"}))
    assert "time=None" in refusal(visits.drop(columns="time"))


def test_roles(counts, refusal, same, rebuilds):
    same(Network(counts), Network(counts.set_axis(["StudyID", " Treatment", "r", "N"], axis=1)))
    same(Network(counts), Network(counts.set_index(["study", "treatment"])))
    assert "'events' and 'r'" in refusal(counts.assign(r=1))
    assert "Did you mean 'treatment'" in refusal(counts, treatmnt="treatment")
    assert "Did you mean 'study'" in refusal(counts, study="stdy")
    assert "Choose from" in refusal(counts, reference="placebo")
    both = counts.assign(E=100.5)
    assert "binomial ('events', 'n') and poisson ('events', 'E')" in refusal(both)
    assert rebuilds(Network(both, exposure="E")).likelihood == "poisson"
    assert Network(both, n="n").likelihood == Network(both, exposure=None).likelihood == "binomial"
    assert list(rebuilds(Network(counts.assign(r=1), events="r")).covariates) == ["events_column"]


def test_faults_come_together_by_study_and_row(counts, refusal):
    table = counts.astype({"events": object})
    table.loc[[0, 3, 5, 6], "events"] = [41, "many", 0.5, None]
    message = refusal(table)
    for fault in ("'1', row 0: more events", "'2', row 3: events is 'many'", "row 5: events is 0.5", "row 6"):
        assert fault in message
    assert message.count("\n- ") == 4


def test_covariates(visits, rebuilds):
    table = visits.assign(
        weight=visits.time.where(visits.time < 12), site="EU", phase=visits.time.map("v{}".format)
    )
    covariates = rebuilds(Network(table)).covariates
    assert set(covariates.weight) == {3}
    assert set(covariates.site) == {"EU"}
    assert covariates.phase.isna().all()


def test_at_and_last(visits, rebuilds, refusal):
    net = Network(visits[(visits.time < 12) | ~(visits.study.eq("S1") | visits.dose.eq(2.5))])
    at = net.at(12)
    assert not rebuilds(at).longitudinal
    assert (len(at.studies), len(at.arms)) == (11, 22)
    assert "S1." in at.notes[1]
    assert "B 2.5 in S3" in at.notes[2]
    last = rebuilds(net.last())
    assert not last.longitudinal
    assert last.rows.groupby("study").time.max().loc[["S1", "S2", "S3"]].tolist() == [4, 12, 4]
    assert len(last.rows) == len(net.arms)
    assert "2, 4, 12" in refusal(5, call=net.at)


def test_graph(visits, counts):
    net = Network(visits)
    assert net.graph().edges["Placebo", "A 10"]["studies"] == ("S3",)
    assert net.graph("agent").nodes["B"] == {"arms": 6, "patients": 42 + 45 + 46 + 48 + 50 + 52}
    assert net.bridges() == [("Placebo", "B 20")]
    assert [len(loop) for loop in net.loops()] == [3, 3]
    split = Network(visits[visits.study.isin(["S1", "S12"])])
    assert split.components() == [("Placebo", "B 20"), ("A 10", "A 20")]
    assert "2 separate parts" in repr(split)
    with pytest.raises(DataError, match="no agent role"):
        Network(counts).graph("agent")


def test_labels_stay_text_in_html(counts):
    page = Network(counts.replace({"A": "<script>x</script>"}))._repr_html_()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


def test_limits(refusal):
    wide = pd.DataFrame({"study": 1, "treatment": range(101), "y": 0.0, "se": 1.0})
    assert "100 arms" in refusal(wide)
    assert "500 visits" in refusal(
        pd.DataFrame({"study": 1, "treatment": 1, "time": range(1, 502), "y": 0, "se": 1})
    )
    assert "500,000 rows" in refusal(pd.DataFrame({"study": np.zeros(500_001)}))


def test_reading_loads_no_heavy_library():
    code = (
        "import sys, mbnma; mbnma.Network; print({'pymc', 'arviz', 'numba', 'matplotlib'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


CELLS = st.sampled_from(
    [None, "", "x", "NA", "1,234", "0,5", -1, 0, 1, 2, 0.5, 1e9, np.inf, True, "Placebo", [1]]
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=250, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_damaged_tables_give_a_network_that_rebuilds_or_our_error(visits, counts, rebuilds, data):
    means = counts.rename(columns={"events": "y"}).assign(se=0.5, agent="A", **{"class": "X"})
    rates = counts.rename(columns={"n": "exposure"}).assign(time=2, arm=range(7))
    survival = visits[:12].drop(columns=["y", "se", "n"]).assign(dt=2, events=1, censored=0)
    survival["at_risk"] = 50 - survival.time
    table = data.draw(st.sampled_from([visits[:12], counts, means, rates, survival])).astype(object)
    for _ in range(data.draw(st.integers(0, 2))):
        row, column = (data.draw(st.integers(0, size - 1)) for size in table.shape)
        table.iat[row, column] = data.draw(CELLS)
    table = table.drop(columns=data.draw(st.lists(st.sampled_from(list(table)), max_size=1)))
    try:
        net = Network(table)
    except DataError:
        return
    assert net.reference in repr(rebuilds(net))
    assert np.isfinite(net.rows.select_dtypes("number").drop(columns=["sd", "n"], errors="ignore")).all(
        axis=None
    )
    assert (net.arms.groupby("study").baseline.sum() == 1).all()
