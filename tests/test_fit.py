"""petseg fit: results and tables, blood files, maps, and what becomes of fits when regions change."""

import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from kinetic_cases import BLOOD, TIMING, TISSUES, curves_of, feng, frame_means, solved, volume

import petseg
from petseg import PetsegError, cli, fit
from petseg.io.text.blood import write_blood
from petseg.io.text.tables import read_table
from petseg.kinetics import voxelwise
from petseg.kinetics.supply import supply
from petseg.model.scan import Scan
from petseg.model.segmentation import Segmentation
from petseg.model.timing import Timing

BRAIN, HEART, MUSCLE = TISSUES["2tcm-irreversible"]
LIVER = {"K1": 0.9, "k2": 0.9, "k3": 0.01, "vB": 0.05, "delay": 3, "ka": 1.8, "fa": 0.2}
NAMES = {1: "brain", 2: "<b>heart", 3: "muscle", 4: "liver", 5: "urinary_bladder"}
SAMPLES = replace(BLOOD, units="kBq/mL")


def result_of(curves, names=NAMES, timing=TIMING, **facts):
    """A slab of 2 slices for each curve, in a margin of air."""
    labels = np.zeros((8, 8, 2 * len(curves)), np.uint32, order="F")
    labels[1:7, 1:7] = np.repeat(np.arange(len(curves)) + 1, 2)
    image = np.vstack([np.zeros(len(timing)), *curves])[labels]
    scan = replace(Scan.from_array(image, np.diag([4.0, 4, 4, 1]), timing, "kBq/mL"), **facts)
    regions = Segmentation(labels, scan.grid, names)
    return petseg.Result(regions, petseg.tacs(scan, regions), "rat", scan, seg="test")


@pytest.fixture(scope="module")
def result():
    return result_of([solved(**BRAIN), solved(**HEART), solved(**MUSCLE), solved(**LIVER), solved(K1=0.2, k2=0)])


@pytest.fixture
def folder(result, tmp_path):
    result.save(tmp_path / "out", report=True)
    petseg.convert(result.scan, tmp_path / "rat_pet.nii")
    write_blood(tmp_path / "rat_blood.tsv", SAMPLES.in_units("Bq/mL"))
    return tmp_path


def run(*arguments):
    return cli.main(["fit", *map(str, arguments), "--quiet"])


def rows_of(path):
    table = read_table(path)
    return {row[0]: dict(zip(table.header, row, strict=True)) for row in table.rows}


def test_the_command_writes_tables_maps_and_the_report(folder):
    out, given = folder / "out", ("--blood", folder / "rat_blood.tsv", "--model", "2tcm-irreversible")
    assert run(out, *given, "--maps", "--scan", folder / "rat_pet.nii") == 0
    rows = rows_of(out / "rat_seg-test_model-2tcmirreversible_kinpar.tsv")
    assert float(rows["brain"]["Ki"]) == pytest.approx(volume(BRAIN)[1], rel=0.002)
    assert (rows["urinary_bladder"]["Ki"], rows["liver"]["input"]) == ("n/a", "artery and portal vein")
    uptake = nibabel.load(out / "rat_seg-test_model-2tcmirreversible_meas-K1_mimap.nii.gz").get_fdata()
    assert uptake[3, 3, ::2] == pytest.approx([BRAIN["K1"], HEART["K1"], MUSCLE["K1"], LIVER["K1"], 0], rel=0.02)
    assert not uptake[0].any()
    assert petseg.load(out).fits["2tcm-irreversible"]["brain"]["K1"] == pytest.approx(float(rows["brain"]["K1"]))
    assert run(out, *given) == 1
    assert run(out, *given, "--force") == 0


def test_anyones_table_gets_a_page_of_its_own(tmp_path):
    columns = np.column_stack([TIMING.start / 60, TIMING.end / 60, 1000 * solved(**BRAIN), 1000 * solved(**MUSCLE)])
    titles = "start (min);end (min);<i>Cortex (Bq/mL);Bladder (Bq/mL)"
    np.savetxt(tmp_path / "mine.csv", columns, delimiter=";", header=titles, comments="")
    write_blood(tmp_path / "arterial.bld", SAMPLES)
    assert run(tmp_path / "mine.csv", "--model", "patlak", "--t-star", 30, "--blood", tmp_path / "arterial.bld") == 0
    rows = rows_of(tmp_path / "mine_model-patlak_kinpar.tsv")
    assert float(rows["<i>Cortex"]["Ki"]) == pytest.approx((1 - BRAIN["vB"]) * volume(BRAIN)[1], rel=0.01)
    assert "urine" in rows["Bladder"]["note"]
    assert json.loads((tmp_path / "mine_model-patlak_kinpar.json").read_text())["FramesUsed"] == list(range(36, 42))
    page = (tmp_path / "mine_model-patlak_report.html").read_text()
    assert "<polyline" in page
    assert "&lt;i&gt;Cortex" in page
    assert "<i>Cortex" not in page


