"""A stand-in for a Fit whose draws are scattered about the start values, so that answers need no sampling."""

import numpy as np

from mbnma.api.answers import Answers
from mbnma.api.survival import Survival
from mbnma.curves import namespace as numeric
from mbnma.formula import parse
from mbnma.model.design import build_design
from mbnma.results.posterior import Posterior
from mbnma.sampling.target import Target


class Unsampled(Answers, Survival):
    """`given` replaces variables by name, with anything that broadcasts to [draw, level]."""

    converged = True

    def __init__(self, formula, network, link=None, draws=20, **given):
        self.design = build_design(parse(formula), network, link=link)
        coordinates, rng = Target(self.design).coordinates, np.random.default_rng(0)
        sizes = [0.03 * variable.block.size[variable.positions] for variable in coordinates.latent]
        unit = np.concatenate([np.full(coordinates.n_hyper, 0.5), *sizes])
        plain = coordinates.start() + unit * rng.uniform(-1, 1, (draws, len(unit)))
        variables = coordinates.variables(numeric, plain)[0]
        given = {name.replace("__", "."): value for name, value in given.items()}
        assert given.keys() <= variables.keys()
        # Without the studies' own random effects, a study's fitted arms have the mean effects.
        given |= {name: 0.0 for name in variables if name.endswith(".z")}
        variables = {
            name: np.broadcast_to(given.get(name, x), x.shape)[None] for name, x in variables.items()
        }
        self._posterior = Posterior(self.design, variables, 1)

    def value(self, name, level=""):
        return self.posterior.values[name][:, self.design.blocks[name].levels.index(level)]
