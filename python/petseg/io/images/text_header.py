"""The keys and values of a text header, as Inveon and Interfile have them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from petseg._base.units import number
from petseg._core import PetsegError
from petseg.io.text.tables import plain_key, read_bytes


def header_lines(path: Path) -> list[str]:
    # Only names and comments stray from ASCII, and no number depends on them.
    return re.split(r"[\r\n]+", read_bytes(path).decode("utf-8-sig", "replace"))


class TextHeader:
    """Keys ignore case, spaces and punctuation, and may repeat. Each method takes several spellings of one key."""

    def __init__(self, path: Path, pairs: Iterable[tuple[str, str]]) -> None:
        self.path = path
        self._values: dict[str, list[str]] = defaultdict(list)
        for key, value in pairs:
            if value.strip():
                self._values[plain_key(key)].append(value.strip())

    def texts(self, *keys: str) -> list[str]:
        return next(filter(None, map(self._values.get, map(plain_key, keys))), [])

    def text(self, *keys: str) -> str:
        return next(iter(self.texts(*keys)), "")

    def numbers(self, *keys: str) -> list[float]:
        """The numbers of every line with the key. A line may have a list in braces."""
        words = [
            word
            for text in self.texts(*keys)
            for word in (re.findall(r"[^{},\s]+", text) if text[0] == "{" else text.replace(",", ".").split())
        ]
        values = [value for word in words if (value := number(word)) is not None and abs(value) < 1e30]
        if len(values) < len(words):
            raise PetsegError(f"{self.path.name} has {self.text(*keys)[:40]!r} for {keys[0]}. Make it a number.")
        return values

    def number(self, *keys: str, default: float | None = None) -> float:
        value = next(iter(self.numbers(*keys)), default)
        if value is None:
            raise PetsegError(f"{self.path.name} lacks {keys[0]!r}. It is incomplete: copy or export it again.")
        return value

    def integer(self, *keys: str, default: int | None = None) -> int:
        value = self.number(*keys, default=default)
        if value != int(value):
            raise PetsegError(f"{self.path.name} has {value:g} for {keys[0]}. Make it a whole number.")
        return int(value)

    def optional(self, *keys: str) -> float:
        """A number that the image can be read without; 0, as scanners write for unknown, if it is not one."""
        return number(self.text(*keys).replace(",", ".")) or 0.0
