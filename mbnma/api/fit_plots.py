"""The calls under `fit.plot`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mbnma.api.base import FitBase
from mbnma.api.model import Model
from mbnma.checks.deviance import deviance_table
from mbnma.data import Network
from mbnma.errors import IdentifiabilityError, MbnmaError, listed
from mbnma.formula import parse
from mbnma.formula.spec import Spec
from mbnma.model.design import build_design
from mbnma.model.priors import valid_keys
from mbnma.model.rewrite import side_text, with_sides
from mbnma.plots import checks, comparisons, courses, doses
from mbnma.plots.page import Plot
from mbnma.results.posterior import Posterior

NOT_CONVERGED = "Not converged: do not rely on this figure. See the fit's diagnostics."


@dataclass(frozen=True, eq=False, repr=False)
class FitPlots:
    """The plots of a fit. Each returns a matplotlib figure, whose words `relabel` changes.

    `treatments`, `versus`, `parameter`, `prob` and the `**setting` of `baseline`, `covariates` and `new_study`
    are as for `Fit.effects`. For hazards, the setting is as for `Fit.survival`.
    """

    fit: FitBase

    def curves(
        self,
        time: Any = None,
        treatments: Any = None,
        *,
        versus: Any = None,
        by: str | None = None,
        prob: float = 0.95,
        **setting: Any,
    ) -> Plot:
        """Draw each treatment's fitted time course or survival curve, with its band.

        Parameters
        ----------
        time
            Where the plot ends, by default at the longest follow-up; or all the times to draw.
        versus
            A comparator, to draw effects against it in place of outcomes. A `ume()` model draws its direct effects.
        by : {"agent", "treatment", "none"}
            What gets a panel. By default up to four curves share one.
        """
        return self._marked(courses.curves(self.fit.posterior, time, treatments, versus, by, prob, **setting))

    def dose(
        self,
        time: float | None = None,
        agents: Any = None,
        *,
        overlay: "bool | FitBase" = True,
        versus: Any = None,
        parameter: str | None = None,
        max_dose: float | None = None,
        prob: float = 0.95,
        **setting: Any,
    ) -> Plot:
        """Draw each agent's effect against its dose, with treatment-level estimates over the curve.

        Parameters
        ----------
        time
            As for `forest`, but one time.
        agents
            By default all that were given at a dose.
        overlay
            A fit of the same network with `treatment` effects. True fits that model, once, and False omits it.
        max_dose
            Where the curves end. By default at each agent's highest tried dose.
        """
        given = [overlay] if isinstance(overlay, FitBase) else []
        if given:
            self._check_overlay(given[0])
        elif not isinstance(overlay, bool):
            raise MbnmaError(
                f"overlay must be a fit with `treatment` effects, True or False, not {overlay!r:.60}."
            )

        def estimates() -> tuple[Posterior | None, str]:
            other = given[0] if given else self._by_treatment if overlay else ""
            if isinstance(other, str):
                return None, other
            given[:] = [other]
            whole = len(other.network.treatments) == len(self.fit.network.treatments)
            part = "" if whole else f", for the treatments that trials join to {other.network.reference}"
            return (
                other.posterior,
                f"Points are the treatment-level estimates of {other.model.formula}{part}.",
            )

        figure = doses.dose(
            self.fit.posterior, time, agents, versus, parameter, max_dose, estimates, prob, **setting
        )
        return self._marked(figure, *given)

    def surface(
        self,
        time: Any = None,
        agents: Any = None,
        *,
        versus: Any = None,
        max_dose: float | None = None,
        **setting: Any,
    ) -> Plot:
        """Draw each agent's median effect over dose and time. `time` is as for `curves`, the rest as for `dose`."""
        return self._marked(doses.surface(self.fit.posterior, time, agents, versus, max_dose, **setting))

    def forest(
        self,
        time: Any = None,
        versus: Any = None,
        *,
        treatments: Any = None,
        parameter: str | None = None,
        sort: bool = False,
        prob: float = 0.95,
        **setting: Any,
    ) -> Plot:
        """Draw the table of `Fit.effects`, with ratios on a log axis.

        Parameters
        ----------
        time
            One time, or several for a panel each. Where one is needed the default, which the title states, is the
            treatments' median follow-up or, for hazards, the median end of an interval.
        sort
            Whether to order the treatments by their effects.
        """
        return self._marked(
            comparisons.forest(self.fit.posterior, time, treatments, versus, parameter, sort, prob, **setting)
        )

    def ranks(
        self,
        time: float | None = None,
        better: str | None = None,
        *,
        cumulative: bool = False,
        kind: str | None = None,
        **options: Any,
    ) -> Plot:
        """Draw each treatment's rank probabilities and SUCRA.

        Parameters
        ----------
        time
            As for `forest`, but one time.
        better : {"lower", "higher"}
            The direction of benefit. It is required.
        cumulative
            Whether to draw the probability of each rank or a better one.
        kind : {"bars", "heatmap"}
            By default bars for up to 16 treatments.
        **options
            Those of `Fit.rank`.
        """
        return self._marked(comparisons.ranks(self.fit.posterior, time, better, cumulative, kind, **options))

    def vpc(
        self,
        studies: Any = None,
        *,
        random_effects: str = "own",
        by: str | None = None,
        prob: float = 0.95,
        seed: int | None = None,
    ) -> Plot:
        """Draw each arm's observations over the interval of data simulated from the fit.

        Parameters
        ----------
        studies
            The studies to show. By default all.
        random_effects, seed
            As for `Fit.predictive`.
        by : {"arm", "study"}
            What gets a panel in a time course. By default arms, if there are at most 36.
        """
        return self._marked(checks.vpc(self.fit.posterior, studies, random_effects, by, prob, seed))

    def deviance(self, versus: FitBase | None = None) -> Plot:
        """Draw each row's residual deviance against that under another fit or, without one, against its leverage."""
        if versus is not None and not isinstance(versus, FitBase):
            raise MbnmaError(f"versus must be another fit of the same network here, not {versus!r:.60}.")
        own = deviance_table(self.fit.posterior)
        if versus is None:
            return self._marked(checks.leverage(own))
        formulas = self.fit.model.formula, versus.model.formula
        return self._marked(checks.deviances(own, deviance_table(versus.posterior), formulas), versus)

    def survival(self, time: Any = None, studies: Any = None, *, prob: float = 0.95, **setting: Any) -> Plot:
        """Draw fitted survival over the Kaplan-Meier estimates, in a panel for each study.

        Parameters
        ----------
        time
            Where the panels end. By default at each study's own follow-up.
        studies
            The studies to show. By default all.
        """
        return self._marked(checks.survival(self.fit.posterior, time, studies, prob, **setting))

    def hazard(
        self,
        time: Any = None,
        treatments: Any = None,
        *,
        by: str | None = None,
        prob: float = 0.95,
        **setting: Any,
    ) -> Plot:
        """Draw each treatment's hazard over time, on a log axis. The arguments are as for `curves`."""
        return self._marked(courses.hazard(self.fit.posterior, time, treatments, by, prob, **setting))

    def hazard_ratio(
        self,
        time: Any = None,
        versus: Any = None,
        *,
        treatments: Any = None,
        by: str | None = None,
        prob: float = 0.95,
        **setting: Any,
    ) -> Plot:
        """Draw hazard ratios over time against `versus`, by default the reference. The rest is as for `curves`."""
        return self._marked(
            courses.hazard_ratio(self.fit.posterior, time, treatments, versus, by, prob, **setting)
        )

    def __repr__(self) -> str:
        names = (f"{name}()" for name in vars(FitPlots) if not name.startswith("_"))
        return f"Plots of a fit: {listed(names)}."

    def _marked(self, figure: Plot, *others: FitBase) -> Plot:
        if not self.fit.converged:
            return figure.relabel(warning=NOT_CONVERGED)
        if failed := [other.model.formula for other in others if not other.converged]:
            return figure.relabel(
                warning=f"Not converged: do not rely on what is drawn from {listed(failed)}."
            )
        return figure

    def _check_overlay(self, other: FitBase) -> None:
        own, design = self.fit.model.design, other.model.design
        if {effect.kind for side in design.spec.sides for effect in side.effects} != {"treatment"}:
            raise MbnmaError(f"overlay needs a fit with `treatment` effects, not {other.model.formula}.")
        same = design.network.treatments["treatment"].isin(own.network.treatments["treatment"]).all()
        kinds = {(each.network.likelihood, each.likelihood.link.name) for each in (own, design)}
        if not same or len(kinds) > 1:
            raise MbnmaError("overlay needs a fit of the same treatments, outcome and link.")

    @cached_property
    def _by_treatment(self) -> FitBase | str:
        """The same model with `treatment` for its dose curves, or a sentence on why the trials cannot fit that."""
        spec = self.fit.model.design.spec
        sides = {
            side.parameter: f"treatment + {side_text(spec, replace(side, effects=()))}".replace("+ 0 +", "+")
            for side in spec.sides
            if side.effects
        }
        formula = with_sides(spec, {name: text.removesuffix(" + 0") for name, text in sides.items()})
        network = _joined_part(self.fit.network, spec)
        try:
            model = self._model(formula, network)
        except IdentifiabilityError as error:
            if not (error.pooled and error.formula):
                return "No treatment-level estimates are shown, as the trials cannot determine them all."
            model = self._model(error.formula, network)
        return model.fit(seed=self.fit.draws.settings.seed, progressbar=False)

    def _model(self, formula: str, network: Network) -> Model:
        own = self.fit.model
        priors = own.given_priors
        if isinstance(priors, Mapping):
            known = valid_keys(build_design(parse(formula), network, link=own.link).blocks.values())
            priors = {name: priors[name] for name in priors.keys() & known}
        return Model(formula, network, priors, own.link)


def _joined_part(network: Network, spec: Spec) -> Network:
    """Return the reference's component, unless effects would then be for another baseline or other covariates."""
    first, *others = network.components()
    if not others or spec.curve.axis != "none" or any(side.modifiers for side in spec.sides):
        return network
    return Network(network.table[network.table["treatment"].isin(first)], **network.settings)
