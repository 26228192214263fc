//! The watershed basins of an image's peaks, and each peak's prominence.

use std::hint::select_unpredictable;

use rayon::prelude::*;

use crate::{Job, Result, ensure};

/// The voxels from which steepest ascent ends at one peak.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Basin {
    /// The index of the peak's voxel.
    pub peak: u32,
    /// The highest level at which a path leads to a higher peak; 0 if none does.
    pub saddle: f32,
    /// The basin that this path enters at the saddle; 0 if there is none.
    pub across: u32,
}

/// Of the seven directions uphill, in the order of the voxels that they lead to, the one that stays.
const PEAK: u8 = 3;

/// Two basins that touch, and the highest level at which they do.
type Pass = (u32, u32, f32);

/// Number the basins inside `mask` from 1, by falling height. `labels` starts as zeros, and so does the list.
pub fn basins(
    image: &[f32],
    mask: &[bool],
    shape: [usize; 3],
    labels: &mut [u32],
    job: &Job,
) -> Result<Vec<Basin>> {
    ensure!(image.len() < u32::MAX as usize, "{} voxels are too many. Crop them.", image.len());
    ensure!(
        mask.len() == image.len() && labels.len() == image.len(),
        "The image, the mask and the labels differ in size."
    );
    let area = (shape[1] * shape[2]).max(1);
    let mut uphill = vec![PEAK; image.len()];
    let peaks: Vec<u32> = (uphill.par_chunks_mut(area).enumerate())
        .flat_map_iter(|(z, slice)| ascend(image, mask, shape, z, slice))
        .collect();
    job.check()?;

    let mut ranked: Vec<_> = peaks.iter().copied().zip(0..).collect();
    ranked.par_sort_by(|a, b| image[b.0 as usize].total_cmp(&image[a.0 as usize]));
    let mut numbers = vec![0; peaks.len()];
    (1..).zip(&ranked).for_each(|(number, &(_, peak))| numbers[peak] = number);
    let strides =
        [-(area as isize), -(shape[2] as isize), -1, 0, 1, shape[2] as isize, area as isize];
    // Several slices make a task, since a climb ends at the first voxel of the task that has its label.
    let task = 16 * area;
    labels.par_chunks_mut(task).enumerate().for_each(|(index, labels)| {
        let (first, mut path) = (index * task, Vec::new());
        for voxel in (first..first + labels.len()).filter(|&voxel| mask[voxel]) {
            let mut at = voxel;
            let label = loop {
                match labels.get(at.wrapping_sub(first)) {
                    Some(0) => path.push(at - first),
                    Some(&label) => break label,
                    None => {}
                }
                if uphill[at] == PEAK {
                    break numbers[peaks.partition_point(|&peak| (peak as usize) < at)];
                }
                at = at.wrapping_add_signed(strides[usize::from(uphill[at])]);
            };
            path.drain(..).for_each(|passed| labels[passed] = label);
        }
    });
    let peaks: Vec<_> = ranked.into_iter().map(|(voxel, _)| voxel).collect();
    job.check()?;

    let mut passes: Vec<Pass> =
        (0..shape[0]).into_par_iter().flat_map_iter(|z| passes(image, labels, shape, z)).collect();
    passes.par_sort_unstable_by(|a, b| b.2.total_cmp(&a.2).then((a.0, a.1).cmp(&(b.0, b.1))));
    Ok(join_from_above(&peaks, &passes))
}

