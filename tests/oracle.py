"""The log posterior in plain SciPy, from the equations in docs/models.md. It imports nothing from mbnma.

It loops over studies and arms, looks coefficients up by label, and builds every covariance matrix in full.
A `point` maps a coefficient's name to a dict from level to value.
"""

from dataclasses import dataclass, field
from functools import cache
from itertools import combinations

import numpy as np
from numpy import exp, log
from scipy import integrate, special, stats
from scipy.interpolate import CubicSpline

DISTRIBUTIONS = {
    "Normal": stats.norm,
    "StudentT": stats.t,
    "Cauchy": stats.cauchy,
    "Laplace": stats.laplace,
    "Logistic": stats.logistic,
    "TruncatedNormal": lambda mu, s, low, high: stats.truncnorm((low - mu) / s, (high - mu) / s, mu, s),
    "Uniform": lambda low, high: stats.uniform(low, high - low),
    "HalfNormal": lambda s: stats.halfnorm(0, s),
    "HalfStudentT": lambda nu, s: stats.truncate(stats.make_distribution(stats.t)(df=nu) * s, lb=0),
    "HalfCauchy": lambda s: stats.halfcauchy(0, s),
    "LogNormal": lambda mu, s: stats.lognorm(s, scale=exp(mu)),
    "Exponential": lambda rate: stats.expon(0, 1 / rate),
    "Gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "InverseGamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
    "Beta": stats.beta,
}
INVERSE_LINKS = {
    "logit": special.expit,
    "probit": stats.norm.cdf,
    "cloglog": lambda eta: 1 - exp(-exp(eta)),
    "log": exp,
}


@cache
def _spline(nodes, heights):
    return CubicSpline(nodes, heights, bc_type="natural")


def natural(x, nodes, heights):
    """The natural cubic spline through the heights, continued in straight lines."""
    spline, inside = _spline(tuple(nodes), tuple(heights)), np.clip(x, nodes[0], nodes[-1])
    return spline(inside) + spline(inside, 1) * (x - inside)


# Each left side: its parameters, starred for a log link, and its value given the network's times `seen`.
CURVES = {
    "y": ("y", lambda t, seen, y: y + 0 * t),
    "emax(t)": ("emax et50*", lambda t, seen, e, h: e * t / (h + t)),
    "emax(t, hill=True)": ("emax et50* hill*", lambda t, seen, e, h, k: e * t**k / (h**k + t**k)),
    "exponential(t)": ("emax rate*", lambda t, seen, e, r: e * (1 - exp(-r * t))),
    "bateman(t)": (
        "amplitude onset* offset*",
        lambda t, seen, a, on, off: a * on / (on - off) * (exp(-off * t) - exp(-on * t)),
    ),
    "linear(t)": ("slope", lambda t, seen, b: b * t),
    "loglinear(t, scale=4)": ("slope", lambda t, seen, b: b * log(1 + t / 4)),
    "itp(t)": ("emax rate*", lambda t, seen, e, r: e * (1 - exp(-r * t)) / (1 - exp(-r * max(seen)))),
    "poly(t, 2)": ("b1 b2", lambda t, seen, a, b: a * t + b * t**2),
    "fp(t, -1, 0)": ("b1 b2", lambda t, seen, a, b: a * (1 / (1 + t) - 1) + b * log(1 + t)),
    "fp(t, 1, 1)": ("b1 b2", lambda t, seen, a, b: a * t + b * (1 + t) * log(1 + t)),
    "spline(t, knots=[6])": ("b1 b2", lambda t, seen, *b: natural(t, [0, 6, max(seen)], [0, *b])),
    "hazard_exponential(t)": ("b0", lambda t, seen, a: a),
    "hazard_weibull(t)": ("b0 b1", lambda t, seen, a, b: a + b * log(t)),
    'hazard_weibull(t, at="end")': ("b0 b1", lambda t, seen, a, b: a + b * log(t)),
    "hazard_gompertz(t)": ("b0 b1", lambda t, seen, a, b: a + b * t),
    'hazard_gompertz(t, at="mid")': ("b0 b1", lambda t, seen, a, b: a + b * t),
    "hazard_fp(t, -2, 1)": ("b0 b1 b2", lambda t, seen, a, b, c: a + b / t**2 + c * t),
    "hazard_fp(t, 0, 0)": ("b0 b1 b2", lambda t, seen, a, b, c: a + b * log(t) + c * log(t) ** 2),
    "hazard_fp(t, 0.5, 0.5)": ("b0 b1 b2", lambda t, seen, a, b, c: a + t**0.5 * (b + c * log(t))),
    "hazard_piecewise(t, knots=[2, 10])": (
        "b0 b1 b2",
        lambda t, seen, a, b, c: a + (0 if t <= 2 else b if t <= 10 else c),
    ),
    "hazard_spline(t, knots=[5])": (
        "b0 b1 b2",
        lambda t, seen, a, *b: a + natural(log(t), log([min(seen) / 2, 5, max(seen)]), [0, *b]),
    ),
}


