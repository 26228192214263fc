import csv
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import petseg
from petseg import PetsegError, features, methods
from petseg.metrics import Score
from petseg.qc.comparison import Cell, Comparison, plateau
from petseg.studies.compare.files import read_cases


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.fixture
def case(phantom):
    return phantom.scan, phantom.truth


@pytest.fixture
def calls(monkeypatch):
    """Count the calls of a function: `made = calls(module, "name")`."""

    def count(module, name):
        made, function = [], getattr(module, name)
        monkeypatch.setattr(module, name, lambda *arguments: made.append(1) or function(*arguments))
        return made

    return count


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("petseg.report.comparison.figures", lambda _: {})


def test_a_cell_scores_what_a_single_run_does_and_stages_are_shared(case, calls):
    passes, reductions = calls(features, "gather"), calls(features, "pca")
    grid = {"denoise": ["none", "median"], "scale": ["zscore", "logistic"], "reduce": "pca", "segments": [4, 6]}
    found = petseg.compare([case], method=["kmeans", "minibatch"], **grid)
    assert (len(passes), len(reductions)) == (2, 4)
    for denoise, scale in [("none", "logistic"), ("median", "zscore")]:
        cell = {"method": "minibatch", "denoise": denoise, "scale": scale, "reduce": "pca", "segments": 6}
        expected = [score.dice for score in petseg.evaluate(petseg.segment(case[0], **cell), case[1])]
        assert [row["dice"] for row in found.scores() if cell.items() <= row.items()] == expected


def test_a_method_runs_once_for_settings_it_has_no_use_for(case, calls):
    runs = calls(methods, "run")
    found = petseg.compare([case], method=["lma", "minibatch"], denoise=["none", "median"], segments=5)
    assert len(runs) == 3
    assert {(row["method"], row["denoise"]) for row in found.medians()} == {
        ("lma", None),
        ("minibatch", "none"),
        ("minibatch", "median"),
    }
    assert list(found.means("denoise")) == ["minibatch"]


def test_a_failing_cell_stops_no_other(case, tmp_path, no_figures):
    def broken(frame):
        raise MemoryError("too large")

    with pytest.warns(UserWarning, match="1 runs failed"):
        petseg.compare([case], tmp_path, method="minibatch", denoise=[broken, "none"], segments=3)
    outcomes = {(row["denoise"], row["error"], row["found"]) for row in rows(tmp_path / "compare_scores.tsv")}
    assert outcomes == {("broken", "MemoryError: too large", "n/a"), ("none", "n/a", "3")}
    with pytest.raises(PetsegError, match="Every run failed"):
        petseg.compare([case], tmp_path, method="minibatch", denoise=broken)


def test_a_scan_that_cannot_be_read_stops_no_other_and_its_path_is_not_written(case, tmp_path, no_figures):
    def read():
        raise PetsegError("/data/Doe_Jane/7.dcm is cut short.")

    with pytest.warns(UserWarning, match=r"Doe_Jane|1 runs failed"):
        petseg.compare([(replace(case[0], read=read), case[1]), case], tmp_path, method="minibatch", segments=3)
    table = tmp_path / "compare_scores.tsv"
    assert {(row["scan"], row["found"]) for row in rows(table)} == {("phantom", "n/a"), ("phantom-2", "3")}
    assert "Doe" not in table.read_text()


def test_it_resumes_unless_the_scan_the_truth_or_a_file_changed(phantom, phantom_data, tmp_path, calls, no_figures):
    runs, truth = calls(methods, "run"), phantom.truth.labels

    def new_runs(data=phantom_data, truth=truth, segments=(3, 4), **options):
        runs.clear()
        petseg.compare([(data, truth)], tmp_path, method="minibatch", segments=segments, **options)
        return len(runs)

    assert (new_runs(segments=3), new_runs()) == (1, 1)
    before = (tmp_path / "compare_scores.tsv").read_bytes()
    assert new_runs() == 0 and (tmp_path / "compare_scores.tsv").read_bytes() == before
    next((tmp_path / "compare_cells").iterdir()).write_text("{")
    assert new_runs() == 1
    assert new_runs(force=True) == new_runs(phantom_data[..., ::-1]) == new_runs(truth=truth[::-1]) == 2


