"""A case as a JAGS program, in the style of the NICE Technical Support Documents.

One template serves every case: study levels, contrasts with each study's baseline arm, and a curve
that is linear in its parameters given ET50. It uses none of mbnma's code.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.peers.cases import Case
from benchmarks.peers.measure import RunError

FORMULA = re.compile(
    r"""(?P<curve>y|emax|loglinear|hazard_\w+)(\(t(?P<powers>(,\ -?[\d.]+)*)(?P<end>,\ at="end")?\))?
    \ ~\ (?P<term>treatment|dose_loglinear|dose_emax)(\(agent\))?
    (\ \+\ ar1\(t,\ per=(?P<per>[\d.]+)\))?
    (?P<random>(;\ b0\ ~\ treatment)?\ \+\ \(1\|arm\))?
    (?P<et50>;\ et50\ ~\ shared\(\))?""",
    re.VERBOSE,
)
POWERS = {"hazard_exponential": [], "hazard_weibull": [0.0], "hazard_gompertz": [1.0]}

TEMPLATE = """model {{
  for (i in 1:studies) {{
    for (p in 1:P) {{ {levels}; delta[i, 1, p] <- 0 }}
    for (k in 2:arms[i]) {{
      for (p in 1:P) {{ md[i, k, p] <- d[trt[i, k], p] - d[trt[i, 1], p] }}
      for (p in {first_common}:P) {{ delta[i, k, p] <- md[i, k, p] }}
      {random}
    }}
    for (k in 1:arms[i]) {{ for (p in 1:P) {{ theta[i, k, p] <- mu[i, p] + delta[i, k, p] }} }}
  }}
  for (r in 1:rows) {{ eta[r] <- {curve} }}
  for (p in 1:P) {{ d[1, p] <- 0 }}
  {rest}
}}
"""
# Each arm's effect given the study's earlier arms, which makes their correlation 1/2.
RANDOM = """w[i, k] <- delta[i, k, 1] - md[i, k, 1]
      delta[i, k, 1] ~ dnorm(md[i, k, 1] + sum(w[i, 1:(k - 1)]) / (k - 1), 2 * (k - 1) / (k * sd^2))"""
DOSE_CURVES = {
    "dose_loglinear": ("slope[agent[j]] * log(1 + dose[j])", ["slope"]),
    "dose_emax": ("max_effect[agent[j]] * dose[j] / (ed50[agent[j]] + dose[j])", ["max_effect", "ed50"]),
}
EACH_ROW = {
    "normal": "y[r] ~ dnorm(eta[r], 1 / se[r]^2)",
    "logit": "events[r] ~ dbin(risk[r], n[r]); logit(risk[r]) <- eta[r]",
    "cloglog": "events[r] ~ dbin(risk[r], n[r]); cloglog(risk[r]) <- eta[r] + log(exposure[r])",
    "poisson": "events[r] ~ dpois(count[r]); log(count[r]) <- eta[r] + log(exposure[r])",
}
AR1_DENSE = """
    for (u in first[m]:last[m]) { for (v in first[m]:last[m]) {
      V[u, v - first[m] + 1] <- se[u] * se[v] * rho^abs(time[u] - time[v])
    } }
    y[first[m]:last[m]] ~ dmnorm(
      eta[first[m]:last[m]], inverse(V[first[m]:last[m], 1:(last[m] - first[m] + 1)]))"""
AR1_MARKOV = """
    y[first[m]] ~ dnorm(eta[first[m]], 1 / se[first[m]]^2)
    for (r in (first[m] + 1):last[m]) {
      phi[r] <- rho^(time[r] - time[r - 1])
      y[r] ~ dnorm(
        eta[r] + phi[r] * se[r] / se[r - 1] * (y[r - 1] - eta[r - 1]), 1 / (se[r]^2 * (1 - phi[r]^2)))
    }"""


@dataclass
class Program:
    """A JAGS model as it is put together."""

    text: str = ""
    statements: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    # Each chain starts uniformly between these bounds.
    starts: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    # The JAGS node behind each (parameter, term, level) of mbnma's summary.
    reported: dict[tuple[str, str, str], str] = field(default_factory=dict)
    glm: bool = False

    def scalar(self, node: str, prior: str, key: tuple[str, str, str], start: tuple[float, float]) -> None:
        self.statements.append(f"{node} ~ {distribution(prior)}")
        self.reported[key] = node
        self.starts[node] = start


def write(case: Case, *, markov: bool = False) -> Program:
    """Translate a case. With `markov`, AR-1 is written visit by visit, not as each arm's covariance."""
    formula = FORMULA.fullmatch(case.formula)
    hazard = case.formula.startswith("hazard")
    if (
        not formula
        or (formula["curve"] == "emax") != bool(formula["et50"])
        or (hazard and formula["curve"] != "hazard_exponential" and not formula["end"])
    ):
        raise RunError(f"the JAGS template does not cover {case.formula}")
    rows, treatments = arrange(case)
    names, basis = curve_basis(formula, rows)
    arms = rows.drop_duplicates(["i", "k"]).pivot(index="i", columns="k", values="trt")
    program = Program(data={"studies": len(arms), "rows": len(rows), "P": len(names), "basis": basis})
    program.data |= {"arms": arms.count(axis=1), "trt": arms.fillna(1), "s": rows.i, "a": rows.k}
    curve = " + ".join(f"theta[s[r], a[r], {p}] * basis[r, {p}]" for p in range(1, len(names) + 1))
    # Starts move the linear predictor by about a unit, whatever the size of a power of time.
    spread = 1 / np.abs(basis).max(axis=0) / len(names)

    if "study" in case.priors:
        levels = f"mu[i, p] ~ {distribution(case.priors['study'])}"
        centre = np.zeros((len(arms), len(names)))
        centre[:, 0] = -3 * hazard
        program.starts["mu"] = (centre - spread, centre + spread)
    else:
        levels = "mu[i, p] <- 0"
    if formula["term"] == "treatment":
        treatment_effects(program, case, names, treatments, spread)
    else:
        dose_effects(program, case, names[0], treatments, formula["term"])
    if formula["random"]:
        program.scalar("sd", case.priors["sd"], (names[0], "sd", ""), (0.1, 1))
        program.statements.append("for (i in 1:studies) { w[i, 1] <- 0 }")
    if formula["et50"]:
        program.scalar("et50", case.priors["shared"], ("et50", "shared", ""), (1, 10))
        curve += " / (et50 + basis[r, 1])"
    if "intercept" in case.priors:
        program.statements.append(
            f"for (i in 1:studies) {{ intercept[i] ~ {distribution(case.priors['intercept'])} }}"
        )
        curve += " + intercept[s[r]]"
    if formula["per"]:
        ar1_likelihood(program, case, rows, float(formula["per"]), markov)
    elif rows.given.all():
        row_likelihood(program, case, rows)
    else:
        contrast_likelihood(program, rows)
    # The glm module is up to six times slower than slice sampling on binomial or random-effects models.
    program.glm = not (formula["random"] or formula["et50"]) and ("y" in rows or "exposure" in rows)

    reported = [f"reported[{n}] <- {node}" for n, node in enumerate(program.reported.values(), 1)]
    program.text = TEMPLATE.format(
        levels=levels,
        first_common=2 if formula["random"] else 1,
        random=RANDOM if formula["random"] else "",
        curve=curve,
        rest="\n  ".join(program.statements + reported),
    )
    return program


