import re
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import petseg
from petseg import _core, report
from petseg.model.grid import Grid
from petseg.report.orientation import PLANES
from petseg.report.scene import Scene


@pytest.fixture(scope="module")
def result(phantom):
    return petseg.segment(phantom.scan, segments=12, organs=False)


def scan_of(data, like):
    return petseg.Scan.from_array(data, like.grid.affine, like.timing, like.units)


def warnings_for(data, phantom):
    return report.warnings_of(petseg.segment(scan_of(data, phantom.scan), method="kmeans", segments=3))


def test_block_means_equal_numpys():
    image = np.random.default_rng(0).random((7, 9, 11), np.float32)
    image[1, 2, 3] = np.nan
    means = np.empty((4, 3, 3), np.float32)
    _core.block_means(image, (2, 3, 4), means)
    for z, y, x in np.ndindex(means.shape):
        block = np.nan_to_num(image[2 * z : 2 * z + 2, 3 * y : 3 * y + 3, 4 * x : 4 * x + 4])
        assert means[z, y, x] == pytest.approx(block.mean(), rel=1e-5)


def test_thickness_counts_each_region_along_the_rays():
    labels = np.random.default_rng(0).choice([0, 3, 8, 900], (6, 5, 4)).astype(np.uint32).transpose(2, 0, 1)[::-1]
    counts = np.zeros((4, 2, 5), np.uint16)
    _core.thickness(labels, [3, 900], counts)
    assert np.array_equal(counts, np.stack([(labels == label).sum(axis=1) for label in (3, 900)], axis=1))


def test_enlarged_labels_keep_each_voxels_centre():
    labels = np.random.default_rng(0).integers(0, 5, (6, 7), np.uint32)
    large = np.empty((30, 21), np.uint32)
    _core.enlarge_labels(labels, large)
    assert np.array_equal(large[2::5, 1::3], labels)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 0, 2)])
@pytest.mark.parametrize("flips", [(1, 1, 1), (-1, 1, -1), (1, -1, 1)])
def test_pictures_are_upright_and_at_the_true_aspect_however_the_scan_is_stored(order, flips):
    data = np.ones((20, 12, 10), np.float32)
    data[15:18, 8:11, 7:9] = 9  # right, front, towards the head
    data = data[:: flips[0], :: flips[1], :: flips[2]].transpose(order)
    affine = np.diag([*np.multiply((1.0, 2.0, 4.0), flips), 1])[:, [*order, 3]]
    found = petseg.segment(
        petseg.Scan.from_array(data, affine), method="kmeans", segments=2, mask=data > 0, denoise="none"
    )
    scene = Scene(found)
    for plane, size in zip(PLANES, [(20, 40), (24, 40), (20, 24)], strict=True):
        panel = scene.maximum(plane)
        assert panel.size_mm == size
        assert panel.image.width / panel.image.height == pytest.approx(size[0] / size[1], rel=0.01)
        assert panel.sides[0] in "RA"
        assert (np.divide(ndimage.center_of_mass(np.asarray(panel.image) > 200), panel.image.size[::-1]) < 0.3).all()
    cut = scene.slices(PLANES[0], 1)[0]
    outline = (np.asarray(cut.image) == list(bytes.fromhex(found.segmentation.color(2)[1:]))).all(axis=2)
    assert np.divide(ndimage.center_of_mass(outline), outline.shape) == pytest.approx((0.2, 0.175), abs=0.02)
    axis, index = re.search(r"([xyz]) = (\d+)", cut.caption).groups()
    assert data.take(int(index), "xyz".index(axis)).max() == 9


def test_the_pictures_are_the_means_of_all_the_early_and_the_late_frames(result, phantom, phantom_data):
    timing = phantom.scan.timing
    periods = (timing.middle > 0, timing.middle < timing.end[-1] / 20, timing.middle > timing.end[-1] * 2 / 3)
    for picture, frames in zip(result.overview.pictures, periods, strict=True):
        mean = np.average(phantom_data, axis=3, weights=timing.duration * frames)[result.overview.box]
        expected = mean.clip(0, 16 * picture.white)
        np.testing.assert_allclose(picture.levels[picture.codes], expected, rtol=0.012, atol=picture.white / 1000)
    assert re.fullmatch(r"Late: [\d.]+ to 60.1 min", result.overview.pictures[2].title)


