"""What each command does. The sampler and the plots are imported only by those that use them."""

import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

import pandas as pd

import mbnma
from mbnma.cli.arguments import Request
from mbnma.cli.messages import in_options, say
from mbnma.cli.options import COLUMNS, MODEL, OPTIONS, READING, SAMPLER, SOURCE
from mbnma.cli.output import Result, check_targets, write
from mbnma.cli.reading import is_saved, read_network
from mbnma.data import Network
from mbnma.errors import ConvergenceWarning, MbnmaError
from mbnma.formula import parse

if TYPE_CHECKING:
    from mbnma.api import Fit
    from mbnma.workflow.ladder import Ladder

# What each table can be asked, beside what a report can.
_QUESTIONS = {
    "summary": ("prob",),
    "effects": ("at", "versus", "prob"),
    "predict": ("at", "prob"),
    "league": ("at", "prob"),
    "rank": ("at", "better", "prob"),
}
_OF_REPORTS = ("at", "versus", "better", "prob", "excel", "title", "consistency", "node_split")


def run(request: Request) -> bool:
    """Carry out a request, and return whether its results can be relied on."""
    if request.command == "report":
        request = replace(request, settings={"report": Path("report.html"), **request.settings})
    check_targets(request)
    if "formula" in request.settings:
        parse(request.get("formula"))
    elif request.command == "fit":
        raise MbnmaError('Give a formula, in quotes, as in: mbnma fit trials.csv "y ~ treatment + (1|arm)".')
    if request.command == "check":
        write(_checked(request), request)
        return True

    if "report" not in request.settings:
        unused = [OPTIONS[name] for name in _OF_REPORTS if name not in _QUESTIONS.get(_table(request), ())]
        request.refuse(unused, "without --report, or a --table that uses it")
    if request.get("table") == "rank" and "better" not in request.settings:
        raise MbnmaError("Ranks need the direction of benefit: give --better lower or --better higher.")
    result = _obtained(request)
    from mbnma.report.question import fit_and_ladder

    fit, ladder = fit_and_ladder(result)
    if fit is None:
        say("No step has a rank, so there is no best model: see the notes on the steps.")
    elif ladder is None and not (fit.converged and request.get("quiet")):
        say(repr(fit.diagnostics))

    if path := request.get("save"):
        result.save(path)
        _tell(request, f"Saved {path}")
    _deliver(request, result, partial(_answer, request, fit, ladder))
    return fit is not None and fit.converged


def _deliver(request: Request, result: "Fit | Ladder", answer: Callable[[], Result]) -> None:
    """Write the table and the report. A closed pipe, or a fault in one, does not cost the other."""

    def table() -> None:
        write(answer(), request)

    def report() -> None:
        path = result.report(
            request.get("report"), progressbar=not request.get("quiet"), **_report_keywords(request)
        )
        _tell(request, f"Wrote {path}")

    failure: Exception | None = None
    for deliver in [table] * (request.command != "report") + [report] * ("report" in request.settings):
        try:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # said once already
                deliver()
        except MbnmaError as error:  # in which `time=` is no longer the column
            failure = MbnmaError(re.sub(r"\btime=(?=\d)", "--at ", str(error)).replace("time=", "--at"))
        except BrokenPipeError as error:
            failure = error
    if failure:
        raise failure


def _tell(request: Request, text: str) -> None:
    if not request.get("quiet"):
        say(text)


def _table(request: Request) -> str:
    return request.get("table", "summary" if request.command == "fit" else "ladder")


def _report_keywords(request: Request) -> dict[str, Any]:
    return {"time" if name == "at" else name: value for name, value in request.pick(*_OF_REPORTS).items()}


