//! Placing the prior on a subject, by a coordinate search on the likelihood of the voxels' codes.

use fearless_simd::f32x16;
use rayon::prelude::*;

use super::{Atlas, CLASSES, PerClass, Point};
use crate::simd::{Simd, SimdBase, SimdFloat, vectorized};
use crate::{Job, Result, ensure};

/// The links of the chain from the bladder to the brain. Each may stretch and lean.
const LINKS: usize = 4;

pub const PARAMETERS: usize = 9 + 3 * LINKS;

/// A map from the subject to the atlas: the shift (3), the logarithm of the scale (3), the roll about
/// the third axis, the signs of the first and third axes, and each link's displacement (3 each).
pub type Placement = [f32; PARAMETERS];

/// The heights in the atlas at which the links begin and end. The second one stays in place.
#[derive(Clone, Copy)]
pub struct Landmarks(pub [f32; LINKS + 1]);

impl Landmarks {
    /// The function that takes a point of the subject to the atlas.
    #[inline(always)]
    pub fn transform(self, placement: &Placement) -> impl Fn(Point) -> Point {
        let [sx, sy, sz, lx, ly, lz, roll, mirror, head, ref links @ ..] = *placement;
        let (sin, cos) = roll.sin_cos();
        let scale = [lx.exp() * mirror, ly.exp(), lz.exp() * head];
        let links = *links;
        // The first link hangs down from the fixed landmark; the others stand on it.
        let ends = |link: usize| if link == 0 { (1, 0) } else { (link, link + 1) };
        let starts: [f32; LINKS] = std::array::from_fn(|link| self.0[ends(link).0]);
        let slopes: [f32; LINKS] =
            std::array::from_fn(|link| 1.0 / (self.0[ends(link).1] - starts[link]));
        move |[x, y, z]| {
            let turned = [cos * x - sin * y, sin * x + cos * y, z];
            let mut place = [0, 1, 2].map(|axis| turned[axis] * scale[axis] + [sx, sy, sz][axis]);
            let height = place[2];
            for link in 0..LINKS {
                let along = ((height - starts[link]) * slopes[link]).clamp(0.0, 1.0);
                (0..3).for_each(|axis| place[axis] += along * links[3 * link + axis]);
            }
            place
        }
    }
}

/// A sample of a subject's voxels, and what a placement of them is judged by.
pub struct Search<'a> {
    pub atlas: &'a Atlas,
    pub landmarks: Landmarks,
    /// Sorted by their codes.
    pub points: &'a [Point],
    /// How many points have each code.
    pub counts: &'a [u32],
    /// For each code, a factor of at most 1 on its likelihood in each class.
    pub plausible: &'a [PerClass],
    /// The score loses `weight * (parameter - usual)²` for each parameter.
    pub usual: Placement,
    pub weights: Placement,
}

impl Search<'_> {
    /// From each start, take each of the `moves` in turn, forwards or backwards, while the score rises.
    pub fn climb(
        &self,
        starts: &[Placement],
        moves: &[Placement],
        job: &Job,
    ) -> Result<Vec<(Placement, f32)>> {
        ensure!(
            self.counts.iter().sum::<u32>() as usize == self.points.len()
                && self.counts.len() == self.plausible.len(),
            "The points, their counts and the table of codes do not fit each other."
        );
        let climb = |&start: &Placement| {
            let mut priors = Vec::new();
            let mut score = |at: &Placement| vectorized!(simd => self.score(simd, at, &mut priors));
            let mut best = (start, score(&start));
            for step in moves {
                for sign in [1.0, -1.0] {
                    let before = best.1;
                    loop {
                        let next = std::array::from_fn(|i| best.0[i] + sign * step[i]);
                        match score(&next) {
                            value if value > best.1 => best = (next, value),
                            _ => break,
                        }
                    }
                    if best.1 > before {
                        break;
                    }
                }
                job.check()?;
            }
            Ok(best)
        };
        starts.par_iter().map(climb).collect()
    }

    /// The mean log likelihood ratio of the codes, with each class's histogram fitted by two EM steps.
    #[inline(always)]
    fn score<'s, S: Simd>(
        &'s self,
        simd: S,
        placement: &Placement,
        priors: &mut Vec<&'s PerClass>,
    ) -> f32 {
        let transform = self.landmarks.transform(placement);
        priors.clear();
        for &point in self.points {
            priors.push(self.atlas.nearest(transform(point)));
        }
        let total = self.points.len() as f32;
        let mut ratios = vec![[1.0; CLASSES]; self.counts.len()];
        for _ in 0..2 {
            let (mut rest, mut sizes) = (&priors[..], f32x16::splat(simd, 0.0));
            for (code, &count) in self.counts.iter().enumerate() {
                let ratio = f32x16::load_array(simd, ratios[code])
                    * f32x16::load_array(simd, self.plausible[code]);
                // Two imaginary points in each class keep small classes from fitting by chance.
                let mut members = f32x16::splat(simd, 2.0 * count as f32 / total);
                for prior in rest.split_off(..count as usize).unwrap_or_default() {
                    let joint = f32x16::load_array_ref(simd, prior) * ratio;
                    members = joint.mul_add(1.0 / joint.reduce_sum(), members);
                }
                sizes += members;
                ratios[code] = (members * (total / count.max(1) as f32)).to_array();
            }
            for ratio in &mut ratios {
                *ratio = (f32x16::load_array(simd, *ratio) / sizes).to_array();
            }
        }
        let (mut rest, mut sum) = (&priors[..], 0.0);
        for (code, &count) in self.counts.iter().enumerate() {
            let ratio = f32x16::load_array(simd, ratios[code])
                * f32x16::load_array(simd, self.plausible[code]);
            // One logarithm serves many points.
            for group in rest.split_off(..count as usize).unwrap_or_default().chunks(16) {
                let mut product = 1.0;
                for prior in group {
                    product *=
                        f64::from((f32x16::load_array_ref(simd, prior) * ratio).reduce_sum());
                }
                sum += product.ln();
            }
        }
        let strain = |i: usize| self.weights[i] * (placement[i] - self.usual[i]).powi(2);
        sum as f32 / total - (0..PARAMETERS).map(strain).sum::<f32>()
    }
}
