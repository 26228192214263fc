//! From frames to features: the mean image, the body's voxels, and linear algebra on their curves.
//!
//! Curves are a `(frames, voxels)` matrix, so that a frame is contiguous.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView1, ArrayView2, ArrayView3, ArrayViewMut2, ArrayViewMut3};
use ndarray::{Axis, Zip};
use rayon::prelude::*;

use crate::{Job, Result, ensure};

/// The voxels in one task of a loop over a frame.
const BLOCK: usize = 1 << 16;
/// The voxels in one matrix product: few enough to stay in cache and to sum well in `f32`.
const TILE: usize = 1 << 10;

#[inline(always)]
pub(crate) fn finite_or_zero(value: f32) -> f32 {
    if value.is_finite() { value } else { 0.0 }
}

/// Add `weight * frame` to `total`. A missing value adds nothing.
pub fn accumulate(total: &mut [f32], frame: &[f32], weight: f32) -> Result<()> {
    ensure!(frame.len() == total.len(), "The frames differ in size. Put them on one grid.");
    total.par_chunks_mut(BLOCK).zip(frame.par_chunks(BLOCK)).for_each(|(total, frame)| {
        total.iter_mut().zip(frame).for_each(|(t, &v)| *t += weight * finite_or_zero(v));
    });
    Ok(())
}

/// Copy a box of a frame, with zero for each missing value.
pub fn copy_finite(source: ArrayView3<f32>, mut target: ArrayViewMut3<f32>) {
    Zip::from(&mut target).and(source).par_for_each(|t, &value| *t = finite_or_zero(value));
}

/// The voxels of a mask, as runs.
pub struct Selection {
    /// The runs of each block of the mask, and the number of voxels in them.
    blocks: Vec<(Vec<Range<usize>>, usize)>,
    voxels: usize,
}

impl Selection {
    pub fn new(mask: &[bool]) -> Self {
        let block = |(index, block): (usize, &[bool])| {
            let (mut runs, mut end) = (Vec::new(), index * BLOCK);
            for run in block.chunk_by(|a, b| a == b) {
                end += run.len();
                runs.extend(run[0].then_some(end - run.len()..end));
            }
            let count = runs.iter().map(Range::len).sum();
            (runs, count)
        };
        Self { blocks: mask.par_chunks(BLOCK).enumerate().map(block).collect(), voxels: mask.len() }
    }

    pub fn count(&self) -> usize {
        self.blocks.iter().map(|(_, count)| count).sum()
    }

    /// Copy the selected voxels of `frame` to `values`, and tell whether all are finite.
    pub fn gather(&self, frame: &[f32], mut values: &mut [f32]) -> Result<bool> {
        ensure!(
            frame.len() == self.voxels && values.len() == self.count(),
            "The image has {} voxels but the mask has {}. Put both on one grid.",
            frame.len(),
            self.voxels
        );
        let parts: Vec<_> =
            self.blocks.iter().filter_map(|(_, count)| values.split_off_mut(..*count)).collect();
        let copy = |(part, (runs, _)): (&mut [f32], &(Vec<Range<usize>>, usize))| {
            let mut end = 0;
            for run in runs {
                end += run.len();
                part[end - run.len()..end].copy_from_slice(&frame[run.clone()]);
            }
            part.iter().fold(true, |all, value| all & value.is_finite())
        };
        Ok(parts.into_par_iter().zip(&self.blocks).map(copy).reduce(|| true, |a, b| a & b))
    }
}

/// The sum of `term` over `values`, in independent lanes that the compiler turns into SIMD.
fn sum_of(values: &[f32], term: impl Fn(f64) -> f64 + Sync) -> f64 {
    let block = |block: &[f32]| {
        let (chunks, rest) = block.as_chunks::<8>();
        let mut lanes = [0.0; 8];
        for chunk in chunks {
            lanes.iter_mut().zip(chunk).for_each(|(lane, &value)| *lane += term(value.into()));
        }
        lanes.into_iter().chain(rest.iter().map(|&value| term(value.into()))).sum()
    };
    values.par_chunks(BLOCK).map(block).collect::<Vec<f64>>().iter().sum()
}

