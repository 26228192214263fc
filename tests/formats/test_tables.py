"""Properties of the table reader, and the tables of curves and of scans."""

import csv
import io
import json
import random
from contextlib import suppress

import numpy as np
import pytest

from petseg import Curves, PetsegError, Timing
from petseg.io import load_classes, load_timing, read_label_table
from petseg.io.text.curve_tables import read_curves, write_dft, write_tac
from petseg.io.text.tables import parse_table, read_tsv, write_tsv
from petseg.studies.scan_tables import read_scan_table

WORDS = ["liver", "left kidney", "#1", "a,b", "a;b", '5"', "cœur", "ctrl", "2", "0.5", "x|y", "# 3"]


def read_cohort(path):
    return read_scan_table(path, ["scan"], ["anatomy"], ["participant_id", "group"], ["weight", "dose"])


def as_saved(rows, chance):
    """The rows as a spreadsheet might save them, below a title and among empty rows."""
    separator, text = chance.choice(",;\t|"), io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    text.write(chance.choice(["", "Study of May\n", "# exported, by hand\n\n", f"Rats{separator * 2}\n"]))
    for row in rows:
        writer.writerows([row, *[[""] * len(row)] * (chance.random() < 0.1)])
    return text.getvalue().splitlines()


def test_no_row_of_words_is_lost_or_changed():
    chance = random.Random(0)
    for _ in range(1000):
        header = ["name", "index", "scan", "note"][: chance.randint(2, 4)]
        rows = [chance.choices(WORDS, k=len(header)) for _ in range(chance.randint(1, 9))]
        lines = as_saved([header, *rows], chance)
        table = parse_table(lines, "a.csv", titles=["name"])
        assert (table.header, table.rows) == (header, rows), lines


def test_numbers_come_back_with_either_decimal_mark():
    chance = random.Random(1)
    for _ in range(500):
        values = np.round([[chance.uniform(-50, 5000) for _ in range(3)] for _ in range(chance.randint(1, 9))], 2)
        mark = chance.choice(".,")
        rows = [[f"{value:.2f}".replace(".", mark) for value in row] for row in values]
        lines = as_saved([["start", "end", chance.choice(WORDS)], *rows], chance)
        assert np.array_equal(parse_table(lines, "a.csv").matrix(), values), lines


SAMPLES = [
    "frame_start,frame_end,liver\n0,10,1.5\n10,30,2\n",
    "# petseg classes: format 1\ntime_s\ta\tb\n5\t1\t2\n20\t2\t1\n",
    "index;name;color\n1;liver;#ff0000\n2;brain;#00ff00\n",
    "DFT a b\nid . .\nkBq/ml . .\nTimes (min) 1 2\n0 1 2 3\n1 2 . 4\n",
    "15/06/2021 12:00:00 2 4 1\n0 60 0 0\n60 180 0 0\n",
    "participant_id,scan,weight (g)\n01,a.nii,300\n",
    "60\n60\n120\n",
]
PIECES = [*'\n\n\t,; "#.-()[]0~', "", "", "n/a", "1e99", "(min)", "start", "index", "DFT ", "²"]


def damaged(chance):
    text = chance.choice(SAMPLES)
    for _ in range(chance.randint(1, 5)):
        at = chance.randrange(len(text) + 1)
        text = text[:at] + chance.choice(PIECES) + text[at + chance.choice([0, 0, 1, 3, 20]) :]
    return text


def test_damaged_tables_are_read_or_refused_without_a_crash(tmp_path):
    chance, path, read = random.Random(2), tmp_path / "a.txt", 0
    for _ in range(400):
        path.write_text(damaged(chance), "utf-8")
        for reader in (load_timing, read_label_table, load_classes, read_curves, read_cohort, read_tsv):
            with suppress(PetsegError):
                reader(path)
                read += 1
    assert 100 < read < 2000


def test_our_own_tables_are_read_strictly(tmp_path):
    write_tsv(path := tmp_path / "a.tsv", ["1", "2"], [["# a", "=b"], [None, 1.5]])
    assert (read_tsv(path).header, read_tsv(path).rows) == (["1", "2"], [["# a", "=b"], ["n/a", "1.5"]])
    path.write_text("a\tb\n1\n")
    with pytest.raises(PetsegError, match="line 2"):
        read_tsv(path)


