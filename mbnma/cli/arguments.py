"""Join the command line and a TOML file into one request."""

import argparse
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import mbnma
from mbnma.cli.options import COMMANDS, GROUPS, OPTIONS, Option, flag
from mbnma.errors import MbnmaError, suggest

_EXAMPLES = """examples:
  mbnma ladder --example weight_loss
  mbnma check trials.xlsx --study author --y mean
  mbnma fit trials.csv "emax(t) ~ dose_emax(agent) + (1|arm)" --seed 1 --save fit.nc
  mbnma report fit.nc --better lower -o report.html
  mbnma ladder analysis.toml --format json

exit codes: 0 done, 2 bad input, 3 not converged, 130 interrupted"""
_EXPECTED = {
    "text": "text",
    "path": "a path",
    "whole": "a whole number",
    "number": "a number",
    "numbers": "numbers, such as 26,52",
    "switch": "true or false",
    "priors": "'vague', or priors by key, as in sd=HalfNormal(1)",
    "steps": "formulas",
}


@dataclass(frozen=True)
class Request:
    """A command and its settings by name. `typed` names those that came from the command line."""

    command: str
    settings: Mapping[str, Any]
    typed: frozenset[str]
    config: Path | None

    def get(self, name: str, default: Any = None) -> Any:
        return self.settings.get(name, default)

    def pick(self, *wanted: str | Option) -> dict[str, Any]:
        """Return those of the wanted settings that were given."""
        names = (each if isinstance(each, str) else each.name for each in wanted)
        return {name: self.settings[name] for name in names if name in self.settings}

    def refuse(self, options: Iterable[Option], reason: str) -> None:
        """Refuse typed options that would have no effect. A file's settings may be meant for another command."""
        if unused := [option.flag for option in options if option.name in self.typed]:
            raise MbnmaError(f"{unused[0]} has no effect {reason}.")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise MbnmaError(f"{message}. See `{self.prog} --help`.")


def read_request(argv: Sequence[str]) -> Request:
    """Read the arguments. `--help` and `--version` print their answer and exit."""
    command, *rest = argv or ["--help"]
    if command not in COMMANDS:
        _overview(command)
    parsed, unknown = _parser(command).parse_known_intermixed_args(rest)
    if unknown:
        word = unknown[0].partition("=")[0]
        flags = [option.flag for option in OPTIONS.values() if command in option.commands]
        raise MbnmaError(f"mbnma {command} has no option {word}. {suggest(word, flags)}")
    given = vars(parsed)
    for word in given.pop("words", []):
        name = _meaning(word)
        if name in given or (name == "formula" and command == "ladder"):
            raise MbnmaError(
                f"{word!r:.200} is one argument too many. Give one data file and one formula in quotes; a ladder "
                "takes its formulas from --step."
            )
        given[name] = word
    config = Path(os.path.expanduser(given.pop("config"))) if "config" in given else None
    typed = {name: _checked(OPTIONS[name], value, flag(name), Path()) for name, value in given.items()}
    filed = _from_file(config, command) if config else {}
    for rivals in ({"data", "example"}, {"formula", "steps"}):
        if rivals & typed.keys():
            filed = {name: value for name, value in filed.items() if name not in rivals}
    settings = filed | typed
    if all(isinstance(each.get("priors"), dict) for each in (filed, typed)):
        settings["priors"] = filed["priors"] | typed["priors"]
    return Request(command, settings, frozenset(typed), config)


def _meaning(word: str) -> str:
    if word.lower().endswith(".toml"):
        return "config"
    is_formula = "~" in word[1:] and not (os.path.exists(word) or Path(word).suffix[1:].isalpha())
    return "formula" if is_formula else "data"


def _overview(word: str) -> NoReturn:
    if word == "--version":
        print(f"mbnma {mbnma.__version__}")
    elif word in ("-h", "--help"):
        commands = "\n".join(f"  {name:<8}{text}" for name, text in COMMANDS.items())
        usage = "usage: mbnma COMMAND [DATA] [FORMULA] [options]\n       mbnma COMMAND --help\n       mbnma --version"
        print(usage, mbnma.__doc__, f"commands:\n{commands}", _EXAMPLES, sep="\n\n")
    else:
        raise MbnmaError(f"There is no command {word!r:.80}. {suggest(word, COMMANDS)}")
    raise SystemExit(0)