def test_statistics_against_numpy_and_scipy():
    scores = np.random.default_rng(0).random((7, 2, 3, 2))  # scans, methods, counts, organs
    factors = {"method": ["a", "b"], "segments": [10, 20, 30]}
    settings = {(m, n): {"method": "ab"[m], "segments": 10 * n + 10} for m, n in np.ndindex(2, 3)}
    cells = {
        place: Cell(tuple(Score(organ, "union", j, 0, 0, 0, ()) for organ, j in zip("xy", scores[place], strict=True)))
        for place in np.ndindex(7, 2, 3)
    }
    found = Comparison(list("1234567"), factors, settings, cells)

    def row(table, **wanted):
        (match,) = (row for row in table if wanted.items() <= row.items())
        return match

    median = row(found.medians(), method="b", segments=20, organ="y")
    assert median["jaccard_median"] == np.median(scores[:, 1, 1, 1])
    assert median["jaccard_sd"] == pytest.approx(np.std(scores[:, 1, 1, 1], ddof=1))
    tests = [test for test in found.wilcoxon() if test["measure"] == "jaccard"]
    by_method = scores.mean(axis=2)
    overall = row(tests, factor="method", organ="all")
    assert overall["pairs"] == 14
    assert overall["p"] == pytest.approx(stats.wilcoxon(by_method[:, 0].ravel(), by_method[:, 1].ravel()).pvalue)
    one = row(tests, method="b", first=10, second=30, organ="x")
    assert one["p"] == pytest.approx(stats.wilcoxon(scores[:, 1, 0, 0], scores[:, 1, 2, 0]).pvalue)
    curve = scores[:, 0, :, 1].mean(axis=0)
    expected = next(n for i, n in enumerate([10, 20, 30]) if curve[i:].max() - curve[i] <= 0.05)
    assert row(found.plateaus(), method="a", organ="y")["segments"] == expected


def test_a_plateau_looks_past_a_dip_and_a_failed_run():
    assert plateau(np.array([0.3, 0.2, 0.5, np.nan, 0.56, 0.6])) == 4


def test_the_command_with_a_table_of_scans(cli, phantom, phantom_file, nifti, tmp_path):
    nifti("organs.nii", (phantom.truth.labels == 3).astype(np.uint8), phantom.scan.grid.affine)
    (tmp_path / "organs.tsv").write_text("index\tname\n1\t$\\broken{$\n")
    (tmp_path / "scans.csv").write_text("\ufeffScan;Truth;Group\r\n" + "rat_pet.nii;organs.nii;FDG\r\n" * 2)
    grid = ["--method", "minibatch", "--segments", "6,3"]
    assert cli("compare", tmp_path / "scans.csv", "-o", tmp_path / "out", *grid).status == 0
    tables = ["medians.tsv", "plateaus.tsv", "scores.tsv", "wilcoxon.tsv"]
    figures = ["curves.png", "heatmap-method.png", "heatmap-segments.png"]
    assert {file.name for file in (tmp_path / "out").glob("*_*.*")} == {f"compare_{n}" for n in tables + figures}
    scores = rows(tmp_path / "out" / "compare_scores.tsv")
    assert {(row["scan"], row["organ"]) for row in scores} == {(n, "FDG $\\broken{$") for n in ("rat", "rat-2")}
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in (tmp_path / "out").rglob("*.*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "gmm,kmeens"], "no --method 'kmeens'"),
        (["--segments", "5,x"], "whole numbers"),
        (["--method", "lma", "--denoise", "tv"], "--denoise does nothing"),
        (["third.nii"], "followed by its reference"),
    ],
)
def test_a_wrong_grid_is_refused_before_the_work(cli, tmp_path, options, message):
    run = cli("compare", "a.nii", "b.nii", *options, "-o", tmp_path / "out")
    assert run.status == 2 and message in run.err and not (tmp_path / "out").exists()


def test_tables_of_another_origin_are_not_overwritten(case, tmp_path):
    (tmp_path / "compare_scores.tsv").write_text("mine")
    with pytest.raises(PetsegError, match="--force"):
        petseg.compare([case], tmp_path)


def test_a_file_of_frame_times_counts_from_the_table(tmp_path):
    (tmp_path / "times.tsv").write_text("frame_start\tframe_end\n0\t10\n")
    (tmp_path / "cases.csv").write_text("scan,truth,frames\na.nii,b.nii,times.tsv\nc.nii,d.nii,3x10\n")
    assert [case["frames"] for case in read_cases(tmp_path / "cases.csv")] == [str(tmp_path / "times.tsv"), "3x10"]


@pytest.mark.parametrize("setting", [{"fwhm": [2, 3]}, {"classes": "doe_john/classes.tsv"}])
def test_what_cannot_be_compared_is_refused(case, setting):
    with pytest.raises(PetsegError, match="to compare"):
        petseg.compare([case], **setting)
