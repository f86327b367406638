"""Which models a ladder fits, and in what order."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Literal

from mbnma.data import Network
from mbnma.errors import MbnmaError
from mbnma.formula import parse

TIME_CURVES = ("exponential", "emax", "bateman")
POWERS = (-2, -1, -0.5, 0, 0.5, 1, 2, 3)
NAMED_POWERS: dict[tuple[float, ...], str] = {(0,): "weibull", (1,): "gompertz"}
DOSE_CURVES = ("dose_linear", "dose_loglinear", "dose_emax")
Steps = Sequence[str] | Mapping[str, str] | None


@dataclass(frozen=True)
class Step:
    """A named formula, and one to fall back on if the trials cannot determine it.

    A step `on_trial` is run after the others of its stage. It is cut short if it would take most of the ladder's
    time, or much of it for a model that is far behind.
    """

    name: str
    formula: str
    fallback: str | None = None
    on_trial: bool = False


# Takes steps that have been run, and returns the name of the best, if any has a rank.
Leader = Callable[[Sequence[str]], str | None]


@dataclass(frozen=True)
class Recipe:
    """The choices that make a default step. `later` is the effect on a curve's later parameters, if it differs."""

    label: str
    curve: str
    random: Literal["none", "first", "all"] = "none"
    errors: str = ""
    effect: str = "treatment"
    later: str | None = None

    @property
    def parameters(self) -> tuple[str, ...]:
        return parse(f"{self.curve} ~ treatment").curve.names

    @property
    def name(self) -> str:
        random = {"none": "common", "first": "random b0", "all": "random"}[self.random]
        effect = self.effect + "/loglinear" * (self.later == "dose_loglinear")
        words = [self.label, "PH" * (self.later == "0"), random, self.errors.partition("(")[0]]
        return " ".join(filter(None, [*words, effect.removeprefix("treatment")]))

    @property
    def formula(self) -> str:
        def side(effect: str, random: bool) -> str:
            arguments = "(agent)" if effect in DOSE_CURVES else "()" * (effect == "ume")
            return effect + arguments + " + (1|arm)" * random

        first = side(self.effect, self.random != "none")
        later = side(self.later or self.effect, self.random == "all")
        text = f"{self.curve} ~ {first}" + f" + {self.errors}" * bool(self.errors)
        return text if later == first else f"{text}; {' + '.join(self.parameters[1:])} ~ {later}"

    def step(self) -> Step:
        if self.effect == "ume" and len(self.parameters) > 1 and self.later is None:
            # A comparison that is seen at one visit can disagree with the others in its size alone.
            return Step(
                self.name, self.formula, replace(self, later='treatment(effect="exchangeable")').formula
            )
        # Trials that never turn back leave Bateman's offset on a ridge, which is slow to sample.
        return Step(self.name, self.formula, on_trial=self.label == "bateman" and self.effect == "treatment")


def own_steps(steps: Steps) -> list[Step]:
    """Check the user's steps. A formula in a list is its own name."""
    named = steps if isinstance(steps, Mapping) else None
    if isinstance(steps, list | tuple) and all(isinstance(formula, str) for formula in steps):
        named = {formula: formula for formula in steps}
    if not named or not all(isinstance(text, str) for pair in named.items() for text in pair):
        raise MbnmaError(
            f"steps must be a list of formulas, or a dict of formulas by name, not {steps!r:.80}."
        )
    for formula in named.values():
        parse(formula)
    return [Step(name, formula) for name, formula in named.items()]


def default_stages(network: Network, leader: Leader) -> Iterator[list[Step]]:
    """Yield groups of steps. Each must be run before the next is asked for, since that builds on the best."""
    tried: dict[str, Recipe] = {}

    def stage(recipes: Sequence[Recipe]) -> list[Step]:
        new = {recipe.name: recipe for recipe in recipes if recipe.name not in tried}
        tried.update(new)
        return [recipe.step() for recipe in new.values()]

    def best(effects: Sequence[str] = ("treatment", *DOSE_CURVES)) -> Recipe | None:
        name = leader([name for name, recipe in tried.items() if recipe.effect in effects])
        return tried[name] if name else None

    shapes, dosed = _shapes(network), _has_doses(network)
    yield stage(shapes)
    if dosed and best() is None:  # a dose curve can join treatments that no study joins
        yield stage([replace(recipe, effect="dose_loglinear") for recipe in shapes])
    if network.likelihood == "survival" and _has_replication(network) and (base := best()):
        several = len(base.parameters) > 1
        kinds: list[Literal["first", "all"]] = ["first"] if several else []
        kinds += ["all"] if base.later is None else []
        yield stage([replace(base, random=kind) for kind in kinds])
    if (base := best()) is None:
        return

    doses = [replace(base, effect=effect) for effect in DOSE_CURVES]
    if len(base.parameters) > 1 and base.later is None:
        doses.append(replace(base, effect="dose_emax", later="dose_loglinear"))
    yield stage([*(doses if dosed else []), replace(base, effect="ume")])
    if network.correlations is not None and network.longitudinal:
        yield stage([replace(best(DOSE_CURVES) or base, errors="observed()")])


def omissions(network: Network) -> list[str]:
    """Say which of the default steps these data have no use for."""
    notes = [] if _has_doses(network) else ["No dose steps: no agent has two doses."]
    if network.longitudinal and network.likelihood != "normal":
        notes.append("No ar1 steps: correlated errors need a normal outcome.")
    if network.likelihood == "survival" and not _has_replication(network):
        notes.append("No random effects: no comparison is repeated, directly or in a loop.")
    return notes


def _has_replication(network: Network) -> bool:
    """Whether there are more contrasts than effects. If not, only a prior speaks of variation between studies."""
    effects = len(network.treatments) - len(network.components("treatment"))
    return len(network.arms) - len(network.studies) > effects


def _has_doses(network: Network) -> bool:
    active = network.treatments[network.treatments["dose"] > 0]
    return bool((active.groupby("agent")["dose"].nunique() > 1).any())


def _shapes(network: Network) -> list[Recipe]:
    """Return the first stage, the simplest model first."""
    if network.likelihood == "survival":
        recipes = [Recipe("exponential", "hazard_exponential(t)")]
        for powers in (p for order in (1, 2) for p in combinations_with_replacement(POWERS, order)):
            text, name = ", ".join(map(str, powers)), NAMED_POWERS.get(powers)
            label = f"{name} fp({text})" if name else f"fp({text})"
            curve = f"hazard_{name}(t)" if name else f"hazard_fp(t, {text})"
            recipes += [Recipe(label, curve, later="0"), Recipe(label, curve)]
        return recipes
    if not network.longitudinal:
        return [Recipe("", "y"), Recipe("", "y", "all")]
    recipes = []
    for name in TIME_CURVES:
        recipes += [Recipe(name, f"{name}(t)"), Recipe(name, f"{name}(t)", "all")]
        recipes += [Recipe(name, f"{name}(t)", "all", "ar1(t)")] * (network.likelihood == "normal")
    return recipes
