"""The methods on parcels and on the image."""

import json
import sys

import numpy as np
import pytest
from scipy import ndimage
from scipy.cluster import hierarchy
from skimage import segmentation
from skimage.segmentation import morphsnakes
from sklearn.metrics import adjusted_rand_score

import petseg
from petseg import PetsegError, Settings, methods
from petseg.api import segment as pipeline
from petseg.cluster.linkage import agglomerate
from petseg.methods.clustering import contours
from petseg.methods.clustering import voxels as clustering
from petseg.methods.kinds import FeatureImage, Guides, OnGrid, Points
from petseg.methods.memory import Memory

ON_PARCELS = [name for name, method in methods.METHODS.items() if method.defaults.get("parcels")]
ON_GRID = [name for name, method in methods.METHODS.items() if isinstance(method, OnGrid)]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def memory():
    return Memory()


def run(scan, memory, **options):
    method, settings = methods.resolve(Settings(**options))
    return pipeline.run(scan, method, settings, Guides(), memory=memory)


@pytest.mark.parametrize("name", ON_PARCELS + ON_GRID)
def test_every_method_covers_the_body_and_finds_the_large_organs(phantom, memory, name):
    options = {"method": name, "segments": 40} | ({"parcels": 200} if name in ON_PARCELS else {})
    labels = run(phantom.scan, memory, **options).labels
    scores = {s.organ: s.jaccard for s in petseg.evaluate(labels, phantom.truth) if s.selection == "union"}
    assert np.mean([scores["brain"], scores["liver"], scores["muscle"]]) > 0.45
    assert 20 <= labels.max() <= 80
    assert ((labels > 0) == (run(phantom.scan, memory, method="minibatch").labels > 0)).all()
    with petseg.threads(1):
        assert (run(phantom.scan, memory, **options).labels == labels).all()


@pytest.mark.parametrize("name", ON_PARCELS + ON_GRID)
@pytest.mark.parametrize(("shape", "flat"), [((6, 5, 1), False), ((3, 1, 1), False), ((4, 4, 4), True)])
def test_tiny_and_flat_images(name, shape, flat):
    data = np.ones(shape) if flat else np.random.default_rng(0).uniform(1, 9, shape)
    assert petseg.segment(data, method=name, mask=np.ones(shape), segments=2).labels.all()


@pytest.mark.parametrize("name", ON_PARCELS + ON_GRID)
def test_two_animals_on_one_bed_share_no_segment_if_they_differ(name):
    data = np.zeros((20, 8, 8, 2))
    data[1:8, 1:7, 1:7], data[12:19, 1:7, 1:7] = (10, 90), (90, 10)
    data *= np.random.default_rng(0).normal(1, 0.05, data.shape)
    labels = petseg.segment(data, method=name, mask=data[..., 0] > 0, segments=4, denoise="none").labels
    assert set(labels[:10].flat) & set(labels[10:].flat) == {0}


@pytest.mark.parametrize("linkage", ["ward", "average", "single"])
@pytest.mark.parametrize("seed", range(3))
def test_a_weight_counts_as_so_many_points_do_in_scipy(linkage, seed):
    random = np.random.default_rng(seed)
    points, weights = random.normal(size=(40, 3)), random.integers(1, 6, 40)
    tree = hierarchy.linkage(points.repeat(weights, axis=0), linkage)
    for count in (2, 7, 39):
        clusters, cost = agglomerate(points, weights, count, linkage)
        assert adjusted_rand_score(clusters.repeat(weights), hierarchy.fcluster(tree, count, "maxclust")) == 1
        assert cost == pytest.approx(tree[-count, 2] ** 2 / 2 if linkage == "ward" else tree[-count, 2])


def ball(radius, size=24):
    return np.linalg.norm(np.indices((size, size + 1, size + 2)) - size / 2, axis=0) < radius


@pytest.fixture
def fresh_curvature(monkeypatch):
    """scikit-image's smoothing remembers which of its two orders came last."""
    si, inf = morphsnakes.sup_inf, morphsnakes.inf_sup
    monkeypatch.setattr(morphsnakes, "_curvop", morphsnakes._fcycle([lambda u: si(inf(u)), lambda u: inf(si(u))]))


