"""The names, dimensions and labels under which a model's values appear in PyMC and ArviZ."""

from dataclasses import dataclass

from mbnma.model.design import VINE, Design

ROW = "row"


@dataclass(frozen=True)
class Vector:
    dim: str  # empty for a scalar
    levels: tuple[str, ...]


def vectors(design: Design) -> dict[str, Vector]:
    """Return the labels of everything that `complete` gives."""
    wanted = {name: (block.dim, block.levels) for name, block in design.blocks.items()}
    wanted |= {each.name: (each.dim, each.levels) for each in design.exchangeable}
    if VINE in wanted:
        wanted["cor"] = wanted[VINE]
    for variable in design.variables:
        wanted[variable.name] = (
            variable.block.dim,
            tuple(variable.block.levels[k] for k in variable.positions),
        )

    result, taken = {}, dict[str, tuple[str, ...]]()
    for name, (dim, levels) in wanted.items():
        # A vector over only some of a dimension's levels needs a dimension of its own.
        own = dim if not dim or taken.setdefault(dim, levels) == levels else f"{name}_{dim}"
        result[name] = Vector(tree_name(own), levels)
    return result


def tree_name(name: str) -> str:
    """Replace the slashes that a covariate's name or category may have, which a DataTree reads as a path."""
    return name.replace("/", "\N{DIVISION SLASH}")


def row_labels(design: Design) -> list[str]:
    """Name each row of the network by its study, arm and time."""
    rows = design.network.rows
    labels = [f"{study}: {arm}" for study, arm in zip(rows["study"], rows["arm"], strict=True)]
    return (
        labels
        if design.curve.axis == "none"
        else [f"{a} @ {t:.12g}" for a, t in zip(labels, rows["time"], strict=True)]
    )
