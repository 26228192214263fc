"""Editing saved results: the command, other tools' changes, and reruns."""

import csv
import json
import shutil

import nibabel
import numpy as np
import pytest

import petseg
from petseg.io import write_frames

BASE = "rat_seg-lma"


@pytest.fixture(scope="module")
def saved(tmp_path_factory, phantom):
    folder = tmp_path_factory.mktemp("saved")
    write_frames(folder / "rat_pet.nii", phantom.scan.frames(), phantom.scan.grid, phantom.scan.n_frames)
    times = {"FrameTimesStart": list(phantom.scan.timing.start), "FrameDuration": list(phantom.scan.timing.duration)}
    (folder / "rat_pet.json").write_text(json.dumps(times))
    petseg.segment(folder / "rat_pet.nii", segments=15, organs=False, report=False).save(folder / "out")
    return folder


@pytest.fixture
def scan(saved):
    return saved / "rat_pet.nii"


@pytest.fixture
def out(saved, tmp_path):
    return shutil.copytree(saved / "out", tmp_path / "résultats 1")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.suffix != ".html"}


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def labels_in(folder, base=BASE):
    return np.asarray(nibabel.load(folder / f"{base}_dseg.nii.gz").dataobj)


def assert_consistent(folder, data, base=BASE):
    labels = labels_in(folder, base)
    names = {int(row["index"]): row["name"] for row in table(folder / f"{base}_dseg.tsv")}
    curves = table(folder / f"{base}_tacs.tsv")
    assert list(names) == np.unique(labels[labels > 0]).tolist()
    assert list(curves[0])[2:] == [row["name"] for row in table(folder / f"{base}_morph.tsv")] == list(names.values())
    for label, name in names.items():
        expected = data[labels == label].mean(axis=0, dtype=float)
        np.testing.assert_allclose([float(row[name]) for row in curves], expected, rtol=1e-7, atol=1e-5)


def paint_in_place(folder):
    """As a tool would that saves in another orientation and type."""
    path = folder / f"{BASE}_dseg.nii.gz"
    painted = labels_in(folder).copy()
    painted[10:14, 10:14, 30:34] = 40
    image = nibabel.Nifti1Image(painted.astype(np.float32), nibabel.load(path).affine)
    nibabel.save(image.as_reoriented([[1, -1], [0, 1], [2, -1]]), path)
    return painted


def test_edits_are_made_in_the_order_typed_and_undone(cli, out, phantom_data):
    before = contents(out)
    edits = ["--name", "15=hot, spot", "--merge", "hot, spot=hot", "--merge", "hot,voxel:16,12,8,14", "--finer", "hot"]
    assert cli("edit", out, *edits, "--drop", "1").status == 0
    assert_consistent(out, phantom_data)
    listed = json.loads((out / f"{BASE}_edits.json").read_text())
    assert listed["Edits"][2:] == [
        {"edit": "merge", "regions": ["hot", "voxel:16,12,8", 14]},
        {"edit": "finer", "region": "hot", "steps": 1},
        {"edit": "drop", "regions": [1]},
    ]
    assert cli("edit", out, "--undo", "--undo").status == 0
    assert len(cli("edit", out, "--history").out.splitlines()) == 1 + 3
    assert cli("edit", out, "--reset").status == 0
    after = contents(out)
    assert after.keys() == before.keys()
    assert all(after[name] == before[name] for name in before if "_dseg" in name)
    assert not petseg.holds_manual_work(out)


def test_the_listing_gives_a_point_in_each_region_and_writes_nothing(cli, out):
    before, result = contents(out), petseg.load(out)
    rows = list(csv.DictReader(cli("edit", out).out.splitlines(), delimiter="\t"))
    assert [int(row["index"]) for row in rows] == list(range(1, 16))
    assert all(result.find(row["point"]) == result.find(row["voxel"]) == int(row["index"]) for row in rows)
    assert cli("edit", out, "--at", rows[6]["point"]).out.splitlines()[1].startswith("7\t")
    assert contents(out) == before


@pytest.mark.parametrize(
    ("edit", "status", "message"),
    [
        (["--cut", "many"], 2, "not a whole number"),
        (["--name", "liver"], 2, "7=liver"),
        (["--cut", "9", "--drop", "99"], 1, "no region 99"),
        (["--grow", "15=4"], 1, "--scan"),
        (["--fwhm", "3"], 1, "--scan"),
        (["--paint", "nowhere.nii=x"], 1, "does not exist"),
    ],
)
def test_a_failed_edit_changes_nothing(cli, out, edit, status, message):
    before, run = contents(out), cli("edit", out, *edit)
    assert (run.status, message in run.err) == (status, True)
    assert contents(out) == before


def test_another_scan_is_refused(cli, out, nifti, phantom, phantom_data):
    other = nifti("other.nii", phantom_data * 1.1, phantom.scan.grid.affine)
    assert "does not give the curves" in cli("edit", out, "--grow", "15", "--scan", other).err
    shorter = nifti("shorter.nii", phantom_data[..., 1:], phantom.scan.grid.affine)
    assert "scan that was segmented" in cli("edit", out, "--grow", "15", "--scan", shorter).err


