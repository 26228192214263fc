"""Fit the anatomical prior of one species to label images.

    python benchmarks/fit_prior.py human OUT.tsv LABELS.nii.gz [LABELS.nii.gz ...]

Each image has a true orientation in its header and, beside it, a table with the columns `index` and `name`. Labels
with unknown names count as body. An image may lack some organs, but each one that it has must be whole.

The anatomies are warped to their mean by thin-plate splines through their organs' centres and spreads, and averaged.
Each class of that average is then approximated by a few Gaussians, which are the table's figures.
"""

import csv
import re
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage, optimize, special
from scipy.interpolate import RBFInterpolator
from sklearn.mixture import GaussianMixture

from petseg.organs import prior

# The first pattern that a label's name matches gives its class.
PATTERNS = {
    "air": r"\barms\b|humer[iu]|ulnae|wrists|background",
    "body": r"gall|adrenal|vein|vena|artery_|vessels, (head|legs)",
    "kidneys": r"kidney",
    "brain": r"brain|cerebr|cerebell|^medulla|olfactory|striatum|^[RL]-",
    "heart": r"heart",
    "lungs": r"lung",
    "liver": r"liver",
    "spleen": r"spleen",
    "bladder": r"bladder",
    "stomach": r"stomach",
    "gut": r"bowel|intestine|duodenum|colon|rectum|pancreas",
    "spine": r"vertebrae|spine|sacrum",
    "glands": r"lachrymal|harderian",
}
LABELS = tuple(PATTERNS)
ORGANS = ("brain", "heart", "lungs", "liver", "spleen", "kidneys", "bladder")

FIGURES = {
    "brain": 6, "bladder": 2, "kidneys": 8, "heart": 5, "spleen": 5, "liver": 12, "lungs": 18, "stomach": 3,
    "spine": 6, "glands": 2, "mediastinum": 3, "gut": 6, "chest": 6, "head": 4, "soft": 12, "skin": 12,
}  # fmt: skip

RODENT_GIRTH_MM = 260
SKIN_MM, CHEST_WALL_MM, MEDIASTINUM_MM, BELLY_WALL_MM = 12, 36, 50, 28


def read(path):
    """The image as indices into LABELS with axes to the left, the back and the head, and its voxels' size."""
    image = nib.as_closest_canonical(nib.load(path))
    lookup = np.zeros(2**16, np.uint8)
    with Path(re.sub(r"\.nii(\.gz)?$", ".tsv", str(path))).open(newline="") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            matches = (label for label, pattern in PATTERNS.items() if re.search(pattern, row["name"], re.IGNORECASE))
            lookup[int(row["index"])] = LABELS.index(next(matches, "body"))
    return lookup[np.asarray(image.dataobj).astype(np.uint16)][::-1, ::-1], np.array(image.header.get_zooms(), float)


def landmarks(labels, voxel_mm):
    """For each organ, or each of a pair: its centre, and the points 1.7 standard deviations along each axis."""
    found = {}
    for organ in ORGANS:
        places = np.argwhere(labels == LABELS.index(organ)) * voxel_mm
        if not len(places):
            continue
        is_left = places[:, 0] > np.percentile(places[:, 0], [2, 98]).mean()
        for side, piece in enumerate([places[is_left], places[~is_left]] if organ in prior.PAIRED else [places]):
            variances, axes = np.linalg.eigh(np.cov(piece.T))
            reach = 1.7 * axes * np.sqrt(variances) @ axes.T
            found[organ, side] = piece.mean(axis=0) + np.r_[np.zeros((1, 3)), reach, -reach]
    return found


def mean_landmarks(anatomies):
    """The mean after each anatomy is shifted onto it, which copes with missing organs."""
    mean = dict(max(anatomies, key=len))
    for _ in range(10):
        shifts = [np.mean([mean[key] - points for key, points in one.items()], axis=(0, 1)) for one in anatomies]
        moved = list(zip(anatomies, shifts, strict=True))
        mean = {key: np.mean([one[key] + shift for one, shift in moved if key in one], axis=0) for key in mean}
    return mean


def average(species, paths):
    """Each label's mean share of each voxel of the prior's grid."""
    images = [read(path) for path in paths]
    if species == "rodent":
        # The first animal is enlarged to a person's girth, and the others by the same factor.
        labels, voxel_mm = images[0]
        girth = np.sqrt(np.percentile((labels > 0).sum(axis=(0, 1)), 80) * voxel_mm[0] * voxel_mm[1])
        images = [(labels, voxel_mm * RODENT_GIRTH_MM / girth) for labels, voxel_mm in images]
    anatomies = [landmarks(*image) for image in images]
    mean = mean_landmarks(anatomies)
    lungs = (mean["lungs", 0][0] + mean["lungs", 1][0]) / 2
    places = np.indices(prior.SHAPE).reshape(3, -1).T * prior.SPACING_MM - prior.ORIGIN_MM + lungs
    corners = (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5) * prior.SPACING_MM / 2
    sums, weights = np.zeros((2, len(LABELS), len(places)))
    for (labels, voxel_mm), own in zip(images, anatomies, strict=True):
        ours, theirs = (np.concatenate([points[key] for key in own]) for points in (mean, own))
        there = RBFInterpolator(ours, theirs, kernel="linear", degree=1, smoothing=10)(places)
        in_view = (there[:, 2] > 0) & (there[:, 2] < labels.shape[2] * voxel_mm[2])
        if ("brain", 0) in own:
            in_view |= there[:, 2] > 0
        sampled = np.array([ndimage.map_coordinates(labels, ((there + c) / voxel_mm).T, order=0) for c in corners])
        for label in np.unique(labels)[1:]:
            inside = sampled > 0 if LABELS[label] == "body" else sampled == label
            sums[label] += inside.mean(axis=0) * in_view
            weights[label] += in_view
    return dict(zip(LABELS, (sums / np.maximum(weights, 1)).reshape(-1, *prior.SHAPE), strict=True))


