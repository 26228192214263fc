import numpy as np
import pytest

import petseg
from petseg import Timing, phantom, regions
from petseg.phantom.rat_anatomy import PARTS


def test_without_blur_and_noise_the_scan_holds_the_true_curves():
    sharp = phantom.make((32, 24, 64), frames=6, fwhm_mm=0, noise=0)
    measured = regions.curves(sharp.scan, sharp.truth)
    assert measured.names == tuple(tissue.name for tissue in phantom.TISSUES)
    np.testing.assert_allclose(measured.values, sharp.curves.values, rtol=1e-6)


def test_blood_peaks_early_and_the_brain_late():
    curves = phantom.make((32, 24, 64), Timing.from_durations([15] * 4 + [600] * 5)).curves
    assert curves["blood"].argmax() < 2
    assert curves["brain"].argmax() == 8


def test_noise_has_the_stated_size_and_follows_the_seed():
    clean, noisy, again, other = (
        next(phantom.make((32, 24, 64), Timing([600], [240]), noise=noise, seed=seed).scan.frames())
        for noise, seed in [(0, 0), (0.1, 0), (0.1, 0), (0.1, 1)]
    )
    body = clean > 1000
    assert np.std((noisy - clean)[body] / np.sqrt(clean[body] * 10_000)) == pytest.approx(0.05, rel=0.1)
    assert (noisy == again).all()
    assert (noisy != other).any()


@pytest.fixture(scope="module")
def rat():
    return phantom.rodent(voxel_mm=2)


def test_the_uneven_rodent_holds_its_true_curves_as_means():
    sharp = phantom.rodent("4x15,2x600", voxel_mm=2, fwhm_mm=0, noise=0)
    np.testing.assert_allclose(regions.curves(sharp.scan, sharp.truth).values, sharp.curves.values, rtol=1e-4)
    gut = list(sharp.scan.frames())[-1][sharp.truth.labels == sharp.curves.labels[sharp.curves.names.index("gut")]]
    assert gut.std() > 0.2 * gut.mean()


def test_the_bolus_passes_the_right_heart_first_and_the_bladder_last():
    curves = phantom.rodent("60x1,1x3540", voxel_mm=2).curves
    peaks = [curves[name].argmax() for name in ("right_ventricle", "blood_pool", "urinary_bladder")]
    assert peaks[0] < peaks[1] < peaks[2]


def test_the_rodent_holds_most_of_its_dose_and_no_more(rat):
    last = list(petseg.to_suv(rat.scan).frames())[-1]
    grams = 1000 * rat.scan.subject.weight_kg
    assert 0.7 < last.sum() * rat.scan.grid.voxel_mm3 / 1000 / grams < 1


def test_the_patlak_slope_of_the_rodents_brain_follows_from_its_rates(rat):
    blood, timing = rat.curves["blood_pool"], rat.scan.timing
    area = (np.cumsum(blood * timing.duration) - blood * timing.duration / 2) / 60
    slope = np.polyfit((area / blood)[-4:], (rat.curves["brain"] / blood)[-4:], 1)[0]
    k1, k2, k3 = next(part.rates for part in PARTS if part.name == "brain")
    assert slope == pytest.approx(k1 * k3 / (k2 + k3), rel=0.2)  # the seed varies each rate by up to 8%


@pytest.mark.parametrize("arguments", [{"voxel_mm": 0}, {"voxel_mm": 0.01}, {"seed": -1}, {"frames": "often"}])
def test_a_rodent_that_cannot_be_made_is_refused(arguments):
    with pytest.raises(petseg.PetsegError):
        phantom.rodent(**arguments)


def test_the_default_method_names_the_rodents_organs(rat):
    result = petseg.segment(rat.scan, report=False)
    labels, truth = result.segmentation, rat.truth
    parts = {"heart": ("myocardium", "blood_pool", "right_ventricle")}
    paired = ("lung_left", "lung_right", "kidney_left", "kidney_right")
    for organ in ("brain", "heart", "liver", "urinary_bladder", *paired):
        found = np.isin(labels.labels, labels.organs[organ])
        true = np.isin(truth.labels, [n for n, name in truth.names.items() if name in parts.get(organ, (organ,))])
        assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.6, organ


def test_a_phantom_prints_in_one_line():
    assert repr(phantom.rodent("3x60", voxel_mm=4)) == "<Phantom: 20 tissues, 22 x 15 x 53 voxels, 3 frames>"
