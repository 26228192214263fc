//! Each voxel's local mean curve: its own, freed of noise and blur without mixing across borders.

use std::ops::Range;

use fearless_simd::f32x4;

use super::curve::{Curve, Typical};
use super::lattice::{Blur, Lattice, Partly};
use super::noise::{self, Noise};
use super::parameters::Voxelwise;
use crate::simd::*;
use crate::{Job, Result};

pub struct LocalMeans {
    pub curves: Vec<Curve>,
    /// One over the noise variance of each voxel in each phase.
    pub precision: Vec<Curve>,
    /// Each voxel's noise variance per unit of activity.
    pub noise: Vec<f32>,
    pub typical: Typical,
}

/// How strongly a voxel is drawn to the one after it along z, y and x, and to the one before along z.
type Pulls = [f32; 4];

impl LocalMeans {
    /// Find the piecewise smooth image `u` that, blurred by `sigma`, gives the `measured` one `y`.
    ///
    /// It minimises `½ uᵀHu − uᵀy + Σ φ(step between neighbours)` over `u ≥ 0`, where `H` is the blur.
    /// The first two terms are the likelihood under noise that is as smooth as the image, and take one
    /// blur per iteration where least squares takes two. `φ` is the logarithm, so high steps are cheap
    /// and a border collapses to one voxel face, at half height.
    pub fn new(
        lattice: &Lattice,
        mut measured: Vec<Curve>,
        sigma: [f32; 3],
        fit: &Voxelwise,
        job: &Job,
    ) -> Result<Self> {
        let blur = Blur::new(lattice, sigma);
        let mut spare = [measured.clone(), measured.clone()];
        let Noise { precision, factors, typical } =
            noise::calibrate(lattice, &blur, &mut measured, &mut spare, fit);
        spare.iter_mut().for_each(|curves| curves.copy_from_slice(&measured));
        let [curves, mut previous] = spare;
        let mut means = Self { curves, precision, noise: factors, typical };

        // Gradient descent with momentum, on weights that are renewed in each iteration.
        job.begin(fit.iterations as usize);
        for _ in 0..fit.iterations as usize {
            lattice.for_each_slice(&mut previous, |voxels, out, (partly, pulls): &mut (Partly, _)| {
                vectorized!(simd => {
                    let (first, curves) = (voxels.start, &means.curves);
                    blur.begin(simd, curves, voxels.clone(), partly);
                    means.pulls(simd, lattice, voxels.clone(), fit, pulls);
                    for ((voxel, out), &[up, north, east, down]) in voxels.zip(out).zip(&*pulls) {
                        let own = curves[voxel].get(simd);
                        let mut force = measured[voxel].get(simd) - blur.finish(simd, partly, first, voxel);
                        let [z, y, x] = lattice.neighbours[voxel];
                        let back = |other: u32, axis: usize| {
                            if other as usize == voxel { 0.0 } else { pulls[other as usize - first][axis] }
                        };
                        let (south, west) = (back(y[0], 1), back(x[0], 2));
                        for (other, pull) in [(z[0], down), (z[1], up), (y[0], south), (y[1], north), (x[0], west), (x[1], east)] {
                            force += (curves[other as usize].get(simd) - own) * pull;
                        }
                        let stiffness = (down + up) + (south + north) + (west + east);
                        let step = force * (1.0 / (1.0 / fit.step + 1.2 * stiffness));
                        *out = Curve::of((own + step + (own - out.get(simd)) * fit.momentum).max(0.0));
                    }
                })
            });
            std::mem::swap(&mut means.curves, &mut previous);
            job.step()?;
        }
        Ok(means)
    }

    /// The weights `φ'(step) / step` of a slice's voxels; 0 where there is no neighbour.
    #[inline(always)]
    fn pulls<S: Simd>(
        &self,
        simd: S,
        lattice: &Lattice,
        voxels: Range<usize>,
        fit: &Voxelwise,
        pulls: &mut Vec<Pulls>,
    ) {
        let release = fit.release * self.typical.phases.sqrt();
        pulls.resize(voxels.len(), Pulls::default());
        for (voxel, out) in voxels.zip(pulls) {
            let [z, y, x] = lattice.neighbours[voxel];
            let mut squares = [0.0; 4];
            for (square, other) in squares.iter_mut().zip([z[1], y[1], x[1], z[0]]) {
                let distance = self.distance(simd, voxel, other as usize);
                *square = if other as usize == voxel { f32::INFINITY } else { distance };
            }
            let steps = (f32x4::load_array(simd, squares) + 0.004).sqrt();
            *out = (fit.pull * release / (steps * (steps + release))).to_array();
        }
    }

    /// The squared difference between two voxels, in noise variances.
    #[inline(always)]
    pub fn distance<S: Simd>(&self, simd: S, a: usize, b: usize) -> f32 {
        let difference = self.curves[a].get(simd) - self.curves[b].get(simd);
        let precision = self.precision[a].get(simd) + self.precision[b].get(simd);
        0.5 * (difference * difference * precision).reduce_sum()
    }
}
