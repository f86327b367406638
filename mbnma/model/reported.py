"""Which of a model's values are reported, and under what keys."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from mbnma.model.design import Design

Key = tuple[str, str, str]


def reported(
    design: Design, values: Mapping[str, np.ndarray], studies: bool = False
) -> tuple[list[Key], np.ndarray]:
    """Return the (parameter, term, level) of each summary row, and their values along the last axis."""
    keys: list[Key] = []
    names = []
    about_mean = {f"{each.name}_mean": each for each in design.exchangeable}
    for name, block in design.blocks.items():
        if block.kind == "noise" or (block.kind == "study" and not studies):
            continue
        if block.kind == "cor":
            keys += [(first, "cor", second) for first, second in combinations(design.correlated, 2)]
            names.append("cor")
            continue
        for vector in (about_mean[name], block) if name in about_mean else (block,):
            keys += [(vector.parameter, vector.term, level) for level in vector.levels]
            names.append(vector.name)
    draws = next(iter(values.values())).shape[:-1]
    return keys, np.concatenate([np.zeros((*draws, 0)), *(values[name] for name in names)], axis=-1)
