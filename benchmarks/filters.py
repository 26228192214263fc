"""The filters beside their peers, on a simulated frame: python benchmarks/filters.py [gaussian] [median] [nlm]"""

import sys

import cv2
import numpy as np
import SimpleITK as sitk
from harness import seconds, table
from skimage.restoration import denoise_nl_means

import petseg
from petseg import _core, filters


def frame(shape, seed):
    """One noisy frame, C-ordered (z, y, x) as the peers like it."""
    return next(petseg.phantom.make(shape, frames=1, noise=1, seed=seed).scan.frames()).T


def gaussian(shape=(220, 220, 354), seed=0):
    volume = frame(shape, seed)
    taps, one = cv2.getGaussianKernel(9, 1, cv2.CV_32F), np.ones(1, np.float32)

    def opencv(across_rows):
        planes = np.empty_like(volume)
        for plane, out in zip(volume, planes, strict=True):
            cv2.sepFilter2D(plane, -1, taps, taps, out, borderType=cv2.BORDER_REFLECT)
        if not across_rows:
            return cv2.sepFilter2D(planes.reshape(len(volume), -1), -1, one, taps, borderType=cv2.BORDER_REFLECT)
        for y in range(volume.shape[1]):
            cv2.sepFilter2D(planes[:, y], -1, one, taps, planes[:, y], borderType=cv2.BORDER_REFLECT)
        return planes

    for across_rows in True, False:
        np.testing.assert_allclose(opencv(across_rows).ravel(), filters.gaussian(volume, 1).ravel(), 1e-4, 0.1)
    peer = min(seconds(lambda: opencv(True), 7), seconds(lambda: opencv(False), 7))
    ours = seconds(lambda: filters.gaussian(volume, 1), 7)
    return f"Gaussian, sigma 1, {volume.size:,} voxels", "OpenCV", peer, ours


def median(shape=(220, 220, 354), seed=0):
    volume = frame(shape, seed)
    image = sitk.GetImageFromArray(volume)
    peer = seconds(lambda: sitk.Median(image, [1, 1, 1]), 1)
    return f"Median 3x3x3, {volume.size:,} voxels", "SimpleITK", peer, seconds(lambda: filters.median(volume, 3))


def nlm(shape=(128, 128, 159), seed=0):
    volume = frame(shape, seed)
    h = float(volume.std()) / 4
    peer = seconds(lambda: denoise_nl_means(volume, 3, 3, h, fast_mode=True, preserve_range=True), 1)
    ours = seconds(lambda: filters.nonlocal_means(volume, 3, 3, h))
    return f"Non-local means, patch 3, distance 3, {volume.size:,} voxels", "scikit-image", peer, ours


if __name__ == "__main__":
    print(f"SIMD level: {_core.simd_level()}\n")
    results = (run() for run in (gaussian, median, nlm) if run.__name__ in sys.argv or len(sys.argv) == 1)
    table(
        ["work", "peer", "peer, s", "petseg, s", "ratio"],
        ((work, name, peer, ours, peer / ours) for work, name, peer, ours in results),
    )
