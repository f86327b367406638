"""Every setting of the command, which is both an option and a key of a TOML file."""

from dataclasses import dataclass
from typing import Literal

COMMANDS = {
    "check": "read the data and describe the network; given a formula, also its equations and priors",
    "fit": "fit one model",
    "ladder": "fit a sequence of models that suit the data, and rank them by ELPD",
    "report": "write an HTML report of a saved fit or ladder, of a formula, or else of the default ladder",
}
ALL, SAMPLING, LADDERS = tuple(COMMANDS), ("fit", "ladder", "report"), ("ladder", "report")
UNBOUND = "none"

type Kind = Literal["text", "path", "whole", "number", "numbers", "switch", "priors", "steps"]


@dataclass(frozen=True)
class Option:
    """A setting. `value` stands for its value in the help."""

    name: str
    value: str | None
    help: str
    kind: Kind = "text"
    commands: tuple[str, ...] = ALL
    choices: tuple[str, ...] | None = None

    @property
    def flag(self) -> str:
        return flag(self.name)


def flag(name: str) -> str:
    """Return a setting as it is typed on the command line."""
    return {"priors": "--prior", "steps": "--step"}.get(name, "--" + name.replace("_", "-"))


def _columns(**meanings: str) -> tuple[Option, ...]:
    return tuple(Option(role, "COLUMN", meaning) for role, meaning in meanings.items())


def _choice(name: str, choices: str, help: str, commands: tuple[str, ...] = ALL) -> Option:
    return Option(name, None, help, "text", commands, tuple(choices.split()))


SOURCE = (
    Option("data", "FILE", "a CSV, TSV, .xlsx, .rds or .rda file, with a row for each arm and time", "path"),
    Option("example", "NAME", "a data set in place of a file, such as weight_loss (simulated) or obesity"),
    Option("ipd", None, "the file has a row for each patient, with a time and an event", "switch"),
    Option("km", "FILE", "the numbers at risk, where the data are digitised Kaplan-Meier curves", "path"),
    Option("visit", "TIME", "keep one visit for standard NMA: a time, or 'last'"),
)
COLUMNS = _columns(
    study="the study",
    treatment="the treatment (default: agent and dose)",
    agent="the drug",
    dose="the arm's assigned dose",
    agent_class="the class of the agent or treatment",
    arm="what tells apart a study's arms of one treatment",
    time="the visit, the follow-up, or the start of a survival interval",
    y="the mean, or the contrast with the baseline arm",
    se="its standard error",
    sd="the standard deviation among patients",
    lower="the lower limit of a confidence interval for y",
    upper="its upper limit",
    n="the number of patients",
    events="the number of events",
    exposure="the person-time",
    at_risk="the number at risk at the start of an interval",
    dt="the interval's width",
    censored="the number censored in the interval",
    trials="the effective number at risk in the interval",
    event="with --ipd: 1 for an event and 0 for censoring",
    survival="with --km: the curve's height",
    total_events="with --km: the arm's number of events",
)
READING = (
    Option("reference", "TREATMENT", "what effects are measured against"),
    Option("absolute", "true|false|COLUMN", "whether studies without time 0 report absolute values"),
    Option("correlations", "FILE", "observed correlations between each arm's visits", "path"),
    _choice("censoring", "half end", "how much of its interval a censored patient counts for"),
    _choice("likelihood", "normal binomial poisson survival", "settles columns that fit several"),
    Option("longitudinal", None, "whether single visits at different times form a time course", "switch"),
    Option("contrasts", None, "whether a study with one empty y reports contrasts", "switch"),
    Option("ci_level", "P", "the coverage of --lower and --upper (default: 0.95)", "number"),
    Option("width", "TIME", "with --ipd or --km: the width of every interval", "number"),
    Option("breaks", "TIMES", "with --ipd or --km: where intervals end, such as 3,6,12", "numbers"),
    Option("sheet", "NAME", "the sheet of a workbook, or the object of an .rda file"),
    Option("correlations_sheet", "NAME", "the same, for --correlations"),
    Option("at_risk_sheet", "NAME", "the same, for --km"),
    Option("sep", "CHARACTER", "what separates cells; 'tab' for a tab (default: found from the header)"),
    _choice("decimal", ". ,", "the decimal mark, '.' or ','"),
    Option("encoding", "NAME", "the encoding of text files, such as cp1252 (default: UTF-8)"),
)
MODEL = (
    Option(
        "formula", "TEXT", "the model, such as 'y ~ treatment + (1|arm)'", "text", ("check", "fit", "report")
    ),
    Option("priors", "KEY=PRIOR", "such as 'sd=HalfNormal(1)', once for each key; or 'vague'", "priors"),
    Option("link", "NAME", "the link function, where the likelihood has several"),
    Option("steps", "FORMULA", "a step of your own ladder; repeat it for each", "steps", LADDERS),
    _choice("unit", "visit arm study", "what ELPD holds out (default: visit)", LADDERS),
    Option("folder", "FOLDER", "keep each step here, so that a stopped ladder resumes", "path", LADDERS),
)
SAMPLER = (
    Option("seed", "N", "the same seed gives the same draws", "whole", SAMPLING),
    Option("draws", "N", "draws to keep in each chain (default: 1000)", "whole", SAMPLING),
    Option("chains", "N", "the number of chains (default: 4)", "whole", SAMPLING),
    Option("cores", "N", "the most cores to use (default: all)", "whole", SAMPLING),
    Option("tune", "N", "the first run's warm-up (default: 200)", "whole", SAMPLING),
    Option("target_accept", "P", "the first run's acceptance rate (default: 0.8)", "number", SAMPLING),
    Option("rounds", "N", "the most runs in which to converge (default: 5)", "whole", SAMPLING),
)
RESULTS = (
    _choice(
        "table",
        "summary effects predict league rank dic",
        "what to give of the fit, or of a ladder's best (default: the summary, or the ladder)",
        ("fit", "ladder"),
    ),
    Option("at", "TIMES", "when to compare treatments, such as 52 or 26,52", "numbers", SAMPLING),
    Option("versus", "TREATMENT", "the comparator of effects (default: the reference)", "text", SAMPLING),
    _choice("better", "lower higher", "the direction of benefit in effects, which ranks need", SAMPLING),
    Option("prob", "P", "the probability within intervals (default: 0.95)", "number", SAMPLING),
    _choice("format", "table csv json", "default: by the suffix of --output, else table", ALL[:3]),
    Option("output", "FILE", "write the results here, not to standard output; also .xlsx", "path", ALL[:3]),
    Option("save", "FILE.nc", "save the fit or ladder", "path", SAMPLING),
    Option(
        "report",
        "FILE.html",
        "write a report here (the report command's default: report.html)",
        "path",
        SAMPLING,
    ),
    Option("excel", "FILE.xlsx", "write the report's tables here too", "path", SAMPLING),
    Option("title", "TEXT", "the report's title", "text", SAMPLING),
    Option(
        "consistency",
        None,
        "whether the report runs the fits that test it (default: yes)",
        "switch",
        SAMPLING,
    ),
    Option("node_split", None, "whether it splits nodes (default: up to 20 comparisons)", "switch", SAMPLING),
    Option("quiet", None, "show no progress", "switch", SAMPLING),
)
GROUPS = {
    "data": SOURCE,
    f"roles (each defaults to the column of its name; '{UNBOUND}' unbinds it)": COLUMNS,
    "reading the data": READING,
    "model": MODEL,
    "sampler": SAMPLER,
    "results": RESULTS,
}
OPTIONS = {option.name: option for group in GROUPS.values() for option in group}
