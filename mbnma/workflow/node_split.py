"""Set each comparison's direct evidence against the rest of the network (Dias et al. 2010)."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from mbnma.api.model import Model
from mbnma.checks.deviance import deviance_table, dic
from mbnma.curves import namespace as numeric
from mbnma.data import Network
from mbnma.data.build import as_label
from mbnma.errors import ConvergenceWarning, MbnmaError, PriorError, listed, suggest
from mbnma.model.blocks import block_name
from mbnma.model.design import Design, Split, build_design
from mbnma.model.distributions import FAMILIES, REAL, read_prior
from mbnma.model.identify import identify
from mbnma.model.mean import contrasts
from mbnma.model.priors import Priors
from mbnma.model.terms import Points
from mbnma.progress import progress
from mbnma.results.posterior import Posterior, interval_table
from mbnma.sampling.draws import Settings
from mbnma.workflow.execute import completed

Pair = tuple[str, str]  # a treatment, and the one that it is measured against
KEYS = ["parameter", "treatment", "versus"]


@dataclass(frozen=True)
class Job:
    """One fit, and the comparisons that it answers. Without a `split` it is the model that users gave."""

    split: Split | None
    pairs: tuple[Pair, ...]
    parameters: tuple[str, ...]
    priors: Priors
    stream: tuple[int, ...] = ()  # picks the fit's random numbers by what it is, whatever else is run


def node_split(
    formula: str,
    network: Any,
    priors: Priors = None,
    link: str | None = None,
    *,
    comparisons: Sequence[Sequence[object]] | None = None,
    parameters: str | Sequence[str] | None = None,
    prob: float = 0.95,
    seed: int | None = None,
    executor: Executor | None = None,
    cores: int | None = None,
    progressbar: bool = True,
    **settings: Any,
) -> pd.DataFrame:
    """Compare direct with indirect evidence, for each comparison that has both.

    Each comparison gets a fit in which the studies that hold both treatments may differ from the rest by `omega`.

    Parameters
    ----------
    formula, network, priors, link
        As for `Model`. The key "omega" sets the prior of the difference. Without it, a prior for "effect" that is
        centred on zero serves for the difference too.
    comparisons
        Pairs (treatment, versus) to split. By default, all that can be.
    parameters
        The curve parameters to split. By default, all that have treatment effects.
    prob
        The probability within the intervals.
    seed
        The same one gives the same row, whichever others are asked for, on any executor.
    executor, cores
        Where the fits run. By default, on threads, one for each core.
    progressbar, **settings
        As for `Model.fit`.

    Returns
    -------
    DataFrame
        A row for each `parameter`, `treatment` and `versus`. `studies` counts the direct studies, and `via` says
        whether other studies join the pair ("network") or only a dose curve or pooling does ("model"). `direct`,
        `indirect`, their `difference` and the unsplit `network` estimate are posterior means on the link scale,
        each with `_sd`, `_lower` and `_upper`. `p` is twice the difference's smaller tail. Then come the split
        fit's between-study `sd`, `residual_deviance` and `dic`, and whether both fits `converged`.
        `repeated` marks a row whose difference is that of an earlier row, and so is no further test.

    Raises
    ------
    MbnmaError
        If no comparison, or one that was asked for, has both kinds of evidence.

    Examples
    --------
    >>> mbnma.node_split("y ~ treatment + (1|arm)", "trials.csv", seed=1)
    """
    model = Model(formula, network, _for_split(priors, ()), link)
    if model.design.unrelated:
        raise MbnmaError(
            "A ume() model has no indirect evidence to split off. Give the formula that assumes consistency, with "
            "`treatment` or a dose curve in its place."
        )
    interval_table(np.zeros((2, 1)), prob)  # refuses a wrong prob before any fit is spent
    seed = Settings(seed=seed, cores=cores).seed
    entropy = np.random.SeedSequence(seed).generate_state(2)
    chosen = _parameters(model.design, parameters, priors)
    evidence = Evidence(model)
    pairs = evidence.pairs if comparisons is None else _requested(model.network, comparisons)
    jobs = _jobs(evidence, pairs, chosen, priors, required=comparisons is not None)

    run = partial(_run, formula, model.network, link, prob, tuple(entropy), settings)
    tables: list[pd.DataFrame] = []
    with progress(progressbar) as update:
        update("splitting nodes", 0)
        for _, table in completed(run, jobs, executor, cores):
            tables.append(table)
            update("splitting nodes", len(tables) / len(jobs))
    return _joined(tables, evidence, [(name, a, b) for name in chosen for a, b in pairs])


class Evidence:
    """Which comparisons of a model have direct evidence, and which of those have indirect evidence too."""

    def __init__(self, model: Model) -> None:
        self.model, self.design = model, model.design
        arms = model.network.arms
        self.position = {name: k for k, name in enumerate(model.network.treatments["treatment"])}
        self.members = [set(names) for _, names in arms.groupby("study_index")["treatment"]]
        self.pairs = [(b, a) for a, b in combinations(self.position, 2) if self.studies((b, a))]
        self._known: dict[tuple[object, ...], bool] = {}

    def studies(self, pair: Pair) -> tuple[int, ...]:
        """Return the studies that hold both treatments."""
        return tuple(k for k, names in enumerate(self.members) if names.issuperset(pair))

    def joined(self, pair: Pair) -> bool:
        """Whether a path joins the pair without any study that holds both (van Valkenhoef et al. 2016)."""
        graph = nx.empty_graph(pair)
        for names in self.members:
            if not names.issuperset(pair):
                nx.add_path(graph, names)
        return nx.has_path(graph, *pair)

    def groups(self, pair: Pair, parameters: tuple[str, ...]) -> list[tuple[str, ...]]:
        """Return the sets of parameters to split, a fit for each.

        They are split together where the data allow, so that a conflict in one does not show up in another.
        """
        if self.joined(pair):
            sides = [pair]
        else:
            # The model must bridge the gap from both ends: the rest of a multi-arm study can stand in for one.
            sides = [pair, (pair[1], pair[0])]
            parameters = tuple(name for name in parameters if self._borrows(name))
        if parameters and all(self._determined(side, parameters) for side in sides):
            return [parameters]
        usable = tuple(name for name in parameters if all(self._determined(side, (name,)) for side in sides))
        return [usable] if usable and self._determined(pair, usable) else [(name,) for name in usable]

    def _borrows(self, parameter: str) -> bool:
        """Whether a parameter's effects tie treatments together, as a dose curve or a common effect does."""
        side = self.design.spec.sides[self.design.curve.names.index(parameter)]
        return any(
            effect.kind != "treatment" or dict(effect.pooling)["effect"] not in ("treatment", "exchangeable")
            for effect in side.effects
        )

    def _determined(self, pair: Pair, parameters: tuple[str, ...]) -> bool:
        key = pair[0], self.studies(pair), parameters
        if key not in self._known:
            # Named in a prior, an omega that the data leave open is reported and not refused.
            omegas = {block_name(name, "omega"): "Normal(0, 1)" for name in parameters}
            given, model = self.model.given_priors, self.model
            priors = (given if isinstance(given, dict) else {}) | omegas
            split = Split(pair[1], pair[0], parameters)
            design = build_design(self.design.spec, model.network, priors, model.link, split)
            self._known[key] = omegas.keys().isdisjoint(identify(design).prior_driven)
        return self._known[key]