def _checked(request: Request) -> Result:
    network = read_network(request)
    texts = [in_options(repr(network))]
    facts: dict[str, Any] = {"likelihood": network.likelihood, "reference": network.reference}
    facts |= {name: len(getattr(network, name)) for name in ("studies", "treatments", "arms", "rows")}
    facts |= {"components": network.components(), "notes": [in_options(note) for note in network.notes]}
    if "formula" in request.settings:
        model = mbnma.Model(request.get("formula"), network, **request.pick("priors", "link"))
        texts.append(repr(model))
        facts |= {"formula": model.formula, "equations": model.equations, "priors": model.priors.to_dict()}
        facts["notes"] += model.notes
    else:
        request.refuse(MODEL, "without a formula")
    return Result("\n\n".join(texts), network.table, facts)


def _obtained(request: Request) -> "Fit | Ladder":
    """Load, fit or climb."""
    if request.command == "report" and is_saved(request):
        request.refuse([*SOURCE[1:], *COLUMNS, *READING, *MODEL, *SAMPLER], "on a saved fit or ladder")
        return mbnma.load(request.get("data"))
    network = read_network(request)
    _check_question(request, network)
    _tell(request, in_options(repr(network)))
    settings = request.pick("priors", "link", *SAMPLER) | {"progressbar": not request.get("quiet")}
    if formula := request.get("formula"):
        request.refuse([OPTIONS[name] for name in ("steps", "unit", "folder")], "beside a formula")
        _tell(request, f"Fitting {formula}")
        return mbnma.fit(formula, network, **settings)
    return mbnma.ladder(network, **request.pick("steps", "unit", "folder"), **settings)


def _check_question(request: Request, network: Network) -> None:
    from mbnma.report.question import Question

    Question(request.get("report"), **_report_keywords(request)).check(network)
    if request.get("table") == "league" and len(request.get("at", ())) > 1:
        raise MbnmaError("A league table is for one time: give one with --at.")


def _answer(request: Request, fit: "Fit | None", ladder: "Ladder | None") -> Result:
    name = _table(request)
    if ladder and (name == "ladder" or fit is None):
        facts: dict[str, Any] = {"best": ladder.best_step, "converged": fit is not None, "unit": ladder.unit}
        facts |= {"seed": ladder.seed, "notes": ladder.notes, "left_out": ladder.left_out}
        return Result(in_options(repr(ladder)), ladder.table, facts)
    assert fit is not None
    table, shown = _tables(fit, name, request)
    seed, caption = (
        ladder.seed if ladder else fit.draws.settings.seed,
        table.attrs.get("caption", ""),
    )
    lines = [
        f"{fit.model.formula}  (seed {seed})",
        *([] if fit.converged else [fill(repr(fit.diagnostics), 100)]),
        shown.to_string(index=name == "league", na_rep="", float_format="{:.4g}".format),
        *(fill(note, 100) for note in ([caption] if caption else fit.model.notes)),
    ]
    facts = {"formula": fit.model.formula, "converged": fit.converged, "diagnostics": repr(fit.diagnostics)}
    return Result(
        "\n".join(lines), table, facts | {"seed": seed, "notes": fit.model.notes, "caption": caption}
    )


def _tables(fit: "Fit", name: str, request: Request) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a table with no index of its own, and the form in which people read it."""
    from mbnma.report.question import usual_time

    asked = request.pick(*_QUESTIONS.get(name, ()))
    if name == "dic":
        table = fit.dic().to_frame().T.reset_index(drop=True)
    elif name == "summary":
        table = fit.summary(**asked).reset_index()
        return table, table.round({"ess_bulk": 0, "ess_tail": 0})
    else:
        time = asked.pop("at", None if name == "predict" else usual_time(fit.model.design))
        table = getattr(fit, name)(time, **asked)
    if name != "league":
        return table, table.dropna(axis=1, how="all")
    squares = {"lower": table.lower, "median": pd.DataFrame(table), "upper": table.upper}
    squares["extrapolated"] = table.extrapolated
    pairs = pd.DataFrame({key: square.stack() for key, square in squares.items()}).reset_index()
    pairs.attrs = table.attrs
    return pairs, table.shown()
