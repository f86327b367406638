"""Terms that give treatments their effects, and which of them may stand together."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Literal, cast

from mbnma.curves import DOSE_CURVES, Parameter
from mbnma.errors import listed, suggest
from mbnma.formula.arguments import after_role, apply, check_keywords, literal, no_arguments
from mbnma.formula.spec import Effect, Pooling
from mbnma.formula.tree import Call, Fault, Items, Name, Node, Number, Text, name_of

POOLINGS = ("agent", "shared", "class", "exchangeable")


def read_effect(node: Node) -> Effect:
    """Read `ume()`, `treatment`, `agent` or a dose curve."""
    name = name_of(node)
    if name == "ume":
        no_arguments(node)
        return Effect("ume", node.span)
    if name in DOSE_CURVES:
        return _dose_effect(after_role(node, "agent"))
    call = node if isinstance(node, Call) else Call(node.span, name)
    if call.positional:
        raise Fault(call.positional[0].span, f'{name} takes only keywords, as in {name}(effect="class").')
    check_keywords(call, ("effect", "only"))
    given = {keyword.key.name: keyword.value for keyword in call.keywords}
    choices = ("treatment", *POOLINGS) if name == "treatment" else POOLINGS
    pooling = (("effect", _pooling(given.get("effect"), Parameter("effect"), choices)),)
    kind: Literal["treatment", "agent"] = "treatment" if name == "treatment" else "agent"
    return Effect(kind, call.span, pooling, only=_labels(given.get("only")))


def _dose_effect(call: Call) -> Effect:
    family = DOSE_CURVES[call.name]
    known = inspect.signature(family).parameters
    given = {keyword.key.name: keyword.value for keyword in call.keywords}
    options = []
    for keyword in call.keywords:
        key = keyword.key.name
        if key == "hill" and key in known and isinstance(keyword.value, Text | Number):
            # To pool or fix the power is also to ask for one.
            options.append(replace(keyword, value=Name(keyword.value.span, "True")))
        elif key in known:
            options.append(keyword)
            del given[key]
    curve = apply(family, replace(call, keywords=tuple(options)))
    check_keywords(call, dict.fromkeys((*curve.names, *known, "only")))
    pooling = tuple((each.name, _pooling(given.get(each.name), each, POOLINGS)) for each in curve.parameters)
    return Effect("dose", call.span, pooling, curve, _labels(given.get("only")))


def _pooling(node: Node | None, coefficient: Parameter, choices: Sequence[str]) -> Pooling:
    """Read how a coefficient is pooled. The first choice is the default."""
    if node is None:
        return cast(Pooling, choices[0])
    if isinstance(node, Number):
        return fixed_value(node, coefficient)
    value = literal(node)
    if value not in choices:
        # The peers' words for one value for all, and for values about a mean.
        meant = {"common": "shared", "random": "exchangeable"}.get(str(value), value)
        raise Fault(
            node.span,
            f"{coefficient.name} must be a number or a way of pooling, not {value!r}. "
            + suggest(meant, choices),
        )
    return cast(Pooling, value)


def fixed_value(node: Number, parameter: Parameter) -> float:
    """Check a number that a parameter is held at."""
    if parameter.link == "log" and node.value <= 0:
        raise Fault(node.span, f"{parameter.name} must be above 0: give it in its own units, not as a log.")
    return node.value


def _labels(node: Node | None) -> tuple[str, ...] | None:
    if node is None:
        return None
    labels = []
    for item in node.items if isinstance(node, Items) else (node,):
        if isinstance(item, Number):
            labels.append(re.sub(r"\.0*$", "", item.written))
        elif isinstance(item, Text) and item.value.strip():
            labels.append(item.value.strip())
        else:
            raise Fault(item.span, 'Expected an agent\'s label in quotes, as in only=["A", "B"].')
    if not labels:
        raise Fault(node.span, 'only must list at least one agent, as in only=["A", "B"].')
    return tuple(dict.fromkeys(labels))


def check_effects(effects: Sequence[Effect]) -> None:
    """Refuse terms that would explain the same differences twice."""
    for first, second in combinations(effects, 2):
        if "ume" in (first.kind, second.kind):
            raise Fault(
                second.span, "ume() gives every comparison its own effect. Keep it, or the other term."
            )
        covered = first.only or second.only or ()
        if first.only and second.only:
            covered = tuple(set(first.only) & set(second.only))
            if not covered:
                continue
        free = any(("effect", "treatment") in each.pooling for each in (first, second))
        if (first.kind == "dose") != (second.kind == "dose") and not free:
            continue  # a step for taking the agent at all, and a curve on top of it
        one, other = (each.curve.name if each.curve else each.kind for each in (first, second))
        raise Fault(
            second.span,
            f"{one} and {other} both give the effects of {listed(sorted(covered)) or 'every agent'}. "
            'Keep one, or give each its own agents with only=["A", "B"].',
        )
