"""Decide which column plays which role, and which likelihood the columns describe."""

from collections.abc import Collection, Iterable, Mapping

from mbnma.data.cells import label
from mbnma.data.faults import Faults
from mbnma.data.read import name_key
from mbnma.errors import DataError, listed, suggest

LABEL_ROLES = ("study", "treatment", "agent", "agent_class", "arm")
OUTCOME_ROLES = {
    "normal": ("y", "se", "sd", "lower", "upper"),
    "binomial": ("events",),
    "poisson": ("events", "exposure"),
    "survival": ("events", "at_risk", "dt", "censored", "trials"),
}
DESIGN_ROLES = ("study", "treatment", "agent", "dose", "agent_class", "arm")
ROLES = (*DESIGN_ROLES, "time", "n", *dict.fromkeys(r for roles in OUTCOME_ROLES.values() for r in roles))

_ALIASES = {"study": ("studyID",), "events": ("r",), "exposure": ("E",), "agent_class": ("class",)}
# Too likely to mean something else, so bound only by keyword.
_NEVER_MATCHED = ("trials",)
# Names that are only ever offered in a message.
_LOOKALIKES = {
    "study": ("studyn", "studyc", "trial", "author", "studyname"),
    "treatment": ("trt", "trtc", "trtn", "treat", "treatname", "intervention", "group"),
    "agent": ("compound", "drug"),
    "time": ("week", "weeks", "month", "months", "day", "days", "visit", "timepoint", "t"),
    "y": ("mean", "diff", "estimate", "change", "outcome"),
    "se": ("stderr", "sem", "sediff"),
    "events": ("responders", "deaths", "event"),
    "event": ("status", "events"),
}
_NEEDS = {"normal": ("y",), "binomial": ("events", "n"), "poisson": ("events", "exposure")}
_NEEDS["survival"] = ("events", "at_risk")


def check_keywords(given: Iterable[str], valid: Collection[str]) -> None:
    """Refuse a keyword that is not known."""
    for keyword in given:
        if keyword not in valid:
            raise DataError(f"There is no keyword {keyword}=. {suggest(keyword, valid, most=40)}")


def expected_names(roles: Iterable[str], given: Mapping[str, object]) -> list[str]:
    """Return the names by which a header row can be recognised."""
    known = [name for role in roles for name in (role, *_ALIASES.get(role, ()), *_LOOKALIKES.get(role, ()))]
    return known + [label(name) for name in given.values() if name is not None]


def bind(
    columns: Collection[str], roles: Iterable[str], given: Mapping[str, object], faults: Faults
) -> dict[str, str]:
    """Return the column of each role: the one that a keyword names, else the one of the role's name."""
    keys = {column: name_key(column) for column in columns}
    bound: dict[str, str] = {}
    for role, value in given.items():
        if value is None:
            continue
        name = label(value)
        found = [name] if name in keys else [c for c, key in keys.items() if key == name_key(name)]
        if len(found) == 1:
            bound[role] = found[0]
        else:
            faults.add(
                f"{role}={name[:80]!r} does not name one column. {suggest(name, found or columns, 40)}"
            )
    for column in set(bound.values()):
        sharing = [role for role in bound if bound[role] == column]
        if len(sharing) > 1 and not {*sharing} <= {*DESIGN_ROLES} and {*sharing} != {"n", "at_risk"}:
            faults.add(f"Column {column!r} is given for both {' and '.join(sharing)}: each needs its own.")
    faults.stop()
    taken = set(bound.values())
    for role in roles:
        if role in given or role in _NEVER_MATCHED:
            continue
        names = {name_key(name) for name in (role, *_ALIASES.get(role, ()))}
        found = [column for column, key in keys.items() if key in names and column not in taken]
        if len(found) > 1:
            both = " and ".join(map(repr, found))
            faults.add(f"Columns {both} could each be the {role}: choose one, as in {role}={found[0]!r}.")
        if found:
            bound[role] = found[0]
    return bound


def lookalikes(role: str, columns: Iterable[str]) -> list[str]:
    """Return the columns whose names suggest a role."""
    return [column for column in columns if name_key(column) in _LOOKALIKES.get(role, ())]


def missing_role(role: str, columns: Collection[str], meaning: str = "") -> str:
    """Say that a role has no column, and how to give it one."""
    offers = " or ".join(f"{role}={column!r}" for column in lookalikes(role, columns))
    how = f"perhaps {offers}" if offers else f"give {role}= one of: {listed(columns, 20)}"
    return f"No column has the role {role}{meaning}; {how}."


def choose_likelihood(
    bound: Mapping[str, str],
    given: Collection[str],
    asked: str | None,
    columns: Collection[str],
    faults: Faults,
) -> str | None:
    """Return the likelihood that the roles describe, or record what is missing and return None."""
    if asked is not None and asked not in tuple(_NEEDS):
        raise DataError(f"There is no likelihood={asked!r}. {suggest(asked, _NEEDS)}")
    fitting = [asked] if asked else [kind for kind, needs in _NEEDS.items() if all(r in bound for r in needs)]
    if len(fitting) > 1:
        named = {role for role in given if role in bound}
        own = {kind: named & {*OUTCOME_ROLES[kind], *_NEEDS[kind]} for kind in fitting}
        if own.get("normal"):
            own["normal"] |= named & {"n"}
        fitting = [kind for kind in fitting if not any(own[kind] < other for other in own.values())]
    if len(fitting) > 1:
        options = [f"{kind} ({', '.join(repr(bound[role]) for role in _NEEDS[kind])})" for kind in fitting]
        keywords = " or ".join(f"{_NEEDS[kind][-1]}={bound[_NEEDS[kind][-1]]!r}" for kind in fitting)
        faults.add(
            f"The columns fit more than one likelihood: {' and '.join(options)}. Settle it with "
            f"likelihood={fitting[0]!r}, or by naming only one of {keywords}."
        )
        return None
    if not fitting:
        if "events" in bound:
            faults.add(
                missing_role("n", columns, " (patients; or exposure= for rates, at_risk= for survival)")
            )
        else:
            faults.add(missing_role("y", columns, " (a mean or difference; or events= for counts)"))
        return None
    kind = fitting[0]
    absent = [r for r in (*_NEEDS[kind], *(("time", "dt") if kind == "survival" else ())) if r not in bound]
    for role in absent:
        faults.add(missing_role(role, columns, f", which {kind} data need"))
    spreads = ({"se"}, {"sd", "n"}, {"lower", "upper"})
    if kind == "normal" and not any(roles <= bound.keys() for roles in spreads):
        faults.add(missing_role("se", columns, " (or sd= with n=, or lower= with upper=)"))
        return None
    return None if absent else kind
