//! The maximum in a box around each voxel: a dilation, one axis after the other.

use crate::simd::vectorized;
use crate::{Result, ensure};

/// Replace each voxel by the greatest within `reach` voxels along `(z, y, x)`. NaN is passed over.
pub fn maximum(volume: &mut [f32], shape: [usize; 3], reach: [usize; 3]) -> Result<()> {
    ensure!(
        volume.len() == shape.iter().product(),
        "The volume does not have the shape {shape:?}."
    );
    let (mut padded, mut stride) = (Vec::new(), 1);
    for (length, reach) in shape.into_iter().zip(reach).rev() {
        let reach = reach.min(length);
        if reach > 0 {
            vectorized!(_ => for block in volume.chunks_exact_mut((length * stride).max(1)) {
                along(block, stride, reach, &mut padded);
            });
        }
        stride *= length;
    }
    Ok(())
}

/// Dilate a block whose neighbours along the axis are `stride` values apart. The window doubles in each round.
#[inline(always)]
fn along(block: &mut [f32], stride: usize, reach: usize, padded: &mut Vec<f32>) {
    let margin = reach * stride;
    padded.clear();
    padded.resize(2 * (block.len() + 2 * margin), f32::NEG_INFINITY);
    let (mut latest, mut next) = padded.split_at_mut(block.len() + 2 * margin);
    latest[margin..margin + block.len()].copy_from_slice(block);
    let mut window = 1;
    while window <= 2 * reach {
        let shift = window.min(2 * reach + 1 - window);
        for ((out, a), b) in next.iter_mut().zip(&*latest).zip(&latest[shift * stride..]) {
            *out = a.max(*b);
        }
        std::mem::swap(&mut latest, &mut next);
        window += shift;
    }
    block.copy_from_slice(&latest[..block.len()]);
}
