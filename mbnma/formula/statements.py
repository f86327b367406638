"""From a formula's statements to its Spec."""

from mbnma.curves import DOSE_CURVES, RESPONSE_CURVES, Curve, Parameter
from mbnma.errors import FormulaError, suggest
from mbnma.formula.arguments import after_role, apply
from mbnma.formula.correlation import ERROR_TERMS, read_errors
from mbnma.formula.sides import no_effects, read_sides
from mbnma.formula.spec import Side, Spec, caret_error
from mbnma.formula.syntax import MOST_CHARACTERS, read
from mbnma.formula.tree import Call, Fault, Name, Node, Number, Statement, name_of


def parse(text: str) -> Spec:
    """Read a formula, without any data.

    Parameters
    ----------
    text
        Statements parted by ";" or new lines. The first names the curve, and its right side applies to every
        curve parameter that no later statement names.

    Returns
    -------
    Spec
        The curve, a right side for each of its parameters, and the error terms.

    Raises
    ------
    FormulaError
        With a caret under the mistake.

    Examples
    --------
    >>> spec = parse("emax(t) ~ treatment + (1|arm); et50 ~ shared()")
    >>> [(side.parameter, side.shared) for side in spec.sides]
    [('emax', False), ('et50', True)]
    """
    if not isinstance(text, str) or not text.strip():
        found = "an empty one" if isinstance(text, str) else f"a {type(text).__name__}"
        raise FormulaError(f'A formula is a text such as "emax(t) ~ treatment", not {found}.')
    if len(text) > MOST_CHARACTERS:
        raise FormulaError(f"A formula has at most {MOST_CHARACTERS} characters, and this has {len(text)}.")
    try:
        return _spec(text, *read(text))
    except Fault as fault:
        raise caret_error(text, fault.span, fault.message) from None


def _spec(text: str, first: Statement, *later: Statement) -> Spec:
    curve = _curve(first.left)
    sides: dict[str, Side] = {}
    for statement in later:
        named: dict[str, Parameter] = {}
        for node in statement.left:
            parameter = _parameter(node, curve)
            if parameter.name in sides or parameter.name in named:
                raise Fault(node.span, f"{parameter.name} is named twice. Give it one right side.")
            named[parameter.name] = parameter
        for node in statement.right:
            if name_of(node) in ERROR_TERMS:
                raise Fault(
                    node.span, f"{name_of(node)} is about the outcome. Move it to the first statement."
                )
        sides |= {side.parameter: side for side in read_sides(statement.right, list(named.values()))}
    if "hill" in curve.names:
        sides.setdefault("hill", Side("hill", shared=True))

    errors = read_errors([node for node in first.right if name_of(node) in ERROR_TERMS], curve)
    terms = [node for node in first.right if name_of(node) not in ERROR_TERMS]
    heirs = [parameter for parameter in curve.parameters if parameter.name not in sides]
    if terms:
        sides |= {side.parameter: side for side in read_sides(terms, heirs)}
    elif heirs:
        raise no_effects(first.right)
    return Spec(text, curve, tuple(sides[name] for name in curve.names), errors, first.left[0].span)


def _curve(left: tuple[Node, ...]) -> Curve:
    node, name = left[0], name_of(left[0])
    if len(left) > 1:
        raise Fault(left[1].span, "The first statement names one curve, as in emax(t) ~ treatment.")
    if name in DOSE_CURVES:
        raise Fault(node.span, f"{name} belongs on the right side, as in y ~ {name}(agent).")
    if name not in RESPONSE_CURVES:
        if isinstance(node, Call):
            advice = suggest(
                f"hazard_{name}" if f"hazard_{name}" in RESPONSE_CURVES else name, RESPONSE_CURVES, 40
            )
            raise Fault(node.name_span, f"There is no curve {name!r}. {advice}")
        raise Fault(
            node.span,
            "A formula opens with y, whatever the outcome's column is called, or a curve such as emax(t).",
        )
    if name == "y":
        if not isinstance(node, Name):
            raise Fault(
                node.span, "y takes no brackets. For an outcome over time, name a curve such as emax(t)."
            )
        return RESPONSE_CURVES[name]()
    call = after_role(node, "t", "time")
    for keyword in call.keywords:
        if name == "emax" and keyword.key.name == "hill" and isinstance(keyword.value, Number):
            raise Fault(
                keyword.span, f"Write hill=True, and add the statement hill ~ fixed({keyword.value.written})."
            )
    return apply(RESPONSE_CURVES[name], call)


def _parameter(node: Node, curve: Curve) -> Parameter:
    if not isinstance(node, Name):
        raise Fault(
            node.span, f"A later statement names parameters of the curve, as in {curve.names[-1]} ~ 0."
        )
    if node.name not in curve.names:
        lacks_hill = node.name == "hill" and curve.name == "emax"
        advice = "Write emax(t, hill=True) to free it." if lacks_hill else suggest(node.name, curve.names)
        raise Fault(node.span, f"{curve.name} has no parameter {node.name!r}. {advice}")
    return curve.parameters[curve.names.index(node.name)]
