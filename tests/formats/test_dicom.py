import json
import shutil
import subprocess

import nibabel
import numpy as np
import pytest
from writers import DATA, DURATION, START, dicom, enhanced, set_acquired, value_map, values

from petseg import PetsegError
from petseg.io import load_scan


def without(*keywords):
    return lambda image, frame, z: [delattr(image, keyword) for keyword in keywords]


@pytest.mark.parametrize("cosines", [(1, 0, 0, 0, 1, 0), (-1, 0, 0, 0, 1, 0), (0.8, 0.6, 0, 0, 0, -1)])
def test_agrees_with_dcm2niix(tmp_path, cosines):
    program = pytest.importorskip("dcm2niix").bin

    def turn(image, frame, z):
        image.ImageOrientationPatient = list(cosines)
        image.ImagePositionPatient = (np.cross(cosines[:3], cosines[3:]) * 4 * z + (5, 6, 7)).round(4).tolist()
        image.InstanceNumber = image.ImageIndex

    scan = load_scan(dicom(tmp_path / "in", turn))
    subprocess.run([program, "-f", "peer", "-o", tmp_path, tmp_path / "in"], check=True, capture_output=True)
    ours = nibabel.as_closest_canonical(nibabel.Nifti1Image(values(scan), scan.grid.affine))
    theirs = nibabel.as_closest_canonical(nibabel.load(tmp_path / "peer.nii"))
    np.testing.assert_allclose(ours.get_fdata(), theirs.get_fdata(), rtol=1e-6)
    np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-3)
    sidecar = json.loads((tmp_path / "peer.json").read_text())
    assert scan.timing.start.tolist() == sidecar["FrameTimesStart"]
    assert scan.timing.duration.tolist() == sidecar["FrameDuration"]


def test_strays_copies_other_modalities_and_nested_folders(tmp_path):
    dicom(tmp_path / "study" / "pet")
    dicom(tmp_path / "ct", lambda image, *_: setattr(image, "Modality", "CT"), frames=1, series="1.2.3.7")
    shutil.move(tmp_path / "study/pet/IM40", tmp_path / "moved.jpg")
    shutil.copy(tmp_path / "study/pet/IM41", tmp_path / "IM41 (copy)")
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "empty").touch()
    np.testing.assert_array_equal(values(load_scan(tmp_path)), DATA)


def test_several_series_are_listed_and_one_can_be_chosen(tmp_path):
    dicom(dicom(tmp_path), frames=1, series="1.2.3.7")
    with pytest.raises(PetsegError, match=r"(?s)2 PET series.*--series.*4: PT.*12 files.*7: PT.*4 files"):
        load_scan(tmp_path)
    assert [load_scan(tmp_path, series=series).n_frames for series in ("4", "1.2.3.7")] == [3, 1]
    assert load_scan(tmp_path / "IM70").n_frames == 1


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda image, frame, z: (frame, z) != (1, 2), "missing. Slice 3, at 38.00 mm"),
        (lambda image, frame, z: z != 2, "missing between 34.00 and 42.00"),
        (lambda image, frame, z: setattr(image, "SeriesType", ["GATED", "IMAGE"]), "gated"),
        (
            lambda image, frame, z: (
                set_acquired(image, 400 * frame + 60 * (z // 2)) or delattr(image, "FrameReferenceTime")
            ),
            "per-slice times",
        ),
        (lambda image, frame, z: setattr(image, "PixelSpacing", [3, 2 + z]), "differ in PixelSpacing"),
        (lambda image, frame, z: z or delattr(image, "RescaleSlope"), "no valid RescaleSlope"),
        (lambda image, frame, z: setattr(image, "Rows", 60_000), "limit"),
        (lambda image, frame, z: setattr(image, "Rows", 16_000), "truncated"),
        (without("AcquisitionTime", "FrameReferenceTime", "ImageIndex"), "tells them apart"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, edit, message):
    with pytest.raises(PetsegError, match=message):
        load_scan(dicom(tmp_path, edit))


@pytest.mark.parametrize("edit", [lambda image, frame, z: z < 3, lambda image, frame, z: frame != 1])
def test_a_missing_end_slice_or_frame_is_reported(tmp_path, edit):
    with pytest.warns(UserWarning, match="missing"):
        load_scan(dicom(tmp_path, edit))


@pytest.mark.parametrize("share", [0, 0.5])
def test_starts_come_from_reference_times_where_acquisition_times_are_all_one(tmp_path, share):
    def edit(image, frame, z):
        set_acquired(image, 0)
        image.FrameReferenceTime = 1000 * (START[frame] + share * DURATION[frame])

    scan = load_scan(dicom(tmp_path, edit))
    np.testing.assert_array_equal(values(scan), DATA)
    np.testing.assert_allclose(scan.timing.start, START, atol=0.1)


def test_without_times_the_index_orders_and_no_timing_is_invented(tmp_path):
    scan = load_scan(dicom(tmp_path, without("AcquisitionTime", "FrameReferenceTime")))
    np.testing.assert_array_equal(values(scan), DATA)
    assert scan.timing is None


@pytest.mark.parametrize("dated", [True, False])
def test_a_scan_across_midnight(tmp_path, dated):
    def edit(image, frame, z):
        set_acquired(image, 12 * 3600 - 30 + START[frame])
        image.SeriesTime, image.AcquisitionDate = "235930", image.AcquisitionDate if dated else "20200304"

    assert load_scan(dicom(tmp_path, edit)).timing.start.tolist() == START


def test_a_late_reconstruction_keeps_the_scans_time_zero(tmp_path):
    def edit(image, frame, z):
        set_acquired(image, 3000 + START[frame])
        image.FrameReferenceTime += 3_000_000

    scan = load_scan(dicom(tmp_path, edit))
    assert (scan.timing.start[0], scan.metadata["ImageDecayCorrectionTime"]) == (3000, 0)
    assert (scan.metadata["TimeZero"], scan.metadata["InjectionStart"]) == ("12:00:00", -3600)


def test_bed_positions_are_one_frame(tmp_path):
    scan = load_scan(dicom(tmp_path, lambda image, frame, z: set_acquired(image, 10 * (z // 2)), frames=1))
    assert (scan.n_frames, str(scan.timing)) == (1, "1x20")


def test_unused_high_bits_are_ignored(tmp_path):
    def edit(image, frame, z):
        image.update({"BitsStored": 12, "HighBit": 11, "PixelRepresentation": 0, "RescaleSlope": 2})
        image.PixelData = np.full(30, 0xF005, "<u2").tobytes()

    assert (values(load_scan(dicom(tmp_path, edit, frames=1))) == 10).all()


def test_each_range_of_a_value_map_has_its_own_line(tmp_path):
    path = enhanced(tmp_path, lambda slope: [value_map(-32768, -1, 0.0, -1.0), value_map(0, 32767, slope)])
    np.testing.assert_array_equal(values(load_scan(path)), np.where(DATA < 0, -1, DATA))


def test_a_warning_is_kept_with_the_scan_and_names_no_file(tmp_path):
    whole = next(dicom(tmp_path).iterdir()).read_bytes()
    (tmp_path / "Doe_Jane.dcm").write_bytes(whole[:132] + b"\2\0\0\0UL\3\0" + whole[140:])
    with pytest.warns(UserWarning, match="damaged"):
        scan = load_scan(tmp_path)
    assert scan.warnings == ("Left out as truncated or damaged: 1 DICOM file.",)
