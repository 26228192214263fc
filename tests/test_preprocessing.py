import json
from dataclasses import fields

import numpy as np
import pytest
from scipy import ndimage
from skimage import restoration
from sklearn import decomposition
from sklearn.preprocessing import StandardScaler

import petseg
from petseg import PetsegError, Scan, Settings, Timing, features, filters
from petseg.methods.clustering import preprocessing
from petseg.methods.memory import SHARED

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
PLAIN = {"denoise": "none", "scale": "none", "reduce": "none"}
CURVES = np.random.default_rng(0).gamma(2, 3, (500, 6)) * np.arange(1, 7)


def clustered(scan, **options):
    """What the clustering is given."""
    seen = []
    model = type("Recorder", (), {"fit_predict": lambda _, X: seen.append(X) or np.zeros(len(X), int)})()
    petseg.segment(scan, method=model, **PLAIN | options)
    return seen[0]


@pytest.mark.parametrize("shape", [(9, 14, 11), (2, 3, 40), (37, 1, 5), (1, 1, 1)])
@pytest.mark.parametrize("order", "CF")
def test_total_variation_equals_scikit_images(shape, order):
    volume = np.random.default_rng(0).normal(size=shape).copy(order)
    expected = restoration.denoise_tv_chambolle(volume, 0.7, eps=0, max_num_iter=13)
    np.testing.assert_allclose(filters.total_variation(volume, 0.7, 12), expected, atol=1e-5)


@pytest.mark.parametrize("denoise", [name for name in preprocessing.DENOISERS if name != "none"])
@pytest.mark.parametrize("depth", [16, 1])
def test_every_denoiser_removes_noise_in_any_unit_and_spares_an_empty_frame(denoise, depth):
    clean = np.full((32, 32, depth, 2), [100.0, 0])
    clean[16:, ..., 0] = 130
    noisy = clean * np.random.default_rng(0).normal(1, 0.1, clean.shape)
    found, tiny = (clustered(noisy * unit, mask=clean[..., 0], denoise=denoise) / unit for unit in (1, 2.0**-20))
    assert np.std(found - clean.reshape(-1, 2, order="F")) < 0.6 * np.std(noisy - clean)
    np.testing.assert_allclose(tiny, found, rtol=1e-4)
    assert not found[:, 1].any()


def test_the_median_and_a_function_see_the_voxels_around_the_mask(phantom, phantom_data):
    mask = phantom.truth.labels == 3
    expected = ndimage.median_filter(phantom_data[..., :2], (5, 5, 5, 1)).T[:, mask.T].T
    for options in ({"denoise": "median", "window": 5}, {"denoise": lambda frame: filters.median(frame, 5)}):
        assert (clustered(phantom_data[..., :2], mask=mask, **options) == expected).all()


def test_logistic_scaling_follows_its_formula():
    curves = CURVES.round()
    middle, high = np.transpose([np.quantile(np.unique(frame), [0.5, 0.9]) for frame in curves.T])
    expected = 2 / (1 + np.exp(-np.log(9) / (high - middle) * (curves - middle)))
    np.testing.assert_allclose(features.logistic(curves), expected, atol=1e-5)
    assert (features.logistic(np.zeros((4, 2))) == 1).all()


def test_sum_to_one_and_log():
    assert features.sum_to_one([[1, 3], [0, 0], [-2, 1]]).tolist() == [[0.25, 0.75], [0, 0], [0, 0]]
    expected = StandardScaler().fit_transform(np.arcsinh(CURVES / CURVES.mean(axis=0)))
    np.testing.assert_allclose(features.log_zscore(CURVES), expected, atol=1e-4)


def test_svd_equals_scikit_learns():
    expected = decomposition.TruncatedSVD(3, algorithm="arpack").fit_transform(CURVES)
    np.testing.assert_allclose(features.svd(CURVES, 3), expected, atol=2e-3)


def test_ica_unmixes_and_leaves_a_missing_component_zero():
    sources = np.random.default_rng(0).laplace(size=(3000, 2))
    found = features.ica(sources @ [[1, 2, 3], [3, 1, -1]], 3)
    assert abs(np.corrcoef(found[:, :2].T, sources.T)[:2, 2:]).max(axis=0) == pytest.approx(1, abs=0.01)
    assert not found[:, 2].any()


