//! Growing a region from a peak by a falling threshold, while measuring how steep its border is.

use std::collections::BinaryHeap;

use super::faces;
use crate::{Job, Result, ensure};

/// The region above one threshold.
#[derive(Clone, Copy, Debug)]
pub struct Outline {
    pub level: f32,
    /// It is the first so many voxels of the flood.
    pub voxels: usize,
    /// The mean fall of `ln(value + offset)` per millimetre across its faces.
    pub steepness: f64,
}

/// A flood of the image from a seed, highest neighbour first.
pub struct Flood<'a> {
    pub image: &'a [f32],
    pub shape: [usize; 3],
    pub voxel_mm: [f64; 3],
    /// Each voxel's basin, and for each basin whether the flood may enter it.
    pub basins: &'a [u32],
    pub open: &'a [bool],
    pub offset: f32,
    /// The thresholds, falling.
    pub levels: &'a [f32],
    /// Only below this level does a want of steepness end the flood: above it, it may be a mass's plateau.
    pub plateau: f32,
    /// The flood ends where the steepness falls below this share of its highest so far.
    pub least_steepness: f64,
    /// An outline of more than so many voxels must also be this steep, or it is no mass but the tissue around.
    pub mass: (usize, f64),
    /// The flood also ends before an outline of more voxels than this.
    pub most_voxels: usize,
}

const WAITING: u8 = 1;
const INSIDE: u8 = 2;

impl Flood<'_> {
    /// The voxels in the order in which they were reached, and the outline at each level.
    pub fn run(&self, seed: usize, job: &Job) -> Result<(Vec<u32>, Vec<Outline>)> {
        ensure!(
            seed < self.image.len() && self.basins.len() == self.image.len(),
            "The seed or the basins do not fit the image."
        );
        let mut states = vec![0; self.image.len()];
        states[seed] = WAITING;
        let mut front = BinaryHeap::from([(self.rank(seed), seed)]);
        let (mut voxels, mut outlines) = (Vec::new(), Vec::new());
        let (mut area, mut fall, mut steepest) = (0.0, 0.0, 0.0);
        for &level in self.levels {
            while let Some(&(_, voxel)) = front.peek().filter(|next| self.image[next.1] >= level) {
                if voxels.len() == self.most_voxels {
                    return Ok((voxels, outlines));
                }
                front.pop();
                states[voxel] = INSIDE;
                voxels.push(voxel as u32);
                for (axis, other) in faces(voxel, self.shape) {
                    // A face's area is the voxel's volume over its length along this axis.
                    let face = 1.0 / self.voxel_mm[axis];
                    match other {
                        Some(other) if states[other] == INSIDE => {
                            area -= face;
                            fall -= face * face * self.fall(other, voxel);
                        }
                        Some(other) => {
                            area += face;
                            fall += face * face * self.fall(voxel, other);
                            if states[other] == 0 && self.is_open(other) {
                                states[other] = WAITING;
                                front.push((self.rank(other), other));
                            }
                        }
                        None => area += face,
                    }
                }
            }
            job.check()?;
            let steepness = if voxels.is_empty() { 0.0 } else { fall / area };
            let is_tissue = voxels.len() > self.mass.0 && steepness < self.mass.1;
            if level < self.plateau && (is_tissue || steepness < self.least_steepness * steepest) {
                break;
            }
            steepest = steepness.max(steepest);
            outlines.push(Outline { level, voxels: voxels.len(), steepness });
        }
        Ok((voxels, outlines))
    }

    fn is_open(&self, voxel: usize) -> bool {
        self.open.get(self.basins[voxel] as usize) == Some(&true)
    }

    /// The bits of a positive number rise with it.
    fn rank(&self, voxel: usize) -> u32 {
        self.image[voxel].max(f32::MIN_POSITIVE).to_bits()
    }

    /// A face towards a higher voxel, as at the border of another's basin, has no fall.
    fn fall(&self, inside: usize, outside: usize) -> f64 {
        let [inside, outside] = [inside, outside].map(|at| self.image[at].max(0.0) + self.offset);
        f64::from((inside / outside).ln().max(0.0))
    }
}
