"""Zones in the hierarchy, and the steps up and down its tree."""

import numpy as np
import pytest
from scipy import ndimage

import petseg
from petseg import lma
from petseg.organs.names import NAMES

PARTS = {"brain": "brain", "liver": "liver", "kidneys": "kidney", "myocardium": "myocardium", "blood": "blood_pool"}
SPOT = 40


@pytest.fixture(scope="module")
def rat():
    return petseg.phantom.make((48, 36, 96), frames=8, noise=0.2, seed=3)


@pytest.fixture(scope="module")
def zones(rat):
    """Some true organs under their fixed numbers, of which two are in several pieces, and a lesion."""
    true = {name: rat.truth.labels == label for label, name in rat.truth.names.items()}
    labels = sum(true[tissue] * NAMES[name].number for tissue, name in PARTS.items()) + true["lesion_liver"] * SPOT
    known = {NAMES[name].number: name for name in PARTS.values()}
    columns = {"organ": {n: NAMES[name].organ for n, name in known.items()}, "evidence": dict.fromkeys(known, "seen")}
    colors = {n: NAMES[name].color for n, name in known.items()}
    return petseg.Segmentation(labels, rat.scan.grid, known | {SPOT: "spot"}, colors, columns=columns)


@pytest.fixture(scope="module")
def result(rat, zones):
    return petseg.segment(rat.scan, anatomy=zones, report=False)


@pytest.fixture(scope="module")
def tree(result):
    return result.segmentation.hierarchy


def test_each_zone_is_one_region_with_its_number_name_colour_and_cells(result, zones):
    found = result.segmentation
    for label in zones.sizes:
        assert np.array_equal(found.labels == label, zones.labels == label)
        assert (found.name(label), found.color(label)) == (zones.name(label), zones.color(label))
        assert found.row(label) == zones.row(label)
    assert 12 <= len(found.sizes) - len(zones.sizes) <= 50
    assert min(found.sizes.keys() - zones.sizes.keys()) > SPOT


def test_every_level_is_exact_and_names_only_what_is_that_organ(tree, zones, rat):
    frame = list(rat.scan.frames())[-1]
    organ_of = {label: zones.organ(label) for label in zones.sizes}
    for segments in (*range(1, 12), tree.default - 1, tree.default + 1, 3 * tree.default):
        cut = tree.cut(segments)
        assert list(cut.totals.labels) == np.unique(cut.labels)[1:].tolist() and len(cut.totals.labels) == segments
        np.testing.assert_allclose(cut.totals.means[-1], ndimage.mean(frame, cut.labels, cut.totals.labels), 1e-5)
        for label in cut.totals.labels:
            organs = {organ_of.get(zone) for zone in np.unique(zones.labels[cut.labels == label])}
            assert cut.columns["organ"].get(label) == (organs.pop() if len(organs) == 1 else None)


def test_the_rest_merges_first_and_then_the_parts_of_an_organ(tree, zones):
    one_rest = tree.cut(len(zones.sizes) + 1)
    assert np.array_equal(np.where(one_rest.labels > SPOT, 0, one_rest.labels), zones.labels)
    whole, heart = tree.cut(len(zones.sizes)), NAMES["heart"]
    assert (whole.names[heart.number], whole.colors[heart.number]) == ("heart", heart.color)
    parts = [NAMES["myocardium"].number, NAMES["blood_pool"].number]
    assert np.array_equal(whole.labels == heart.number, np.isin(zones.labels, parts))
    assert tree.cut(1).names == {}


def test_a_saved_result_is_cut_as_segmenting_with_that_count_does(result, rat, zones, tmp_path):
    result.save(tmp_path)
    for segments in (6, 90):
        cut = petseg.load(tmp_path).cut(segments).segmentation
        asked = petseg.segment(rat.scan, anatomy=zones, segments=segments, report=False).segmentation
        assert (cut.runs, cut.names, cut.colors) == (asked.runs, asked.names, asked.colors)
        assert [*map(cut.row, cut.sizes)] == [*map(asked.row, asked.sizes)]


def test_an_organ_that_a_coarse_cut_lost_comes_back_with_its_number_and_colour(result, tree):
    edited = result.segmentation.annotate(SPOT, note="seen before")
    back, brain = edited.cut(1).cut(tree.default), NAMES["brain"]
    assert (back.name(brain.number), back.color(brain.number)) == ("brain", brain.color)


def test_a_step_down_divides_a_region(result):
    sizes = result.segmentation.sizes
    shares = []
    for label in sorted(sizes, key=sizes.get)[-8:]:
        finer = result.segmentation.finer(label)
        shares.append(1 - finer.sizes[label] / sizes[label])
    assert np.median(shares) > 0.2 and min(shares) > 0.05, shares


def test_a_step_up_from_a_lesion_takes_in_only_its_surroundings(result):
    before = result.segmentation
    for _ in range(2):
        after = before.coarser(SPOT)
        assert before.sizes[SPOT] < after.sizes[SPOT] <= 11 * before.sizes[SPOT]
        assert ndimage.label(after.labels == SPOT)[1] == 1
        before = after


def test_anatomy_in_many_pieces_is_still_few_regions(phantom):
    labels = np.random.default_rng(0).integers(0, 13, (16, 12, 32)).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    tree = lma.analyse(phantom.scan, anatomy=petseg.Segmentation(labels, phantom.scan.grid))
    found = tree.cut(tree.default).labels
    assert tree.least == 1 and tree.default < 60
    assert np.array_equal(np.where(found > 12, 0, found), labels * (found > 0))


def test_anatomy_that_covers_the_whole_body_leaves_no_other_region(phantom):
    labels = np.broadcast_to(np.where(np.arange(64) < 30, 70_000, 3), phantom.scan.grid.shape)
    tree = lma.analyse(phantom.scan, anatomy=petseg.Segmentation(labels, phantom.scan.grid))
    assert tree.cut(tree.default).totals.labels == (3, 70_000)
    assert len(tree.cut(9).totals.labels) == 9


def test_no_region_lies_in_two_animals_and_a_shared_label_is_divided(phantom, phantom_data):
    data = np.concatenate([phantom_data, phantom_data / 10])
    scan = petseg.Scan.from_array(data, phantom.scan.grid.affine)
    (brain,) = (label for label, name in phantom.truth.names.items() if name == "brain")
    anatomy = petseg.Segmentation(np.tile(phantom.truth.labels == brain, (2, 1, 1)), scan.grid, {1: "brain"})
    tree = lma.analyse(scan, anatomy=anatomy)
    assert tree.least == 2
    cut = tree.cut(tree.default)
    left, right = (set(np.unique(half)) - {0} for half in np.split(cut.labels, 2))
    assert cut.columns["subject"] == dict.fromkeys(left, "1") | dict.fromkeys(right, "2")
    assert list(cut.names.values()) == ["brain", "brain"]
    assert len(right) > len(left) / 3
