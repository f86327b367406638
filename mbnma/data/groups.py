"""Array helpers for rows that fall into groups."""

import numpy as np
import pandas as pd


def group(*keys: np.ndarray) -> np.ndarray:
    """Number the distinct combinations of some columns from 0, in order of appearance."""
    codes = np.zeros(len(keys[0]), dtype=np.int64)
    for key in keys:
        inner, levels = pd.factorize(key, use_na_sentinel=False)
        codes = pd.factorize(codes * len(levels) + inner)[0]
    return codes


def firsts(codes: np.ndarray) -> np.ndarray:
    """Return the position of each group's first row."""
    return np.unique(codes, return_index=True)[1]


def n_distinct(codes: np.ndarray, *values: np.ndarray) -> np.ndarray:
    """Count the distinct values in each group."""
    return np.bincount(codes[firsts(group(codes, *values))])


def repeats(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark the rows whose keys occurred before, and give for every row where they first did."""
    codes = group(*keys)
    first = firsts(codes)[codes]
    return first != np.arange(len(codes)), first


def conflicts(codes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a row of each group that differs from the group's first, and for every row that first."""
    first = firsts(codes)[codes]
    kinds = group(values)
    differing = np.flatnonzero(kinds != kinds[first])
    return differing[firsts(codes[differing])], first


def largest(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each group's largest value, NaN if it has none."""
    result = np.full(codes.max() + 1, np.nan)
    np.fmax.at(result, codes, values)
    return result


def smallest(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each group's smallest value, NaN if it has none."""
    return -largest(codes, -values)


def anywhere(codes: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Mark the groups in which a mask holds for some row."""
    return np.bincount(codes, weights=mask) > 0
