"""Scans that are stored in parts, and slices that a frame did not cover."""

import json
from dataclasses import replace
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
from writers import AFFINE, DATA, DURATION, START, frame_folder, nifti, series_per_frame, set_acquired, sidecar, values

import petseg
from petseg import PetsegError
from petseg.api.measuring import verified
from petseg.io import load_labels, load_scan

F18 = 6586.2
TO_FIRST = 2 ** (np.array(START) / F18)
"""What corrects frames that are each corrected to their own start."""


def own_reference(image, frame, z):
    image.SeriesTime, image.FrameReferenceTime = image.AcquisitionTime, 500 * DURATION[frame]


def test_series_with_references_of_their_own_are_corrected_to_the_first(tmp_path):
    scan = load_scan(series_per_frame(tmp_path, own_reference))
    np.testing.assert_allclose(values(scan), DATA * TO_FIRST, rtol=1e-6)
    assert scan.timing.start.tolist() == START
    assert (scan.metadata["ImageDecayCorrectionTime"], scan.metadata["InjectionStart"]) == (0, -3600)


def test_series_in_suv_are_not_corrected_again(tmp_path):
    def edit(image, frame, z):
        own_reference(image, frame, z)
        image.Units = "GML"

    np.testing.assert_array_equal(values(load_scan(series_per_frame(tmp_path, edit))), DATA)


@pytest.mark.parametrize(
    "edit",
    [
        lambda image, frame, z: set_acquired(image, 0) or setattr(image, "FrameReferenceTime", 0),
        lambda image, frame, z: setattr(image, "FrameOfReferenceUID", f"1.2.7.{frame}"),
        lambda image, frame, z: setattr(image, "ReconstructionMethod", "OSEM" if frame else "FBP"),
        lambda image, frame, z: setattr(image, "PixelSpacing", [3, 2 + frame]),
        lambda image, frame, z: setattr(image, "PatientID", str(frame)),
    ],
)
def test_series_that_are_not_one_scan_are_listed(tmp_path, edit):
    with pytest.raises(PetsegError, match="3 PET series"):
        load_scan(series_per_frame(tmp_path, edit))


def test_some_series_can_be_chosen(tmp_path):
    np.testing.assert_array_equal(values(load_scan(series_per_frame(tmp_path), series="7, 9")), DATA[..., ::2])
    with pytest.raises(PetsegError, match="0 series match --series 3"):
        load_scan(tmp_path, series="9,3")


@pytest.mark.filterwarnings("ignore:NumberOfSlices")
def test_an_early_series_of_fewer_slices_has_missing_values_in_the_others(tmp_path):
    expected = DATA.copy()
    expected[:, :, [0, 3], 0] = np.nan
    scan = load_scan(series_per_frame(tmp_path, lambda image, frame, z: frame > 0 or z in (1, 2)))
    np.testing.assert_array_equal(values(scan), expected)
    np.testing.assert_allclose(scan.grid.affine, AFFINE)


def frames_with_own_clocks(folder, **fields):
    """The first frame begins ten seconds before midnight."""
    (frame_folder(folder) / "times.json").unlink()
    for number, zero, duration in zip((1, 2, 10), ("23:59:50", "00:00:00", "00:00:50"), DURATION, strict=True):
        own = {"FrameTimesStart": [0], "FrameDuration": [duration], "TimeZero": zero, "TracerRadionuclide": "F18"}
        sidecar(folder / f"frame{number}.json", **own, **fields)
    return folder


def test_frames_with_their_own_time_zero_get_one_clock_and_one_decay_correction(tmp_path):
    scan = load_scan(frames_with_own_clocks(tmp_path, ImageDecayCorrected=True, ImageDecayCorrectionTime=0))
    np.testing.assert_allclose(values(scan), DATA * TO_FIRST, rtol=1e-6)
    assert (scan.timing.start.tolist(), scan.metadata["TimeZero"]) == (START, "23:59:50")


def test_frames_whose_decay_references_are_unknown_are_asked_about(tmp_path):
    with pytest.raises(PetsegError, match="--decay-reference each-frame"):
        load_scan(frames_with_own_clocks(tmp_path))
    once = load_scan(tmp_path, decay_reference="each-frame")
    for scan in (once, load_scan(once, decay_reference="each-frame")):
        np.testing.assert_allclose(values(scan), DATA * TO_FIRST, rtol=1e-6)
    np.testing.assert_array_equal(values(load_scan(tmp_path, decay_reference="first-frame")), DATA)


