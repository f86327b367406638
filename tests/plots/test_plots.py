"""What is drawn is what the tables say."""

import pickle
import subprocess
import sys
from io import BytesIO, StringIO

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mbnma
from mbnma import MbnmaError, datasets
from mbnma.api.base import ConvergenceWarning


def fitted(formula, network, **settings):
    network = datasets.load(network) if isinstance(network, str) else network
    return mbnma.fit(formula, network, seed=1, progressbar=False, **settings)


@pytest.fixture(scope="module")
def course():
    return fitted("emax(t) ~ dose_emax(agent); et50 ~ shared()", "weight_loss")


@pytest.fixture(scope="module")
def counts():
    return fitted("y ~ dose_emax(agent)", "migraine")


@pytest.fixture(scope="module")
def unrelated(counts):
    return fitted("y ~ ume()", counts.network)


@pytest.fixture(scope="module")
def survival():
    return fitted("hazard_weibull(t) ~ treatment", "survival")


def panel(figure, title):
    return next(axes for axes in figure.panels if axes.get_title() == title)


def line(axes, label, dashed=False):
    (found,) = (x for x in axes.lines if x.get_label() == label and x.is_dashed() == dashed)
    xy = found.get_xydata()
    return xy[np.isfinite(xy[:, 1])].T


def points(axes, marker="o"):
    return np.concatenate([x.get_xydata() for x in axes.lines if x.get_marker() == marker]).T


def intervals(axes):
    return np.array(axes.collections[0].get_segments())


def row_names(axes):
    return [text.get_text() for text in axes.get_yticklabels()]


def test_curves_are_the_predictions_and_are_dashed_past_the_follow_up(course):
    rows = course.network.rows
    name = rows["treatment"].iloc[rows["time"].argmax()]
    axes, end = course.plot.curves(100, [name], prob=0.8).panels[0], rows["time"].max()
    time, median = line(axes, name)
    table = course.predict(time, [name], prob=0.8)
    np.testing.assert_allclose(median, table["median"])
    edge = axes.collections[0].get_paths()[0].vertices
    np.testing.assert_allclose(np.unique(edge[edge[:, 0] == end, 1]), table[["lower", "upper"]].iloc[-1])
    assert list(line(axes, name, dashed=True)[0][[0, -1]]) == [end, 100]


def test_the_forest_draws_ratios_on_a_log_axis(counts):
    axes, table = counts.plot.forest().panels[0], counts.effects()
    assert axes.get_xscale() == "log"
    assert row_names(axes) == list(table["treatment"])
    np.testing.assert_allclose(points(axes, "s")[0], table["ratio"])
    np.testing.assert_allclose(intervals(axes)[..., 0], table[["ratio_lower", "ratio_upper"]])


def test_the_forest_states_its_default_time_and_keeps_rows_matched_across_times(course):
    figure = course.plot.forest()
    time = float(figure.words["title"].split()[-1])
    np.testing.assert_allclose(intervals(figure.panels[0])[..., 0], course.effects(time)[["lower", "upper"]])
    first = course.plot.forest([4, 26], sort=True).panels[0]
    table = course.effects(4).set_index("treatment").loc[row_names(first)]
    np.testing.assert_allclose(intervals(first)[..., 0], table[["lower", "upper"]])


def test_dose_curves_are_the_effects_under_treatment_level_estimates(counts):
    axes = panel(counts.plot.dose(max_dose=400), "Kesogepant")
    dose, ratio = line(axes, "Kesogepant")
    np.testing.assert_allclose(ratio, counts.effects(treatments=[("Kesogepant", dose)])["ratio"])
    assert dose[-1] == pytest.approx(200)
    assert line(axes, "Kesogepant", dashed=True)[0][-1] == pytest.approx(400)
    separate = fitted("y ~ treatment", counts.network)
    table = separate.effects().query("agent == 'Kesogepant'")
    np.testing.assert_allclose(points(axes), table[["dose", "ratio"]].T)
    np.testing.assert_allclose(points(panel(counts.plot.dose(overlay=separate), "Kesogepant")), points(axes))
    np.testing.assert_allclose(points(panel(separate.plot.dose(), "Kesogepant")), points(axes))


