"""What the report makes of names, subjects and poses."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import petseg
from petseg import report
from petseg.model.grid import Grid
from petseg.model.segmentation import default_color
from petseg.organs.found import Pose
from petseg.qc.overview import Watcher
from petseg.report import colours, listing
from petseg.report.orientation import PLANES
from petseg.report.scene import Scene

NAMES = {1: "hot_spot_1", 2: "myocardium", 4: "liver", 5: "blood_pool", 6: "cyst", 7: "brain", 8: "liver"}
SUPINE = Pose("rodent", (0, 0, 1), (0, -1, 0), (-1, 0, 0), frozenset({"head", "back", "left"}))


def result_of(labels, data=None, names=None, poses=None, units="Bq/mL", **fields):
    data = (labels[..., None] * np.array([1, 2, 4]) if data is None else data).astype(np.float32)
    scan = petseg.Scan.from_array(data, np.eye(4), petseg.Timing.from_durations([60] * data.shape[3]), units)
    scan = replace(scan, metadata={"TracerName": "FDG"})
    regions = petseg.Segmentation(labels, scan.grid, names or {}, **fields)
    overview = Watcher(scan).overview(regions.labels, poses)
    return petseg.Result(regions, petseg.tacs(scan, regions), "rat", scan, overview=overview)


@pytest.fixture(scope="module")
def named():
    labels = np.tile(np.repeat(np.arange(1, 9), np.arange(1, 9)), (6, 6, 1))
    subjects = {label: "2" if label == 8 else "1" for label in range(1, 9)}
    columns = {"subject": subjects, "evidence": {4: "inferred", 7: "cut_off"}}
    return result_of(labels, names=NAMES, units="g/mL", columns=columns)


def test_organs_come_first_by_subject_each_whole_before_its_parts(named):
    entries = listing.RegionRows(named).entries
    assert [entry.title for entry in entries] == [
        *("brain", "heart", "myocardium", "blood_pool", "liver", "liver"),
        *("hot_spot_1", "cyst", "segment_3"),
    ]
    assert [entry.subject for entry in entries[4:6]] == ["1", "2"]
    ((curve, _),) = listing.measured(named.curves, entries[1:2])
    np.testing.assert_allclose(curve, np.array([1, 2, 4]) * (2 * 2 + 5 * 5) / 7)


def test_the_page_says_suv_the_tracer_and_the_evidence_and_folds_the_rest(named):
    page = report.html(named)
    assert re.search(r"Tracer</dt><dd>FDG<.*Values</dt><dd>SUV<", page, re.DOTALL)
    assert "<mark>inferred</mark>" in page and "<mark>cut off</mark>" in page
    assert page.index(">hot_spot_1") < page.index("<details>") < page.index(">segment_3")
    paragraph = report.methods_paragraph(named)
    assert "dynamic FDG PET" in paragraph and "value (SUV)." in paragraph and "1 hot spot" in paragraph


def test_each_point_to_paste_lies_deep_in_its_region():
    radius = np.linalg.norm(np.indices((41, 41, 41)) - 20.0, axis=0)
    labels = np.digitize(radius, [8, 15, 19]) + 1
    result = result_of(labels * (labels < 4))
    points = re.findall(r"<code>(voxel:[\d,]+)</code>", report.html(result))
    assert sorted(map(result.find, points)) == [1, 2, 3]
    for point in points:
        depth = ndimage.distance_transform_edt(labels == result.find(point))
        assert depth[tuple(map(int, point[6:].split(",")))] > 0.7 * depth.max()


def test_adjacency_equals_that_by_dilation():
    rows = np.random.default_rng(0).integers(0, 60, (3, 4, 5)).astype(np.uint16)
    near = [ndimage.binary_dilation(rows == a) for a in range(1, 51)]
    expected = [[a != b and (rows[near[a - 1]] == b).any() for b in range(1, 51)] for a in range(1, 51)]
    np.testing.assert_array_equal(colours.adjacency(rows, 50), expected)


def test_neighbours_get_other_colours_and_organs_keep_theirs():
    labels = np.tile(np.repeat([1, 145, 289, 5], 4), (5, 5, 1))  # the first three have nearly one colour
    own = {5: default_color(289)}
    found = Scene(result_of(labels, names={5: "liver"}, colors=own)).colours
    rgb = np.array([list(bytes.fromhex(found[label][1:])) for label in (1, 145, 289, 5)])
    assert np.linalg.norm(np.diff(rgb, axis=0), axis=1).min() >= 75
    assert found[5] == own[5]


def test_an_animal_is_turned_by_its_pose_and_not_by_its_header(tmp_path):
    data = np.ones((12, 10, 20, 1))
    data[1:3, 7:9, 1:4] = 9  # by the header left, front and feet
    labels = np.ones(data.shape[:3], int)
    head_down = replace(SUPINE, head=(0, 0, -1), left=(1, 0, 0))
    result_of(labels, data, poses={1: head_down}).save(tmp_path)
    scene = Scene(petseg.load(tmp_path))
    panel = scene.maximum(PLANES[0])
    assert (np.divide(ndimage.center_of_mass(np.asarray(panel.image) > 200), panel.image.size[::-1]) < 0.3).all()
    assert panel.sides == ("R", "L") and "not as the scan's header says" in scene.orientation.basis


@pytest.mark.parametrize(
    ("poses", "sides", "basis"),
    [
        ({}, ("R", "A"), "header alone"),
        ({1: SUPINE}, ("R", "A"), "which agree"),
        ({1: replace(SUPINE, settled=frozenset({"head", "back"}))}, ("R?", "A"), "not certain"),
        ({1: SUPINE, 2: replace(SUPINE, back=(0, 1, 0), left=(1, 0, 0))}, ("R?", "A?"), "lie differently"),
    ],
)
def test_side_letters_claim_only_what_is_settled(poses, sides, basis):
    orientation = Scene(result_of(np.ones((5, 5, 5), int), poses=poses)).orientation
    assert tuple(orientation.sides(plane)[0] for plane in PLANES[:2]) == sides
    assert basis in orientation.basis


def test_a_region_painted_beyond_the_overview_is_shown():
    labels = np.zeros((40, 12, 12), int)
    labels[2:8] = 1
    mask = np.zeros(labels.shape, int)
    mask[36:38, 4:6, 4:6] = 1
    scene = Scene(result_of(labels).paint(mask, "far"))
    assert np.count_nonzero(scene.labels == 2) == 8 and scene.images[0].values.shape == scene.labels.shape


def test_the_picture_and_the_plot_show_the_organs(named):
    from matplotlib import pyplot

    pixels = np.asarray(report.picture(named)).reshape(-1, 3)
    assert (pixels == list(bytes.fromhex(named.segmentation.color(4)[1:]))).all(axis=1).sum() > 100
    lines = report.plot_curves(named, ax=pyplot.Figure().add_subplot()).lines
    assert [line.get_label() for line in lines][:3] == ["brain_subject1", "myocardium_subject1", "blood_pool_subject1"]
    assert len(lines) == 5


def test_a_result_without_regions_has_a_page_and_a_picture():
    grid = Grid.centred((8, 8, 8), (1, 1, 1))
    curves = petseg.Curves(np.empty((1, 0)), (), (), np.empty(0))
    result = petseg.Result(petseg.Segmentation(np.zeros(grid.shape), grid), curves, "none")
    assert "<tr data-" not in report.html(result)
    assert report.picture(result).width > 100
