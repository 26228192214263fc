"""Timing and tables."""

import json

import numpy as np
import pytest
from writers import START, nifti, sidecar

from petseg import PetsegError, Protocol, Settings, Timing
from petseg.io import load_scan, load_timing, read_label_table
from petseg.io.text.tables import read_table, write_tsv


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.txt"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        "frame_start\tframe_end\n0\t7.5\n7.5\t30\n60\t120\n",
        "\ufeffFrame times, scan 3\r\n\r\nStart;End\r\n0;7,5\r\n7,5;30\r\n;\r\n60;120\r\n",
        'sep=,\n"Frame","Duration (s)","Start time (s)",\n1,"7,5",0,\n2,"22,5","7,5",\n3,60,60,\n',
        "start[min] end[min]\n0   0.125\n0.125  0.5\n1 2",
        "# FrameTimesStart FrameDuration\n0 7,5\n7,5 22,5\n60 60\n",
        "Times,,\n,mid,length\n,3.75,7.5\n,18.75,22.5\n,90,60\n",
        "start[seconds]\tend[kBq/cc]\tliver\n0\t7.5\t1\n7.5\t30\t2\n60\t120\t3\n",
        "from, to\r0, 7.5\r7.5, 30\r60, 120\r",
        "0 7.5\n7.5 22.5\n60 60\n",
        "1 0 7.5\n2 7.5 22.5\n3 60 60\n",
        "3\n0 7.5\n7.5 30\n60 120\n",
        "Start (mins),End (mins)\n0,0.125\n0.125,0.5\n1,2\n",
        "Start (msec)  End (msec)\n0 7500\n7500 30000\n60000 120000\n",
        "Time unit: min\nstart,end\n0,0.125\n0.125,0.5\n1,2\n",
        "Frame times in minutes\n0,0.125\n0.125,0.375\n1,1\n",
        "A 60 min scan\nstart,end\n0,7.5\n7.5,30\n# a pause\n60,120\n",
        "Frame times (scan 3), day 2\nstart,end\n0,7.5\n7.5,30\n60,120\n",
        "# Acquisition times (start end) in minutes\n3 # Number\n0 0.125\n0.125 0.5\n1 2\n",
        "# Acquisition times\n3\n0,7.5\n7.5,30\n60,120\n",
        "start,duration\nmin,s\n0,7.5\n0.125,22.5\n1,60\n",
        "#,mid_s,end_s\n1,3.75,7.5\n2,18.75,30\n3,90,120\n",
        "15-Jun-2021 12:00:00 3 4 1\n0 7.5 0 0\n7.5 30 0 0\n60 120 0 0\n",
        "2021-06-15T12:00:00+01:00 3 4 1\n0 7.5 0 0\n7.5 30 0 0\n60 120 0 0\n",
        "Tue Jun 15 12:00:00 2021 3 4 1\n0 7.5 0 0\n7.5 30 0 0\n60 120 0 0\n",
        "6/15/2021 1:05 PM 3 4 1 a F-18\n0 7.5 0 0\n7.5 30 0 0\n60 120 0 0\n",
    ],
)
def test_timing_tables_as_people_save_them(saved, text):
    timing = load_timing(saved(text))
    assert (timing.start.tolist(), timing.end.tolist()) == ([0, 7.5, 60], [7.5, 30, 120])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start;end\n0;1,200\n1,200;2,400\n", "line 3.*thousands|line 2.*thousands"),
        ("start,end\nO,10\n10,20\n20,30\n", "line 2.*'O'"),
        ("start,end\n0,7,5\n7,5,30\n", "line 2|Title"),
        ("start end duration\n0 10 10\n10 20 20\n", "not the end"),
        ("10\n20\n30\n40\n", "starts, ends or durations"),
        ("100 300\n1000 1200\n", "ends or durations"),
        ("4\n0 10\n10 20\n", "announces 4 frames but lists 2"),
        ("start,end\n0,10\n".encode("utf-16"), "UTF-8"),
        ("start[min],end\n0,1e308\n", "line 2"),
        ("start,end\n#N/A,5\n5,9\n9,12\n", "line 2"),
        ("\n\n", "empty"),
        ("start (ticks),end (ticks)\n0,10\n10,20\n", r"'start \(ticks\)'"),
        ("Time unit: ticks\nstart,end\n0,10\n10,20\n", "'ticks'"),
        ("Time (s),Duration (s)\n1800,60\n1860,60\n", r"'Time \(s\)'"),
        ("Minutes after injection\nstart,end\n0,10\n10,20\n", "unit of time unclear"),
        ("60\n7,5\n22,5\n30,5\n", "lone number 60"),
        ("strat,duration\n1800,60\n1860,60\n", "'strat'"),
        ("clock,duration\n10:30:00,60\n10:40:00,60\n", "'clock'"),
        ("start (min),duration\n0,1\n5,2\n", "'duration'.*no unit"),
        ("start,begin,end\n0,1,10\n10,11,20\n", "'start' and 'begin'"),
        ("Frame length  Frame start\n10 20\n20 40\n", "Title them"),
        ('start,end,note\n0,10,"\n10,20,"\n20,30,\n', "line 2.*quotation mark"),
        ("start,end\n0,10\n#10,20\n20,30\n", "line 3"),
    ],
)
def test_an_ambiguous_table_is_not_guessed_at(saved, text, message):
    with pytest.raises(PetsegError, match=message):
        load_timing(saved(text))


