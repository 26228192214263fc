import pickle

import pytest

import petseg
from petseg._base.errors import on_command_line


@pytest.fixture(autouse=True)
def keyword_wording(option_wording):
    with on_command_line(False):
        yield


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("Lower --drop-frames.", "Lower `drop_frames`."),
        ("Use --force, or --no-organs.", "Use `force=True`, or `organs=False`."),
        ("Run petseg edit DIR --scan SCAN, or give --fwhm.", "Run petseg edit DIR --scan SCAN, or give `fwhm`."),
        ("The scan's name '--a' or a--b. It's --t-star.", "The scan's name '--a' or a--b. It's `t_star`."),
    ],
)
def test_options_become_keywords(message, in_python):
    assert str(petseg.PetsegError(message)) == in_python


def test_each_face_names_what_its_user_types(cli, phantom_file, tmp_path):
    with pytest.raises(petseg.PetsegError, match="Cannot use `drop_frames` -1"):
        petseg.segment(phantom_file, drop_frames=-1)
    assert "Lower --drop-frames" in cli("segment", phantom_file, "-o", tmp_path, "--drop-frames", 99).err


def test_wrong_keyword_gets_a_suggestion(phantom):
    with pytest.raises(petseg.PetsegError, match="Did you mean 'segments'"):
        petseg.segment(phantom.scan, segmnets=4)
    with pytest.raises(petseg.PetsegError, match="Did you mean 'series'"):
        petseg.lesions(phantom.scan, serie="4")


def test_error_of_the_core_is_the_same_class_and_crosses_processes():
    with pytest.raises(petseg.PetsegError) as raised:
        petseg.cluster.KMeans(1).fit([[float("nan")]])
    assert type(pickle.loads(pickle.dumps(raised.value))) is petseg.PetsegError
