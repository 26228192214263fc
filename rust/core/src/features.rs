//! From frames to features: the mean image, the body's voxels, and linear algebra on their curves.
//!
//! Curves are a `(frames, voxels)` matrix, so that a frame is contiguous.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView1, ArrayView2, ArrayView3, ArrayViewMut2, ArrayViewMut3};
use ndarray::{Axis, Zip};
use rayon::prelude::*;

use crate::runs::runs_of;
use crate::simd::*;
use crate::{Job, Result, ensure};

/// The voxels in one task of a loop over a frame.
const BLOCK: usize = 1 << 16;
/// The voxels in one matrix product: few enough to stay in cache and to sum well in `f32`.
const TILE: usize = 1 << 10;

#[inline(always)]
pub(crate) fn finite_or_zero(value: f32) -> f32 {
    if value.is_finite() { value } else { 0.0 }
}

#[inline(always)]
pub(crate) fn finite_lanes<S: Simd, V: SimdFloat<S, Element = f32>>(values: V) -> V {
    values.is_finite().select(values, V::splat(values.token(), 0.0))
}

/// `sums += weight × values`, where they are finite. There are at least as many values as sums.
#[inline(always)]
pub(crate) fn add_finite<S: Simd>(simd: S, values: &[f32], weight: f32, sums: &mut [f32]) {
    let whole = sums.len() - sums.len() % S::f32s::LEN;
    for at in (0..whole).step_by(S::f32s::LEN) {
        store::<S>(load(simd, sums, at) + finite_lanes(load(simd, values, at)) * weight, sums, at);
    }
    for at in whole..sums.len() {
        sums[at] += weight * finite_or_zero(values[at]);
    }
}

/// Add `weight * frame` to `total`. A missing value adds nothing.
pub fn accumulate(total: &mut [f32], frame: &[f32], weight: f32) -> Result<()> {
    ensure!(frame.len() == total.len(), "The frames differ in size. Put them on one grid.");
    total.par_chunks_mut(BLOCK).zip(frame.par_chunks(BLOCK)).for_each(|(total, frame)| {
        vectorized!(simd => add_finite(simd, frame, weight, total));
    });
    Ok(())
}

/// Copy a box of a frame, with zero for each missing value.
pub fn copy_finite(source: ArrayView3<f32>, mut target: ArrayViewMut3<f32>) {
    Zip::from(&mut target).and(source).par_for_each(|t, &value| *t = finite_or_zero(value));
}

/// A row, and some columns in it.
type RowRun = (usize, Range<usize>);

/// The voxels of a mask, as runs along x.
pub struct Selection {
    /// For each slice its runs, and the number of voxels in them.
    slices: Vec<(Vec<RowRun>, usize)>,
    shape: (usize, usize, usize),
}

impl Selection {
    pub fn new(mask: ArrayView3<bool>) -> Self {
        let slice = |plane: ArrayView2<bool>| {
            let mut runs = Vec::new();
            for (y, row) in plane.outer_iter().enumerate() {
                let row = row.as_standard_layout();
                let inside = runs_of(row.as_slice().expect("standard layout")).filter(|run| run.1);
                runs.extend(inside.map(|(run, _)| (y, run)));
            }
            let count = runs.iter().map(|(_, run)| run.len()).sum();
            (runs, count)
        };
        Self { slices: mask.outer_iter().into_par_iter().map(slice).collect(), shape: mask.dim() }
    }

    pub fn count(&self) -> usize {
        self.slices.iter().map(|(_, count)| count).sum()
    }

    /// Copy the selected voxels of `frame` to `values`, and tell whether all are finite.
    pub fn gather(&self, frame: ArrayView3<f32>, mut values: &mut [f32]) -> Result<bool> {
        ensure!(
            frame.dim() == self.shape && values.len() == self.count(),
            "The image has {} voxels but the mask has the shape {:?}. Put both on one grid.",
            frame.len(),
            self.shape
        );
        let parts: Vec<_> =
            self.slices.iter().filter_map(|(_, count)| values.split_off_mut(..*count)).collect();
        let copy = |(z, part): (usize, &mut [f32])| {
            let (plane, mut end) = (frame.index_axis(Axis(0), z), 0);
            for (y, run) in &self.slices[z].0 {
                let row = plane.row(*y);
                let row = row.as_standard_layout();
                end += run.len();
                part[end - run.len()..end]
                    .copy_from_slice(&row.as_slice().expect("standard layout")[run.clone()]);
            }
            vectorized!(_ => part.iter().fold(true, |all, value| all & value.is_finite()))
        };
        Ok(parts.into_par_iter().enumerate().map(copy).reduce(|| true, |a, b| a & b))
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
    use ndarray::{Array3, s};

    use super::*;

    #[test]
    fn gathering_takes_any_view_and_notices_missing_values() {
        let mut frame =
            Array3::from_shape_fn((3, 4, 40), |(z, y, x)| (z * 160 + y * 40 + x) as f32);
        let mask = frame.slice(s![.., 1.., 2..]).mapv(|value| value % 7.0 > 1.0);
        let expected: Vec<_> =
            frame.slice(s![.., 1.., 2..]).iter().copied().filter(|v| v % 7.0 > 1.0).collect();
        let (selection, mut values) = (Selection::new(mask.view()), vec![0.0; expected.len()]);
        frame[[0, 1, 2]] = f32::NAN;
        assert_eq!(selection.gather(frame.slice(s![.., 1.., 2..]), &mut values), Ok(true));
        assert_eq!(values, expected);
        frame[[0, 1, 4]] = f32::NAN;
        assert_eq!(selection.gather(frame.slice(s![.., 1.., 2..]), &mut values), Ok(false));
    }
}