def test_the_input_function_in_the_folder_is_the_default_and_fractions_correct_it(folder):
    out = folder / "out"
    with pytest.raises(PetsegError, match="--blood"):
        fit(out, "patlak")
    blood = petseg.kinetics.Blood.from_frames(TIMING, frame_means(feng), units="kBq/mL")
    write_blood(out / "rat_seg-blood_inputfunction.tsv", blood)
    (folder / "ratio.csv").write_text("time[min],plasma_to_blood_ratio\n0,1.25\n60,1.25\n")
    plain = fit(out, "patlak")["brain"]["Ki"]
    assert plain == pytest.approx(fit(out, "patlak", blood=SAMPLES)["brain"]["Ki"], rel=0.003)
    assert fit(out, "patlak", blood=folder / "ratio.csv")["brain"]["Ki"] == pytest.approx(plain / 1.25, rel=1e-3)


def test_fits_follow_edits(folder):
    out = folder / "out"
    fit(out, "patlak", blood=SAMPLES).save(out)
    loaded = petseg.load(out)
    before = loaded.fits["patlak"]
    edited = loaded.rename({"brain": "cortex"}).merge("<b>heart", "muscle", name="both").rename({"liver": "ureter"})
    edited.save(out, force=True)
    after = petseg.load(out).fits["patlak"]
    assert after["cortex"]["Ki"] == pytest.approx(before["brain"]["Ki"])
    assert after["both"]["Ki"] == pytest.approx((before["<b>heart"]["Ki"] + before["muscle"]["Ki"]) / 2)
    assert after["ureter"].model is None
    assert list(rows_of(out / "rat_seg-test_model-patlak_kinpar.tsv")) == list(after)


@pytest.mark.filterwarnings("ignore:Unreliable")
def test_no_parameter_comes_from_an_unreliable_curve(result, tmp_path):
    corrected = result.corrected(fwhm=4)
    quality = {label: replace(each, status="ok") for label, each in corrected.correction.quality.items()}
    quality[3] = replace(quality[3], status="tiny")
    corrected = replace(corrected, correction=replace(corrected.correction, quality=quality))
    corrected.save(tmp_path)
    for curves in (corrected, tmp_path, tmp_path / "rat_seg-test_pvc-gtm_tacs.tsv"):
        fits = fit(curves, "patlak", blood=SAMPLES)
        assert (fits.corrected, fits["muscle"].values, fits["brain"].model) == (True, {}, "patlak")
        assert "smaller than the resolution" in fits["muscle"].note
    with pytest.raises(PetsegError, match="reference muscle is unreliable"):
        fit(corrected, "srtm", reference="muscle")


def test_each_animal_has_its_own_input(result):
    labels = replace(result.segmentation, columns={"subject": {1: "1", 2: "1", 3: "2", 4: "2"}})
    two = replace(result, segmentation=labels)
    with pytest.raises(PetsegError, match="--subject"):
        fit(two, "patlak", blood=SAMPLES)
    assert [found.name for found in fit(two, "patlak", blood=SAMPLES, subject=2).fitted] == ["muscle", "liver"]


@pytest.mark.parametrize("model", [*TISSUES, "auto"])
def test_voxels_recover_an_ode_solution(model):
    truths = TISSUES.get(model) or [truths[0] for truths in TISSUES.values()]
    maps = fit(result_of([solved(**truth) for truth in truths], {}), model, blood=SAMPLES, maps=True).maps
    for z, truth in zip((0, 2, 4), truths, strict=True):
        name, value = volume(truth)
        assert [maps["K1"][3, 3, z], maps[name][3, 3, z]] == pytest.approx([truth["K1"], value], rel=0.01)
        assert maps["delay"][3, 3, z] == pytest.approx(truth["delay"], abs=0.5)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("patlak", {}), ("patlak", {"blood_volume": 0.05, "delay": 5}), ("logan", {"blood_volume": 0.05}), ("ma1", {}),
        ("1tcm", {"blood_volume": 0.05, "delay": 4.3}), ("srtm", {"reference": 2}),
        ("reference-logan", {"reference": 2}),
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:In some frames")
@pytest.mark.parametrize("has_gaps", [False, True])
def test_voxels_agree_with_regions(model, options, has_gaps):
    vessels = {"vB": options.get("blood_volume", 0), "delay": options.get("delay", 0)}
    curves = np.array([solved(K1=0.3, k2=0.1, **vessels), solved(K1=0.2, k2=0.2), solved(K1=0.1, k2=0.02, **vessels)])
    curves *= 1 + 0.002 * np.random.default_rng(0).normal(size=curves.shape)
    curves[0, [20, 38]] *= np.nan if has_gaps else 1
    blood = None if "reference" in options else SAMPLES
    fits = fit(result_of(curves, {}), model, blood=blood, maps=True, **options)
    name = next(iter(fits.parameters))
    assert fits.maps[name][3, 3, [0, 4]] == pytest.approx([fits[1][name], fits[3][name]], rel=0.005)


