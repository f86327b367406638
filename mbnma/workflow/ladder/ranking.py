"""Turn the outcomes of a ladder's steps into its table."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mbnma.api import Fit
from mbnma.checks.compare import comparison
from mbnma.errors import listed
from mbnma.model.blocks import block_name
from mbnma.model.design import Design
from mbnma.results.scores import Scores
from mbnma.workflow.ladder.running import Outcome

SCORE_COLUMNS = ["elpd", "se", "elpd_diff", "dse", "p_loo"]
# A difference in ELPD is noise within two of its standard errors, which are themselves unreliable for
# differences under about 4 (Sivula, Magnusson, Matamoros and Vehtari 2025).
NOISE_SES, NOISE_FLOOR = 2, 4
WITHIN_NOISE = "within noise of the best"


def dose_unit(design: Design, unit: str) -> str | None:
    """Return the unit whose scores judge a model's dose curve arm by arm, or None if it has no such curve."""
    if not any(effect.kind == "dose" for side in design.spec.sides for effect in side.effects):
        return None
    network = design.network
    # Where each arm has one row, holding out a visit holds out its arm.
    return "visit" if unit == "visit" and len(network.rows) == len(network.arms) else "arm"


def ranking(outcomes: Mapping[str, Outcome], unit: str) -> pd.DataFrame:
    """Compare the steps that have converged, the best first."""
    fits = _converged(outcomes)
    diagnostic = {name for name, fit in fits.items() if fit.model.design.unrelated}
    return _compared({name: fit.known_scores[unit] for name, fit in fits.items()}, diagnostic)


def within_noise(table: pd.DataFrame) -> pd.Series:
    """Mark the steps that follow the best and cannot be told from it, up to the first that can."""
    close = -table["elpd_diff"] < np.fmax(NOISE_SES * table["dse"], NOISE_FLOOR)
    return close.cummin() & (table["rank"].fillna(0) > 1).astype(bool)


def ladder_table(outcomes: Mapping[str, Outcome], unit: str) -> pd.DataFrame:
    """Return a row for each step: those with a rank, the diagnostic, those not converged, and the skipped."""
    ranked, fits = ranking(outcomes, unit), _converged(outcomes)
    others = sorted(
        (name for name in outcomes if name not in fits), key=lambda name: outcomes[name].fit is None
    )
    names = [*ranked.index, *others]
    table = ranked.reindex(names)
    steps = [outcomes[name] for name in names]
    table.insert(0, "formula", [step.formula for step in steps])
    close, scoring_notes = within_noise(table), table.pop("note").fillna("")
    if any(np.isfinite(step.dic) for step in steps):
        table["dic"] = [step.dic for step in steps]
    table["converged"], table["seconds"] = (
        [step.converged for step in steps],
        [step.seconds for step in steps],
    )
    table["note"] = [
        "; ".join(
            filter(None, [_verdict(step), WITHIN_NOISE * bool(close[name]), *step.notes, scoring_notes[name]])
        )
        for name, step in zip(names, steps, strict=True)
    ]

    by_arm = {
        name: fit.known_scores[own]
        for name, fit in fits.items()
        if (own := dose_unit(fit.model.design, unit)) and not fit.model.design.unrelated
    }
    arms = _compared(by_arm, set())
    if by_arm:
        table = table.join(arms[["elpd", "elpd_diff", "dse"]].add_prefix("arm_"))
    for name in ranked.index:
        for key in (block_name(parameter, "sd") for parameter in fits[name].model.design.random):
            table.loc[name, key] = np.median(fits[name].draws.variables[key])
    table = table.rename_axis("step").reset_index()
    table.attrs = {
        "unit": unit,
        "left_out": ranked.attrs["left_out"],
        "arms_left_out": arms.attrs["left_out"],
    }
    return table


def _converged(outcomes: Mapping[str, Outcome]) -> dict[str, Fit]:
    return {
        name: each.fit for name, each in outcomes.items() if each.fit and each.converged and not each.error
    }


def _compared(scores: Mapping[str, Scores], diagnostic: set[str]) -> pd.DataFrame:
    """Compare scores, setting aside the models that would leave no unit to compare on."""
    blind = pd.DataFrame(
        {name: each.table["prior_only"] for name, each in scores.items() if name not in diagnostic}
    )
    ranked = list(blind)
    while ranked and blind[ranked].any(axis=1).all():
        ranked.remove(blind[ranked].sum().idxmax())
    if ranked:
        return comparison(scores, scores.keys() - ranked)

    table = (
        pd.DataFrame(np.nan, list(scores), ["rank", *SCORE_COLUMNS]).astype({"rank": "Int64"}).assign(note="")
    )
    if len(blind.columns):
        table.loc[blind.columns, "note"] = "no ELPD, as nothing can be predicted from the other data"
        table.loc[blind.columns[0], "rank"] = 1
        table.loc[blind.columns[0], "note"] += "; best only as the first step"
    table.attrs["left_out"] = []
    return table.sort_values("rank", kind="stable")


def _verdict(outcome: Outcome) -> str:
    if outcome.fit is None:
        return f"skipped: {' '.join(str(outcome.error).split())}"
    if outcome.error:
        return f"unranked, as its ELPD could not be found: {outcome.error}"
    if not outcome.converged:
        found = outcome.fit.diagnostics
        ess = np.minimum(found.ess_bulk, found.ess_tail).min()
        return (
            f"not converged: R-hat up to {found.r_hat.max():.3f}, ESS down to {ess:.0f}, "
            f"{found.divergences} of {found.draws} draws divergent"
        )
    model = outcome.fit.model
    if model.design.unrelated:
        return "a check of consistency, never ranked"
    return f"prior-driven: {listed(model.prior_driven, 3)}" if model.prior_driven else ""