def test_an_overview_of_format_1_is_shown_with_its_own_greys():
    stored = Path(__file__).with_name("stored") / "format-1"
    result = petseg.load(stored)
    with np.load(next(stored.glob("*overview.npz"))) as arrays:
        np.testing.assert_array_equal(result.overview.image, arrays["image"])
        assert result.overview.pictures[0].levels[255] == pytest.approx(arrays["top"])
    assert report.html(result).count("<tr data-region") == len(result.curves)


def test_a_large_scan_is_shown_in_blocks_at_the_right_place(monkeypatch, phantom, result):
    monkeypatch.setattr("petseg.qc.overview._IMAGE_VOXELS", 10_000)
    reduced = petseg.segment(phantom.scan, segments=12, organs=False)
    assert reduced.overview.step == (2, 2, 2)
    centres = []
    for found in (reduced, result):
        scene = Scene(found)
        image = np.asarray(scene.slice(PLANES[0], scene.indices[1].index(12)).image.convert("L")) ** 2.0
        shares = (np.array(ndimage.center_of_mass(image)) + 0.5) / image.shape
        centres.append(
            [scene.indices[a].start - share * len(scene.indices[a]) for a, share in zip((0, 2), shares, strict=True)]
        )
    assert centres[0] == pytest.approx(centres[1], abs=0.7)


def test_the_report_takes_no_pass_of_its_own(phantom, tmp_path):
    def passes(wanted):
        counted = []
        scan = replace(phantom.scan, read=lambda: counted.append(1) or phantom.scan.read())
        petseg.segment(scan, report=wanted).save(tmp_path / str(wanted))
        return len(counted)

    assert passes(True) == passes(False)
    assert len(list(tmp_path.glob("True/*.html"))) == 1
    assert not list(tmp_path.glob("False/*.html"))


def test_the_command_writes_a_report_that_can_be_made_again_without_the_scan(cli, phantom_file, tmp_path):
    assert cli("segment", phantom_file, "-o", tmp_path / "a", "--fwhm", 4, "--segments", 12, "--no-organs").status == 0
    assert cli("segment", phantom_file, "-o", tmp_path / "none", "--no-report").status == 0
    phantom_file.unlink()
    page = (tmp_path / "a/rat_seg-lma_report.html").read_text("utf-8")
    assert str(tmp_path) not in page
    assert not re.search("https?:", page)
    assert not [*tmp_path.glob("none/*.html"), *tmp_path.glob("none/*overview*")]
    assert report.html(petseg.load(tmp_path / "a")).count("<tr data-region") == 12
    assert "not at hand" not in report.html(petseg.load(tmp_path / "a"))
    assert "not at hand" in report.html(petseg.load(tmp_path / "none"))


def test_the_report_follows_a_cut(result, tmp_path):
    result.save(tmp_path)
    petseg.load(tmp_path).cut(5).save(tmp_path, force=True)
    page = next(tmp_path.glob("*.html")).read_text("utf-8")
    assert page.count("<tr data-region") == 5
    assert "giving 5 regions" in page
    assert "1 manual edit (cut)" in page


def test_a_damaged_overview_is_named(result, tmp_path):
    result.save(tmp_path)
    next(tmp_path.glob("*overview.npz")).write_bytes(b"PK\x03\x04")
    with pytest.raises(petseg.PetsegError, match=r"overview\.npz is damaged"):
        petseg.load(tmp_path)


def test_a_still_scan_has_no_warnings(result):
    assert report.warnings_of(result) == []


def test_empty_frames_are_named(phantom, phantom_data):
    data = phantom_data.copy()
    data[..., :2], data[..., 5], data[..., 7] = 0, 0, data[..., 7] / 20
    empty, faint = warnings_for(data, phantom)
    assert empty.startswith("Empty frames: 1-2, 6. Leave")
    assert faint.startswith("Nearly empty frames: 8,")


@pytest.mark.parametrize("voxels", [(1.5, 0, 0), (0, -2, 0), (0, 0, 3), (2, 0, -4)])
def test_a_jump_is_found_and_measured(phantom, phantom_data, voxels):
    data = phantom_data.copy()
    data[..., 6:] = ndimage.shift(data[..., 6:], (*voxels, 0), order=1)
    (warning,) = warnings_for(data, phantom)
    mm = re.match(r"Possible motion: about ([\d.]+) mm between frames 6 and 7\.", warning)[1]
    assert float(mm) == pytest.approx(2 * np.linalg.norm(voxels), rel=0.3)