def _parameters(design: Design, asked: str | Sequence[str] | None, priors: Priors) -> tuple[str, ...]:
    having = [side.parameter for side in design.spec.sides if side.effects]
    if not having:
        raise MbnmaError("This formula has no treatment effects, so there is nothing to split.")
    names = having if asked is None else list(asked) if isinstance(asked, list | tuple | set) else [asked]
    if unknown := [name for name in names or [""] if name not in having]:
        raise MbnmaError(
            f"parameters names {unknown[0]!r}, which is no curve parameter with treatment effects. "
            f"{suggest(unknown[0], having)}"
        )
    chosen = tuple(name for name in having if name in names)
    valid = ["omega", *(block_name(name, "omega") for name in chosen)]
    for key in priors if isinstance(priors, Mapping) else ():
        if _is_omega(key) and key not in valid:
            raise PriorError(f"The prior key {key!r} matches nothing that is split. {suggest(key, valid)}")
    return chosen


def _requested(network: Network, comparisons: Any) -> list[Pair]:
    """Read pairs of treatments, or one pair alone."""
    given = np.array(list(comparisons) if isinstance(comparisons, set | Iterator) else comparisons, object)
    if given.ndim not in (1, 2) or given.shape[-1] != 2 or not all(map(np.isscalar, given.flat)):
        raise MbnmaError(f'comparisons must be pairs such as [("A", "Placebo")], not {comparisons!r}.')
    known = list(network.treatments["treatment"])
    pairs = [(str(as_label(treatment)), str(as_label(versus))) for treatment, versus in given.reshape(-1, 2)]
    if unknown := [name for pair in pairs for name in pair if name not in known]:
        raise MbnmaError(f"There is no treatment {unknown[0]!r}. {suggest(unknown[0], known)}")
    return list(dict.fromkeys(pairs))


