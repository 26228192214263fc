import csv
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import petseg
from petseg._base import resources
from petseg.qc import cohort
from petseg.studies.batch import jobs, local
from petseg.studies.batch.listing import find_scans

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def rats():
    return [petseg.phantom.make((20, 16, 40), frames=5, voxel_mm=3, seed=seed) for seed in range(3)]


@pytest.fixture
def write(nifti, tmp_path):
    def write(name, rat, gain=1):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        return nifti(name, gain * np.stack(list(rat.scan.frames()), axis=-1), rat.scan.grid.affine, rat.scan.timing)

    return write


@pytest.fixture
def dataset(write, rats, tmp_path):
    names = ["sub-01/ses-a/pet/sub-01_ses-a", "sub-01/ses-b/pet/sub-01_ses-b", "sub-02/pet/sub-02_trc-FDG"]
    for name, rat in zip(names, rats, strict=True):
        write(f"bids/{name}_pet.nii", rat)
    return tmp_path / "bids"


@pytest.fixture
def here(monkeypatch):
    """Run the jobs in this process, which saves starting workers."""
    monkeypatch.setattr(local.Machine, "run", lambda _, waiting, threads: (jobs.run(job, threads) for job in waiting))


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def statuses(*arguments, **options):
    return [outcome.status for outcome in petseg.batch(*arguments, **{"segments": 6, "organs": False} | options)]


def test_a_dataset_becomes_a_derivative_and_a_bad_scan_stops_no_other(cli, dataset, write, rats, tmp_path):
    write("bids/sub-03/pet/sub-03_pet.nii", rats[0], gain=0)
    broken = write("bids/sub-04/pet/sub-04_pet.nii", rats[0])
    broken.write_bytes(broken.read_bytes()[:5000])
    out = dataset / "derivatives/petseg"
    run = cli("batch", dataset, "-o", out, "--segments", 6, "--no-organs", "--fwhm", 6, "--workers", 2)
    assert run.status == 1
    assert "sub-03: The body mask is empty" in run.err
    assert [row["status"] for row in table(out / "status.tsv")] == ["done"] * 3 + ["failed"] * 2
    assert json.loads((out / "dataset_description.json").read_text())["DatasetType"] == "derivative"

    alone = petseg.segment(dataset / "sub-01/ses-b/pet/sub-01_ses-b_pet.nii", protocol=out / "code/protocol.toml")
    assert np.array_equal(petseg.load(out / "sub-01/ses-b/pet").labels, alone.labels)
    rows = table(out / "curves.tsv")
    own = [row for row in rows if (row["participant_id"], row["session_id"], row["index"]) == ("sub-01", "ses-b", "4")]
    assert len(rows) == 3 * 6 * 5
    assert f"like {out / 'sub-01/ses-a/pet'}" in cli("edit", out).err
    assert [float(row["activity"]) for row in own] == pytest.approx(alone.curves[4])
    assert [float(row["activity_pvc"]) for row in own] == pytest.approx(alone.correction.curves[4])
    assert [float(row["frame_end"]) for row in own] == pytest.approx(alone.curves.timing.end)
    assert not any(tmp_path.name.encode() in file.read_bytes() for file in out.rglob("*") if file.is_file())


def test_a_rerun_does_only_what_changed(here, dataset, write, rats, tmp_path):
    out = tmp_path / "out"
    assert statuses(dataset, out) == ["done"] * 3
    moved = shutil.copytree(dataset, tmp_path / "moved", copy_function=shutil.copyfile)
    assert statuses(moved, out, method="lma") == ["skipped"] * 3

    write("moved/sub-01/ses-a/pet/sub-01_ses-a_pet.nii", rats[0], gain=2)
    sidecar = moved / "sub-02/pet/sub-02_trc-FDG_pet.json"
    sidecar.write_text(sidecar.read_text().replace("Bq/mL", "kBq/mL"))
    assert statuses(moved, out) == ["done", "skipped", "done"]
    assert "units differ" in (out / "cohort.html").read_text("utf-8")

    next(out.glob("sub-01/ses-b/pet/*_tacs.tsv")).unlink()
    assert statuses(moved, out) == ["skipped", "done", "skipped"]
    assert statuses(moved, out, segments=5, participants="02") == ["done"]
    assert [row["status"] for row in table(out / "status.tsv")] == ["pending", "pending", "done"]
    assert statuses(moved, out, segments=5, participants="02", force=True) == ["done"]


