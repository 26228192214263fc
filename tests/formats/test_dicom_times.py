"""Time zero, the injection and the decay reference of DICOM, on series whose true times are known."""

from datetime import timedelta

import numpy as np
import pydicom
import pytest
from writers import DATA, DURATION, NOON, START, dicom, set_acquired, values

from petseg import PetsegError, to_suv
from petseg.io import load_scan

F18, C11 = 6586.2, 1221.8
PHILIPS = {"Manufacturer": "Philips Medical Systems"}


def clock(seconds, form="%H%M%S"):
    return f"{NOON + timedelta(seconds=seconds):{form}}"


def mean_time(start, duration, half_life):
    """When a decaying source has its mean activity, by numerical integration."""
    return -half_life * np.log2((0.5 ** (np.linspace(start, start + duration, 2001) / half_life)).mean())


def series(folder, *, beds=(0,) * 4, frames=1, origin=0, corrected_to=0, half_life=C11, tracer=None, **tags):
    """Counting begins at noon, and the injection is an hour before. `tags` replace attributes; None removes one."""

    def edit(image, frame, z):
        start = START[frame] + beds[z]
        middle = mean_time(start, DURATION[frame], half_life)
        set_acquired(image, start)
        image.SeriesTime, image.FrameReferenceTime = clock(origin), round(1000 * (middle - origin))
        image.DecayFactor = f"{2 ** ((middle - corrected_to) / half_life):.6f}"
        image.RadiopharmaceuticalInformationSequence[0].update({"RadionuclideHalfLife": half_life} | (tracer or {}))
        for key, value in tags.items():
            if key[0].isdigit():
                image.add_new(int(key, 16), "DT" if len(value) == 14 else "DS", value)
            elif value is None:
                delattr(image, key)
            else:
                setattr(image, key, value(frame, z) if callable(value) else value)

    return dicom(folder, edit, frames=frames)


def since_injection(scan):
    """The decay reference and the first frame's start, in seconds after the true start of counting."""
    injection = scan.metadata["InjectionStart"] + 3600
    return scan.metadata["ImageDecayCorrectionTime"] - injection, scan.timing.start[0] - injection


def philips_scales(reference, half_life=C11):
    per_bq = 70_000 / (3.7e8 * 0.5 ** ((reference + 3600) / half_life))
    return PHILIPS | {"Units": "CNTS", "DecayFactor": 1, "70531009": "2", "70531000": f"{2 * per_bq:.6f}"}


STAMPED = PHILIPS | {"AcquisitionTime": clock(1), "DecayFactor": 1}
RIGHT = {
    "plain": ({}, 0, 0),
    "opened early, corrected to then": ({"origin": -240, "corrected_to": -240}, -240, 0),
    "opened early, corrected to the first count": ({"origin": -240, "frames": 3}, 0, 0),
    "called START, corrected to the injection": ({"corrected_to": -3600}, -3600, 0),
    "ADMIN": ({"corrected_to": -3600, "DecayCorrection": "ADMIN"}, -3600, 0),
    "only CorrectedImage says so": ({"DecayCorrection": None, "CorrectedImage": ["DECY"]}, 0, 0),
    "anonymised before the injection": ({"SeriesTime": "080808", "frames": 3}, 0, 0),
    "anonymised after the injection": ({"SeriesTime": "111111", "DecayFactor": 1}, 0, 0),
    "anonymised to just before the scan": ({"SeriesTime": "115700", "DecayFactor": None}, 0, 0),
    "overwritten, late bed": ({"SeriesTime": "150000", "beds": (600,) * 4, "DecayFactor": 1}, 0, 600),
    "one time for all beds": (STAMPED | {"beds": (0, 420, 840, 1260)}, 0, 1),
    "one time, last bed only": (STAMPED | {"beds": (1260,) * 4}, 0, 1260),
    "one time, last bed only, with factors": (PHILIPS | {"AcquisitionTime": clock(0), "beds": (1260,) * 4}, 0, 1260),
    "late window, series time overwritten with its start": (
        {"origin": -3000, "corrected_to": -3000, "SeriesTime": clock(0)},
        -3000,
        0,
    ),
    "one time for all frames": (STAMPED | {"frames": 3}, 0, 1),
    "philips scales": (philips_scales(0) | {"origin": -240}, 0, 0),
    "first image's factor copied to all": ({"beds": (0, 0, 300, 300), "DecayFactor": 1.00284}, 0, 0),
    "private tag with another date": ({"00711022": "19970914115600", "origin": -240, "corrected_to": -240}, -240, 0),
}


@pytest.mark.parametrize("case", RIGHT)
def test_the_reference_is_the_moment_that_the_evidence_bears_out(tmp_path, case):
    layout, *expected = RIGHT[case]
    scan = load_scan(series(tmp_path, **layout))
    assert since_injection(scan) == pytest.approx(expected, abs=1.01)
    assert 0 <= scan.timing.start[0] <= expected[1] - layout.get("origin", 0) + 1
    assert not scan.doubts


