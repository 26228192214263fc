//! Each cell's local mean curve: its own, freed of noise and blur without mixing across borders.

use fearless_simd::f32x16;
use rayon::prelude::*;

use super::blur::Blur;
use super::curve::{Curve, Typical};
use super::noise::{self, Noise};
use super::parameters::Voxelwise;
use super::tiles::{Neighbourhood, Step, Tile, Tiling};
use crate::simd::*;
use crate::{Job, Result};

pub struct LocalMeans {
    pub curves: Vec<Curve>,
    /// One over the noise variance of each cell in each phase.
    pub precision: Vec<Curve>,
    /// Each cell's noise variance per unit of activity.
    pub noise: Vec<f32>,
    pub typical: Typical,
}

impl LocalMeans {
    /// Find the piecewise smooth image `u` that, blurred by `sigma`, gives the `measured` one `y`.
    ///
    /// It minimises `½ uᵀHu − uᵀy + Σ φ(step between neighbours)` over `u ≥ 0`, where `H` is the blur.
    /// The first two terms are the likelihood under noise that is as smooth as the image, and take one
    /// blur per iteration where least squares takes two. `φ` is the logarithm, so high steps are cheap
    /// and a border collapses to one voxel face, at half height.
    pub fn new<const P: usize>(
        tiling: &Tiling,
        mut measured: Vec<Tile<P>>,
        sigma: [f32; 3],
        fit: &Voxelwise,
        job: &Job,
    ) -> Result<Self> {
        let blur = Blur::new(tiling, sigma);
        let mut spare = [tiling.image(), tiling.image()];
        let Noise { precision, factors, typical } =
            noise::calibrate(tiling, &blur, &mut measured, &mut spare, fit);
        spare.par_iter_mut().for_each(|image| image.copy_from_slice(&measured));
        let [mut latest, mut previous] = spare;

        // Gradient descent with momentum, on weights that are renewed in each iteration.
        let release = fit.release * typical.phases.sqrt();
        job.begin(fit.iterations as usize);
        for _ in 0..fit.iterations as usize {
            tiling.for_each_slice(&mut previous, |_, tiles, out, partly| {
                vectorized!(simd => {
                    blur.begin(simd, &latest, tiles.clone(), partly);
                    for (tile, out) in tiles.clone().zip(out) {
                        // The next slice's new values are fetched while this one's arithmetic runs.
                        Tile::prefetch(&latest, tile + (blur.reach(0) + 1) * tiles.len());
                        Tile::prefetch(&precision, tile + tiles.len() + 24);
                        let near = tiling.neighbourhood(&latest, tile);
                        let squares = squares(simd, &near, &tiling.neighbourhood(&precision, tile));
                        let pulls = Pulls::new(simd, squares, &tiling.steps[tile], release, fit);
                        for (phase, blurred) in blur.finish(simd, partly, tile).into_iter().enumerate() {
                            let own = near.own.get(simd, phase);
                            let misfit = measured[tile].get(simd, phase) - blurred;
                            let force = misfit + pulls.force(own, near.around(simd, phase));
                            let coasting = (own - out.get(simd, phase)).mul_add(fit.momentum, own);
                            out.set(phase, force.mul_add(pulls.step_size, coasting).max(0.0));
                        }
                    }
                })
            });
            std::mem::swap(&mut latest, &mut previous);
            job.step()?;
        }
        drop((measured, previous));
        let [curves, precision] =
            [latest, precision].map(|image| tiling.cells(&image).map(Curve::padded).collect());
        Ok(Self { curves, precision, noise: factors, typical })
    }

    /// The squared difference between two cells, in noise variances.
    #[inline(always)]
    pub fn distance<S: Simd>(&self, simd: S, a: usize, b: usize) -> f32 {
        let difference = self.curves[a].get(simd) - self.curves[b].get(simd);
        let precision = self.precision[a].get(simd) + self.precision[b].get(simd);
        0.5 * (difference * difference * precision).reduce_sum()
    }
}

/// Twice the [`LocalMeans::distance`] from a tile's cells to their six neighbours.
#[inline(always)]
fn squares<S: Simd, const P: usize>(
    simd: S,
    values: &Neighbourhood<P>,
    precision: &Neighbourhood<P>,
) -> [f32x16<S>; 6] {
    let mut squares = [f32x16::splat(simd, 0.0); 6];
    for phase in 0..P {
        let (own, others) = (values.own.get(simd, phase), values.around(simd, phase));
        let (own_weight, weights) = (precision.own.get(simd, phase), precision.around(simd, phase));
        for side in 0..6 {
            let difference = others[side] - own;
            let weighted = difference * (weights[side] + own_weight);
            squares[side] = weighted.mul_add(difference, squares[side]);
        }
    }
    squares
}

/// How strongly a tile's cells are drawn to their six neighbours, and the step size that this allows.
struct Pulls<S: Simd> {
    /// `φ'(step) / step`, and 0 where there is no neighbour.
    weights: [f32x16<S>; 6],
    step_size: f32x16<S>,
}

impl<S: Simd> Pulls<S> {
    #[inline(always)]
    fn new(
        simd: S,
        squares: [f32x16<S>; 6],
        steps: &[[Step; 2]; 3],
        release: f32,
        fit: &Voxelwise,
    ) -> Self {
        let zero = f32x16::splat(simd, 0.0);
        let (mut weights, mut stiffness) = ([zero; 6], zero);
        for (side, step) in steps.as_flattened().iter().enumerate() {
            let height = (squares[side] * 0.5 + 0.004).sqrt();
            let weight = fit.pull * release / (height * (height + release));
            weights[side] = step.arrives(simd).select(weight, zero);
            stiffness += weights[side];
        }
        Self { weights, step_size: 1.0 / (stiffness * 1.2 + 1.0 / fit.step) }
    }

    #[inline(always)]
    fn force(&self, own: f32x16<S>, around: [f32x16<S>; 6]) -> f32x16<S> {
        let mut force = f32x16::splat(own.token(), 0.0);
        for (&other, &weight) in around.iter().zip(&self.weights) {
            force = (other - own).mul_add(weight, force);
        }
        force
    }
}
