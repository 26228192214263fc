"""Libraries that come only with one of the package's extras."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from petseg._core import PetsegError


def require(module: str, extra: str = "methods", *, load: bool = True) -> Any:
    """Import `module`, or say how to install it. Without `load`, only check that it is there, which takes no time."""
    if not find_spec(package := module.partition(".")[0]):
        raise PetsegError(f'This needs {package}, which is missing. Install it with: pip install "petseg[{extra}]"')
    return import_module(module) if load else None


@contextmanager
def on_one_thread(module: str) -> Iterator[Any]:
    """`require` a part of scikit-learn, whose sums would otherwise depend on the number of CPUs."""
    loaded = require(module)
    with require("threadpoolctl").threadpool_limits(1):
        yield loaded
