"""The kinetic models against an ODE solver."""

from dataclasses import replace

import numpy as np
import pytest
from kinetic_cases import BLOOD, TIMING, TISSUES, curves_of, feng, frame_means, solved, volume

from petseg import PetsegError, _core
from petseg.kinetics import Blood, Options
from petseg.kinetics.acquisition import Acquisition
from petseg.kinetics.inputs import Curve
from petseg.kinetics.problem import Problem
from petseg.kinetics.regional import fit_regions
from petseg.kinetics.supply import supply
from petseg.model.timing import Timing


def fit(curves, model, blood=BLOOD, excluded=None, **options):
    return fit_regions(curves, Problem.of(curves, Options(model, **options), blood), excluded)


def test_responses_match_closed_forms():
    knots, edges = np.array([0, 0.01, 0.5, 7, 60]), np.array([[0, 1], [1, 2.5], [30, 50.0]])
    rates = [1e-9, 0.01, 0.3, 15]
    means = _core.responses(knots, [np.ones(5)], [(0, rate) for rate in rates], np.zeros((4, 1)), edges)[:, 0]
    assert means[0] == pytest.approx(edges.mean(axis=1), rel=1e-7)
    for rate, found in zip(rates[1:], means[1:], strict=True):
        areas = edges / rate + np.exp(-rate * edges) / rate**2
        assert found == pytest.approx(np.diff(areas).ravel() / np.diff(edges).ravel(), rel=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_a_curve_through_frames_keeps_their_areas_and_stays_positive(seed):
    rng = np.random.default_rng(seed)
    durations = rng.choice([1, 5, 60, 600], 20)
    frames = Acquisition().frames(np.cumsum(durations + rng.choice([0, 0, 30], 20)) - durations + 0.0, durations + 0.0)
    values = rng.exponential(1, 20) * rng.choice([0, 1, 1, 50], 20)
    curve = Curve.of_frames(frames, values)
    assert curve.means(frames) == pytest.approx(values, rel=1e-4, abs=1e-5)
    assert curve.values.min() > -0.02 * values.max()


@pytest.mark.parametrize("blood", [BLOOD, Blood.from_frames(TIMING, frame_means(feng))], ids=["samples", "frames"])
@pytest.mark.parametrize("model", ["1tcm", "2tcm-irreversible", "2tcm"])
def test_compartment_models_recover_an_ode_solution(model, blood):
    truths = TISSUES[model]
    fits = fit(curves_of(*(solved(**truth) for truth in truths)), model, blood)
    for found, truth in zip(fits.regions, truths, strict=True):
        assert found["K1"] == pytest.approx(truth["K1"], rel=0.002 if blood is BLOOD else 0.02)
        assert found["delay"] == pytest.approx(truth["delay"], abs=0.5)
        assert found["vB"] == pytest.approx(truth["vB"], abs=0.01)
        name, value = volume(truth)
        assert found[name] == pytest.approx(value, rel=0.01)


def test_auto_chooses_the_model_that_made_each_curve():
    fits = fit(curves_of(*(solved(**truths[0]) for truths in TISSUES.values())), "auto")
    assert [found.model for found in fits.regions] == list(TISSUES)


@pytest.mark.parametrize(
    ("model", "kind"), [("patlak", "2tcm-irreversible"), ("logan", "1tcm"), ("ma1", "1tcm"), ("logan", "2tcm")]
)
def test_graphical_models_give_the_slope_of_an_ode_solution(model, kind):
    truth = TISSUES[kind][0]
    fits = fit(curves_of(solved(**truth)), model, t_star=30, blood_volume=truth["vB"], delay=truth["delay"])
    name, value = volume(truth)
    assert fits[1][name] == pytest.approx(value, rel=0.015)
    assert fits.frames == tuple(np.flatnonzero(TIMING.start >= 1800) + 1)


@pytest.mark.parametrize(("model", "options"), [("srtm", {}), ("reference-logan", {"t_star": 30, "reference_k2": 0.2})])
def test_reference_models_recover_the_binding_potential(model, options):
    curves = curves_of(solved(K1=0.2, k2=0.2), solved(K1=0.24, k2=0.24 / 2.5), solved(K1=0.15, k2=0.15 / 0.8))
    fits = fit(curves, model, curves.select([1]), **options)
    assert [fits[2]["BPnd"], fits[3]["DVR"]] == pytest.approx([1.5, 0.8], rel=0.005)
    assert model != "srtm" or fits[2]["R1"] == pytest.approx(1.2, rel=0.005)


def test_plasma_and_parent_fraction_feed_the_tissue_while_whole_blood_fills_its_vessels():
    def parent(seconds):
        return 0.2 + 0.8 * np.exp(-seconds / 900)

    truth = TISSUES["1tcm"][0]
    curves = curves_of(solved(**truth, plasma=lambda seconds: 1.3 * parent(seconds) * feng(seconds)))
    sampled = np.where(np.isin(BLOOD.times, [60, 150, 300, 600, 900, 1200, 1500, 1800, 2400, 3000, 3600]), 1, np.nan)
    blood = replace(BLOOD, plasma=1.3 * BLOOD.whole_blood * sampled, parent_fraction=parent(BLOOD.times) * sampled)
    found = fit(curves, "1tcm", blood)[1]
    assert [found["K1"], found["VT"]] == pytest.approx([truth["K1"], volume(truth)[1]], rel=0.01)
    assert found["vB"] == pytest.approx(truth["vB"], abs=0.001)


def test_each_organ_has_its_own_supply():
    def venous(seconds):
        return 0.8 * feng(seconds + 8) + 0.2 * feng(seconds + 15)

    lung = {"K1": 0.04, "k2": 0.3, "k3": 0.02, "vB": 0.25, "delay": 2}
    liver = {"K1": 0.9, "k2": 0.9, "k3": 0.01, "vB": 0.05, "delay": 3}
    columns = solved(**lung, plasma=venous, blood=venous), solved(**liver, ka=1.8, fa=0.2), solved(**liver)
    curves = curves_of(*columns, columns[2], columns[2], names=("a", "b", "Liver", "c", "d"))
    curves = replace(curves, organs={"lung_left": (1,), "liver": (2,), "urinary_bladder": (4,)})
    blood = replace(BLOOD, right_ventricle=venous(BLOOD.times))
    fits = fit(curves, "2tcm-irreversible", blood, {5: "It is unreliable."})
    assert (fits["a"].input, fits["b"].input) == ("right ventricle", "artery and portal vein")
    assert [fits[name]["K1"] for name in ("a", "b", "Liver")] == pytest.approx([0.04, 0.9, 0.9], rel=0.02)
    assert [fits["b"]["fa"], fits["b"]["ka"], fits["Liver"]["fa"]] == pytest.approx([0.2, 1.8, 1], rel=0.05)
    assert (fits["c"].values, fits["d"].values, fits["d"].note) == ({}, {}, "It is unreliable.")
    assert "urine" in fits["c"].note
    wall = curves_of(0.8 * solved(K1=1.8, k2=2, vB=0.25, delay=2) + 0.2 * frame_means(venous), names=("Myocardium",))
    found = fit(wall, "1tcm", blood)[1]
    assert [found["K1"], found["vB"], found["vRV"]] == pytest.approx([1.8, 0.2, 0.2], rel=0.01)
    assert "no curve of the right ventricle" in fit(curves.select([1]), "1tcm")["a"].note


@pytest.mark.parametrize(
    ("name", "organ", "kind"),
    [
        ("Urinary bladder", None, "urine"), ("kidney_left_pelvis", "kidney_left", "urine"),
        ("RenalPelvis", None, "urine"), ("heart_mixed", "heart", "mixed"), ("myocardium", "heart", "heart"),
        ("pelvis", None, "artery"), ("Gall bladder", None, "bile"), ("bladder wall", None, "artery"),
        ("LUNG_upper_lobe_left", None, "lung"), ("lesion_2", "liver", "artery"), ("segment_4", "liver", "liver"),
        ("blood_pool", "heart", "blood"), ("heart_ventricle_right", None, "right ventricle"),
        ("Right-Lateral-Ventricle", None, "artery"), ("stomach", None, "artery"), ("delivery", None, "artery"),
    ],
)  # fmt: skip
def test_supply_by_name_and_organ(name, organ, kind):
    assert supply(name, organ) == kind


def test_standard_errors_match_the_scatter_of_repeated_fits():
    clean = solved(**TISSUES["2tcm-irreversible"][0])
    noise = np.random.default_rng(0).normal(size=(60, len(clean))) * np.sqrt(np.abs(clean) / TIMING.duration)
    for model, names in (("2tcm-irreversible", ("K1", "Ki", "vB")), ("patlak", ("Ki",))):
        fits = fit(curves_of(*(clean + noise)), model).regions
        for name in names:
            stated = np.median([found.errors[name] for found in fits if name in found.errors])
            assert 0.65 < stated / np.std([found[name] for found in fits]) < 1.5


def test_a_value_at_a_bound_is_flagged_and_has_no_error():
    truth = TISSUES["2tcm-irreversible"][0]
    late, trapped = fit(
        curves_of(solved(**truth | {"delay": 75}), solved(**truth) * np.linspace(1, 1.02, len(TIMING))), "2tcm"
    ).regions
    assert "delay" in late.at_bound
    assert "delay" not in late.errors
    assert "k4" in trapped.at_bound
    assert "VT" not in trapped.values


@pytest.mark.parametrize("model", ["1tcm", "logan", "ma1"])
def test_missing_frames_are_left_out(model):
    truth = TISSUES["1tcm"][0] | {"vB": 0, "delay": 0}
    gappy, late = solved(**truth), solved(**truth)
    gappy[[3, 17, 22, -1]], late[:20] = np.nan, np.nan
    fits = fit(curves_of(gappy, late, late * np.nan, late * 0), model)
    assert fits[1]["VT"] == pytest.approx(volume(truth)[1], rel=0.01)
    assert [found.model for found in fits.regions[1:]] == [None] * 3
    assert "from the injection on" in fits[2].note


def test_a_late_start_suits_only_patlak():
    truth, late = TISSUES["2tcm-irreversible"][0], TIMING.start >= 1800
    curves = replace(curves_of(solved(**truth)[late]), timing=Timing(TIMING.start[late], TIMING.duration[late]))
    assert fit(curves, "patlak")[1]["Ki"] == pytest.approx((1 - truth["vB"]) * volume(truth)[1], rel=0.01)
    with pytest.raises(PetsegError, match="Only patlak"):
        fit(curves, "logan")
    with pytest.raises(PetsegError, match="beginning is missing"):
        fit(curves, "patlak", Blood.from_frames(curves.timing, frame_means(feng)[late]))
    # The same scan, if its clock starts with its first frame and nothing says when the injection was.
    from_zero = replace(curves, timing=Timing.from_durations(curves.timing.duration))
    with pytest.raises(PetsegError, match="injection came earlier"):
        fit(from_zero, "patlak", Blood.from_frames(from_zero.timing, frame_means(feng)[late]))


F18 = {"TracerRadionuclide": "F18"}
DECAY = np.log(2) / 6586.2


def test_units_clocks_and_decay_are_converted_where_they_are_stated():
    truth = TISSUES["2tcm-irreversible"][0]
    curves = replace(curves_of(solved(**truth)), units="kBq/mL")
    in_becquerels = replace(BLOOD.scaled(1000), units="Bq/cc")
    shifted = replace(curves, timing=Timing(TIMING.start - 900, TIMING.duration), metadata={"InjectionStart": -900})
    decayed = replace(curves, values=curves.values * frame_means(lambda t: np.exp(-DECAY * t))[:, None])
    to_scan_start = replace(curves, values=curves.values * np.exp(-DECAY * 1200))
    as_counted = in_becquerels.scaled(np.exp(-DECAY * BLOOD.times))
    cases = [
        (curves, in_becquerels),
        (shifted, replace(in_becquerels, times=BLOOD.times - 900, decay_time=-900)),
        (replace(decayed, metadata=F18 | {"ImageDecayCorrected": False}), replace(in_becquerels, decay_corrected=True)),
        (replace(curves, metadata=F18), replace(as_counted, decay_corrected=False)),
        (
            replace(to_scan_start, metadata=F18 | {"ImageDecayCorrectionTime": 1200}),
            replace(in_becquerels, decay_time=0),
        ),
    ]
    for given, blood in cases:
        assert fit(given, "2tcm-irreversible", blood)[1]["Ki"] == pytest.approx(volume(truth)[1], rel=0.003)


@pytest.mark.parametrize(
    ("of_curves", "blood", "message"),
    [
        ({"units": "g/mL"}, replace(BLOOD, units="Bq/mL"), "units do not agree"),
        ({}, BLOOD.scaled(1000), "units do not agree"),
        ({}, replace(BLOOD, times=BLOOD.times / 60), "unit of its times"),
        ({}, replace(BLOOD, times=BLOOD.times * 60), "do(es)? not agree"),
        ({}, replace(BLOOD, times=BLOOD.times + 3000), "Time zero does not agree"),
        ({}, replace(BLOOD, times=BLOOD.times + 180), "Time zero does not agree"),
        ({}, replace(BLOOD, times=BLOOD.times - 300), "Time zero does not agree"),
        ({"metadata": {"TimeZero": "10:00:00"}}, replace(BLOOD, time_zero="10:50:00"), "Time zero does not agree"),
        ({"metadata": F18 | {"ImageDecayCorrected": False}}, BLOOD, "Decay may not agree"),
        ({"metadata": F18 | {"ImageDecayCorrectionTime": 1800}}, BLOOD, "Decay may not agree"),
        ({}, replace(BLOOD, decay_corrected=False), "Decay does not agree.*half-life"),
        ({"timing": None}, BLOOD, "frame times"),
    ],
)
def test_what_does_not_agree_is_named(of_curves, blood, message):
    curves = replace(curves_of(solved(**TISSUES["2tcm-irreversible"][0])), **of_curves)
    with pytest.raises(PetsegError, match=message):
        fit(curves, "patlak", blood)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("3tcm", {}, "no model"), ("1tcm", {"t_star": 20}, "--t-star is for"), ("patlak", {"t_star": -1}, "minutes"),
        ("patlak", {"t_star": 1200}, "which is in minutes"), ("logan", {"blood_volume": 5}, "fraction"),
        ("patlak", {"t_star": float("nan")}, "minutes"), ("2tcm", {"reference": "pons"}, "--reference is for"),
    ],
)  # fmt: skip
def test_unusable_options_are_refused(model, options, message):
    with pytest.raises(PetsegError, match=message):
        fit(curves_of(solved(K1=0.1, k2=0.1)), model, **options)
