"""The weight and the dose: where they come from, their units, and what the image says of them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from writers import interfile, itk, nifti, sidecar

from petseg import PetsegError, Scan, Timing
from petseg._base.units import becquerels_per_ml, tidy_units
from petseg.api.suv import to_suv
from petseg.io import load_scan
from petseg.model.scan import Subject
from petseg.prepare.suv import SuvOptions, suv_facts
from petseg.studies.batch.listing import find_scans

DECAY = {"ImageDecayCorrected": True, "ImageDecayCorrectionTime": 0, "InjectionStart": 0, "TracerRadionuclide": "F18"}


@pytest.mark.parametrize(
    ("spellings", "becquerels"),
    [
        ("Bq/mL|BQML|Bq.ml-1|Bq mL^-1|Bq·mL⁻¹|Bq/cm³|Bq per ml|Becquerels/milliliter|[Bq/cc]|Bq_ml|Bq*cm-3", 1),
        ("kBq/cc|KBQ/ML|kilobecquerel/mL", 1e3),
        ("MBq/mL|MBQ/ML|mbq/ml", 1e6),
        ("mBq/mL", 1e-3),
        ("µCi/cc|uCi/mL|microcurie/ml", 37e3),
        ("Bq|Bq/g|counts/ml|Bq/mm3|g/mL|Bq/L|Bq*s/mL", None),
    ],
)
def test_spellings_of_a_concentration(spellings, becquerels):
    assert {becquerels_per_ml(text) for text in spellings.split("|")} == {becquerels}


def test_spellings_of_suv():
    assert set(map(tidy_units, ["GML", "{SUVbw}g/ml", "g/ml{SUVbw}", "SUV", "SUV (g/mL)", "g.ml-1"])) == {"g/mL"}
    assert [tidy_units(text) for text in ("g/ml{SUVlbm}", "mg/mL", "%")] == ["g/ml{SUVlbm}", "mg/mL", "%"]


def body(kg, mbq, *, copies=1, bladder=0.0, air=0.0, part=slice(None), seconds=(3600, 300)):
    """Ellipsoids of that weight, each with that dose, of which a share is in the bladder. The rest has SUV 1."""
    x, y, z = np.indices((24, 24, 48))
    inside = ((x - 12) / 7) ** 2 + ((y - 12) / 7) ** 2 + ((z - 24) / 20) ** 2 < 1
    suv = inside * (1 - bladder)
    suv[11:13, 11:13, 10:12] += bladder * inside.sum() / 8
    suv = gaussian_filter(suv, 0.6) + np.random.default_rng(0).normal(0, air, suv.shape)
    mm = np.cbrt(1e6 * kg / inside.sum())
    data = np.tile(suv * 1000 * mbq / kg, (copies, 1, 1))[:, :, part]
    return replace(Scan.from_array(data, np.diag([mm, mm, mm, 1]), Timing(*seconds), "Bq/mL"), metadata=DECAY)


VIEWS = [{}, {"bladder": 0.95}, {"air": 0.3}, {"part": slice(36, None)}, {"part": slice(8, 14), "bladder": 0.2}]


@pytest.mark.parametrize(
    ("kg", "mbq", "view"),
    [(kg, mbq, view) for kg, mbq in [(0.025, 5), (0.3, 20), (6, 50), (70, 280)] for view in VIEWS]
    + [(0.025, 5, {"copies": 4})],
)
def test_the_image_bounds_weight_and_dose(kg, mbq, view):
    scan = body(kg, mbq, **view)
    (frame,), (raw,) = to_suv(scan, weight_kg=kg, dose_mbq=mbq).frames(), scan.frames()
    np.testing.assert_allclose(frame, raw * kg / (1000 * mbq), rtol=1e-5)
    for weight, dose in [(kg * 1e3, mbq), (kg / 1e3, mbq), (kg, mbq * 1e3), (kg, mbq / 1e3), (kg, mbq * 1e6)]:
        with pytest.raises(PetsegError, match=r"cannot both be true.*--weight"):
            list(to_suv(scan, weight_kg=weight, dose_mbq=dose).frames())


def test_millicuries_given_as_megabecquerels_are_refused():
    with pytest.raises(PetsegError, match="37 times the dose"):
        list(to_suv(body(70, 370), weight_kg=70, dose_mbq=10).frames())


def test_a_bolus_in_a_vein_may_have_any_suv():
    assert next(to_suv(body(0.02, 200, seconds=(0, 5)), weight_kg=70, dose_mbq=280).frames()).max() > 2000


def test_the_facts_say_what_was_used_and_all_that_is_missing():
    scan = replace(body(70, 280), subject=Subject(None, 1.75, "M"))
    weight, dose = suv_facts(scan).missing
    assert "--weight" in weight and "--dose" in dose
    facts = suv_facts(SuvOptions(suv=True, weight=70, dose=280).apply(scan))
    assert (facts.weight_kg, facts.dose_mbq, facts.uptake_s, facts.missing) == (70, 280, 3600, ())
    assert facts.lean_mass_kg == pytest.approx(9270 * 70 / (6680 + 216 * 70 / 1.75**2))
    assert SuvOptions().apply(scan) is scan
    with pytest.raises(PetsegError, match="Add --suv"):
        SuvOptions(weight=70).apply(scan)


@pytest.fixture
def study(tmp_path):
    """Write a rat's second session, with these sidecar fields and tables."""

    def write(tables, **fields):
        (folder := tmp_path / "sub-01/ses-old/pet").mkdir(parents=True)
        path = nifti(folder, "sub-01_ses-old_pet.nii")
        sidecar(path.with_suffix(".json"), **DECAY, **fields)
        for name, content in tables.items():
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return write