def test_manual_edits_are_kept_and_reach_the_table(here, dataset, tmp_path):
    out, edited = tmp_path / "out", tmp_path / "out/sub-02/pet"
    statuses(dataset, out, participants="02")
    petseg.load(edited).rename(3, "liver").save(edited, force=True)
    assert statuses(dataset, out, participants="02") == ["skipped"]
    assert table(out / "status.tsv")[2]["status"] == "edited"

    before = {file: file.read_bytes() for file in edited.iterdir()}
    assert statuses(dataset, out, participants="02", segments=4, force=True) == ["kept"]
    assert before == {file: file.read_bytes() for file in edited.iterdir()}
    assert table(out / "status.tsv")[2]["status"] == "outdated"
    assert {row["organ"] for row in table(out / "curves.tsv")} == {"liver", "n/a"}


@pytest.mark.parametrize("painted", [False, True])
def test_edited_regions_are_measured_and_corrected_for_the_cohort(here, cli, dataset, nifti, rats, tmp_path, painted):
    out, edited = tmp_path / "out", tmp_path / "out/sub-02/pet"
    statuses(dataset, out, participants="02", fwhm=6)
    labels = petseg.load(edited).labels.copy()
    if painted:
        labels[8:12, 6:10, 18:22] = 2
        nifti(next(edited.glob("*_dseg.nii.gz")).relative_to(tmp_path).as_posix(), labels, rats[2].scan.grid.affine)
    else:
        labels[labels == 3] = 2
        assert cli("edit", edited, "--merge", "2,3").status == 0
    before = {file: file.read_bytes() for file in edited.iterdir()}

    assert statuses(dataset, out, participants="02", fwhm=6) == ["skipped"]
    assert before == {file: file.read_bytes() for file in edited.iterdir()}
    assert table(out / "status.tsv")[2]["status"] == "edited"
    assert "lag behind its edits" in (out / "cohort.html").read_text("utf-8")
    rows = [row for row in table(out / "curves.tsv") if row["index"] == "2"]
    means = [frame[labels == 2].mean() for frame in rats[2].scan.frames()]
    assert [float(row["activity"]) for row in rows] == pytest.approx(means, rel=1e-5)
    corrected = petseg.correct(rats[2].scan, labels, fwhm=6).curves[2]
    assert [float(row["activity_pvc"]) for row in rows] == pytest.approx(corrected, rel=1e-5)


def test_a_protocol_written_by_hand_into_the_derivative_is_not_lost(here, dataset, tmp_path):
    file, text = tmp_path / "out/code/protocol.toml", "# As agreed in March.\nsegments = 6\norgans = false\n"
    file.parent.mkdir(parents=True)
    file.write_text(text)
    with pytest.raises(petseg.PetsegError, match=r"protocol\.toml exists"):
        petseg.batch(dataset, tmp_path / "out", segments=5)
    assert statuses(dataset, tmp_path / "out", file, participants="02", report=False) == ["done"]
    assert file.read_text() == text


def test_a_table_from_r_and_its_own_spelling_of_a_participant(here, dataset, tmp_path):
    scans = tmp_path / "scans.csv"
    scans.write_text("subject,session,scan,anatomy\nP-01,NA,bids/sub-02/pet/sub-02_trc-FDG_pet.nii,NA\n")
    (outcome,) = petseg.batch(scans, tmp_path / "out", participants="P-01", segments=6, report=False)
    assert (outcome.name, outcome.status) == ("sub-P01", "done")


def test_files_of_others_are_not_overwritten(here, dataset, rats, tmp_path):
    (dataset / "dataset_description.json").write_text('{"Name": "Rats"}')
    with pytest.raises(petseg.PetsegError, match="another dataset"):
        petseg.batch(dataset / "sub-02/pet", dataset, force=True)
    with pytest.raises(petseg.PetsegError, match="among the scans"):
        petseg.batch(dataset / "sub-02/pet", dataset / "sub-02/../sub-02/pet")
    (tmp_path / "curves.tsv").write_text("mine")
    with pytest.raises(petseg.PetsegError, match=r"curves\.tsv exists"):
        petseg.batch(dataset, tmp_path)
    petseg.segment(dataset / "sub-02/pet/sub-02_trc-FDG_pet.nii", report=False).save(tmp_path / "out/sub-02/pet")
    for _ in range(2):
        assert statuses(dataset, tmp_path / "out", participants="02") == ["failed"]


