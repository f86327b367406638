"""Any valid formula on a small network builds with a finite density and gradient, or is refused in our words."""

import networks
import numpy as np
import pytest
from formula_strategies import formulas
from hypothesis import HealthCheck, event, given, settings
from hypothesis import strategies as st

import mbnma
from mbnma.model.outcome import LINKS_FOR
from mbnma.sampling.pilot import pilot
from mbnma.sampling.target import Target

AXES = dict.fromkeys(["changes", "absolute", "mixed", "responders"], "time") | {"survival": "hazard"}
NORMAL = ("means", "changes", "absolute", "mixed")
QUIET = {"deadline": None, "derandomize": True, "database": None, "suppress_health_check": list(HealthCheck)}


@st.composite
def problems(draw):
    kind = draw(st.sampled_from(networks.KINDS))
    left_out = draw(
        st.sets(st.sampled_from(list(networks.STUDIES)), max_size=draw(st.sampled_from([0, 3, 11])))
    )
    agents = {
        a for study, arms in networks.STUDIES.items() if study not in left_out for a, dose in arms if dose
    }
    formula = draw(formulas(AXES.get(kind, "none"), kind in NORMAL, sorted(agents), ["age"], ["region"]))
    return (
        kind,
        sorted(left_out),
        formula,
        draw(st.integers(0, 7)),
        draw(st.sampled_from([None, None, "vague"])),
    )


def builds_or_is_refused(kind, left_out, formula, link, priors):
    data = networks.table(kind)
    try:
        network = networks.network_of(data[~data["study"].isin(left_out)], kind)
        links = LINKS_FOR[network.likelihood]
        model = mbnma.Model(formula, network, priors, links[link if link < len(links) else 0])
    except mbnma.MbnmaError as error:
        event(type(error).__name__)
        if suggested := getattr(error, "formula", None):
            mbnma.Model(suggested, network, priors, links[link if link < len(links) else 0])
        return
    event("built")
    assert formula in repr(model)
    target = Target(model.design)
    assert np.isfinite(np.hstack(target.plain.gradient(target.coordinates.start(), "log_density"))).all()
    pilot(target)
    assert np.isfinite(np.hstack(target.whitened.gradient(np.zeros(target.size), "log_density"))).all()


@settings(max_examples=100, **QUIET)
@given(problems())
def test_a_formula_builds_or_is_refused(problem):
    builds_or_is_refused(*problem)


@pytest.mark.slow
@settings(max_examples=2000, **QUIET)
@given(problems())
def test_many_formulas_build_or_are_refused(problem):
    builds_or_is_refused(*problem)
