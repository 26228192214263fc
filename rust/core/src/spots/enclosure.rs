//! How far a shape surrounds each voxel.

use ndarray::{Array3, ArrayView3, s};
use rayon::prelude::*;

use crate::simd::vectorized;

/// For each voxel, how many of the 26 rays through its faces, edges and corners meet the shape.
pub fn enclosure(shape: ArrayView3<bool>) -> Array3<u8> {
    // A frame of one voxel ends the rays, so that each direction is one stride in memory.
    let (depth, height, width) = shape.dim();
    let framed = (depth + 2, height + 2, width + 2);
    let within = s![1..=depth, 1..=height, 1..=width];
    let (mut solid, mut inner) = (Array3::zeros(framed), Array3::zeros(framed));
    solid.slice_mut(within).zip_mut_with(&shape, |out, &inside| *out = u8::from(inside));
    inner.slice_mut(within).fill(1);
    let [solid, inner] = [solid, inner].map(|array| array.into_raw_vec_and_offset().0);

    let (area, row) = (framed.1 * framed.2, framed.2);
    let strides: Vec<usize> = (14..27).map(|n| n / 9 * area + n / 3 % 3 * row + n % 3).collect();
    let counts = (strides.par_iter())
        .map(|stride| vectorized!(_ => both_ways(&solid, &inner, stride - (area + row + 1))))
        .reduce_with(|mut sum, counts| {
            sum.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
            sum
        })
        .expect("there are 13 directions");
    let counts = Array3::from_shape_vec(framed, counts).expect("the counts are framed");
    counts.slice(within).to_owned()
}

/// How many of the two rays along `stride` meet the shape.
#[inline(always)]
fn both_ways(solid: &[u8], inner: &[u8], stride: usize) -> Vec<u8> {
    let (mut behind, mut ahead) = (solid.to_vec(), solid.to_vec());
    if stride == 1 {
        // Chunks of one voxel would cost more than all the other directions together.
        let pass = |before: u8, (met, inner): (&mut u8, &u8)| {
            *met |= before & inner;
            *met
        };
        behind.iter_mut().zip(inner).fold(0, pass);
        ahead.iter_mut().zip(inner).rfold(0, pass);
    } else {
        carry(behind.chunks_mut(stride).zip(inner.chunks(stride)), false);
        carry(ahead.rchunks_mut(stride).zip(inner.rchunks(stride)), true);
    }
    behind.iter_mut().zip(ahead).for_each(|(sum, count)| *sum += count);
    behind
}

/// Pass what the rays have met from each chunk on to the next. The last chunk may be short.
#[inline(always)]
fn carry<'a>(mut chunks: impl Iterator<Item = (&'a mut [u8], &'a [u8])>, backwards: bool) {
    let Some((mut before, _)) = chunks.next() else { return };
    for (met, inner) in chunks {
        let skipped = if backwards { before.len() - met.len() } else { 0 };
        for ((met, inner), before) in met.iter_mut().zip(inner).zip(&before[skipped..]) {
            *met |= before & inner;
        }
        before = met;
    }
}