def _emax(arm, top, ed50, hill=1):
    return top * arm.dose**hill / (ed50**hill + arm.dose**hill)


def _monotone(c, arm):
    heights = np.cumsum([0, 1, c("step2", arm.agent), c("step3", arm.agent)])
    return c("max_effect", arm.agent) * np.interp(arm.dose, [0, *arm.doses], heights / heights[-1])


def _about_class(c, term, arm, level):
    return c(f"{term}_mean", arm.agent_class), c(f"{term}_sd") * c(f"{term}_z", level)


def _exchangeable_ed50(c, arm):
    mean, offset = _about_class(c, "ed50", arm, arm.agent)
    return _emax(arm, c("max_effect", arm.agent), exp(log(mean) + offset))


# Each term's value in an active arm `a`, given the coefficients c(term, level).
TERMS = {
    "treatment": lambda c, a: c("effect", a.treatment),
    "agent": lambda c, a: c("effect", a.agent),
    'treatment(effect="class")': lambda c, a: c("effect", a.agent_class),
    'treatment(effect="shared")': lambda c, a: c("effect"),
    'treatment(effect="exchangeable")': lambda c, a: sum(_about_class(c, "effect", a, a.treatment)),
    "dose_linear(agent)": lambda c, a: c("slope", a.agent) * a.dose,
    "dose_loglinear(agent, scale=2)": lambda c, a: c("slope", a.agent) * log(1 + a.dose / 2),
    "dose_emax(agent)": lambda c, a: _emax(a, c("max_effect", a.agent), c("ed50", a.agent)),
    "dose_emax(agent, hill=True)": lambda c, a: _emax(
        a, *(c(k, a.agent) for k in ("max_effect", "ed50", "hill"))
    ),
    'dose_emax(agent, ed50="shared")': lambda c, a: _emax(a, c("max_effect", a.agent), c("ed50")),
    'dose_emax(agent, max_effect="class", ed50=7)': lambda c, a: _emax(a, c("max_effect", a.agent_class), 7),
    'dose_emax(agent, ed50="exchangeable")': _exchangeable_ed50,
    'dose_emax(agent, only=["A", "C"])': lambda c, a: a.agent != "B" and TERMS["dose_emax(agent)"](c, a),
    'dose_linear(agent, only=["B"])': lambda c, a: a.agent == "B" and c("slope", "B") * a.dose,
    "dose_exponential(agent)": lambda c, a: (
        c("max_effect", a.agent) * (1 - exp(-c("rate", a.agent) * a.dose))
    ),
    "dose_itp(agent)": lambda c, a: (
        TERMS["dose_exponential(agent)"](c, a) / (1 - exp(-c("rate", a.agent) * max(a.doses)))
    ),
    "dose_poly(agent, 2)": lambda c, a: c("b1", a.agent) * a.dose + c("b2", a.agent) * a.dose**2,
    "dose_fp(agent, 0, 0.5)": lambda c, a: (
        c("b1", a.agent) * log(1 + a.dose) + c("b2", a.agent) * ((1 + a.dose) ** 0.5 - 1)
    ),
    "dose_spline(agent, knots=[3])": lambda c, a: natural(
        a.dose, [0, 3, max(a.doses)], [0, c("b1", a.agent), c("b2", a.agent)]
    ),
    "dose_monotone(agent)": _monotone,
    "center(age)": lambda c, a: c("center(age)") * a.centred_age,
    "agent:center(age)": lambda c, a: c("agent:center(age)", a.agent) * a.centred_age,
    "class:center(age)": lambda c, a: c("agent_class:center(age)", a.agent_class) * a.centred_age,
}


@dataclass(frozen=True)
class Case:
    """A formula in pieces, and the kind of network that it is for. `later` holds the later statements."""

    kind: str
    left: str
    right: str
    errors: str = ""
    link: str | None = None
    later: dict = field(default_factory=dict)
    priors: dict | str | None = None

    @property
    def formula(self):
        first = f"{self.left} ~ {self.right}" + (f" + {self.errors}" if self.errors else "")
        return "; ".join([first, *(f"{name} ~ {text}" for name, text in self.later.items())])

    @property
    def logged(self):
        return {name.rstrip("*"): name.endswith("*") for name in CURVES[self.left][0].split()}

    def terms(self, parameter):
        return self.later.get(parameter, "shared()" if parameter == "hill" else self.right).split(" + ")

    def having(self, *terms):
        return [name for name in self.logged if set(terms) & set(self.terms(name))]

    def __str__(self):
        return f"{self.kind}, {self.link}: {self.formula}"


