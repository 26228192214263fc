import numpy as np
import pytest
from scipy import ndimage
from skimage import measure
from sklearn.metrics import adjusted_rand_score

import petseg
from petseg import PetsegError, remedies


def line(*values):
    return np.array(values, np.uint32).reshape(-1, 1, 1)


def same(first, second):
    return adjusted_rand_score(np.ravel(first), np.ravel(second)) == 1


def test_small_pieces_join_the_neighbour_they_touch_most_or_go():
    labels = np.array([[1, 1, 1, 1, 0, 4], [1, 3, 3, 1, 0, 0], [2, 2, 2, 2, 2, 0]])[..., None]
    assert remedies.split(labels, 3)[..., 0].tolist() == [[1, 1, 1, 1, 0, 0], [1, 1, 1, 1, 0, 0], [2, 2, 2, 2, 2, 0]]


@pytest.mark.parametrize("seed", range(4))
def test_pieces_are_connected_large_enough_and_keep_the_large_ones_apart(seed):
    labels = np.digitize(
        ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(14, 12, 9)), 0.7), [-0.2, 0.2]
    )
    plain, pieces = measure.label(labels + 1, connectivity=1), remedies.split(labels + 1, 8)
    assert same(remedies.split(labels + 1), plain)
    assert same(measure.label(pieces, connectivity=1), pieces)
    assert pieces.all() and np.bincount(pieces.ravel())[1:].min() >= 8
    large = np.bincount(plain.ravel())[plain] >= 8
    assert same(pieces[large], plain[large])


def test_tiles_are_even_and_cut_the_longest_side_in_millimetres():
    tiles = remedies.tiles(np.ones((8, 2, 6), bool), (1, 1, 5), 3)
    assert [rows.tolist() for rows in tiles] == np.arange(96).reshape(3, 32).tolist()


def test_an_organ_across_a_seam_is_one_segment_again():
    data = np.ones((6, 6, 24))
    data[2:4, 2:4, 9:15] = 5
    result = petseg.segment(data, method="kmeans", mask=data > 0, tiles=2, segments=2, init="k-means++")
    assert same(result.labels, data)


@pytest.mark.parametrize("remedy", [{"min_size": 5}, {"coordinates": 0.9}, {"tiles": 2}])
def test_a_remedy_parts_two_lesions_with_one_curve(remedy):
    data = np.ones((5, 5, 30))
    data[1:4, 1:4, 2:5] = data[1:4, 1:4, 24:27] = 9
    options = {"method": "kmeans", "mask": data > 0, "segments": 2, "init": "k-means++"}
    before, after = (petseg.segment(data, **options, **extra).labels[2, 2, [3, 25]] for extra in ({}, remedy))
    assert before[0] == before[1] and after[0] != after[1]


@pytest.mark.parametrize("method", ["hierarchical", "watershed"])
def test_all_remedies_at_once(phantom, method):
    result = petseg.segment(phantom.scan, method=method, segments=8, tiles=3, coordinates=0.1, min_size=20)
    assert min(result.segmentation.sizes.values()) >= 20
    assert same(measure.label(result.labels, connectivity=1), result.labels)


def test_combining_keeps_every_border_and_then_follows_the_majority():
    results = [line(1, 1, 1, 1, 2, 2, 0), line(5, 5, 5, 5, 3, 3, 0), line(1, 1, 2, 2, 2, 2, 0)]
    assert remedies.combine(results, 1).ravel().tolist() == [1, 1, 2, 2, 3, 3, 0]
    assert remedies.combine(results, 1, 2).ravel().tolist() == [1, 1, 1, 1, 2, 2, 0]


def test_recluster_divides_the_chosen_region_and_keeps_the_others(cli, nifti, tmp_path):
    data, labels = line(7, 7, 1, 1, 50, 50, 9).astype(np.float32), line(2, 2, 5, 5, 5, 5, 0)
    scan, image = nifti("a_pet.nii", data), nifti("b_dseg.nii", labels)
    image.with_suffix(".tsv").write_text("index\tname\n2\tliver\n5\tneck\n")
    assert (
        cli("recluster", scan, image, "neck", "-o", tmp_path / "out", "--segments", 2, "--denoise", "none").status == 0
    )
    result = petseg.load(tmp_path / "out")
    assert result.labels.ravel().tolist() == [2, 2, 6, 6, 7, 7, 0]
    assert result.curves.names[0] == "liver" and result.curves.values.tolist() == [[7, 1, 50]]
    with pytest.raises(PetsegError, match=r"region 3\. Choose from 2 \(liver\), 5"):
        petseg.recluster(scan, image, 3)
    pointed = petseg.recluster(scan, image, petseg.voxel(*np.argwhere(labels == 5)[0]), segments=2, denoise="none")
    assert np.array_equal(pointed.labels, result.labels)


@pytest.mark.filterwarnings("error::UserWarning", "ignore:Unreliable")
def test_recluster_corrects_all_regions(phantom):
    result = petseg.recluster(phantom.scan, phantom.truth, "liver", segments=2, fwhm=phantom.fwhm_mm, report=False)
    assert result.correction.curves.labels == result.curves.labels
    assert len(result.curves.labels) == len(phantom.curves.labels) + 1


def test_the_combine_command(cli, nifti, tmp_path):
    scan = nifti("a_pet.nii", line(1, 3, 5, 7, 9, 11).astype(np.float32))
    first, second = nifti("b.nii", line(1, 1, 1, 1, 2, 2)), nifti("c.nii", line(1, 1, 2, 2, 2, 2))
    assert cli("combine", scan, first, second, "-o", tmp_path / "out", "--min-size", 2, "--no-report").status == 0
    assert petseg.load(tmp_path / "out").curves.values.tolist() == [[2, 6, 10]]
    assert "two or more" in cli("combine", scan, first, "-o", tmp_path / "none").err