def test_jobs_of_an_array_add_up_to_the_whole_batch(here, cli, dataset, tmp_path):
    options = ["--segments", 6, "--no-organs", "--no-report", "--quiet"]
    for label in ("02", "sub-01"):
        assert cli("batch", dataset, "-o", tmp_path / "parts", "--participant-label", label, *options) == (0, "", "")
    cli("batch", dataset, "-o", tmp_path / "whole", *options)
    for name in ("curves.tsv", "status.tsv", "cohort.html"):
        assert (tmp_path / "parts" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    assert "no scan of sub-9" in cli("batch", dataset, "-o", tmp_path / "x", "--participant-label", "01", "9").err


def test_organs_keep_their_number_and_colour_however_each_anatomy_numbers_them(here, write, nifti, rats, tmp_path):
    # Labels of the phantom, by the number that each anatomy gives them.
    for name, rat, numbers in [("a", rats[0], {1: 2, 2: 4}), ("b", rats[1], {7: 4, 2: 6, 1: 2})]:
        write(f"scans/{name}.nii", rat)
        labels = sum(number * (rat.truth.labels == label) for number, label in numbers.items()).astype(np.int16)
        rows = "".join(f"{number}\t{rat.truth.name(label)}\n" for number, label in numbers.items())
        nifti(f"{name}-ct.nii", labels, rat.scan.grid.affine).with_suffix(".tsv").write_text("index\tname\n" + rows)
    out = tmp_path / "out"
    for participant, rat in zip("ab", rats, strict=False):
        (done,) = petseg.batch(tmp_path / "scans", out, anatomy=tmp_path / "{scan}-ct.nii", participants=participant)
        result, organs = petseg.load(done.labels), {row["name"]: row for row in table(out / "dseg.tsv")}
        found = result.segmentation
        assert {name: row["index"] for name, row in organs.items()} == {"brain": "1", "kidneys": "2", "liver": "7"}
        assert (found.name(7), found.color(7)) == ("liver", organs["liver"]["color"])
        assert (rat.truth.labels[result.labels == 7] == 4).all()
        assert all(label > 1000 for label in found.sizes if found.name(label) not in organs)
        assert result.curves.values == pytest.approx(petseg.tacs(rat.scan, result.labels).values, rel=1e-5)
        assert len(result.cut(8).curves.labels) == 8


def test_an_organ_without_a_name_is_still_whole_after_a_cut(here, write, nifti, rats, tmp_path):
    write("scans/a.nii", rats[0])
    anatomy = nifti("ct.nii", (rats[0].truth.labels > 0).astype(np.uint8), rats[0].scan.grid.affine)
    (done,) = petseg.batch(tmp_path / "scans", tmp_path / "out", anatomy=anatomy, report=False)
    found = petseg.load(done.labels).segmentation
    cut = found.cut(found.hierarchy.default + 3)
    own = [label for label in cut.sizes if cohort.organ_of(cut, label) == "anatomy_1"]
    assert np.array_equal(np.isin(cut.labels, own), (rats[0].truth.labels > 0) & (found.labels > 0))


def test_a_participant_without_a_scan_does_not_go_unnoticed(dataset, write, rats, tmp_path):
    write("bids/sub-03/pet/scan.nii", rats[0])
    with pytest.warns(UserWarning, match=r"Left out.*: sub-03\.$"):
        assert len(find_scans(dataset, {}, tmp_path / "out")) == 3


def test_a_folder_of_scans_names_none_after_a_folder(write, rats, tmp_path):
    for name, gain in [
        ("Rat 10.nii.gz", 1),
        ("rat_2.nii", 1),
        ("rat_2_mask.nii", 1),
        ("Jane Doe/pet.nii", 2),
        ("John Doe/pet.nii", 3),
    ]:
        write(f"scans/{name}", rats[0], gain)
    (tmp_path / "scans/empty.nii.gz").touch()
    (tmp_path / "scans/notes.txt").write_text("Weighed on Monday")
    names = {entry.scan.name: entry.name for entry in find_scans(tmp_path / "scans", {}, tmp_path / "out")}
    assert len({*names.values()}) == 5
    assert [names[name] for name in ("Rat 10.nii.gz", "rat_2.nii", "empty.nii.gz")] == [
        "sub-Rat10",
        "sub-rat2",
        "sub-empty",
    ]
    (tmp_path / "scans/Jane Doe").rename(tmp_path / "scans/A")
    assert names["Jane Doe"] in [entry.name for entry in find_scans(tmp_path / "scans", {}, tmp_path / "out")]
    write("scans/rat-2.nii", rats[1])
    with pytest.raises(petseg.PetsegError, match="both be called sub-rat2"):
        find_scans(tmp_path / "scans", {}, tmp_path / "out")


def test_a_table_gives_names_and_times(here, write, rats, tmp_path):
    write("my scans/x.nii", rats[0])
    rows = [
        "Study of May",
        "Participant ID;Session;Scan;Frames;Owner",
        "01;1;my scans/x.nii;5x60;Doe",
        ";;;;",
        "02;;gone.nii;;Roe",
    ]
    (tmp_path / "list.csv").write_text("\r\n".join(rows), "utf-8-sig")
    first, second = petseg.batch(tmp_path / "list.csv", tmp_path / "out", segments=3)
    assert (first.name, first.status, second.name, second.status) == ("sub-01_ses-1", "done", "sub-02", "failed")
    assert str(petseg.load(first.labels).curves.timing) == "5x60"


def test_workers_are_sized_by_cpus_and_memory():
    needs = [SimpleNamespace(memory=size) for size in (4, 4, 4, 30)]
    sizes = [
        local.size(needs, *given) for given in [(8, 100, None), (2, 100, None), (8, 9, None), (8, 1, None), (2, 100, 3)]
    ]
    assert sizes == [4, 2, 2, 1, 3]


def test_limits_of_control_groups_count(monkeypatch, tmp_path):
    (tmp_path / "job/step").mkdir(parents=True)
    files = {"self": "0::/job/step", "job/cpu.max": "50000 100000", "job/step/cpu.max": "max 100000"}
    for name, text in (files | {"job/memory.max": "5000", "job/memory.stat": "anon 1000\nfile 3000"}).items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(resources, "_GROUPS", tmp_path)
    assert (resources.cpus(), resources.free_memory()) == (1, 4000)


@pytest.mark.parametrize(("deaths", "expected"), [(1, ["done", "done"]), (2, ["failed", "done"])])
def test_a_dead_local_worker_stops_no_other_scan(monkeypatch, dataset, tmp_path, deaths, expected):
    def run_or_die(job, threads):
        if job.entry.session == "ses-a" and (count := len(list(tmp_path.glob("death*")))) < deaths:
            (tmp_path / f"death{count}").touch()
            os._exit(9)
        return jobs.run(job, threads)

    monkeypatch.setattr(local, "run", run_or_die)
    assert statuses(dataset, tmp_path / "out", participants="01", workers=1, report=False) == expected
    assert not [child for child in psutil.Process().children() if "popen_loky" in str(child.cmdline())]


# Holds the first scan of the cluster between segmenting and saving, until its worker is killed.
STALL = """
import os, time
from petseg.studies.batch import jobs

def stalling(*arguments, segment=jobs.segment, **options):
    result = segment(*arguments, **options)
    try:
        os.symlink(str(os.getpid()), {flag!r})
    except FileExistsError:
        return result
    time.sleep(120)

jobs.segment = stalling
"""


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_on_dask_a_worker_killed_in_the_middle_of_a_scan_loses_nothing(cli, here, dataset, tmp_path):
    pytest.importorskip("distributed")
    contact, flag, stall = tmp_path / "scheduler.json", tmp_path / "stalled", tmp_path / "stall.py"
    stall.write_text(STALL.format(flag=str(flag)))
    with ExitStack() as stack:

        def dask(*arguments):
            loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *loopback, "--scheduler-file", contact]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        dask("scheduler", "--port", "0")
        options = ["--nthreads", "1", "--no-nanny", "--preload", stall, "--local-directory", tmp_path]
        workers = {process.pid: process for process in (dask("worker", *options) for _ in range(2))}
        until(lambda: contact.exists() and contact.read_text().endswith("}"))
        killer = threading.Thread(target=lambda: (until(flag.is_symlink), workers[int(flag.readlink().name)].kill()))
        killer.start()
        address = json.loads(contact.read_text())["address"]
        assert address.startswith("tcp://127.0.0.1:")
        run = cli("batch", dataset, "-o", tmp_path / "dask", "--segments", 6, "--no-organs", "--scheduler", address)
        killer.join()
        assert run.status == 0
        assert sorted(process.poll() is None for process in workers.values()) == [False, True]
    statuses(dataset, tmp_path / "local")
    assert (tmp_path / "dask/curves.tsv").read_bytes() == (tmp_path / "local/curves.tsv").read_bytes()


