"""Gather a report's sections, and write it."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mbnma.api import Fit
from mbnma.errors import ConvergenceWarning, MbnmaError, listed, suggest
from mbnma.progress import progress
from mbnma.report import answers, sections
from mbnma.report.methods import methods
from mbnma.report.page import page
from mbnma.report.parts import Part, Section, Sheet, Text, omitted
from mbnma.report.question import Question, fit_and_ladder
from mbnma.results.export import write_tables
from mbnma.results.storage_file import Location, as_path, replacing

if TYPE_CHECKING:
    from mbnma.workflow.ladder import Ladder

_CHECKS = {sections.MODELS: "comparison with unrelated mean effects", sections.SPLITS: "node-splitting"}


def write_report(result: "Fit | Ladder", path: Location, options: dict[str, Any]) -> Path:
    """Write the report of a fit, or of a ladder and its best fit. See `Fit.report`."""
    known = [field.name for field in fields(Question)]
    if unknown := [name for name in options if name not in known]:
        raise MbnmaError(f"report has no option {unknown[0]!r}. {suggest(unknown[0], known)}")
    question = Question(target := as_path(path), **options)
    question.check(result.network)
    fit, ladder = fit_and_ladder(result)
    if fit:
        _ = fit.posterior  # warns once, where the sections would warn for each answer
    with (
        replacing(target) as temporary,
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        body = _sections(fit, ladder, question)
        title = str(question.title or "Network meta-analysis")
        text = page(title, list(_opening(fit, ladder, body)), body)
        temporary.write_text(text, encoding="utf-8", errors="replace")
        if question.excel is not None:
            sheets = (part for section in body for part in section.parts if isinstance(part, Sheet))
            write_tables({sheet.title: sheet.table for sheet in sheets}, question.excel)
    return target


def _sections(fit: Fit | None, ladder: "Ladder | None", question: Question) -> list[Section]:
    some = fit or next(iter(ladder.fits.values() if ladder else ()))

    def of_fit(make: Callable[..., Iterable[Part]], *more: Any) -> list[Part]:
        return list(make(fit, *more)) if fit else [omitted("This is", "No step of the ladder has a rank.")]

    effects = of_fit(answers.effect_parts, question)  # first, as it refuses a question that has no answer
    consistency = of_fit(sections.consistency_parts, question)
    checks = [_CHECKS[part.title] for part in consistency if isinstance(part, Sheet) and _is_test(part)]
    makers: dict[str, Callable[[], Iterable[Part]]] = {
        "Network": lambda: sections.network_parts(some.network),
        "Model": lambda: of_fit(sections.model_parts),
        "Priors": lambda: of_fit(sections.prior_parts),
        "Diagnostics": lambda: of_fit(sections.diagnostic_parts, question),
        "Ladder": lambda: (
            sections.ladder_parts(ladder) if ladder else [omitted("This is", "One model was fitted.")]
        ),
        "Consistency": lambda: consistency,
        "Effects": lambda: effects,
        "Ranks": lambda: of_fit(answers.rank_parts, question),
        "Plots": lambda: of_fit(answers.plot_parts, question),
        "Methods": lambda: of_fit(lambda fit: [Text(methods(fit, ladder, question.prob, checks))]),
        "Versions and seed": lambda: sections.version_parts(some, ladder),
    }
    body: list[Section] = []
    with progress(question.progressbar) as update:
        for title, make in makers.items():
            update(f"writing the report: {title}", len(body) / len(makers))
            body.append(Section(title, list(make())))
    return body


def _is_test(sheet: Sheet) -> bool:
    """Whether a check gave an answer, which the methods may then claim."""
    table = sheet.table
    if sheet.title == sections.SPLITS:
        return bool(table["converged"].any())
    ume = table[table["model"] == "ume"].iloc[0]
    return bool(ume["converged"] and table["converged"].sum() > 1 and "no test" not in ume["note"])


def _opening(fit: Fit | None, ladder: "Ladder | None", body: list[Section]) -> Iterator[Part]:
    """Say first whatever has not converged."""
    if fit is None:
        yield Text("NO BEST MODEL: no step of the ladder both converged and could be ranked.", "alarm")
    alarms = (
        part for each in body for part in each.parts if isinstance(part, Text) and part.style == "alarm"
    )
    yield from alarms
    if fit:
        yield Text(fit.model.formula, "formula")
        if fit.converged:
            yield Text(repr(fit.diagnostics))
    if ladder:
        failed = [name for name, each in ladder.fits.items() if not each.converged]
        if fit:
            yield Text(f"The results are those of the ladder's best step: {ladder.best_step}.")
        if failed:
            yield Text(f"Steps that did not converge, and so have no rank: {listed(failed, 6)}.")
