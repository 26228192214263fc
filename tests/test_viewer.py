import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import petseg
from petseg.model.grid import Grid
from petseg.viewer import brush
from petseg.viewer.planes import Movie, Planes
from petseg.viewer.session import Session


@pytest.fixture
def results(phantom_file, tmp_path):
    petseg.segment(phantom_file, segments=20, organs=False, report=False).save(tmp_path / "out")
    return tmp_path / "out"


@pytest.mark.skipif(
    not (find_spec("napari") and shutil.which("xvfb-run")),
    reason="the viewer's window needs Xvfb and napari; .ci/run installs them",
)
def test_a_user_cuts_clicks_names_and_saves_in_a_real_window(results, phantom_file, tmp_path, monkeypatch):
    for variable in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "napari"))
    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    steps = [
        sys.executable,
        Path(__file__).with_name("viewer_steps.py"),
        results,
        phantom_file,
        tmp_path / "window.png",
    ]
    run = subprocess.run(
        ["xvfb-run", "-a", "-s", "-screen 0 1500x950x24", *steps], capture_output=True, text=True, timeout=300
    )
    assert (run.returncode, "Traceback" in run.stderr) == (0, False), run.stderr
    saved = petseg.load(results)
    assert [edit.kind for edit in saved.edits] == ["cut", "finer", "coarser", "name", "merge", "paint"]
    assert not any(edit.by_number for edit in saved.edits)
    assert len(saved.curves.names) == 11 and "<b>liver $1 $2" in saved.curves.names


def test_planes_are_upright_and_at_the_true_aspect_however_the_scan_is_stored():
    labels = np.ones((10, 8, 6), int)  # RAS, with voxels of 1 x 2 x 5 mm
    labels[5:, :, 3:] = 2  # the subject's right, towards the head
    turned = labels[::-1].transpose(2, 0, 1), [[0, -1, 0, 9], [0, 0, 2, 0], [5, 0, 0, 0], [0, 0, 0, 1]], (4, 2, 3)
    pictures = []
    for image, affine, point in ((labels, np.diag([1, 2, 5, 1]), (7, 3, 4)), turned):
        planes = Planes(petseg.Segmentation(image, Grid(image.shape, affine)))
        index = planes.index(point)[:, planes.projection[1].stop + 36 :]
        pictures.append(image.ravel("F")[index] * (index >= 0))
    np.testing.assert_array_equal(*pictures)
    coronal = pictures[0][:, : np.flatnonzero(pictures[0][0] == 0)[0]]
    assert coronal.shape[0] / coronal.shape[1] == pytest.approx(3, abs=0.02)
    assert (coronal[0, 0], coronal[0, -1], coronal[-1, 0]) == (2, 1, 1)


def test_a_wide_subject_takes_two_rows_and_the_projection_finds_the_hottest_voxels():
    values = np.random.default_rng(0).random((12, 9, 10))
    planes = Planes(petseg.Segmentation(np.ones(values.shape), Grid(values.shape, np.eye(4))))
    hottest = planes.hottest(lambda voxels: values.ravel("F")[voxels])
    assert set(values.ravel("F")[hottest].flat) == set(values.max(axis=1).flat)
    assert planes.shape[0] > 2 * hottest.shape[0]
    assert np.count_nonzero(np.unique(planes.index((3, 4, 5))) >= 0) == 12 * 10 + 9 * 10 + 12 * 9 - 12 - 9 - 10 + 1


def test_without_the_scan_the_parcels_stand_in_for_it(results, phantom_data):
    session = Session(results)
    planes = Planes(session.labels)
    movie = Movie(session.result, planes, session.point)
    pixel = np.argwhere(movie.index == np.ravel_multi_index(session.point, session.labels.shape, order="F"))[0]
    movie.averaged = False
    parcels = session.labels.hierarchy.parcels
    np.testing.assert_allclose(movie[:, *pixel], phantom_data[parcels == parcels[session.point]].mean(axis=0), 1e-4)
    assert not movie[3, 0, planes.projection[1].stop]


@pytest.mark.parametrize("flat_axis", [None, 1])
def test_a_stroke_covers_what_is_within_its_radius(flat_axis):
    grid = Grid.centred((20, 9, 12), (1, 2, 1.5))
    line = np.zeros(grid.shape, bool)
    line[3:16, 4, 1] = line[15, 4, 1:9] = True
    expected = ndimage.distance_transform_edt(~line, grid.voxel_mm) <= 3.1
    if flat_axis:
        expected[:, np.arange(9) != 4] = False
    np.testing.assert_array_equal(brush.stroke(grid, [(3, 4, 1), (15, 4, 1), (15, 4, 8)], 3.1, flat_axis), expected)


def test_the_eraser_keeps_to_the_selected_region_and_the_brush_starts_a_new_one_in_air(results, phantom_file):
    session = Session(results, phantom_file)
    label, sizes = session.selected, session.labels.sizes
    session.erase(brush.stroke(session.labels.grid, [session.point], 30, 2))
    assert [n for n in sizes if session.labels.sizes[n] != sizes[n]] == [label] == [session.selected]
    session.point = (0, 0, 0)
    session.paint(brush.stroke(session.labels.grid, [session.point], 2, 2))
    assert session.selected not in sizes and session.labels.sizes[session.selected] == 3
    session.save()
    session = Session(results, phantom_file)
    session.undo()
    session.undo()
    assert session.labels.sizes == sizes


def test_lesions_are_added_and_dropped_at_a_point(tmp_path):
    data = 1 + 0.02 * np.random.default_rng(0).standard_normal((40, 40, 40))
    points = [(12, 12, 12), (28, 28, 28)]
    for point in points:
        data += 9 * np.exp(-((np.indices(data.shape).T - point).T ** 2).sum(axis=0) / 8)
    scan = petseg.Scan.from_array(data, np.diag([3, 3, 3, 1]), units="g/mL")
    petseg.lesions(scan, at=[petseg.voxel(*points[0])]).save(tmp_path)
    session = Session(tmp_path, scan)
    session.point = points[1]
    assert (Planes(session.labels, session.result.overview).index(session.point) >= 0).any()
    session.add_lesion()
    assert session.selected and len(session.result.lesions.found) == 2
    session.change(lambda labels: labels.drop(petseg.voxel(*points[0])))
    session.save()
    assert list(petseg.load(tmp_path).segmentation.sizes) == [session.selected]


def test_a_session_saves_again_after_undo_but_not_over_anothers_edits(results):
    session = Session(results)
    for step in (lambda: session.set_level(9), lambda: session.set_level(30), session.undo):
        step()
        session.save()
    assert len(petseg.load(results).curves.labels) == 9
    petseg.load(results).rename(session.here, "theirs").save(results, force=True)
    session.set_level(5)
    with pytest.raises(petseg.PetsegError, match="manual work"):
        session.save()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a display")
def test_view_says_what_is_missing(cli, results, monkeypatch):
    for variable in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(variable, raising=False)
    assert ("no display" if find_spec("napari") else "[view]") in cli("view", results).err
