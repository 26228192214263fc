"""The error for input that cannot be used, worded for the command line or for Python."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_on_command_line = ContextVar("petseg on the command line", default=False)
# A quoted command keeps its options, and so does the user's own text between quotes.
_COMMAND_OR_OPTION = re.compile(r"petseg [a-z-]+ [^,.;]*|(?<!\w)'[^']*'(?!\w)|(?<![\w-])--(no-)?([a-z][a-z0-9-]*)")
_FLAGS = ("force", "suv", "maps")


class PetsegError(ValueError):
    """Input that petseg cannot use. The message names the cause and the cure."""

    __module__ = "petseg"

    def __str__(self) -> str:
        """Messages are written with options, such as --t-star, which Python's callers know as keywords."""
        message = super().__str__()
        return message if _on_command_line.get() else _COMMAND_OR_OPTION.sub(_as_keyword, message)


@contextmanager
def on_command_line(is_on: bool = True) -> Iterator[None]:
    """Inside a `with` block, errors name the command line's options rather than Python's keywords."""
    token = _on_command_line.set(is_on)
    try:
        yield
    finally:
        _on_command_line.reset(token)


def _as_keyword(match: re.Match[str]) -> str:
    negated, name = match.groups()
    if name is None:
        return match[0]
    keyword = name.replace("-", "_")
    return f"`{keyword}={not negated}`" if negated or name in _FLAGS else f"`{keyword}`"
