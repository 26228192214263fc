"""The filters and clusterers under threads, instruction sets, Ctrl-C and fork."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import petseg
from petseg import _core, cluster, filters
from petseg._base import runtime

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


def everything():
    """Each kernel's result, on enough data for many tasks."""
    rng = np.random.default_rng(0)
    volume = rng.normal(size=(19, 18, 70)).astype(np.float32)
    X = rng.normal(size=(30000, 3)) + rng.normal(0, 9, (6, 3)).repeat(5000, axis=0)
    return {
        "gaussian": filters.gaussian(volume, 1.2),
        "network": filters.median(volume, 3),
        "bisection": filters.median(volume, (3, 5, 1)),
        "nonlocal": filters.nonlocal_means(volume, 3, 1),
        "kmeans": cluster.KMeans(7, max_iter=4).fit(X).cluster_centers_,
        "random": cluster.KMeans(6, init="random", max_iter=0).fit(X).cluster_centers_,
        "minibatch": cluster.MiniBatchKMeans(6, max_iter=1).fit(X).cluster_centers_,
        "fuzzy": cluster.FuzzyCMeans(6, m=1.7, max_iter=3).fit(X).cluster_centers_,
        "mixture": cluster.GaussianMixture(6, max_iter=3).fit(X).covariances_,
    }


@pytest.mark.parametrize("count", [1, 3, 8])
def test_the_same_bits_at_any_thread_count(count):
    with petseg.threads(count):
        results = everything()
    np.testing.assert_equal(results, everything())


@pytest.mark.parametrize("level", ["baseline", "avx2"])
def test_every_instruction_set_gives_the_same_results(level, tmp_path):
    if level == "avx2" and _core.simd_level() not in ("avx2", "avx512"):
        pytest.skip("this CPU has no AVX2")
    subprocess.run(
        [sys.executable, __file__, tmp_path / "out.npz"], env=os.environ | {"PETSEG_SIMD": level}, check=True
    )
    with np.load(tmp_path / "out.npz") as theirs:
        assert theirs["level"] == level or (level == "baseline" and theirs["level"] != "avx512")
        for name, result in everything().items():
            np.testing.assert_allclose(theirs[name], result, atol=1e-3, err_msg=name)


@posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_work_after_its_parent_has():
    expected = everything()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_equal(pool.apply_async(everything).get(60), expected)


LONG_JOBS = {
    "median": lambda X: filters.median(X.reshape(200, 200, -1), 25),
    "nonlocal": lambda X: filters.nonlocal_means(X.reshape(200, 200, -1), 5, 12, 1),
    "seeding": lambda X: cluster.KMeans(50000).fit(X),
    "kmeans": lambda X: cluster.KMeans(20000, init=X[:20000], n_init=99).fit(X),
    "minibatch": lambda X: cluster.MiniBatchKMeans(9, max_iter=10**6, max_no_improvement=None).fit(X),
    "fuzzy": lambda X: cluster.FuzzyCMeans(2000, init=X[:2000], tol=0).fit(X),
    "mixture": lambda X: cluster.GaussianMixture(200, means_init=X[:200], max_iter=10**6, tol=0).fit(X),
}


@posix
@pytest.mark.parametrize("job", LONG_JOBS)
def test_ctrl_c_stops_a_long_job_within_a_second(job):
    X = np.random.default_rng(0).standard_normal((100_000, 12), np.float32)
    sent = []

    def interrupt():
        sent.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    # A shell starts its background jobs with SIGINT ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.25, interrupt)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            LONG_JOBS[job](X)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert time.monotonic() - sent[0] < 1


if __name__ == "__main__":
    np.savez(sys.argv[1], level=_core.simd_level(), **everything())


@pytest.mark.parametrize("count", [1, 3])
def test_work_done_meanwhile_keeps_the_thread_count_and_needs_a_second_thread(count):
    with petseg.threads(count), runtime.meanwhile(lambda: (runtime.thread_count(), threading.get_ident())) as result:
        threads, thread = result()
    assert (threads, thread == threading.get_ident()) == (count, count == 1)


def test_work_done_meanwhile_stops_when_the_block_fails():
    started, errors = threading.Event(), []

    def endless():
        started.set()
        try:
            cluster.GaussianMixture(3, max_iter=10**9, tol=0).fit(np.random.default_rng(0).normal(size=(900, 2)))
        except petseg.PetsegError as error:
            errors.append(str(error))

    def interrupted():
        with petseg.threads(2), runtime.meanwhile(endless):
            started.wait()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert errors == ["The work was abandoned."]
