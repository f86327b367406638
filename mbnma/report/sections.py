"""The sections that describe the trials, the model and its checks."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pandas as pd

from mbnma.api import Fit
from mbnma.data import Network
from mbnma.errors import MbnmaError
from mbnma.report.parts import Equations, Markup, Notes, Part, Sheet, Text, attempt, omitted, picture
from mbnma.report.question import Question, follow_up
from mbnma.results.table import captioned

if TYPE_CHECKING:
    from mbnma.workflow.ladder import Ladder


MODELS, SPLITS = "Models of consistency", "Node-splitting"
MOST_SPLITS = 20  # direct comparisons, each of which takes a fit, that are split without being asked for


def network_parts(network: Network) -> Iterator[Part]:
    yield Markup(network._repr_html_())
    yield from picture("Direct comparisons", lambda: network.plot.network())
    arms = network.arms.groupby("study", sort=False)
    studies = pd.DataFrame({"treatments": arms["treatment"].agg("; ".join)})
    studies = studies.assign(patients=arms["n"].sum(min_count=1)).reindex(network.studies["study"])
    if "time" in network.rows:
        studies["follow-up"] = follow_up(network)
    yield Sheet("Studies", studies.reset_index(), folded=len(studies) > 20)


def model_parts(fit: Fit) -> Iterator[Part]:
    yield Text(fit.model.formula, "formula")
    yield Equations(fit.model.equations)
    yield Notes(fit.model.notes)


def prior_parts(fit: Fit) -> Iterator[Part]:
    priors = fit.model.priors.rename_axis("coefficient").reset_index()
    table = captioned(priors, "Distributions have PyMC's names, and the scale of a normal is its SD.")
    yield Sheet("Prior distributions", table, folded=len(priors) > 40)

    def sensitivity() -> Iterator[Part]:
        table = fit.sensitivity()
        names = table.attrs["prior_driven"]
        if names:
            yield Text(f"These coefficients lean on their priors, by power-scaling: {', '.join(names)}.")
        else:
            yield Text("Power-scaling finds no coefficient that leans on its prior.")
        yield Sheet("Prior sensitivity", table.reset_index(), folded=True)

    if fit.converged:
        yield from attempt("Prior sensitivity is", sensitivity)


def diagnostic_parts(fit: Fit, question: Question) -> Iterator[Part]:
    yield Text(repr(fit.diagnostics), "plain" if fit.converged else "alarm")
    summary = fit.summary(question.prob).reset_index()
    words = (
        f"Terms act on each parameter's link scale. Intervals are {100 * question.prob:g}% and equal-tailed."
    )
    yield Sheet("Coefficients", captioned(summary, words), folded=len(summary) > 40)
    words = "A model that fits has a residual deviance near the number of data points, n_data."
    yield Sheet("Fit to the data", captioned(fit.dic().to_frame().T.reset_index(drop=True), words))
    yield from picture("Residual deviance", lambda: fit.plot.deviance())
    yield from picture("Predictive check", lambda: fit.plot.vpc(prob=question.prob))


def ladder_parts(ladder: "Ladder") -> Iterator[Part]:
    table = captioned(
        ladder.table,
        f"elpd is the expected log predictive density of each {ladder.unit} when it is held out; higher is better.",
        "elpd_diff is the difference from the best, and dse its standard error.",
    )
    yield Notes(ladder.notes)
    shown = ["rank", "step", "elpd", "elpd_diff", "dse", "p_loo", "dic", "converged", "note"]
    yield Sheet("Steps", table, table.filter(shown))
    yield from picture("Differences in ELPD", lambda: ladder.plot.elpd())
    rest = table.filter(regex=r"^(step|formula)$|^arm_|\.sd$")
    words = "Between-study SDs are medians. Columns that begin with arm_ compare dose steps on whole arms."
    yield Sheet("Formulas of the steps", captioned(rest, words), folded=True)


def consistency_parts(fit: Fit, question: Question) -> list[Part]:
    """Fit the looser models and the node splits, with the fit's own priors, seed and settings."""
    from mbnma.workflow.consistency import consistency
    from mbnma.workflow.node_split import node_split

    if not fit.converged:
        return [omitted("The checks are", "The fit has not converged.")]
    model = fit.model
    arguments = model.formula, model.network, model.given_priors, model.link
    settings: dict[str, Any] = asdict(fit.draws.settings)
    settings |= {"prob": question.prob, "progressbar": question.progressbar}

    def models() -> Iterator[Part]:
        if not question.consistency:
            raise MbnmaError("They were not asked for.")
        check = consistency(*arguments, unit=None, **settings)
        table = captioned(
            check.table.dropna(axis=1, how="all").reset_index(),
            "Each row assumes more than the one above: ume has unrelated mean effects, and treatment adds "
            "consistency. A worse fit or a larger between-study SD speaks against what a row adds.",
        )
        failed = [name for name, each in check.fits.items() if not each.converged]
        if failed:
            yield Text(
                f"In the checks of consistency, these fits did not converge: {', '.join(failed)}.", "alarm"
            )
        shown = table.filter(regex=r"^(model|residual_deviance|n_data|pd|dic|converged|note)$|\.sd$")
        yield Sheet(MODELS, table, shown)
        yield Notes([f"{name}: {formula}" for name, formula in check.table["formula"].items()])

    def splits() -> Iterator[Part]:
        if not (question.consistency if question.node_split is None else question.node_split):
            raise MbnmaError("It was not asked for.")
        if question.node_split is None and (size := fit.network.graph().number_of_edges()) > MOST_SPLITS:
            raise MbnmaError(
                f"It takes up to one fit for each of {size} direct comparisons: ask for the report with "
                "node_split=True (on the command line, --node-split)."
            )
        table = captioned(
            node_split(*arguments, **settings),
            "Posterior means on the link scale, with the interval of their difference. p is twice its smaller "
            "tail, with no adjustment for the number of comparisons; a repeated row is no further test.",
        )
        if failed := int((~table["converged"]).sum()):
            yield Text(f"In node-splitting, {failed} of {len(table)} rows did not converge.", "alarm")
        tests = table[table["converged"] & ~table["repeated"]]
        yield Text(f"Node-splitting gives p below 0.05 in {(tests['p'] < 0.05).sum()} of {len(tests)} tests.")
        columns = ["parameter", "treatment", "versus", "direct", "indirect", "difference", "difference_lower"]
        shown = table.filter([*columns, "difference_upper", "p", "repeated", *["converged"] * bool(failed)])
        shown = shown.rename(columns=lambda name: name.removeprefix("difference_"))
        yield Sheet(SPLITS, table, shown, folded=len(table) > MOST_SPLITS)

    return [*attempt("The looser models are", models), *attempt("Node-splitting is", splits)]


def version_parts(fit: Fit, ladder: "Ladder | None") -> Iterator[Part]:
    settings = fit.draws.settings
    facts = {"seed": ladder.seed if ladder else settings.seed, **fit.versions}
    if not ladder:  # a ladder gives each step its own
        facts |= {name: value for name, value in asdict(settings).items() if name != "cores"}
    table = pd.DataFrame({"item": list(facts), "value": list(map(str, facts.values()))})
    yield Sheet("Software and settings", captioned(table, "These made the draws."))