def test_a_rerun_without_options_keeps_the_protocol_and_the_users_columns(here, dataset, tmp_path):
    out = tmp_path / "out"
    statuses(dataset, out, participants="02", fwhm=6, report=False)
    before = table(out / "curves.tsv")
    header, *lines = (out / "status.tsv").read_text().splitlines()
    (out / "status.tsv").write_text("\n".join([f"{header}\tcage", *(f"{row}\t{n}" for n, row in enumerate(lines))]))
    assert [each.status for each in petseg.batch(dataset, out, participants="02", report=False)] == ["skipped"]
    assert table(out / "curves.tsv") == before
    assert [row["cage"] for row in table(out / "status.tsv")] == ["0", "1", "2"]
    petseg.batch(dataset, out, participants="02", method="kmeans", segments=3, report=False)
    assert "n/a" not in {row["activity_pvc"] for row in table(out / "curves.tsv")}


def test_a_second_folder_of_scans_joins_the_first_and_replaces_none_of_it(here, write, rats, tmp_path):
    for name, rat in zip(("day1/a", "day1/b", "day2/a", "day2/c"), [*rats, rats[0]], strict=True):
        write(f"{name}.nii", rat)
    out = tmp_path / "out"
    statuses(tmp_path / "day1", out, report=False)
    before = table(out / "curves.tsv")
    with pytest.raises(petseg.PetsegError, match="also holds sub-b, made with other settings"):
        statuses(tmp_path / "day2", out, segments=5)
    clash, new = petseg.batch(tmp_path / "day2", out, report=False)
    assert (clash.status, "another scan's result" in clash.messages[0], new.status) == ("failed", True, "done")
    assert table(out / "curves.tsv")[: len(before)] == before
    assert [row["status"] for row in table(out / "status.tsv")] == ["done"] * 3
    assert statuses(tmp_path / "day2", out, force=True, participants="a", report=False) == ["done"]
    assert table(out / "curves.tsv")[0] != before[0]