def classes(shares):
    """The prior's classes. The tissue between the organs is split by rule, so that each has its own surroundings."""

    def distance(mask):
        return ndimage.distance_transform_edt(~mask, prior.SPACING_MM) - prior.SPACING_MM / 2

    def heights(name):
        return np.nonzero(shares[name] > 0.5)[2]

    body, lungs, height = shares["body"] > 0.5, shares["lungs"] > 0.5, np.arange(prior.SHAPE[2])
    depth = distance(~body)
    between_lungs = np.maximum.accumulate(lungs) & np.maximum.accumulate(lungs[::-1])[::-1]
    belly = (height > heights("bladder").mean()) & (height < heights("liver").mean())
    gut = (
        ndimage.gaussian_filter(shares["gut"], 1.5) > 0.2 if shares["spine"].any() else belly & (depth > BELLY_WALL_MM)
    )
    zones = {
        "mediastinum": between_lungs & (distance(shares["heart"] > 0.5) < MEDIASTINUM_MM) & (depth > 2 * SKIN_MM),
        "gut": gut,
        "chest": (distance(lungs) < CHEST_WALL_MM) & (depth > SKIN_MM),
        "head": (height > (heights("lungs").max() + heights("brain").min()) / 2) & (depth > SKIN_MM),
        "soft": depth > SKIN_MM,
        "skin": body,
    }
    return {name: zones[name].astype(float) if name in zones else shares[name] for name in FIGURES}


def fit_figures(share, count):
    """Rows of (height, centre, covariance) whose drawing has the least cross-entropy with `share`."""
    rng = np.random.default_rng(0)
    everywhere = np.indices(prior.SHAPE).reshape(3, -1).T * prior.SPACING_MM - prior.ORIGIN_MM
    start = GaussianMixture(count, reg_covar=16, random_state=0)
    start.fit(everywhere[rng.choice(share.size, 300 * count, p=share.ravel() / share.sum())])
    near = np.flatnonzero(ndimage.binary_dilation(share > 0.05, iterations=4))
    near = rng.choice(near, min(len(near), 15_000), replace=False)
    places, wanted = everywhere[near], share.ravel()[near]
    # Each figure is moved in the frame in which it starts as a unit ball, where all steps are alike.
    whitened = np.einsum("fni,fij->fnj", places - start.means_[:, None], start.precisions_cholesky_)
    whitened = np.concatenate([whitened, np.ones((count, len(near), 1))], axis=2)
    first = np.tile(np.r_[np.eye(4, 3).ravel(), 1.3], (count, 1))

    def loss(values):
        values = values.reshape(count, 13)
        offsets = whitened @ values[:, :12].reshape(count, 4, 3)
        exponents = values[:, 12:] - np.einsum("fni,fni->fn", offsets, offsets) / 2
        terms = np.exp(np.maximum(exponents, -60))
        logit = prior.SHARPNESS * np.log(terms.sum(axis=0))
        slopes = prior.SHARPNESS * (special.expit(logit) - wanted) * terms / terms.sum(axis=0)
        by_matrix = -whitened.transpose(0, 2, 1) @ (slopes[..., None] * offsets)
        gradient = np.c_[by_matrix.reshape(count, 12), slopes.sum(axis=1)] + 2 * (values - first)
        return (np.logaddexp(0, logit) - wanted * logit).sum() + ((values - first) ** 2).sum(), gradient.ravel()

    fitted = optimize.minimize(loss, first.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 80}).x
    for values, centre, whiten in zip(fitted.reshape(count, 13), start.means_, start.precisions_cholesky_, strict=True):
        to_mm = np.linalg.inv(whiten @ values[:9].reshape(3, 3))
        yield values[12], centre - values[9:12] @ to_mm, to_mm.T @ to_mm


def write(path, shares):
    lines = ["\t".join(prior.COLUMNS)]
    for name, count in FIGURES.items():
        figures = fit_figures(shares[name], count) if shares[name].any() else []
        for height, centre, covariance in sorted(figures, key=lambda figure: -figure[1][2]):
            sd = np.sqrt(np.diag(covariance))
            correlations = (covariance / np.outer(sd, sd))[np.triu_indices(3, 1)]
            lengths = [f"{mm:.1f}" for mm in (*centre, *sd)]
            lines.append("\t".join([name, *lengths, *(f"{value:.3f}" for value in (*correlations, height))]))
    Path(path).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    if len(sys.argv) < 4 or sys.argv[1] not in ("human", "rodent"):
        sys.exit(__doc__)
    write(sys.argv[2], classes(average(sys.argv[1], sys.argv[3:])))