@pytest.mark.parametrize(
    ("start", "duration", "message"),
    [
        ([0, 10, 20, 40], [10, 20, 40, 100], "really end times.*2x10,1x20,1x60"),
        ([0, 10, 20], [10, 15, 10], "Frames 2 and 3 overlap"),
        ([0, 20, 10], [5, 5, 5], "out of order"),
        ([0, 10], [10, 0], "Frame 2 lasts 0"),
        ([0, 10], [10], "2 frame starts but 1 durations"),
        ([0, None], [10, 10], "list of seconds"),
    ],
)
def test_impossible_timing(start, duration, message):
    with pytest.raises(PetsegError, match=message):
        Timing(start, duration)


@pytest.mark.parametrize("text", ["", "30x", "0x10", "3x-5", "99999999999x1", "2x10 parsecs", "missing.sif"])
def test_unreadable_frames(text):
    with pytest.raises(PetsegError, match=r"[Ff]rame"):
        load_timing(text)


def test_timing_survives_its_own_notation():
    random = np.random.default_rng(0)
    for _ in range(30):
        duration = random.choice([0.5, 10, 300], 8)
        timing = Timing(np.cumsum(duration + random.choice([0, 0, 7], 8)) - duration - random.choice([0, 30]), duration)
        again = Timing.parse(str(timing))
        np.testing.assert_allclose([again.start, again.end], [timing.start, timing.end])


def test_sidecars_inherit_and_the_nearest_prevails(tmp_path):
    (folder := tmp_path / "sub-01" / "pet").mkdir(parents=True)
    path = nifti(folder, "sub-01_trc-fdg_pet.nii")
    sidecar(tmp_path / "pet.json", TracerName="general", PatientName="Doe")
    sidecar(tmp_path / "trc-water_pet.json", FrameTimesStart=[1, 100, 200])
    path.with_suffix(".json").write_text(json.dumps({"TracerName": "FDG"}), "utf-8-sig")
    scan = load_scan(path)
    assert (scan.timing.start.tolist(), scan.metadata) == (START, {"TracerName": "FDG"})


def test_a_wrong_frame_count_is_caught_on_opening_and_frames_cure_it(tmp_path):
    path = nifti(tmp_path)
    sidecar(tmp_path / "a_pet.json", FrameTimesStart=[0, 1, 2, 3], FrameDuration=[1] * 4)
    with pytest.raises(PetsegError, match=r"a_pet.json lists 4 frames but a_pet.nii has 3"):
        load_scan(path)
    assert len(load_scan(path, frames="3x1").timing) == 3


