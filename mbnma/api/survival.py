"""Answers from a model of survival."""

from collections.abc import Callable
from os import PathLike
from typing import Any

from mbnma.api.base import FitBase
from mbnma.results import survival
from mbnma.results.answer import Answer
from mbnma.results.choices import one_of
from mbnma.results.export import draws_table, write_tables
from mbnma.results.table import Table

QUANTITIES: dict[str, Callable[..., Answer]] = {
    "survival": survival.survival_draws,
    "hazard": survival.hazard_draws,
    "hazard_ratio": survival.hazard_ratio_draws,
    "restricted_mean": survival.restricted_mean_draws,
    "quantile": survival.quantile_draws,
    "coefficients": survival.coefficient_draws,
    "shape_scale": survival.shape_scale_draws,
}


class Survival(FitBase):
    def survival(
        self, time: Any = None, treatments: Any = None, *, prob: float = 0.95, **setting: Any
    ) -> Table:
        """Return the probability of surviving to each time.

        Parameters
        ----------
        time
            One time or several. By default up to 12 ends of the trials' intervals.
        treatments, prob
            As for `effects`.
        **setting
            `baseline`, `covariates` and `new_study` are as for `effects`. With `waning=(start, end)`, log hazard
            ratios against the reference, or against `waning_to`, decline linearly to 0 between those times; one
            time stops them at once. `background` is a floor under every hazard: a rate for each unit of time,
            or rates by the time from which each applies, such as ``{0: 0.001, 60: 0.002}``.

        Returns
        -------
        DataFrame
            `treatment`, `time`, `mean`, `sd`, `lower`, `median`, `upper` and `extrapolated`; and `plateau`, the
            share of draws in which over 1% are still alive at 100 times the longest follow-up.
        """
        return survival.survival_draws(self.posterior, time, treatments, **setting).table(prob)

    def hazard(
        self, time: Any = None, treatments: Any = None, *, prob: float = 0.95, **setting: Any
    ) -> Table:
        """Return the hazard at each time. The arguments are those of `survival`."""
        return survival.hazard_draws(self.posterior, time, treatments, **setting).table(prob)

    def hazard_ratio(
        self,
        time: Any = None,
        versus: Any = None,
        *,
        treatments: Any = None,
        prob: float = 0.95,
        **setting: Any,
    ) -> Table:
        """Return hazard ratios against `versus`, by default the reference, as ratios rather than logs.

        Without `time`, proportional hazards give one row for each treatment, and others a row for each of up
        to 12 times. The other arguments are those of `survival`.
        """
        return survival.hazard_ratio_draws(self.posterior, time, treatments, versus, **setting).table(prob)

    def median_survival(self, treatments: Any = None, *, prob: float = 0.95, **setting: Any) -> Table:
        """Return the time by which half of the patients have had the event. See `survival_quantile`."""
        return survival.quantile_draws(self.posterior, 0.5, treatments, **setting).table(prob)

    def survival_quantile(
        self, quantile: Any, treatments: Any = None, *, prob: float = 0.95, **setting: Any
    ) -> Table:
        """Return the time by which a share of the patients, or each of several, has had the event.

        Draws that do not get there within 10 times the longest follow-up count as infinite, and `never` is their
        share. The other arguments are those of `survival`.
        """
        return survival.quantile_draws(self.posterior, quantile, treatments, **setting).table(prob)

    def restricted_mean(
        self,
        time: Any = None,
        treatments: Any = None,
        *,
        versus: Any = None,
        discount: float = 0.0,
        per: float | None = None,
        prob: float = 0.95,
        **setting: Any,
    ) -> Table:
        """Return the mean time alive up to a horizon, or its difference from a comparator's.

        Parameters
        ----------
        time
            One horizon or several. By default the longest follow-up.
        versus
            A comparator, whose restricted mean is subtracted in each draw.
        discount, per
            Time t counts for (1 + discount) ** (-t / per). For 3.5% a year on data in months, give
            ``discount=0.035, per=12``.
        treatments, prob, **setting
            As for `survival`.
        """
        return survival.restricted_mean_draws(
            self.posterior, time, treatments, versus, discount, per, **setting
        ).table(prob)

    def shape_scale(self, treatments: Any = None, *, prob: float = 0.95, **setting: Any) -> Table:
        """Return each treatment's Weibull or Gompertz shape and scale.

        Weibull has S(t) = exp(-(t / scale) ** shape), and Gompertz h(t) = scale exp(shape t). Several baseline
        studies are averaged on the log hazard. `baseline`, `covariates` and `new_study` are as for `effects`.

        References
        ----------
        Ouwens, Philips and Jansen (2010), Research Synthesis Methods 1:258.
        """
        return survival.shape_scale_draws(self.posterior, treatments, **setting).table(prob)

    def survival_draws(
        self, quantity: str = "survival", *, draws: int | None = None, **options: Any
    ) -> Table:
        """Return joint draws for an economic model: a row for each draw and treatment, a column for each time.

        Parameters
        ----------
        quantity : {"survival", "hazard", "hazard_ratio", "restricted_mean", "quantile", "coefficients", "shape_scale"}
            What to give. A draw's number means the same posterior draw in all of them.
        draws
            How many draws to keep, evenly spaced. By default all.
        **options
            Those of the quantity's own table, such as `time`, `treatments`, `baseline` and `waning`.
        """
        return draws_table(
            QUANTITIES[one_of("quantity", quantity, QUANTITIES)](self.posterior, **options), draws
        )

    def export_draws(self, path: str | PathLike[str], quantity: str = "survival", **options: Any) -> None:
        """Write the table of `survival_draws` to a .csv or .xlsx file."""
        write_tables({quantity: self.survival_draws(quantity, **options)}, path)
