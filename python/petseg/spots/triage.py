"""Telling lesions from normal uptake and from doubtful foci, by their contrast, their shape and their place.

The rules are those of a reader of FDG scans. Lengths are a person's, in millimetres, and are scaled for animals.
"""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from petseg._base.arrays import Doubles
from petseg.morphology import dilated
from petseg.organs.found import Organs
from petseg.spots.foci import EXCRETING_OR_AVID, Spot
from petseg.spots.parameters import READING, LesionRules
from petseg.spots.relief import Relief
from petseg.spots.shapes import Patch

__all__ = ["Triage", "Verdict"]

_KIDNEYS = ("kidney", "kidney_left", "kidney_right")
_LUNGS = ("lung", "lung_left", "lung_right")
_LEFT, _BACK, _HEAD = range(3)


class Verdict(NamedTuple):
    """What a focus is taken for, and for all but a lesion why."""

    kind: Literal["lesion", "doubtful", "normal"]
    reason: str = ""


class Triage:
    """Judges the foci of one subject. Rules that need an organ do not apply where it is out of view."""

    def __init__(self, relief: Relief, organs: Organs, subject: int = 1, reading: LesionRules = READING) -> None:
        self.relief, self.organs, self.subject, self.reading = relief, organs, subject, reading
        self.pose = organs.poses.get(subject)
        directions = [self.pose.left, self.pose.back, self.pose.head] if self.pose else np.eye(3)
        self._scale = self.pose.scale if self.pose and self.pose.species != "human" else 1.0
        self._frame = relief.voxel_mm[:, None] * np.transpose(directions) / self._scale
        """Turns voxel indices into millimetres to the left, the back and the head."""

    def judge(self, spot: Spot) -> Verdict:
        site = self.site(spot)
        if site in EXCRETING_OR_AVID:
            return Verdict("normal", site)
        if self._is_rim_of_organ(spot):
            return Verdict("doubtful" if self._is_convincing(spot, site) else "normal", "joined to an avid organ")
        if self._is_by_ureter(spot):
            is_urine = self._elongation(spot) > self.reading.elongated and self._uptake(spot) > 1
            return Verdict("normal", "ureter") if is_urine else self._doubted(spot, "by the ureter")
        if not self._is_convincing(spot, site):
            return self._doubted(spot, "faint")
        if site in ("brain", "thyroid_gland"):
            return Verdict("doubtful", f"in the {site.replace('_', ' ')}")
        if site is None:
            for reason, applies in (
                ("at the end of the view", self._is_cut_off),
                ("in the arm, like an injection site", self._is_in_arm),
                ("symmetrical, like glands or tonsils", self._is_paired),
                ("diffuse, like the mouth", self._is_mouth),
                ("like the testes", self._is_genital),
                ("like bowel", self._is_bowel),
            ):
                if applies(spot):
                    return Verdict("doubtful", reason)
        return Verdict("lesion")

    def site(self, spot: Spot) -> str | None:
        """The organ that holds the spot's peak or, since an organ's outline may spare a lesion, most of its border."""
        label = spot.site
        if not label:
            border = dilated(spot.patch.mask, self.relief.in_voxels(1.5)) & ~spot.patch.mask
            counts = np.bincount(self.organs.labels[spot.patch.box][border], minlength=1)
            label = int(counts.argmax())
        return self.organs.found[label].organ if label else None

    def _doubted(self, spot: Spot, reason: str) -> Verdict:
        """What is both faint and indistinct is not worth a reader's time."""
        is_distinct = self._is_small(spot) and spot.significance >= self.reading.doubtful_significance
        return Verdict("doubtful" if is_distinct or self._uptake(spot) >= 1 else "normal", reason)

    def _is_convincing(self, spot: Spot, site: str | None) -> bool:
        """A small focus must be distinct from the noise, and a larger one hotter than the liver."""
        reading, contrast = self.reading, spot.height / max(spot.background, 0.1 * self.relief.unit)
        is_hot = self._uptake(spot) >= reading.hot and contrast >= reading.hot_contrast
        if is_hot and self._volume_ml(spot) > reading.spike_ml:
            return True
        in_organ = site in ("liver", "spleen", *_LUNGS)
        significance = reading.significance_in_organ if in_organ else reading.significance
        if self._is_small(spot):
            is_round = self._elongation(spot) <= reading.elongated and self._isolation(spot) >= reading.isolated
            if not in_organ and contrast < reading.small_contrast:
                significance = reading.significance_if_pale
            return is_round and spot.significance >= significance and self._uptake(spot) >= reading.least_uptake
        is_warm = self._uptake(spot) >= reading.warm and contrast >= (
            reading.contrast_in_organ if in_organ else reading.contrast
        )
        return is_warm and spot.significance >= reading.significance_in_organ

    def _is_rim_of_organ(self, spot: Spot) -> bool:
        """Whether it touches the brain, heart, a kidney or the bladder with no dip between, like a renal pelvis."""
        beside = dilated(spot.patch.mask, self.relief.in_voxels(1))
        labels = self.organs.labels[spot.patch.box]
        contact = beside & np.isin(labels, self.organs.numbers("brain", *EXCRETING_OR_AVID))
        if not contact.any() or self.site(spot) == "brain":
            return False
        return bool(self.relief.smooth[spot.patch.box][contact].max() > self.reading.rim * spot.height)

    def _is_by_ureter(self, spot: Spot) -> bool:
        """Whether a thin focus lies on the way from a kidney to the bladder: down the psoas, then the pelvic wall."""
        kidneys, bladder = self._places(*_KIDNEYS), self._places("urinary_bladder")
        if not (len(kidneys) and len(bladder)) or self._axes(spot)[1] > self.reading.ureter_mm:
            return False
        place, top, bottom = spot.peak @ self._frame, kidneys.mean(axis=0), bladder.mean(axis=0)
        way = (top[_HEAD] - place[_HEAD]) / max(top[_HEAD] - bottom[_HEAD], 1)
        sideways = abs(place[_LEFT] - self._midline(place[_HEAD]))
        depth = place[_BACK] - np.interp(way, (0, 0.55, 1), (top[_BACK] - 20, top[_BACK] - 45, bottom[_BACK] + 20))
        return bool(0 <= way <= 1.02 and 15 <= sideways <= 65 and abs(depth) <= 35)

    def _is_bowel(self, spot: Spot) -> bool:
        """Whether it lies in the abdominal cavity, unless it is too round, isolated and distinct for bowel."""
        above, kidneys, bladder = self._places("liver"), self._places(*_KIDNEYS), self._places("urinary_bladder")
        if not (len(above) or len(bladder)):
            return False
        place = spot.peak @ self._frame
        top = above[:, _HEAD].max() if len(above) else bladder[:, _HEAD].max() + 300
        bottom = bladder[:, _HEAD].min() - 30 if len(bladder) else top - 400
        # The cavity narrows into the pelvis, and reaches back to the kidneys or, in the pelvis, to the rectum.
        half_width = np.interp(place[_HEAD], (bottom, bottom + 130), (60, 150))
        rear = np.inf
        if len(kidneys) and self.pose and "back" in self.pose.settled:
            rear = kidneys[:, _BACK].mean() + 25
        sideways = abs(place[_LEFT] - self._midline(place[_HEAD]))
        reading = self.reading
        if not bottom <= place[_HEAD] <= top:
            return False
        if sideways > half_width or place[_BACK] > rear:  # a loop may reach beyond this rough cavity
            return self._isolation(spot) < reading.joined and spot.significance < reading.doubtful_significance
        is_ball = self._elongation(spot) <= reading.round and self._isolation(spot) >= reading.isolated_in_abdomen
        is_distinct = spot.significance >= reading.significance_in_abdomen
        if self._is_small(spot):
            return not (is_ball and is_distinct)
        is_node = is_distinct and self._uptake(spot) >= reading.hot and self._bulk(spot) >= reading.even
        is_solid = self._uptake(spot) >= reading.intense and self._bulk(spot) >= reading.solid
        is_mass = is_solid or (is_distinct and self._uptake(spot) >= reading.extreme)
        return not (is_ball and (is_node or is_mass))

    def _is_in_head(self, spot: Spot) -> bool:
        brain, lungs, place = self._places("brain"), self._places(*_LUNGS), spot.peak @ self._frame
        below_brain = brain[:, _HEAD].max() - 260 if len(brain) else np.inf
        lowest = lungs[:, _HEAD].max() if len(lungs) else below_brain
        return bool(place[_HEAD] > lowest and abs(place[_LEFT] - self._midline(place[_HEAD])) < 90)

    def _is_mouth(self, spot: Spot) -> bool:
        """Whether it is the diffuse uptake of the tongue and the lining of the mouth."""
        return self._is_in_head(spot) and self._volume_ml(spot) > 80 and self._bulk(spot) * self._uptake(spot) < 1.3

    def _is_paired(self, spot: Spot) -> bool:
        """Whether a focus in the head or neck has its like on the other side. An intense one must be very like it."""
        if not self._is_in_head(spot):
            return False
        centre = spot.patch.voxels.mean(axis=0) @ self._frame
        midline = self._midline(centre[_HEAD])
        if abs(centre[_LEFT] - midline) < 10:  # the tonsils, the tongue and the larynx meet in the middle
            return self._uptake(spot) < self.reading.hot
        # A head that is turned or tilted moves the jaw off the midline, which matters unless the focus is intense.
        shifts = (0,) if self._uptake(spot) >= self.reading.intense else (0, -12, 12)
        return any(self._is_mirrored(spot, centre, midline + shift) for shift in shifts)

    def _is_mirrored(self, spot: Spot, centre: Doubles, midline: float) -> bool:
        relief, reading, sideways = self.relief, self.reading, centre[_LEFT] - midline
        if abs(sideways) < 10:
            return False
        mirrored = np.round(np.linalg.solve(self._frame.T, centre - (2 * sideways, 0, 0))).astype(int)
        shape = relief.smooth.shape
        near = Patch.of(np.clip(mirrored, 0, np.subtract(shape, 1)), shape, relief.in_voxels(4))
        others = np.setdiff1d(relief.basins.labels[near.box], [0, *spot.patch.values(relief.basins.labels)])
        others = others[self.organs.labels[tuple(relief.basins.peaks[others].T)] == 0]
        apart_mm = np.linalg.norm((relief.basins.peaks[others] - mirrored) @ self._frame, axis=1)
        others = others[apart_mm <= reading.mirror_mm + self._axes(spot)[2] / 3]
        rise = relief.basins.heights[others].max(initial=0) - spot.background
        ratio = rise / max(spot.height - spot.background, 1e-6 * relief.unit)
        alike = reading.very_alike if self._uptake(spot) >= reading.intense else reading.alike
        return bool(alike <= ratio <= 1 / alike)

    def _is_genital(self, spot: Spot) -> bool:
        bladder = self._places("urinary_bladder")
        if not len(bladder) or self._is_small(spot) or self._uptake(spot) >= self.reading.intense:
            return False
        left, back, head = spot.peak @ self._frame - bladder.mean(axis=0)
        return bool(abs(left) < 45 and back < 10 and -190 < head < -40)

    def _is_in_arm(self, spot: Spot) -> bool:
        """Whether a small focus lies farther to the side than any trunk reaches."""
        if not self.pose or self.pose.species != "human" or self._volume_ml(spot) > 100:
            return False
        place = spot.peak @ self._frame
        return abs(place[_LEFT] - self._midline(place[_HEAD])) > self.reading.arm_mm

    def _is_cut_off(self, spot: Spot) -> bool:
        """Whether its peak lies in the last slices of a scan of the body, as that of a brain does that is cut off."""
        if not self.pose:
            return False
        axis = int(np.argmax(np.abs(self.pose.head)))
        to_end = min(spot.peak[axis], self.relief.smooth.shape[axis] - 1 - spot.peak[axis])
        touches = np.isin((0, self.relief.smooth.shape[axis] - 1), spot.patch.voxels[:, axis]).any()
        return bool(touches and to_end * self.relief.voxel_mm[axis] / self._scale < 25)

    def _uptake(self, spot: Spot) -> float:
        """The spot's peak over the liver's level."""
        return spot.height / self._liver_level

    @cached_property
    def _liver_level(self) -> float:
        """The liver's median, within the range of healthy livers; their typical level if it is out of view."""
        voxels = self._voxels("liver")
        low, typical, high = (level * self.relief.unit for level in self.reading.liver_levels)
        return float(np.clip(np.median(self.relief.smooth[tuple(voxels.T)]), low, high)) if len(voxels) else typical

    def _isolation(self, spot: Spot) -> float:
        """1 if the image falls to the background on every way to something hotter, and less on a ridge."""
        return (spot.height - spot.saddle) / max(spot.height - spot.background, 1e-6 * self.relief.unit)

    def _bulk(self, spot: Spot) -> float:
        """The spot's median over its peak: low for a coil of bowel or a cavity's lining."""
        return float(np.median(spot.patch.values(self.relief.smooth))) / spot.height

    def _volume_ml(self, spot: Spot) -> float:
        return spot.patch.size * float(self.relief.voxel_mm.prod()) / self._scale**3 / 1000

    def _is_small(self, spot: Spot) -> bool:
        return self._volume_ml(spot) <= self.reading.small_ml

    def _axes(self, spot: Spot) -> Doubles:
        """The diameters of the ellipsoid with the spot's second moments, rising."""
        moments = np.cov((spot.patch.voxels @ self._frame).T, ddof=0) + self._frame.T @ self._frame / 12
        return 2 * np.sqrt(5 * np.linalg.eigvalsh(moments))

    def _elongation(self, spot: Spot) -> float:
        """The longest diameter over the middle one. Below the scanner's blur, a diameter means nothing."""
        _, middle, longest = np.maximum(self._axes(spot), 10)
        return float(longest / middle)

    def _midline(self, height: float) -> float:
        """How far to the left the body's middle is at this height, from the organs that lie evenly around it."""
        heights, lefts = self._spine
        return float(np.interp(height, heights, lefts))

    @cached_property
    def _spine(self) -> tuple[Doubles, Doubles]:
        middles = []
        for names, least_width in ((["urinary_bladder"], 0), (_KIDNEYS, 120), (_LUNGS, 180), (["brain"], 0)):
            if len(places := self._places(*names)):
                right, left = np.quantile(places[:, _LEFT], (0.02, 0.98))
                if left - right >= least_width:  # one of a pair is not enough
                    middles.append((places[:, _HEAD].mean(), (left + right) / 2))
        if not middles:
            body = np.argwhere(self.relief.basins.labels[::4, ::4, ::4]) * 4 @ self._frame
            middles.append((0, np.median(body[:, _LEFT])))
        heights, lefts = np.transpose(sorted(middles))
        return heights, lefts

    def _places(self, *names: str) -> Doubles:
        return self._voxels(*names) @ self._frame

    def _voxels(self, *names: str) -> np.ndarray:
        """An even sample of these organs' voxels."""
        voxels, labels = self._sample
        return voxels[np.isin(labels, self.organs.numbers(*names, subject=self.subject))]

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        step = self.relief.in_voxels(2.5)
        coarse = self.organs.labels[:: step[0], :: step[1], :: step[2]]
        return np.argwhere(coarse) * step, coarse[coarse > 0]
