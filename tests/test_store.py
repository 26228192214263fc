"""Nothing in a saved result is lost, and nothing stale is handed on."""

import csv
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import nibabel
import numpy as np
import pytest

import petseg
from petseg import PetsegError, Segmentation
from petseg.io import outputs
from petseg.model.grid import Grid

BASE = "rat_seg-labels"
NAMES = {1: "myocardium", 2: "blood_pool", 3: "liver"}
FACTS = {"InjectionStart": -30, "ImageDecayCorrected": True, "ImageDecayCorrectionTime": -30}


@pytest.fixture(scope="module")
def made():
    """Four blurred blocks in a row."""
    labels = np.zeros((36, 12, 12), np.uint8)
    for label in range(1, 5):
        labels[8 * label - 6 : 8 * label + 2, 2:10, 2:10] = label
    levels = np.array([[0, 0, 0], [4, 5, 6], [9, 5, 3], [5, 6, 6], [3, 3, 4]], np.float32) * 1000
    data = np.stack([petseg.filters.gaussian(frame, 0.8) for frame in np.moveaxis(levels[labels], -1, 0)], axis=-1)
    scan = petseg.Scan.from_array(data, np.diag([2, 2, 2, 1]), petseg.Timing.parse("3x600"), "Bq/mL")
    scan = replace(scan, metadata=FACTS, warnings=("A slice is missing.",))
    found = Segmentation(labels, scan.grid, NAMES)
    return petseg.Result(found, petseg.tacs(scan, found), "rat", scan)


@pytest.fixture
def out(made, tmp_path):
    made.save(tmp_path / "out")
    return tmp_path / "out"


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def add_column(path, title, text):
    header, *lines = path.read_text().splitlines()
    path.write_text("\n".join([f"{header}\t{title}", *(f"{line}\t{text}{n}" for n, line in enumerate(lines, 1))]))


def paint(folder):
    path = folder / f"{BASE}_dseg.nii.gz"
    image = nibabel.load(path)
    labels = np.asarray(image.dataobj).copy()
    labels[27:31, 4:8, 4:8] = 9
    nibabel.save(nibabel.Nifti1Image(labels, image.affine), path)
    return labels


def test_simultaneous_commands_keep_every_edit(out):
    commands = [[sys.executable, "-m", "petseg", "edit", out, "--name", f"{n}=r{n}", "--quiet"] for n in (1, 2, 3)]
    assert [process.wait() for process in list(map(subprocess.Popen, commands))] == [0, 0, 0]
    assert petseg.load(out).segmentation.names == {1: "r1", 2: "r2", 3: "r3"}
    assert not list(out.glob(".*"))


def test_a_save_waits_for_the_lock_and_then_sees_the_newer_edit(out):
    stale = petseg.load(out).rename(4, "late")
    with ThreadPoolExecutor() as other, outputs.locked(out):
        waiting = other.submit(stale.save, out, force=True)
        petseg.load(out).rename(4, "early").save(out, force=True)
    assert "manual work" in str(waiting.exception())
    assert petseg.load(out).segmentation.name(4) == "early"


@pytest.mark.parametrize("renames", [0, 3])
def test_a_save_that_is_killed_among_its_renames_is_completed(made, out, renames, tmp_path):
    code = f"""import os, sys, petseg
merged, rename, left = petseg.load(sys.argv[1]).merge("heart"), os.replace, iter(range({renames}))
os.replace = lambda *paths: os._exit(9) if next(left, None) is None else rename(*paths)
merged.save(sys.argv[1], force=True)"""
    assert subprocess.run([sys.executable, "-c", code, out]).returncode == 9
    assert petseg.load(out).curves.names == ("heart", "liver", "segment_4")
    expected = made.merge("heart").save(tmp_path / "whole")
    assert sorted(file.name for file in out.iterdir()) == [file.name for file in expected]
    assert rows(out / f"{BASE}_tacs.tsv") == rows(tmp_path / "whole" / f"{BASE}_tacs.tsv")


def test_an_undone_painting_is_named_kept_and_redone(cli, made, out):
    painted = paint(out)
    assert "changed after its curves" in cli("export", out, "--format", "tac").err
    assert "Took back: redraw" in cli("edit", out, "--undo").err
    np.testing.assert_array_equal(petseg.load(out).labels, made.labels)
    np.testing.assert_array_equal(petseg.load(out, made.scan).redo().labels, painted)
    assert cli("edit", out, "--name", "4=gut").status == cli("edit", out, "--undo").status == 0
    assert "Made again: name" in cli("edit", out, "--redo").err
    (kept,) = out.glob("*_undone.nii.gz")
    np.testing.assert_array_equal(nibabel.load(kept).dataobj, painted)


