//! Dividing the unlabelled voxels near each region into layers.
//!
//! This is a separable distance transform of limited reach. A key holds a voxel's closeness to
//! the nearest region in its upper half and that region in its lower half, so one `max` finds both,
//! and zero means that no region is near.

use std::ops::Range;

use ndarray::ArrayView3;
use rayon::prelude::*;

use crate::simd::vectorized;
use crate::{Job, Result, ensure};

/// The squared thickness of one layer, in the units of a key.
const UNIT: u32 = 1 << 11;
const REGION: u32 = 0xFFFF;
const MAX_LAYERS: u32 = 5;

/// Number the domains of `labels` into `out`, which must hold zeros.
///
/// With `n` rising labels in `regions`, domain `i + 1` is region `regions[i]`, and domain
/// `layer × n + i + 1` holds the other voxels that are nearest to it and lie in that layer.
/// Each layer is `thickness` voxels deep along `(z, y, x)`.
pub fn surround(
    labels: ArrayView3<u32>,
    regions: &[u32],
    thickness: [f64; 3],
    layers: u32,
    out: &mut [u32],
    job: &Job,
) -> Result<()> {
    ensure!(out.len() == labels.len() && !out.is_empty(), "The output is not of the labels' size.");
    ensure!(regions.len() < REGION as usize, "Cannot surround {} regions.", regions.len());
    ensure!(
        layers <= MAX_LAYERS && thickness.iter().all(|t| (1.0..=1000.0).contains(t)),
        "Cannot make {layers} layers of {thickness:?} voxels."
    );
    let (nz, ny, nx) = labels.dim();
    let labels = labels.as_standard_layout();
    let labels = labels.as_slice().expect("standard layout");
    let inside = layers * layers * UNIT + 1;
    let [along_z, along_y, along_x] = thickness.map(|thickness| costs(thickness, layers));

    let planes = labels.par_chunks(ny * nx).map(|plane| {
        job.check()?;
        let mut rows = vec![Row::default(); ny];
        let (mut seeds, mut line) = (Row::default(), Row::default());
        for (y, labels) in plane.chunks(nx).enumerate() {
            vectorized!(_ => {
                if labels.iter().fold(0, |any, label| any | label) != 0 {
                    seeds.seed(labels, regions, inside);
                    line.clear(seeds.span(), along_x.len() / 2, nx);
                    along_x.iter().for_each(|&(shift, cost)| line.offer(&seeds, shift, cost));
                    for (y, cost) in reached(&along_y, y, ny) {
                        rows[y].widen(line.span());
                        rows[y].offer(&line, 0, cost);
                    }
                }
            });
        }
        Ok(rows)
    });
    let planes = planes.collect::<Result<Vec<_>>>()?;

    let count = regions.len() as u32;
    out.par_chunks_mut(ny * nx).enumerate().try_for_each(|(z, plane)| {
        let mut line = Row::default();
        for (y, out) in plane.chunks_mut(nx).enumerate() {
            let sources = || reached(&along_z, z, nz).map(|(z, cost)| (&planes[z][y], cost));
            let span = sources().map(|(row, _)| row.span()).fold(0..0, union);
            line.clear(span.clone(), 0, nx);
            vectorized!(_ => {
                sources().for_each(|(row, cost)| line.offer(row, 0, cost));
                for (domain, &key) in out[span.clone()].iter_mut().zip(&line.keys) {
                    let distance = inside - (key >> 16);
                    let beyond = |layer: u32| u32::from(distance > layer * layer * UNIT);
                    let layer: u32 = (0..MAX_LAYERS).map(beyond).sum();
                    *domain = if distance < inside { layer * count + (!key & REGION) } else { 0 };
                }
            });
        }
        job.check()
    })
}

/// Each step along an axis that stays within the layers, and what it takes off a key.
fn costs(thickness: f64, layers: u32) -> Vec<(isize, u32)> {
    let reach = (thickness * f64::from(layers)) as isize;
    let cost = |step: isize| ((step as f64 / thickness).powi(2) * f64::from(UNIT)).ceil() as u32;
    (-reach..=reach).map(|step| (step, cost(step) << 16)).collect()
}

