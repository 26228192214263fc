import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter, Token

from petseg._base.wording import counted
from petseg.cli.common import Common, show_table
from petseg.cli.inputs import ScanAgain
from petseg.cli.listing import Listing
from petseg.model.settings import SettingsError, option

if TYPE_CHECKING:
    from petseg.api.result import Result
    from petseg.model.segmentation import Segmentation

_GROUP = Group(
    "Edits",
    help="Give any number; they are made in the order typed. A REGION is a number, a name, an organ, or a point in it: "
    "mm:X,Y,Z in the world (RAS) or voxel:I,J,K from 0. With no edit, the regions are listed.",
)


def _takes(value: str) -> Any:
    return Parameter(parse=False, show=True, metavar=value, group=_GROUP)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Edits:
    """The help for each edit. One hidden option parses them all, since only so is their order known.

    Attributes:
        cut: Another level of the hierarchy, with N regions. Those that you named, shaped or dropped stay.
        recut: The same for all of the body, whatever was done to it.
        coarser: Step one region up the hierarchy.
        finer: Step one region down. The part at the point, or else the larger, keeps the number and name.
        merge: Join regions under the number of the first.
        split: Split a region into its separate pieces, or else by the hierarchy.
        drop: Make regions background.
        grow: Widen a region, by default by one voxel. Needs --scan.
        shrink: Make its rim background, by default one voxel. Needs --scan.
        paint: Give a drawn mask, on any grid, to a region or a new name. Needs --scan.
        erase: Make a drawn mask background. Needs --scan.
        labels: Take over a copy of the labels that was changed in ITK-SNAP or 3D Slicer. Needs --scan.
        add_lesion: Outline one more lesion at this point, as petseg lesions would. Needs --scan.
        name: Name a region.
        color: Give a region a colour.
        organ: Say which organ a region is, or is a part of; n/a for none. An organ's name says so too.
        note: Write text in a region's cell of the column notes.
        names: Name regions from a table with the columns index and name.
        names_from: Name each region after the organ that it overlaps in any label image.
        organs_from: The same, and merge the regions of each organ.
        replay: Repeat the edits in an _edits.json file, or in another folder of results.
    """

    cut: Annotated[str | None, _takes("N")] = None
    recut: Annotated[str | None, _takes("N")] = None
    coarser: Annotated[str | None, _takes("REGION[=STEPS]")] = None
    finer: Annotated[str | None, _takes("REGION[=STEPS]")] = None
    merge: Annotated[str | None, _takes("REGION,...[=NAME]")] = None
    split: Annotated[str | None, _takes("REGION[=PARTS]")] = None
    drop: Annotated[str | None, _takes("REGION,...")] = None
    grow: Annotated[str | None, _takes("REGION[=MM]")] = None
    shrink: Annotated[str | None, _takes("REGION[=MM]")] = None
    paint: Annotated[str | None, _takes("MASK[=REGION]")] = None
    erase: Annotated[str | None, _takes("MASK")] = None
    labels: Annotated[str | None, _takes("FILE")] = None
    add_lesion: Annotated[str | None, _takes("POINT")] = None
    name: Annotated[str | None, _takes("REGION=NAME")] = None
    color: Annotated[str | None, _takes("REGION=RRGGBB")] = None
    organ: Annotated[str | None, _takes("REGION=ORGAN")] = None
    note: Annotated[str | None, _takes("REGION=TEXT")] = None
    names: Annotated[str | None, _takes("FILE")] = None
    names_from: Annotated[str | None, _takes("LABELS")] = None
    organs_from: Annotated[str | None, _takes("LABELS")] = None
    replay: Annotated[str | None, _takes("FILE")] = None


def _in_order(_: type, tokens: Sequence[Token]) -> list[str]:
    return [f"{token.keyword} {token.value}" for token in tokens]


_Count = Annotated[int, Parameter(count=True, negative=(), show_default=False)]
_ALL = Parameter(name=[option(edit.name) for edit in fields(Edits)], converter=_in_order, show=False, negative=())


