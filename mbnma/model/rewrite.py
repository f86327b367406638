"""Write a formula out again with some of its sides changed."""

from collections.abc import Collection, Mapping

from mbnma.formula.spec import Effect, Errors, Side, Spec

RANDOM = {"correlated": "(1|arm)", "independent": "(1||arm)"}


def side_text(spec: Spec, side: Side, exchangeable: Collection[str] = ()) -> str:
    """Write a right side, with the named coefficients made exchangeable."""
    if not side.has_study_levels:
        return "shared()" if side.shared else f"fixed({side.fixed!r})"
    terms = [_effect_text(spec, effect, exchangeable) for effect in side.effects]
    terms += [spec.text[slice(*modifier.span)] for modifier in side.modifiers]
    return " + ".join([*(terms or ["0"]), *([RANDOM[side.random]] if side.random else [])])


def _effect_text(spec: Spec, effect: Effect, exchangeable: Collection[str]) -> str:
    text, own = spec.text[slice(*effect.span)], "treatment" if effect.kind == "treatment" else "agent"
    options = ", ".join(
        f'{name}="exchangeable"' for name, how in effect.pooling if name in exchangeable and how == own
    )
    if not options:
        return text
    if "hill=" in options:
        text = text.replace(", hill=True", "")
    opened = text[:-1].rstrip(", ") if text.endswith(")") else f"{text}("
    return f"{opened}{'' if opened.endswith('(') else ', '}{options})"


def errors_text(errors: Errors) -> list[str]:
    """Write the error terms."""
    per = f", per={errors.per!r}" if errors.per else ""
    argument = ("visit" if errors.lag == "visit" else f"t{per}") if errors.correlation == "ar1" else ""
    correlation = [f"{errors.correlation}({argument})"] if errors.correlation else []
    return (
        [f"residual({correlation[0]})"]
        if errors.on_residual
        else correlation + ["residual()"] * errors.residual
    )


def with_sides(spec: Spec, replaced: Mapping[str, str], errors: Errors | None = None) -> str:
    """Return the formula in which the named parameters have the given right sides."""
    sides = {side.parameter: replaced.get(side.parameter) or side_text(spec, side) for side in spec.sides}
    first = sides[spec.curve.names[0]]
    statements = [
        f"{spec.text[slice(*spec.span)]} ~ {' + '.join([first, *errors_text(errors or spec.errors)])}"
    ]
    statements += [
        f"{name} ~ {text}"
        for name, text in sides.items()
        if text != ("shared()" if name == "hill" else first)
    ]
    return "; ".join(statements)


def with_exchangeable(spec: Spec, coefficients: Collection[tuple[str, str]]) -> str:
    """Return the formula in which each (parameter, coefficient) is exchangeable."""
    names = {
        side: [term for parameter, term in coefficients if parameter == side.parameter] for side in spec.sides
    }
    return with_sides(spec, {side.parameter: side_text(spec, side, terms) for side, terms in names.items()})