def _parser(command: str) -> _Parser:
    parser = _Parser(
        f"mbnma {command}",
        f"%(prog)s [DATA] {'' if command == 'ladder' else '[FORMULA] '}[FILE.toml] [options]",
        COMMANDS[command],
        _EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("--config", metavar="FILE.toml", help="settings under these names; options win")
    for title, options in GROUPS.items():
        group = parser.add_argument_group(title)
        for option in (option for option in options if command in option.commands):
            flags = ["-q"] * (option.name == "quiet") + [option.flag]
            if option.name == ("report" if command == "report" else "output"):
                flags = list(dict.fromkeys(["-o", "--output", option.flag]))
            how: dict[str, Any] = {"metavar": option.value or "|".join(option.choices or ())}
            if option.kind == "switch":
                how = {"action": argparse.BooleanOptionalAction}
            elif option.kind in ("priors", "steps"):
                flags, how = [*flags, f"--{option.name}"], how | {"action": "append"}
            group.add_argument(*flags, dest=option.name, help=option.help, **how)
    return parser


def _from_file(path: Path, command: str) -> dict[str, Any]:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise MbnmaError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise MbnmaError(f"{path} is not TOML in UTF-8: {error}.") from error
    settings = {}
    for key, value in content.items():
        if (option := OPTIONS.get(key.replace("-", "_"))) is None:
            advice = suggest(key, OPTIONS)
            if isinstance(value, dict):
                advice = "Settings stand at the top of the file, and only [priors] and [steps] are tables."
            raise MbnmaError(f"{path} has an unknown key {key!r}. {advice}")
        if option.name in settings:
            raise MbnmaError(f"{path} gives {option.name} twice. Remove one.")
        settings[option.name] = _checked(option, value, f"{key} in {path}", path.parent)
    if command == "check":  # whose description must not replace the results that the file is there to make
        settings.pop("output", None)
    return {name: value for name, value in settings.items() if command in OPTIONS[name].commands}


def _checked(option: Option, value: Any, where: str, folder: Path) -> Any:
    try:
        result = _converted(option.kind, value, folder)
    except (ValueError, OverflowError):
        raise MbnmaError(f"{where} takes {_EXPECTED[option.kind]}, not {value!r:.200}.") from None
    if option.choices and result not in option.choices:
        raise MbnmaError(f"{where} cannot be {result!r:.80}. {suggest(result, option.choices)}")
    return result


def _converted(kind: str, value: Any, folder: Path) -> Any:
    """Return a typed word or a TOML value as its kind, or raise ValueError."""
    match kind, value:
        case "switch", bool():
            return value
        case "text", bool():
            return str(value).lower()
        case "text", str() | int() | float():
            return str(value)
        case "path", str() if value and "\0" not in value:
            return folder / os.path.expanduser(value)
        case "whole", str() | int():
            return int(str(value))
        case "number", str() | int() | float():
            return float(str(value))
        case "numbers", _ if value != []:
            return [float(str(x)) for x in (value if isinstance(value, list) else str(value).split(","))]
        case "steps", list() | dict():
            return value
        case "priors", "vague" | ["vague"]:
            return "vague"
        case "priors", list():
            pairs = (_prior(str(text)) for text in value)
            return {key.strip(): prior.strip() for key, prior in pairs}
        case "priors", dict():
            return dict(_undotted(value))
    raise ValueError


def _prior(text: str) -> list[str]:
    """Split at the first sign after the key's level, since a level and a prior can both hold one."""
    level_end = max(text.find("]"), 0) if "[" in text.partition("=")[0] else 0
    sign = text.index("=", level_end)
    return [text[:sign], text[sign + 1 :]]


def _undotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Rejoin a key such as emax.sd, which TOML reads as a table within a table."""
    for key, value in table.items():
        yield from _undotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
