"""The core's loops for finding organs, against SciPy and plain NumPy."""

import numpy as np
import pytest
from scipy import ndimage

from petseg import _core

RNG = np.random.default_rng(0)
ZEROS = [0.0] * 16
LANDMARKS = [10.0, 30.0, 40.0, 60.0, 80.0]


def test_resampling_averages_blocks_and_interpolates():
    volumes = RNG.random((2, 6, 8, 20), np.float32)
    halved = _core.organs_resample(volumes, [(0.5, 2, n // 2) for n in volumes.shape[1:]])
    np.testing.assert_allclose(halved, volumes.reshape(2, 3, 2, 4, 2, 10, 2).mean(axis=(2, 4, 6)), 1e-5)
    finer = _core.organs_resample(volumes, [(-1, 0.7, 13)] * 3)
    expected = ndimage.map_coordinates(volumes[1], np.indices((13, 13, 13)) * 0.7 - 1, order=1, mode="nearest")
    np.testing.assert_allclose(finer[1], expected, 1e-4)


def test_resampling_a_subject_leaves_out_the_others():
    subjects = RNG.integers(3, size=(5, 7, 19)).astype(np.uint8)
    volumes = RNG.random((3, *subjects.shape), np.float32)
    counts = np.count_nonzero(subjects, axis=2).ravel()
    axes = [(0.3, 1.5, 3), (1, 1, 5), (4.2, 2.5, 5)]
    found = _core.organs_resample_body(subjects, volumes[:, subjects > 0], np.uint64(counts.cumsum() - counts), 2, axes)
    own = np.concatenate([volumes, np.ones_like(volumes[:1])]) * (subjects == 2)
    np.testing.assert_allclose(found, _core.organs_resample(own, axes), 1e-5)


def test_a_placement_turns_scales_shifts_and_bends():
    points = RNG.uniform(-60, 60, (50, 3)).astype(np.float32)
    shift, scale, roll, links = np.array([1, 2, 40]), np.array([0.1, -0.2, 0.05]), 0.4, RNG.normal(0, 5, (4, 3))
    turn = np.array([[np.cos(roll), -np.sin(roll), 0], [np.sin(roll), np.cos(roll), 0], [0, 0, 1]])
    straight = points @ turn.T * np.exp(scale) * (-1, 1, -1) + shift
    bends = np.r_[links[:1], np.zeros((1, 3)), links[1:].cumsum(axis=0)]
    expected = straight + np.transpose([np.interp(straight[:, 2], LANDMARKS, bend) for bend in bends.T])
    found = _core.organs_place(points, LANDMARKS, [*shift, *scale, roll, -1, -1, *links.ravel()])
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_atlas_is_blurred_normalised_and_interpolated():
    shares = RNG.random((16, 6, 7, 8), np.float32)
    floor, leak = RNG.random((2, 16))
    points = RNG.uniform(-4, 18, (40, 3)).astype(np.float32)
    shift = np.full((2, 2, 2, 3), 1.5, np.float32)
    places, priors = _core.Atlas(shares, 4, [5.0] * 16, floor.tolist(), leak.tolist()).priors(points, shift, 30)
    blurred = ndimage.gaussian_filter(shares, (0, 1.25, 1.25, 1.25), mode="nearest")
    expected = blurred + floor[:, None, None, None] + leak[:, None, None, None] * blurred[0]
    sampled = [
        ndimage.map_coordinates(one, places.T / 4, order=1, mode="nearest") for one in expected / expected.sum(0)
    ]
    np.testing.assert_allclose(places, points + 1.5, atol=1e-5)
    np.testing.assert_allclose(priors, np.transpose(sampled), 1e-3)


@pytest.fixture(scope="module")
def ball():
    """An atlas of a ball, and the points and codes of a scan in which it lies (-6, 4, -5) mm from there."""
    places = np.moveaxis(np.indices((24, 24, 24)), 0, -1) * 4.0
    shares = np.zeros((16, 24, 24, 24), np.float32)
    shares[1] = np.linalg.norm(places - 46, axis=-1) < 22
    shares[0] = 1 - shares[1]
    points = np.random.default_rng(1).uniform(0, 92, (40_000, 3)).astype(np.float32)
    codes = (np.linalg.norm(points - 46 + (6, -4, 5), axis=1) < 22).astype(np.uint8)
    return _core.Atlas(shares, 4, [4.0] * 16, [0.001, 0.001, *ZEROS[2:]], ZEROS), points, codes


def test_the_search_finds_a_shift(ball):
    atlas, points, codes = ball
    sample = points[np.argsort(codes)], np.bincount(codes).tolist(), np.ones((2, 16), np.float32)
    start = np.zeros((1, 21), np.float32)
    start[0, 7:9] = 1
    moves = np.concatenate([step * np.eye(3, 21, dtype=np.float32) for step in (4, 4)])
    found, scores = atlas.climb(sample, LANDMARKS, [[0.0] * 21] * 2, start, moves)
    np.testing.assert_allclose(found[0, :3], (6, -4, 5), atol=2.1)
    entropy = -sum(share * np.log(share) for share in np.bincount(codes) / len(codes))
    assert 0.5 * entropy < scores[0] < entropy


def test_the_warp_finds_a_shift_and_counts_the_codes(ball):
    atlas, points, codes = ball
    likelihoods = np.eye(2, 16, dtype=np.float32) + 0.02
    warp = np.zeros((5, 5, 5, 3), np.float32)
    for done in range(20):
        _, priors = atlas.priors(points, warp, 24)
        moved, counts = atlas.deform((points, codes, 92**3 / len(points)), likelihoods, warp, 24, 20)
        warp = warp + (moved.reshape(warp.shape) - warp) / max(done - 1, 1)
    np.testing.assert_allclose(warp[2, 2, 2], (6, -4, 5), atol=0.7)
    joint = priors * likelihoods[codes]
    posteriors = joint / joint.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(counts, [posteriors[codes == code].sum(axis=0) for code in (0, 1)], 1e-3)


def test_votes_are_the_log_likelihood_ratio_at_a_step():
    inside = np.broadcast_to(np.arange(20) < 10, (6, 7, 20))
    values = np.where(inside, [[[[5]]], [[[1]]]], [[[[1]]], [[[2]]]]).astype(np.float32)
    votes = _core.organs_votes(values, inside.astype(np.float32), [6.0] * 3, ([7, 1], 0.5), ([0.1, 0.2], 0.15, 0.3))
    hot, cold, noise = np.array([6, 1]), np.array([1, 2]), np.array([0.1, 0.2])
    level = (hot + cold) / 2 + 0.3
    variance = (0.15 * level) ** 2 + noise * level
    curves = np.moveaxis(values, 0, -1)
    np.testing.assert_allclose(votes, (((curves - cold) ** 2 - (curves - hot) ** 2) / (2 * variance)).mean(-1), 1e-3)