@pytest.mark.parametrize("model", ["patlak", "2tcm-irreversible"])
def test_slices_keep_their_own_times(model):
    starts = np.concatenate([np.arange(0, 120, 10), np.arange(120, 3400, 240)])
    timings = [Timing(np.where(starts < 120, starts, starts + lag), np.where(starts < 120, 10, 60)) for lag in (0, 170)]
    times = np.repeat([[timing.start, timing.duration] for timing in timings], 2, axis=0).transpose(1, 2, 0)
    beds = result_of([solved(timing, **BRAIN) for timing in timings], {}, timings[0], slice_times=times)
    options = {"t_star": 30, "blood_volume": BRAIN["vB"], "delay": BRAIN["delay"]} if model == "patlak" else {}
    fits = fit(beds, model, blood=SAMPLES, maps=True, **options)
    found = [fits[1]["Ki"], fits[2]["Ki"], *fits.maps["Ki"][3, 3]]
    assert found == pytest.approx([volume(BRAIN)[1]] * 6, rel=0.008)


def test_maps_do_not_depend_on_threads_or_on_the_passes(result, monkeypatch):
    frames = np.stack(list(result.scan.frames()), axis=-1).repeat(3, axis=0).repeat(3, axis=1)
    noisy = Scan.from_array(frames * np.random.default_rng(1).normal(1, 0.3, frames.shape), np.eye(4), TIMING, "kBq/mL")
    given = {"blood": SAMPLES, "maps": True, "scan": noisy}
    whole = fit(curves_of(solved(**BRAIN)), "auto", threads=1, **given).maps
    monkeypatch.setattr(voxelwise, "HELD_BYTES", 2**18)
    in_parts = fit(curves_of(solved(**BRAIN)), "auto", threads=3, **given).maps
    for name in whole:
        np.testing.assert_array_equal(whole[name], in_parts[name])
    assert np.isfinite(whole["K1"]).all()


def test_fits_show_themselves(result):
    pytest.importorskip("pandas")
    fits = fit(result, "logan", blood=SAMPLES)
    assert repr(fits) == "<Fits logan: 4 of 5 regions fitted>"
    assert fits.to_pandas().loc["liver", "VT_se"] == fits["liver"].errors["VT"]
    with pytest.raises(PetsegError, match="Choose from"):
        fits["spleen"]


@pytest.fixture(scope="module")
def in_suv(result):
    stated = {"InjectionStart": 0, "ImageDecayCorrected": True, "ImageDecayCorrectionTime": 0}
    scan = petseg.to_suv(replace(result.scan, metadata=stated), weight_kg=70, dose_mbq=280, check=False)
    return petseg.Result(result.segmentation, petseg.tacs(scan, result), "rat", scan, seg="test")


def test_blood_in_becquerels_fits_curves_in_suv(in_suv, result, tmp_path):
    in_suv.save(tmp_path)
    expected = fit(result, "patlak", blood=SAMPLES)["brain"]["Ki"]
    for curves in (in_suv, in_suv.curves, tmp_path, tmp_path / "rat_seg-test_tacs.tsv"):
        assert fit(curves, "patlak", blood=SAMPLES)["brain"]["Ki"] == pytest.approx(expected, rel=1e-4)
    maps = fit(in_suv, "patlak", blood=SAMPLES, maps=True).save(tmp_path)
    image = nibabel.load(next(path for path in maps if path.name.endswith("Ki_mimap.nii.gz")))
    assert image.get_fdata()[3, 3, 0] == pytest.approx(expected, rel=1e-3)


def test_blood_without_units_is_not_taken_for_suv(in_suv):
    with pytest.raises(PetsegError, match="the scan is in g/mL, and none are stated"):
        fit(in_suv, "patlak", blood=replace(SAMPLES, units=None))


def test_the_right_ventricle_of_one_of_several_animals_is_blood():
    assert supply("right_ventricle_subject2") == "right ventricle"


def test_a_wrong_name_gets_a_suggestion(result):
    fits = fit(result, "patlak", blood=SAMPLES)
    for meant, call in {
        "liver": lambda: fits["livr"],
        "Ki": lambda: fits["brain"]["ki"],
        "patlak": lambda: fit(result, "patlack"),
        "t_star": lambda: fit(result, "patlak", tstar=20),
    }.items():
        with pytest.raises(PetsegError, match=f"Did you mean '{meant}'"):
            call()
