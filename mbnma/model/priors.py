"""Choose each coefficient's prior from the defaults and the user's keys."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mbnma.errors import PriorError, suggest
from mbnma.model.blocks import Block, Variable
from mbnma.model.distributions import Prior, read_prior

Priors = Mapping[str, str] | str | None


def keys_for(block: Block, index: int) -> list[str]:
    """Return the keys that would set one entry's prior, the most specific first."""
    if block.kind == "noise":
        return []
    if block.kind == "cor":
        return [f"{block.levels[0].split(', ')[0]}.cor", "cor"] if len(block.levels) == 1 else ["cor"]
    # The mean of an exchangeable coefficient also answers to the coefficient's own name.
    terms = dict.fromkeys([block.term, block.term.removesuffix("_mean")])
    names = [f"{block.parameter}.{term}" for term in terms if block.parameter] + list(terms)
    level = block.levels[index]
    return [f"{name}[{level}]" for name in names if level] + names


def valid_keys(blocks: Iterable[Block]) -> list[str]:
    keys = (key for block in blocks for index in range(len(block.levels)) for key in keys_for(block, index))
    return sorted(dict.fromkeys(keys), key=lambda key: ("[" in key, "." in key))


def choose_priors(blocks: Sequence[Block], priors: Priors) -> tuple[tuple[Variable, ...], frozenset[str]]:
    """Return the model's random variables, and the labels of the coefficients that a key names singly."""
    if not (priors is None or isinstance(priors, Mapping) or (isinstance(priors, str) and priors == "vague")):
        raise PriorError(
            f'priors must be "vague" or a dict such as {{"sd": "HalfNormal(1)"}}, not {priors!r:.80}.'
        )
    given = (
        {key: read_prior(key, text) for key, text in priors.items()} if isinstance(priors, Mapping) else {}
    )
    if given and (unknown := set(given) - set(valid := valid_keys(blocks))):
        first = min(unknown, key=str)
        raise PriorError(f"The prior key {first!r} matches nothing in this model. {suggest(first, valid)}")

    variables, named = [], set()
    for block in blocks:
        chosen = (
            [_vague(block) or prior for prior in block.priors] if priors == "vague" else list(block.priors)
        )
        for index in range(len(chosen) if given else 0):
            if key := next((key for key in keys_for(block, index) if key in given), None):
                chosen[index] = _fitted(key, given[key], block)
                if key.endswith("]") or (key == block.name and block.levels == ("",)):
                    named.add(block.label(index))
        variables += _variables(block, _vine(chosen[0], len(chosen)) if block.kind == "cor" else chosen)
    return tuple(variables), frozenset(named)


def _vague(block: Block) -> Prior | None:
    if block.kind in ("effect", "study"):
        return Prior("LogNormal" if block.log else "Normal", (0, 100))
    return {"sd": Prior("HalfNormal", (5,)), "cor": Prior("LKJ", (1,))}.get(block.kind)


def _fitted(key: str, prior: Prior, block: Block) -> Prior:
    """Check that a prior suits a coefficient's range."""
    if (prior.family == "LKJ") != (block.kind == "cor"):
        raise PriorError(
            f"The prior for {key!r} is {prior}, but LKJ(eta) is the prior for 'cor', and for it alone."
        )
    if block.kind == "cor":
        return prior
    low, high = max(prior.support[0], block.domain[0]), min(prior.support[1], block.domain[1])
    if (low, high) == prior.support:
        return prior
    if low < high and prior.family in ("Uniform", "TruncatedNormal"):
        return Prior(prior.family, (*prior.arguments[:-2], low, high))
    examples = "Uniform, Beta" if block.kind == "rho" else "HalfNormal, LogNormal"
    raise PriorError(
        f"The prior for {key!r}, {prior}, allows values that {block.name} cannot take: it is in its own units, "
        f"between {block.domain[0]:.3g} and {block.domain[1]:.3g}. Use {examples} or TruncatedNormal."
    )


def _vine(lkj: Prior, n_pairs: int) -> list[Prior]:
    """LKJ as independent betas on the partial correlations of a C-vine (Lewandowski, Kurowicka and Joe 2009)."""
    size = round(0.5 + np.sqrt(0.25 + 2 * n_pairs))
    shapes = lkj.arguments[0] + (size - 2 - np.triu_indices(size, 1)[0]) / 2
    return [Prior("Beta", (shape, shape)) for shape in shapes]


def _variables(block: Block, priors: Sequence[Prior]) -> list[Variable]:
    groups: dict[tuple[object, ...], list[int]] = {}
    for index, prior in enumerate(priors):
        groups.setdefault((prior.family, prior.support), []).append(index)
    return [
        Variable(
            block.name if len(groups) == 1 else f"{block.name}_part{number}",
            block,
            np.array(positions),
            tuple(priors[index] for index in positions),
        )
        for number, positions in enumerate(groups.values(), start=1)
    ]