def test_the_surface_spans_the_effects(course):
    figure = course.plot.surface(26, "Alvotide")
    highest = course.network.treatments.query("agent == 'Alvotide'")["dose"].max()
    filled = figure.panels[0].collections[0]
    assert filled.zmin == pytest.approx(course.effects(26, treatments=("Alvotide", highest))["median"][0])
    assert "Hatched" not in figure.words["caption"]
    assert "Hatched" in course.plot.surface(200, "Alvotide").words["caption"]


def test_ranks_follow_the_direction(counts):
    shares = counts.rank_probabilities(better="higher")
    bars = counts.plot.ranks(better="higher")
    for name in shares.index:
        np.testing.assert_allclose([bar.get_height() for bar in panel(bars, name).patches], shares.loc[name])
    axes = counts.plot.ranks(better="lower", kind="heatmap").panels[0]
    assert row_names(axes)[0] == "Placebo"
    np.testing.assert_allclose(
        axes.collections[0].get_array(), shares.loc[row_names(axes)].to_numpy()[:, ::-1]
    )


def test_the_predictive_check_has_each_arm_and_marks_what_is_outside(course, counts):
    figure, table = course.plot.vpc(by="arm"), course.predictive().table
    assert len(figure.panels) == len(course.network.arms)
    crosses = [x.get_ydata() for axes in figure.panels for x in axes.lines if x.get_marker() == "x"]
    np.testing.assert_allclose(np.concatenate(crosses), table["observed"][table["outside"]])
    drawn = np.concatenate(
        [np.array(axes.collections[1].get_segments()) for axes in counts.plot.vpc().panels]
    )
    expected = (
        counts.predictive().table[["lower", "upper"]].to_numpy() / counts.network.rows[["n"]].to_numpy()
    )
    np.testing.assert_allclose(drawn[..., 0], expected)


def test_deviances_are_paired_by_row(counts, unrelated):
    x, y = points(counts.plot.deviance(versus=unrelated).panels[0])
    np.testing.assert_allclose(x, counts.deviance()["residual_deviance"])
    np.testing.assert_allclose(y, unrelated.deviance()["residual_deviance"])
    np.testing.assert_allclose(points(counts.plot.deviance().panels[0])[1], counts.deviance()["leverage"])


def test_survival_is_each_studys_own_over_its_life_table(survival):
    axes = panel(survival.plot.survival(), "SUMMIT-2")
    time, median = line(axes, "Sorvalimab")
    np.testing.assert_allclose(median, survival.survival(time, "Sorvalimab", baseline="SUMMIT-2")["median"])
    rows = survival.network.rows.query("study == 'SUMMIT-2' and treatment == 'Chemotherapy'")
    observed = np.cumprod(1 - rows["events"] / (rows["at_risk"] - rows["censored"] / 2))
    np.testing.assert_allclose(points(axes)[1][: len(rows)], observed)
    logs = panel(survival.network.plot.log_cumulative_hazard(), "SUMMIT-2")
    np.testing.assert_allclose(logs.lines[0].get_ydata(), np.log(-np.log(observed)))


@pytest.mark.parametrize("name", ["hazard", "hazard_ratio"])
def test_hazards_are_their_tables_on_a_log_axis(survival, name):
    axes = getattr(survival.plot, name)(waning=(12, 24)).panels[0]
    time, median = line(axes, "Tevatinib")
    table = getattr(survival, name)(time, treatments="Tevatinib", waning=(12, 24))
    np.testing.assert_allclose(median, table["median"])
    assert axes.get_yscale() == "log"


def test_the_network_is_sized_by_patients_and_studies_with_components_apart():
    arms = {"study": [1, 1, 2, 2, 3, 3], "treatment": list("ABABCD"), "n": [50, 100, 50, 100, 400, 300]}
    axes = mbnma.Network(pd.DataFrame(arms).assign(events=5), reference="A").plot.network().panels[0]
    edges, nodes = axes.collections
    np.testing.assert_allclose(nodes.get_sizes() / nodes.get_sizes()[0], [1, 2, 4, 3])
    assert edges.get_linewidths()[0] == pytest.approx(2 * edges.get_linewidths()[1])
    assert nodes.get_offsets()[:2, 0].max() + 0.5 < nodes.get_offsets()[2:, 0].min()