/// Point each voxel of slice `z` to its highest neighbour, and return the slice's peaks.
///
/// Of equal values the earlier voxel counts as higher, so a plateau has no cycle.
fn ascend(
    image: &[f32],
    mask: &[bool],
    [depth, height, width]: [usize; 3],
    z: usize,
    uphill: &mut [u8],
) -> Vec<u32> {
    let area = height * width;
    let mut peaks = Vec::new();
    for (y, row) in uphill.chunks_mut(width).enumerate() {
        let start = z * area + y * width;
        for x in (0..width).filter(|x| mask[start + x]) {
            let voxel = start + x;
            let step = |possible: bool, stride: usize| usize::from(possible) * stride;
            let in_order = [
                voxel - step(z > 0, area),
                voxel - step(y > 0, width),
                voxel - step(x > 0, 1),
                voxel,
                voxel + step(x + 1 < width, 1),
                voxel + step(y + 1 < height, width),
                voxel + step(z + 1 < depth, area),
            ];
            let (mut best, mut highest) = (PEAK, f32::NEG_INFINITY);
            for (direction, other) in (0..).zip(in_order) {
                let is_higher = mask[other] & (image[other] > highest);
                (best, highest) =
                    select_unpredictable(is_higher, (direction, image[other]), (best, highest));
            }
            row[x] = best;
            if in_order[usize::from(best)] == voxel || image[voxel].is_nan() {
                row[x] = PEAK;
                peaks.push(voxel as u32);
            }
        }
    }
    peaks
}

/// The passes between the basins of slice `z`, and from them to those of the next slice.
fn passes(
    image: &[f32],
    labels: &[u32],
    [depth, height, width]: [usize; 3],
    z: usize,
) -> Vec<Pass> {
    /// Neighbouring faces mostly join the same two basins, so a small cache removes most repeats.
    const RECENT: usize = 1 << 12;
    let mut recent = vec![usize::MAX; RECENT];
    let mut found: Vec<Pass> = Vec::new();
    for y in 0..height {
        let start = (z * height + y) * width;
        let onwards = [
            (1, width - 1),
            (width, if y + 1 < height { width } else { 0 }),
            (height * width, if z + 1 < depth { width } else { 0 }),
        ];
        for (stride, count) in onwards {
            for voxel in start..start + count {
                let (a, b) = (labels[voxel], labels[voxel + stride]);
                if a == b || a == 0 || b == 0 {
                    continue;
                }
                let pair = (a.min(b), a.max(b));
                let level = image[voxel].min(image[voxel + stride]);
                let slot = &mut recent[(pair.0 as usize * 61 + pair.1 as usize) % RECENT];
                match found.get_mut(*slot) {
                    Some(pass) if (pass.0, pass.1) == pair => pass.2 = pass.2.max(level),
                    _ => {
                        *slot = found.len();
                        found.push((pair.0, pair.1, level));
                    }
                }
            }
        }
    }
    found
}

/// Lower the level through the passes. Where two groups of basins meet, the lower one's peak has its saddle.
fn join_from_above(peaks: &[u32], passes: &[Pass]) -> Vec<Basin> {
    let mut basins = vec![Basin::default()];
    basins.extend(peaks.iter().map(|&peak| Basin { peak, ..Basin::default() }));
    let mut parents: Vec<u32> = (0..basins.len() as u32).collect();
    for &(a, b, saddle) in passes {
        let [top_a, top_b] = [a, b].map(|mut basin| {
            while parents[basin as usize] != basin {
                parents[basin as usize] = parents[parents[basin as usize] as usize];
                basin = parents[basin as usize];
            }
            basin
        });
        if top_a != top_b {
            let (lower, across) = if top_a > top_b { (top_a, b) } else { (top_b, a) };
            parents[lower as usize] = top_a.min(top_b);
            basins[lower as usize].saddle = saddle;
            basins[lower as usize].across = across;
        }
    }
    basins
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_peak_has_the_saddle_towards_a_higher_one() {
        let image = [5.0, 1.0, 2.0, 4.0, 3.0, 9.0];
        let mut labels = [0; 6];
        let found = basins(&image, &[true; 6], [1, 1, 6], &mut labels, &Job::default()).unwrap();
        assert_eq!(labels, [2, 2, 3, 3, 1, 1]);
        assert_eq!(found[2], Basin { peak: 0, saddle: 1.0, across: 3 });
        assert_eq!(found[3], Basin { peak: 3, saddle: 3.0, across: 1 });
    }
}
