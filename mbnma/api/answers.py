"""Effects, predictions and ranks."""

from collections.abc import Mapping
from typing import Any

from mbnma.api.base import FitBase
from mbnma.errors import MbnmaError
from mbnma.results.effects import effect_draws
from mbnma.results.export import draws_table
from mbnma.results.league import League, league
from mbnma.results.predict import prediction_draws
from mbnma.results.ranks import rank_probabilities, rank_table, ranked_draws
from mbnma.results.table import Table
from mbnma.results.targets import dose_draws, half_life_draws, time_to_effect_draws


class Answers(FitBase):
    def effects(
        self,
        time: Any = None,
        versus: Any = None,
        *,
        treatments: Any = None,
        parameter: str | None = None,
        baseline: Any = None,
        covariates: Mapping[str, object] | None = None,
        new_study: bool = False,
        prob: float = 0.95,
    ) -> Table:
        """Return each treatment's effect against a comparator, on the link scale.

        Parameters
        ----------
        time
            One time or several. A time curve, or hazards that are not proportional, need this or `parameter`.
        versus
            The comparator, as a label or (agent, dose). By default the reference.
        treatments
            Labels, and (agent, dose) pairs with one dose or several, tried or not. By default all but `versus`.
        parameter
            A curve parameter to compare in place of the outcome.
        baseline
            A study, several to average over, or the reference's curve parameters in their own units, such as
            ``{"emax": -2, "et50": 8}``. For `y`, ``{"outcome": 0.2}`` is on the outcome's scale. A value may be
            an array of draws. By default, the average over the studies that hold the reference.
        covariates
            Values of effect modifiers. By default those of the named baseline studies, else the average study's.
        new_study
            Whether to add the variation of effects between studies, for a predictive interval.
        prob
            The probability within the equal-tailed interval.

        Returns
        -------
        DataFrame
            `treatment`, `versus`, `time`, `mean`, `sd`, `lower`, `median`, `upper` and `extrapolated`. Where
            the effect is the log of a ratio, also `ratio`, `ratio_lower` and `ratio_upper`. A `ume()` model
            gives only its direct comparisons.

        Examples
        --------
        >>> fit.effects(time=52, versus="Placebo")
        >>> fit.effects(parameter="emax", treatments=[("Sema", 2.0)])
        """
        setting = {"baseline": baseline, "covariates": covariates, "new_study": new_study}
        return effect_draws(self.posterior, time, treatments, versus, parameter, **setting).table(prob)

    def effect_draws(
        self, time: Any = None, versus: Any = None, *, draws: int | None = None, **options: Any
    ) -> Table:
        """Return the joint draws behind `effects`: a row for each draw and treatment, a column for each time.

        Parameters
        ----------
        draws
            How many draws to keep, evenly spaced. By default all.
        time, versus, **options
            As for `effects`. An effect that does not depend on time is in the column "all times".
        """
        return draws_table(effect_draws(self.posterior, time, versus=versus, **options), draws)

    def predict(
        self,
        time: Any = None,
        treatments: Any = None,
        baseline: Any = None,
        new_study: bool = False,
        *,
        prob: float = 0.95,
        **setting: Any,
    ) -> Table:
        """Return the expected outcome: a mean, a probability, a rate or the probability of survival.

        Parameters
        ----------
        time
            One time or several. By default up to 12 of the trials' own.
        treatments, baseline, prob
            As for `effects`. The default is every treatment.
        new_study
            Whether to add the variation of effects between studies. The baseline stays the chosen one.
        **setting
            `covariates` as for `effects`, and for hazards the options of `survival`.

        Returns
        -------
        DataFrame
            `treatment`, `time`, `mean`, `sd`, `lower`, `median`, `upper` and `extrapolated`.
        """
        setting |= {"baseline": baseline, "new_study": new_study}
        return prediction_draws(self.posterior, time, treatments, **setting).table(prob)

    def league(
        self,
        time: float | None = None,
        *,
        treatments: Any = None,
        parameter: str | None = None,
        ratio: bool | None = None,
        prob: float = 0.95,
        **setting: Any,
    ) -> League:
        """Return the effect of each row's treatment against each column's.

        Parameters
        ----------
        time, treatments, parameter, prob
            As for `effects`, with one time.
        ratio
            Whether to give ratios or their logs, where effects are logs of ratios. By default ratios.
        **setting
            `baseline`, `covariates` and `new_study`, as for `effects`.

        Returns
        -------
        DataFrame
            A square of medians, which prints with their intervals. `.lower` and `.upper` hold those as
            numbers, and `.shown()` gives the printed cells.
        """
        return league(self.posterior, time, treatments, parameter, ratio, prob, **setting)

    def rank(
        self, time: Any = None, better: str | None = None, *, prob: float = 0.95, **options: Any
    ) -> Table:
        """Rank the treatments in each draw, and summarise the ranks, best first.

        Parameters
        ----------
        time
            One time or several. For an area, its end, by default the longest follow-up.
        better : {"lower", "higher"}
            The direction of benefit in what is ranked. It is required.
        prob
            The probability within the interval of ranks.
        **options
            `by` is "effect" (the default) or "auc", the area under the curve; for hazards also "survival",
            "restricted_mean" or "median". `treatments`, `parameter`, `baseline`, `covariates` and
            `new_study` are as for `effects`.

        Returns
        -------
        DataFrame
            `treatment`, `time`, `mean_rank`, the rank's `lower`, `median` and `upper`, `sucra`, `p_best` and
            `extrapolated`.

        References
        ----------
        Salanti, Ades and Ioannidis (2011), Journal of Clinical Epidemiology 64:163.
        """
        return rank_table(ranked_draws(self.posterior, time, better, **options), prob)

    def rank_probabilities(
        self, time: Any = None, better: str | None = None, *, cumulative: bool = False, **options: Any
    ) -> Table:
        """Return the probability of each rank (columns) for each treatment (rows).

        With `cumulative`, it is the probability of that rank or a better one. The rest is as for `rank`.
        """
        return rank_probabilities(ranked_draws(self.posterior, time, better, **options), cumulative)

    def half_life(self, treatments: Any = None, *, prob: float = 0.95, **setting: Any) -> Table:
        """Return the half-lives of each treatment's own curve: `et50`, or log(2) over each rate.

        The arguments, with `baseline`, `covariates` and `new_study`, are as for `effects`.
        """
        return half_life_draws(self.posterior, treatments, **setting).table(prob)

    def time_to_effect(
        self,
        share: Any = 0.9,
        *,
        treatments: Any = None,
        versus: Any = None,
        within: float | None = None,
        prob: float = 0.95,
        **setting: Any,
    ) -> Table:
        """Return the time at which the effect against a comparator first reaches a share of its full size.

        Parameters
        ----------
        share
            One share or several, between 0 and 1.
        within
            The full effect is the largest up to this time. By default it is the plateau or peak of a curve with
            a rate or `et50`, and for other curves the largest within the longest follow-up.
        treatments, versus, prob, **setting
            As for `effects`.
        """
        return time_to_effect_draws(self.posterior, share, treatments, versus, within, **setting).table(prob)

    def dose_for(
        self,
        target: float | None = None,
        *,
        match: Any = None,
        time: Any = None,
        agents: Any = None,
        versus: Any = None,
        parameter: str | None = None,
        max_dose: float | None = None,
        prob: float = 0.95,
        **setting: Any,
    ) -> Table:
        """Return each agent's lowest dose that reaches a target effect, or matches a comparator.

        Parameters
        ----------
        target
            The effect against `versus`, on the link scale: log(2) for an odds ratio of 2.
        match
            In place of those, the treatment or (agent, dose) to equal.
        agents
            By default all that have a dose curve.
        max_dose
            The end of the search. By default 10 times each agent's highest tried dose.
        time, versus, parameter, prob, **setting
            As for `effects`.

        Returns
        -------
        DataFrame
            The dose's summary, in which draws that do not get there count as infinite. `never` is their share,
            and `beyond` is the share that need more than the highest tried dose.
        """
        if (target is None) == (match is None) or (match is not None and versus is not None):
            raise MbnmaError(
                "Give either target=, an effect against versus=, or match=, a treatment to equal."
            )
        goal, comparator = (0.0, match) if target is None else (target, versus)
        return dose_draws(
            self.posterior, goal, time, agents, comparator, parameter, max_dose, **setting
        ).table(prob)
