"""A batch's folder as a BIDS derivative: its description, its protocol, and the names of its results."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from petseg._base.wording import listed
from petseg._core import PetsegError, __version__
from petseg.api.arguments import resolve
from petseg.io import outputs
from petseg.io.text.protocols import Protocol
from petseg.io.text.sidecar import write_json
from petseg.io.text.tables import read_lines
from petseg.model.settings import CorrectionSettings, FitSettings, Settings, names
from petseg.store import derivatives, products
from petseg.studies import fingerprints
from petseg.studies.batch import numbering, tables
from petseg.studies.batch.listing import Entry
from petseg.studies.batch.records import Record

_DESCRIPTION, _PROTOCOL, _IGNORED = "dataset_description.json", "code/protocol.toml", ".bidsignore"
_OWN_FILES = (*tables.FILES, numbering.TABLE)


def protocol_for(root: Path, given: Protocol | str | Path | None, options: Mapping[str, Any]) -> Protocol:
    """The protocol that is `given`, or else the derivative's own, with `options` in place of its values."""
    if given is not None or not ((root / _DESCRIPTION).exists() and (root / _PROTOCOL).exists()):
        return Protocol.load(given).overridden(**options)
    stored = Protocol.load(root / _PROTOCOL)
    settings = replace(stored.settings, with_anatomy=None)
    if (options.get("method") or settings.method) != settings.method or options.get("preset"):
        of_any_method = ("suv", *names(CorrectionSettings, FitSettings))
        settings = Settings(**{name: getattr(settings, name) for name in of_any_method})
    return replace(stored, settings=settings).overridden(**options)


def filled_in(asked: Protocol, **guides: Any) -> Protocol:
    """With its files read and its defaults written out, so that it tells a change in either from a rerun."""
    settings = resolve(replace(asked.settings, with_anatomy=None), **guides)[1]
    # Each scan's record says whether it had an anatomy.
    return Protocol().overridden(**replace(asked, settings=replace(settings, with_anatomy=None)).plain())


def begin(root: Path, protocol: Protocol, entries: Sequence[Entry], *, force: bool) -> None:
    """Make `root` a derivative of petseg's, unless it is something else."""
    file, is_ours = root / _PROTOCOL, (root / _DESCRIPTION).exists()
    changed = not file.exists() or _differs(file, protocol)
    if is_ours and not derivatives.is_signed(root / _DESCRIPTION):
        raise PetsegError(f"{root} holds another dataset. Choose a folder of its own, like derivatives/petseg.")
    if is_ours and changed and not force:
        _refuse_mixing(root, protocol, entries)
    if not is_ours:
        for path in (root / name for name in (*_OWN_FILES, *[_PROTOCOL] * changed)):
            # Another job of an array may have begun the derivative meanwhile.
            is_free = force or not path.exists() or (root / _DESCRIPTION).exists()
            outputs.check_free(path.parent, path.stem, force=is_free)
    with outputs.staged(root, force=True) as scratch:
        if not is_ours:
            made = {"Name": "petseg", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
            write_json(scratch / _DESCRIPTION, made | {"GeneratedBy": [{"Name": "petseg", "Version": __version__}]})
        earlier = read_lines(root / _IGNORED) if (root / _IGNORED).exists() else []
        patterns = dict.fromkeys(
            filter(None, [*earlier, *(f"/{name}" for name in _OWN_FILES), *products.outside_bids()])
        )
        (scratch / _IGNORED).write_text("\n".join(patterns) + "\n", "utf-8", newline="\n")
    if changed:  # the user's comments stay for as long as the settings do
        protocol.save(file, force=True)


def distinct_segs(root: Path, entries: Sequence[Entry], method: str) -> dict[str, str]:
    """A `seg` entity of its own, such as lmaFDG, for each scan that petfit could not tell from another.

    petfit pairs curves with volumes by sub, ses, run and seg alone. A result that is there keeps its name.
    """
    plain, present = derivatives.entity(method), {record.base.name: record.name for record in Record.every(root)}
    sharing = Counter(_split(name)[0] for name in {*present.values(), *(entry.name for entry in entries)})
    segs = {}
    for name in (entry.name for entry in entries):
        paired, others = _split(name)
        is_ambiguous = sharing[paired] > 1 and derivatives.prefix(name, plain) not in present
        if is_ambiguous or derivatives.prefix(name, plain + others) in present:
            segs[name] = plain + others
    return segs


def _split(name: str) -> tuple[tuple[str, ...], str]:
    """The entities that petfit pairs files by, and the values of the others."""
    paired = tuple(part for part in name.split("_") if part.startswith(("sub-", "ses-", "run-")))
    return paired, "".join(part.partition("-")[2] for part in name.split("_") if part not in paired)


def _refuse_mixing(root: Path, protocol: Protocol, entries: Sequence[Entry]) -> None:
    """Scans that this batch does not list cannot be segmented again under a new protocol."""
    listed_now, digest = {entry.name for entry in entries}, fingerprints.digest(protocol.plain())
    others = {r.name for r in Record.every(root) if r.name not in listed_now and r.read().get("Protocol") != digest}
    if others:
        raise PetsegError(
            f"{root} also holds {listed(sorted(others))}, made with other settings. Leave the settings out to use "
            "the same, or choose another folder. With --force, those results stay and are marked outdated."
        )


def _differs(file: Path, protocol: Protocol) -> bool:
    try:
        return filled_in(Protocol.load(file)).plain() != protocol.plain()
    except PetsegError:
        return True