def test_a_slow_drift_and_a_moving_head_are_found(phantom, phantom_data):
    drifting = np.stack([ndimage.shift(phantom_data[..., t], (0.4 * t, 0, 0), order=1) for t in range(10)], axis=3)
    nodding = phantom_data.copy()
    nodding[:, :, 45:, 7:] = np.roll(nodding[:, :, 45:, 7:], 2, axis=1)
    assert "and 10." in warnings_for(drifting, phantom)[0]
    assert "between frames 7 and 8." in warnings_for(nodding, phantom)[0]


def test_ill_conditioning_is_a_warning(result):
    corrected = result.corrected(petseg.pvc.Options(4))
    assert not any("ill-conditioned" in warning for warning in report.warnings_of(corrected))
    worse = replace(corrected, correction=replace(corrected.correction, condition_number=4567.0))
    assert "ill-conditioned (condition number 4,570)" in report.warnings_of(worse)[0]


def test_the_methods_paragraph_states_what_was_done(phantom):
    found = petseg.segment(phantom.scan, preset="jaakkola", segments=4, seed=7, fwhm=(4, 4, 5), inner_percent=40)
    paragraph = report.methods_paragraph(found).replace("\u00d7", "x")
    for fact in [
        "10 frames over 60.1 min; 32 x 24 x 64 voxels of 2 x 2 x 2 mm",
        "Gaussian mixture model",
        "seed 7",
        "4 regions",
        "standard deviation 1 voxel and 1 frame)",
        "5 principal components",
        "innermost 40%",
        "4 x 4 x 5 mm full width",
    ]:
        assert fact in paragraph


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("part", [np.s_[..., -1], np.s_[:, :, 30:31], np.s_[:, 12:13], np.s_[16:17, 12:13, :, -2:]])
def test_one_frame_one_slice_and_nan_are_ordinary(phantom_data, part):
    data = phantom_data.copy()
    data[:4], data[10:20, :, 28:32, 3] = np.nan, np.nan
    found = petseg.segment(data[part], method="kmeans", scale="none", segments=3)
    page = report.html(found)
    assert page.count("<tr data-region") == 3
    assert "R?" in page or "A?" in page
    assert not re.search(r">(nan|None)\b|[:,\[]NaN[,\]]", page)
    assert report.picture(found).width > 100


def test_thousands_of_scattered_regions_stay_under_10_mb():
    rng = np.random.default_rng(0)
    grid = Grid.centred((200, 20, 300), (1, 10, 1))
    names = {n: f"{n} " + "<\U0001f401" * 490 for n in range(1, 1200)}
    organs = {"organ": {n: f"organ{n // 2}" + "&" * 900 for n in names}}
    labels = petseg.Segmentation(rng.integers(1, 3001, grid.shape), grid, names, columns=organs)
    numbers = tuple(labels.sizes)
    curves = petseg.Curves(1e5 * rng.random((600, 3000)), numbers, tuple(map(labels.name, numbers)), np.ones(3000))
    correction = petseg.pvc.Correction(curves, curves, petseg.pvc.Options(2), {}, 1.0)
    page = report.html(petseg.Result(labels, curves, "noise", correction=correction))
    assert len(page.encode()) < 10_000_000
    assert "2000 smaller regions" in page


def test_a_notebook_shows_a_picture(result):
    assert Image.open(BytesIO(result._repr_png_())).size == report.picture(result).size


def test_plots(result):
    import matplotlib
    from matplotlib import pyplot

    matplotlib.use("agg")
    named = petseg.Segmentation(result.labels, result.segmentation.grid, {3: r"$\nonsense$"})
    found = petseg.Result(named, petseg.tacs(result.scan, named), "rat", result.scan)
    ax = report.plot_curves(found, [r"$\nonsense$", 5])
    ax.figure.canvas.draw()
    assert np.array_equal(ax.lines[1].get_xydata().T, [result.curves.timing.middle / 60, found.curves[5]])
    assert len(report.plot_slices(result, "transaxial", 3).axes) == 3
    assert [ax.get_aspect() for ax in report.plot_projections(result).axes] == [1] * 4
    with pytest.raises(petseg.PetsegError, match="no region 'liver'"):
        report.plot_curves(result, "liver")
    pyplot.close("all")