def body():
    """Three frames of a noisy cylinder along z, which two empty slices follow."""
    x, y, z = np.indices((12, 12, 20))
    inside = (np.hypot(x - 6, y - 6) < 5) & (z < 18)
    return (inside[..., None] * np.random.default_rng(0).uniform(1, 2, (12, 12, 20, 3))).astype("f4")


@pytest.mark.parametrize("covered", [slice(0, 8), slice(6, 12)])
@pytest.mark.parametrize("frames", [[0, 1], [2]])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_slices_outside_a_frames_bed_are_missing_values(tmp_path, covered, frames, axes):
    outside = np.ones(20, bool)
    outside[covered] = outside[18:] = False
    expected = body()
    expected[:, :, outside[:, None] & np.isin(range(3), frames)] = np.nan
    expected = expected.transpose(*axes, 3)
    nibabel.save(nibabel.Nifti1Image(np.nan_to_num(expected), AFFINE[:, [*axes, 3]]), path := tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(values(load_scan(path)), expected)
    np.testing.assert_array_equal(values(load_scan(path, empty_slices="zero")), np.nan_to_num(expected))


def test_slices_that_the_tracer_has_not_reached_are_true_zeros(tmp_path):
    data = body()
    data[..., :2] = 0
    data[6, 6, :9, 1] = 50  # the bolus, in a vein
    np.testing.assert_array_equal(values(load_scan(path := nifti(tmp_path, data=data))), data)
    assert np.isnan(values(load_scan(path, empty_slices="missing"))[:, :, 9:18, 1]).all()


def test_convert_writes_the_mean_of_a_time_window(tmp_path, cli):
    path = nifti(tmp_path)
    sidecar(tmp_path / "a_pet.json", InjectionStart=-60)
    assert cli("convert", path, "--minutes", "1.2-3", "-o", tmp_path / "mean.nii").status == 0
    expected = np.average(DATA[..., 1:], axis=3, weights=DURATION[1:])
    np.testing.assert_allclose(nibabel.load(tmp_path / "mean.nii").get_fdata(), expected, rtol=1e-5, atol=1e-3)
    assert json.loads((tmp_path / "mean.json").read_text())["FrameTimesStart"] == [10]
    with pytest.raises(PetsegError, match="not within"):
        petseg.convert(path, tmp_path / "late.nii", minutes=(40, 60))


def measured(scan, labels):
    return SimpleNamespace(
        segmentation=load_labels(labels, scan.grid), curves=petseg.tacs(scan, labels), suv_factors=None
    )


def two_passes(tmp_path):
    """A scan whose first frame ends at slice 8, and slabs that this bed covers wholly, mostly and by a sliver."""
    data = body()
    data[:, :, 8:, 0] = 0
    labels = np.zeros(data.shape[:3], np.uint8)
    labels[4:8, 4:8, :4], labels[4:8, 4:6, 4:10], labels[4:8, 6:8, 7:17] = 1, 2, 3
    return load_scan(nifti(tmp_path, data=data)), data, labels


def test_a_region_that_a_bed_only_grazes_has_a_gap(tmp_path):
    scan, data, labels = two_passes(tmp_path)
    with pytest.warns(UserWarning, match="gaps"):
        result = measured(scan, labels)
    expected = np.array([data[labels == label].mean(axis=0) for label in (1, 2, 3)]).T
    expected[0, 1:] = data[4:8, 4:6, 4:8, 0].mean(), np.nan
    np.testing.assert_allclose(result.curves.values, expected, rtol=1e-6)
    assert len(list(verified(scan, result).frames())) == 3

    organs = replace(result.curves, organs={"liver": (2, 3)}).of_organs()
    assert np.isnan(organs["liver"]).tolist() == [True, False, False]


def test_a_result_that_counted_unmeasured_slices_as_zeros_still_accepts_its_scan(tmp_path):
    scan, _, labels = two_passes(tmp_path)
    result = measured(load_scan(tmp_path / "a_pet.nii", empty_slices="zero"), labels)
    assert len(list(verified(scan, result).frames())) == 3
    with pytest.raises(PetsegError, match="Frame 1"):
        list(verified(load_scan(2 * body()), result).frames())
