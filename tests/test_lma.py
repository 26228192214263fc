from functools import partial

import numpy as np
import pytest
from scipy import ndimage
from sklearn.metrics import adjusted_rand_score

import petseg
from petseg import PetsegError, bodies
from petseg.bodies import blocks
from petseg.lma import resolution

segment = partial(petseg.segment, organs=False, report=False)


@pytest.fixture(scope="module")
def rat():
    return petseg.phantom.make((48, 36, 96), frames=12, noise=0.2, seed=3)


@pytest.fixture(scope="module")
def result(phantom):
    return segment(phantom.scan)


def best_of_three(labels, organ):
    """Jaccard index of the best union of up to three segments, chosen greedily."""
    chosen, best = np.zeros(labels.shape, bool), 0
    for _ in range(3):
        unions = (chosen | (labels == label) for label in np.unique(labels[organ & (labels > 0)]))
        best, chosen = max(((jaccard(union, organ), union) for union in unions), key=lambda pair: pair[0])
    return best


def jaccard(a, b):
    return (a & b).sum() / (a | b).sum()


def scores(labels, truth):
    return {name: best_of_three(labels, truth.labels == label) for label, name in truth.names.items()}


def assert_connected(labels):
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        assert ndimage.label(labels[box] == label)[1] == 1


def agreement(a, b):
    inside = (a > 0) | (b > 0)
    return adjusted_rand_score(a[inside], b[inside])


def test_finds_every_organ_and_lesion_by_default(rat):
    found = petseg.segment(rat.scan, report=False)
    assert found.segmentation.settings["method"] == "lma"
    jaccards = scores(found.labels, rat.truth)
    del jaccards["muscle"]  # it is the rest of the body, which is divided evenly
    assert min(jaccards.values()) > 0.6, jaccards
    assert np.mean(list(jaccards.values())) > 0.85, jaccards


def test_finds_every_organ_and_lesion_without_their_names(rat):
    jaccards = scores(segment(rat.scan).labels, rat.truth)
    assert np.mean(list(jaccards.values())) > 0.85, jaccards
    assert jaccards.pop("blood") > 0.5  # the thin aorta falls into beads, which three regions cannot gather
    assert min(jaccards.values()) > 0.8, jaccards


@pytest.mark.parametrize("noise", [0, 0.6])
def test_works_without_noise_and_with_much(noise):
    phantom = petseg.phantom.make((48, 36, 96), frames=12, noise=noise, seed=1)
    jaccards = scores(segment(phantom.scan).labels, phantom.truth)
    assert np.mean(list(jaccards.values())) > 0.75, jaccards


def test_a_static_scan_shows_its_hot_organs(rat):
    jaccards = scores(segment(list(rat.scan.frames())[-1]).labels, rat.truth)
    assert min(jaccards["brain"], jaccards["bladder"]) > 0.8, jaccards


def test_a_finer_grid_gives_the_same_organs(rat):
    data = np.stack([ndimage.zoom(f, (2, 2, 1), order=1, grid_mode=True, mode="nearest") for f in rat.scan.frames()], 3)
    fine = segment(petseg.Scan.from_array(data[1:], np.diag([0.5, 0.5, 1, 1]), rat.scan.timing))
    assert_connected(fine.labels)
    truth = petseg.Segmentation(rat.truth.labels.repeat(2, 0).repeat(2, 1)[1:], fine.segmentation.grid, rat.truth.names)
    assert np.mean(list(scores(fine.labels, truth).values())) > 0.8


def test_levels_are_exact_connected_nested_and_have_the_right_curves(result, phantom_data):
    hierarchy, coarser = result.segmentation.hierarchy, result.cut(1).labels
    for segments in (2, 7, hierarchy.default, 300):
        level = result.cut(segments)
        assert np.array_equal(np.unique(level.labels), np.arange(segments + 1))
        assert np.array_equal(level.labels > 0, coarser > 0)
        assert_connected(level.labels)
        assert len(np.unique(level.labels.astype(np.int64) * 1000 + coarser)) == segments + 1
        means = [ndimage.mean(frame.T, level.labels, range(1, segments + 1)) for frame in phantom_data.T]
        np.testing.assert_allclose(level.curves.values, means, rtol=1e-5, atol=1e-2)
        coarser = level.labels


def test_asking_for_a_count_is_cutting_at_it(result, phantom):
    assert np.array_equal(segment(phantom.scan, segments=12).labels, result.cut(12).labels)
    assert segment(phantom.scan, segments=5000).labels.max() == 5000
    with pytest.raises(PetsegError, match=r"at most \d+"):
        result.cut(10**6)


