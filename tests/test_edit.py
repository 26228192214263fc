"""The edits on arrays, against plain NumPy and SciPy."""

import warnings

import numpy as np
import pytest
from scipy import ndimage

import petseg
from petseg import Edit, PetsegError, Segmentation
from petseg.model.grid import Grid
from petseg.model.label_map import state_of
from petseg.model.runs import Overlap, Runs

# Unequal voxels, with x running to the left and the axes not in RAS order.
AFFINE = np.array([[-1, 0, 0, 20], [0, 0, 3, -9], [0, 2, 0, 5], [0, 0, 0, 1]], float)


@pytest.fixture(scope="module")
def result(phantom, phantom_data):
    """LMA's result without its scan, which has some NaN inside the body."""
    data = phantom_data.copy()
    data[14:17, 10:13, 28:31, 4] = np.nan
    found = petseg.segment(
        petseg.Scan.from_array(data, phantom.scan.grid.affine, phantom.scan.timing),
        segments=20,
        organs=False,
        report=False,
    )
    return found, data


@pytest.fixture
def blind(result):
    return petseg.Result(result[0].segmentation, result[0].curves, "rat")


@pytest.fixture
def blocks():
    labels = np.zeros((16, 12, 8), int)
    labels[2:8, 2:10, 1:7], labels[8:12, 2:10, 1:7] = 3, 7
    labels[13:15, 1:3, 1:3] = labels[13:16, 8:11, 4:7] = 9
    return Segmentation(labels, Grid(labels.shape, AFFINE), {3: "liver"}, {9: "#102030"})


def assert_measured(result, data):
    labels = np.unique(result.labels[result.labels > 0])
    assert result.curves.labels == tuple(labels)
    expected = np.array([np.nanmean(data[result.labels == label], axis=0, dtype=float) for label in labels]).T
    np.testing.assert_allclose(result.curves.values, expected, rtol=1e-9, atol=1e-6)
    sizes = np.bincount(result.labels.ravel())[labels]
    np.testing.assert_allclose(result.curves.volumes_mm3, sizes * result.segmentation.grid.voxel_mm3)


def same_regions(a, b):
    return len(np.unique(a.astype(int) * 10**6 + b)) == len(np.unique(a)) == len(np.unique(b))


