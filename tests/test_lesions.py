"""`petseg lesions`: its figures, its files, edits, and the PERCIST response."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from test_spots import ball, scanned

import petseg
from petseg.report.lesions import section
from petseg.spots import percist
from petseg.spots.measures import Measures
from petseg.spots.percist import Conditions, Visit
from petseg.spots.references import Reference

SHAPE, AFFINE = (48, 36, 40), np.diag([-4.0, -4, 4, 1])
HOT, WARM, FAINT = (14, 18, 12), (32, 18, 26), (34, 12, 8)
INJECTION = {"InjectionStart": 0, "ImageDecayCorrected": True, "ImageDecayCorrectionTime": 0}


def thigh(hot=12.0, warm=6.0):
    foci = [ball(SHAPE, HOT, 16), ball(SHAPE, WARM, 13), ball(SHAPE, FAINT, 20)]
    return scanned(np.select(foci, [hot, warm, 1.3], 0.8))


def in_suv(image):
    return petseg.Scan.from_array(image, AFFINE, units="g/mL")


def rows(folder, ending="lesions_stats.tsv"):
    (path,) = folder.glob(f"*{ending}")
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


@pytest.fixture(scope="module")
def image():
    return thigh()


@pytest.fixture(scope="module")
def result(image):
    return petseg.lesions(in_suv(image), weight=80, height=180, sex="M")


@pytest.fixture
def scan_file(image, tmp_path):
    petseg.convert(in_suv(image), tmp_path / "thigh_pet.nii")
    return tmp_path / "thigh_pet.nii"


def test_figures_follow_their_definitions(result, image):
    lean = 9270 / (6680 + 216 * 80 / 1.8**2)
    assert (result.labels[HOT], result.labels[WARM], result.labels.max()) == (1, 2, 2)
    for row in result.lesions.table:
        values = image[result.labels == row["index"]]
        expected = {"suv_max": values.max(), "suv_mean": values.mean(), "volume_ml": 0.064 * len(values)}
        expected |= {"tlg": 0.064 * values.sum(), "sul_max": lean * values.max(), "sul_peak": lean * row["suv_peak"]}
        assert {title: row[title] for title in expected} == pytest.approx(expected, rel=1e-5)
        assert row["suv_mean"] < row["suv_peak"] < row["suv_max"]
    first, second = ndimage.center_of_mass(result.labels > 0, result.labels, [1, 2])
    assert result.lesions.dmax_mm == pytest.approx(4 * np.linalg.norm(np.subtract(first, second)))
    assert result.lesions.tlg == pytest.approx(0.064 * image[result.labels > 0].sum(), rel=1e-5)


@pytest.mark.parametrize("rule", ["41%", "50 %", "suv4", "SUV2.5", "percist"])
@pytest.mark.parametrize("at", [None, petseg.voxel(16, 18, 12)])
def test_fixed_rules_are_exact(image, rule, at):
    found = petseg.lesions(in_suv(image), at=at, threshold=rule, liver=petseg.voxel(*FAINT), report=False)
    liver, highest = found.lesions.references["liver"], image.max()
    assert liver.mean == pytest.approx(image[ball(SHAPE, FAINT, 15)].mean(), rel=0.01)
    levels = {"41%": 0.41 * highest, "50 %": highest / 2, "suv4": 4, "SUV2.5": 2.5}
    pieces = ndimage.label(image >= levels.get(rule, 1.5 * liver.mean + 2 * liver.sd))[0]
    assert ((found.labels == 1) == (pieces == pieces[HOT])).all()
    assert found.labels.max() == (1 if at else 2)


def test_two_points_in_one_lesion_give_it_once(image, result):
    found = petseg.lesions(in_suv(image), at=[petseg.voxel(*WARM), petseg.mm(-132, -72, 104)], report=False)
    assert ((found.labels == 1) == (result.labels == 2)).all()
    assert found.labels.max() == 1


def test_a_dynamic_scan_is_measured_in_its_window_and_keeps_its_curves(image):
    frames = np.stack([1000 * share * image for share in (0.2, 0.5, 1, 2)], axis=-1)
    scan = petseg.Scan.from_array(frames, AFFINE, petseg.Timing.parse("2x1500,1x450,1x150"), "Bq/mL")
    scan = replace(scan, metadata=INJECTION)
    for minutes, share in ((None, 1.25), ("25-50", 0.5)):
        found = petseg.lesions(scan, minutes=minutes, weight=70, dose=70, report=False)
        assert found.lesions.table[0]["suv_max"] == pytest.approx(share * image.max(), rel=1e-5)
        assert found.curves["lesion_1"] == pytest.approx(frames[found.labels == 1].mean(axis=0), rel=1e-5)
        grown = found.grow(1)
        assert grown.lesions.table[0]["suv_mean"] == pytest.approx(share * image[grown.labels == 1].mean(), rel=1e-5)


def test_without_suv_it_says_what_is_missing(image, result):
    scan = replace(petseg.Scan.from_array(5000 * image, AFFINE, units="Bq/mL"), metadata=INJECTION)
    with pytest.warns(UserWarning, match="--weight.*--dose"):
        found = petseg.lesions(scan, report=False)
    row = found.lesions.table[0]
    assert (row["suv_max"], row["tlg"], found.lesions.tlg) == (None, None, None)
    assert row["activity_max"] == pytest.approx(5000 * image.max())
    assert found.labels.max() == 2
    for options in ({"threshold": "suv4"}, {"baseline": result}):
        with pytest.raises(petseg.PetsegError, match=r"works in SUV.*--weight"):
            petseg.lesions(scan, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": "0.41"}, "like 41%"),
        ({"threshold": "100%"}, "like 41%"),
        ({"threshold": "percist"}, "--liver"),
        ({"threshold": "suv8", "at": petseg.voxel(*WARM)}, "reaches only"),
        ({"at": "14,18,12"}, "is no point"),
        ({"at": "voxel:99,0,0"}, "outside the image"),
        ({"liver": "voxel:0,0,0"}, "leaves the image"),
        ({"height": 1.8}, "centimetres"),
        ({"sex": "x"}, "M or F"),
        ({"weight": -1}, "positive"),
        ({"minutes": "50-60"}, "frame times"),
    ],
)
def test_bad_options_name_the_cure(image, options, message):
    with pytest.raises(petseg.PetsegError, match=message):
        petseg.lesions(in_suv(image), **options)


def test_the_command_and_its_edits(cli, scan_file, image, tmp_path):
    out = tmp_path / "out"
    run = cli("lesions", scan_file, "-o", out, "--at", petseg.voxel(*HOT))
    assert (run.status, "For research only" in run.err) == (0, True)
    (first,) = rows(out)
    assert list(first)[:8] == ["index", "name", "organ", "suv_max", "suv_peak", "suv_mean", "volume_ml", "tlg"]
    assert cli("lesions", scan_file, "-o", out).status == 1

    assert "--scan" in cli("edit", out, "--add-lesion", petseg.voxel(*WARM)).err
    assert cli("edit", out, "--add-lesion", petseg.voxel(*WARM), "--scan", scan_file).status == 0
    both = rows(out)
    assert [row["name"] for row in both] == ["lesion_1", "lesion_2"]
    assert both[0] == first

    assert cli("edit", out, "--merge", "1,2=<b>both").status == 0
    (merged,), saved = rows(out), petseg.load(out)
    assert float(merged["tlg"]) == pytest.approx(0.064 * image[saved.labels > 0].sum(), rel=1e-5)
    assert "<b>both" not in section(saved)
    assert "&lt;b&gt;both" in section(saved)

    assert cli("edit", out, "--drop", "1").status == 0
    assert rows(out) == []
    assert cli("edit", out, "--undo", "--undo").status == 0
    assert rows(out) == both


def test_a_scan_without_lesions_is_a_result(tmp_path):
    petseg.lesions(in_suv(thigh(0.8, 0.8))).save(tmp_path)
    summary = json.loads((tmp_path / "scan_seg-lesions_stats.json").read_text())
    assert (rows(tmp_path), summary["TotalVolume_ml"], summary["Dmax_mm"]) == ([], 0, None)
    assert petseg.load(tmp_path).lesions.table == []


def test_the_response_is_saved_and_follows_edits(result, tmp_path):
    result.save(tmp_path / "before")
    later = petseg.lesions(in_suv(thigh(6, 3.5)), baseline=tmp_path / "before", weight=80, height=180, sex="M")
    later.save(tmp_path / "after")
    response = petseg.load(tmp_path / "after").lesions.response
    assert (response.category, response.basis) == ("partial_response", "SUL")
    assert response.peak_change_percent == pytest.approx(-50, abs=2)
    assert later.drop(1).lesions.response.peak_change_percent < -65


def test_scans_that_cannot_be_compared_are_announced(image):
    first, second = (
        replace(in_suv(image), metadata={"TracerName": name}) for name in ("18F-FDG", "Fluorodeoxyglucose")
    )
    options = {"weight": 80, "height": 180, "sex": "M", "report": False}
    before = petseg.lesions(first, dose=300, **options)
    assert petseg.lesions(second, baseline=before, dose=310, **options).lesions.response.category == "stable_disease"
    with pytest.warns(UserWarning, match="not assessable .the doses were 300 and 200"):
        petseg.lesions(second, baseline=before, dose=200, **options)


def test_two_animals_cannot_share_one_weight_and_dose():
    shape = (90, 44, 110)
    pair = ball(shape, (22, 22, 55), (12, 11, 40), 0.8) | ball(shape, (68, 22, 55), (12, 11, 40), 0.8)
    scan = petseg.Scan.from_array(scanned(np.where(pair, 1e5, 1)), np.diag([0.8, 0.8, 0.8, 1]), units="Bq/mL")
    scan = replace(scan, timing=petseg.Timing([3000], [600]), metadata=INJECTION | {"TracerRadionuclide": "F18"})
    with pytest.raises(petseg.PetsegError, match="SUV of 2 animals"):
        petseg.lesions(scan, weight=0.025, dose=8, report=False)


def visit(*lesions, liver=2.0, **changes):
    """Lesions are (SUVpeak, volume, z)."""
    found = {f"l{z}": Measures(peak, peak, peak / 2, ml, (0, 0, 0), (0, 0, z)) for peak, ml, z in lesions}
    stated = Conditions(0.75, 60, 300, "FDG", "scanner", {"liver": [0, 0, 0]})
    return Visit(found, [], {"liver": Reference((0, 0, 0), (30, 30, 30), liver, 0.2)}, replace(stated, **changes))


@pytest.mark.parametrize(
    ("before", "after", "category"),
    [
        (10, visit((7, 10, 0)), "partial_response"),
        (10, visit((7.1, 10, 0)), "stable_disease"),
        (10, visit((12.9, 10, 0)), "stable_disease"),
        (10, visit((13, 10, 0)), "progression"),
        (3.4, visit((2.36, 10, 0)), "stable_disease"),  # 31%, but only 0.78 SUL
        (10, visit((10, 17.5, 0)), "progression"),
        (10, visit((5, 10, 0), (4, 1, 200)), "progression"),
        (10, visit((5, 10, 0), (3, 1, 200)), "partial_response"),  # the new focus is not measurable
        (10, visit((5, 10, 300), landmarks={"liver": [0, 0, 300]}), "partial_response"),  # the bed moved
        (10, visit((1.9, 1, 0)), "complete_response"),
        (10, visit(), "complete_response"),
        (10, visit(view_mm=[[-99, -99, -99], [99, 99, 99]]), "complete_response"),
        (10, visit(view_mm=[[-99, -99, 50], [99, 99, 99]]), "not_assessable"),
        (10, visit((10, 20, 0), searched=False), "not_assessable"),
        (10, replace(visit(), references={}), "not_assessable"),
        (4.6, replace(visit(), others=[*visit((3.7, 10, 0)).lesions.values()]), "stable_disease"),
        (4.6, replace(visit(), others=[*visit((3.7, 10, 200)).lesions.values()]), "complete_response"),
        (10, visit((10, 20, 0), threshold="suv2.5"), "stable_disease"),  # the TLG of two rules is not compared
        (3.3, visit((2.1, 10, 0)), "not_assessable"),
        (10, visit((5, 10, 0), liver=2.45), "not_assessable"),
        (10, visit((5, 10, 0), uptake_min=76), "not_assessable"),
        (10, visit((5, 10, 0), dose_mbq=365), "not_assessable"),
        (10, visit((5, 10, 0), scanner="another"), "not_assessable"),
        (10, visit((5, 10, 0), scanner=None, dose_mbq=None), "partial_response"),
    ],
)
def test_percist(before, after, category):
    assert percist.response(visit((before, 10, 0)), after).category == category
