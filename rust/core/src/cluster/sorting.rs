//! Sorting points into the leaves of a k-d tree that is grown on a sample of them.

use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;

use crate::simd::prefetch_all;
use crate::{Job, Result};

const SAMPLES_PER_LEAF: usize = 8;
const CHUNK: usize = 1 << 14;

#[derive(Clone, Copy, Default)]
struct Split {
    feature: u32,
    threshold: f32,
}

/// The rows of `x` in the order of their leaves, and where each leaf ends.
pub fn sort(x: ArrayView2<f32>, scale: &[f32], job: &Job) -> Result<(Vec<u32>, Vec<usize>)> {
    // Bounds are looser among many features, so that small leaves would not repay their overhead.
    let least_per_leaf = if x.ncols() <= 8 { 256 } else { 512 };
    let depth = (x.nrows() / least_per_leaf).max(1).ilog2();
    let tree = grow(x, scale, depth, job)?;
    let mut leaves = vec![0; x.nrows()];
    leaves.par_chunks_mut(CHUNK).enumerate().try_for_each(|(chunk, leaves)| {
        descend(&tree, depth, x.split_at(Axis(0), chunk * CHUNK).1, leaves);
        job.check()
    })?;

    let mut next = vec![0; 1 << depth];
    leaves.iter().for_each(|&leaf| next[leaf as usize] += 1);
    let mut start = 0;
    for count in &mut next {
        start += std::mem::replace(count, start);
    }
    let mut order = vec![0; x.nrows()];
    for (row, &leaf) in leaves.iter().enumerate() {
        order[next[leaf as usize]] = row as u32;
        next[leaf as usize] += 1;
    }
    Ok((order, next))
}

/// Node `i` has the children `2i` and `2i + 1`, and halves its sample along the widest feature.
fn grow(x: ArrayView2<f32>, scale: &[f32], depth: u32, job: &Job) -> Result<Vec<Split>> {
    // Steps of the golden ratio cannot fall in with the image's rows, as equal steps could.
    let spread =
        |i: usize| ((i as f64 * 0.618_033_988_749_895).fract() * x.nrows() as f64) as usize;
    let rows: Vec<_> = (0..SAMPLES_PER_LEAF << depth).map(spread).collect();
    let values =
        Array2::from_shape_fn((rows.len(), x.ncols()), |(i, feature)| x[[rows[i], feature]]);
    let mut sample: Vec<_> = values.as_slice().expect("it is new").chunks(x.ncols()).collect();
    let mut tree = vec![Split::default()];
    for level in 0..depth {
        job.check()?;
        let nodes = sample.par_chunks_mut(SAMPLES_PER_LEAF << (depth - level));
        tree.par_extend(nodes.map(|sample| {
            let feature = widest(sample, scale);
            let half = sample.len() / 2;
            sample.select_nth_unstable_by(half, |a, b| a[feature].total_cmp(&b[feature]));
            Split { feature: feature as u32, threshold: sample[half][feature] }
        }));
    }
    Ok(tree)
}

/// The feature in which pairs of points differ most. Absolute differences discount outliers.
fn widest(sample: &[&[f32]], scale: &[f32]) -> usize {
    let mut widths = vec![0.0; scale.len()];
    for pair in sample.chunks_exact(2).step_by(sample.len().div_ceil(256)) {
        for ((width, a), b) in widths.iter_mut().zip(pair[0]).zip(pair[1]) {
            *width += (a - b).abs();
        }
    }
    let width = |feature: &usize| widths[*feature] * scale[*feature];
    (0..scale.len()).max_by(|a, b| width(a).total_cmp(&width(b))).unwrap_or(0)
}

/// Many points go down one level at a time, so that none waits for its own comparison.
fn descend(tree: &[Split], depth: u32, x: ArrayView2<f32>, leaves: &mut [u32]) {
    const ABREAST: usize = 64;
    let flat = x.as_slice().unwrap_or_default();
    for (batch, nodes) in leaves.chunks_mut(ABREAST).enumerate() {
        nodes.fill(1);
        for level in 0..depth {
            // The next batch arrives meanwhile, a part at each level.
            let next = flat.chunks(ABREAST * x.ncols()).nth(batch + 1).unwrap_or_default();
            let mut parts = next.chunks(next.len().div_ceil(depth as usize).max(1));
            prefetch_all(parts.nth(level as usize).unwrap_or_default());
            for (row, node) in (batch * ABREAST..).zip(nodes.iter_mut()) {
                let Split { feature, threshold } = tree[*node as usize];
                *node = 2 * *node + u32::from(x[[row, feature as usize]] >= threshold);
            }
        }
        nodes.iter_mut().for_each(|node| *node -= 1 << depth);
    }
}
