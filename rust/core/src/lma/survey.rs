//! What is measured on the scan's own grid before the analysis: noise and resolution.

use std::ops::Range;

use ndarray::{Array4, ArrayView3};
use rayon::prelude::*;

use crate::features::finite_or_zero;
use crate::simd::vectorized;
use crate::{Result, ensure};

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
    // Along an axis that is too short, the weight of the voxel before is 0 and both are the voxel itself.
    let [dz, dy, dx] = shape.map(|length| usize::from(length > 2));
    let [wz, wy, wx] = [dz, dy, dx].map(|reach| reach as f32);
    let scale = 0.5f32.powi((dz + dy + dx) as i32);
    let row = |z: usize, y: usize| &frame[(z * ny + y) * nx..][..nx];

    let mut part = |layer| mean.split_off_mut(..members(&blocks[0], layer).len() * ny * nx);
    let means: Vec<_> = (0..layers).map(&mut part).collect();

    sums.outer_iter_mut().into_par_iter().zip(means).enumerate().for_each(|(layer, (mut sums, mut mean))| {
        let slices = members(&blocks[0], layer);
        let [mut activity, mut noise, mut steps] = [(); 3].map(|()| vec![0.0; nx]);
        for (band, mut sums) in sums.outer_iter_mut().enumerate() {
            vectorized!(_ => for z in slices.clone() {
                for y in members(&blocks[1], band) {
                    activity.iter_mut().zip(row(z, y)).for_each(|(a, &v)| *a += finite_or_zero(v));
                    if let Some(mean) = &mut mean {
                        let mean = &mut mean[((z - slices.start) * ny + y) * nx..];
                        mean.iter_mut().zip(row(z, y)).for_each(|(m, &v)| *m += weight * finite_or_zero(v));
                    }
                    let (z, y) = (z.clamp(dz, nz - 1 - dz), y.clamp(dy, ny - 1 - dy));
                    let after = row(z + dz, y + dy).iter().zip(row(z + dz, y - dy));
                    let before = row(z - dz, y + dy).iter().zip(row(z - dz, y - dy));
                    for (step, ((a, b), (c, d))) in steps.iter_mut().zip(after.zip(before)) {
                        *step = (a - wy * b) - wz * (c - wy * d);
                    }
                    for (sum, (a, b)) in noise[dx..].iter_mut().zip(steps[2 * dx..].iter().zip(&steps)) {
                        *sum += finite_or_zero((a - wx * b) * (a - wx * b));
                    }
                }
            });
            for ((&block, activity), noise) in blocks[2].iter().zip(&mut activity).zip(&mut noise) {
                sums[[block, 0]] += std::mem::take(activity);
                sums[[block, 1]] += std::mem::take(noise) * scale;
            }
        }
    });
    Ok(sums)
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
    Ok((0..shape[0] * height).into_par_iter().flat_map_iter(row).collect())
}
