from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from petseg.cli.common import Common, Output
from petseg.cli.inputs import ScanOptions


def run(
    *pairs: Annotated[Path, Parameter(name="SCAN LABELS ...")],
    output: Output,
    mask: Annotated[list[Path] | None, Parameter(consume_multiple=True, negative=())] = None,
    use: Annotated[list[str] | None, Parameter(consume_multiple=True, negative=())] = None,
    blood_voxels: int = 0,
    reading: ScanOptions = ScanOptions(),
    common: Common = Common(),
) -> None:
    """Make the class curves for --method supervised from labelled scans.

    Args:
        pairs: One or more scans, each followed by its label image. Classes are matched by name, or else by number.
        output: The table to write, such as classes.tsv.
        mask: One for each scan: what its frames are z-scored over, such as the brain. Default: the body.
        use: The names of the classes to keep. The first is the reference tissue. Default: all.
        blood_voxels: Add a class "blood" from this many voxels, the brightest of the first 90 s. 40 suits a brain.
    """
    from petseg.api.classes import make_classes
    from petseg.io import outputs
    from petseg.io.text.classes import write_classes
    from petseg.model.settings import SettingsError

    if not pairs or len(pairs) % 2:
        raise SettingsError("Give each scan followed by its labels: petseg classes SCAN LABELS [SCAN LABELS ...].")
    if output.is_dir():
        raise SettingsError(f"{output} is a folder. Give the name of the table to write, such as classes.tsv.")
    with common.running():
        outputs.check_free(output.parent, output.name, force=common.force)
        scans = [reading.load(path, keep=False) for path in pairs[::2]]
        classes = make_classes(scans, pairs[1::2], mask, use=use, blood_voxels=blood_voxels)
        with outputs.staged(output.parent, force=common.force) as scratch:
            write_classes(scratch / output.name, classes)
    common.tell(f"{len(classes.names)} classes from {len(scans)} scans: {output}")