def test_pattern_pca_lists_each_neighbours_scores():
    mask = np.ones((10, 10, 5), bool)
    scores = decomposition.PCA(4).fit_transform(CURVES).reshape(10, 10, 5, 4, order="F")
    patterns = features.pattern_pca(CURVES, mask).reshape(10, 10, 5, 108, order="F")
    np.testing.assert_allclose(patterns[4, 6, 2], scores[3:6, 5:8, 1:4].ravel(), atol=2e-3)
    np.testing.assert_allclose(patterns[0, 0, 0, :4], scores[0, 0, 0], atol=2e-3)


def test_coordinates_are_in_millimetres_and_take_their_share():
    scan = Scan.from_array(CURVES.reshape(10, 10, 5, 6), np.diag([1, 3, 1, 1]))
    variance = clustered(scan, mask=np.ones((10, 10, 5)), coordinates=0.2).var(axis=0)
    assert variance[6:].sum() / variance.sum() == pytest.approx(0.2, 1e-4)
    assert variance[7] / variance[6] == pytest.approx(9, 1e-4)


@pytest.mark.parametrize("method", ["kmeans", "hierarchical"])
def test_dropped_frames_decide_nothing_but_stay_in_the_curves(phantom, phantom_data, method):
    timing, spoilt = phantom.scan.timing, phantom_data.copy()
    spoilt[..., :3] = 1e9
    dropped = petseg.segment(Scan.from_array(spoilt, timing=timing), method=method, drop_frames=3, segments=5)
    later = Scan.from_array(phantom_data[..., 3:], timing=Timing.from_durations(timing.duration[3:]))
    assert (dropped.labels == petseg.segment(later, method=method, segments=5).labels).all()
    np.testing.assert_allclose(dropped.curves.values[:3], 1e9)


def test_own_objects_are_used_and_recorded_and_cannot_spoil_the_curves(phantom, phantom_data, tmp_path):
    own = {"scale": StandardScaler(copy=False), "reduce": decomposition.PCA(2)}
    built_in = clustered(phantom.scan, scale="zscore", reduce="pca", components=2)
    np.testing.assert_allclose(clustered(phantom.scan, **own), built_in, atol=5e-3)
    result = petseg.segment(phantom.scan, method="minibatch", denoise="none", **own)
    np.testing.assert_allclose(result.curves[1], phantom_data[result.labels == 1].mean(axis=0), 1e-4)
    result.save(tmp_path)
    assert json.loads(next(tmp_path.glob("*dseg.json")).read_text())["Settings"]["reduce"] == "custom"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"denoise": "median", "sigma": 2}, "--sigma does nothing while --denoise is median"),
        ({"denoise": "median", "window": 4}, "odd"),
        ({"denoise": 3}, "a function of a frame"),
        ({"denoise": lambda frame: frame[1:]}, "Your denoise step"),
        ({"scale": lambda X: X * np.nan}, "finite"),
        ({"reduce": decomposition.PCA}, "fit_transform"),
        ({"drop_frames": 10}, "has 10"),
        ({"drop_frames": 9, "scale": "sum-to-one"}, "one frame"),
        ({"coordinates": 1}, "at most 0.99"),
        ({"linkage": "ward"}, "gmm takes no --linkage"),
        ({"method": "hierarchical", "linkage": "far"}, "ward, average, single"),
        ({"method": "slic", "parcels": 100}, "takes no --parcels"),
        ({"method": "birch", "parcels": 10**6}, "at most 10000"),
        ({"method": "birch", "parcels": 10, "segments": 11}, "11 segments of 10 parcels"),
    ],
)
def test_wrong_steps_are_named(phantom_data, options, message):
    with pytest.raises(PetsegError, match=message):
        petseg.segment(phantom_data, **{"method": "gmm"} | options)


def test_a_shared_stage_knows_every_setting_that_tunes_it():
    assert {*preprocessing.TUNING, *preprocessing.STEPS} <= set(SHARED["reduced"])
    assert set(SHARED["reduced"]) <= {field.name for field in fields(Settings)}