@pytest.mark.parametrize(
    "text",
    [
        "index\tname\tcolor\n0\tair\t#000000\n2\tleft kidney\t#FF8000\n7\tcœur\t#0000ff\n",
        "My labels\nColour;Name;Index\n#ff8000;left kidney;2,0\n\n#0000ff;cœur;7\n",
        '####\n# IDX -R- -G- -B- -A-- VIS MSH LABEL\n####\n 0 0 0 0 0 0 0 "Clear Label"\n'
        ' 2 255 128 0 1 1 1 "left kidney"\n 7 0 0 255 0.5 1 1 "cœur"\n',
        "# Color table file a.ctbl\n# 3 values\n2 left_kidney 255 128 0 255\n7 cœur 0 0 255 255\n",
        'index,name,color,note\r\n2,"left\r\nkidney",#ff8000,"a"\r\n7,cœur,#0000ff,\r\n',
        "LabelValue,Name,Color_R,Color_G,Color_B,Color_A\n2,left kidney,255,128,0,255\n7,cœur,0,0,255,255\n",
    ],
)
def test_label_tables(saved, text):
    names, colors = read_label_table(saved(text))
    assert {label: name.replace("_", " ") for label, name in names.items()} == {2: "left kidney", 7: "cœur"}
    assert colors == {2: "#ff8000", 7: "#0000ff"}


@pytest.mark.parametrize("names", [["=SUM(A1)", '5" "x', "a,b;c", "#1"], ["1", "2", "3", "4"], ["NA", "a b", "-", "|"]])
def test_names_stay_text_and_come_back(tmp_path, names):
    write_tsv(path := tmp_path / "a.tsv", ["index", "name"], enumerate(names, 1))
    assert list(read_label_table(path)[0].values()) == names
    assert "\t=" not in path.read_text()
    for times in ([0.0, 1.0], [None, None]):
        write_tsv(path, ["frame_start", "frame_end", *names], [[*times, 1.5, 2.5, 3.5, 4.5]] * 2)
        assert (read_table(path).header[2:], len(read_table(path).rows)) == (names, 2)


@pytest.mark.parametrize("last", [120, 120.5])
def test_the_first_of_a_list_of_durations_is_not_a_count(saved, last):
    for title in ("", "Frame duration (s)\n"):
        assert load_timing(saved(f"{title}60\n60\n{last}\n")).duration.tolist() == [60, 60, last]


@pytest.mark.parametrize(
    "text",
    [
        "name,index\nbody,1\n#1 kidney,4\n# a comment\n",
        ",label,name\n0,1,body\n1,4,#1 kidney\n",
        "Study,May\nindex,label\n1,body\n4,#1 kidney\n",
        "label,id,name\n1,1,body\n4,4,#1 kidney\n",
        "1,body\n4,#1 kidney\n",
    ],
)
def test_each_name_goes_to_its_own_label(saved, text):
    assert read_label_table(saved(text))[0] == {1: "body", 4: "#1 kidney"}


@pytest.mark.parametrize("title", ["label", "ID", "roi_id", "Label value"])
def test_two_columns_that_could_be_the_label_are_refused(saved, title):
    with pytest.raises(PetsegError, match=f"'index' and '{title}'"):
        read_label_table(saved(f"index,{title},name\n0,1,body\n1,2,blood\n"))


def test_sidecars_of_equal_standing_must_agree(tmp_path):
    (folder := tmp_path / "sub-01" / "pet").mkdir(parents=True)
    path = nifti(folder, "sub-01_trc-fdg_rec-a_pet.nii")
    sidecar(tmp_path / "trc-fdg_pet.json", TracerName="FDG")
    sidecar(tmp_path / "rec-a_pet.json", TracerName="water")
    with pytest.raises(PetsegError, match="differ in TracerName"):
        load_scan(path)
    sidecar(path.with_suffix(".json"), TracerName="own")
    assert load_scan(path).metadata["TracerName"] == "own"


def test_a_protocol_holds_flags_and_reading_options(tmp_path):
    protocol = Protocol(Settings(segments=4, organs=False), "3x10", series="4", decay_reference="injection")
    protocol.save(tmp_path / "a.toml")
    assert Protocol.load(tmp_path / "a.toml") == protocol


def test_a_sidecar_with_the_scans_entities_applies_from_a_higher_folder(tmp_path):
    (folder := tmp_path / "sub-01" / "pet").mkdir(parents=True)
    sidecar(tmp_path / "pet.json", TracerName="general")
    sidecar(tmp_path / "sub-01" / "sub-01_pet.json", TracerName="FDG")
    assert load_scan(nifti(folder, "sub-01_pet.nii")).metadata["TracerName"] == "FDG"
