"""What the zones of a hierarchy are, and what that makes the regions of any level."""

from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from petseg.model.edits import Columns


class Described(NamedTuple):
    """The label of each region, in the order given, and the names, colours and cells by label."""

    labels: list[int]
    names: dict[int, str]
    colors: dict[int, str]
    columns: Columns


@dataclass(frozen=True)
class Legend:
    """The name, colour and further cells of each zone, by its label.

    Attributes:
        names: Has every zone, with empty text for one without a name.
        colors: As "#rrggbb".
        columns: The cells under each title, such as `organ` and `evidence`.
        wholes: For each part of an organ, the label of the whole organ, which has an entry too.
        first_free: The first label of the regions that are no zone. If it is 1, zones do not keep their labels.
    """

    names: dict[int, str] = field(default_factory=dict)
    colors: dict[int, str] = field(default_factory=dict)
    columns: Columns = field(default_factory=dict)
    wholes: dict[int, int] = field(default_factory=dict)
    first_free: int = 1

    def add(self, label: int, name: str, color: str, cells: dict[str, str]) -> None:
        """Enter a zone, while the legend is being made."""
        self.names[label] = name
        if color:
            self.colors[label] = color
        for title, text in cells.items():
            self.columns.setdefault(title, {})[label] = text

    def entry(self, zones: set[int]) -> int:
        """What a region that holds just these `zones` is, or is a part of. It is 0 for a mixture, as for the rest."""
        entries = zones if len(zones) == 1 else {self.wholes.get(zone, 0) for zone in zones}
        return next(iter(entries)) if len(entries) == 1 else 0

    def describe(self, contents: list[set[int]], sizes: list[int]) -> Described:
        """Label and name regions, given the zones in each. The largest part of a zone has its label and colour."""
        entries = [self.entry(zones) for zones in contents]
        heirs: dict[int, int] = {}
        if self.first_free > 1:
            heirs = {entries[index]: index for index in sorted(range(len(sizes)), key=sizes.__getitem__)}
            heirs.pop(0, None)
        free = (label for label in count(self.first_free) if self.first_free == 1 or label not in self.names)
        labels = [entry if heirs.get(entry) == index else next(free) for index, entry in enumerate(entries)]
        known = sorted(zip(labels, entries, strict=True))
        return Described(
            labels,
            {label: self.names[entry] for label, entry in known if self.names.get(entry)},
            {label: self.colors[label] for label in sorted(heirs) if label in self.colors},
            {
                title: {label: texts[entry] for label, entry in known if entry in texts}
                for title, texts in self.columns.items()
            },
        )
