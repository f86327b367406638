import networks
import pandas as pd
import pytest

import mbnma
from mbnma import IdentifiabilityError, Model


def trials(*studies, times=None):
    """Each study is written as "Placebo 0, A 10"; `times` gives each study's visits."""
    rows = [
        {"study": k, "agent": arm.split()[0], "dose": float(arm.split()[1]), "y": -1 - j - t / 9, "se": 0.2}
        | ({"time": t} if times else {})
        for k, study in enumerate(studies)
        for j, arm in enumerate(study.split(", "))
        for t in (times[k] if times else [0])
    ]
    return mbnma.Network(pd.DataFrame(rows), absolute=False)


def refusal(formula, network, **keywords):
    with pytest.raises(IdentifiabilityError) as caught:
        Model(formula, network, **keywords)
    if caught.value.formula:
        assert caught.value.formula in str(caught.value)
        Model(caught.value.formula, network)
    return caught.value


ONE_DOSE = ("Placebo 0, A 10, A 20", "Placebo 0, B 5")


def test_one_dose_cannot_give_an_emax_curve():
    error = refusal("y ~ dose_emax(agent)", trials(*ONE_DOSE))
    assert "y.max_effect[B], y.ed50[B]." in str(error)
    assert "B has 1" in str(error)
    assert error.formula == 'y ~ dose_emax(agent, ed50="exchangeable")'
    assert error.pooled == ("y.ed50",)


def test_a_blanket_prior_is_not_enough_but_a_named_one_is():
    for priors in ("vague", {"ed50": "LogNormal(0, 1)"}, {"y.ed50": "LogNormal(0, 1)"}):
        refusal("y ~ dose_emax(agent)", trials(*ONE_DOSE), priors=priors)
    model = Model("y ~ dose_emax(agent)", trials(*ONE_DOSE), {"y.ed50[B]": "LogNormal(0, 1)"})
    assert model.prior_driven == ("y.max_effect[B]", "y.ed50[B]")
    assert "Prior-driven" in repr(model)


@pytest.mark.parametrize(("pooling", "driven"), [('"shared"', False), ("5", False), ('"exchangeable"', True)])
def test_a_pooled_or_fixed_coefficient_is_allowed(pooling, driven):
    assert bool(Model(f"y ~ dose_emax(agent, ed50={pooling})", trials(*ONE_DOSE)).prior_driven) == driven


def test_one_visit_cannot_give_a_time_curve():
    network = trials("Placebo 0, A 1", "Placebo 0, B 1", times=[[2, 4, 8], [8]])
    error = refusal("emax(t) ~ treatment", network)
    assert "emax.effect[B 1], et50.effect[B 1]." in str(error)
    assert "visits" in str(error)
    assert "emax.effect[B 1]" in Model(error.formula, network).prior_driven
    assert not Model("emax(t) ~ treatment; et50 ~ shared()", network).prior_driven


def test_a_short_study_may_stay_if_the_network_determines_the_effects():
    network = trials("Placebo 0, A 1", "Placebo 0, A 1", times=[[2, 4, 8], [8]])
    assert not Model("emax(t) ~ treatment", network).prior_driven


def test_a_dose_curve_joins_a_split_network_and_the_model_says_so():
    network = trials("Placebo 0, A 10", "A 20, B 5")
    message = str(refusal("y ~ treatment", network))
    assert "2 parts" in message
    assert "2. A 20, B 5" in message
    assert "rest on the model's dose curves" in repr(Model("y ~ dose_linear(agent)", network))


def test_pooling_a_shape_does_not_let_open_effects_use_absolute_levels():
    network = trials("Placebo 0, A 1, A 2", "B 1, C 1", times=[[2, 4, 8]] * 2)
    error = refusal('emax(t) ~ 0; et50 ~ dose_emax(agent, ed50="exchangeable")', network)
    assert "et50.max_effect[B]" in str(error)


def test_a_modifier_needs_a_comparison_at_two_values():
    data = networks.table("means").query("study in ['S5', 'S6']")
    assert "effect modifier" in str(refusal("y ~ treatment + center(age)", mbnma.Network(data)))


def test_a_knot_beyond_a_treatments_follow_up_is_named():
    data = networks.table("survival").query("agent != 'C' or time < 5")
    assert "breaks at 20" in str(refusal("hazard_piecewise(t, knots=[20]) ~ agent", mbnma.Network(data)))


def test_variances_without_replication_are_prior_driven():
    assert Model("y ~ treatment + (1|arm)", trials(*ONE_DOSE)).prior_driven == ("y.sd",)
    assert Model("y ~ agent + (1|arm) + residual()", networks.network("means")).prior_driven == (
        "y.sd",
        "sigma",
    )


def test_gout_needs_a_dose_curve(shared_data):
    network = mbnma.Network(shared_data / "dose_gout.csv")
    message = str(refusal("y ~ treatment", network))
    assert "5 parts" in message
    assert "5. RDEA 100, RDEA 200, RDEA 400" in message
    assert mbnma.fit("y ~ dose_loglinear(agent) + (1|arm)", network, seed=1, progressbar=False).converged


@pytest.mark.parametrize(
    ("name", "formula", "undetermined"),
    [
        ("obesity", "bateman(t) ~ treatment", []),
        ("obesity", "emax(t) ~ dose_emax(agent) + (1|arm)", []),
        ("time_alog_pcfb", "emax(t) ~ dose_emax(agent)", []),
        ("time_osteopain", "emax(t) ~ treatment", ["Du_90", "Lu_NA"]),
        ("dose_triptans", "y ~ dose_emax(agent)", []),
        ("dose_psoriasis75", "y ~ dose_emax(agent)", ["Adalimumab", "Guselkumab"]),
        ("survival_melanoma", "hazard_fp(t, 3, 3) ~ treatment", []),
    ],
)
def test_real_networks(shared_data, name, formula, undetermined):
    network = mbnma.Network(shared_data / f"{name}.csv")
    if undetermined:
        error = refusal(formula, network)
        assert error.pooled
        formula = error.formula
    levels = {label.partition("[")[2][:-1] for label in Model(formula, network).prior_driven}
    assert sorted(levels) == undetermined
