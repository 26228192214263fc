"""Keeping what several runs on one scan have in common, so that a comparison computes it once."""

from collections.abc import Callable
from typing import Any, TypeVar

from petseg.model.settings import Settings

T = TypeVar("T")

_BODY = ("drop_frames", "body")
_CURVES = (*_BODY, "denoise", "sigma", "time_sigma", "window", "strength")
SHARED = {
    "outlines": _BODY,
    "bodies": _BODY,
    "parcels": (*_BODY, "parcels"),
    "curves": _CURVES,
    "scaled": (*_CURVES, "scale"),
    "reduced": (*_CURVES, "scale", "reduce", "components", "seed"),
}
"""The steps that runs can share, and the settings that each depends on."""


class Memory:
    """The latest result of each step, for a series of runs on one scan and mask."""

    def __init__(self, keep: bool = True) -> None:
        self._keep = keep
        self._latest: dict[str, tuple[list[Any], Any]] = {}

    def recall(self, step: str, settings: Settings, compute: Callable[[], T]) -> T:
        if not self._keep:
            return compute()
        key = [getattr(settings, setting) for setting in SHARED[step]]
        if step not in self._latest or self._latest[step][0] != key:
            self._latest.pop(step, None)
            self._latest[step] = key, compute()
        return self._latest[step][1]


FORGETFUL = Memory(keep=False)


def sharing_order(settings: Settings) -> list[str]:
    """A sort key under which runs that can share a step follow each other."""
    return [repr(getattr(settings, name)) for name in (*SHARED["reduced"], "parcels")]
