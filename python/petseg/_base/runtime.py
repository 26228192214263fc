"""How work runs: on how many threads, and who hears of its progress."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import TypeVar

from petseg import _core
from petseg._base import resources
from petseg._core import PetsegError

T = TypeVar("T")

Listener = Callable[[str, float | None], None]
"""Hears a stage's name and the fraction of it that is done, or None while that is unknown."""


@dataclass(frozen=True)
class _Runtime:
    threads: int = 0
    listener: Listener | None = None
    stage: str = ""


_current: ContextVar[_Runtime] = ContextVar("petseg runtime", default=_Runtime())  # noqa: B039 - it is frozen


def _activate(runtime: _Runtime) -> None:
    _current.set(runtime)
    _core.configure(runtime.threads, runtime.listener and partial(runtime.listener, runtime.stage))


@contextmanager
def _using(runtime: _Runtime) -> Iterator[None]:
    before = _current.get()
    _activate(runtime)
    try:
        yield
    finally:
        _activate(before)


def threads(count: int | None) -> AbstractContextManager[None]:
    """Use `count` threads inside a `with` block. None keeps the present number, at first every CPU allowed.

    Results do not depend on it.
    """
    if count is not None and count < 1:
        raise PetsegError(f"Cannot run on {count} threads. Give 1 or more, or leave it out to use every CPU.")
    return _using(replace(_current.get(), threads=count or _current.get().threads))


def thread_count() -> int:
    """How many threads the work may use now."""
    return _current.get().threads or resources.cpus()


@contextmanager
def meanwhile(work: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Do `work` on another thread during a `with` block, which gets a function that waits for the result.

    Call that once: it hands the result over, so that its memory can be freed. Leaving the block abandons the work.
    With one thread, the work is done only when the result is asked for.
    """
    if thread_count() == 1:
        yield work
        return
    from concurrent.futures import ThreadPoolExecutor

    abandoned = Event()

    def check(_stage: str, _fraction: float | None) -> None:
        if abandoned.is_set():
            raise PetsegError("The work was abandoned.")

    with ThreadPoolExecutor(1, "petseg-meanwhile", _activate, (_Runtime(_current.get().threads, check),)) as thread:
        pending = [thread.submit(work)]
        try:
            yield lambda: pending.pop().result()
        finally:
            abandoned.set()


def progress(listener: Listener | None) -> AbstractContextManager[None]:
    """Tell `listener` how the work inside a `with` block advances."""
    return _using(replace(_current.get(), listener=listener))


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Name the work inside a `with` block for the listener."""
    with _using(replace(_current.get(), stage=name)):
        advance(None)
        yield


def advance(fraction: float | None) -> None:
    """Report how much of the present stage is done."""
    runtime = _current.get()
    if runtime.listener:
        runtime.listener(runtime.stage, fraction)