def arrange(case: Case) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Number the studies (i), their arms (k, baseline first) and the treatments (trt, reference first)."""
    rows = case.table().rename(columns={"studyID": "study"})
    roles = {role: rows[name] for role, name in case.network.items() if name in rows and role != "reference"}
    rows = rows.assign(**roles)
    if "treatment" not in rows:
        rows["treatment"] = np.where(rows.dose > 0, rows.agent + " " + rows.dose.astype(str), "placebo")
    rows["treatment"] = rows.treatment.astype(str)
    reference = str(case.network.get("reference", "placebo")).lower()
    rows["active"] = rows.treatment.str.lower() != reference
    treatments = rows.drop_duplicates("treatment").sort_values("active", kind="stable")
    rows["trt"] = pd.Index(treatments.treatment).get_indexer(rows.treatment) + 1
    rows["i"] = pd.factorize(rows.study)[0] + 1
    rows["arm"] = np.arange(len(rows)) if case.formula.startswith("y ") else rows.trt
    size = rows.se**-2 if "se" in rows else rows.events
    rows["smallness"] = -size.groupby([rows.i, rows.arm]).transform("sum")
    rows["given"] = rows.y.notna() if "y" in rows else True
    order = ["i", "given", "active", "smallness", "arm", "time"]
    rows = rows.sort_values([column for column in order if column in rows], ignore_index=True)
    rows["k"] = (~rows.duplicated(["i", "arm"])).groupby(rows.i).cumsum()
    return rows, treatments


def curve_basis(formula: re.Match[str], rows: pd.DataFrame) -> tuple[list[str], np.ndarray]:
    """The curve's parameters, and what multiplies each of them in each row."""
    match formula["curve"]:
        case "y":
            return ["y"], np.ones((len(rows), 1))
        case "emax":
            return ["emax"], rows[["time"]].to_numpy(float)
        case "loglinear":
            return ["slope"], np.log1p(rows[["time"]].to_numpy(float))
    powers = POWERS.get(formula["curve"], [float(p) for p in formula["powers"].split(",")[1:]])
    end = (rows.time + rows.dt).to_numpy(float)
    columns = [np.ones_like(end)] + [end**power if power else np.log(end) for power in powers]
    if len(powers) == 2 and powers[0] == powers[1]:
        columns[2] = columns[1] * np.log(end)
    return [f"b{p}" for p in range(len(columns))], np.column_stack(columns)


