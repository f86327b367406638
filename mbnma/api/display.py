"""Show a model or a fit, in text and in a notebook."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from mbnma.model.typeset import mathml

if TYPE_CHECKING:
    from mbnma.api.base import FitBase
    from mbnma.api.model import Model

FORMATS = dict.fromkeys(["median", "lower", "upper"], "{:.4g}") | {"ess_bulk": "{:.0f}", "r_hat": "{:.3f}"}


def model_text(model: "Model") -> str:
    priors = [f"{key} ~ {prior}" for key, prior in model.priors.items()]
    sections = {"Equations": model.equations, "Priors": priors, "Notes": model.notes}
    body = [line for title, lines in sections.items() for line in (title, *(f"  {line}" for line in lines))]
    return "\n".join([f"Model: {model.formula}", *body])


def model_html(model: "Model") -> str:
    equations = "".join(
        f'<div style="margin:0.5em 1em;overflow-x:auto">{mathml(line)}</div>' for line in model.equations
    )
    return _panel("Model", model.formula, equations + model.priors.to_frame().to_html(border=0), model.notes)


def fit_text(fit: "FitBase", summary: pd.DataFrame) -> str:
    return "\n".join(
        [f"Fit: {fit.model.formula}", repr(fit.diagnostics), _rounded(summary).to_string(), *fit.model.notes]
    )


def fit_html(fit: "FitBase", summary: pd.DataFrame) -> str:
    style = "" if fit.converged else ' style="color:#d55e00;font-weight:bold"'
    body = f"<p{style}>{escape(repr(fit.diagnostics))}</p>{_rounded(summary).to_html(border=0)}"
    return _panel("Fit", fit.model.formula, body, fit.model.notes)


def _rounded(summary: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({column: summary[column].map(style.format) for column, style in FORMATS.items()})


def _panel(title: str, formula: str, body: str, notes: Iterable[str]) -> str:
    # The classes keep MathJax from reading labels as mathematics.
    items = "".join(f"<li>{escape(note)}</li>" for note in notes)
    heading = f"<b>{title}</b> <code>{escape(formula)}</code>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{body}<ul>{items}</ul></div>'