def test_observed_counts_have_exact_intervals():
    table = pd.DataFrame({"study": 1, "treatment": ["Placebo", "A", "B"], "events": [0, 7, 20], "n": 20})
    drawn = np.array(mbnma.Network(table).plot.data().panels[0].collections[1].get_segments())[..., 0]
    np.testing.assert_allclose(drawn, [stats.binomtest(k, 20).proportion_ci() for k in (0, 7, 20)], atol=1e-9)


def test_the_ladder_draws_its_differences(counts):
    steps = ["y ~ dose_emax(agent)", "y ~ dose_linear(agent)"]
    ladder = mbnma.ladder(counts.network, steps=steps, seed=1, progressbar=False)
    axes = ladder.plot().panels[0]
    assert row_names(axes) == list(ladder.table["step"]) == row_names(ladder.plot.elpd().panels[0])
    np.testing.assert_allclose(points(axes)[0], ladder.table["elpd_diff"])


def test_plots_without_a_meaning_are_refused(course, counts, unrelated, survival):
    refusals = [
        (counts.plot.curves, "no time course"),
        (counts.plot.surface, "needs a time course"),
        (counts.plot.ranks, "better="),
        (counts.plot.survival, "survival data"),
        (course.plot.hazard_ratio, "survival data"),
        (course.network.plot.log_cumulative_hazard, "survival data"),
        (survival.plot.dose, "no doses"),
        (unrelated.plot.dose, "consistency"),
        (lambda: unrelated.plot.ranks(better="lower"), "consistency"),
        (lambda: counts.plot.deviance(versus=course), "different data"),
        (lambda: counts.plot.dose(overlay=unrelated), "`treatment` effects"),
        (lambda: course.plot.vpc("ALDER1"), "Did you mean"),
    ]
    for call, message in refusals:
        with pytest.raises(MbnmaError, match=message):
            call()


def test_a_fit_that_has_not_converged_says_so(counts):
    short = fitted("y ~ treatment", counts.network, draws=20, chains=2, rounds=1)
    for call in (
        short.plot.forest,
        lambda: counts.plot.deviance(short),
        lambda: counts.plot.dose(overlay=short),
    ):
        with pytest.warns(ConvergenceWarning):
            figure = call()
        assert any(text.get_text().startswith("Not converged") for text in figure.texts)
    assert not counts.plot.forest().words["warning"]


def test_labels_stay_text_and_nothing_global_changes():
    names = [r"$\bad{$", "_a", "<b>"]
    table = datasets.load("pain").table
    table = table.drop(columns="arm", errors="ignore").replace(
        dict(zip(["Lumoxib", "Mavoprofen", "Nerradol"], names, strict=True))
    )
    fit = fitted("emax(t) ~ treatment; et50 ~ shared()", table.assign(study=r"$\no$" + table["study"]))
    before, plot = dict(mpl.rcParams), fit.plot
    figures = [plot.curves(), plot.forest(), plot.ranks(better="lower"), plot.vpc(by="study")]
    figures += [fit.network.plot.network(), fit.network.plot.data()]
    assert dict(mpl.rcParams) == before
    for figure in figures:
        assert figure.canvas.manager is None
        file = StringIO()
        with mpl.rc_context({"svg.fonttype": "none"}):
            figure.savefig(file, format="svg")
        assert all(f">{name}" in file.getvalue() for name in (names[0], "_a", "&lt;b&gt;"))


def test_a_figure_can_be_reworded_pickled_and_shown(course):
    figure = course.plot.curves().relabel(x="Week", title="Weight " * 40)
    assert figure.panels[-1].get_xlabel() == "Week"
    drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert 0 <= drawn.x0 < drawn.x1 <= width
    assert 0 <= drawn.y0 < drawn.y1 <= height
    pickle.loads(pickle.dumps(figure)).savefig(BytesIO(), format="pdf")
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_networks_plots_load_no_sampler_and_no_pyplot():
    code = (
        "import sys, pandas, mbnma\n"
        "net = mbnma.Network(pandas.DataFrame({'study': 1, 'treatment': ['A', 'B'], 'y': 1, 'se': 1}))\n"
        "assert 'matplotlib' not in sys.modules\n"
        "net.plot.network(), net.plot.data()\n"
        "print(sorted({'pymc', 'numba', 'arviz', 'matplotlib.pyplot'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