/// Each frame's mean and its sum of squared deviations from that mean.
pub fn moments(curves: &[f32], voxels: usize) -> (Vec<f64>, Vec<f64>) {
    let frame = |values: &[f32]| {
        let mean = sum_of(values, |value| value) / voxels as f64;
        (mean, sum_of(values, |value| (value - mean).powi(2)))
    };
    curves.par_chunks(voxels.max(1)).map(frame).unzip()
}

/// `out = (curves - centre) * factor`, with one centre and one factor per frame.
pub fn rescale(
    curves: ArrayView2<f32>,
    centre: ArrayView1<f32>,
    factor: ArrayView1<f32>,
    mut out: ArrayViewMut2<f32>,
) {
    let frames = Zip::from(out.rows_mut()).and(curves.rows()).and(centre).and(factor);
    frames.par_for_each(|mut out, frame, &centre, &factor| {
        out.zip_mut_with(&frame, |out, &value| *out = (value - centre) * factor);
    });
}

fn centred(tile: ArrayView2<f32>, centre: ArrayView1<f32>) -> Array2<f32> {
    let mut tile = tile.to_owned();
    Zip::from(tile.rows_mut()).and(centre).for_each(|mut frame, &centre| frame -= centre);
    tile
}

/// The sum over voxels of the outer product of `curve - centre` with itself.
pub fn scatter(curves: ArrayView2<f32>, centre: ArrayView1<f32>, job: &Job) -> Result<Array2<f64>> {
    let zeros = || Array2::<f64>::zeros((curves.nrows(), curves.nrows()));
    let block = |block: ArrayView2<f32>| {
        let mut total = zeros();
        for tile in block.axis_chunks_iter(Axis(1), TILE) {
            let tile = centred(tile, centre);
            total.zip_mut_with(&tile.dot(&tile.t()), |total, &part| *total += f64::from(part));
            job.check()?;
        }
        Ok(total)
    };
    let blocks = curves.axis_chunks_iter(Axis(1), (curves.ncols() / 64).max(TILE));
    let totals: Vec<_> = blocks.into_par_iter().map(block).collect::<Result<_>>()?;
    Ok(totals.iter().fold(zeros(), |sum, total| sum + total))
}

/// `out = axes · (curves - centre)`, where each row of `axes` has one weight per frame.
pub fn project(
    curves: ArrayView2<f32>,
    centre: ArrayView1<f32>,
    axes: ArrayView2<f32>,
    mut out: ArrayViewMut2<f32>,
    job: &Job,
) -> Result<()> {
    let tiles = curves.axis_chunks_iter(Axis(1), TILE).into_par_iter();
    tiles.zip(out.axis_chunks_iter_mut(Axis(1), TILE)).try_for_each(|(tile, mut out)| {
        general_mat_mul(1.0, &axes, &centred(tile, centre), 0.0, &mut out);
        job.check()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gathering_crosses_blocks_and_notices_missing_values() {
        let mask: Vec<_> = (0..2 * BLOCK + 5).map(|voxel| voxel % 7 > 1).collect();
        let mut frame: Vec<_> = (0..mask.len()).map(|voxel| voxel as f32).collect();
        let expected: Vec<_> = frame.iter().copied().filter(|&v| mask[v as usize]).collect();
        let (selection, mut values) = (Selection::new(&mask), vec![0.0; expected.len()]);
        frame[0] = f32::NAN;
        assert_eq!(selection.gather(&frame, &mut values), Ok(true));
        assert_eq!(values, expected);
        frame[2] = f32::NAN;
        assert_eq!(selection.gather(&frame, &mut values), Ok(false));
    }
}
