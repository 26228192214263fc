//! Separable resampling: a box average where the new grid is coarser, linear interpolation elsewhere.

use std::ops::Range;

use ndarray::{Array4, ArrayView2, ArrayView3, ArrayView4};
use rayon::prelude::*;

use crate::runs::runs_of;
use crate::simd::{vectorized, weighted_sum};
use crate::{Job, Result, ensure};

/// An axis of the new grid: its first centre and its step, both in old voxels, and its length.
pub type Axis = (f64, f64, usize);

/// The old voxels from `first` on that make up a new one.
struct Taps {
    first: usize,
    weights: Vec<f32>,
}

impl Taps {
    /// Beyond its ends, an axis of `len` repeats its outermost voxel.
    fn along((start, step, count): Axis, len: usize) -> Vec<Self> {
        let half = step.abs().max(1.0) / 2.0;
        let taps = |centre: f64| {
            let centre = centre.clamp(0.0, len as f64 - 1.0) + 0.5;
            let (low, high) = ((centre - half).max(0.0), (centre + half).min(len as f64));
            let overlap = |at: usize| high.min(at as f64 + 1.0) - low.max(at as f64);
            let old = low as usize..high.ceil() as usize;
            let weights = old.map(|at| (overlap(at) / (high - low)) as f32).collect();
            Self { first: low as usize, weights }
        };
        (0..count).map(|at| taps(start + at as f64 * step)).collect()
    }

    fn terms(&self) -> impl Iterator<Item = (usize, f32)> {
        (self.first..).zip(self.weights.iter().copied())
    }

    fn span(all: &[Self]) -> Range<usize> {
        let start = all.iter().map(|taps| taps.first).min().unwrap_or(0);
        start..all.iter().map(|taps| taps.first + taps.weights.len()).max().unwrap_or(0)
    }
}

/// Resample the volumes `(channels, z, y, x)` to the grid of `axes`.
pub fn resample(volumes: ArrayView4<f32>, axes: [Axis; 3], job: &Job) -> Result<Array4<f32>> {
    let (channels, nz, ny, nx) = volumes.dim();
    let volumes = volumes.as_standard_layout();
    let values = volumes.as_slice().expect("standard layout");
    resample_rows([channels, nz, ny, nx], axes, job, |z, y, columns, weight, out| {
        for (channel, out) in out.chunks_exact_mut(columns.len()).enumerate() {
            add(&values[((channel * nz + z) * ny + y) * nx + columns.start..], weight, out);
        }
    })
}

/// The curves `(phases, voxels)` of the voxels where `subjects` is not 0, in C order.
pub struct BodyCurves<'a> {
    pub subjects: ArrayView3<'a, u8>,
    pub curves: ArrayView2<'a, f32>,
    /// For each row of `subjects`, the number of body voxels before it.
    pub row_starts: &'a [u64],
}

impl BodyCurves<'_> {
    /// One subject's phases on the grid of `axes`, and as a last channel its share of each voxel.
    pub fn resample(&self, subject: u8, axes: [Axis; 3], job: &Job) -> Result<Array4<f32>> {
        let ((nz, ny, nx), (phases, voxels)) = (self.subjects.dim(), self.curves.dim());
        ensure!(self.row_starts.len() == nz * ny, "The rows' starts do not fit the image.");
        let (subjects, curves) =
            (self.subjects.as_standard_layout(), self.curves.as_standard_layout());
        let subjects = subjects.as_slice().expect("standard layout");
        let curves = curves.as_slice().expect("standard layout");
        resample_rows([phases + 1, nz, ny, nx], axes, job, |z, y, columns, weight, out| {
            let row = &subjects[(z * ny + y) * nx..][..columns.end];
            let mut voxel = self.row_starts[z * ny + y] as usize;
            for (run, owner) in runs_of(row) {
                let (start, end) = (run.start.max(columns.start), run.end);
                if owner == subject && start < end {
                    for (phase, out) in out.chunks_exact_mut(columns.len()).enumerate() {
                        let out = &mut out[start - columns.start..end - columns.start];
                        if phase < phases {
                            add(&curves[phase * voxels + voxel + start - run.start..], weight, out);
                        } else {
                            out.iter_mut().for_each(|share| *share += weight);
                        }
                    }
                }
                voxel += if owner == 0 { 0 } else { run.len() };
            }
        })
    }
}

fn add(values: &[f32], weight: f32, out: &mut [f32]) {
    out.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
}

/// `add_row(z, y, columns, weight, out)` adds part of an old row to `out`, channel after channel.
fn resample_rows(
    [channels, nz, ny, nx]: [usize; 4],
    axes: [Axis; 3],
    job: &Job,
    add_row: impl Fn(usize, usize, Range<usize>, f32, &mut [f32]) + Sync,
) -> Result<Array4<f32>> {
    ensure!(channels * nz * ny * nx > 0, "An empty image cannot be resampled.");
    let mut out = Array4::zeros((channels, axes[0].2, axes[1].2, axes[2].2));
    if out.is_empty() {
        return Ok(out);
    }
    let [along_z, along_y, along_x] = [0, 1, 2].map(|a| Taps::along(axes[a], [nz, ny, nx][a]));
    let (rows, columns) = (Taps::span(&along_y), Taps::span(&along_x));
    let width = channels * columns.len();
    let planes = out.axis_iter_mut(ndarray::Axis(1)).into_par_iter().zip(&along_z);
    planes.try_for_each(|(mut new_plane, taps)| {
        let (mut plane, mut line) = (vec![0.0; rows.len() * width], vec![0.0; width]);
        for (y, sum) in rows.clone().zip(plane.chunks_exact_mut(width)) {
            taps.terms().for_each(|(z, weight)| add_row(z, y, columns.clone(), weight, sum));
        }
        for (mut new_rows, taps) in new_plane.axis_iter_mut(ndarray::Axis(1)).zip(&along_y) {
            let terms: Vec<_> =
                taps.terms().map(|(y, w)| (w, &plane[(y - rows.start) * width..])).collect();
            vectorized!(simd => weighted_sum(simd, &terms, &mut line));
            for (mut new_row, old) in new_rows.outer_iter_mut().zip(line.chunks(columns.len())) {
                for (value, taps) in new_row.iter_mut().zip(&along_x) {
                    *value = taps.terms().map(|(x, w)| w * old[x - columns.start]).sum();
                }
            }
        }
        job.check()
    })?;
    Ok(out)
}
