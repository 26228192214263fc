from itertools import combinations

import numpy as np
import pytest

from petseg import PetsegError, Segmentation, metrics
from petseg.model.grid import Grid


def row(labels, **names):
    labels = np.reshape(labels, (-1, 1, 1))
    return Segmentation(labels, Grid(labels.shape, np.eye(4)), {label: name for name, label in names.items()})


def test_a_worked_example():
    single, _, union, *lost = metrics.scores(row([5, 5, 5, 9, 0, 0]), row([0, 1, 1, 1, 1, 2], liver=1))
    assert single == metrics.Score("liver", "single", 2 / 5, 4 / 7, 2 / 3, 2 / 4, (5,))
    assert union == metrics.Score("liver", "union", 3 / 5, 6 / 8, 3 / 4, 3 / 4, (5, 9))
    assert {(s.jaccard, s.dice, s.precision, s.recall, s.segments) for s in lost} == {(0, 0, 0, 0, ())}


@pytest.mark.parametrize("seed", range(20))
def test_the_best_choice_is_that_of_brute_force(seed):
    random = np.random.default_rng(seed)
    labels = random.choice(8, 200, p=random.dirichlet(np.ones(8)))
    organ = random.random(200) < random.random(8)[labels]

    def jaccard(choice):
        picked = np.isin(labels, choice)
        return (picked & organ).sum() / (picked | organ).sum()

    for score, most in zip(metrics.scores(row(labels), row(organ)), (1, 3, 7), strict=True):
        best = max(jaccard(choice) for n in range(most) for choice in combinations(range(1, 8), n + 1))
        assert score.jaccard == jaccard(score.segments) == best


def test_an_empty_truth_is_refused():
    with pytest.raises(PetsegError, match="no organ"):
        metrics.scores(row([1, 2]), row([0, 0]))