PARTICIPANTS = {"participants.tsv": "participant_id\tbody_weight\tgroup\tsex\nsub-01\t0.25\tsham\tfemale\n"}
SESSIONS = "sub-01/sub-01_sessions.tsv"


@pytest.mark.parametrize(
    ("tables", "fields", "kg"),
    [
        ({}, {}, 0.25),
        ({}, {"BodyWeight": 310, "BodyWeightUnits": "g"}, 0.31),
        ({}, {"BodyWeight": "n/a"}, 0.25),
        ({SESSIONS: "session_id\tweight\nses-young\t0.2\nses-old\t0.4\n"}, {}, 0.4),
        ({SESSIONS: "session_id\tweight_g\nses-old\t400\n"}, {}, 0.4),
        ({SESSIONS: "session_id\tweight\nses-old\t400\n", "sessions.json": {"weight": {"Units": "grams"}}}, {}, 0.4),
        ({"participants.json": {"body_weight": {"Units": "lbs"}}}, {}, 0.25 * 0.45359237),
        ({"sub-01/ses-old/sub-01_ses-old_scans.tsv": "filename\tweight\npet/sub-01_ses-old_pet.nii\t0.5\n"}, {}, 0.5),
    ],
)
def test_the_nearest_weight_is_used_in_its_unit(study, tmp_path, tables, fields, kg):
    path = study(PARTICIPANTS | tables, InjectedRadioactivity=500, InjectedRadioactivityUnits="uCi", **fields)
    (entry,) = find_scans(tmp_path, {}, tmp_path / "derivatives")
    assert (entry.weight_kg, entry.dose_mbq, entry.group) == (pytest.approx(kg), 18.5, "sham")
    assert load_scan(path).subject == Subject(pytest.approx(kg), None, "F")