def run(
    results: Path,
    /,
    *,
    edits: Annotated[list[str] | None, _ALL] = None,
    described: Edits = Edits(),
    undo: _Count = 0,
    redo: _Count = 0,
    reset: Annotated[bool, Parameter(negative=())] = False,
    history: Annotated[bool, Parameter(negative=())] = False,
    listing: Listing = Listing(),
    fwhm: str | None = None,
    report: Annotated[bool | None, Parameter(show_default=False)] = None,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    reading: ScanAgain = ScanAgain(),
    common: Common = Common(),
) -> None:
    """Name and correct regions. Curves, tables and report follow, and every edit can be undone.

    Args:
        results: A folder of results, or one _dseg.nii.gz in it.
        undo: First take back the last edit. Repeat it to take back more.
        redo: First make again the edit that was last taken back. Repeat it for more.
        reset: First take back every edit.
        history: List the edits.
        fwhm: Also correct the curves for partial volume, for this resolution in mm, or auto. Needs --scan.
        report: Write the HTML report anew, or remove it. Default: as when the result was made.
        output: Write the edited result to this folder. Default: in place.
    """
    from petseg._base import notes
    from petseg.api.loading import reopen
    from petseg.api.result import with_labels
    from petseg.store import folder as store

    if sum(map(bool, (undo, redo, reset))) > 1:
        raise SettingsError("Give only one of --undo, --redo and --reset.")
    with common.running(), notes.recorded(), store.using(results):
        saved, present, folder = reopen(results, **asdict(reading))
        start = present.reset() if reset else present.undo(undo) if undo else present.redo(redo) if redo else present
        edited = start
        for edit in edits or []:
            edited = _carry_out(saved, edited, *edit.split(" ", 1))
        asked = edits or undo or redo or reset or fwhm or output or report is not None
        # Left to itself, the command brings the other files up to date with what has been changed by hand.
        is_behind = reading.scan or present.edits != saved.edits or (saved.outdated and saved.scan)
        writes = asked or (is_behind and not (history or listing.given))
        result = with_labels(saved, edited, correct=False) if writes or not history else saved
        table = listing.table(result) if not history and (listing.given or not writes) else None
        if writes:
            result = (result.corrected(fwhm=fwhm) if fwhm else result).completed()
            result.save(output or folder, force=common.force or output is None, report=report)
    if history:
        show_table(["step", "edit"], [[str(step), str(edit)] for step, edit in enumerate(edited.edits, 1)])
    elif table:
        show_table(*table)
    if writes:
        lines = [*_travelled(present, start), _summary(saved.segmentation, edited)]
        common.tell("\n".join(lines) + f": {(output or folder) / result.prefix}_*")


def _travelled(before: "Segmentation", after: "Segmentation") -> list[str]:
    """What --undo or --reset took back, or --redo made again."""
    waiting, later = (labels.history.undone if labels.history else () for labels in (before, after))
    if (count := len(later) - len(waiting)) > 0:
        return [*(f"Took back: {edit}" for edit in reversed(later[:count])), "--redo restores it, until the next edit."]
    return [f"Made again: {edit}" for edit in waiting[:-count]]


def _carry_out(result: "Result", labels: "Segmentation", keyword: str, text: str) -> "Segmentation":
    def number(kind: Callable[[str], Any], word: str, default: Any = None) -> Any:
        try:
            return kind(word) if word else default
        except ValueError:
            what = "a whole number" if kind is int else "a number with a decimal point"
            raise SettingsError(f"{keyword} {text}: {word!r} is not {what}. See petseg edit --help.") from None

    region, equals, value = text.partition("=")
    match keyword.removeprefix("--").replace("_", "-"):
        case "cut" | "recut" as kind:
            return labels.cut(number(int, text), everything=kind == "recut")
        case "coarser":
            return labels.coarser(region, number(int, value, 1))
        case "finer":
            return labels.finer(region, number(int, value, 1))
        case "merge":
            return labels.merge(*_several(labels, region), name=value or None)
        case "split":
            return labels.split(region, number(int, value))
        case "drop":
            return labels.drop(*_several(labels, text))
        case "grow":
            return labels.grow(region, number(float, value.removesuffix("mm")))
        case "shrink":
            return labels.shrink(region, number(float, value.removesuffix("mm")))
        case "paint":
            mask, _, target = text.rpartition("=") if equals and not Path(text).exists() else (text, "", "")
            return labels.paint(mask, target or None)
        case "erase":
            return labels.erase(text)
        case "labels":
            return labels.redraw(text)
        case "add-lesion":
            from petseg.api.lesions import with_lesion

            return with_lesion(result, labels, text)
        case "name" | "color" | "organ" | "note" if not equals:
            raise SettingsError(f"{keyword} {text} lacks its value. Write it like --name 7=liver or --color 7=ff8800.")
        case "name":
            return labels.rename(region, value)
        case "color":
            return labels.recolor(region, value)
        case "organ":
            return labels.annotate(region, organ=value)
        case "note":
            return labels.annotate(region, notes=value)
        case "names":
            return labels.rename(Path(text))
        case "names-from" | "organs-from" as kind:
            return labels.name_from(text, merge=kind == "organs-from")
        case _:
            return labels.replay(text)


def _several(labels: "Segmentation", text: str) -> list[str]:
    """Regions between commas, which a point has too, and a name may."""
    if text in labels.names.values():
        return [text]
    return re.findall(r"\s*(?:mm|voxel):[^,]*,[^,]*,[^,]*|[^,]+", text, re.IGNORECASE)


def _summary(before: "Segmentation", after: "Segmentation") -> str:
    """The regions that are new or other than they were, unless they are many, and the totals."""
    changed = [n for n, size in after.sizes.items() if (size, after.name(n)) != (before.sizes.get(n), before.name(n))]
    lines = [f"{n:>5}  {after.name(n)}  {after.sizes[n] * after.grid.voxel_mm3:,.0f} mm3" for n in changed]
    totals = f"{counted(len(after.sizes), 'region')} after {counted(len(after.edits), 'edit')}"
    return "\n".join([*(lines if len(lines) <= 12 else []), totals])
