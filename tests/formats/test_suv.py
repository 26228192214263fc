"""One uptake, spelled in each way that scanners spell it, as in the IBSI reference objects."""

import json

import nibabel
import numpy as np
import pytest
from writers import DATA, dicom, enhanced, inveon, nifti, set_acquired, sidecar, values

from petseg import PetsegError
from petseg.api.suv import to_suv
from petseg.io import load_scan


def decay(seconds, half_life=6586.2):
    return 0.5 ** (seconds / half_life)


def mean_decay(start, duration):
    return decay(np.linspace(start, start + duration, 10_001)).mean()


AT_INJECTION = 70_000 / 3.7e8
AN_HOUR_ON = AT_INJECTION / decay(3600)
NO_DATE = {"RadiopharmaceuticalStartDateTime": ""}
PHILIPS = {"Manufacturer": "Philips Medical Systems", "Units": "CNTS"}
SPELLINGS = {
    "plain": ({}, AN_HOUR_ON),
    "suv": ({"Units": "GML", "SUVType": "BW"}, 1),
    "lean mass": ({"Units": "GML", "SUVType": "LBMJAMES128", "PatientSex": "M"}, 70 / 56.52),
    "janmahasatian": ({"Units": "GML", "SUVType": "LBMJANMA"}, 70 / 45.197),
    "ideal weight": ({"Units": "GML", "SUVType": "IBW", "PatientSex": "O"}, 70 / 69.405),
    "surface": ({"Units": "CM2ML", "SUVType": "BSA"}, 70_000 / 18_481),
    "philips suv": (PHILIPS | {0x70531000: ("DS", 0.0005)}, 0.0005),
    "philips activity": (PHILIPS | {0x70531009: ("DS", 0.5)}, 0.5 * AN_HOUR_ON),
    "dose in MBq": ({"RadionuclideTotalDose": 370}, AN_HOUR_ON),
    "weight in grams": ({"PatientWeight": 70_000}, AN_HOUR_ON),
    "corrected to injection": ({"DecayCorrection": "ADMIN"}, AT_INJECTION),
    "series time overwritten": (
        {"SeriesTime": "133000", "AcquisitionTime": "120500", "FrameReferenceTime": 305_000},
        AN_HOUR_ON,
    ),
    "ge private": (
        {"Manufacturer": "GE MEDICAL SYSTEMS", 0x0009100D: ("DT", "20200304113000")},
        AT_INJECTION / decay(1800),
    ),
    "siemens private": ({0x00711022: ("DT", "20200304113000")}, AT_INJECTION / decay(1800)),
    "time alone": (NO_DATE | {"RadiopharmaceuticalStartTime": "110000"}, AN_HOUR_ON),
    "midnight": (
        NO_DATE | {"RadiopharmaceuticalStartTime": "233000", "SeriesTime": "003000", "AcquisitionTime": "003000"},
        AN_HOUR_ON,
    ),
    "anonymised date": ({"RadiopharmaceuticalStartDateTime": "20230101110000"}, AN_HOUR_ON),
    "gallium": ({"RadionuclideHalfLife": 4057.7}, AT_INJECTION / decay(3600, 4057.7)),
    "days later": (
        {"RadionuclideHalfLife": 282_276, "RadiopharmaceuticalStartDateTime": "20200301120000"},
        AT_INJECTION / decay(3 * 86_400, 282_276),
    ),
}


def static(folder, changes):
    def edit(image, frame, z):
        for key, value in changes.items():
            if isinstance(key, int):
                image.add_new(key, *value)
            else:
                setattr(image.RadiopharmaceuticalInformationSequence[0] if key[:5] == "Radio" else image, key, value)

    return load_scan(dicom(folder, edit, frames=1))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_suv(tmp_path, spelling):
    changes, factor = SPELLINGS[spelling]
    np.testing.assert_allclose(values(to_suv(static(tmp_path, changes))), DATA[..., :1] * factor, rtol=1e-4)


def test_without_decay_correction_each_bed_position_gets_its_own(tmp_path):
    def edit(image, frame, z):
        image.DecayCorrection, image.ActualFrameDuration = "NONE", 600_000
        set_acquired(image, 600 * (z // 2))

    factors = [AT_INJECTION / mean_decay(3600 + 600 * (z // 2), 600) for z in range(4)]
    found = values(to_suv(load_scan(dicom(tmp_path, edit, frames=1))))
    np.testing.assert_allclose(found[..., 0], DATA[..., 0] * factors, rtol=1e-5)


def test_corrected_frames_are_not_decayed_again(tmp_path):
    np.testing.assert_allclose(values(to_suv(load_scan(enhanced(tmp_path)))), DATA * AN_HOUR_ON, rtol=1e-5)


def test_a_rat_in_grams_and_millicuries(tmp_path):
    expected = DATA * 250 / (0.5 * 37e6 * decay(30))
    np.testing.assert_allclose(values(to_suv(load_scan(inveon(tmp_path)))), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"PatientWeight": 0}, "--weight"),
        ({"RadionuclideTotalDose": None}, "--dose"),
        (NO_DATE, "injection"),
        (NO_DATE | {"RadiopharmaceuticalStartTime": "110000", "RadionuclideHalfLife": 282_276}, "day of the injection"),
        ({"Units": "CNTS"}, "counts"),
        ({"Units": "GML", "SUVType": "LBM", "PatientSize": None}, "height"),
    ],
)
def test_nothing_is_invented(tmp_path, changes, message):
    with pytest.raises(PetsegError, match=message):
        to_suv(static(tmp_path, changes))


def test_convert_takes_the_weight_from_the_data_set_or_the_user(tmp_path, cli):
    (folder := tmp_path / "sub-01" / "pet").mkdir(parents=True)
    path = nifti(folder, "sub-01_pet.nii")
    fields = {"InjectedRadioactivity": 100, "InjectedRadioactivityUnits": "mCi", "TracerRadionuclide": "F18"}
    fields |= {"InjectionStart": -3600, "ImageDecayCorrected": True, "ImageDecayCorrectionTime": 0}
    sidecar(tmp_path / "pet.json", Units="nCi/cc", **fields)
    assert "--weight" in cli("convert", path, "--suv", "-o", tmp_path / "a.nii").err
    (tmp_path / "participants.tsv").write_text("participant_id\tweight\nsub-00\tn/a\nsub-01\t70\n")
    for name, options, share in (("a", (), 1), ("b", ("--weight", 35, "--dose", 7400), 0.25)):
        assert cli("convert", path, "--suv", "-o", tmp_path / f"{name}.nii", *options).status == 0
        found = nibabel.load(tmp_path / f"{name}.nii").get_fdata()
        np.testing.assert_allclose(found, DATA * 37 * AN_HOUR_ON * share / 10, rtol=1e-5)
        assert json.loads((tmp_path / f"{name}.json").read_text())["Units"] == "g/mL"