def test_columns_added_to_any_table_survive(cli, out):
    for ending in ("dseg", "morph", "tacs"):
        add_column(out / f"{BASE}_{ending}.tsv", f"my {ending}", "x")
    assert cli("edit", out, "--name", "4=gut").status == cli("edit", out, "--drop", "2").status == 0
    assert [row["my dseg"] for row in rows(out / f"{BASE}_dseg.tsv")] == ["x1", "x3", "x4"]
    assert [row["my morph"] for row in rows(out / f"{BASE}_morph.tsv")] == ["x1", "x3", "x4"]
    assert list(rows(out / f"{BASE}_tacs.tsv")[0])[2:] == ["myocardium", "liver", "gut", "my tacs"]
    assert cli("edit", out, "--undo", "--undo").status == 0
    assert petseg.load(out).segmentation.columns["my dseg"] == {1: "x1", 2: "x2", 3: "x3", 4: "x4"}
    assert petseg.load_curves(out).names == (*NAMES.values(), "segment_4")


def test_a_new_run_keeps_a_table_with_added_columns_aside(made, out):
    add_column(out / f"{BASE}_morph.tsv", "grade", "x")
    with pytest.warns(UserWarning, match=r"columns of your own \(grade\)"):
        made.save(out, force=True)
    assert "grade" not in rows(out / f"{BASE}_morph.tsv")[0]
    assert [row["grade"] for row in rows(*out.glob("*_earlier.tsv"))] == ["x1", "x2", "x3", "x4"]


def test_a_table_of_regions_from_a_spreadsheet_sets_the_organs(out):
    lines = ["Rat 7;;;", "Index;Name;Organ;Grade", "1;myocardium;heart;2,5", "2;blood_pool;;", ";;;", "4;tail;liver;"]
    (out / f"{BASE}_dseg.tsv").write_text("\r\n".join([*lines, "3;liver;liver;"]), "utf-8-sig", newline="")
    found = petseg.load(out).segmentation
    assert (found.organs, found.row(1)["Grade"]) == ({"heart": (1,), "liver": (3, 4)}, "2,5")


@pytest.mark.filterwarnings("ignore:Unreliable", "ignore:Removed")
def test_every_correction_follows_a_name_and_is_announced_when_stale(cli, made, out, tmp_path):
    both = made.corrected(fwhm=3.8, method="yang").corrected(method="gtm")
    names = {file.name for file in both.save(out, force=True)}
    petseg.load(out).rename(4, "gut").save(out, force=True)
    petseg.load(out).save(tmp_path / "copy")
    for folder in (out, tmp_path / "copy"):
        assert names <= {file.name for file in folder.iterdir()}
        gtm, yang = petseg.load(folder).corrections
        np.testing.assert_allclose(yang.curves["gut"], both.corrections[1].curves[4])
        np.testing.assert_allclose(next(yang.image.frames()), next(both.corrections[1].image.frames()))
    whole = [float(row["heart"]) for row in rows(out / f"{BASE}_pvc-gtm_desc-organs_curves.tsv")]
    np.testing.assert_allclose(whole, (gtm.curves[1] + gtm.curves[2]) / 2)

    assert cli("edit", out, "--merge", "heart").status == 0
    assert not list(out.glob("*pvc*"))
    assert "(pvc-gtm, pvc-yang)" in cli("edit", out).err
    assert "--scan" in cli("export", out, "--format", "tac").err
    again = petseg.load(out, made.scan).completed()
    assert ([each.options.method for each in again.corrections], again.notice) == (["gtm", "yang"], None)
    assert again.warnings == ("A slice is missing.",)


def test_a_methods_images_and_curves_are_loaded_but_only_ours_are_ever_removed(made, tmp_path):
    image = np.asfortranarray(made.labels / 4, np.float32)
    extended = replace(made, images={"label-a_probseg": image}, other_curves={"reference": made.curves.select([3])})
    extended.save(out := tmp_path / "out")
    own = [shutil.copy(out / f"{BASE}_dseg.nii.gz", out / f"{BASE}_label-mine_probseg.nii.gz")]
    own.append(shutil.copy(out / f"{BASE}_tacs.tsv", out / f"{BASE}_desc-mine_tacs.tsv"))
    petseg.load(out).merge(1, 2).save(tmp_path / "copy")
    copy = petseg.load(tmp_path / "copy")
    np.testing.assert_array_equal(copy.images["label-a_probseg"], image)
    np.testing.assert_allclose(copy.other_curves["reference"]["liver"], made.curves["liver"])
    with pytest.warns(UserWarning, match="Removed|Left as they are"):
        made.save(out, force=True)
    assert {*out.glob("*_label-*"), *out.glob("*_desc-[mr]*")} == set(own)