@pytest.mark.parametrize(
    ("tables", "fields", "message"),
    [
        ({}, {"BodyWeight": 11, "BodyWeightUnits": "stone"}, "stone"),
        ({}, {"BodyWeight": "310 g"}, "310 g"),
        ({SESSIONS: "session_id\tweight\nses-old\theavy\n"}, {}, "heavy"),
        ({SESSIONS: "session_id\tweight_at_scan\nses-old\t0.4\n"}, {}, "weight_at_scan"),
        ({SESSIONS: "session_id\tweight\nses-old\t0.4\nses-old\t0.5\n"}, {}, "several rows"),
        ({SESSIONS: "session_id\tweight\nses-young\t0.2\nses-old\tn/a\n"}, {}, "sessions.tsv has no weight"),
    ],
)
def test_an_unreadable_weight_is_not_replaced_by_a_more_general_one(study, tables, fields, message):
    path = study(PARTICIPANTS | tables, **fields)
    with pytest.raises(PetsegError, match=f"{message}.*--weight"):
        to_suv(path, dose_mbq=20)
    assert to_suv(path, weight_kg=0.4, dose_mbq=20).units == "g/mL"


def test_a_dose_in_a_bids_table_needs_a_unit_of_activity(study, tmp_path):
    path = study({SESSIONS: "session_id\tdose\nses-old\t3\n"})
    assert suv_facts(load_scan(path)).dose_mbq is None
    (tmp_path / "sessions.json").write_text('{"dose": {"Units": "MBq"}}')
    assert suv_facts(load_scan(path)).dose_mbq == 3


def test_a_mouse_in_a_wide_view_of_air_is_not_refused():
    mouse = body(0.025, 5)
    data = np.pad(next(mouse.frames()), 60)
    data += 0.05 * data.sum() / data.size  # scatter
    scan = replace(Scan.from_array(data, mouse.grid.affine, mouse.timing, "Bq/mL"), metadata=DECAY)
    np.testing.assert_allclose(next(to_suv(scan, weight_kg=0.025, dose_mbq=5).frames()), data * 5e-6, rtol=1e-5)
    with pytest.raises(PetsegError, match="cannot both be true"):
        list(to_suv(scan, weight_kg=0.025, dose_mbq=5000).frames())


def test_the_command_line_has_a_way_past_the_bounds(tmp_path, cli):
    source = np.zeros((8, 8, 8, 3), "f4")
    source[4, 4, 4] = 1e6
    path = nifti(tmp_path, data=source)
    sidecar(tmp_path / "a_pet.json", Units="Bq/mL", **DECAY)
    command = "convert", path, "-o", tmp_path / "suv.nii", "--suv", "--weight", "70", "--dose", "70"
    assert cli(*command).status != 0
    assert cli(*command, "--suv-check", "none").status == 0
    assert next(load_scan(tmp_path / "suv.nii").frames()).max() == pytest.approx(1000)


@pytest.mark.parametrize("stated", [6586.2, 109.77, "1.83", None])
def test_a_half_life_in_minutes_or_hours_is_known_by_its_nuclide(stated):
    scan = body(70, 280)
    scan = replace(scan, metadata=DECAY | {"InjectionStart": -60, "RadionuclideHalfLife": stated})
    factor = to_suv(scan, weight_kg=70, dose_mbq=280).suv_factors[0, 0]
    assert factor == pytest.approx(70 / 280e3 * 2 ** (60 / 6586.2))


def test_a_batch_takes_no_second_header_or_segmentation_for_a_scan(tmp_path):
    (folder := tmp_path / "scans").mkdir()
    header = interfile(folder)
    header.with_suffix(".ahv").write_bytes(header.read_bytes())
    itk(folder, "drawn.seg.nrrd")
    assert [entry.scan.name for entry in find_scans(folder, {}, tmp_path / "out")] == ["a.hv"]


def test_a_batch_lists_an_empty_scan_so_that_it_fails_and_names_what_it_leaves_out(tmp_path):
    (folder := tmp_path / "scans").mkdir()
    (folder / "a.nrrd").touch()
    (folder / "b.mha").touch()
    itk(folder, "a-label.nrrd")
    with pytest.warns(UserWarning, match="a-label"):
        assert [entry.scan.name for entry in find_scans(folder, {}, tmp_path / "out")] == ["a.nrrd", "b.mha"]