@pytest.mark.parametrize("most", [3, 100_000])
def test_runs_and_their_overlap_agree_with_the_images(most):
    random = np.random.default_rng(most)
    a, b = (np.repeat(random.integers(0, most, (120 // n, 2, 3)), n, axis=0) for n in (4, 5))
    pairs = Overlap(Runs.of(a), Runs.of(b))
    expected, counts = np.unique(np.stack([a.ravel(), b.ravel()]), axis=1, return_counts=True)
    np.testing.assert_array_equal([pairs.first, pairs.second, pairs.sizes], [*expected, counts])
    np.testing.assert_array_equal(pairs.runs(pairs.first + pairs.second).image(a.shape), a + b)
    assert pairs.runs(pairs.second) == Runs.of(b)


def test_regions_are_found_by_number_name_and_point(blocks):
    x, y, z, _ = AFFINE @ (7.4, 5, 3, 1)
    assert [blocks.find(r) for r in ("3", "Liver", petseg.mm(x, y, z), petseg.voxel(7, 5, 3))] == [3] * 4
    assert [blocks.find(r) for r in ("segment_7", petseg.mm(x - 0.2, y, z), np.uint8(7))] == [7] * 3


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda s: s.drop(4), "no region 4"),
        (lambda s: s.drop("livr"), "Did you mean 'liver'"),
        (lambda s: s.drop((7, 5, 3)), "petseg.mm"),
        (lambda s: s.drop("voxel:-1,5,3"), "outside the image"),
        (lambda s: s.drop("mm:nan,5,3"), "outside the image"),
        (lambda s: s.drop("voxel:0,0,0"), "lies in no region"),
        (lambda s: s.drop("mm:1,2"), "three numbers"),
        (lambda s: s.drop(3, 7, 9), "no region would be left"),
        (lambda s: s.merge(3, "liver"), "two or more"),
        (lambda s: s.rename(7, "12"), "cannot be a name"),
        (lambda s: s.rename(7, "\x1b[32mliver"), "cannot be a name"),
        (lambda s: s.rename(7, "liver").grow("liver"), "liver_3, liver_7"),
        (lambda s: s.recolor(7, "red"), "no colour"),
        (lambda s: s.grow(3, 0.5), "changes no voxel"),
        (lambda s: s.grow(3, -1), "above 0"),
        (lambda s: s.shrink(9, 50), "leaves nothing"),
        (lambda s: s.cut(2), "no hierarchy"),
        (lambda s: s.split(3), "too few separate pieces"),
        (lambda s: s.paint(np.zeros(s.grid.shape)), "empty"),
        (lambda s: s.undo(), "Cannot undo 1 of 0"),
        (lambda s: s.edit(Edit("merge")), "missing a required argument"),
        (lambda s: s.edit(Edit("polish")), "no edit 'polish'"),
    ],
)
def test_a_wrong_edit_is_explained(blocks, edit, message):
    with pytest.raises(PetsegError, match=message):
        edit(blocks)


def test_merge_split_and_drop_leave_the_other_regions_alone(blocks):
    before = blocks.labels.copy()
    merged = blocks.merge(7, 3)
    np.testing.assert_array_equal(merged.labels, np.where(before == 3, 7, before))
    assert (merged.names, merged.colors) == ({7: "liver"}, {9: "#102030"})

    split = blocks.rename(9, "left kidney").split(petseg.voxel(13, 1, 1))
    assert split.sizes == {1: 27, 3: 288, 7: 192, 9: 8}
    assert split.names == {3: "liver", 9: "left kidney"}
    assert blocks.split(9).sizes[9] == 27

    reused = blocks.drop("liver").split(9).paint(before == 3).paint(before == 7)
    assert reused.names == {}  # no new region inherits a name
    np.testing.assert_array_equal(blocks.labels, before)


@pytest.mark.parametrize("mm", [1, 2, 3.2])
def test_borders_move_by_millimetres(blocks, mm):
    offsets = np.indices((9, 9, 9)).T - 4
    ball = (np.linalg.norm(offsets * (1, 2, 3), axis=-1) <= mm).T
    grown = ndimage.binary_dilation(blocks.labels == 9, ball)
    np.testing.assert_array_equal(blocks.grow(9, mm).labels, np.where(grown, 9, blocks.labels))
    if mm < 3:
        rim = (blocks.labels == 3) & ~ndimage.binary_erosion(blocks.labels == 3, ball, border_value=1)
        np.testing.assert_array_equal(blocks.shrink("liver", mm).labels, np.where(rim, 0, blocks.labels))


def test_a_mask_is_painted_by_world_position(blocks):
    mask = np.zeros(blocks.grid.shape, int)
    mask[6:10, 0:4, 2:4] = 1
    flipped = Segmentation(mask[::-1], Grid(mask.shape, AFFINE @ [[-1, 0, 0, 15], *np.eye(4)[1:]]))
    np.testing.assert_array_equal(blocks.paint(flipped, "liver").labels, np.where(mask, 3, blocks.labels))
    np.testing.assert_array_equal(blocks.erase(flipped).labels, np.where(mask, 0, blocks.labels))
    new = blocks.paint(flipped, "lesion")
    np.testing.assert_array_equal(new.labels == new.find("lesion"), mask)


def test_labels_that_slicer_renumbered_get_their_numbers_back(blocks):
    expected = blocks.labels.copy()
    expected[7, 2:10, 1:7], expected[0, 0, :2] = 7, 1
    exported = np.select([expected == n for n in (3, 7, 9, 1)], [1, 2, 3, 4])
    back = blocks.redraw(Segmentation(exported, blocks.grid, {1: "liver", 2: "Segment_2", 4: "marker"}))
    np.testing.assert_array_equal(back.labels, expected)
    assert back.names == {3: "liver", 1: "marker"}

    swallowed = np.where(blocks.labels == 3, 7, blocks.labels)
    np.testing.assert_array_equal(blocks.redraw(swallowed).labels, swallowed)


def test_names_come_from_overlap(blocks):
    organs = np.zeros(blocks.grid.shape, int)
    organs[:11], organs[13:15, 8:11, 4:6], organs[15, 0, 0] = 1, 2, 5
    atlas = Segmentation(organs, blocks.grid, {1: "gut", 2: "thyroid", 5: "speck"})
    with pytest.warns(UserWarning, match="No region matches speck"):
        named, merged = blocks.name_from(atlas), blocks.name_from(atlas, merge=True)
    assert named.names == {3: "gut", 7: "gut", 9: "thyroid"}
    assert named.merge("gut").sizes == merged.sizes == {3: 480, 9: 35}


@pytest.mark.parametrize("segments", [5, 19, 45])
def test_a_cut_is_the_level_and_needs_no_scan(blind, result, segments):
    cut = blind.cut(segments, keep_numbers=True)
    assert same_regions(cut.labels, blind.segmentation.hierarchy.cut(segments).labels)
    assert len(cut.curves.labels) == segments
    assert_measured(cut, result[1])
    for label in blind.curves.labels:
        region = blind.labels == label
        if np.array_equal(region, cut.labels == (now := cut.labels[region][0])):
            assert now == label


def test_a_cut_keeps_what_was_named_or_dropped(blind):
    edited = blind.rename(20, "hot").drop(1)
    with pytest.warns(UserWarning, match="stay as they are"):
        cut = edited.cut(60)
    np.testing.assert_array_equal(cut.labels == cut.find("hot"), blind.labels == 20)
    assert cut.find("hot") == 20
    assert not cut.labels[blind.labels == 1].any()
    with pytest.warns(UserWarning, match="hot"):
        anew = edited.cut(2, everything=True)
    assert same_regions(anew.labels, blind.cut(2).labels)
    assert anew.segmentation.names == {}


def test_steps_follow_the_hierarchy_for_one_region(blind, result):
    levels = [blind.segmentation.hierarchy.cut(n).labels for n in (21, 20, 19)]
    dividing = next(n for n in range(1, 21) if len(np.unique(levels[0][blind.labels == n])) == 2)
    finer = blind.finer(dividing)
    assert same_regions(finer.labels, levels[0])
    np.testing.assert_array_equal(finer.labels != blind.labels, finer.labels == 21)
    np.testing.assert_array_equal(finer.coarser(dividing).labels, blind.labels)
    assert_measured(finer, result[1])

    smaller = petseg.voxel(*np.argwhere(finer.labels == 21)[0])
    np.testing.assert_array_equal(blind.finer(smaller).labels == dividing, finer.labels == 21)
    with pytest.raises(PetsegError, match="would take in mine"):
        finer.rename(21, "mine").coarser(dividing)

    joining = next(
        n for n in range(1, 21) if not np.array_equal(blind.labels == n, levels[2] == levels[2][blind.labels == n][0])
    )
    assert same_regions(blind.coarser(joining).labels, levels[2])
    assert len(blind.split(dividing, 4).curves.labels) == 23


def test_only_new_borders_need_the_scan(blind, result):
    found, data = result
    with pytest.raises(PetsegError, match="--scan"):
        blind.grow(20)
    grown = found.grow(20, 4)
    later = petseg.Result(grown.segmentation, grown.curves, "rat", measured=grown.measured)
    for edited in (later.undo(), later.merge(1, 2), later.finer(1).undo(2)):
        assert_measured(edited, data)


@pytest.mark.parametrize("seed", range(4))
def test_any_edits_keep_the_curves_true_and_can_be_undone_and_replayed(result, seed):
    found, data = result
    random, states = np.random.default_rng(seed), [found]
    while len(states) < 9:
        now = states[-1]
        a, b = random.choice(now.curves.labels, 2, replace=False)
        mask = np.zeros(now.labels.shape, bool)
        mask[tuple(slice(start, start + 6) for start in random.integers(0, 20, 3))] = True
        choices = [
            Edit("cut", segments=random.integers(8, 40)),
            *(Edit(kind, region=a) for kind in ("finer", "coarser", "split", "grow", "shrink")),
            Edit("merge", regions=[a, b]),
            Edit("drop", regions=[a]),
            Edit("name", names={a: f"organ {len(states)}"}),
            Edit("paint", drawing=Runs.of(mask), region=a),
        ]
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                states.append(now.edit(choices[random.integers(len(choices))]))
        except PetsegError:
            continue
    last = states[-1]
    assert_measured(last, data)
    for count in (1, 5, 8):
        undone, expected = last.undo(count), states[-1 - count]
        assert state_of(undone.segmentation) == state_of(expected.segmentation)
        np.testing.assert_allclose(undone.curves.values, expected.curves.values, rtol=1e-9)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        assert state_of(found.replay(last).segmentation) == state_of(last.segmentation)


def test_numbers_are_not_replayed_on_other_labels(blocks):
    other = Segmentation(blocks.labels * 2, blocks.grid)
    with pytest.raises(PetsegError, match="made on other labels"):
        other.replay(blocks.drop(7))
    by_point = blocks.rename(petseg.voxel(9, 5, 3), "spleen").grow("spleen")
    assert other.replay(by_point).sizes[14] == by_point.sizes[7]


def test_a_name_has_a_limit():
    with pytest.raises(petseg.PetsegError, match="1001 characters"):
        petseg.Edit("name", names={1: "x" * 1001})