def error_covariance(errors, time, se, rho=None, sigma=None, observed=None, per=None):
    """The covariance of one arm's visits."""
    visit = np.arange(len(time))
    if "ar1(visit)" in errors:
        pattern = rho ** np.abs(visit[:, None] - visit)
    elif "ar1(t" in errors:
        pattern = rho ** (np.abs(time[:, None] - time) / (3 if "per=3" in errors else per))
    elif "cs()" in errors:
        pattern = np.where(visit[:, None] == visit, 1, rho)
    else:
        pattern = observed if "observed()" in errors else np.eye(len(time))
    if errors.startswith("residual("):
        return np.diag(se**2) + sigma**2 * pattern / (1 - rho**2 if "ar1" in errors else 1)
    return np.outer(se, se) * pattern + (sigma**2 * np.eye(len(time)) if "residual()" in errors else 0)


def lkj(matrix, eta):
    """The LKJ log density, with the constant of Lewandowski, Kurowicka and Joe (2009)."""
    k = np.arange(1, len(matrix))
    shape = eta + (k - 1) / 2
    constant = np.sum((2 * eta - 2 + k) * k * log(2) + k * special.betaln(shape, shape))
    return (eta - 1) * np.linalg.slogdet(matrix)[1] - constant


class Oracle:
    """`t0` and `risk_centres` are the constants that a printed model states."""

    def __init__(self, case, network, t0=0, risk_centres=None):
        self.case, self.network, self.t0, self.risk_centres = case, network, t0, risk_centres
        arms, rows = network.arms.assign(age=network.covariates["age"].to_numpy()), network.rows
        weight = arms["n"].fillna(1)
        age = (arms["age"] * weight).groupby(arms["study"]).sum() / weight.groupby(arms["study"]).sum()
        arms["centred_age"] = arms["study"].map(age - age.mean())
        arms["doses"] = arms["agent"].map(arms.groupby("agent")["dose"].agg(lambda d: sorted(set(d))))
        self.studies = {study: list(own.itertuples()) for study, own in arms.groupby("study")}
        self.rows = {
            arm: {name: column.to_numpy() for name, column in own.items()} | {"position": own.index}
            for arm, own in rows.groupby("arm_index")
        }
        self.about = network.studies.set_index("study").to_dict("index")
        time = rows["time"] if "time" in rows else 0 * rows["arm_index"]
        self.seen = np.unique(time + rows.get("dt", 0))
        self.per = time.groupby(rows["arm_index"]).diff().dropna().median() if network.longitudinal else None

    def baseline(self, study):
        return next(arm for arm in self.studies[study] if arm.baseline)

    def parameter(self, point, name, arm):
        """One curve parameter of one arm, on its link scale."""
        terms, base = self.case.terms(name), self.baseline(arm.study)
        link = log if self.case.logged[name] else float

        def c(term, level=""):
            return point[f"{name}.{term}"][level]

        def f(a):
            return sum(TERMS[term](c, a) for term in terms if term in TERMS) if a.dose else 0

        if terms == ["shared()"] or terms[0].startswith("fixed"):
            return link(c("shared") if terms == ["shared()"] else float(terms[0][6:-1]))
        if f"{name}.study_z" in point:
            mean = c("study_mean", arm.study if base.dose else "")
            level = mean + c("study_sd") * c("study_z", arm.study)
        else:
            level = 0 if self.about[arm.study]["contrast"] else c("study", arm.study)
        contrast = f(arm) - f(base)
        if "ume()" in terms and arm.treatment != base.treatment:
            effects = point[f"{name}.effect"]
            contrast += effects.get(f"{arm.treatment} vs {base.treatment}", 0)
            contrast -= effects.get(f"{base.treatment} vs {arm.treatment}", 0)
        if "baseline_risk()" in terms and arm.dose and not base.dose:
            contrast += c("baseline_risk") * (level - self.risk_centres[name])
        return level + contrast + point.get(f"{name}.gamma", {}).get(arm.Index, 0)

    def predictor(self, point, arm):
        """An arm's curve at its visits, or the log of its cumulative hazard over each interval."""
        case, rows = self.case, self.rows[arm.Index]
        theta = [(exp if star else float)(self.parameter(point, p, arm)) for p, star in case.logged.items()]

        def curve(t):
            return CURVES[case.left][1](np.maximum(t, self.t0), self.seen, *theta)

        if "dt" not in rows:
            return curve(rows.get("time", np.zeros(1))) + point.get("intercept", {}).get(arm.study, 0)
        start, dt = rows["time"], rows["dt"]
        if "at=" in case.left:
            return curve(start + dt * (1 if "end" in case.left else 0.5)) + log(dt)
        kinks = [self.t0, 2, 10]
        return log(
            [
                integrate.quad(lambda t: exp(curve(t)), a, b, points=[k for k in kinks if a < k < b])[0]
                for a, b in zip(start, start + dt, strict=True)
            ]
        )

    def normal(self, point, arm):
        """The mean and covariance of an arm's normal outcomes."""
        rows, mean = self.rows[arm.Index], self.predictor(point, arm)
        if self.case.link == "smd":
            first = [self.rows[other.Index] for other in self.studies[arm.study]]
            n, se = (np.array([each[name][0] for each in first]) for name in ("n", "se"))
            mean = mean * np.sqrt(np.sum((n - 1) * n * se**2) / np.sum(n - 1))
        observed = self.network.correlations and self.network.correlations[arm.Index]
        rho, sigma = (point.get(name, {}).get("") for name in ("rho", "sigma"))
        time = rows.get("time", np.zeros(1))
        covariance = error_covariance(self.case.errors, time, rows["se"], rho, sigma, observed, self.per)
        return exp(mean) if self.case.link == "log" else mean, covariance

    def arm_log_likelihood(self, point, arm):
        rows = self.rows[arm.Index]
        if "y" in rows:
            return stats.multivariate_normal.logpdf(rows["y"], *self.normal(point, arm))
        eta, events = self.predictor(point, arm), rows["events"]
        if "exposure" in rows:
            return stats.poisson.logpmf(events, rows["exposure"] * exp(eta)).sum()
        if "dt" in rows:
            # The binomial density at a real number of trials is a beta density in p.
            trials = rows["at_risk"] - rows["censored"] / 2
            beta = stats.beta.logpdf(1 - exp(-exp(eta)), events + 1, trials - events + 1)
            return np.sum(beta - log(trials + 1))
        return stats.binom.logpmf(events, rows["n"], INVERSE_LINKS[self.case.link or "logit"](eta)).sum()

    def contrasts(self, point, study):
        """A study's contrasts less their means, and their covariance."""
        arms = [arm for arm in self.studies[study] if not arm.baseline]
        y, se = (np.array([self.rows[arm.Index][name][0] for arm in arms]) for name in ("y", "se"))
        covariance = np.where(np.eye(len(arms)), se**2, self.about[study]["baseline_se"] ** 2)
        return y - [self.parameter(point, "y", arm) for arm in arms], covariance

    def log_likelihood(self, point):
        total = 0
        for study, arms in self.studies.items():
            if self.about[study]["contrast"]:
                residual, covariance = self.contrasts(point, study)
                total += stats.multivariate_normal.logpdf(residual, cov=covariance)
            else:
                total += sum(self.arm_log_likelihood(point, arm) for arm in arms)
        return total

    def correlation(self, point, names):
        matrix = np.eye(len(names))
        for (i, first), (j, second) in combinations(enumerate(names), 2):
            matrix[i, j] = matrix[j, i] = point.get("cor", {}).get(f"{first}, {second}", 0)
        return matrix

    def random_effects(self, point, study):
        """A study's random effects, and their covariance Omega (x) T."""
        names = self.case.having("(1|arm)", "(1||arm)")
        arms = [arm.Index for arm in self.studies[study] if not arm.baseline]
        sd = np.array([point[f"{name}.sd"][""] for name in names])
        omega = self.correlation(point, names) * np.outer(sd, sd)
        gamma = [point[f"{name}.gamma"][arm] for name in names for arm in arms]
        return gamma, np.kron(omega, (1 + np.eye(len(arms))) / 2)

    def log_posterior(self, point, priors, eta=2):
        """`priors` maps (name, level) to a SciPy distribution."""
        total = self.log_likelihood(point)
        total += sum(prior.logpdf(point[name][level]) for (name, level), prior in priors.items())
        if self.case.having("(1|arm)", "(1||arm)"):
            for study in self.studies:
                gamma, covariance = self.random_effects(point, study)
                sd = np.sqrt(np.diag(covariance))  # SciPy takes widely different scales for singularity
                total += stats.multivariate_normal.logpdf(gamma / sd, cov=covariance / np.outer(sd, sd))
                total -= log(sd).sum()
            total += lkj(self.correlation(point, self.case.having("(1|arm)")), eta)
        if self.case.left == "bateman(t)":
            for arm in (arm for arms in self.studies.values() for arm in arms):
                wrong_way = self.parameter(point, "offset", arm) - self.parameter(point, "onset", arm)
                total -= (max(wrong_way, 0) / 0.25) ** 2 / 2
        return float(total)
