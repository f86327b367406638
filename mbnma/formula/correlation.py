"""Terms that say how the errors of an arm's visits are related."""

from collections.abc import Sequence
from dataclasses import replace

from mbnma.curves import Curve
from mbnma.curves.base import number
from mbnma.formula.arguments import after_role, apply, as_call, no_arguments
from mbnma.formula.spec import Errors
from mbnma.formula.tree import Fault, Node, is_word, name_of

ERROR_TERMS = ("ar1", "cs", "observed", "residual")


def read_errors(nodes: Sequence[Node], curve: Curve) -> Errors:
    """Join the error terms of the first statement."""
    errors = Errors()
    for node in nodes:
        if curve.axis == "hazard":
            raise Fault(node.span, f"{name_of(node)} is for normal outcomes, not for hazards. Remove it.")
        term = _residual(node) if name_of(node) == "residual" else _correlation(node)
        if term.correlation and curve.axis != "time":
            raise Fault(node.span, "A correlation between visits needs a time curve, such as emax(t).")
        if term.correlation and errors.correlation:
            raise Fault(node.span, "A model has one correlation term at most. Keep one.")
        if term.residual and errors.residual:
            raise Fault(node.span, "A model has one residual() at most. Keep one.")
        errors = replace(
            term if term.correlation or not errors.correlation else errors,
            residual=term.residual or errors.residual,
        )
    return errors


def _residual(node: Node) -> Errors:
    call = as_call(node)
    match call.positional, call.keywords:
        case (), ():
            return Errors(residual=True, span=call.span)
        case (inner,), () if name_of(inner) in ("ar1", "cs"):
            return replace(_correlation(inner), residual=True, on_residual=True, span=call.span)
    raise Fault(call.span, "Write residual(), residual(ar1(t)), residual(ar1(visit)) or residual(cs()).")


def _correlation(node: Node) -> Errors:
    if name_of(node) != "ar1":
        no_arguments(node)
        return Errors("cs" if name_of(node) == "cs" else "observed", span=node.span)
    call = as_call(node, "t")
    if not call.positional or not is_word(call.positional[0], "t", "time", "visit"):
        raise Fault(call.span, "Write ar1(t) to decay with time, or ar1(visit) to decay with each visit.")
    per = apply(_per, after_role(call, "t", "time", "visit"))
    if not is_word(call.positional[0], "visit"):
        return Errors("ar1", "time", per, span=call.span)
    if per is not None:
        raise Fault(call.span, "ar1(visit) counts visits, so it takes no per=. Did you mean ar1(t, per=...)?")
    return Errors("ar1", "visit", span=call.span)


def _per(*, per: float | None = None) -> float | None:
    return None if per is None else number("per", per, 0)