def test_the_table_of_organs_has_each_ones_suv_over_the_window(here, cli, write, nifti, rats, tmp_path):
    rat, out = rats[0], tmp_path / "out"
    sidecar = write("a.nii", rat).with_suffix(".json")
    decay = {"InjectionStart": 0, "ImageDecayCorrected": True, "ImageDecayCorrectionTime": 0}
    sidecar.write_text(json.dumps(json.loads(sidecar.read_text()) | decay))
    liver = rat.truth.labels == rat.truth.find("liver")
    nifti("ct.nii", liver.astype(np.uint8), rat.scan.grid.affine).with_suffix(".tsv").write_text("index,name\n1,liver")
    frames, timing = np.array(list(rat.scan.frames())), rat.scan.timing
    kg, mbq = (rat.truth.labels > 0).sum() * 27e-6, 1.2 * frames.sum(axis=(1, 2, 3)).max() * 27e-9
    (tmp_path / "rats.csv").write_text(f"scan,anatomy,weight_kg,dose_MBq,group\na.nii,ct.nii,{kg},{mbq},sham\n")
    window = f"{timing.start[3] / 60:.2f}-{timing.end[4] / 60:.2f}"
    for options in (["--suv", "--minutes", window], []):
        assert cli("batch", tmp_path / "rats.csv", "-o", out, "--no-report", *options).status == 0
        (row,) = (row for row in table(out / "organs.tsv") if row["organ"] == "liver")
        mean = np.average(frames[3:, liver].mean(axis=1), weights=timing.duration[3:])
        assert float(row["suv"]) == pytest.approx(mean * kg / mbq / 1000, rel=1e-4)
        assert (row["group"], float(row["volume_ml"])) == ("sham", pytest.approx(liver.sum() * 0.027))
    assert petseg.export(out, "tac", tmp_path / "pmod")[-1].name == "sub-a_seg-lma_tacs.tac"