def test_chan_vese_equals_scikit_images(fresh_curvature):
    image = (ball(7) + np.random.default_rng(0).normal(0, 0.5, ball(7).shape)).astype(np.float32)
    expected = segmentation.morphological_chan_vese(image, 5, ball(4))
    found = contours.chan_vese(image.reshape(-1, 1, order="F"), np.ones(image.shape, bool), ball(4).ravel("F"), 5)
    assert (found == expected.ravel("F")).all()
    assert found.sum() > 2 * ball(4).sum()


def test_a_geodesic_contour_stops_where_scikit_images_does(fresh_curvature):
    speed = 1 / (1 + 20 * ndimage.gaussian_gradient_magnitude(ball(8).astype(np.float32), 1))
    steps = []
    segmentation.morphological_geodesic_active_contour(speed, 10, ball(2), 1, 0.5, 1, lambda u: steps.append(u > 0))
    found = contours.geodesic(speed, np.ones(speed.shape, bool), 7 * ball(2).astype(np.uint32), 0.5) == 7
    assert any((found == step).all() for step in steps)  # at its end it flickers, and ours stops
    assert (found & ball(8)).sum() / (found | ball(8)).sum() > 0.8


def test_a_large_body_is_segmented_in_blocks():
    def halves(body, _):
        assert body.mask.shape == (3, 2, 4)
        assert body.voxel_mm.tolist() == [2, 2, 3]
        assert body.features[:3, 0].tolist() == [0.5, 2.5, 4]
        return np.indices(body.mask.shape)[0].astype(np.uint32) + 1

    x = np.indices((5, 4, 4))[0].reshape(-1, 1, order="F")
    body = FeatureImage(x.astype(np.float32), np.ones((5, 4, 4), bool), np.array([1, 1, 3.0]))
    assert (OnGrid(halves, 20, {}).apply(body, Settings()) == x[:, 0] // 2).all()


def test_any_estimator_runs_on_parcels_and_is_given_their_sizes(phantom):
    class Weighing:
        def fit(self, X, y=None, sample_weight=None): ...

        def fit_predict(self, X, sample_weight):
            self.seen = len(X), sample_weight.sum()
            return np.arange(len(X)) % 3

    result = petseg.segment(phantom.scan, method=(model := Weighing()), parcels=50)
    assert model.seen == (50, np.count_nonzero(result.labels))


def test_an_estimator_must_label_every_row(phantom):
    short = type("Short", (), {"fit_predict": lambda _, X: np.zeros(3, int)})()
    with pytest.raises(PetsegError, match="whole number for each"):
        petseg.segment(phantom.scan, method=short)


def test_the_output_says_that_parcels_were_clustered(cli, phantom_file, tmp_path):
    options = ["--method", "hierarchical", "--linkage", "average", "--parcels", 300, "--segments", 12, "--no-report"]
    assert "12 segments, clustered from 300 parcels" in cli("segment", phantom_file, "-o", tmp_path, *options).err
    assert json.loads((tmp_path / "rat_seg-hierarchical_dseg.json").read_text())["Settings"]["parcels"] == 300


@pytest.mark.parametrize(
    ("module", "options"),
    [
        ("sklearn", {"method": "birch"}),
        ("skimage", {"method": "slic"}),
        ("sklearn", {"method": "gmm", "reduce": "ica"}),
        ("pywt", {"method": "gmm", "denoise": "wavelet"}),
    ],
)
def test_a_missing_extra_is_named_before_the_scan_is_read(monkeypatch, module, options):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(PetsegError, match=r'pip install "petseg\[methods\]"'):
        petseg.segment("nowhere.nii", **options)


def test_kmeans_runs_until_no_voxel_moves():
    # On an even ramp the centres creep, for many more than 300 iterations.
    ramp = np.linspace(1, 2, 8000).reshape(20, 20, 20)
    result = petseg.segment(ramp, method="kmeans", segments=60, mask=ramp > 0)
    distances = abs(ramp[..., None] - result.curves.values[0])
    own = np.take_along_axis(distances, result.labels[..., None].astype(int) - 1, axis=-1)[..., 0]
    assert (own <= distances.min(axis=-1) + 1e-6).all()


def test_a_sample_keeps_a_small_hot_organ():
    values = np.random.default_rng(0).normal(size=(50_000, 2)).astype(np.float32)
    values[:5] += 300
    clusters = clustering.FUZZY.cluster(Points(values), Settings(segments=3, sample=500))
    assert (clusters == clusters[0]).sum() == 5
