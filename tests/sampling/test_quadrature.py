import pickle

import numpy as np
import pandas as pd
from scipy.integrate import quad

import mbnma
from mbnma.curves import namespace
from mbnma.model.mean import fitted_structure


def test_a_plunging_hazard_is_integrated_as_finely_as_its_draws_need(tmp_path):
    start, width = np.array([0, 0.1, 0.2, 0.3]), np.array([0.1, 0.1, 0.1, 60])
    table = pd.concat(
        pd.DataFrame(
            {"study": "S", "treatment": name, "time": start, "dt": width, "at_risk": risk, "events": events}
        )
        for name, risk, events in [
            ("Placebo", [900, 700, 620, 590], [200, 80, 30, 20]),
            ("A", [900, 800, 760, 745], [100, 40, 15, 10]),
        ]
    )
    fit = mbnma.fit("hazard_gompertz(t) ~ treatment; b1 ~ 0", table, {"b1.study": "Normal(-8, 5)"}, seed=1)
    assert fit.converged and fit.draws.fineness > 1

    theta = fitted_structure(namespace, fit.model.design, fit.posterior.values)
    exact = quad(lambda t: np.exp(theta["b0"][0, -1] + theta["b1"][0, -1] * t), 0.3, 60.3, points=[1, 5])[0]
    fit.save(tmp_path / "fit.nc")
    for same in (fit, pickle.loads(pickle.dumps(fit)), mbnma.load(tmp_path / "fit.nc")):
        np.testing.assert_allclose(60 * np.exp(same.posterior.predictor()[0, -1]), exact, rtol=0.005)
