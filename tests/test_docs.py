"""The manual's examples run, and its reference is current. docs/architecture.md gives the rules."""

import json
import re
import runpy
import shlex
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pytest

import petseg
from petseg.cli import application

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

# The files that examples may name. Every scan is the demo's rat on a coarse grid, with its weight and dose.
SCANS = ["rat_pet.nii.gz", "human_pet.nii.gz", "water_pet.nii.gz", "a_pet.nii", "b_pet.nii", "c_pet.nii"]
SCANS += ["rats/sub-01/pet/sub-01_pet.nii.gz"]
FRAMES = "4x10,1x20,2x120,1x300,5x600"
ORGANS = ["organs.nii.gz", "rat_organs.nii.gz", "atlas.nii.gz", "total.nii.gz"]
CLASSES = ["a_dseg.nii", "b_dseg.nii"]
MASKS = ["mask.nii.gz", "a_brain.nii", "b_brain.nii", "c_brain.nii"]
TEXTS = {
    "names.tsv": "index\tname\n1\tfirst\n2\tsecond\n",
    "scans.tsv": "scan\ttruth\nrat_pet.nii.gz\torgans.nii.gz\n",
    "rats/dataset_description.json": '{"Name": "rats", "BIDSVersion": "1.10.0"}',
    "rats/participants.tsv": "participant_id\tgroup\nsub-01\tcontrol\n",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rat = tmp_path_factory.mktemp("manual"), petseg.phantom.rodent(FRAMES, voxel_mm=2)
    for name in SCANS:
        petseg.convert(rat.scan, folder / name)
    truth, numbers = rat.truth, {name: label for label, name in rat.truth.names.items()}
    classes = sum(n * (truth.labels == numbers[name]) for n, name in enumerate(("brain", "muscle", "blood_pool"), 1))
    kinds = [(ORGANS, truth.labels, truth.names), (CLASSES, classes, {1: "grey", 2: "white", 3: "blood"})]
    for names, labels, table in [*kinds, (MASKS, truth.labels > 0, {1: "mask"})]:
        rows = "".join(f"{index}\t{region}\n" for index, region in table.items())
        for name in names:
            petseg.io.write_labels(folder / name, labels.astype(np.uint32), truth.grid)
            (folder / f"{name.partition('.')[0]}.tsv").write_text(f"index\tname\n{rows}")
    for name, text in (TEXTS | {"rat_blood.tsv": blood_table()}).items():
        (folder / name).write_text(text)
    (folder / "rat_blood.json").write_text(
        json.dumps({"time": {"Units": "s"}, "whole_blood_radioactivity": {"Units": "Bq/mL"}})
    )
    return folder


def blood_table():
    """The rat's true arterial blood."""
    curves = petseg.phantom.rodent("30x2,12x20,34x100", voxel_mm=2).curves
    rows = "".join(f"{time}\t{value:.1f}\n" for time, value in zip(curves.timing.middle, curves["aorta"], strict=True))
    return f"time\twhole_blood_radioactivity\n{rows}"


def title(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    """Each fenced block's language and text."""
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, textwrap.dedent(text)) for language, text in found]


def commands(text):
    """The arguments of each petseg command, with patterns expanded when their turn comes."""
    for line in re.findall(r"^(?:\S*/)?petseg (.*)", text.replace("\\\n", " "), re.MULTILINE):
        words = shlex.split(line, comments=True)
        yield [str(one) for word in words for one in ("*" in word and sorted(Path().glob(word))) or [word]]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=title)
def test_examples_run(page, files, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    variables = {"petseg": petseg}
    for language, text in blocks(page):
        runs = not re.search("^# Needs ", text, re.MULTILINE)
        if language == "python":
            code = compile(text, page.name, "exec")
            if runs:
                exec(code, variables)
        elif language in ("", "sh", "bash"):
            for arguments in commands(text):
                if runs:
                    run = cli(*arguments)
                    assert run.status == 0, f"petseg {shlex.join(arguments)}\n{run.err}"
                else:
                    application().parse_args(arguments, exit_on_error=False)


def test_the_reference_is_current():
    writer = runpy.run_path(ROOT / "docs" / "make_reference.py")
    assert writer["PAGE"].read_text("utf-8") == writer["page"](), "Run `make reference`."


@pytest.mark.parametrize("page", PAGES, ids=title)
def test_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8"))
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]
    assert [path for path, _ in targets if not path.exists()] == []
    assert [(path.name, anchor) for path, anchor in targets if anchor and anchor not in anchors(path)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_index_leads_to_every_page():
    index = ROOT / "docs" / "index.md"
    linked = {index.parent / path for path in re.findall(r"\]\(([\w./-]+)\)", index.read_text("utf-8"))}
    assert set(PAGES[1:]) - linked == {index}
