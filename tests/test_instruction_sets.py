"""The whole pipeline gives the same answer under each instruction set, and the same bits on any number of threads."""

import os
import subprocess
import sys

import numpy as np
import pytest

import petseg
from petseg import _core


def pipeline(threads=None):
    scan = petseg.phantom.rodent(voxel_mm=2).scan
    result = petseg.segment(scan, fwhm=3, model="2tcm-irreversible", maps=True, report=False, threads=threads)
    organs = result.correction.curves.of_organs()
    fits = result.fits["2tcm-irreversible"]
    return {
        "labels": result.labels,
        "liver": organs["liver"],
        "brain": organs["brain"],
        "Ki": np.array(fits["brain"]["Ki"]),
        "map": np.nan_to_num(fits.maps["Ki"]),
    }


@pytest.fixture(scope="module")
def expected():
    return pipeline()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_threads_change_no_bit(expected):
    np.testing.assert_equal(pipeline(threads=3), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("level", ["baseline", "avx2"])
def test_instruction_sets_differ_by_rounding_alone(level, expected, tmp_path):
    if level == "avx2" and _core.simd_level() not in ("avx2", "avx512"):
        pytest.skip("this CPU has no AVX2")
    environment = os.environ | {"PETSEG_SIMD": level}
    subprocess.run([sys.executable, __file__, tmp_path / "out.npz"], env=environment, check=True)
    with np.load(tmp_path / "out.npz") as found:
        # Rounding may tip a voxel at a border, and with it the order in which the unnamed regions merge.
        in_organ = (expected["labels"] > 0) & (expected["labels"] <= 25)
        assert (found["labels"] == expected["labels"])[in_organ].mean() > 0.98
        for name in ("liver", "brain", "Ki"):
            np.testing.assert_allclose(found[name], expected[name], rtol=0.03, atol=0.01 * expected[name].max())
        brain = expected["labels"] == 1
        assert np.median(found["map"][brain]) == pytest.approx(np.median(expected["map"][brain]), rel=0.02)


if __name__ == "__main__":
    np.savez(sys.argv[1], **pipeline())
