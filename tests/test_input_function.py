import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, signal

import petseg
from petseg import PetsegError, Scan, Segmentation, Timing
from petseg.io.text.tables import read_table

SHAPE = (56, 40, 84)
FAST = Timing.parse("16x4,4x15,4x60,2x600")
TISSUES = ["air", "muscle", "lungs", "wall", "right", "left", "aorta", "kidney", "vein"]
ID = {name: index for index, name in enumerate(TISSUES)}


def ellipsoid(centre, radii):
    return sum(((axis - c) / r) ** 2 for axis, c, r in zip(np.ogrid[:56, :40, :84], centre, radii, strict=True)) <= 1


def anatomy():
    """A trunk in RAS, 5 mm to a voxel if it is a person's."""
    tissues = np.zeros(SHAPE, int)
    for name, centre, radii in [
        ("muscle", (28, 20, 42), (27, 18, 70)),
        ("lungs", (13, 19, 58), (9, 12, 18)),
        ("lungs", (43, 19, 58), (9, 12, 18)),
        ("wall", (22, 20, 52), (7.5, 7.5, 9)),
        ("right", (33, 24, 52), (5.5, 6, 8)),
        ("left", (22, 20, 52), (5, 5, 6.5)),
        ("aorta", (27, 9, 36), (2.2, 2.2, 34)),
        ("kidney", (16, 13, 20), (6, 6, 10)),
        ("vein", (49, 24, 66), (1.2, 1.2, 18)),
        ("vein", (41, 24, 62), (10, 1.2, 1.2)),
    ]:
        tissues[ellipsoid(centre, radii)] = ID[name]
    return tissues


def simulate(timing=FAST, delay=5, transit=6, voxel_mm=5.0, stuck=0.02, trapping=0.05):
    """A scan with a vein 15 times as bright as the heart, and the left heart's true curve."""
    seconds = np.arange(0, timing.end[-1] + 1, 0.5)

    def through(curve, mean_time, lag=0.0):
        kernel = np.exp(-seconds / mean_time)
        return np.interp(seconds - lag, seconds, signal.fftconvolve(curve, kernel / kernel.sum())[: len(seconds)], 0)

    since = np.maximum(seconds - delay, 0)
    bolus = 100 * (since / 4) ** 2 * np.exp(2 - since / 2)
    right = through(bolus, 2, 2) + 12 * (1 - np.exp(-since / 25)) * np.exp(-since / 900)
    left = through(right, transit / 2, transit / 2)
    wall = 0.1 * left + trapping * np.cumsum(left) / 120
    curves = [0 * left, 0.5 * through(left, 400), 0.3 * (left + right) / 2, wall, right, left, through(left, 1, 2)]
    curves += [0.9 * through(left, 25, 3), 15 * bolus + stuck * np.cumsum(bolus)]
    means = np.array(
        [
            [curve[(seconds >= a) & (seconds < b)].mean() for curve in curves]
            for a, b in zip(timing.start, timing.end, strict=True)
        ]
    )
    tissues, random = anatomy(), np.random.default_rng(0)
    frames = [ndimage.gaussian_filter(row.astype("f4")[tissues], 1.5 / 2.3548) for row in np.maximum(means, 0)]
    noisy = [
        f + np.sqrt(f / d) * random.standard_normal(SHAPE, "f4") for f, d in zip(frames, timing.duration, strict=True)
    ]
    return Scan.from_array(np.stack(noisy, axis=-1), np.diag([voxel_mm] * 3 + [1]), timing, "Bq/mL"), means[
        :, ID["left"]
    ]


def data_of(scan):
    return np.stack(list(scan.frames()), axis=-1)


def share_in(found, *names):
    return np.isin(anatomy()[found.voxels.labels > 0], [ID[name] for name in names]).mean()


@pytest.fixture(scope="module")
def person():
    return simulate()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "case",
    [
        {},
        {"delay": 31, "stuck": 0.3},
        {"trapping": 0.5, "transit": 9},
        {"voxel_mm": 0.4, "transit": 2.5, "timing": Timing.parse("24x1,6x5,4x30,2x600")},
    ],
)
def test_the_left_heart_is_found_past_vein_right_heart_and_kidney(case):
    scan, truth = simulate(**case)
    found = petseg.blood(scan, 1.5 * scan.grid.voxel_mm[0])
    assert share_in(found, "left", "aorta") > 0.98
    assert found.shows_bolus
    assert found.values @ scan.timing.duration == pytest.approx(truth @ scan.timing.duration, rel=0.04)
    assert found.values.max() == pytest.approx(truth.max(), rel=0.06)


def test_the_order_of_filling_decides_whatever_the_orientation(person):
    scan, _ = person
    turned = Scan.from_array(data_of(scan)[::-1, ::-1, ::-1], scan.grid.affine, scan.timing)
    np.testing.assert_allclose(petseg.blood(turned, 7.5).values, petseg.blood(scan, 7.5).values, atol=0.5)


def test_long_frames_keep_the_area_and_say_that_the_bolus_is_lost():
    scan, truth = simulate(Timing.parse("5x60,4x300"))
    with pytest.warns(UserWarning) as caught:
        found = petseg.blood(scan, 7.5)
    assert "cannot show the bolus" in " ".join(str(warning.message) for warning in caught)
    assert not found.shows_bolus
    assert share_in(found, "left", "right") > 0.98
    assert found.values @ scan.timing.duration == pytest.approx(truth @ scan.timing.duration, rel=0.04)


def test_a_mask_chooses_one_of_two_animals(person):
    scan, truth = person
    gap = np.zeros((4, *SHAPE[1:], scan.n_frames), "f4")
    pair = Scan.from_array(np.concatenate([data_of(scan), gap, data_of(scan) * 0.7]), scan.grid.affine, scan.timing)
    with pytest.warns(UserWarning, match="Several bodies"):
        petseg.blood(pair, 7.5)
    found = petseg.blood(pair, 7.5, mask=np.indices(pair.grid.shape)[0] > 57)
    assert found.values.max() == pytest.approx(0.7 * truth.max(), rel=0.06)


def test_a_given_region_is_corrected(person):
    scan, truth = person
    tissues = Segmentation(anatomy(), scan.grid, dict(enumerate(TISSUES)))
    for arguments in ({"region": anatomy() == ID["left"]}, {"region": tissues, "label": "left"}):
        found = petseg.blood(scan, 7.5, **arguments)
        assert found.values.max() == pytest.approx(truth.max(), rel=0.03)
        assert found.uncorrected.max() < 0.9 * truth.max()
    with pytest.raises(PetsegError, match="--label"):
        petseg.blood(scan, 7.5, region=tissues)


def test_scans_without_a_first_pass_are_refused(person):
    scan, _ = person
    data = data_of(scan)
    rising = data[..., -1:] * np.linspace(0.1, 1, scan.n_frames)
    level = data[..., -1:] * np.random.default_rng(0).normal(1, 0.1, data.shape)
    for unusable in (
        replace(scan, metadata={"InjectionStart": -2400}),
        Scan.from_array(data[..., -1], timing=Timing([0], [600])),
        Scan.from_array(rising, scan.grid.affine, scan.timing),
        Scan.from_array(level, scan.grid.affine, scan.timing),
        Scan.from_array(0 * data, scan.grid.affine, scan.timing),
    ):
        with pytest.raises(PetsegError, match=r"bolus.*--region"):
            petseg.blood(unusable, 7.5)
    with pytest.raises(PetsegError, match="--frames"):
        petseg.blood(data, 7.5)


def test_the_command_writes_the_curve_and_its_voxels(cli, nifti, tmp_path, person):
    scan, truth = person
    data = data_of(scan)
    data[:2] = np.nan
    pet = nifti("a_pet.nii", data, scan.grid.affine, scan.timing)
    assert cli("input-function", pet, "--fwhm", 7.5, "-o", tmp_path / "out").status == 0
    table = read_table(tmp_path / "out/a_seg-blood_inputfunction.tsv")
    np.testing.assert_array_equal(table.numbers(table.find("time")), scan.timing.middle)
    np.testing.assert_allclose(table.numbers(table.find("whole_blood_radioactivity")), truth, atol=0.06 * truth.max())
    assert json.loads((tmp_path / "out/a_seg-blood_inputfunction.json").read_text())["ShowsBolus"]
    voxels = petseg.io.load_labels(tmp_path / "out/a_seg-blood_dseg.nii.gz").labels > 0
    assert (anatomy()[voxels] == ID["left"]).mean() > 0.9
    assert cli("input-function", pet, "--fwhm", 7.5, "-o", tmp_path / "out").status == 1
