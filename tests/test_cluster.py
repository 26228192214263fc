import pickle

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist
from sklearn import base, cluster, mixture, pipeline, preprocessing

from petseg import PetsegError
from petseg.cluster import FuzzyCMeans, GaussianMixture, KMeans, MiniBatchKMeans

EVERY = pytest.mark.parametrize("Model", [KMeans, MiniBatchKMeans, FuzzyCMeans, GaussianMixture])


def blobs(n, features, k, spread=4.0, seed=0):
    """Skewed blobs in float32, and one point of each as a start."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n) % k
    shapes = np.eye(features) + rng.normal(0, 0.5 / features**0.5, (k, features, features))
    X = rng.normal(0, spread, (k, features))[truth] + np.einsum(
        "nab,nb->na", shapes[truth], rng.normal(size=(n, features))
    )
    return X.astype(np.float32), X[:k].astype(np.float32).astype(float)


def centres(model):
    return model.means_ if isinstance(model, GaussianMixture) else model.cluster_centers_


@pytest.mark.parametrize(("n", "features", "k"), [(12000, 2, 70), (5000, 5, 12), (1500, 51, 5), (65, 1, 3)])
@pytest.mark.parametrize("tol", [0, 1e-3])
def test_kmeans_follows_scikit_learn(n, features, k, tol):
    X, start = blobs(n, features, k)
    weights = np.random.default_rng(1).integers(0, 4, n)
    ours = KMeans(k, init=start, tol=tol).fit(X, sample_weight=weights)
    theirs = cluster.KMeans(k, init=start, tol=tol).fit(X.astype(float), sample_weight=weights)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-5)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-5)
    assert ours.converged_
    assert ours.n_iter_ == pytest.approx(theirs.n_iter_, abs=1)


@pytest.mark.parametrize("seed", range(8))
def test_pruning_never_loses_the_nearest_centre(seed):
    rng = np.random.default_rng(seed)
    features, k = rng.integers(1, 9), rng.integers(2, 200)
    X = (rng.standard_t(1.5, (6000, features)) * 10 ** rng.uniform(-2, 2, features) + 1000).astype(np.float32)
    model = KMeans(k, init="random", max_iter=2, random_state=seed).fit(np.asfortranarray(X))
    distances = cdist(X, model.cluster_centers_)
    np.testing.assert_allclose(distances[np.arange(len(X)), model.labels_], distances.min(axis=1), rtol=1e-3)


def test_time_weighted_kmeans_is_kmeans_of_scaled_frames_and_keeps_plain_means():
    X, start = blobs(2000, 4, 6)
    weights = np.array([0.05, 0, 0.2, 0.75])
    ours = KMeans(6, init=start, tol=0, feature_weights=weights).fit(X)
    theirs = cluster.KMeans(6, init=start * weights**0.5, tol=0).fit(X * weights**0.5)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_array_equal(ours.predict(X), ours.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, [X[ours.labels_ == i].mean(axis=0) for i in range(6)], atol=1e-4)


def test_ties_go_to_the_lowest_index_and_an_empty_cluster_takes_the_farthest_point():
    assert KMeans(2, init=[[2], [0]], max_iter=0).fit_predict([[0], [1], [2]]).tolist() == [1, 0, 0]
    assert KMeans(2, init=[[0], [500]]).fit_predict([[0], [1], [2], [30]]).tolist() == [0, 0, 0, 1]


def test_seeding_is_as_good_as_scikit_learns_and_finds_a_tiny_organ():
    X, _ = blobs(4000, 3, 30, spread=10)
    X[:3] += 500
    ours = [KMeans(30, max_iter=0, random_state=seed).fit(X) for seed in range(10)]
    theirs = [cluster.kmeans_plusplus(X, 30, random_state=seed)[0] for seed in range(10)]
    potentials = [cdist(X, start, "sqeuclidean").min(axis=1).sum() for start in theirs]
    assert np.mean([model.inertia_ for model in ours]) == pytest.approx(np.mean(potentials), rel=0.1)
    assert all(model.labels_[0] not in model.labels_[3:] for model in ours)
    assert KMeans(30, init="random", n_init=8).fit(X).inertia_ < KMeans(30, init="random").fit(X).inertia_


def test_minibatch_comes_close_to_full_kmeans():
    X, start = blobs(20000, 5, 12)
    model = MiniBatchKMeans(12, init=start).fit(X)
    assert model.converged_
    assert model.inertia_ == pytest.approx(cluster.KMeans(12, init=start).fit(X).inertia_, rel=0.02)


@pytest.mark.parametrize("m", [1.1, 2, 3.5])
def test_fuzzy_follows_the_textbook(m):
    X, expected = blobs(3000, 4, 7)
    weights = np.random.default_rng(1).uniform(size=len(X))
    model = FuzzyCMeans(7, init=expected, m=m, max_iter=6, tol=0).fit(X, sample_weight=weights)

    def memberships():
        closeness = np.maximum(cdist(X, expected), 1e-15) ** (-2 / (m - 1))
        return closeness / closeness.sum(axis=1, keepdims=True)

    for _ in range(6):
        pull = memberships() ** m * weights[:, None]
        expected = pull.T @ X / pull.sum(axis=0)[:, None]
    np.testing.assert_allclose(model.cluster_centers_, expected, atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(X), memberships(), atol=1e-4)
    np.testing.assert_array_equal(model.labels_, memberships().argmax(axis=1))


@pytest.mark.parametrize(
    ("n", "features", "k", "spread"),
    [
        (9000, 2, 70, 30),
        (1500, 13, 3, 1),
        (99, 1, 2, 4),
        (9000, 30, 9, 2),
        *((4000, size, 8, 2) for size in range(3, 8)),
    ],
)
def test_mixture_follows_scikit_learn(n, features, k, spread):
    X, means = blobs(n, features, k, spread)
    start = {
        "means_init": means,
        "weights_init": np.full(k, 1 / k),
        "precisions_init": np.stack([np.eye(features)] * k),
    }
    ours = GaussianMixture(k, reg_covar=1e-6, **start).fit(X)
    theirs = mixture.GaussianMixture(k, init_params="random_from_data", **start).fit(X.astype(float))
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, True)
    assert ours.lower_bound_ == pytest.approx(theirs.lower_bound_, abs=1e-5)
    for name in "weights_", "means_", "covariances_":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-3)
    assert np.mean(ours.labels_ == theirs.predict(X)) > 0.999
    np.testing.assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=2e-3)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)


def test_given_means_the_mixture_starts_from_their_nearest_points():
    X, means = blobs(1000, 3, 4)
    model = GaussianMixture(4, means_init=means, max_iter=0, reg_covar=0).fit(X)
    nearest = cdist(X, means).argmin(axis=1)
    np.testing.assert_array_equal(model.means_, means)
    np.testing.assert_allclose(model.weights_, np.bincount(nearest) / len(X))
    # Moments are summed in float32, as in every later step.
    np.testing.assert_allclose(model.covariances_, [np.cov(X[nearest == i].T, bias=True) for i in range(4)], atol=1e-6)


@pytest.mark.parametrize("reg_covar", [None, 1e-6, 0])
def test_mixture_fits_unscaled_smoothed_activity(reg_covar):
    rng = np.random.default_rng(0)
    truth = np.arange(3000) % 3
    time = np.linspace(0, 1, 30)
    curves = np.stack([2e6 * np.exp(-5 * time), 4e5 * time, np.full(30, 3e3)])[truth]
    X = ndimage.gaussian_filter1d(curves * rng.normal(1, 0.1, curves.shape), 3, axis=1)
    X[:, 0], X[:, 1] = 0, X[:, 2]
    model = GaussianMixture(6, reg_covar=reg_covar).fit(X)
    assert all(len(set(truth[model.labels_ == label])) == 1 for label in set(model.labels_))
    assert np.isfinite(np.linalg.cholesky(model.covariances_)).all()


@EVERY
def test_units_and_memory_order_change_nothing(Model):
    X, _ = blobs(3000, 4, 5)
    np.testing.assert_array_equal(Model(5).fit_predict(X), Model(5).fit_predict(np.asfortranarray(X * 2.0**20)))


@pytest.mark.parametrize("Model", [KMeans, FuzzyCMeans, GaussianMixture])
def test_a_weight_counts_as_repeats(Model):
    X, start = blobs(900, 3, 4)
    repeats = np.random.default_rng(1).integers(0, 4, len(X))
    options = {"means_init" if Model is GaussianMixture else "init": start}
    weighted, repeated = (
        Model(4, **options).fit(X, sample_weight=repeats),
        Model(4, **options).fit(X.repeat(repeats, 0)),
    )
    np.testing.assert_allclose(centres(weighted), centres(repeated), atol=1e-4)


@EVERY
@pytest.mark.parametrize(("distinct", "copies", "k"), [(1, 1, 1), (1, 2000, 3), (3, 700, 5), (7, 1, 7)])
def test_degenerate_data_keep_equal_points_together_and_others_apart(Model, distinct, copies, k):
    X = np.tile(np.random.default_rng(0).normal(size=(distinct, 3)), (copies, 1))
    model = Model(k).fit(X)
    assert np.isfinite(centres(model)).all()
    assert len(set(model.labels_)) == distinct
    np.testing.assert_array_equal(model.labels_, np.tile(model.labels_[:distinct], copies))


@EVERY
def test_works_with_scikit_learns_tools_and_pickle(Model):
    X, _ = blobs(500, 3, 3)
    steps = pipeline.make_pipeline(preprocessing.StandardScaler(), base.clone(Model(3).set_params(max_iter=5)))
    labels = steps.fit_predict(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(steps)).predict(X), labels)


@EVERY
def test_bad_input_names_the_cause(Model):
    X, _ = blobs(700, 3, 3)
    for value in np.nan, np.inf, -1e20, 1e300:
        spoiled = X.astype(float)
        spoiled[333, 1] = value
        with pytest.raises(PetsegError, match="NaN, infinity"):
            Model(3).fit(spoiled)
    for call, cause in [
        (lambda: Model(701).fit(X), "701 clusters of 700"),
        (lambda: Model(0).fit(X), "whole number"),
        (lambda: Model(2.5).fit(X), "whole number"),
        (lambda: Model(3, tol=-1).fit(X), "tol"),
        (lambda: Model(3).fit(X[:, 0]), "voxels by features"),
        (lambda: Model(3).fit(X[:0]), "voxels by features"),
        (lambda: Model(3).fit(X * 1e-25), "Multiply"),
        (lambda: Model(3).fit(X, sample_weight=-np.ones(700)), "negative"),
        (lambda: Model(3).fit(X, sample_weight=np.ones(7)), "shape"),
        (lambda: Model(3, **{"means_init" if Model is GaussianMixture else "init": X[:2]}).fit(X), "shape"),
        (lambda: Model(3).predict(X), "fit first"),
        (lambda: Model(3).fit(X).predict(X[:, :2]), "2 features"),
    ]:
        with pytest.raises(PetsegError, match=cause):
            call()


def test_accelerated_kmeans_ends_where_no_point_moves_in_fewer_steps():
    X = np.random.default_rng(0).gamma(2, size=(30_000, 4)).astype(np.float32)
    plain, fast = (KMeans(20, init=X[:20], tol=0, max_iter=5000, accelerated=on).fit(X) for on in (False, True))
    assert fast.converged_ and fast.n_iter_ < plain.n_iter_ / 1.5
    assert fast.inertia_ < 1.01 * plain.inertia_
    means = [X[fast.labels_ == label].mean(axis=0, dtype=np.float64) for label in range(20)]
    np.testing.assert_allclose(fast.cluster_centers_, means, rtol=1e-5)
    assert (fast.transform(X).argmin(axis=1) == fast.labels_).mean() > 0.9999