def test_the_table_has_each_organs_ki_or_the_reason_why_not(here, write, rats, tmp_path):
    rat, out = rats[0], tmp_path / "out"
    write("scans/a.nii", rat)
    petseg.io.write_labels(tmp_path / "ct.nii", rat.truth.labels, rat.scan.grid)
    (tmp_path / "ct.tsv").write_text("index,name\n" + "".join(f"{n},{name}\n" for n, name in rat.truth.names.items()))
    (tmp_path / "a_blood.tsv").write_text("time\twhole_blood_radioactivity\n0\t5000\n1800\t5000\n4000\t5000\n")
    units = {"time": {"Units": "s"}, "whole_blood_radioactivity": {"Units": "Bq/mL"}}
    (tmp_path / "a_blood.json").write_text(json.dumps(units))
    options = {"anatomy": tmp_path / "ct.nii", "report": False}

    assert petseg.batch(tmp_path / "scans", tmp_path, model="srtm", reference="pons", **options)[0].status == "done"
    row = next(row for row in table(tmp_path / "organs.tsv") if row["organ"] == "liver")
    assert (row["quality"], float(row["activity"]) > 0, "pons" in row["note"]) == ("no fit", True, True)

    (done,) = petseg.batch(
        tmp_path / "scans", out, model="patlak", t_star=1, blood=tmp_path / "{scan}_blood.tsv", **options
    )
    row = next(row for row in table(out / "organs.tsv") if row["organ"] == "brain")
    assert float(row["Ki"]) == pytest.approx(petseg.load(done.labels).fits["patlak"]["brain"]["Ki"], rel=1e-5)


def test_a_result_of_an_earlier_version_stays_until_forced(here, dataset, tmp_path):
    out, options = tmp_path / "out", {"participants": "02", "report": False}
    statuses(dataset, out, **options)
    (state,) = out.glob(".petseg/*_state.json")
    known = json.loads(state.read_text())
    state.write_text(json.dumps(known | {"Input": {key: known["Input"][key] for key in ("Stamp", "Content")}}))
    assert statuses(dataset, out, **options) == ["kept"]
    assert (table(out / "status.tsv")[2]["status"], len(table(out / "curves.tsv"))) == ("outdated", 30)
    assert statuses(dataset, out, force=True, **options) == ["done"]


def test_lesions_are_added_to_a_finished_batch_and_gathered(here, dataset, tmp_path):
    out = tmp_path / "out"
    (done,) = petseg.batch(dataset, out, segments=6, organs=False, participants="02", report=False)
    written = done.labels.stat().st_mtime_ns
    assert statuses(dataset, out, participants="02", report=False, lesions=True, lesion_threshold="41%") == ["done"]
    assert statuses(dataset, out, participants="02", report=False) == ["skipped"]
    assert done.labels.stat().st_mtime_ns == written
    found = petseg.load(next(out.rglob("*_seg-lesions_dseg.nii.gz")))
    assert found.segmentation.settings["threshold"] == "41%"
    assert [row["name"] for row in table(out / "lesions.tsv")] == list(found.curves)


def test_two_tracers_get_files_that_petfit_tells_apart_and_the_bids_validator_accepts(here, write, rats, tmp_path):
    for tracer, rat in zip(("FDG", "water"), rats, strict=False):
        write(f"bids/sub-01/pet/sub-01_trc-{tracer}_pet.nii", rat)
    first, second = petseg.batch(
        tmp_path / "bids", out := tmp_path / "out", segments=6, organs=False, fwhm=6, pvc="rbv"
    )
    assert ("_seg-lmaFDG_" in first.labels.name, "_seg-lmawater_" in second.labels.name) == (True, True)
    petseg.load(first.labels).rename({1: "myocardium", 2: "blood_pool"}).save(first.labels.parent, force=True)
    petseg.export(out, "dft")
    if not (validator := shutil.which("bids-validator-deno", path=sysconfig.get_path("scripts"))):
        pytest.skip("The BIDS validator is absent: pip install bids-validator-deno")
    report = json.loads(subprocess.run([validator, out, "--json"], capture_output=True, check=True).stdout)
    assert [issue for issue in report["issues"]["issues"] if issue["severity"] == "error"] == []
