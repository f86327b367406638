"""Choose the likelihood for a network's outcome, and check that a formula suits it."""

import numpy as np
import pandas as pd

from mbnma.data import Network
from mbnma.errors import DataError, FormulaError, listed, suggest
from mbnma.formula.spec import Errors, Spec
from mbnma.model.covariance import Covariance
from mbnma.model.likelihood import LINKS, Binomial, Likelihood, Normal, Poisson

LINKS_FOR = {
    "normal": ("identity", "log", "smd"),
    "binomial": ("logit", "probit", "cloglog", "log"),
    "poisson": ("log",),
    "survival": ("cloglog",),
}


def make_likelihood(spec: Spec, network: Network, link: str | None) -> Likelihood:
    """Return the likelihood of a network's rows."""
    _check_curve(spec, network)
    _check_errors(spec, network)
    allowed = LINKS_FOR[network.likelihood]
    if link is not None and link not in allowed:
        raise FormulaError(f"A {network.likelihood} outcome has no link {link!r}. {suggest(link, allowed)}")
    chosen, rows = LINKS[link or allowed[0]], network.rows
    ones, zeros = np.ones(len(rows)), np.zeros(len(rows))

    if network.likelihood == "normal":
        multiplier = _pooled_sd(network) if link == "smd" else ones
        if link == "log":
            _check_ratio_of_means(network)
        return Normal(chosen, rows["y"].to_numpy(), multiplier, zeros, _covariance(spec.errors, network))
    events = rows["events"].to_numpy()
    if network.likelihood == "poisson":
        return Poisson(chosen, events, ones, np.log(rows["exposure"].to_numpy()))
    if network.likelihood == "survival":
        return Binomial(chosen, events, rows["trials"].to_numpy(), np.log(rows["dt"].to_numpy()))
    followed = link == "cloglog" and "time" in rows and not network.longitudinal
    if followed and (rows["time"] <= 0).any():
        raise DataError("Under the cloglog link `time` is the follow-up, which must be above 0.")
    return Binomial(
        chosen, events, rows["n"].to_numpy(), np.log(rows["time"].to_numpy()) if followed else zeros
    )


def lag_unit(errors: Errors, network: Network) -> float:
    """Return the time over which `ar1(t)` decays by rho: the formula's `per`, or the median gap of visits."""
    within = np.diff(network.rows["arm_index"].to_numpy()) == 0
    return errors.per or float(np.median(np.diff(network.rows["time"].to_numpy())[within]))


def _check_curve(spec: Spec, network: Network) -> None:
    axis, survival = spec.curve.axis, network.likelihood == "survival"
    if survival and axis != "hazard":
        raise spec.error(spec.span, "Survival data need a curve for the hazard, such as hazard_weibull(t).")
    if axis == "hazard" and not survival:
        raise spec.error(
            spec.span, "A hazard curve needs survival data: columns events, at_risk, time and dt."
        )
    if axis == "none" and network.longitudinal:
        raise spec.error(
            spec.span,
            "`y ~` takes one value for each arm, but this network is seen at several times. Use a time curve "
            "such as emax(t), or choose one visit with net.at(time) or net.last().",
        )
    if axis == "time" and "time" not in network.rows:
        raise spec.error(spec.span, "A time curve needs a time column. Name it with time=, or write `y ~`.")
    if axis == "time" and not (network.rows["time"] > 0).any():
        raise spec.error(spec.span, "A time curve needs visits after time 0.")
    if axis == "time" and not network.longitudinal and network.likelihood != "normal":
        raise spec.error(
            spec.span, "These counts have one time in each study, so they have no time course. Write `y ~`."
        )
    if axis == "time" and network.studies["contrast"].any():
        raise spec.error(spec.span, "Contrasts between arms cannot follow a time curve. Write `y ~`.")


def _check_errors(spec: Spec, network: Network) -> None:
    errors = spec.errors
    if (errors.correlation or errors.residual) and network.likelihood != "normal":
        raise spec.error(
            errors.span, f"Error terms belong to the normal likelihood; this one is {network.likelihood}."
        )
    if errors.residual and network.studies["contrast"].any():
        raise spec.error(
            errors.span, "residual() needs each arm's own mean, and some studies give only contrasts."
        )
    if errors.correlation and not network.rows["arm_index"].duplicated().any():
        raise spec.error(
            errors.span, "No arm has two visits, so there is no correlation to model. Remove this term."
        )
    if errors.correlation == "observed" and network.correlations is None:
        raise spec.error(
            errors.span, "observed() needs the arms' correlations: pass correlations= to Network."
        )


def _check_ratio_of_means(network: Network) -> None:
    studies, rows = network.studies, network.rows
    changes = studies["contrast"] | (network.longitudinal & ~studies["absolute"])
    if unfit := list(dict.fromkeys([*studies["study"][changes], *rows["study"][rows["y"] <= 0]])):
        raise DataError(
            "A ratio of means needs each arm's absolute mean, above 0, but these studies give changes, contrasts "
            f"or values that are not positive: {listed(unfit)}. Use the identity link, or absolute=True if it is so."
        )


def _covariance(errors: Errors, network: Network) -> Covariance:
    rows = network.rows
    # A contrast's variance is its own arm's plus the baseline arm's, which the mean function carries.
    se = np.sqrt(rows["se"].to_numpy() ** 2 - baseline_se(network)[rows["study_index"].to_numpy()] ** 2)
    lag = np.ones(len(rows))
    if errors.correlation == "ar1" and errors.lag == "time":
        lag = np.diff(rows["time"].to_numpy(), prepend=0) / lag_unit(errors, network)
    return Covariance(errors, se, rows["arm_index"].to_numpy(), lag, network.correlations)


def baseline_se(network: Network) -> np.ndarray:
    """Return the SE of the baseline arm's mean in each study of contrasts, and 0 in other studies.

    In a two-arm study any division of the contrast's variance gives the same likelihood, so it is halved.
    """
    study = network.rows["study_index"].to_numpy()
    first = np.searchsorted(study, np.arange(len(network.studies)))
    halved = network.rows["se"].to_numpy()[first] / np.sqrt(2)
    given = np.where(np.bincount(study) > 1, network.studies["baseline_se"].to_numpy(float), halved)
    return np.where(network.studies["contrast"], given, 0)


def _pooled_sd(network: Network) -> np.ndarray:
    """Return each row's study's pooled SD, at the arms' first visits."""
    rows = network.rows
    n = rows.get("n", pd.Series(np.nan, rows.index))
    sd = rows.get("sd", pd.Series(np.nan, rows.index)).fillna(rows["se"] * np.sqrt(n))
    first = pd.DataFrame({"study": rows["study_index"], "df": n - 1, "squares": (n - 1) * sd**2})
    sums = first[~rows["arm_index"].duplicated()].groupby("study").sum(skipna=False)
    pooled = np.sqrt(sums["squares"] / sums["df"]).to_numpy()
    if unfit := list(network.studies["study"][~(pooled > 0) | network.studies["contrast"]]):
        raise DataError(
            f"Standardised mean differences need every arm's mean, `n`, and `sd` or `se`; see {listed(unfit)}. "
            "Fit differences that are already standardised with the identity link."
        )
    return pooled[rows["study_index"].to_numpy()]
