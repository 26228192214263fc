import json
import shutil
from typing import NamedTuple

import numpy as np
import pytest

import petseg
from petseg._base.errors import on_command_line
from petseg.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def option_wording():
    """Tests match errors as they are written, with options. test_errors.py covers their wording in Python."""
    with on_command_line():
        yield


@pytest.fixture
def cli(capsys):
    """Run a command in this process: `cli("segment", path, "-o", folder).status`."""
    return lambda *arguments: Run(main([str(argument) for argument in arguments]), *capsys.readouterr())


@pytest.fixture(scope="session")
def phantom():
    """A small simulated scan with its truth."""
    return petseg.phantom.make((32, 24, 64), frames=10, voxel_mm=2)


@pytest.fixture(scope="session")
def phantom_data(phantom):
    """The phantom's frames as a read-only array of shape (x, y, z, frames)."""
    data = np.stack(list(phantom.scan.frames()), axis=-1)
    data.flags.writeable = False
    return data


@pytest.fixture
def nifti(tmp_path):
    """Write an array with nibabel, and a sidecar if `timing` is given: `nifti("a_pet.nii", data, affine, timing)`."""
    import nibabel

    def write(name, data, affine=None, timing=None):
        path = tmp_path / name
        nibabel.save(nibabel.Nifti1Image(np.asarray(data), np.eye(4) if affine is None else affine), path)
        if timing is not None:
            sidecar = {"FrameTimesStart": list(timing.start), "FrameDuration": list(timing.duration), "Units": "Bq/mL"}
            path.with_name(path.name.partition(".")[0] + ".json").write_text(json.dumps(sidecar))
        return path

    return write


@pytest.fixture
def phantom_file(nifti, phantom, phantom_data):
    """The phantom as `rat_pet.nii` with its sidecar."""
    return nifti("rat_pet.nii", phantom_data, phantom.scan.grid.affine, phantom.scan.timing)


@pytest.fixture(scope="session")
def browser():
    """Headless Chromium, through Selenium."""
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("Chromium is absent. On Debian: apt-get install chromium chromium-driver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = binary
    # Chromium refuses to start as root, as in a container, with its sandbox on.
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-background-networking", "window-size=1400,1000"):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium
