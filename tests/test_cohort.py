"""Comparing the organs of a cohort, and its page."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import petseg
from petseg.qc import cohort


def member(name, liver=1.0, volume=1.0, dose=1.0, slope=0.0, organ="liver"):
    timing = petseg.Timing.parse("6x600")
    shape = 1 + slope * np.linspace(-1, 1, 6)
    values = dose * np.column_stack([5 * liver * shape, 9 * liver * shape, np.ones(6)])
    curves = petseg.Curves(values, (1, 2, 3), ("a", "b", "c"), np.array([3 * volume, volume, 1000]), timing, "Bq/mL")
    return cohort.Member(name, curves, None, (organ, organ, None), (), "data:,")


def test_an_organs_parts_are_pooled_by_volume():
    assert cohort.pooled(member("a"))["liver"] == pytest.approx([(3 * 5 + 9) / 4] * 6)


def test_outliers_are_the_scans_that_were_made_odd():
    rng = np.random.default_rng(0)
    usual = [member(f"s{n}", *rng.normal(1, 0.06, 3), rng.normal(0, 0.03)) for n in range(20)]
    odd = [
        member("hot", liver=2),
        member("big", volume=3),
        member("dose", dose=10),
        member("rising", slope=0.8),
        member("none", organ=None),
    ]
    found = cohort.outliers({one.name: cohort.pooled(one) for one in usual + odd})
    assert {(scan, organ, reason.split()[reason.startswith("rel")]) for scan, organ, reason in found} == {
        ("hot", "liver", "uptake"),
        ("big", "liver", "volume"),
        ("dose", cohort.BODY, "uptake"),
        ("rising", "liver", "curve's"),
        ("none", "liver", "missing"),
    }


def test_the_cohort_page_in_a_browser(browser, tmp_path):
    from petseg.report.cohort import html

    organ = "<b>liver</b>"
    members = [member(f"sub-{n}", liver=3 if n == 2 else 1, organ=organ) for n in range(5)]
    page = html({one.name: "done" for one in members} | {"sub-9": "failed"}, members, {"sub-0": "a b.html"}, "lma")
    (tmp_path / "cohort.html").write_text(page, "utf-8")
    browser.get((tmp_path / "cohort.html").as_uri())
    assert "Failed, and left out: sub-9" in browser.find_element("id", "warnings").text
    assert len(browser.find_elements("css selector", ".organs path[data-scan]")) == 10
    assert len(browser.find_elements("css selector", ".organs .mean")) == 2
    assert browser.find_element("css selector", ".organs [stroke='#ff9f2e']").get_attribute("data-scan") == "2"
    assert [cell.text for cell in browser.find_elements("css selector", "#outliers td")][:2] == ["sub-2", organ]
    assert browser.find_element("link text", "sub-0").get_attribute("href") == (tmp_path / "a b.html").as_uri()
    assert browser.get_log("browser") == []


def test_a_misplaced_organ_is_found_however_the_subjects_lie_and_whatever_their_size():
    rng, organs = np.random.default_rng(1), ("brain", "heart", "liver", "spleen", "kidney", "urinary_bladder")
    usual = np.array([[0, 0, 90], [2, 5, 45], [-6, 4, 25], [12, -3, 18], [0, -8, 5], [0, 8, -35]])
    curves = petseg.Curves(np.ones((1, 6)), tuple(range(1, 7)), organs, np.ones(6))
    members = []
    for number in range(8):
        points = usual + rng.normal(0, 2, usual.shape)
        points[3] += (0, 0, -45) if number == 5 else 0
        points = Rotation.random(random_state=number).apply(points * rng.uniform(0.7, 1.4)) + rng.normal(0, 50, 3)
        present = (None, *organs[1:]) if number == 2 else organs
        members.append(cohort.Member(f"s{number}", curves, None, present, (), "", centres=tuple(points)))
    assert [outlier[:2] for outlier in cohort.misplaced(members)] == [("s5", "spleen")]


def test_a_groups_mean_and_sd_use_only_the_scans_that_cover_a_time():
    lines = [(np.array([1.0, 2, 3]), np.array([1.0, 2, 3])), (np.array([0.0, 2]), np.array([2.0, 6]))]
    np.testing.assert_allclose(cohort.mean_and_sd(lines), [[1, 2, 3], [2.5, 4, 3], [4.5**0.5, 8**0.5, np.nan]])


def test_the_animals_of_one_scan_are_compared_apart():
    first, second = cohort.animals(replace(member("bed"), subjects=("1", "2", "2"), centres=((0, 0, 0),) * 3))
    assert (first.name, cohort.pooled(first)["liver"][0], cohort.pooled(second)["liver"][0]) == ("bed subject 1", 5, 9)
