from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from cyclopts import Parameter

from petseg.cli.common import Common, Output
from petseg.model.settings import SettingsError


@Parameter(name="*", group="The grid: each takes values of petseg segment, separated by commas", negative=())
@dataclass(frozen=True, kw_only=True)
class Sweep:
    """The settings to compare. One that is left out keeps each method's default.

    Attributes:
        method: Default: kmeans,minibatch,fuzzy,gmm.
        segments: Such as 15,20,25,30.
        denoise: Of none,gaussian,median,wavelet,tv,nlmeans.
        scale: Of none,zscore,log,logistic,sum-to-one,duration.
        reduce: Of none,pca,svd,ica,pattern-pca.
        components: How many features the reduction keeps.
        sigma: The Gaussian's width, in voxels.
        window: The median's box, in voxels.
        strength: Of wavelet, tv and nlmeans.
        drop_frames: How many early frames to leave out.
        coordinates: The positions' share of the features' variance.
        min_size: The smallest connected piece, in voxels.
        tiles: How many tiles.
        parcels: How many parcels.
        linkage: Of ward,average,single.
        preset: jaakkola, for the published pipeline in whatever is not varied.
        seed: For several random starts.
    """

    method: str | None = None
    segments: str | None = None
    denoise: str | None = None
    scale: str | None = None
    reduce: str | None = None
    components: str | None = None
    sigma: str | None = None
    window: str | None = None
    strength: str | None = None
    drop_frames: str | None = None
    coordinates: str | None = None
    min_size: str | None = None
    tiles: str | None = None
    parcels: str | None = None
    linkage: str | None = None
    preset: str | None = None
    seed: str | None = None


def run(
    *files: Path,
    output: Output,
    selection: Literal["single", "three", "union"] = "union",
    frames: str | None = None,
    grid: Sweep = Sweep(),
    common: Common = Common(),
) -> None:
    """Score every combination of methods and preprocessing against reference organs.

    Run it again to resume, or with a larger grid: finished runs are kept, unless --force is given.

    Args:
        files: SCAN TRUTH for each scan, or one table with the columns scan and truth (and mask, group, frames).
        output: The folder for the tables and figures.
        selection: How many segments may stand for an organ in the statistics.
        frames: The frame times of the scans that the table gives none for, like 30x10,15x60,4x300.
    """
    from petseg.studies.compare import Case, compare
    from petseg.studies.compare.files import PREFIX, read_cases

    if len(files) == 1 and files[0].suffix.lower() in (".tsv", ".csv", ".txt"):
        cases = [Case(**{"frames": frames} | row) for row in read_cases(files[0])]
    elif files and not len(files) % 2:
        cases = [Case(scan, truth, frames=frames) for scan, truth in zip(files[::2], files[1::2], strict=True)]
    else:
        raise SettingsError("Give each scan followed by its reference labels, or one .tsv or .csv table of them.")
    lists = {name: list(map(_value, text.split(","))) for name, text in asdict(grid).items() if text is not None}
    with common.running():
        compare(cases, output, selection=selection, force=common.force, **lists)  # type: ignore[arg-type]
    common.tell(f"Tables and figures: {output / PREFIX}_*")


def _value(text: str) -> Any:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text.strip()