def test_names_from_a_table_stay_text(cli, out, tmp_path, phantom_data):
    names = tmp_path / "names.csv"
    names.write_text(
        '\ufeffIndex;Name\r\n3;rein é\r\n4;rein é\r\n5;"=1+1"\r\n6;a "b"\r\n7;#1\r\n99;gone\r\n', newline=""
    )
    assert "99 (gone)" in cli("edit", out, "--names", names).err
    assert [row["name"] for row in table(out / f"{BASE}_dseg.tsv")][2:6] == ["rein é_3", "rein é_4", "'=1+1", 'a "b"']
    assert len(petseg.load(out).edits) == 1  # what was written is not taken for a change by hand
    assert cli("edit", out, "--merge", "rein é").status == 0
    assert_consistent(out, phantom_data)


def test_changes_from_other_tools_come_back_as_edits(cli, out, scan, phantom_data):
    before, painted = labels_in(out), paint_in_place(out)
    names = out / f"{BASE}_dseg.tsv"
    names.write_text(names.read_text().replace("segment_3\t", "liver\t") + "40\tlesion\t#ff0000\n")
    assert "--scan" in cli("edit", out).err
    assert cli("edit", out, "--scan", scan).status == 0
    np.testing.assert_array_equal(labels_in(out), painted)
    assert petseg.load(out).segmentation.names == {3: "liver", 40: "lesion"}
    assert_consistent(out, phantom_data)
    assert cli("edit", out, "--undo", "--undo").status == 0
    np.testing.assert_array_equal(labels_in(out), before)
    assert_consistent(out, phantom_data)


def test_a_list_is_replayed_elsewhere_and_followed_when_changed(cli, out, saved, scan, nifti, phantom, tmp_path):
    mask = np.zeros(phantom.scan.grid.shape, np.uint8)
    mask[10:14, 10:14, 30:34] = 1
    drawn = nifti("Jane Doe.nii", mask, phantom.scan.grid.affine)
    assert cli("edit", out, "--cut", "25", "--paint", f"{drawn}=lesion", "--drop", "2", "--scan", scan).status == 0
    assert not any(b"Jane" in content or b"rat_pet" in content for content in contents(out).values())
    listed = out / f"{BASE}_edits.json"
    assert cli("edit", saved / "out", "--replay", listed, "--scan", scan, "-o", tmp_path / "again").status == 0
    assert contents(tmp_path / "again") == contents(out)
    assert petseg.load(out).replay(listed).edits == petseg.load(out).edits

    content = json.loads(listed.read_text())
    listed.write_text(json.dumps(content | {"Edits": content["Edits"][1:2]}))
    assert cli("edit", out).status == 0
    np.testing.assert_array_equal(labels_in(out), np.where(mask, 16, labels_in(saved / "out")))
    listed.write_text(json.dumps(content | {"FormatVersion": 2}))
    assert "FormatVersion" in cli("edit", out).err


def rename_in_table(folder):
    names = folder / f"{BASE}_dseg.tsv"
    names.write_text(names.read_text().replace("segment_3\t", "liver\t"))


@pytest.mark.parametrize(
    "work",
    [
        paint_in_place,
        rename_in_table,
        lambda folder: petseg.load(folder).merge(1, 2).save(folder, force=True),
        lambda folder: (folder / f"{BASE}_dseg.tsv").write_text("index\tname\n3\tliver\n3\tspleen\n"),
        lambda folder: (paint_in_place(folder), (folder / f"{BASE}_history.npz").unlink()),
    ],
)
def test_a_rerun_never_overwrites_manual_work(cli, out, scan, work):
    stale = petseg.load(out)
    assert not petseg.holds_manual_work(out)
    work(out)
    before = contents(out)
    assert petseg.holds_manual_work(out)
    assert "manual work" in cli("segment", scan, "-o", out, "--force").err
    with pytest.raises(petseg.PetsegError, match="manual work"):
        stale.rename(5, "other").save(out, force=True)
    assert contents(out) == before


def test_corrected_curves_follow_or_go(cli, out, scan):
    corrected = out / f"{BASE}_pvc-gtm_tacs.tsv"
    assert cli("pvc", scan, out / f"{BASE}_dseg.nii.gz", "--fwhm", "4", "-o", out).status == 0
    before = table(corrected)
    assert cli("edit", out, "--name", "15=hot").status == 0
    assert [row["hot"] for row in table(corrected)] == [row["segment_15"] for row in before]

    assert "no corrected curves" in cli("edit", out, "--merge", "hot,14").err
    assert not list(out.glob("*pvc*"))
    assert cli("edit", out, "--scan", scan).status == 0
    expected = petseg.correct(scan, out / f"{BASE}_dseg.nii.gz", 4).curves["hot"]
    np.testing.assert_allclose([float(row["hot"]) for row in table(corrected)], expected, rtol=1e-6)


def test_exports_go_with_their_labels_but_the_users_files_stay(cli, out):
    assert all(cli("export", out, "--format", kind).status == 0 for kind in ("tac", "itksnap", "slicer"))
    own = out / f"{BASE}_dseg.label"
    own.write_text(own.read_text().replace('"segment_3"', '"my organ"'))
    (out / f"{BASE}_notes.txt").write_text("mine")
    assert "Removed" in cli("edit", out, "--merge", "1,2").err
    assert {file.suffix for file in out.iterdir()} & {".tac", ".ctbl", ".label", ".txt"} == {".label", ".txt"}


def test_clusters_are_edited_without_a_hierarchy(cli, scan, tmp_path, phantom_data):
    petseg.segment(scan, method="kmeans", segments=8, report=False).save(tmp_path)
    for edit in (["--merge", "7,8"], ["--undo"], ["--split", "2", "--scan", scan]):
        assert cli("edit", tmp_path, *edit).status == 0
        assert_consistent(tmp_path, phantom_data, "rat_seg-kmeans")
