from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, stats
from sklearn.cluster import DBSCAN, AgglomerativeClustering
from sklearn.decomposition import PCA

import petseg
from petseg import PetsegError, Scan, Settings, Timing
from petseg.methods.kinds import FeatureImage, OnImage, OnPoints, Outcome

CLUSTERINGS = ["kmeans", "minibatch", "fuzzy", "gmm"]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Recorder:
    def fit_predict(self, X):
        self.X = np.array(X)
        return np.arange(len(X)) % 2


def timed(data):
    return Scan.from_array(data, timing=Timing.from_durations(np.full(data.shape[3], 60)))


def union(result, truth):
    return {s.organ: s.jaccard for s in petseg.evaluate(result.labels, truth) if s.selection == "union"}


def assert_curves_are_plain_means(result, data):
    expected = [np.nanmean(data[result.labels == label], axis=0, dtype=float) for label in result.curves.labels]
    np.testing.assert_allclose(result.curves.values.T, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("preset", [None, "jaakkola"])
@pytest.mark.parametrize("method", CLUSTERINGS)
def test_every_clustering_finds_the_large_organs(phantom, phantom_data, method, preset):
    result = petseg.segment(phantom.scan, method=method, preset=preset, segments=20)
    scores = union(result, phantom.truth)
    assert np.mean([scores["brain"], scores["liver"], scores["muscle"]]) > 0.6
    assert result.curves.labels == tuple(range(1, 21))
    assert (np.diff(result.curves.values.mean(axis=0)) >= 0).all()
    assert_curves_are_plain_means(result, phantom_data)
    with petseg.threads(1):
        assert (petseg.segment(phantom.scan, method=method, preset=preset, segments=20).labels == result.labels).all()


def test_the_preset_clusters_what_scipy_and_scikit_learn_would(phantom, phantom_data):
    recorder = Recorder()
    result = petseg.segment(phantom.scan, method=recorder, preset="jaakkola")
    frames = phantom_data.T.astype(float)
    mask = frames.mean(axis=0) > frames.mean()
    assert ((result.labels.T > 0) == mask).all()
    expected = PCA(5).fit_transform(stats.zscore(ndimage.gaussian_filter(frames, 1)[:, mask].T))
    np.testing.assert_allclose(recorder.X, expected, atol=2e-3)


@pytest.mark.parametrize(("seconds", "axis"), [([1000, 1], 0), ([1, 1000], 1)])
def test_kmeans_follows_the_long_frame(seconds, axis):
    halves = np.stack(np.indices((8, 8, 1))[:2] // 4, axis=-1) + 1.0
    scan = Scan.from_array(halves, timing=Timing.from_durations(seconds))
    result = petseg.segment(scan, method="kmeans", segments=2, mask=np.ones((8, 8, 1)), init="k-means++")
    assert (result.labels == halves[..., axis]).all()


@pytest.mark.parametrize("options", [{"method": "kmeans"}, {"method": "gmm"}, {"preset": "jaakkola"}])
class TestOrdinaryInput:
    def test_nan_outside_the_field_of_view_is_like_zero(self, phantom_data, options):
        x, y = np.indices(phantom_data.shape[:2])
        outside = (np.hypot(x - 15.5, y - 11.5) > 14.5)[..., None, None]
        with_nan, with_zero = (
            petseg.segment(timed(np.where(outside, value, phantom_data)), segments=6, **options)
            for value in (np.nan, 0)
        )
        assert (with_nan.labels == with_zero.labels).all()
        assert np.isfinite(with_nan.curves.values).all()

    def test_nan_inside_a_mask_is_left_out(self, phantom_data, options):
        data = phantom_data.copy()
        data[:, :, :8] = data[:, :, 30, 4] = np.nan
        with pytest.warns(UserWarning, match="NaN in some frames"):
            result = petseg.segment(timed(data), segments=4, mask=np.ones(data.shape[:3]), **options)
        assert not result.labels[:, :, :8].any()
        assert result.labels[:, :, 8:].all()
        assert_curves_are_plain_means(result, data)

    def test_negative_values_and_empty_frames(self, phantom, phantom_data, options):
        data = phantom_data + np.random.default_rng(0).normal(0, 500, phantom_data.shape).astype(np.float32)
        data[..., [0, 1, 6]] = 0
        result = petseg.segment(timed(data), segments=12, **options)
        assert union(result, phantom.truth)["brain"] > 0.45
        assert_curves_are_plain_means(result, data)

    @pytest.mark.parametrize("part", [np.s_[..., -1:], np.s_[:, :, 28:29], np.s_[:, :, 28:29, -1:]])
    def test_one_frame_or_one_slice(self, phantom_data, options, part):
        result = petseg.segment(timed(phantom_data[part]), segments=3, **options)
        assert result.curves.labels == (1, 2, 3)
        assert_curves_are_plain_means(result, phantom_data[part])

    def test_the_units_do_not_matter(self, phantom_data, options):
        becquerel, scaled = (petseg.segment(timed(phantom_data * k), segments=5, **options) for k in (1, 2.0**-20))
        assert (becquerel.labels == scaled.labels).mean() > 0.999


def test_a_static_scan_needs_no_timing(phantom_data):
    assert petseg.segment(phantom_data[..., -1], method="kmeans", segments=3).curves.values.shape == (1, 3)


def test_a_nibabel_image_gives_what_its_file_does(phantom_file):
    import nibabel

    by_path, by_image = (
        petseg.segment(source, method="gmm", segments=4) for source in (phantom_file, nibabel.load(phantom_file))
    )
    assert (by_path.labels == by_image.labels).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "kmeans"}, "--frames 30x10"),
        ({"method": "kmeens"}, "Choose one of .*kmeans"),
        ({"method": 3}, "fit_predict"),
        ({"preset": "other"}, "Choose one of jaakkola"),
        ({"method": "gmm", "segments": 0}, "--segments 0"),
        ({"method": "gmm", "segments": 2.5}, "whole number"),
        ({"method": "gmm", "segments": 10**6}, "1000000 segments of"),
        ({"method": "gmm", "sigma": float("nan")}, "--sigma nan"),
        ({"method": "gmm", "init": "random"}, "gmm takes no --init"),
        ({"method": "gmm", "denoise": "none", "sigma": 2}, "--sigma does nothing"),
        ({"method": "gmm", "scale": "root"}, "no --scale 'root'"),
        ({"method": "gmm", "mask": np.zeros((32, 24, 64))}, "mask is empty"),
        ({"method": "gmm", "mask": np.ones((3, 3, 3))}, "shape"),
        ({"method": "gmm", "body": "given"}, "--mask"),
    ],
)
def test_wrong_options_are_named(phantom_data, options, message):
    with pytest.raises(PetsegError, match=message):
        petseg.segment(phantom_data, **options)


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_blank_scan_has_no_body(value):
    with pytest.raises(PetsegError):
        petseg.segment(np.full((8, 8, 8, 2), value), method="gmm")


