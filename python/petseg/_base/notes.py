"""Keeping warnings, so that they reach a result's JSON files and its report as well as the terminal."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


@contextmanager
def recorded() -> Iterator[list[str]]:
    """Gather the text of each `UserWarning` inside a `with` block, whatever the caller's filters hide.

    The list is filled, and the warnings are passed on, when the block ends.
    """
    heard: list[str] = []
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield heard
    finally:
        distinct = {str(warning.message): warning for warning in caught}
        heard += [text for text, warning in distinct.items() if issubclass(warning.category, UserWarning)]
        for warning in distinct.values():
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)


def joined(*groups: Iterable[str]) -> tuple[str, ...]:
    """The warnings of all groups in their order, each once."""
    return tuple(dict.fromkeys(text for group in groups for text in group))
