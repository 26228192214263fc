"""The names and colours of labels: BIDS tables, MOOSE's list, and the colour tables of ITK-SNAP and 3D Slicer."""

import re
from collections.abc import Mapping
from pathlib import Path

from petseg._base.limits import MAX_LABEL
from petseg._core import PetsegError
from petseg.io.text.sidecar import read_json
from petseg.io.text.tables import Table, is_number, plain_key, read_table

_INDEX = ("index", "label value", "label id", "label index", "label number", "idx", "id", "value", "number", "label")
_NAME = ("name", "label name", "region name", "region", "organ", "structure", "label")
_LIKE_INDEX = re.compile("(label|roi|voi|region|seg|segment|organ|voxel|mask)(id|index|idx|no|nr|num|number|value)")


def read_label_table(path: str | Path) -> tuple[dict[int, str], dict[int, str]]:
    """Each label's name, and its colour as "#rrggbb" where the table has one. Label 0 is left out."""
    if Path(path).suffix.lower() == ".json":
        return _moose_names(Path(path)), {}
    table = read_table(path, titles=_INDEX + _NAME)
    index, name, rgb = _columns(table)
    names: dict[int, str] = {}
    colors: dict[int, str] = {}
    written = table.find("color", "colour")
    channels = table.matrix(rgb, missing=True) if rgb else None
    for row, (value, cells) in enumerate(zip(table.numbers(index), table.rows, strict=True)):
        label = int(value)
        if label != value or not 0 <= label <= MAX_LABEL:
            raise table.error(row, f"the label {value:g} is not a whole number from 0 to {MAX_LABEL}")
        if names.get(label, cells[name]) != cells[name]:
            raise table.error(row, f"label {label} is named both {names[label]!r} and {cells[name]!r}")
        if label and cells[name] not in ("", "n/a"):
            names[label] = cells[name]
        if label and channels is not None and ((channels[row] >= 0) & (channels[row] <= 255)).all():
            colors[label] = hex_color(*channels[row])
        elif label and written is not None and re.fullmatch("#?[0-9a-fA-F]{6}", cells[written]):
            colors[label] = "#" + cells[written][-6:].lower()
    return names, colors


def _moose_names(path: Path) -> dict[int, str]:
    organs = read_json(path).get("organ_indices", ())
    try:
        return {int(label): str(organ["name"]) for label, organ in organs.items() if int(label)}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise PetsegError(f"{path.name} is not MOOSE's organ_indices.json. Give a table of index and name.") from None


def _columns(table: Table) -> tuple[int, int, list[int]]:
    """Where the label, its name and its red, green and blue are."""
    index = _index_column(table)
    name = next((column for title in _NAME if (column := table.find(title)) not in (None, index)), None)
    if index is not None and name is not None:
        rgb = [table.find(color[0], color, f"color {color[0]}") for color in ("red", "green", "blue")]
        return index, name, [] if None in rgb else [column for column in rgb if column is not None]
    if table.width == 8 and not table.header:
        return 0, 7, [1, 2, 3]  # ITK-SNAP
    if table.width == 6 and not table.header:
        return 0, 1, [2, 3, 4]  # Slicer and FreeSurfer
    is_index_and_name = table.width == 2 and table.rows and table.rows[0][0].isdecimal()
    if is_index_and_name and table.find("color", "colour") is None and not all(map(is_number, table.texts(1))):
        return 0, 1, []
    raise PetsegError(
        f"{table.source} needs the columns index and name, or the layout of an ITK-SNAP or Slicer colour table; "
        f"it begins with {(table.header or table.rows[0])[:8]}."
    )


def _index_column(table: Table) -> int | None:
    """The column of label numbers. Two that could be it must agree: "index" may only count a data frame's rows."""
    titled = [column for title in _INDEX if (column := table.find(title)) is not None]
    # Such as "roi_id" or "LabelNo".
    similar = [column for column, title in enumerate(table.header) if _LIKE_INDEX.fullmatch(plain_key(title))]
    whole = [column for column in titled + similar if all(cell.isdecimal() for cell in table.texts(column))]
    first = next((column for column in titled if any(map(is_number, table.texts(column)))), next(iter(titled), None))
    for other in whole:
        if first is not None and (table.numbers(first) != table.numbers(other)).any():
            raise PetsegError(
                f"Both {table.header[first]!r} and {table.header[other]!r} of {table.source} could be the label's "
                "number, and they differ. Remove or retitle the one that is not."
            )
    return first


def hex_color(red: float, green: float, blue: float) -> str:
    return f"#{round(red):02x}{round(green):02x}{round(blue):02x}"


def rgb_color(color: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(color[1:]))


def write_itksnap(path: Path, names: Mapping[int, str], colors: Mapping[int, str]) -> None:
    """A label description file: index, red, green, blue, opacity from 0 to 1, visible, mesh visible, name."""
    lines = ["# ITK-SnAP Label Description File", '0 0 0 0 0 0 0 "Clear Label"']
    for label, name in names.items():
        quotable = " ".join(name.replace('"', "'").split())
        lines.append(f'{label} {" ".join(map(str, rgb_color(colors[label])))} 1 1 1 "{quotable}"')
    path.write_text("\n".join(lines) + "\n", "utf-8", newline="\n")


def write_slicer(path: Path, names: Mapping[int, str], colors: Mapping[int, str]) -> None:
    """A .ctbl colour table: index, name without spaces, red, green, blue, opacity from 0 to 255."""
    lines = ["# Color table file", f"# {max(names, default=0) + 1} values", "0 Background 0 0 0 0"]
    for label, name in names.items():
        word = "_".join(name.replace('"', "'").split())
        lines.append(f"{label} {word} {' '.join(map(str, rgb_color(colors[label])))} 255")
    path.write_text("\n".join(lines) + "\n", "utf-8", newline="\n")
