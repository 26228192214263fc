//! The regions of a label image: their sizes, their sums in a frame, and which of them touch.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fearless_simd::{f32x8, mask32x8};
use ndarray::ArrayView3;
use rayon::prelude::*;

use crate::runs::runs_of;
use crate::simd::*;
use crate::{Job, Result, ensure};

/// The voxels scanned by one task.
const BLOCK: usize = 1 << 18;

/// Consecutive voxels of one region.
#[derive(Clone, Copy)]
struct Run {
    start: usize,
    len: u32,
    region: u32,
}

impl Run {
    fn voxels(&self) -> Range<usize> {
        self.start..self.start + self.len as usize
    }
}

/// A label image as runs, so that a pass over a frame touches only labelled voxels.
pub struct Regions {
    /// The labels that occur, rising and without 0.
    pub labels: Vec<u32>,
    /// The number of voxels of each.
    pub sizes: Vec<u64>,
    voxels: usize,
    /// In voxel order; `region` indexes `labels`.
    runs: Vec<Run>,
}

impl Regions {
    pub fn new(image: &[u32]) -> Self {
        let blocks = image.par_chunks(BLOCK).enumerate();
        let mut runs: Vec<Run> =
            blocks.flat_map_iter(|(index, block)| labelled_runs(block, index * BLOCK)).collect();
        let labels = distinct_labels(&runs);
        let dense = labels.last().is_none_or(|&last| last as usize == labels.len());
        runs.par_iter_mut().for_each(|run| {
            let rank = || labels.partition_point(|&label| label < run.region) as u32;
            run.region = if dense { run.region - 1 } else { rank() };
        });
        let mut sizes = vec![0; labels.len()];
        for run in &runs {
            sizes[run.region as usize] += u64::from(run.len);
        }
        Self { labels, sizes, voxels: image.len(), runs }
    }

    /// Each region's sum of the finite values in `frame`, and how many those are.
    pub fn sums(&self, frame: &[f32]) -> Result<(Vec<f64>, Vec<u64>)> {
        ensure!(
            frame.len() == self.voxels,
            "The image has {} voxels but the labels have {}. Put both on one grid.",
            frame.len(),
            self.voxels
        );
        let regions = self.labels.len();
        // Each block has its own totals, so it must be long beside them.
        let block = (self.runs.len() / 64).max(4 * regions).max(1024);
        let blocks: Vec<Vec<(f64, u64)>> = (self.runs.par_chunks(block))
            .map(|runs| {
                let mut totals = vec![(0.0, 0); regions];
                vectorized!(simd => for run in runs {
                    let (sum, count) = finite_sum(simd, frame, run.voxels());
                    let total = &mut totals[run.region as usize];
                    *total = (total.0 + sum, total.1 + count);
                });
                totals
            })
            .collect();
        let total = |region: usize| {
            blocks.iter().fold((0.0, 0), |(sum, n), b| (sum + b[region].0, n + b[region].1))
        };
        Ok((0..regions).map(total).unzip())
    }
}

/// The sum of the finite values among the `voxels` of a frame, and their number.
///
/// Most runs are shorter than a vector, and so take one step with no branch that depends on their length.
#[inline(always)]
fn finite_sum<S: Simd>(simd: S, frame: &[f32], voxels: Range<usize>) -> (f64, u64) {
    const LANES: usize = 8;
    let (mut sums, mut count) = ([0.0; LANES], 0);
    for start in voxels.clone().step_by(LANES) {
        let values = match frame[start..].first_chunk() {
            Some(whole) => f32x8::load_array_ref(simd, whole),
            None => f32x8::from_fn(simd, |lane| frame.get(start + lane).copied().unwrap_or(0.0)),
        };
        let in_run = mask32x8::from_bitmask(simd, (1 << (voxels.end - start).min(LANES)) - 1);
        let counted = values.is_finite() & in_run;
        let values = counted.select(values, f32x8::splat(simd, 0.0)).to_array();
        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += f64::from(value));
        count += u64::from(counted.to_bitmask().count_ones());
    }
    let [a, b, c, d, e, f, g, h] = sums;
    (((a + e) + (c + g)) + ((b + f) + (d + h)), count)
}

/// The runs of a block that starts at voxel `offset`, with the label as their `region`.
fn labelled_runs(block: &[u32], offset: usize) -> impl Iterator<Item = Run> {
    let labelled = runs_of(block).filter(|&(_, label)| label != 0);
    labelled.map(move |(run, region)| Run {
        start: offset + run.start,
        len: run.len() as u32,
        region,
    })
}

fn distinct_labels(runs: &[Run]) -> Vec<u32> {
    let largest = runs.iter().map(|run| run.region).max().unwrap_or(0);
    // A table of flags is quickest, but a few huge labels must not cost gigabytes.
    if largest as usize > runs.len().max(1 << 16) {
        return runs.iter().map(|run| run.region).collect::<BTreeSet<_>>().into_iter().collect();
    }
    let mut seen = vec![false; largest as usize + 1];
    runs.iter().for_each(|run| seen[run.region as usize] = true);
    (1..=largest).filter(|&label| seen[label as usize]).collect()
}

/// For each pair of regions that share voxel faces, lower label first, the number of those faces.
pub fn neighbours(image: ArrayView3<u32>, job: &Job) -> Result<BTreeMap<(u32, u32), u64>> {
    let slice = |z: usize| {
        let mut pairs = Vec::new();
        for ((y, x), &a) in image.index_axis(ndarray::Axis(0), z).indexed_iter() {
            if a != 0 {
                let ahead = [(z, y, x + 1), (z, y + 1, x), (z + 1, y, x)];
                let others = ahead.into_iter().filter_map(|at| image.get(at).copied());
                pairs.extend(others.filter(|&b| b != 0 && b != a).map(|b| (a.min(b), a.max(b))));
            }
        }
        pairs.sort_unstable();
        job.check()?;
        Ok(pairs.chunk_by(|a, b| a == b).map(|same| (same[0], same.len() as u64)).collect())
    };
    let slices: Vec<Vec<_>> =
        (0..image.dim().0).into_par_iter().map(slice).collect::<Result<_>>()?;
    let mut faces = BTreeMap::new();
    for (pair, count) in slices.into_iter().flatten() {
        *faces.entry(pair).or_default() += count;
    }
    Ok(faces)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_skip_background_and_missing_values() {
        let regions = Regions::new(&[0, 7, 7, u32::MAX, 7]);
        assert_eq!((&regions.labels, &regions.sizes), (&vec![7, u32::MAX], &vec![3, 1]));
        let totals = regions.sums(&[9.0, 1.0, f32::NAN, 4.0, 2.0]);
        assert_eq!(totals, Ok((vec![3.0, 4.0], vec![2, 1])));
    }
}