def test_one_region_steps_down_and_up_the_tree(result):
    hierarchy = result.segmentation.hierarchy
    for segments in (3, 10, 40):
        coarse, fine = hierarchy.groups(segments), hierarchy.groups(segments + 1)
        child = fine == fine[np.flatnonzero(coarse != fine)[0]]
        parent = coarse == coarse[child][0]
        sizes = hierarchy.totals.sizes
        assert np.array_equal(
            hierarchy.enclosing(max(child, parent & ~child, key=lambda part: sizes[part].sum())), parent
        )
        assert np.array_equal(hierarchy.divide(parent)[parent], fine[parent])


def test_units_flips_and_threads_do_not_matter(result, phantom, phantom_data):
    def labels(data, **options):
        scan = petseg.Scan.from_array(data, phantom.scan.grid.affine, phantom.scan.timing)
        return segment(scan, **options).labels

    assert np.array_equal(labels(phantom_data, threads=1), labels(phantom_data, threads=3))
    for factor in (1e-7, 37e3):
        assert agreement(labels(phantom_data * factor), result.labels) > 0.98
    for axes in (0, 2, (0, 1, 2)):
        assert agreement(np.flip(labels(np.flip(phantom_data, axes)), axes), result.labels) > 0.98


def test_frames_before_the_tracer_weigh_nothing(rat):
    data = np.stack(list(rat.scan.frames()), 3)
    noise = np.random.default_rng(0).normal(0, data[..., 0].std(), data.shape[:3])
    early = np.stack([np.zeros_like(noise), np.full_like(noise, 1e-6), noise], 3)
    jaccards = scores(segment(np.concatenate([early, data], 3)).labels, rat.truth)
    assert np.mean(list(jaccards.values())) > 0.8, jaccards


def test_several_animals_need_a_segment_each(phantom_data):
    scan = np.concatenate([phantom_data, np.zeros_like(phantom_data[:6]), phantom_data])
    with pytest.raises(PetsegError, match=r"2 separate pieces\. Ask for at least 2"):
        segment(scan, segments=1)
    labels = segment(scan, segments=2).labels
    assert {labels[16, 12, 32], labels[54, 12, 32]} == {1, 2}


def test_nan_is_left_out_and_makes_no_region(rat):
    data = np.stack(list(rat.scan.frames()), 3)
    data[:, :, :3] = data[24, 18, 40] = np.nan
    data[:24, :, :, 5:9] = np.nan
    with pytest.warns(UserWarning, match="only NaN"):
        labels = segment(data).labels
    assert not labels[np.isnan(data).all(axis=3)].any()
    assert scores(labels, rat.truth)["brain"] > 0.85


@pytest.mark.parametrize("seed", range(12))
def test_any_small_image_and_mask_is_covered_by_connected_regions(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 9, 14], 3)
    data = rng.poisson(rng.choice([1, 1000]), (*shape, rng.choice([1, 2, 11]))) + 1.0
    mask = rng.random(shape) < 0.8
    mask.flat[0] = True
    labels = segment(data if seed % 4 else np.ones_like(data), mask=mask).labels
    assert np.array_equal(labels > 0, mask)
    assert_connected(labels)


def test_an_empty_scan_is_refused():
    with pytest.raises(PetsegError, match="no activity"):
        segment(np.zeros((8, 8, 8, 3)))