#[inline(always)]
fn reached(costs: &[(isize, u32)], at: usize, len: usize) -> impl Iterator<Item = (usize, u32)> {
    let ends = costs.iter().filter_map(move |&(step, c)| Some((at.checked_add_signed(step)?, c)));
    ends.filter(move |&(end, _)| end < len)
}

fn union(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b,
        (_, true) => a,
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

/// The keys of that stretch of a row which is near a region. Most of a scan is air, and costs nothing.
#[derive(Clone, Default)]
struct Row {
    start: usize,
    keys: Vec<u32>,
}

impl Row {
    fn span(&self) -> Range<usize> {
        self.start..self.start + self.keys.len()
    }

    /// Become the labelled stretch of `labels`. The region is inverted so that ties go to the lowest.
    #[inline(always)]
    fn seed(&mut self, labels: &[u32], regions: &[u32], inside: u32) {
        self.start = labels.iter().position(|&label| label != 0).unwrap_or(0);
        let end = labels.iter().rposition(|&label| label != 0).map_or(0, |last| last + 1);
        self.keys.clear();
        for run in labels[self.start..end].chunk_by(|a, b| a == b) {
            let key = regions
                .binary_search(&run[0])
                .map_or(0, |i| inside << 16 | !(i as u32 + 1) & REGION);
            self.keys.resize(self.keys.len() + run.len(), key);
        }
    }

    /// Become zeros over `span` and `margin` more on either side, in a row of `len`.
    fn clear(&mut self, span: Range<usize>, margin: usize, len: usize) {
        self.start = span.start.saturating_sub(margin);
        self.keys.clear();
        self.keys.resize((span.end + margin).min(len) - self.start, 0);
    }

    /// Cover `span` too.
    fn widen(&mut self, span: Range<usize>) {
        let wanted = union(self.span(), span);
        if !self.keys.is_empty() && wanted.start < self.start {
            self.keys.splice(0..0, std::iter::repeat_n(0, self.start - wanted.start));
        }
        self.start = wanted.start;
        self.keys.resize(wanted.len(), 0);
    }

    /// Take the keys of `other`, moved by `shift` voxels at `cost`, wherever they are closer.
    #[inline(always)]
    fn offer(&mut self, other: &Row, shift: isize, cost: u32) {
        let offset = other.start as isize + shift - self.start as isize;
        let mine = self.keys.get_mut(offset.max(0) as usize..).unwrap_or_default();
        let theirs = other.keys.get((-offset).max(0) as usize..).unwrap_or_default();
        for (key, offered) in mine.iter_mut().zip(theirs) {
            *key = (*key).max(offered.saturating_sub(cost));
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array3;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn layers_match_a_search_of_every_labelled_voxel() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        let regions = [3, 70_000, 70_001];
        let draw = |_| regions.get(rng.random_range(0..400)).copied().unwrap_or(0);
        let labels = Array3::from_shape_fn((9, 14, 23), draw);
        let thickness = [1.0, 2.0, 4.0];
        let mut out = vec![0; labels.len()];
        surround(labels.view(), &regions, thickness, 2, &mut out, &Job::default()).unwrap();

        for (((z, y, x), _), domain) in labels.indexed_iter().zip(out) {
            let distances = labels.indexed_iter().filter_map(|((k, j, i), label)| {
                let steps = [4 * z.abs_diff(k), 2 * y.abs_diff(j), x.abs_diff(i)];
                Some((
                    steps.iter().map(|s| s * s).sum::<usize>(),
                    regions.binary_search(label).ok()?,
                ))
            });
            let (distance, region) = distances.min().unwrap();
            let layer = [0, 16, 64].iter().position(|&limit| distance <= limit);
            assert_eq!(domain as usize, layer.map_or(0, |layer| 3 * layer + region + 1));
        }
    }
}