def distribution(prior: str) -> str:
    """A prior with PyMC's name and arguments, in JAGS's."""
    match re.split(r"[(),\s]+", prior.rstrip(")")):
        case ["Normal", mean, sd]:
            return f"dnorm({mean}, 1 / {sd}^2)"
        case ["HalfNormal", sd]:
            return f"dnorm(0, 1 / {sd}^2) T(0, )"
        case ["Uniform", lower, upper]:
            return f"dunif({lower}, {upper})"
    raise RunError(f"the JAGS template has no prior {prior}")


def treatment_effects(
    program: Program, case: Case, names: list[str], treatments: pd.DataFrame, spread: np.ndarray
) -> None:
    # Multivariate priors, as survival papers write them, get a block sampler that mixes no better on
    # two coefficients and ten times worse on three.
    prior = distribution(case.priors["effect"])
    program.statements.append(f"for (j in 2:{len(treatments)}) {{ for (p in 1:P) {{ d[j, p] ~ {prior} }} }}")
    bound = np.outer(np.where(treatments.active, 0.5, np.nan), spread)
    program.starts["d"] = (-bound, bound)
    for p, name in enumerate(names, 1):
        for j, label in enumerate(treatments.treatment.iloc[1:], 2):
            program.reported[name, "effect", label] = f"d[{j}, {p}]"


def dose_effects(program: Program, case: Case, name: str, treatments: pd.DataFrame, term: str) -> None:
    curve, terms = DOSE_CURVES[term]
    codes, agents = pd.factorize(treatments.agent.where(treatments.active))
    program.data |= {"agent": codes + 1, "dose": treatments.dose}
    program.statements.append(f"for (j in 2:{len(treatments)}) {{ d[j, 1] <- {curve} }}")
    for node in terms:
        program.statements.append(
            f"for (g in 1:{len(agents)}) {{ {node}[g] ~ {distribution(case.priors[node])} }}"
        )
        program.starts[node] = (np.full(len(agents), 0.2), np.full(len(agents), 2.0))
        program.reported |= {(name, node, agent): f"{node}[{g}]" for g, agent in enumerate(agents, 1)}


def row_likelihood(program: Program, case: Case, rows: pd.DataFrame) -> None:
    if "at_risk" in rows:
        family, rows = "cloglog", rows.assign(n=rows.at_risk, exposure=rows.dt)
    elif case.link == "cloglog":
        family, rows = "cloglog", rows.assign(exposure=rows.time)
    else:
        family = "normal" if "y" in rows else "poisson" if "exposure" in rows else "logit"
    program.data |= {role: rows[role] for role in ("y", "se", "events", "n", "exposure") if role in rows}
    program.statements.append(f"for (r in 1:rows) {{ {EACH_ROW[family]} }}")


def contrast_likelihood(program: Program, rows: pd.DataFrame) -> None:
    """A study's contrasts covary by the variance of its baseline arm."""
    contrasts = rows[rows.given]
    shared = contrasts.i.map(rows[~rows.given].set_index("i").se ** 2).to_numpy()
    study = contrasts.i.to_numpy()
    covariance = np.equal.outer(study, study) * shared
    np.fill_diagonal(covariance, contrasts.se**2)
    program.data |= {"y": contrasts.y, "row": contrasts.index + 1, "precision": np.linalg.inv(covariance)}
    program.statements.append("y ~ dmnorm(eta[row], precision)")


def ar1_likelihood(program: Program, case: Case, rows: pd.DataFrame, per: float, markov: bool) -> None:
    first = np.flatnonzero(~rows.duplicated(["i", "k"]))
    program.data |= {"first": first + 1, "last": [*first[1:], len(rows)]}
    program.data |= {"y": rows.y, "se": rows.se, "time": rows.time / per}
    program.scalar("rho", case.priors["rho"], ("", "rho", ""), (0.2, 0.8))
    program.statements.append(f"for (m in 1:{len(first)}) {{ {AR1_MARKOV if markov else AR1_DENSE} }}")
