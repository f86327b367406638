"""Turn the right side of one curve parameter into terms, and into the blocks of coefficients that they need."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mbnma.curves.base import Parameter
from mbnma.data import Network
from mbnma.errors import FormulaError, listed, suggest
from mbnma.formula.covariates import covariate_columns
from mbnma.formula.spec import Effect, Modifier, Pooling, Side, Span, Spec
from mbnma.model.blocks import Block, block_name, normal_block, sd_block
from mbnma.model.scales import Scale, reaches, typical_log
from mbnma.model.terms import NO_LEVEL, DoseTerm, LevelTerm, ModifierTerm, Source, Term, UnrelatedTerm

ROLES = {"treatment": "treatment", "agent": "agent", "class": "agent_class", "shared": NO_LEVEL}


@dataclass(frozen=True, eq=False)
class Exchangeable:
    """Coefficients that vary about a mean: on their link scale, `name_mean[group] + name_sd name_z`."""

    parameter: str
    term: str
    levels: tuple[str, ...]
    dim: str
    group: np.ndarray
    log: bool

    @property
    def name(self) -> str:
        return block_name(self.parameter, self.term)


@dataclass
class SideBuilder:
    """Collects the terms and blocks of one side."""

    spec: Spec
    side: Side
    network: Network
    scale: Scale
    terms: list[Term] = field(default_factory=list)
    blocks: dict[str, Block] = field(default_factory=dict)
    exchangeable: list[Exchangeable] = field(default_factory=list)

    def __post_init__(self) -> None:
        table = self.network.treatments
        self.table = {role: table[role].to_numpy(object, na_value=None) for role in ROLES.values() if role}
        self.table[NO_LEVEL] = np.full(len(table), NO_LEVEL, object)
        self.dose = table["dose"].to_numpy(float)
        for effect in self.side.effects:
            {"dose": self._dose, "ume": self._unrelated}.get(effect.kind, self._levels)(effect)
        self._check_cover()
        for modifier in self.side.modifiers:
            if modifier.column is not None:
                self._modifier(modifier)

    def _levels(self, effect: Effect) -> None:
        pooling = dict(effect.pooling)["effect"]
        self._need(effect.kind, effect.span)
        # A treatment that shares its level with the reference has, like the reference, no effect.
        role = ROLES[pooling] if pooling in ("agent", "class") else effect.kind
        self._need(role, effect.span)
        members = self._chosen(effect) & (self.table[role] != self.table[role][0])
        if not members.any():
            raise self.spec.error(
                effect.span, f"Every arm here has the reference's {role}, so it has no effect to fit."
            )
        sizes = np.full(len(members), self.scale.effect_size)
        parameter = Parameter("effect", spread=self.scale.effect_spread)
        source = self._coefficient(parameter, pooling, effect, members, sizes * 0, sizes, True)
        covered = frozenset(self.table[effect.kind][members])
        self.terms.append(
            LevelTerm(effect.kind, covered, source, frozenset(effect.only) if effect.only else None)
        )

    def _dose(self, effect: Effect) -> None:
        curve, agent = effect.curve, self.table["agent"]
        assert curve is not None
        if np.isnan(self.dose).all():
            raise self.spec.error(
                effect.span, "A dose curve needs agent and dose columns. Name them with agent= and dose=."
            )
        members = self._chosen(effect) & (self.dose > 0)
        if not members.any():
            raise self.spec.error(effect.span, "No agent here has a dose above 0.")
        seen = {
            name: np.unique(self.dose[members & (agent == name)]) for name in dict.fromkeys(agent[members])
        }

        centres, sizes = np.zeros((2, len(curve.parameters), len(agent)))
        n_doses = np.zeros(len(agent))
        for name, doses in seen.items():
            typical = {
                p.name: typical_log(p, float(np.median(doses))) for p in curve.parameters if p.link == "log"
            }
            try:
                reach = reaches(curve, curve.features(doses, doses), typical)
            except FormulaError as error:
                raise self.spec.error(effect.span, f"For {name}: {error}") from None
            n_doses[agent == name] = len(doses)
            for k, p in enumerate(curve.parameters):
                centres[k, agent == name] = typical.get(p.name, 0)
                sizes[k, agent == name] = 1 if p.link == "log" else self.scale.effect_size / reach[p.name]

        sources = []
        for p, centre, size in zip(curve.parameters, centres, sizes, strict=True):
            spread = p.spread if p.link == "log" else max(p.spread, self.scale.effect_spread)
            having = members & (n_doses >= p.needs)
            pooling = dict(effect.pooling)[p.name] if having.any() else 1.0
            linear = curve.linear and p.link == "identity"
            sources.append(
                self._coefficient(replace(p, spread=spread), pooling, effect, having, centre, size, linear)
            )
        self.terms.append(DoseTerm(curve, seen, tuple(sources)))

    def _unrelated(self, effect: Effect) -> None:
        arms, names = self.network.arms, self.table["treatment"]
        own = arms["treatment_index"].to_numpy()
        versus = own[arms["baseline"].to_numpy()][arms["study_index"].to_numpy()]
        pairs = [
            (names[a], names[b]) for a, b in np.unique(np.sort([own, versus], axis=0).T, axis=0) if a != b
        ]
        levels = [f"{second} vs {first}" for first, second in pairs]
        size, spread = self.scale.effect_size, self.scale.effect_spread
        block = normal_block(
            self.side.parameter, "effect", "effect", 0, size, spread, levels, dim="comparison"
        )
        self._add(block, effect.span)
        self.terms.append(UnrelatedTerm(block.name, pairs))

    def _modifier(self, modifier: Modifier) -> None:
        columns, role = covariate_columns(self.spec, modifier, self.network), modifier.by or NO_LEVEL
        self._need(role, modifier.span)
        members = (np.arange(len(self.dose)) > 0) & (self.dose != 0)
        levels = list(dict.fromkeys(self.table[role][members]))
        for k, name in enumerate(columns.names):
            size = self.scale.effect_size / np.ptp(columns.values[:, k])
            term = f"{role}:{name}" if role else name
            block = normal_block(
                self.side.parameter, term, "effect", 0, size, self.scale.effect_spread, levels, dim=role
            )
            self._add(block, modifier.span)
            self.terms.append(
                ModifierTerm(columns, k, self.network.reference, _source(block.name, role, levels))
            )

    def _coefficient(
        self,
        parameter: Parameter,
        pooling: Pooling,
        effect: Effect,
        members: np.ndarray,
        centre: np.ndarray,
        size: np.ndarray,
        linear: bool,
    ) -> Source:
        """Add the blocks for one coefficient of the treatments in `members`, pooled as asked."""
        if not isinstance(pooling, str):
            return Source(float(pooling))
        own = "treatment" if effect.kind == "treatment" else "agent"
        name, log = self.side.parameter, parameter.link == "log"

        def block(term: str, role: str) -> Block:
            self._need(role, effect.span)
            labels = self.table[role]
            groups = {level: members & (labels == level) for level in dict.fromkeys(labels[members])}
            centres = [(centre[group].min() + centre[group].max()) / 2 for group in groups.values()]
            # A prior that serves several agents must span all of their doses.
            sizes = [np.hypot(size[group].max(), np.ptp(centre[group]) / 4) for group in groups.values()]
            made = normal_block(
                name, term, "effect", centres, sizes, parameter.spread, list(groups), log, dim=role
            )
            # Its natural step, though, is that of the agent whose doses make the most of it.
            steps = made.size if log else np.array([size[group].min() for group in groups.values()])
            return replace(made, size=steps, linear=linear, pooled=role != own)

        if pooling != "exchangeable":
            whole = self._add(block(parameter.name, ROLES[pooling]), effect.span)
            return _source(whole.name, ROLES[pooling], whole.levels)

        classed = all(label is not None for label in self.table["agent_class"][members])
        mean = self._add(block(f"{parameter.name}_mean", "agent_class" if classed else NO_LEVEL), effect.span)
        group_of = dict(zip(self.table[own][members], self.table[mean.dim][members], strict=True))
        levels = tuple(group_of)
        spread = np.hypot(1, np.ptp(centre[members]) / 2) if log else size[members].max() / 2
        sd = sd_block(name, f"{parameter.name}_sd", float(spread))
        self._add(sd if log else replace(sd, centre=np.log([size[members].min() / 8])), effect.span)
        z = normal_block(name, f"{parameter.name}_z", "noise", 0, 1, 1, levels, dim=own, linear=linear)
        self._add(z, effect.span)
        group = np.array([mean.levels.index(label) for label in group_of.values()])
        self.exchangeable.append(Exchangeable(name, parameter.name, levels, own, group, log))
        return _source(self.exchangeable[-1].name, own, levels)

    def _add(self, block: Block, span: Span) -> Block:
        """Enter a block. Curves for different agents share the block of a coefficient that both name."""
        old = self.blocks.get(block.name)
        joinable = old is None or (
            (old.dim, old.log, old.linear) == (block.dim, block.log, block.linear)
            and not (old.pooled or block.pooled or set(old.levels) & set(block.levels))
        )
        if (
            not joinable
            or any(block.name == earlier.name for earlier in self.exchangeable)
            or (block.term.endswith("_mean") and block.name.removesuffix("_mean") in self.blocks)
        ):
            raise self.spec.error(
                span,
                f"Two terms have a coefficient called {block.name.removesuffix('_mean')}. They can share the name "
                "only if each has its own agents and neither pools it.",
            )
        if old is not None:
            joined = {key: np.r_[getattr(old, key), getattr(block, key)] for key in ("centre", "size")}
            block = replace(old, levels=old.levels + block.levels, priors=old.priors + block.priors, **joined)
        self.blocks[block.name] = block
        return block

    def _need(self, role: str, span: Span) -> None:
        if role and any(label is None for label in self.table[role][1:]):
            raise self.spec.error(
                span, f"This term needs each arm's {role}. Name its column with Network(..., {role}=)."
            )

    def _chosen(self, effect: Effect) -> np.ndarray:
        """Mark the treatments that a term's `only=` admits."""
        agents = self.table["agent"]
        if effect.only is None:
            return np.ones(len(agents), bool)
        self._need("agent", effect.span)
        for name in effect.only:
            if name not in agents:
                raise self.spec.error(
                    effect.span, f"There is no agent {name!r}. {suggest(name, dict.fromkeys(agents))}"
                )
        return np.isin(agents, effect.only)

    def _check_cover(self) -> None:
        if not self.side.effects:
            return
        covered = np.any([self._chosen(effect) for effect in self.side.effects], axis=0)
        has_none = self.dose[0] == 0 or np.isnan(self.dose[0])  # an active reference needs its curve too
        if left := list(dict.fromkeys(self.table["agent"][int(has_none) :][~covered[int(has_none) :]])):
            raise self.spec.error(
                self.side.effects[-1].span,
                f"No term gives an effect on {self.side.parameter} to {listed(left)}. Add them to an only= list.",
            )


def _source(name: str, role: str, levels: Sequence[str]) -> Source:
    return Source(name, role, {level: k for k, level in enumerate(levels)})