def test_warnings_the_injection_and_unknown_sides_survive_an_edit(made, tmp_path):
    grid = Grid(made.segmentation.shape, made.segmentation.grid.affine, oriented=False)
    replace(made, segmentation=replace(made.segmentation, grid=grid)).save(tmp_path)
    paint(tmp_path)
    petseg.load(tmp_path, made.scan).save(tmp_path, force=True)
    petseg.load(tmp_path).merge(3, 4).save(tmp_path, force=True)
    stated = json.loads((tmp_path / f"{BASE}_tacs.json").read_text())
    assert stated.items() >= (FACTS | {"Warnings": ["A slice is missing."]}).items()
    assert not petseg.load(tmp_path).segmentation.grid.oriented


def test_a_result_in_suv_takes_its_scan_in_activity_again(made, tmp_path):
    suv = petseg.to_suv(made.scan, weight_kg=0.02, dose_mbq=0.1, check=False)
    petseg.Result(made.segmentation, petseg.tacs(suv, made), "rat", suv).save(tmp_path / "out")
    shrunk = petseg.load(tmp_path / "out", made.scan).shrink(3)
    np.testing.assert_allclose(shrunk.curves[3], made.shrink(3).curves[3] * 20 / 1e5, rtol=1e-6)
    petseg.export(tmp_path / "out", "petfit", tmp_path / "petfit")
    np.testing.assert_allclose(petseg.load_curves(tmp_path / "petfit").values, made.curves.values, rtol=1e-6)


def test_python_saves_curves_as_the_command_does_but_not_over_another_scans_result(made, out, tmp_path):
    petseg.save(made.curves, tmp_path / "alone", name="rat")
    back = petseg.load_curves(tmp_path / "alone")
    np.testing.assert_allclose(back["heart"], made.curves["heart"])
    assert (back.metadata, back.warnings) == (FACTS, ("A slice is missing.",))
    with pytest.raises(PetsegError, match="other regions, times, units or values"):
        petseg.save(replace(made.curves, values=2 * made.curves.values), out, name="rat", force=True)


def test_a_gap_is_exported_as_petfit_reads_it(made, tmp_path):
    values = made.curves.values / 1000
    values[0, 0] = np.nan
    petseg.save(replace(made.curves, values=values, units="kBq/mL"), tmp_path / "out", name="rat")
    petseg.export(tmp_path / "out", "petfit", tmp_path / "petfit")
    first = rows(tmp_path / "petfit" / f"{BASE}_tacs.tsv")[0]
    assert (first["myocardium"], float(first["liver"])) == ("NaN", pytest.approx(made.curves["liver"][0]))
    with pytest.raises(PetsegError, match="another folder"):
        petseg.export(tmp_path / "out", "petfit", force=True)


def test_the_listing_sorts_and_filters(cli, out):
    def listed(*options):
        return [line.split("\t")[0] for line in cli("edit", out, *options).out.splitlines()[1:]]

    assert listed("--sort", "highest", "--top", "2") == ["2", "3"]
    assert listed("--sort", "name", "--named") == ["2", "3", "1"]
    assert listed("--match", "HEART") == listed("--at", "heart") == ["1", "2"]
    assert listed("--min-ml", "5") == []


def test_a_result_in_a_notebook(made):
    pytest.importorskip("pandas")
    from matplotlib.figure import Figure

    assert made.to_pandas().loc[2, ["name", "organ", "volume_ml"]].tolist() == [
        "blood_pool",
        "heart",
        pytest.approx(4.096),
    ]
    assert made.curves.to_pandas().loc[900, "liver"] == made.curves["liver"][1]
    np.testing.assert_array_equal(made.to_nifti().dataobj, made.labels)
    heart, _ = made.plot(ax=Figure().add_subplot()).lines
    np.testing.assert_allclose(heart.get_xydata().T, [[5, 15, 25], made.curves["heart"]])
    assert max(len(repr(value)) for value in (made, made.curves, made.segmentation)) < 100
