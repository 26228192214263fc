import csv
import json

import nibabel
import numpy as np
import pytest

import petseg
from petseg import PetsegError, Timing
from petseg.methods import METHODS

QUICK = ("--method", "kmeans", "--segments", 5, "--quiet")
ENDINGS = ["dseg.json", "dseg.nii.gz", "dseg.tsv", "morph.tsv", "tacs.json", "tacs.tsv"]


def table(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines(), delimiter="\t"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "résultats 1"


def test_segment_writes_derivatives_that_agree_with_each_other(cli, phantom, phantom_data, phantom_file, out):
    assert cli("segment", phantom_file, "-o", out, *QUICK).status == 0
    assert {f"rat_seg-kmeans_{ending}" for ending in ENDINGS} <= contents(out).keys()
    image = nibabel.load(out / "rat_seg-kmeans_dseg.nii.gz")
    labels = np.asarray(image.dataobj)
    np.testing.assert_allclose(image.affine, phantom.scan.grid.affine)
    regions, volumes, curves = (table(out / f"rat_seg-kmeans_{kind}.tsv") for kind in ("dseg", "morph", "tacs"))
    assert list(curves[0]) == ["frame_start", "frame_end", *(region["name"] for region in regions)]
    assert [float(row["frame_end"]) for row in curves] == list(phantom.scan.timing.end)
    for region, volume in zip(regions, volumes, strict=True):
        inside = labels == int(region["index"])
        assert float(volume["volume-mm3"]) == pytest.approx(8 * inside.sum())
        expected = phantom_data[inside].mean(axis=0, dtype=float)
        assert [float(row[region["name"]]) for row in curves] == pytest.approx(expected)
    assert json.loads((out / "rat_seg-kmeans_tacs.json").read_text())["radioactivity"]["Units"] == "Bq/mL"
    assert not any(phantom_file.parent.name.encode() in content for content in contents(out).values())


def test_what_is_saved_loads_again(phantom, out):
    result = petseg.segment(phantom.scan, method="kmeans", segments=5)
    result.save(out)
    loaded = petseg.load(out)
    assert (loaded.labels == result.labels).all()
    assert loaded.segmentation.settings == result.segmentation.settings
    assert (loaded.name, loaded.curves.units, loaded.curves.labels) == ("phantom", "Bq/mL", (1, 2, 3, 4, 5))
    np.testing.assert_allclose(loaded.curves.values, result.curves.values, rtol=1e-9)
    assert (loaded.curves.timing.end == result.curves.timing.end).all()
    loaded.save(out / "again")
    for ending in ENDINGS:
        name = f"phantom_seg-kmeans_{ending}"
        assert (out / "again" / name).read_bytes() == (out / name).read_bytes()


def test_load_asks_which_of_several_and_refuses_a_newer_format(phantom, out):
    for method in ("kmeans", "minibatch"):
        petseg.segment(phantom.scan, method=method, segments=2).save(out)
    with pytest.raises(PetsegError, match=r"seg-kmeans.*seg-minibatch"):
        petseg.load(out)
    assert petseg.load(out / "phantom_seg-minibatch_dseg.nii.gz").segmentation.settings["method"] == "minibatch"
    (out / "phantom_seg-kmeans_dseg.json").write_text('{"FormatVersion": 99}')
    with pytest.raises(PetsegError, match="version 99"):
        petseg.load(out / "phantom_seg-kmeans_dseg.nii.gz")


def test_missing_timing_is_not_invented(cli, nifti, phantom_data, out):
    scan = nifti("bare.nii", phantom_data)
    refused = cli("segment", scan, "-o", out, *QUICK)
    assert (refused.status, "--frames" in refused.err, out.exists()) == (1, True, False)
    assert cli("segment", scan, "-o", out, "--method", "gmm", "--segments", 2).status == 0
    assert {row["frame_start"] for row in table(out / "bare_seg-gmm_tacs.tsv")} == {"n/a"}
    assert petseg.load(out).curves.timing is None
    assert cli("segment", scan, "-o", out, *QUICK, "--frames", "4x15,6x600").status == 0
    assert float(table(out / "bare_seg-kmeans_tacs.tsv")[-1]["frame_end"]) == 3660


def test_earlier_results_are_overwritten_only_when_told(cli, phantom_file, out):
    cli("segment", phantom_file, "-o", out, *QUICK)
    before = contents(out)
    refused = cli("segment", phantom_file, "-o", out, "--method", "kmeans", "--segments", 3)
    assert (refused.status, "--force" in refused.err, "Clustering" in refused.err) == (1, True, False)
    assert contents(out) == before
    assert cli("segment", phantom_file, "-o", out, "--method", "kmeans", "--segments", 3, "--force").status == 0
    assert len(table(out / "rat_seg-kmeans_dseg.tsv")) == 3


@pytest.mark.parametrize("fault", ["truncated", "truncated gzip", "frame count", "empty mask", "few voxels", "absent"])
def test_bad_input_gets_an_error_and_no_output(cli, nifti, phantom, phantom_data, out, fault):
    timing = Timing.from_durations([60] * 9) if fault == "frame count" else phantom.scan.timing
    scan = nifti("a.nii.gz" if "gzip" in fault else "a.nii", phantom_data, timing=timing)
    mask = np.zeros(phantom_data.shape[:3], np.uint8)
    mask[15, 12, 30:33] = fault == "few voxels"
    options = ("--mask", nifti("mask.nii", mask)) if fault in ("empty mask", "few voxels") else ()
    if "truncated" in fault:
        scan.write_bytes(scan.read_bytes()[:-5000])
    if fault == "absent":
        scan.unlink()
    run = cli("segment", scan, "-o", out, *QUICK, *options)
    cause = {"frame count": "9 frames", "empty mask": "mask is empty", "few voxels": "of 3 voxels"}.get(fault, "a.nii")
    assert (run.status, cause in run.err, out.exists()) == (1, True, False)


def test_wrong_usage_and_a_file_in_the_folders_place(cli, phantom_file):
    assert cli("segment", phantom_file).status == 2
    assert cli("segment", phantom_file, "-o", "out", "--method", "other").status == 2
    run = cli("segment", phantom_file, "-o", phantom_file / "below", *QUICK)
    assert (run.status, "not a folder" in run.err) == (1, True)


def test_the_help_names_every_method(cli):
    text = cli("segment", "--help").out
    assert all(method in text for method in METHODS)


def test_tacs_of_named_labels_on_a_finer_flipped_and_turned_grid(cli, nifti, phantom, phantom_data, phantom_file, out):
    truth = phantom.truth
    fine = truth.labels.repeat(3, axis=2)[::-1].transpose(2, 0, 1).astype(np.int16)
    to_scan = [[0, -1, 0, 31], [0, 0, 1, 0], [1 / 3, 0, 0, -1 / 3], [0, 0, 0, 1]]
    labels = nifti("Jane Doe.nii.gz", fine, truth.grid.affine @ to_scan)
    labels.with_name("Jane Doe.tsv").write_text("index\tname\n2\tbrain\n4\tliver\n")
    assert cli("tacs", phantom_file, labels, "-o", out).status == 0
    assert sorted(contents(out)) == [f"rat_seg-labels_{ending}" for ending in ENDINGS[3:]]
    rows = table(out / "rat_seg-labels_tacs.tsv")
    for name, label in [("segment_1", 1), ("brain", 2), ("liver", 4)]:
        expected = phantom_data[truth.labels == label].mean(axis=0, dtype=float)
        assert [float(row[name]) for row in rows] == pytest.approx(expected)


def test_tacs_refuses_labels_that_miss_the_scan(cli, nifti, phantom_file, out):
    far = nibabel.affines.from_matvec(np.eye(3), [900, 0, 0])
    run = cli("tacs", phantom_file, nifti("far.nii", np.ones((4, 4, 4), np.uint8), far), "-o", out)
    assert (run.status, out.exists()) == (1, False)


def test_evaluate_prints_each_organs_scores(cli, nifti):
    labels, truth = (np.array(row, np.uint8).reshape(-1, 1, 1) for row in ([5, 5, 5, 9, 0], [0, 1, 1, 1, 1]))
    header, single, _, union = cli("evaluate", nifti("a.nii", labels), nifti("b.nii", truth)).out.splitlines()
    assert header.split("\t") == ["organ", "selection", "jaccard", "dice", "precision", "recall", "segments"]
    assert single.split("\t")[1:] == ["single", "0.4000", "0.5714", "0.6667", "0.5000", "5"]
    assert union.split("\t")[1:] == ["union", "0.6000", "0.7500", "0.7500", "0.7500", "5 9"]


def test_the_demo_segments_its_phantom(cli, out):
    run = cli("demo", "-o", out)
    assert (run.status, "brain" in run.out) == (0, True)
    scores = petseg.evaluate(petseg.load(out), out / "phantom_truth_dseg.nii.gz")
    assert next(score.jaccard for score in scores if (score.organ, score.selection) == ("brain", "union")) > 0.7
    assert petseg.io.load_scan(out / "phantom_pet.nii.gz").timing is not None


def test_a_lack_of_memory_is_a_message(cli, phantom_file, tmp_path, monkeypatch):
    monkeypatch.setattr("petseg.methods.run", lambda *_: np.empty(2**60, np.uint8))
    run = cli("segment", phantom_file, "-o", tmp_path / "out")
    assert (run.status, "not enough memory" in run.err, (tmp_path / "out").exists()) == (1, True, False)


def test_no_threads_is_wrong_usage(cli, phantom_file, tmp_path):
    assert cli("segment", phantom_file, "-o", tmp_path / "out", "--threads", "0").status == 2


def test_edit_removes_the_report_when_that_is_all_it_is_asked(cli, phantom_file, tmp_path):
    assert cli("segment", phantom_file, "-o", tmp_path).status == 0
    assert list(tmp_path.glob("*.html"))
    assert cli("edit", tmp_path, "--no-report").status == 0
    assert not list(tmp_path.glob("*.html"))


def test_quiet_hides_progress_but_not_an_empty_frame(cli, nifti, phantom, phantom_data, tmp_path):
    data = phantom_data.copy()
    data[..., 6] = 0
    scan = nifti("gap_pet.nii", data, phantom.scan.grid.affine, phantom.scan.timing)
    status, _, errors = cli("segment", scan, "-o", tmp_path / "out", "--quiet")
    assert status == 0
    assert "petseg: warning: Empty frames: 7" in errors


def test_pvc_records_what_was_amiss_in_the_labels(cli, nifti, phantom, phantom_file, tmp_path):
    labels = np.pad(phantom.truth.labels.astype(np.uint8), [(0, 0), (0, 0), (0, 9)], constant_values=99)
    path = nifti("atlas.nii", labels, phantom.scan.grid.affine)
    assert cli("pvc", phantom_file, path, "--fwhm", 4, "-o", tmp_path / "out").status == 0
    for sidecar in (tmp_path / "out").glob("*_tacs.json"):
        assert any("outside the scan" in text for text in json.loads(sidecar.read_text())["Warnings"])
    assert len(list((tmp_path / "out").glob("*_tacs.json"))) == 2
