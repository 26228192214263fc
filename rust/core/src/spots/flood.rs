//! Growing a region from a peak by a falling threshold, while measuring how steep its border is.

use std::collections::BinaryHeap;
use std::f32::consts::LN_2;

use fearless_simd::f32x8;

use super::faces;
use crate::simd::*;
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

impl Flood<'_> {
    /// The voxels in the order in which they were reached, and the outline at each level.
    pub fn run(&self, seed: usize, job: &Job) -> Result<(Vec<u32>, Vec<Outline>)> {
        ensure!(
            seed < self.image.len() && self.basins.len() == self.image.len(),
            "The seed or the basins do not fit the image."
        );
        vectorized!(simd => self.grow(simd, seed, job))
    }

    #[inline(always)]
    fn grow<S: Simd>(&self, simd: S, seed: usize, job: &Job) -> Result<(Vec<u32>, Vec<Outline>)> {
        let [mut met, mut inside] = [(); 2].map(|()| Flags::new(self.image.len()));
        met.set(seed);
        let mut front = BinaryHeap::from([self.entry(seed)]);
        // A face's area is the voxel's volume over its length along that axis.
        let areas = f32x8::from_fn(simd, |face| {
            self.voxel_mm.get(face / 2).map_or(0.0, |mm| 1.0 / mm) as f32
        });
        let (mut voxels, mut outlines) = (Vec::new(), Vec::new());
        let (mut area, mut fall, mut steepest) = (0.0, 0.0, 0.0);
        for &level in self.levels {
            let next = |front: &BinaryHeap<u64>| front.peek().map(|&entry| entry as u32 as usize);
            while let Some(voxel) = next(&front).filter(|&voxel| self.image[voxel] >= level) {
                if voxels.len() == self.most_voxels {
                    return Ok((voxels, outlines));
                }
                front.pop();
                inside.set(voxel);
                voxels.push(voxel as u32);
                // Each face is new to the outline (1), or was a part of it and is now covered (-1).
                let (mut values, mut signs) = ([self.image[voxel]; 8], [1.0; 8]);
                for (face, other) in faces(voxel, self.shape).into_iter().enumerate() {
                    let Some(other) = other else { continue };
                    (values[face], signs[face]) =
                        (self.image[other], if inside.get(other) { -1.0 } else { 1.0 });
                    if !met.get(other) && self.is_open(other) {
                        met.set(other);
                        front.push(self.entry(other));
                    }
                }
                let (signs, outer) =
                    (f32x8::load_array(simd, signs), f32x8::load_array(simd, values));
                let ratios =
                    (self.image[voxel].max(0.0) + self.offset) / (outer.max(0.0) + self.offset);
                // A face towards a higher voxel, as at the border of another's basin, has no fall.
                let falls = (log2(ratios) * signs * LN_2).max(0.0);
                area += f64::from((signs * areas).reduce_sum());
                fall += f64::from((signs * areas * areas * falls).reduce_sum());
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

    /// A number that sorts by the voxel's value, as the bits of a positive float do, and ends in the voxel.
    #[inline(always)]
    fn entry(&self, voxel: usize) -> u64 {
        u64::from(self.image[voxel].max(f32::MIN_POSITIVE).to_bits()) << 32 | voxel as u64
    }
}

/// One bit for each voxel, since most floods are tiny beside the image.
struct Flags(Vec<u8>);

impl Flags {
    fn new(voxels: usize) -> Self {
        Self(vec![0; voxels.div_ceil(8)])
    }

    #[inline(always)]
    fn get(&self, voxel: usize) -> bool {
        self.0[voxel / 8] >> (voxel % 8) & 1 == 1
    }

    #[inline(always)]
    fn set(&mut self, voxel: usize) {
        self.0[voxel / 8] |= 1 << (voxel % 8);
    }
}
