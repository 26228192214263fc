from collections import Counter

import numpy as np
import pytest
from scipy import ndimage

import petseg
from petseg import PetsegError, Scan, Segmentation, regions
from petseg.model.runs import Runs


@pytest.mark.parametrize(("connectivity", "rank"), [(6, 1), (18, 2), (26, 3)])
@pytest.mark.parametrize("shape", [(13, 9, 7), (20, 1, 6), (1, 8, 8), (11, 12, 1)])
def test_components_are_scipys_label_by_label(shape, connectivity, rank):
    labels = np.random.default_rng(rank).integers(0, 6, shape)
    pieces = regions.components(labels, connectivity)
    expected = np.zeros(shape, int)
    for label in range(1, 6):
        found, _ = ndimage.label(labels == label, ndimage.generate_binary_structure(3, rank))
        expected[found > 0] = found[found > 0] + expected.max()
    assert ((pieces == 0) == (labels == 0)).all()
    assert len(set(zip(pieces.flat, expected.flat, strict=True))) == pieces.max() + 1 == expected.max() + 1


@pytest.mark.parametrize("numbers", [[0, 1, 2, 3], [0, 5, 9, 700], [0, 2, 70_000, 2**32 - 1]])
def test_means_are_numpys_without_the_missing_values(numbers):
    random = np.random.default_rng(0)
    labels = random.choice(numbers, (70, 65, 60))
    frames = random.normal(100, 50, (2, *labels.shape)).astype(np.float32)
    frames[random.random(frames.shape) < 0.1] = np.nan
    totals = regions.sums(frames, labels)
    assert totals.labels == tuple(numbers[1:])
    assert list(totals.sizes) == [(labels == number).sum() for number in numbers[1:]]
    expected = [np.nanmean(frames[:, labels == number], axis=1, dtype=float) for number in numbers[1:]]
    np.testing.assert_allclose(totals.means.T, expected, rtol=1e-12)
    with petseg.threads(1):
        assert (regions.sums(frames, labels).sums == totals.sums).all()


def test_a_region_outside_the_field_of_view_has_a_gap_and_is_named():
    scan = Scan.from_array(np.array([[np.nan, 1], [2, 4]]).reshape(2, 1, 1, 2), np.diag([2, 2, 3, 1]))
    with pytest.warns(UserWarning, match="only NaN in tail"):
        curves = regions.curves(scan, Segmentation(np.array([1, 2]).reshape(2, 1, 1), scan.grid, {1: "tail"}))
    np.testing.assert_equal(curves.values, [[np.nan, 2], [1, 4]])
    assert curves.volumes_mm3 == pytest.approx([12, 12])


def test_neighbours_count_shared_faces():
    labels = np.random.default_rng(0).integers(0, 9, (6, 5, 4))
    faces = Counter()
    for axis in range(3):
        rows = np.moveaxis(labels, axis, 0)
        faces.update((min(p), max(p)) for p in zip(rows[1:].flat, rows[:-1].flat, strict=True) if 0 < min(p) < max(p))
    assert regions.neighbours(labels).tolist() == [[*pair, count] for pair, count in sorted(faces.items())]


@pytest.mark.parametrize("value", [-1, 0.5, np.nan, 2**32])
def test_labels_that_do_not_fit_are_refused(value):
    with pytest.raises(PetsegError, match="whole numbers"):
        regions.components(np.full((1, 1, 1), value))


def test_column_names_are_unique():
    scan = Scan.from_array(np.ones((5, 1, 1)))
    names = {1: "kidney", 2: "kidney", 3: "frame_end", 4: "segment_5"}
    curves = regions.curves(scan, Segmentation(np.arange(1, 6).reshape(5, 1, 1), scan.grid, names))
    assert curves.names == ("kidney_1", "kidney_2", "frame_end_3", "segment_5_4", "segment_5")


@pytest.mark.parametrize("seed", range(10))
def test_filling_runs_is_painting_the_mask(seed):
    random = np.random.default_rng(seed)
    image = random.choice(3, (5, 4, 6), p=[0.6, 0.3, 0.1] if seed else [0, 0.5, 0.5]).astype(np.uint32)
    values = random.integers(0, 3, np.count_nonzero(image), np.uint32)
    assert Runs.of(image).filled(values) == Runs.of(petseg.features.paint(image > 0, values))
