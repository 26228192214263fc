"""Write docs/reference.md from the commands' and functions' own signatures and docstrings: make reference"""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from cyclopts import Argument
from docstring_parser import parse

import petseg
from petseg.cli import COMMANDS, application
from petseg.model.editing.methods import Editable

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """# Reference

`make reference` writes this page from the code. `petseg COMMAND --help` and Python's `help()` say more.

`SCAN` is a file, or a folder of DICOM files or of frames. `--output` is the folder for the results, and `--no-report`
leaves out the HTML report. A command exits with 0 on success, 2 for wrong usage, 130 on Ctrl-C and 1 for anything
else. Progress goes to stderr. In Python, input that cannot be used raises `petseg.PetsegError`.
"""
# The options that several commands take are listed once, under the title for their class.
SHARED = {"Common": "Common options", "ScanOptions": "Reading options", "Settings": "Settings"}

# Members that only petseg's own modules have a use for.
INTERNAL = {
    "Blood": {"curves", "has_activity", "in_units", "scaled"},
    "Curves": {"renamed"},
    "Edit": {"by_number", "picks"},
    "Fits": {"renamed"},
    "Hierarchy": {"contents", "divide", "enclosing", "groups", "legend", "level", "longest_step", "paint", "runs"},
    "Protocol": {"given", "overridden", "plain", "reading"},
    "Result": {"correction_options", "notice", "outdated", "overview", "without_corrections"},
    "Scan": {"doubts", "read", "reading_bytes", "require_timing", "since_injection", "suv_factors"},
    "Segmentation": {"history", "kept"},
}

# The arguments that most commands take. The introduction explains them, and each command only names them.
USUAL = ("A file, or a folder of DICOM files or of frames.", "The folder for the results.", "Write the HTML report.")
# The classes and modules that few users need. Their members are only named.
BRIEF = {
    "Blood",
    "Hierarchy",
    "features",
    "kinetics",
    "lma",
    "metrics",
    "organs",
    "pvc",
    "regions",
    "remedies",
    "supervised",
}

Row = tuple[str, str]


def listing(rows: list[Row]) -> str:
    return "\n".join(f"- `{name}`: {' '.join(text.split())}".removesuffix(": ") for name, text in rows)


def names(rows: list[Row]) -> str:
    return ", ".join(f"`{name}`" for name, _ in rows) + "."


def option(argument: Argument) -> Row:
    default, text = argument.field_info.default, argument.parameter.help or ""
    if argument.required:
        text += " Required."
    elif default and default is not inspect.Parameter.empty and not argument.is_flag():
        text += f" Default: {default.as_posix() if isinstance(default, Path) else default}."
    return " ".join(filter(None, [", ".join(argument.names), argument.parameter.metavar])), text


def commands() -> Iterator[str]:
    app, shared = application(), {}
    for name in COMMANDS:
        rows, links, group = [], [], None
        for argument in app[name].assemble_argument_collection(parse_docstring=True):
            if argument.children:
                if group := SHARED.get(argument.hint.__name__):
                    links.append(f"[{group.lower()}](#{group.lower().replace(' ', '-')})")
                    shared[group] = []
            elif argument.show:
                (shared[group] if group and argument.keys else rows).append(option(argument))
        usual = [row for row in rows if row[1].removesuffix(" Required.") in USUAL]
        yield from (f"### petseg {name}", summary(app[name].default_command))
        if taken := [f"`{flags.split(', ')[0]}`" for flags, _ in usual] + links:
            yield f"It takes {', '.join(taken)}, and:" if usual != rows else f"It takes {', '.join(taken)}."
        yield listing([row for row in rows if row not in usual])
    for title, rows in shared.items():
        yield from (f"### {title}", listing(rows))


def summary(thing: Any) -> str:
    """The first paragraph of its docstring, unless Python made that up from the signature."""
    text = inspect.getdoc(thing) or ""
    return "" if re.match(r"\w+\(.*\)$|Alias for field", text) else " ".join(text.partition("\n\n")[0].split())


def entry(name: str, thing: Any) -> Row:
    if not inspect.isfunction(thing):
        return name, summary(thing)
    parameters = []
    for one in inspect.signature(thing).parameters.values():
        plain = one.default is one.empty or isinstance(one.default, str | int | float | tuple | None)
        if one.name not in ("self", "cls"):
            parameters.append(one.replace(annotation=one.empty, default=one.default if plain else ...))
    return name + str(inspect.Signature(parameters)).replace("Ellipsis", "..."), summary(thing)


def is_ours(thing: Any) -> bool:
    defined = inspect.isfunction(thing) or inspect.isclass(thing)
    return defined and thing.__module__.startswith("petseg")


def members(kind: type) -> list[Row]:
    """Its fields that the docstring describes, and its documented methods and properties. Edits are listed apart."""
    rows = [(field.arg_name, field.description or "") for field in parse(inspect.getdoc(kind) or "").params]
    for name, member in inspect.getmembers(kind):
        member = getattr(member, "__func__", member)
        is_edit = kind is not Editable and issubclass(kind, Editable) and name in vars(Editable)
        if name[0] != "_" and not is_edit and (is_ours(member) or isinstance(member, property | cached_property)):
            rows.append(entry(name, member))
    internal = INTERNAL.get(kind.__name__, set())
    return [(name, text) for name, text in rows if text and name.partition("(")[0] not in internal]


def python() -> Iterator[str]:
    public = {name: getattr(petseg, name) for name in sorted(petseg.__all__)}
    yield from (
        "### Functions",
        listing([entry(*item) for item in public.items() if inspect.isfunction(item[1])]),
    )
    for name, thing in public.items():
        if thing is petseg.Settings:
            yield from ("### petseg.Settings", "Its fields are the [settings](#settings), with `_` for `-`.")
        elif inspect.isclass(thing) and thing is not petseg.PetsegError:
            yield from (f"### petseg.{name}", summary(thing), (names if name in BRIEF else listing)(members(thing)))
            if issubclass(thing, Editable):
                yield "It also has the [edits](#edits)."
    yield from (
        "### Edits",
        "Each returns a changed copy, as [`petseg edit`](#petseg-edit) would make it.",
        names(members(Editable)),
    )
    for name, module in public.items():
        if inspect.ismodule(module):
            offered = {name: getattr(module, name) for name in module.__all__}
            rows = [entry(*item) for item in offered.items() if is_ours(item[1])]
            yield from (f"### petseg.{name}", summary(module), (names if name in BRIEF else listing)(rows))


def page() -> str:
    return "\n\n".join(filter(None, [INTRODUCTION.strip(), "## Commands", *commands(), "## Python", *python()])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
