"""Blood files of BIDS and PMOD."""

import json

import numpy as np
import pytest

from petseg import PetsegError
from petseg.io.text.blood import load_blood, write_blood
from petseg.kinetics import Blood

BIDS = "time\twhole_blood_radioactivity\tplasma_radioactivity\tmetabolite_parent_fraction\n"
ROWS = "0\t0\t0\t1\n30\t8.5\tn/a\tn/a\n120\t2\t2.5\t0.5\n"


def written(folder, text, name="sub-01_recording-manual_blood.tsv", **sidecar):
    (folder / name).write_text(text)
    if sidecar:
        (folder / name).with_suffix(".json").write_text(json.dumps(sidecar))
    return folder / name


@pytest.mark.parametrize(
    ("text", "sidecar"),
    [
        (BIDS + ROWS, {"whole_blood_radioactivity": {"Units": "kBq/ml"}}),
        (
            BIDS + "2\t2\t2500\t50\n0\t0\t0\t100\n0.5\t8\tn/a\tn/a\n0.5\t9\tn/a\tn/a\n",
            {
                "time": {"Units": "min"},
                "whole_blood_radioactivity": {"Units": "kBq/mL"},
                "plasma_radioactivity": {"Units": "Bq/mL"},
                "metabolite_parent_fraction": {"Units": "%"},
            },
        ),
        ("sample-time[seconds]\twhole-blood[kBq/cc]\tplasma.1[kBq/cc]\tparent-fraction[1/1]\n" + ROWS, {}),
        ("Rat 7\n\nTime (min);Blood (kBq/mL);Plasma (kBq/mL);Parent fraction\n0;0;0;1\n0,5;8,5;;\n2;2;2,5;0,5\n", {}),
    ],
)
def test_every_spelling_gives_the_same_blood(tmp_path, text, sidecar):
    blood = load_blood(written(tmp_path, text, **sidecar))
    assert (blood.times.tolist(), blood.whole_blood.tolist(), blood.units) == ([0, 30, 120], [0, 8.5, 2], "kBq/mL")
    np.testing.assert_allclose([blood.plasma, blood.parent_fraction], [[0, np.nan, 2.5], [1, np.nan, 0.5]])


@pytest.mark.parametrize("name", ["a_blood.tsv", "a.bld"])
def test_what_is_written_is_read_back(tmp_path, name):
    blood = Blood([5, 15, 50], [0, 9000, 3000], parent_fraction=[1, np.nan, 0.7], durations=[10, 10, 60], units="Bq/mL")
    write_blood(tmp_path / name, blood)
    back = load_blood(tmp_path / name).in_units("Bq/mL")
    np.testing.assert_allclose([back.times, *back.curves.values()], [blood.times, *blood.curves.values()])
    if name.endswith(".tsv"):
        sidecar = json.loads((tmp_path / "a_blood.json").read_text())
        assert (sidecar["WholeBloodAvail"], sidecar["PlasmaAvail"], sidecar["time"]) == (True, False, {"Units": "s"})
        assert back.durations.tolist() == [10, 10, 60]


def test_several_files_are_joined(tmp_path):
    sampler = written(tmp_path, "sample-time[seconds]\twhole-blood[Bq/cc]\n0\t0\n10\t9000\n", "wb.bld")
    manual = written(tmp_path, "sample-time[minutes]\twhole-blood[kBq/cc]\n1\t2\n", "late.bld")
    parent = written(tmp_path, "sample-time[minutes]\tparent-fraction[1/1]\n0\t1\n5\t0.5\n", "parent.bld")
    blood = load_blood([parent, sampler, manual])
    assert (blood.times.tolist(), blood.units) == ([0, 10, 60, 300], "Bq/mL")
    np.testing.assert_allclose(blood.whole_blood, [0, 9000, 2000, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time\tplasma\n0\t0\n1\t5\n", "no unit"),
        ("time[fortnights]\tplasma\n0\t0\n1\t5\n", "unknown unit"),
        ("0\t0\n1\t5\n", "no row of titles"),
        ("time[s]\tblood\tplasma_free\n0\t0\t0\n1\t5\t3\n", "Cannot tell"),
        (BIDS + "0\t0\t0\t100\n30\t8\t9\t80\n", "not as a percentage"),
        (BIDS + "0\t0\t0\t1\n30\teight\t9\t1\n60\t4\t5\t1\n", "line 3"),
        ("time[s]\tblood[g/mL]\tplasma[Bq/mL]\n0\t0\t0\n1\t5\t3\n", "units do not agree"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, message):
    with pytest.raises(PetsegError, match=message):
        load_blood(written(tmp_path, text))
