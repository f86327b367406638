"""Ask of each coefficient whether contrasts within studies can determine it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from mbnma.errors import IdentifiabilityError, MbnmaError, listed
from mbnma.formula import parse
from mbnma.model.blocks import Block, block_name
from mbnma.model.density import check_fixed_values
from mbnma.model.design import Design, build_design
from mbnma.model.jacobian import RANK_TOLERANCE, stacked, study_jacobians
from mbnma.model.rewrite import with_exchangeable, with_sides

POINTS = 3
Entry = tuple[Block, int]


@dataclass(frozen=True)
class Identification:
    """The coefficients that the data alone do not determine, and what else a reader should know."""

    prior_driven: tuple[str, ...]
    notes: tuple[str, ...]


def identify(design: Design) -> Identification:
    """Refuse a design with undetermined coefficients, unless the user has pooled them or given them priors."""
    check_fixed_values(design)
    refused, undetermined = _undetermined(design)
    if refused:
        raise _refusal(design, refused)
    prior_driven = [_label(entry) for entry in undetermined]
    contrasts = len(design.network.arms) - len(design.network.studies)
    for name in design.random:
        effects = sum(
            len(b.levels) for b in design.blocks.values() if b.parameter == name and b.kind == "effect"
        )
        if contrasts <= effects:
            prior_driven.append(block_name(name, "sd"))
    if design.curve.axis == "none" and design.spec.errors.residual and design.random:
        # With one value in each arm, the extra variance is a second random effect.
        prior_driven = list(dict.fromkeys([*prior_driven, "y.sd", "sigma"]))

    notes = []
    if (
        any(design.terms.values())
        and not design.unrelated
        and len(parts := design.network.components("treatment")) > 1
    ):
        notes.append(
            f"The treatments fall into {len(parts)} parts that no study joins, so comparisons between the parts "
            "rest on the model's dose curves or pooling, and on no direct or indirect evidence."
        )
    if prior_driven:
        notes.append(f"Prior-driven, as the data alone cannot determine them: {listed(prior_driven)}.")
    return Identification(tuple(prior_driven), tuple(notes))


def _undetermined(design: Design) -> tuple[list[Entry], list[Entry]]:
    """Return the undetermined coefficients: given those that are pooled or have their own priors; and in all."""
    # An exchangeable coefficient is free to vary by level through its z, which makes its mean redundant here.
    varying = [each.name for each in design.exchangeable if each.term != "study"]
    names = [
        name
        for name, b in design.blocks.items()
        if b.kind == "effect" and name.removesuffix("_mean") not in varying
    ]
    names += [f"{name}_z" for name in varying]
    entries = [(design.blocks[name], k) for name in names for k in range(len(design.blocks[name].levels))]
    if not entries:
        return [], []
    open_ended = np.array(
        [b.kind == "effect" and not b.pooled and b.label(k) not in design.named_in_priors for b, k in entries]
    )

    # Whoever pools all effects on a shape accepts the prior on that shape in studies too short to show it. An
    # effect that is still open must not lean on those levels, or it could be found without randomisation.
    known = {block.parameter for block, _ in entries if block.term != "shared"} - {design.curve.names[0]}
    known -= {entries[k][0].parameter for k in np.flatnonzero(open_ended) if entries[k][0].term != "omega"}

    nulls = []
    for seed in range(POINTS):
        matrix = stacked(study_jacobians(design, names, seed), len(entries))
        if not len(everything := _null_space(matrix)):
            return [], []
        if known:
            matrix = stacked(study_jacobians(design, names, seed, known), len(entries))
        nulls.append((_null_space(matrix[:, open_ended]), everything))
    refused, undetermined = (
        np.linalg.norm(min(each, key=len), axis=0) > 1e-4 for each in zip(*nulls, strict=True)
    )
    return [entries[k] for k in np.flatnonzero(open_ended)[refused]], [
        entries[k] for k in np.flatnonzero(undetermined)
    ]


def _null_space(matrix: np.ndarray) -> np.ndarray:
    _, singular, vectors = np.linalg.svd(matrix, full_matrices=False)
    return vectors[singular < RANK_TOLERANCE]


def _label(entry: Entry) -> str:
    block, index = entry
    name = block.name.removesuffix("_z") if block.kind == "noise" else block.name
    return name + block.label(index).removeprefix(block.name)


def _refusal(design: Design, refused: list[Entry]) -> IdentifiabilityError:
    lines = [f"These trials cannot determine {listed(map(_label, refused))}.", *_causes(design, refused)]
    formula, pooled = next(
        ((text, pooled) for text, pooled in _remedies(design, refused) if _works(design, text)), (None, ())
    )
    if formula:
        lines.append(f"This formula can be fitted:\n    {formula}")
    lines.append(
        f"{'Otherwise' if formula else 'To go on,'} leave out those arms, fix the coefficients, or give each a prior "
        f"of its own, with a key such as {_label(refused[-1])!r}."
    )
    return IdentifiabilityError("\n".join(lines), formula, pooled)


def _causes(design: Design, refused: list[Entry]) -> Iterator[str]:
    network = design.network
    dose_terms = {
        name for side in design.spec.sides for e in side.effects if e.curve for name in e.curve.names
    }
    by_treatment = any(block.dim == "treatment" for block, _ in refused)
    level = "treatment" if by_treatment or network.treatments["agent"].isna().all() else "agent"
    if split := len(parts := network.components(level)) > 1:
        yield f"The network falls into {len(parts)} parts that no study joins, at {level} level:"
        yield from (f"  {number}. {listed(sorted(part), 30)}" for number, part in enumerate(parts, start=1))
    doses = network.treatments[network.treatments["dose"] > 0].groupby("agent")["dose"].nunique()
    if agents := dict.fromkeys(
        b.levels[k] for b, k in refused if b.term in dose_terms and b.levels[k] in doses
    ):
        counts = listed(f"{agent} has {doses[agent]}" for agent in agents)
        yield f"An agent needs as many doses, each joined to another arm, as its curve has coefficients: {counts}."
    if design.curve.knots and not split:
        knots = listed(f"{knot:.4g}" for knot in design.curve.knots(design.clock.seen))
        yield f"A treatment needs follow-up in every piece of the curve, which breaks at {knots}. Try earlier knots."
    elif len(design.curve.parameters) > 1 and not split and not (agents and _visits_suffice(design)):
        visits = "intervals" if design.curve.axis == "hazard" else "visits after time 0"
        yield f"A treatment needs a study with as many {visits} as {design.curve.name}(t) has free parameters."
    if any(block.term == "omega" for block, _ in refused):
        yield "Only a comparison with both direct and indirect evidence can be split."
    if any(block.term not in ("effect", "omega", *dose_terms) for block, _ in refused):
        yield "An effect modifier needs studies of the same comparison, against the reference, at different values."


def _visits_suffice(design: Design) -> bool:
    return design.network.rows["arm_index"].value_counts().min() >= len(design.parameters)


def _remedies(design: Design, refused: list[Entry]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield formulas that may work, the smallest change first, with the coefficients that each pools."""
    spec, first = design.spec, design.curve.names[0]
    blocks = dict.fromkeys(block for block, _ in refused)
    later = {name for side in spec.sides for e in side.effects if e.curve for name in e.curve.names[1:]}
    dose_shape = [block for block in blocks if block.term in later]
    for shape in (dose_shape, [block for block in blocks if block in dose_shape or block.parameter != first]):
        if shape and not design.unrelated:
            yield (
                with_exchangeable(spec, {(b.parameter, b.term) for b in shape}),
                tuple(b.name for b in shape),
            )
    shared = dict.fromkeys(design.curve.names[1:], "shared()")
    yield with_sides(spec, shared), ()
    for term in ("dose_emax(agent)", "dose_loglinear(agent)", "agent"):
        right = term + " + (1|arm)" * bool(design.random)
        yield with_sides(spec, dict.fromkeys(design.curve.names, right)), ()
        yield with_sides(spec, {first: right} | shared), ()


def _works(design: Design, formula: str) -> bool:
    with suppress(MbnmaError):
        other = build_design(parse(formula), design.network, None, design.likelihood.link.name, design.split)
        check_fixed_values(other)
        return not _undetermined(other)[0]
    return False
