"""What regression on baseline risk needs: a centre, and study levels whose noise does not bias the slope."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import least_squares

from mbnma.curves import namespace as numeric
from mbnma.data import Network
from mbnma.formula.spec import Side, Spec
from mbnma.model.blocks import Block, normal_block, sd_block
from mbnma.model.effects import Exchangeable
from mbnma.model.grid import Clock
from mbnma.model.likelihood import Likelihood
from mbnma.model.scales import Scale


def reference_levels(
    clock: Clock, network: Network, likelihood: Likelihood, scales: Mapping[str, Scale]
) -> dict[str, float]:
    """Fit one curve to the crude outcomes of all reference arms. For `y` this is their plain mean."""
    curve, rows = clock.curve, network.rows[network.rows["treatment"] == network.reference]
    eta = likelihood.crude()[0][rows.index]
    if curve.axis == "none":
        return {"y": float(eta.mean())}
    time = (rows["time"] + rows.get("dt", 0) / 2).to_numpy()
    arm = np.unique(rows["arm_index"], return_inverse=True)[1]
    has_intercept = network.studies["absolute"].to_numpy()[rows["study_index"]] & (curve.axis == "time")
    centre, size = np.array([(scales[name].centre, scales[name].size) for name in curve.names]).T
    features = clock.features(time)

    def residuals(z: np.ndarray) -> np.ndarray:
        theta = centre + size * z
        natural = {
            p.name: np.exp(x) if p.link == "log" else x for p, x in zip(curve.parameters, theta, strict=True)
        }
        misfit = eta - curve(numeric, features, natural)
        misfit -= has_intercept * (np.bincount(arm, misfit) / np.bincount(arm))[arm]
        return np.r_[misfit / (eta.std() or 1), z / 10]

    return dict(zip(curve.names, centre + size * least_squares(residuals, size * 0).x, strict=True))


def pooled_levels(
    spec: Spec, side: Side, network: Network, scale: Scale
) -> tuple[Block, Block, Block, Exchangeable]:
    """Give the reference arms' levels a common normal distribution, and leave other studies' levels free.

    With a flat prior on each level, sampling error in small reference arms pulls the slope towards -1 just as
    regression on the observed rates does, however many studies there are.
    """
    name, arms = side.parameter, network.arms
    studies = tuple(network.studies["study"])
    lacking = (arms["treatment"][arms["baseline"]] != network.reference).to_numpy()
    if (~lacking).sum() < 3:
        span = next(modifier.span for modifier in side.modifiers if modifier.column is None)
        raise spec.error(span, f"baseline_risk() needs at least three studies of {network.reference}.")
    groups = ["", *np.array(studies)[lacking]]
    return (
        normal_block(
            name, "study_mean", "study", scale.centre, scale.size, scale.spread, groups, dim="group"
        ),
        sd_block(name, "study_sd", scale.size),
        normal_block(name, "study_z", "noise", 0, 1, 1, studies, dim="study"),
        Exchangeable(name, "study", studies, "study", np.cumsum(lacking) * lacking, log=False),
    )
