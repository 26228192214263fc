"""The readers that an edit uses when it is given a path.

Edits are part of the model, which knows no file format. The top of the package says here who reads for them.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

_readers: dict[str, str] = {}


def register(**readers: str) -> None:
    """Name each reader as "module:function". It is imported when it is first used."""
    _readers.update(readers)


def reader(kind: str) -> Callable[..., Any]:
    return resolve_name(_readers[kind])
