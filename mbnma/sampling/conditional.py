"""The normal distribution of coefficients x on which the arms' parameters depend linearly.

If theta = J x + k and an arm's log likelihood is c' theta - theta' W theta / 2, then x has the precision
Q = J' W J + the priors'. A slot is one parameter of one arm, and slots run through the arms fastest.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mbnma.sampling.elimination import Elimination, Factor
from mbnma.sampling.linear import Linear, matches
from mbnma.tape import namespace as xp
from mbnma.tape.recorder import Recorder


class Conditional:
    """The sparsity of Q, given J and k as `form` and the normal priors' means and precisions."""

    def __init__(
        self, form: Linear, n_arms: int, prior_mean: np.ndarray, prior_precision: np.ndarray
    ) -> None:
        size, n_slots = len(prior_mean), len(form.constant)
        # The columns of W J, followed by c - W k as one more column.
        slot, column = np.r_[form.row, np.arange(n_slots)], np.r_[form.column, np.full(n_slots, size)]
        entry, other = np.divmod(np.arange(len(slot) * (n_slots // n_arms)), n_slots // n_arms)
        own_slot = other * n_arms + slot[entry] % n_arms
        keys, position = np.unique(own_slot * (size + 1) + column[entry], return_inverse=True)
        weighted_slot, weighted_column = np.divmod(keys, size + 1)
        self._information = other * n_slots + slot[entry]
        self._weigh = (
            xp.concatenate([xp.concatenate([form.weight, -form.constant])[entry], np.ones(n_slots)]),
            np.r_[position, np.flatnonzero(weighted_column == size)],
            len(keys),
        )

        left, right = matches(form.row, weighted_slot)
        first, second = weighted_column[right], form.column[left]
        self.pattern = Elimination(size, first[first < size], second[first < size])
        lower, unknown = self.pattern.rank[first] >= self.pattern.rank[second], np.arange(size)
        first, second = (
            np.r_[first[lower], unknown, np.full(size, size)],
            np.r_[second[lower], unknown, unknown],
        )
        self._weighted, self._prior = right[lower], np.r_[prior_precision, prior_precision * prior_mean]
        self._gather = (
            xp.concatenate([form.weight[left[lower]], np.ones(2 * size)]),
            self.pattern.place(first, second),
            size + len(self.pattern.row),
        )

    def given(self, information: Any, pull: Any, recorder: Recorder, name: str) -> Factor:
        """Return the distribution, given W [parameter, slot] and c [slot]."""
        weighted = xp.segment_dot(xp.concatenate([information[self._information], pull]), *self._weigh)
        entries = xp.segment_dot(xp.concatenate([weighted[self._weighted], self._prior]), *self._gather)
        return Factor(self.pattern, entries, recorder, name)


def arm_likelihoods(
    xp: Any,
    slopes: Sequence[Any] | np.ndarray,
    residual: Any,
    arm: np.ndarray,
    n_arms: int,
    left_out: tuple[Any, Any] | None,
) -> tuple[list[list[Any]], list[Any]]:
    """Return W and c, by parameter, for standardised rows whose log likelihood is -|residual - slopes theta|^2 / 2.

    `left_out` marks the rows of whole arms to leave out, and has the standardised indicator of a single row.
    Leaving that out is giving it a coefficient of its own, which is projected out here.
    """
    if left_out is not None:
        arms, row = left_out
        length = xp.total(row * row) + 1e-300
        slopes = [(u - xp.total(u * row) / length * row) * (1 - arms) for u in slopes]
    size = range(len(slopes))
    upper = {(p, q): xp.segment_sum(slopes[p] * slopes[q], arm, n_arms) for p in size for q in size[p:]}
    information = [[upper[min(p, q), max(p, q)] for q in size] for p in size]
    return information, [xp.segment_sum(u * residual, arm, n_arms) for u in slopes]
