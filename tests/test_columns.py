"""Segmentations as values, their further columns through edits, and the curves of whole organs."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import petseg
from petseg import PetsegError, Segmentation
from petseg.model.grid import Grid


@pytest.fixture
def body():
    """Slabs along x. The liver has two separate pieces."""
    labels = np.repeat([1, 2, 2, 3, 3, 3, 4, 5, 3], 4).reshape(9, 2, 2)
    organs = {1: "heart", 2: "heart", 3: "liver", 4: "spleen"}
    columns = {"organ": organs, "evidence": dict.fromkeys(organs, "seen"), "notes": {3: "fatty", 5: "check"}}
    names = {1: "myocardium", 2: "blood_pool", 3: "liver", 4: "spleen"}
    return Segmentation(labels, Grid(labels.shape, np.eye(4)), names, columns=columns)


def test_a_segmentation_is_a_value():
    array = np.ones((2, 2, 2), np.uint32, order="F")
    made = Segmentation(array, Grid(array.shape, np.eye(4)))
    array[0] = 7
    assert made.labels.max() == 1
    for copy in (made, pickle.loads(pickle.dumps(made)), replace(made, names={1: "a"})):
        with pytest.raises(ValueError, match="read-only"):
            copy.labels[0] = 0
    assert replace(made, labels=array).sizes == {1: 4, 7: 4}
    assert replace(made, labels=array * 500_000_000).sizes == {500_000_000: 4, 3_500_000_000: 4}


def test_a_merge_is_an_organ_only_if_one_organ_is_in_it(body):
    assert body.merge(5, "liver").row(5) == {"organ": "liver", "evidence": "seen", "notes": "fatty; check"}
    two = body.merge("liver", "spleen")
    assert (two.name(3), two.organ(3), two.row(3)["evidence"]) == ("segment_3", None, None)
    assert body.merge("liver", "spleen", name="liver").organ(3) == "liver"
    whole = body.merge("heart")
    assert (whole.name(1), whole.sizes[1], whole.organs["heart"]) == ("heart", 12, (1,))


def test_a_name_decides_the_organ(body):
    assert body.rename(5, "Kidney left").row(5) == {"organ": "kidney_left", "evidence": "named", "notes": "check"}
    assert body.rename("spleen", "stomach").row(4) == {"organ": None, "evidence": None, "notes": None}
    assert body.rename(1, "blood_pool").row(1) == body.row(1)
    assert body.annotate(5, organ="Gall bladder").find("gall_bladder") == 5


def test_parts_keep_their_organ_and_drawings_have_none(body):
    split = body.split("liver")
    assert split.organs["liver"] == (3, 6)
    assert split.row(6) == body.row(3)
    assert split.drop("liver").sizes.keys() == {1, 2, 4, 5}
    mask = np.zeros(body.shape)
    mask[4, 0, 0] = 1
    painted = body.paint(mask, "cyst")
    assert (painted.organ(painted.find("cyst")), painted.row(3)) == (None, body.row(3))


def test_notes_outlive_an_undo_and_edits_are_redone(body):
    edited = body.rename(5, "gut").drop("spleen").annotate("liver", grade=2)
    undone = edited.undo(2)
    assert (undone.names, undone.sizes, undone.row(3)["grade"]) == (body.names, body.sizes, "2")
    assert (undone.redo().name(5), undone.redo(2).sizes) == ("gut", edited.sizes)
    with pytest.raises(PetsegError, match="Nothing has been undone"):
        undone.drop(5).redo()


def test_a_name_that_ends_in_a_number_is_replayed_but_a_numbered_twin_is_not(body):
    other, point = replace(body, labels=body.labels[::-1]), petseg.voxel(7, 0, 0)
    assert other.replay(body.rename(point, "lesion_1").recolor("lesion_1", "ff8800")).colors == {2: "#ff8800"}
    with pytest.raises(PetsegError, match="made on other labels"):
        other.replay(body.rename(point, "liver").drop("liver_3"))


def test_an_organ_has_a_curve_as_a_whole(body):
    data = np.random.default_rng(0).random((*body.shape, 3)).astype(np.float32)
    data[1, 0, 0, 1] = np.nan
    curves = petseg.tacs(petseg.Scan.from_array(data, np.eye(4)), body)
    np.testing.assert_allclose(curves["heart"], np.nanmean(data[:3], axis=(0, 1, 2)), rtol=1e-6)
    assert list(curves.of_organs()) == ["heart", "liver", "spleen"]
    assert ["heart" in curves, 5 in curves, "lung" in curves, "heart" in curves.select([1, 3])] == [1, 1, 0, 0]
    with pytest.raises(KeyError, match="Did you mean 'liver'"):
        curves["livr"]
    animals = body.annotate(1, subject=1).annotate(2, subject=2)
    assert animals.organs.keys() >= {"heart_subject1", "heart_subject2"}
    twins = animals.rename(2, "myocardium")
    assert [twins.name(1), twins.find("myocardium_subject2")] == ["myocardium_subject1", 2]
    assert animals.merge("heart").organ(1) is None
