import json
import tomllib

import pytest

import petseg


def settings_in(folder):
    return json.loads(next(folder.glob("*_dseg.json")).read_text())["Settings"]


def test_a_run_saves_its_protocol_and_the_replay_gives_the_same_files(cli, phantom_file, tmp_path):
    times = tmp_path / "Müller times.csv"
    times.write_text("frame_start,frame_end\n" + "".join(f"{60 * n},{60 * n + 30}\n" for n in range(10)))
    saved, options = tmp_path / "rats.toml", ["--method", "gmm", "--segments", 4, "--seed", 7, "--fwhm", "4,4,5"]
    assert (
        cli("segment", phantom_file, "-o", tmp_path / "a", *options, "--frames", times, "--save-protocol", saved).status
        == 0
    )
    times.unlink()
    assert cli("segment", phantom_file, "-o", tmp_path / "b", "--protocol", saved).status == 0
    assert "Müller" not in saved.read_text()
    assert tomllib.loads(saved.read_text()).items() >= {"format_version": 1, "seed": 7, "components": 5}.items()
    for file in (tmp_path / "a").iterdir():
        assert file.read_bytes() == (tmp_path / "b" / file.name).read_bytes()

    assert cli("segment", phantom_file, "-o", tmp_path / "c", "--protocol", saved, "--seed", 0).status == 0
    assert settings_in(tmp_path / "c") == settings_in(tmp_path / "a") | {"seed": 0}
    refused = cli("segment", phantom_file, "-o", tmp_path / "d", "--save-protocol", saved)
    assert (refused.status, (tmp_path / "d").exists()) == (1, False)


def test_what_follows_from_the_image_is_not_saved(cli, phantom_file, tmp_path):
    cli("segment", phantom_file, "-o", tmp_path, "--no-report", "--save-protocol", tmp_path / "p.toml")
    assert petseg.Protocol.load(tmp_path / "p.toml").settings == petseg.Settings(method="lma", seed=0, organs=True)


def test_a_protocol_as_people_type_it(tmp_path, phantom):
    path = tmp_path / "p.toml"
    path.write_bytes(
        b'\xef\xbb\xbf# Rats\r\n\r\nMethod = "kmeans"\r\nsegments=3\r\nmax-iter = 9\r\nframes = "10x60"\r\n'
    )
    result = petseg.segment(phantom.scan, protocol=path, segments=4)
    assert result.segmentation.settings.items() >= {"method": "kmeans", "segments": 4, "max_iter": 9}.items()
    assert str(result.curves.timing) == "10x60"


def test_irregular_frame_times_survive(tmp_path):
    timing = petseg.Timing([10.5 * n**1.1 for n in range(60)], [9.25] * 60)
    petseg.Protocol(frames=str(timing)).save(tmp_path / "p.toml")
    assert petseg.Timing.parse(petseg.Protocol.load(tmp_path / "p.toml").frames).start == pytest.approx(timing.start)


def test_class_curves_travel_inside_the_protocol(tmp_path):
    (tmp_path / "classes.csv").write_text("time_s,grey,blood\n10,1,5\n60,2,3\n600,3,1\n")
    (tmp_path / "a.toml").write_text('method = "supervised"\nclasses = "classes.csv"\n')
    petseg.Protocol.load(tmp_path / "a.toml").save(tmp_path / "b.toml")
    (tmp_path / "classes.csv").unlink()
    assert petseg.Protocol.load(tmp_path / "b.toml").plain()["classes"]["values"] == [[1, 5], [2, 3], [3, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("segmnts = 4", "Did you mean 'segments'"),
        ("method = lma", "not TOML.*line 1"),
        ('segments = "many"', "whole number"),
        ("segments = true", "Cannot use segments"),
        ("method = [1]", "Cannot use method"),
        ("[lma]\nsegments = 4", r"Remove the line \[lma\]"),
        ('mask = "a.nii"', "belongs to one scan"),
        ("max_iter = 1\nmax-iter = 2", "twice"),
        ("# nothing", "no settings"),
        ('method = ""', "Cannot use method"),
        ("format_version = 2", "format version 2"),
    ],
)
def test_a_wrong_protocol_is_refused_with_the_cure(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(petseg.PetsegError, match=message):
        petseg.Protocol.load(tmp_path / "p.toml")


def test_saving_a_protocol_says_that_it_lacks_the_mask(cli, nifti, phantom, phantom_file, tmp_path):
    mask = nifti("mask.nii", phantom.truth.labels, phantom.scan.grid.affine)
    run = cli("segment", phantom_file, "-o", tmp_path, "--mask", mask, "--save-protocol", tmp_path / "p.toml")
    assert run.status == 0
    assert "holds no mask" in run.err
