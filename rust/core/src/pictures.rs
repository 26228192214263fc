//! The per-voxel loops behind the report's pictures.

use ndarray::{ArrayView2, ArrayView3, ArrayViewMut2, ArrayViewMut3, Axis, Zip};
use rayon::prelude::*;

use crate::features::add_finite;
use crate::simd::vectorized;
use crate::{Job, Result, ensure};

/// The mean of each block of `step` voxels. A missing value counts as zero.
///
/// Both images are `(z, y, x)`. Blocks at the far ends may be smaller.
pub fn block_means(
    image: &[f32],
    shape: [usize; 3],
    step: [usize; 3],
    means: &mut [f32],
) -> Result<()> {
    ensure!(!step.contains(&0) && !shape.contains(&0), "Blocks and images must hold voxels.");
    let [depth, height, width] = [0, 1, 2].map(|axis| shape[axis].div_ceil(step[axis]));
    ensure!(
        image.len() == shape.iter().product() && means.len() == depth * height * width,
        "The image or its blocks do not have the shape {shape:?}."
    );
    let span = |axis: usize, at: usize| at * step[axis]..shape[axis].min((at + 1) * step[axis]);
    let buffer = || vec![0.0; shape[2]];
    means.par_chunks_mut(width).enumerate().for_each_init(buffer, |sums, (row, means)| {
        let (slices, lines) = (span(0, row / height), span(1, row % height));
        sums.fill(0.0);
        for z in slices.clone() {
            for y in lines.clone() {
                let line = &image[(z * shape[1] + y) * shape[2]..][..shape[2]];
                vectorized!(simd => add_finite(simd, line, 1.0, sums));
            }
        }
        // One voxel of every block at a time, since blocks are too short for a loop of their own.
        means.fill(0.0);
        for offset in 0..step[2].min(shape[2]) {
            let values = sums[offset..].iter().step_by(step[2]);
            means.iter_mut().zip(values).for_each(|(mean, value)| *mean += value);
        }
        let voxels = |block: usize| (slices.len() * lines.len() * span(2, block).len()) as f32;
        let (whole, last) = (voxels(0), means[width - 1] / voxels(width - 1));
        means.iter_mut().for_each(|mean| *mean /= whole);
        means[width - 1] = last;
    });
    Ok(())
}

/// Count the voxels of each of the `wanted` labels, which rise, behind each pixel of a projection.
///
/// `labels` is `(rows, depth, columns)` and `counts` is `(rows, wanted, columns)`.
pub fn thickness(
    labels: ArrayView3<u32>,
    wanted: &[u32],
    mut counts: ArrayViewMut3<u16>,
    job: &Job,
) -> Result<()> {
    let (rows, _, columns) = labels.dim();
    ensure!(
        counts.dim() == (rows, wanted.len(), columns),
        "The projection does not fit labels of shape {:?}.",
        labels.dim()
    );
    let bands = labels.outer_iter().into_par_iter();
    bands.zip(counts.outer_iter_mut()).try_for_each(|(band, mut counts)| {
        let mut last = (0, wanted.binary_search(&0));
        for (column, ray) in band.axis_iter(Axis(1)).enumerate() {
            ray.for_each(|&label| {
                if label != last.0 {
                    last = (label, wanted.binary_search(&label));
                }
                if let Ok(region) = last.1 {
                    counts[(region, column)] = counts[(region, column)].saturating_add(1);
                }
            });
        }
        job.check()
    })
}

/// Resize a slice of labels. Each pixel takes the label with the most bilinear weight around it,
/// which rounds the voxels' corners and keeps their centres.
pub fn enlarge(labels: ArrayView2<u32>, mut large: ArrayViewMut2<u32>) -> Result<()> {
    ensure!(!labels.is_empty(), "The slice holds no voxel.");
    let taps = |from: usize, to: usize| -> Vec<[(usize, f32); 2]> {
        let tap = |pixel: usize| {
            let at = ((pixel as f32 + 0.5) * from as f32 / to as f32 - 0.5).max(0.0);
            [(at as usize, 1.0 - at.fract()), ((at as usize + 1).min(from - 1), at.fract())]
        };
        (0..to).map(tap).collect()
    };
    let (rows, columns) =
        (taps(labels.nrows(), large.nrows()), taps(labels.ncols(), large.ncols()));
    Zip::from(large.rows_mut()).and(&rows).par_for_each(|line, row| {
        for (pixel, column) in line.into_iter().zip(&columns) {
            let near = [(0, 0), (0, 1), (1, 0), (1, 1)]
                .map(|(r, c)| (labels[(row[r].0, column[c].0)], row[r].1 * column[c].1));
            *pixel = near[0].0;
            if near.iter().any(|other| other.0 != near[0].0) {
                let votes = |label| near.iter().filter(|n| n.0 == label).map(|n| n.1).sum::<f32>();
                let tally = near.map(|(label, _)| (votes(label), label));
                *pixel = tally.into_iter().fold(tally[0], |a, b| if b.0 > a.0 { b } else { a }).1;
            }
        }
    });
    Ok(())
}
