"""Make a step's model, with the priors that belong to it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from mbnma.api import Model
from mbnma.data import Network
from mbnma.errors import DataError, FormulaError, IdentifiabilityError, PriorError, listed, suggest
from mbnma.formula import parse
from mbnma.model.design import build_design
from mbnma.model.priors import Priors, valid_keys
from mbnma.workflow.ladder.plan import Step

UNSUITED = (
    FormulaError,
    DataError,
    IdentifiabilityError,
)  # these skip a step, where a bad prior stops the ladder


@dataclass(frozen=True, eq=False)
class Builder:
    """What all the models of a ladder share."""

    network: Network
    priors: Priors
    link: str | None

    def model(self, step: Step) -> tuple[Model, tuple[str, ...]]:
        """Return a step's model, and a note if that had to differ from the step's formula."""
        try:
            return self._exactly(step.formula), ()
        except IdentifiabilityError as error:
            if error.pooled and error.formula:
                note = f"{listed(error.pooled)} made exchangeable, as the trials cannot determine each"
                return self._exactly(error.formula), (note,)
            if step.fallback:
                with suppress(*UNSUITED):
                    note = (
                        "unrelated effects on the first parameter only, as the trials cannot determine more"
                    )
                    return self._exactly(step.fallback), (note,)
            raise

    def check_priors(self, steps: Iterable[Step]) -> None:
        """Refuse a prior that is malformed, or whose key none of the steps has."""
        if not isinstance(self.priors, Mapping):
            return
        unmatched, tried = set(self.priors), set()
        valid: dict[str, None] = {}
        for step in steps:
            if not unmatched:
                return
            # Curves with the same parameters have the same keys, and a survival ladder has dozens of them.
            if (kind := (parse(step.formula).curve.names, step.formula.partition("~")[2])) not in tried:
                tried.add(kind)
                with suppress(*UNSUITED):
                    valid |= dict.fromkeys(self._keys(step.formula))
                    valid |= dict.fromkeys(valid_keys(self.model(step)[0].design.blocks.values()))
                unmatched -= valid.keys()
        if unmatched and valid:
            key = min(unmatched, key=str)
            raise PriorError(f"The prior key {key!r} matches nothing in any step. {suggest(key, valid)}")

    def _keys(self, formula: str) -> list[str]:
        return valid_keys(build_design(parse(formula), self.network, link=self.link).blocks.values())

    def _exactly(self, formula: str) -> Model:
        priors = self.priors
        if isinstance(priors, Mapping):
            keys = set(self._keys(formula))
            priors = {key: prior for key, prior in priors.items() if key in keys}
        return Model(formula, self.network, priors, self.link)