def test_the_recorded_settings_give_the_same_result(phantom):
    first = petseg.segment(phantom.scan, preset="jaakkola", method="minibatch", seed=np.int64(3))
    assert first.segmentation.settings["segments"] == 28
    assert (petseg.segment(phantom.scan, Settings(**first.segmentation.settings)).labels == first.labels).all()


def test_an_estimators_noise_stays_unlabelled():
    data = np.array([1, 1, 1, 50, 9, 9, 9.0]).reshape(7, 1, 1)
    plain = {"denoise": "none", "scale": "none", "reduce": "none", "mask": data > 0}
    result = petseg.segment(data, method=DBSCAN(min_samples=2), **plain)
    assert result.labels.ravel().tolist() == [1, 1, 1, 0, 2, 2, 2]


def test_a_method_on_parcels_sees_their_means_sizes_and_neighbours():
    def ward(parcels, settings):
        assert parcels.features.ravel().tolist() == [9, 2, 1]
        assert parcels.sizes.tolist() == [1, 2, 1]
        assert parcels.neighbours.tolist() == [[0, 1, 1], [1, 2, 1]]
        return AgglomerativeClustering(settings.segments).fit_predict(parcels.features)

    parcels = np.array([3, 5, 5, 8, 0], np.uint32).reshape(5, 1, 1)
    body = FeatureImage(np.float32([[9], [1], [3], [1]]), parcels > 0, np.ones(3), parcels)
    assert OnPoints(ward).apply(body, Settings(segments=2)).tolist() == [1, 0, 0, 0]


def test_a_method_on_the_image_may_add_images_and_curves(phantom, phantom_data, tmp_path):
    extras = {"images": {"desc-last_pet": phantom_data[..., -1]}, "curves": {"true": phantom.curves}}
    method = OnImage(lambda _: Outcome(phantom.truth.labels, names=phantom.truth.names, **extras))
    result = petseg.segment(phantom.scan, method=method)
    assert result.curves.names == phantom.curves.names
    assert_curves_are_plain_means(result, phantom_data)
    written = {path.name for path in result.save(tmp_path)}
    assert written >= {"phantom_seg-custom_desc-last_pet.nii.gz", "phantom_seg-custom_desc-true_tacs.tsv"}


def test_two_animals_do_not_share_one_weight_and_dose():
    rat = petseg.phantom.rodent(voxel_mm=2).scan
    frames = [np.concatenate([frame, 0.3 * frame]) for frame in rat.frames()]
    grid = replace(rat.grid, shape=frames[0].shape)
    both = replace(rat, grid=grid, read=lambda: map(np.asfortranarray, frames))
    with pytest.raises(PetsegError, match="holds 2 animals"):
        petseg.segment(both, suv=True, report=False)
