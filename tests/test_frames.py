import numpy as np
import pytest

import petseg
from petseg.prepare import frames
from petseg.prepare.frames import Window

TIMING = petseg.Timing.parse("2x60,2x240,2x600")


def scan(data, **metadata):
    made = petseg.Scan.from_array(data, timing=TIMING)
    made.metadata.update(metadata)
    return made


@pytest.fixture
def data():
    return np.random.default_rng(0).random((4, 3, 2, 6), np.float32)


def test_mean_of_a_window_weighs_frames_by_their_duration(data):
    static = frames.mean(frames.within(scan(data), Window.parse("6-30")))
    (image,) = static.frames()
    np.testing.assert_allclose(image, np.average(data[..., 3:], axis=3, weights=[240, 600, 600]), rtol=1e-6)
    assert (static.timing.start.tolist(), static.timing.end.tolist()) == ([360], [1800])


def test_mean_leaves_out_what_was_not_measured(data):
    data[0, ..., 4] = data[1] = np.nan
    (image,) = frames.mean(scan(data)).frames()
    expected = np.ma.average(np.ma.masked_invalid(data), axis=3, weights=TIMING.duration).filled(np.nan)
    np.testing.assert_allclose(image, expected, rtol=1e-5)


def test_window_counts_from_the_injection(data):
    late = frames.within(scan(data, InjectionStart=-1800), Window(40, 60))
    assert late.timing.start.tolist() == [600, 1200]


@pytest.mark.parametrize("given", ["40-60", " 40 - 60 min", "40,60", (40, 60.0)])
def test_window_is_read_as_people_write_it(given):
    assert Window.parse(given) == Window(40, 60)


@pytest.mark.parametrize(
    ("window", "message"),
    [("20-60", "runs from 0 to 30 min"), ("11-12", "Widen"), ("9-3", "like 40-60"), ("9", "like")],
)
def test_window_that_the_scan_cannot_give_is_refused(data, window, message):
    with pytest.raises(petseg.PetsegError, match=message):
        frames.within(scan(data), Window.parse(window))