def _jobs(
    evidence: Evidence, pairs: list[Pair], parameters: tuple[str, ...], priors: Priors, required: bool
) -> list[Job]:
    """Return the unsplit fit, and then the splits. Comparisons that free the same arms share one fit."""
    jobs: dict[tuple[int, ...], Job] = {}
    for pair in pairs:
        studies = evidence.studies(pair) if pair[0] != pair[1] else ()
        groups = evidence.groups(pair, parameters) if studies else []
        if required and not groups:
            cause = (
                "no study compares them directly"
                if not studies
                else f"the data cannot tell direct from indirect evidence on {listed(parameters)}"
                if evidence.joined(pair)
                else "no evidence joins them apart from the studies that hold both"
            )
            raise MbnmaError(f"{pair[0]} against {pair[1]} cannot be split: {cause}.")
        for group in groups:
            flags = [int(name in group) for name in evidence.design.curve.names]
            stream = (evidence.position[pair[0]], *flags, *studies)
            job = Job(Split(pair[1], pair[0], group), (), group, _for_split(priors, group), stream)
            job = jobs.get(stream, job)
            jobs[stream] = replace(job, pairs=(*job.pairs, pair))
    if not jobs:
        raise MbnmaError(
            "No comparison has both direct and indirect evidence, so consistency cannot be checked here. That takes "
            "a loop of comparisons from more than one study, or a dose curve with more doses than coefficients."
        )
    return [Job(None, tuple(pairs), parameters, _for_split(priors, ())), *jobs.values()]


def _is_omega(key: object) -> bool:
    return str(key).partition("[")[0].rpartition(".")[2] == "omega"


def _for_split(priors: Priors, parameters: tuple[str, ...]) -> Priors:
    """Return the priors for a fit that splits the given parameters."""
    if not isinstance(priors, Mapping):
        return priors
    result = {key: text for key, text in priors.items() if not _is_omega(key)}
    for name in parameters:
        keys = (block_name(name, "omega"), "omega", block_name(name, "effect"), "effect")
        key = next((key for key in keys if key in priors), None)
        # A prior that favours one direction would make up a conflict that the data do not show.
        if key and (_is_omega(key) or _even(key, priors[key])):
            result[keys[0]] = priors[key]
    return result


def _even(key: str, text: str) -> bool:
    prior = read_prior(key, text)
    arguments = dict(zip(FAMILIES[prior.family].arguments, prior.arguments, strict=True))
    return prior.support == REAL and arguments.get("mu", arguments.get("alpha")) == 0


def _run(
    formula: str,
    network: Network,
    link: str | None,
    prob: float,
    entropy: tuple[int, ...],
    settings: dict[str, Any],
    job: Job,
) -> pd.DataFrame:
    """Fit one model, and return its rows."""
    seed = int(np.random.SeedSequence(entropy, spawn_key=job.stream).generate_state(1)[0])
    model = Model(formula, network, job.priors, link, split=job.split)
    fit = model.fit(seed=seed, cores=1, progressbar=False, **settings)
    posterior = Posterior(model.design, fit.draws.variables, seed)  # the table itself reports on convergence
    effects = _consistent_effects(posterior, job.pairs)
    measures = dic(deviance_table(posterior))[["residual_deviance", "dic"]] if job.split else {}

    tables = []
    for name in job.parameters:
        if job.split is None:
            table = _columns("network", effects[name], prob).assign(network_converged=fit.converged)
        else:
            omega = np.broadcast_to(posterior.values[block_name(name, "omega")], effects[name].shape)
            parts = {"direct": effects[name] + omega, "indirect": effects[name], "difference": omega}
            # Half a draw in each tail: a finite sample cannot show that p is 0.
            tail = (np.minimum((omega > 0).sum(0), (omega < 0).sum(0)) + 0.5) / (len(omega) + 1)
            sd = posterior.values.get(block_name(name, "sd"), np.array(np.nan)).mean()
            table = pd.concat([_columns(title, x, prob) for title, x in parts.items()], axis=1)
            table = table.assign(p=2 * tail, sd=sd, **measures, converged=fit.converged)
        keys = pd.MultiIndex.from_tuples([(name, *pair) for pair in job.pairs], names=KEYS)
        tables.append(table.set_axis(keys))
    return pd.concat(tables)


def _consistent_effects(posterior: Posterior, pairs: Sequence[Pair]) -> dict[str, np.ndarray]:
    """Return each pair's contrast in the average study, without omega, as [draw, pair]."""
    design = posterior.design
    network = design.network
    names = [network.reference, *(name for pair in pairs for name in pair)]
    table = network.treatments.set_index("treatment", drop=False).loc[names]
    outside, own = np.full(len(names), -1), np.arange(1, len(names))
    points = Points.of(table, outside, np.full(len(names), network.reference, object))
    layout = design.layout(points, own, 0 * own, outside[1:])
    effects = contrasts(numeric, design, posterior.values, layout, design.risk_centres)
    shape = int(np.prod(posterior.shape)), len(pairs)
    return {name: np.broadcast_to(x[..., ::2] - x[..., 1::2], shape) for name, x in effects.items()}


def _columns(title: str, draws: np.ndarray, prob: float) -> pd.DataFrame:
    table = interval_table(draws, prob).drop(columns="median")
    return table.rename(columns=lambda name: title if name == "mean" else f"{title}_{name}")


def _joined(
    tables: list[pd.DataFrame], evidence: Evidence, order: list[tuple[str, str, str]]
) -> pd.DataFrame:
    """Put the splits in order, each beside the unsplit estimate."""
    (whole,) = (table for table in tables if "network" in table)
    splits = pd.concat([table for table in tables if table is not whole])
    present = set(splits.index)
    splits = splits.loc[[key for key in order if key in present]]
    whole, pairs = whole.loc[splits.index], [key[1:] for key in splits.index]
    names = splits.index.get_level_values("parameter")
    splits["converged"] &= whole.pop("network_converged")
    table = pd.concat([splits.loc[:, :"p"], whole, splits.loc[:, "sd":]], axis=1)
    table.insert(0, "studies", [len(evidence.studies(pair)) for pair in pairs])
    table.insert(1, "via", ["network" if evidence.joined(pair) else "model" for pair in pairs])
    # One arm of a dose-ranging study strays from the curve by the same omega against each of the others.
    tests = pd.Index(
        [(name, pair[0], evidence.studies(pair)) for name, pair in zip(names, pairs, strict=True)]
    )
    table["repeated"] = tests.duplicated()
    if failed := dict.fromkeys(f"{a} against {b}" for _, a, b in table.index[~table["converged"]]):
        warnings.warn(
            f"The fits have not converged for {listed(failed, 5)}. Do not rely on those rows.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return table.reset_index()
