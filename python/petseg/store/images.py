"""A result's images, which are large and so are read only on demand."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from petseg.io.images.formats import open_image
from petseg.model.scan import Volume


class StoredImages(Mapping[str, Volume]):
    """Images that stay in their files until they are asked for."""

    def __init__(self, files: dict[str, Path]) -> None:
        self._files = files

    def __getitem__(self, key: str) -> Volume:
        return np.asfortranarray(next(open_image(self._files[key]).read()), np.float32)

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __contains__(self, key: object) -> bool:
        return key in self._files
