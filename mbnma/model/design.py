"""The Design: all that a formula and a network fix before any coefficient has a value."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from mbnma.curves import Curve
from mbnma.data import Network
from mbnma.formula.spec import Side, Spec
from mbnma.model.blocks import Block, Variable, block_name, normal_block, sd_block
from mbnma.model.distributions import UNIT, Prior
from mbnma.model.effects import Exchangeable, SideBuilder
from mbnma.model.grid import Clock, Grid, data_grid
from mbnma.model.likelihood import Likelihood, Normal
from mbnma.model.outcome import baseline_se, make_likelihood
from mbnma.model.powers import unit_free_basis
from mbnma.model.priors import Priors, choose_priors
from mbnma.model.risk import pooled_levels, reference_levels
from mbnma.model.scales import INTERCEPT, Scale, parameter_scales
from mbnma.model.terms import Bound, Points, SplitTerm, Term

VINE = "cor_vine"


@dataclass(frozen=True)
class Split:
    """Let studies that hold both treatments disagree with the rest of the network, by `omega` on `second`."""

    first: str
    second: str
    parameters: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Layout:
    """Arms as contrasts: arm k is in `study[k]`, and is point `own[k]` less point `base[k]`.

    Both are -1 in a baseline arm. `treated` is 1 where an arm is active and its baseline is the reference,
    -1 for the reverse, and otherwise 0.
    """

    bound: Mapping[str, tuple[Bound, ...]]
    own: np.ndarray
    base: np.ndarray
    study: np.ndarray
    treated: np.ndarray


@dataclass(frozen=True, eq=False)
class Design:
    """Index arrays, terms and priors. `mbnma.model.mean` holds the functions over it."""

    spec: Spec
    network: Network
    likelihood: Likelihood
    clock: Clock
    scales: Mapping[str, Scale]
    terms: Mapping[str, tuple[Term, ...]]
    exchangeable: tuple[Exchangeable, ...]
    blocks: Mapping[str, Block]
    variables: tuple[Variable, ...]
    named_in_priors: frozenset[str]
    split: Split | None = None

    @property
    def curve(self) -> Curve:
        return self.spec.curve

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The curve's parameters, and the intercept if any study has one."""
        return self.curve.names + (INTERCEPT,) * (INTERCEPT in self.blocks)

    @cached_property
    def correlated(self) -> tuple[str, ...]:
        return tuple(side.parameter for side in self.spec.sides if side.random == "correlated")

    @cached_property
    def random(self) -> tuple[str, ...]:
        return tuple(side.parameter for side in self.spec.sides if side.random)

    @cached_property
    def anchored(self) -> dict[tuple[str, str], float]:
        """How much of a later random effect joins an earlier one, so that log t counts from the events' time.

        Otherwise the default priors on a hazard's SDs would speak of time 1, and so depend on its unit. A user's
        own priors on them are for the coefficients as they are written.
        """
        if any(v.priors != v.block.priors for v in self.variables if v.block.term == "sd"):
            return {}
        matrix, names = unit_free_basis(self.clock, self.network), self.curve.names
        shares = {pair: float(matrix[*map(names.index, pair)]) for pair in combinations(self.random, 2)}
        return {pair: share for pair, share in shares.items() if share}

    @property
    def unrelated(self) -> bool:
        """Whether any parameter has unrelated mean effects, and so no consistency."""
        return any(effect.kind == "ume" for side in self.spec.sides for effect in side.effects)

    @cached_property
    def grid(self) -> Grid:
        return data_grid(self.clock, self.network)

    @cached_property
    def baseline(self) -> np.ndarray:
        """The position of each study's baseline arm."""
        return np.flatnonzero(self.network.arms["baseline"].to_numpy())

    @cached_property
    def arms(self) -> Layout:
        """The layout of the network's own arms."""
        arms = self.network.arms
        study = arms["study_index"].to_numpy()
        own, base = np.arange(len(arms)), self.baseline[study]
        points = Points.of(arms, study, arms["treatment"].to_numpy(object)[base])
        return self.layout(points, np.where(own == base, -1, own), np.where(own == base, -1, base), study)

    def refined(self, fineness: int) -> "Design":
        """Return the same design, with hazards integrated over finer panels."""
        return (
            self
            if fineness == self.clock.fineness
            else replace(self, clock=replace(self.clock, fineness=fineness))
        )

    def layout(self, points: Points, own: np.ndarray, base: np.ndarray, study: np.ndarray) -> Layout:
        bound = {name: tuple(term.bind(points) for term in terms) for name, terms in self.terms.items()}
        active = (points.labels["treatment"] != self.network.reference) & (points.dose != 0)
        return Layout(bound, own, base, study, active[own].astype(float) - active[base])

    @cached_property
    def study_index(self) -> dict[str, np.ndarray]:
        """For each block that has a level for some studies, each study's position in it, or -1."""
        studies = self.network.studies["study"]
        vectors: list[Block | Exchangeable] = [*self.blocks.values(), *self.exchangeable]
        lookups = {
            v.name: {level: k for k, level in enumerate(v.levels)} for v in vectors if v.dim == "study"
        }
        return {
            name: np.array([lookup.get(study, -1) for study in studies]) for name, lookup in lookups.items()
        }

    @cached_property
    def noise_index(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each arm's random effect is weight (z[own] - z[base]), where position -1 stands for zero."""
        has_z, crowded = _arms_with_noise(self.network)
        position = np.where(has_z, np.cumsum(has_z) - 1, -1)
        is_baseline = self.arms.own < 0
        own, base = np.where(is_baseline, -1, position), np.where(is_baseline, -1, position[self.arms.base])
        return own, base, np.where(crowded, np.sqrt(0.5), 1.0)

    @cached_property
    def risk_centres(self) -> dict[str, float]:
        """For each parameter with `baseline_risk()`, the level of the reference at which effects are stated."""
        names = [side.parameter for side in self.spec.sides if _has_baseline_risk(side)]
        levels = reference_levels(self.clock, self.network, self.likelihood, self.scales) if names else {}
        return {name: levels[name] for name in names}


def build_design(
    spec: Spec, network: Network, priors: Priors = None, link: str | None = None, split: Split | None = None
) -> Design:
    """Join a formula to a network. This does not ask whether the trials can determine the coefficients."""
    likelihood = make_likelihood(spec, network, link)
    clock = Clock.of(spec.curve, network)
    scales = parameter_scales(clock, network, likelihood)
    blocks: list[Block] = []
    terms: dict[str, tuple[Term, ...]] = {}
    exchangeable: list[Exchangeable] = []
    for side in spec.sides:
        name, scale = side.parameter, scales[side.parameter]
        built = SideBuilder(spec, side, network, scale)
        blocks += built.blocks.values()
        if split and name in split.parameters:
            blocks.append(normal_block(name, "omega", "effect", 0, scale.effect_size, scale.effect_spread))
            built.terms.append(
                SplitTerm(block_name(name, "omega"), split.second, _studies_with(network, split))
            )
        blocks += _side_blocks(spec, side, network, scale)
        if _has_baseline_risk(side) and not _sets_study_prior(priors, name):
            *pooled, levels = pooled_levels(spec, side, network, scale)
            blocks = [block for block in blocks if block.name != levels.name] + pooled
            exchangeable.append(levels)
        terms[name] = tuple(built.terms)
        exchangeable += built.exchangeable
    blocks += _covariance_blocks(spec, likelihood, scales[INTERCEPT])
    if spec.curve.axis == "time" and (
        absolute := list(network.studies["study"][network.studies["absolute"]])
    ):
        blocks.append(_study_block("", INTERCEPT, scales[INTERCEPT], absolute))
    if not blocks:
        raise spec.error(spec.span, "Every parameter is fixed, so there is nothing to estimate.")
    variables, named = choose_priors(blocks, priors)
    by_name = {block.name: block for block in blocks}
    return Design(
        spec, network, likelihood, clock, scales, terms, tuple(exchangeable), by_name, variables, named, split
    )


def _side_blocks(spec: Spec, side: Side, network: Network, scale: Scale) -> list[Block]:
    """Return a side's blocks other than its effects: the levels, and the variation between studies."""
    name, studies = side.parameter, network.studies
    contrast = studies["contrast"].to_numpy()
    if contrast.any() and (not side.has_study_levels or _has_baseline_risk(side)):
        raise spec.error(
            spec.span, "This formula needs each arm's own mean, and some studies give only contrasts."
        )
    if side.shared:
        log = spec.curve.parameters[spec.curve.names.index(name)].link == "log"
        return [
            normal_block(
                name, "shared", "effect", scale.centre, scale.size, scale.spread, log=log, pooled=True
            )
        ]
    blocks = []
    if _has_baseline_risk(side):
        blocks.append(normal_block(name, "baseline_risk", "effect", 0, 0.4, 2.5, linear=False))
    if side.random:
        arms = network.arms[_arms_with_noise(network)[0]]
        labels = [f"{study}: {arm}" for study, arm in zip(arms["study"], arms["arm"], strict=True)]
        blocks += [
            sd_block(name, "sd", scale.heterogeneity),
            normal_block(name, "z", "noise", 0, 1, 1, labels, dim="arm"),
        ]
    if side.has_study_levels and not contrast.all():
        blocks.append(_study_block(name, "study", scale, list(studies["study"][~contrast])))
    if contrast.any():
        # The baseline arm's sampling error, which all of a study's contrasts share.
        se, labels = baseline_se(network)[contrast], list(studies["study"][contrast])
        blocks.append(normal_block(name, "baseline_error", "noise", 0, se, 1, labels, dim="study"))
    return blocks


def _study_block(parameter: str, term: str, scale: Scale, studies: list[str]) -> Block:
    return normal_block(
        parameter, term, "study", scale.centre, scale.size, scale.spread, studies, dim="study"
    )


def _covariance_blocks(spec: Spec, likelihood: Likelihood, scale: Scale) -> list[Block]:
    blocks = []
    correlated = [side.parameter for side in spec.sides if side.random == "correlated"]
    if pairs := tuple(f"{first}, {second}" for first, second in combinations(correlated, 2)):
        priors, centre = (Prior("LKJ", (2,)),) * len(pairs), np.full(len(pairs), 0.5)
        blocks.append(Block("", VINE, "cor", priors, centre, centre / 2, pairs, "pair", UNIT))
    if isinstance(likelihood, Normal) and spec.errors.correlation in ("ar1", "cs"):
        domain = likelihood.covariance.rho_range
        blocks.append(
            Block(
                "",
                "rho",
                "rho",
                (Prior("Uniform", domain),),
                np.full(1, 0.5),
                np.full(1, 0.25),
                domain=domain,
            )
        )
    if isinstance(likelihood, Normal) and spec.errors.residual:
        unit = likelihood.observed if likelihood.link.name == "log" else likelihood.multiplier
        blocks.append(sd_block("", "sigma", scale.heterogeneity * float(np.median(unit))))
    return blocks


def _arms_with_noise(network: Network) -> tuple[np.ndarray, np.ndarray]:
    """Mark the arms that have a standard normal z of their own, and those in studies of three or more.

    Differences of independent z's from the baseline's have the correlation 1/2 that consistency requires. A
    two-arm study has one contrast, and needs no z in its baseline.
    """
    study = network.arms["study_index"].to_numpy()
    crowded = np.bincount(study)[study] > 2
    return crowded | ~network.arms["baseline"].to_numpy(), crowded


def _has_baseline_risk(side: Side) -> bool:
    return any(modifier.column is None for modifier in side.modifiers)


def _sets_study_prior(priors: Priors, parameter: str) -> bool:
    keys = priors if isinstance(priors, Mapping) else ()
    return any(str(key).partition("[")[0] in ("study", block_name(parameter, "study")) for key in keys)


def _studies_with(network: Network, split: Split) -> np.ndarray:
    arms = network.arms
    return np.intersect1d(
        *(arms["study_index"][arms["treatment"] == name] for name in (split.first, split.second))
    )