CONFLICTS = {
    "factor fits no moment": {"corrected_to": -900},
    "private tag against factor": {"00711022": "20200304115000"},
    "ADMIN against factor": {"DecayCorrection": "ADMIN"},
    "NONE against factor": {"DecayCorrection": "NONE", "CorrectedImage": ["DECY"]},
    "philips scales fit no moment": philips_scales(-900),
    "each bed to its own start": {"beds": (0, 0, 600, 600), "DecayFactor": lambda frame, z: 1.002 + z / 1000},
    "nothing but two times": {"origin": -900, "DecayFactor": None, "FrameReferenceTime": None},
}


@pytest.mark.parametrize("case", CONFLICTS)
def test_conflicting_evidence_refuses_suv_until_the_user_settles_it(tmp_path, case):
    scan = load_scan(series(tmp_path, **CONFLICTS[case]))
    assert "ImageDecayCorrectionTime" not in scan.metadata
    with pytest.raises(PetsegError, match="--decay-reference"):
        to_suv(scan)
    for choice, expected in (("first-frame", 0), ("injection", -3600), ("11:45", -900)):
        settled = load_scan(tmp_path, decay_reference=choice)
        assert (since_injection(settled)[0], settled.doubts) == (expected, {})


def injected(date_time, time=None):
    return {"RadiopharmaceuticalStartDateTime": date_time} | ({"RadiopharmaceuticalStartTime": time} if time else {})


@pytest.mark.parametrize(
    "layout",
    [
        {"tracer": injected("20200304100000+0000", "110000"), "TimezoneOffsetFromUTC": "+0100"},
        {"tracer": injected("20200304163000.00+0000"), "TimezoneOffsetFromUTC": "-0530"},
        {"tracer": injected("20200303220000+0000"), "TimezoneOffsetFromUTC": "+1300"},
        {"tracer": injected("20200304100000+0000", "110000")},
        {"tracer": injected("20200304110000-0500")},
        {"tracer": injected("19000101000000", "110000")},
        {"tracer": injected("20200304", "110000"), "half_life": 282_276},
    ],
)
def test_the_injection_is_put_on_the_scanners_clock(tmp_path, layout):
    assert load_scan(series(tmp_path, **layout)).metadata["InjectionStart"] == -3600


@pytest.mark.parametrize(
    ("tracer", "message"),
    [(injected("20200304110000", "112000"), "11:00:00 and at 11:20:00"), (injected("20200304100000+0000"), "UTC")],
)
def test_an_injection_time_in_doubt_refuses_suv(tmp_path, tracer, message):
    with pytest.raises(PetsegError, match=message):
        to_suv(load_scan(series(tmp_path, tracer=tracer)))


def test_starts_that_disagree_are_settled_by_the_decay_factors_or_asked_for(tmp_path):
    wrong = {"frames": 3, "AcquisitionTime": lambda frame, z: clock(5000 * frame)}
    np.testing.assert_allclose(load_scan(series(tmp_path / "a", **wrong)).timing.start, START, atol=0.1)
    with pytest.raises(PetsegError, match=r"disagree.*--frames"):
        load_scan(series(tmp_path / "b", **wrong, DecayFactor=None))
    np.testing.assert_array_equal(values(load_scan(tmp_path / "b", frames="3x10")), DATA)


def test_times_that_order_the_frames_differently_need_the_index(tmp_path):
    backwards = {"frames": 3, "AcquisitionTime": lambda frame, z: clock(START[2 - frame])}
    np.testing.assert_array_equal(values(load_scan(series(tmp_path / "a", **backwards), frames="3x10")), DATA)
    with pytest.raises(PetsegError, match="different orders"):
        load_scan(series(tmp_path / "b", **backwards, ImageIndex=None))


@pytest.mark.filterwarnings("ignore")
def test_a_series_converted_to_one_file_keeps_its_tracer_and_times(tmp_path):
    highdicom = pytest.importorskip("highdicom")
    blanks = "PatientBirthDate StudyID StudyDate StudyTime AccessionNumber ReferringPhysicianName"
    tags = dict.fromkeys([*blanks.split(), "PositionReferenceIndicator"], "") | {"CorrectedImage": ["DECY"]}
    classic = series(tmp_path / "classic", frames=3, origin=-240, **tags)
    images = list(map(pydicom.dcmread, classic.iterdir()))
    highdicom.legacy.LegacyConvertedEnhancedPETImage(images, "2.25.3", 2, "2.25.4", 1).save_as(tmp_path / "one.dcm")
    converted = load_scan(tmp_path / "one.dcm")
    assert since_injection(converted) == (0, 0)
    assert converted.metadata["InjectedRadioactivity"] == 370
    np.testing.assert_array_equal(values(converted), DATA)
