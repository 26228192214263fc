"""Seeded damage to the headers that petseg parses itself. FUZZ_ROUNDS in the environment makes the search longer."""

import os
import re
import warnings

import numpy as np
import pydicom
import pytest
from pydicom import uid
from test_interfile import DEPTH, SIEMENS, image
from writers import DATA, dataset, dicom, interfile, inveon, itk, save, values

from petseg import PetsegError
from petseg.io import load_scan
from petseg.io.images.dicom import files

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 100))
NASTY = [
    "", "0", "-1", "1", "2", "0.5", "1e-30", "1e29", "1e400", "nan", "-inf", "99999999999", "1 2", "{}", "{1,2}", "{,",
    "x", "\0", "../x", "é", "none", "(0,0,0)", "9999:99:99",
]  # fmt: skip
TEXT_HEADERS = {
    "inveon": lambda folder: inveon(folder, subject_orientation=3).with_suffix(".img.hdr"),
    "stir": lambda folder: interfile(
        folder, **{"patient orientation": "head_in", "patient rotation": "prone", "first pixel offset (mm) [1]": 1}
    ),
    "siemens": lambda folder: image(folder / "a.v.hdr", DATA[..., 0], DEPTH, SIEMENS),
    "nrrd": lambda folder: itk(folder, "a.nhdr"),
    "metaimage": lambda folder: itk(folder, "a.mhd"),
}


def outcome(path):
    """Any other exception fails the test."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            scan = load_scan(path)
            assert values(scan).shape == (*scan.grid.shape, scan.n_frames)
    except PetsegError:
        return "refused"
    return "read"


def damaged(lines, random):
    """A line is dropped, repeated or cut, or one of its words is replaced."""
    lines, at = list(lines), random.integers(len(lines))
    words = list(re.finditer(r"[-\w.]+", lines[at])) or [re.match("", "")]
    word = words[random.choice([-1, random.integers(len(words))])]
    replaced = lines[at][: word.start()] + random.choice(NASTY) + lines[at][word.end() :]
    lines[at : at + 1] = [[], [lines[at]] * 2, [lines[at][: word.start()]], *[[replaced]] * 5][random.integers(8)]
    return lines


@pytest.mark.parametrize("kind", TEXT_HEADERS)
def test_a_damaged_text_header_is_read_or_refused(tmp_path, kind):
    header, random = TEXT_HEADERS[kind](tmp_path), np.random.default_rng(0)
    lines, outcomes = header.read_text().splitlines(), set()
    for _ in range(ROUNDS):
        header.write_text("\n".join(damaged(damaged(lines, random), random)) + "\n", "utf-8")
        outcomes.add(outcome(header))
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("kind", ["inveon", "stir", "siemens"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_line_ends_spaces_and_a_byte_order_mark_change_nothing(tmp_path, kind, ending):
    header = TEXT_HEADERS[kind](tmp_path)
    before = load_scan(header)
    header.write_bytes((" " + ending * 2).join(header.read_text().splitlines()).encode("utf-8-sig"))
    after = load_scan(header)
    np.testing.assert_array_equal(values(after), values(before))
    assert (after.grid.matches(before.grid), after.metadata) == (True, before.metadata)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_damaged_dicom_is_read_or_refused(tmp_path, syntax):
    paths, random, outcomes = (
        sorted(dicom(tmp_path, syntax=syntax, frames=2).iterdir()),
        np.random.default_rng(0),
        set(),
    )
    for _ in range(ROUNDS):
        path = paths[random.choice([0, random.integers(len(paths))])]  # pydicom reads the first too
        whole = path.read_bytes()
        content = np.frombuffer(whole, np.uint8).copy()
        content[random.integers(132, len(whole), size=2)] = random.choice(list(b"\0\1\x7f\xfe\xff-.09e\\ "), 2)
        path.write_bytes(content.tobytes())
        outcomes.add(outcome(tmp_path))
        path.write_bytes(whole)
    assert outcomes == {"read", "refused"}


def nested(random, depth):
    """An item with tags that the scanner looks for, in sequences of defined or undefined length."""
    item = dataset(Modality="CT", Rows=int(random.integers(99)), SeriesDescription="x" * random.integers(60))
    item.is_undefined_length_sequence_item = bool(random.integers(2))
    if depth:
        item.ReferencedImageSequence = [nested(random, depth - 1) for _ in range(random.integers(3))]
        item["ReferencedImageSequence"].is_undefined_length = bool(random.integers(2))
    return item


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_the_scanner_finds_what_pydicom_finds(tmp_path, syntax):
    source, random = pydicom.dcmread(next(dicom(tmp_path, frames=1).iterdir())), np.random.default_rng(0)
    for _ in range(ROUNDS // 4):
        source["ReferencedImageSequence"] = nested(random, 4)["ReferencedImageSequence"]
        source.add_new(0x00091001, "OB", random.bytes(2 * random.integers(10_000)))
        save(source, path := tmp_path / "a.dcm", syntax)
        (found,) = files.read_files([str(path)])
        offset, size = found.pixels
        assert found.tags == files.tags_of(pydicom.dcmread(path))
        assert path.read_bytes()[offset : offset + size] == source.PixelData
