//! What is measured on the scan's own grid before the analysis: noise and resolution.

use std::ops::Range;

use ndarray::{Array4, ArrayView3};
use rayon::prelude::*;

use crate::features::{add_finite, finite_lanes, finite_or_zero};
use crate::simd::*;
use crate::{Result, ensure};

/// About so many voxels are searched for edges, air included.
const SEARCHED_VOXELS: usize = 2_000_000;

/// For each of z, y and x, the number of the block that each voxel is in. They rise from 0 without gaps.
pub type Blocks = [Vec<usize>; 3];

/// How many blocks there are along each axis of an image of `shape`.
pub fn count_blocks(blocks: &Blocks, shape: &[usize]) -> Result<[usize; 3]> {
    let fits = |(axis, &length): (&Vec<usize>, _)| axis.len() == length && axis.is_sorted();
    ensure!(blocks.iter().zip(shape).all(fits), "The blocks are not those of this image.");
    Ok(blocks.each_ref().map(|axis| axis.last().map_or(0, |last| last + 1)))
}

/// The positions along an axis that lie in a block.
pub fn members(axis: &[usize], block: usize) -> Range<usize> {
    axis.partition_point(|&other| other < block)..axis.partition_point(|&other| other <= block)
}

/// Each block's sum of the activity, and of the squared noise.
///
/// The noise is the difference between the voxels before and after, taken along every axis in turn.
/// While the frame is in the cache, `weight` times it is added to `mean`, unless that is empty.
pub fn survey(
    frame: &[f32],
    blocks: &Blocks,
    mut mean: &mut [f32],
    weight: f32,
) -> Result<Array4<f32>> {
    let shape @ [nz, ny, nx] = blocks.each_ref().map(Vec::len);
    let sizes_agree = frame.len() == nz * ny * nx && [0, frame.len()].contains(&mean.len());
    ensure!(sizes_agree, "The frames differ in size. Put them on one grid.");
    let [layers, bands, columns] = count_blocks(blocks, &shape)?;
    let mut sums = Array4::zeros([layers, bands, columns, 2]);
    let spans: Vec<_> = (0..columns).map(|column| members(&blocks[2], column)).collect();
    let scale = shape.map(|length| if length > 2 { 0.5 } else { 1.0 }).iter().product::<f32>();
    let mut part = |layer| mean.split_off_mut(..members(&blocks[0], layer).len() * ny * nx);
    let means: Vec<_> = (0..layers).map(&mut part).collect();

    // The sums along z and y come first, plane by plane, so that memory is read in order.
    let tasks = sums.outer_iter_mut().into_par_iter().zip(means).enumerate();
    let buffers = || (vec![0.0; 2 * bands * nx], vec![0.0; nx]);
    tasks.for_each_init(buffers, |(lines, steps), (layer, (mut sums, mean))| {
        let mut mean_rows = mean.unwrap_or_default().chunks_exact_mut(nx);
        vectorized!(simd => for z in members(&blocks[0], layer) {
            for (y, &band) in blocks[1].iter().enumerate() {
                let (activity, noise) = lines[2 * band * nx..][..2 * nx].split_at_mut(nx);
                let row = &frame[(z * ny + y) * nx..][..nx];
                add_finite(simd, row, 1.0, activity);
                add_finite(simd, row, weight, mean_rows.next().unwrap_or_default());
                add_noise(simd, frame, shape, [z, y], steps, noise);
            }
        });
        let sums = sums.as_slice_mut().expect("it is new").as_chunks_mut().0;
        for (sums, lines) in sums.chunks_mut(columns).zip(lines.chunks_exact(2 * nx)) {
            let (activity, noise) = lines.split_at(nx);
            for (sums, span) in sums.iter_mut().zip(&spans) {
                let total = |line: &[f32]| line[span.clone()].iter().sum::<f32>();
                *sums = [total(activity), scale * total(noise)];
            }
        }
        lines.fill(0.0);
    });
    Ok(sums)
}

/// Add the squared noise along a row to `sums`, where it is finite. `steps` is as long as the row.
#[inline(always)]
fn add_noise<S: Simd>(
    simd: S,
    frame: &[f32],
    shape: [usize; 3],
    [z, y]: [usize; 2],
    steps: &mut [f32],
    sums: &mut [f32],
) {
    // Along an axis that is too short, the weight of the voxel before is 0 and both are the voxel itself.
    let [nz, ny, nx] = shape;
    let (dz, dy, dx) = (usize::from(nz > 2), usize::from(ny > 2), usize::from(nx > 2));
    let (wz, wy, wx) = (dz as f32, dy as f32, dx as f32);
    let (z, y) = (z.clamp(dz, nz - 1 - dz), y.clamp(dy, ny - 1 - dy));
    let row = |z: usize, y: usize| &frame[(z * ny + y) * nx..][..nx];
    let terms = [
        (1.0, row(z + dz, y + dy)),
        (-wy, row(z + dz, y - dy)),
        (-wz, row(z - dz, y + dy)),
        (wz * wy, row(z - dz, y - dy)),
    ];
    weighted_sum(simd, &terms, steps);
    let (after, sums) = (&steps[2 * dx..], &mut sums[dx..nx - dx]);
    let whole = sums.len() - sums.len() % S::f32s::LEN;
    for at in (0..whole).step_by(S::f32s::LEN) {
        let step = load(simd, after, at) - load(simd, steps, at) * wx;
        store::<S>(load(simd, sums, at) + finite_lanes(step * step), sums, at);
    }
    for at in whole..sums.len() {
        sums[at] += finite_or_zero((after[at] - wx * steps[at]).powi(2));
    }
}

/// The edges across `axis` in the `body`: how far each stands out, and the variance of the Gaussian
/// that has its slope's shape, in voxels squared. `floor` keeps noise in faint tissue from standing out.
pub fn edges(
    image: ArrayView3<f32>,
    body: ArrayView3<bool>,
    axis: usize,
    floor: f32,
) -> Result<Vec<[f32; 2]>> {
    ensure!(image.dim() == body.dim() && axis < 3, "The mask is not of the image's shape.");
    let (image, body) = (image.as_standard_layout(), body.as_standard_layout());
    let values = image.as_slice().expect("it is in standard layout");
    let inside = body.as_slice().expect("it is in standard layout");
    let shape @ [_, height, width]: [usize; 3] = image.dim().into();
    let stride = [height * width, width, 1][axis];
    let row = |index: usize| {
        let edge = move |x: usize| {
            let (at, place) = (index * width + x, [index / height, index % height, x][axis]);
            if !inside[at] || place == 0 || place + 2 >= shape[axis] || !inside[at + stride] {
                return None;
            }
            let [a, b, c, d] = [at - stride, at, at + stride, at + 2 * stride].map(|at| values[at]);
            let (before, peak, after) = (b - a, c - b, d - c);
            (peak.abs() > before.abs().max(after.abs())).then(|| {
                let shoulders = (before / peak * (after / peak)).clamp(1e-3, 0.999);
                [peak.abs() / ((b + c).max(0.0) + floor).sqrt(), -1.0 / shoulders.ln()]
            })
        };
        (0..width).filter_map(edge)
    };
    // A sample of the rows shows enough edges. An odd step reaches rows of every place in a cell.
    let step = (values.len() / SEARCHED_VOXELS) | 1;
    Ok((0..shape[0] * height).into_par_iter().step_by(step).flat_map_iter(row).collect())
}