def test_anatomy_on_another_grid_bounds_and_names_the_regions(cli, nifti, phantom, phantom_file, tmp_path):
    zones = np.zeros(phantom.scan.grid.shape, np.uint8)
    zones[:16, :, 20:44], zones[16:, :, 20:44] = 5, 9
    to_scan = [[-0.5, 0, 0, 31.25], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    path = nifti("ct.nii.gz", zones.repeat(2, 0)[::-1], phantom.scan.grid.affine @ to_scan)
    (tmp_path / "ct.tsv").write_text("index\tname\n5\tleft\n9\tright\n")
    assert cli("segment", phantom_file, "--anatomy", path, "-o", tmp_path / "out").status == 0

    found = petseg.load(tmp_path / "out")
    for label, name in {5: "left", 9: "right"}.items():
        assert found.segmentation.name(label) == name
        assert np.array_equal(found.labels == label, (zones == label) & (found.labels > 0))
    assert cli("segment", phantom_file, "--anatomy", path, "--method", "gmm", "-o", tmp_path / "other").status == 2


def test_a_saved_hierarchy_is_cut_without_the_scan(result, tmp_path):
    result.save(tmp_path)
    expected, loaded = result.cut(9), petseg.load(tmp_path).cut(9)
    assert np.array_equal(loaded.labels, expected.labels)
    assert np.array_equal(loaded.curves.values, expected.curves.values)


def test_a_damaged_or_newer_hierarchy_is_named(result, tmp_path):
    result.save(tmp_path)
    (path,) = tmp_path.glob("*_hierarchy.npz")
    whole, arrays = path.read_bytes(), dict(np.load(path, allow_pickle=False))
    path.write_bytes(whole[:-100])
    with pytest.raises(PetsegError, match="damaged"):
        petseg.load(tmp_path)
    for change, message in [({"version": 3}, "format version 3"), ({"merges": [[0, 10**6]]}, "damaged")]:
        np.savez(path, **arrays | change)
        with pytest.raises(PetsegError, match=message):
            petseg.load(tmp_path)


def test_frames_weigh_by_their_measured_noise():
    rng, seconds = np.random.default_rng(0), np.array([1, 1, 4, 16, 2])
    data = rng.poisson(30 * seconds, (40, 40, 40, 5)) / seconds
    np.testing.assert_allclose(
        bodies.read(petseg.Scan.from_array(data), np.ones(data.shape[:3])).scales, seconds, rtol=0.2
    )


@pytest.mark.parametrize("sigma", [1.0, 2.0, 3.0])
def test_the_blur_is_read_from_the_edges(sigma):
    ball = np.linalg.norm(np.indices((60, 60, 60)) - 29.5, axis=0) < 18
    image = np.asfortranarray(ndimage.gaussian_filter(ball + 0.1, sigma), np.float32)
    found = resolution.blur_mm(image, np.ones(image.shape, bool, order="F"), np.full(3, 2.0))
    assert found == pytest.approx(2 * sigma, rel=0.15)


def test_blocks_flip_with_the_image():
    for length in range(1, 30):
        for size in range(1, 7):
            numbers = blocks.numbers(length, size)
            assert np.array_equal(numbers[::-1], numbers[-1] - numbers)
            assert set(np.diff(numbers)) <= {0, 1}


@pytest.mark.parametrize("method", ["lma", "kmeans"])
def test_where_no_body_is_found_the_error_asks_for_a_mask(method):
    with pytest.raises(PetsegError, match=r"nothing in scan stands out.*--mask"):
        petseg.segment(np.ones((8, 8, 8, 3)), method=method, frames="3x10")


@pytest.mark.parametrize("setting", ["segments", "seed", "max_iter"])
def test_numbers_past_the_limits_are_refused_before_the_scan_is_opened(setting):
    with pytest.raises(PetsegError, match="Give at most"):
        segment("absent.nii", **{setting: 10**30})


def test_anatomy_that_no_region_stands_for_is_named(phantom):
    labels = np.zeros(phantom.scan.grid.shape, int)
    labels[14:18, 10:14, 28:36], labels[0, 0, 0] = 1, 2
    anatomy = petseg.Segmentation(labels, phantom.scan.grid, {1: "liver", 2: "skull"})
    with pytest.warns(UserWarning, match="in no region: skull\\.$"):
        petseg.segment(phantom.scan, anatomy=anatomy, report=False)


def test_the_settings_record_a_mask_and_do_not_replay_without_it(phantom):
    settings = segment(phantom.scan, mask=phantom.truth.labels > 0).segmentation.settings
    assert settings["body"] == "given"
    with pytest.raises(PetsegError, match="used with a mask"):
        petseg.segment(phantom.scan, petseg.Settings(**settings))


def test_an_injection_site_changes_neither_the_blur_nor_the_weights(rat):
    data = np.stack(list(rat.scan.frames()), 3)
    depot = np.zeros(data.shape[:3], np.float32)
    depot[23:25, 17:19, 9:12] = data[..., -1].sum() / 12
    line = np.zeros_like(data)
    line[2, 2, :, 0] = data[..., -1].sum() / 96

    def measure(values):
        found = bodies.read(petseg.Scan.from_array(values, timing=rat.scan.timing))
        return [resolution.blur_mm(found.whole_mean, found.mask, np.ones(3)), found.scales.sum()]

    np.testing.assert_allclose(measure(data + depot[..., None] + line), measure(data), rtol=0.2)


def test_the_first_pass_keeps_phases_of_its_own():
    scan = petseg.phantom.make((32, 24, 64), petseg.Timing.parse("12x10,8x60,10x300")).scan
    timing = bodies.read(scan).timing
    assert len(timing) == 8
    assert timing.end[0] <= 60 and timing.start[-1] >= 1800


def test_frames_too_large_to_keep_give_the_same_hierarchy(phantom, monkeypatch):
    kept = petseg.lma.analyse(phantom.scan)
    monkeypatch.setattr(bodies.phases, "_KEPT_BYTES", 0)
    read_again = petseg.lma.analyse(phantom.scan)
    assert np.array_equal(kept.merges, read_again.merges)
    assert np.array_equal(kept.totals.sums, read_again.totals.sums)