@pytest.mark.parametrize(
    ("text", "legend"),
    [
        ("frame_start\tframe_end\tliver\tT\n0\t30\t1\t2\n30\t120\t3\tn/a\n", {"radioactivity": {"Units": "kBq/mL"}}),
        ("FrameTimesStart\tFrameTimesEnd\tliver\tT\n0\t30\t1\t2\n30\t120\t3\tn/a\n", {"Units": "kBq/cc"}),
        (
            "frame_start\tframe_end\tliver\tT\n0\t0.5\t1\t2\n0.5\t2\t3\tn/a\n",
            {"Units": "kBq/mL", "frame_start": {"Units": "min"}, "frame_end": {"Units": "min"}},
        ),
        ("start[minutes]\tend[kBq/cc]\tliver\tT\n0\t0.5\t1\t2\n0.5\t2\t3\tNaN\n", None),
        ("DFT liver T\nid . .\nkBq/ml . .\nTimes (min) 5 6\n0 0.5 1 2\n0.5 2 3 .\n# a note\n", None),
        ("DFT liver T\nid . .\nkBq/ml . .\nTime (sec) 5 6\n15 1 2\n75 3 .\n", None),
        ("Frame;Time (min);liver (kBq/ml);T;weights;note\n1;0,25;1;2;1;fine\n2;1,25;3;;1;\n", None),
        ("start,duration,liver,T\nmin,s,kBq/mL,kBq/mL\n0,30,1,2\n0.5,90,3,\n", None),
    ],
)
def test_curves_from_other_programs(tmp_path, text, legend):
    (tmp_path / "a_tacs.tsv").write_text(text)
    if legend:
        (tmp_path / "a_tacs.json").write_text(json.dumps(legend))
    curves = read_curves(tmp_path / "a_tacs.tsv")
    assert (curves.names, curves.units, str(curves.timing)) == (("liver", "T"), "kBq/mL", "1x30,1x90")
    np.testing.assert_array_equal(curves.values, [[1, 2], [3, np.nan]])


@pytest.mark.parametrize("write", [write_tac, write_dft])
def test_exported_curves_come_back(tmp_path, write):
    values, timing = np.array([[1000.0, np.nan], [3000, 4000]]), Timing([30, 600], [30, 300])
    write(tmp_path / "a.txt", Curves(values, (1, 2), ("liver", "7"), np.array([5.0, 6]), timing, "Bq/mL"))
    curves = read_curves(tmp_path / "a.txt")
    assert (curves.names, curves.units, str(curves.timing)) == (("liver", "7"), "kBq/mL", str(timing))
    np.testing.assert_array_equal(curves.values, values / 1000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,liver\n5,1\n20,2\n", "unit of time"),
        ("start,end,liver\n0,10,1\n10,30,2\n", "unit of time"),
        ("time (ticks),liver\n5,1\n20,2\n", "ticks"),
        ("time_s,liver\n0,1\n10,2\n30,3\n", "not the middles"),
        ("time_s,liver\n10,1\n20,2\n40,3\n", "not the middles"),
        ("time_min,liver\n42.5,1\n47.5,2\n", "not the middles"),
        ("time_s,a (Bq/mL),b (kBq/mL)\n5,1,2\n", "Bq/mL and kBq/mL"),
        ("time_s,a,a\n5,1,2\n", "title of its own"),
    ],
)
def test_curves_are_not_guessed_at(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(PetsegError, match=message):
        read_curves(tmp_path / "a.csv")


def test_given_frames_replace_the_times_of_curves(tmp_path):
    (tmp_path / "a.csv").write_text("time,liver\n42.5,1\n47.5,2\n")
    curves = read_curves(tmp_path / "a.csv", frames="40-45min,5min")
    assert (curves.names, curves.timing.middle.tolist()) == (("liver",), [2550, 2850])


def test_a_cohort_table_keeps_every_row_and_converts_its_units(tmp_path):
    rows = (
        "Subject ID,scan,anatomy_file,Weight (g),dose_mCi,height,age\nctrl,a.nii,b.nii,250,0.5,1,2\n2,~c.nii,,,,1,2\n"
    )
    (tmp_path / "a.csv").write_text(rows)
    first, second = read_cohort(tmp_path / "a.csv")
    assert (first["participant_id"], first["anatomy"].name, first["weight"], first["dose"]) == (
        "ctrl", "b.nii", 0.25, 18.5
    )  # fmt: skip
    assert second == {"participant_id": "2", "scan": tmp_path / "~c.nii"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((f"scan,{title}\na.nii,1\n", f"'{title}'") for title in ("anatomie", "atlas", "Wieght", "frame", "groups")),
        ("scan,weight (stone)\na.nii,11\n", "stone"),
        ("scan,dose (mg/kg)\na.nii,3\n", "mg/kg"),
        ("participant_id,scan\n#1,a.nii\n2,b.nii\n", "line 2.*#"),
        ("participant_id,scan\n1,a.nii\n# 2,b.nii\n", "line 3.*#"),
        ("file,path\na.nii,b.nii\n", "'path' and 'file'"),
    ],
)
def test_a_cohort_table_is_not_guessed_at(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(PetsegError, match=message):
        read_cohort(tmp_path / "a.csv")


def test_a_class_file_of_the_first_format_opens_whatever_its_names(tmp_path):
    text = "# petseg classes: format 1\n# mask: body\ntime_s\tmid\tend\t2\n5\t1\t-1\t0\n20\t2\t0.5\t1\n"
    (tmp_path / "a.tsv").write_text(text)
    expected = {"names": ["mid", "end", "2"], "times": [5, 20], "values": [[1, -1, 0], [2, 0.5, 1]], "mask": "body"}
    assert load_classes(tmp_path / "a.tsv").plain() == expected
