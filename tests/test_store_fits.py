"""Fits and their maps across loading, edits and saving; and the settings that recluster shares with segment."""

from dataclasses import replace

import numpy as np
import pytest

import petseg
from petseg import PetsegError, Segmentation

pytestmark = pytest.mark.filterwarnings("ignore:Removed")

TIMING = petseg.Timing.parse("12x300")
BLOOD = petseg.Blood(np.linspace(0, 3600, 361), np.full(361, 1000.0), units="Bq/mL")
KI = np.array([0, 0.01, 0.02, 0.03, 0.04])
LABELS = np.broadcast_to(np.repeat([0, 1, 2, 3, 4], 4)[:, None, None], (20, 6, 6)).astype(np.uint8)
FACTS = {"InjectionStart": 0, "ImageDecayCorrected": True, "ImageDecayCorrectionTime": 0}


def measured(scale=1):
    """Four blocks that take up a constant input at the rates `KI`."""
    data = (scale * 1000 * (KI[LABELS, None] * TIMING.middle / 60 + 0.3 * (LABELS[..., None] > 0))).astype(np.float32)
    scan = replace(petseg.Scan.from_array(data, np.diag([2, 2, 2, 1]), TIMING, "Bq/mL"), metadata=FACTS)
    labels = Segmentation(LABELS, scan.grid, {1: "brain", 4: "spleen"})
    return petseg.Result(labels, petseg.tacs(scan, labels), "rat", scan)


def maps_in(folder):
    return sorted(file.name for file in folder.glob("*_mimap.*"))


@pytest.fixture
def out(tmp_path):
    measured().save(tmp_path / "out")
    petseg.fit(tmp_path / "out", "patlak", blood=BLOOD, maps=True, scan=measured().scan).save(tmp_path / "out")
    return tmp_path / "out"


def test_maps_are_loaded_and_follow_edits_to_another_folder(out, tmp_path):
    maps = petseg.load(out).fits["patlak"].maps
    np.testing.assert_allclose(maps["Ki"], KI[LABELS], rtol=1e-3)
    np.testing.assert_array_equal(maps.mask, LABELS > 0)
    petseg.load(out).merge(2, 3).undo().redo().save(tmp_path / "copy")
    np.testing.assert_array_equal(petseg.load(tmp_path / "copy").fits["patlak"].maps["Ki"], maps["Ki"])


def test_maps_that_were_never_saved_outlive_an_edit(tmp_path):
    result = measured()
    result = replace(result, fits={"patlak": petseg.fit(result, "patlak", blood=BLOOD, maps=True)})
    result.merge(2, 3).corrected(fwhm=2).save(tmp_path)
    np.testing.assert_allclose(petseg.load(tmp_path).fits["patlak"].maps["Ki"], KI[LABELS], rtol=1e-3)


@pytest.mark.parametrize("other", [{"t_star": 40, "blood": BLOOD}, {"blood": BLOOD.scaled(2)}])
def test_maps_stay_only_beside_a_fit_with_their_settings_and_blood(out, other):
    before, loaded = maps_in(out), petseg.load(out)
    petseg.fit(out, "patlak", blood=BLOOD).save(out, force=True)
    assert maps_in(out) == before != []
    with pytest.warns(UserWarning, match="out of date.*mimap"):
        petseg.fit(out, "patlak", **other).save(out, force=True)
    assert (maps_in(out), petseg.load(out).fits["patlak"].maps) == ([], None)
    with pytest.raises(PetsegError, match="Load it again"):
        loaded.fits["patlak"].maps["Ki"]


def test_maps_follow_their_reference_region(out, tmp_path):
    scan, model = measured().scan, "reference-logan"
    petseg.fit(out, model, reference="brain", maps=True, scan=scan).save(out)
    first = petseg.load(out).rename(1, "cerebellum").merge(3, 4).fits[model].maps["DVR"]
    wider = petseg.load(out, scan).merge(1, 2, name="brain")
    expected = petseg.fit(wider, model, reference="brain", maps=True).maps["DVR"]
    np.testing.assert_array_equal(wider.fits[model].maps["DVR"], expected)
    assert expected[18, 3, 3] < 0.9 * first[18, 3, 3]
    with pytest.warns(UserWarning, match="--maps and --scan"):
        petseg.load(out).merge(1, 2, name="brain").save(tmp_path / "copy")
    assert {name.split("_")[2] for name in maps_in(tmp_path / "copy")} == {"model-patlak"}


def test_maps_are_made_again_when_a_region_gets_another_input(out):
    petseg.load(out, measured().scan).rename(3, "urinary_bladder").save(out, force=True)
    uptake = petseg.load(out).fits["patlak"].maps["Ki"]
    np.testing.assert_allclose(uptake, KI[LABELS] * (LABELS != 3), rtol=1e-3)


def test_a_folder_with_only_an_input_function_says_how_to_read_it(tmp_path):
    (tmp_path / "rat_seg-blood_dseg.nii.gz").touch()
    with pytest.raises(PetsegError, match="is an input function"):
        petseg.load(tmp_path)


def test_an_edited_result_with_other_values_leaves_nothing_of_the_earlier_one(out):
    measured(scale=2).merge(2, 3).save(out, force=True)
    assert maps_in(out) == []


def test_recluster_fits_all_regions_and_its_parts_keep_their_organ():
    result = measured().merge(3, 4, name="spleen")
    given = {"segments": 2, "denoise": "none", "model": "patlak", "blood": BLOOD, "report": False}
    finer = petseg.recluster(result.scan, result, "spleen", **given)
    assert sorted(fit["Ki"] for fit in finer.fits["patlak"].regions) == pytest.approx(KI[1:], rel=1e-3)
    assert finer.segmentation.settings["model"] == "patlak"
    np.testing.assert_allclose(finer.curves["spleen"], result.curves["spleen"])
    with pytest.raises(PetsegError, match="Leave --organs out"):
        petseg.recluster(result.scan, result, "spleen", organs=True)


def test_recluster_gives_every_region_in_suv():
    result = measured().merge(3, 4)
    given = {"segments": 2, "denoise": "none", "suv": True, "weight": 0.005, "dose": 0.005, "report": False}
    finer = petseg.recluster(result.scan, result, 3, **given)
    assert finer.curves.units == "g/mL"
    np.testing.assert_allclose(np.sort(finer.curves.values), measured().curves.values / 1000, rtol=1e-5)
