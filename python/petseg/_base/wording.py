"""Putting names and counts into messages."""

from collections.abc import Sequence
from difflib import get_close_matches


def listed(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def suggestion(wrong: object, known: Sequence[str], otherwise: str | None = None) -> str:
    """A sentence that offers the name nearest to `wrong`. If none is near, it is `otherwise` or a list of them."""
    names = {name.casefold(): name for name in known}
    near = get_close_matches(str(wrong).casefold(), names, 1)
    return f"Did you mean {names[near[0]]!r}?" if near else otherwise or f"Choose from {listed(known, 15)}."


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
