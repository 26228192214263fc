//! An elastic warp of the placed prior, fitted by expectation-maximisation with Gauss-Newton steps.

use fearless_simd::f32x16;
use rayon::prelude::*;

use super::atlas::Lattice;
use super::elastic::Elastic;
use super::{Atlas, CLASSES, PerClass, Point};
use crate::simd::{Simd, SimdBase, SimdFloat, vectorized};
use crate::{Job, Result, ensure};

/// The points of one task.
const CHUNK: usize = 8192;

/// A displacement at each node of a lattice over the atlas.
pub struct Warp<'a> {
    lattice: Lattice,
    displacements: &'a [Point],
}

/// The placed voxels, and each code's likelihood in each class.
pub struct Fit<'a> {
    pub atlas: &'a Atlas,
    pub points: &'a [Point],
    pub codes: &'a [u8],
    pub likelihoods: &'a [PerClass],
    /// The volume that a point stands for, in cubic millimetres.
    pub point_volume: f32,
}

impl<'a> Warp<'a> {
    pub fn new(shape: [usize; 3], spacing: f32, displacements: &'a [Point]) -> Result<Self> {
        let lattice = Lattice { shape, spacing };
        ensure!(
            shape.iter().all(|&n| n > 1) && lattice.nodes() == displacements.len(),
            "A warp needs a displacement at each of at least 2 x 2 x 2 nodes."
        );
        Ok(Self { lattice, displacements })
    }

    #[inline(always)]
    fn moved(&self, point: Point) -> Point {
        let (cell, mut place) = (self.lattice.cell(point), point);
        for corner in 0..8 {
            let (weight, displacement) =
                (cell.weight(corner), self.displacements[cell.node(corner)]);
            (0..3).for_each(|axis| place[axis] += weight * displacement[axis]);
        }
        place
    }

    /// Where the points lie in the atlas, and the prior there.
    pub fn priors(&self, atlas: &Atlas, points: &[Point]) -> (Vec<Point>, Vec<PerClass>) {
        let places: Vec<_> = points.par_iter().map(|&point| self.moved(point)).collect();
        let prior = |&place: &Point| vectorized!(simd => atlas.sample(simd, place).0.to_array());
        let priors = places.par_iter().map(prior).collect();
        (places, priors)
    }

    /// One round: the displacements after a step, and each class's expected count of each code before it.
    pub fn improve(
        &self,
        fit: &Fit,
        stiffness: f32,
        job: &Job,
    ) -> Result<(Vec<Point>, Vec<PerClass>)> {
        ensure!(
            fit.points.len() == fit.codes.len()
                && fit.codes.iter().all(|&code| usize::from(code) < fit.likelihoods.len()),
            "The points, their codes and the table of likelihoods do not fit each other."
        );
        let mut slopes = vec![[0.0; 3]; fit.points.len()];
        let chunks = slopes.par_chunks_mut(CHUNK).enumerate();
        let partial: Vec<_> = chunks
            .map(|(chunk, slopes)| vectorized!(simd => self.expect(simd, fit, chunk * CHUNK, slopes)))
            .collect();
        let mut counts = vec![[0.0; CLASSES]; fit.likelihoods.len()];
        for part in &partial {
            let pairs = counts.as_flattened_mut().iter_mut().zip(part.as_flattened());
            pairs.for_each(|(sum, count)| *sum += count);
        }
        job.check()?;
        let moved = vectorized!(simd => self.step(simd, fit, &slopes, stiffness));
        Ok((moved, counts))
    }

    /// The E step for the points from `first` on, with the gradient of each one's log likelihood.
    #[inline(always)]
    fn expect<S: Simd>(
        &self,
        simd: S,
        fit: &Fit,
        first: usize,
        slopes: &mut [Point],
    ) -> Vec<PerClass> {
        let mut counts = vec![[0.0; CLASSES]; fit.likelihoods.len()];
        for (at, slope) in (first..).zip(slopes) {
            let code = usize::from(fit.codes[at]);
            let likelihood = f32x16::load_array(simd, fit.likelihoods[code]);
            let (prior, rises) = fit.atlas.sample(simd, self.moved(fit.points[at]));
            let ratio = likelihood * (1.0 / (prior * likelihood).reduce_sum());
            counts[code] = prior.mul_add(ratio, f32x16::load_array(simd, counts[code])).to_array();
            for (slope, rise) in slope.iter_mut().zip(rises) {
                *slope = (rise * ratio).reduce_sum();
            }
        }
        counts
    }

    /// Share the gradients and their outer products among the nodes, and solve for the step.
    #[inline(always)]
    fn step<S: Simd>(&self, simd: S, fit: &Fit, slopes: &[Point], stiffness: f32) -> Vec<Point> {
        let mut sums = vec![f32x16::splat(simd, 0.0); self.lattice.nodes()];
        for (&point, &[x, y, z]) in fit.points.iter().zip(slopes) {
            let mut terms = [0.0; 16];
            terms[..9].copy_from_slice(&[x, y, z, x * x, y * y, z * z, x * y, x * z, y * z]);
            let (terms, cell) = (f32x16::load_array(simd, terms), self.lattice.cell(point));
            for corner in 0..8 {
                let sum = &mut sums[cell.node(corner)];
                *sum = terms.mul_add(cell.weight(corner), *sum);
            }
        }
        let elastic = Elastic::new(self.lattice, stiffness);
        let share = fit.point_volume / self.lattice.spacing.powi(3);
        let (mut data, mut field) = (vec![0.0; 9 * elastic.len], vec![0.0; 3 * elastic.len]);
        for (node, (sum, displacement)) in sums.iter().zip(self.displacements).enumerate() {
            (0..9).for_each(|term| data[elastic.index(term, node)] = share * sum[term]);
            (0..3).for_each(|axis| field[elastic.index(axis, node)] = displacement[axis]);
        }
        let (pull, hessian) = data.split_at(field.len());
        let step = elastic.solve(simd, hessian, pull, &field);
        let moved = |at: usize| field[at] + step[at];
        (0..sums.len()).map(|node| [0, 1, 2].map(|axis| moved(elastic.index(axis, node)))).collect()
    }
}
