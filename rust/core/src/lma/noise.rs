//! The noise model: variance = level × a factor that varies slowly over the body, with attenuation,
//! the scanner's sensitivity and the reconstruction.

use rayon::prelude::*;

use super::curve::{Curve, Typical, fill};
use super::lattice::{Blur, Lattice};
use super::parameters::Voxelwise;
use crate::simd::*;

pub struct Noise {
    /// One over each value's variance.
    pub precision: Vec<Curve>,
    /// Each voxel's factor, the same in all phases.
    pub factors: Vec<f32>,
    pub typical: Typical,
}

/// Rescale the `measured` curves to the noise that they have on this grid, and give that noise.
/// `spare` starts as two copies of them, and is written over.
pub fn calibrate(
    lattice: &Lattice,
    blur: &Blur,
    measured: &mut [Curve],
    spare: &mut [Vec<Curve>; 2],
    fit: &Voxelwise,
) -> Noise {
    let mut level = measured.to_vec();
    blur.apply(measured, &mut level);
    let typical = Typical::of_body(measured, fit.floor);
    let mut factors = factors(lattice, &level, spare, &typical, fit.noise_reach);
    let mut sorted: Vec<f32> = factors.clone();
    let median = *sorted.select_nth_unstable_by(measured.len() / 2, f32::total_cmp).1;
    // A simulation may have no noise at all.
    let scale = (fit.noise_median / median).min(2.0);
    fill!(measured, |simd, _voxel, own| Curve::of(own.get(simd) * scale));
    let typical = Typical::new(Curve(typical.floor.0.map(|floor| floor * scale)));
    fill!(factors, |_simd, _voxel, factor| (factor * scale + 0.02).powf(fit.noise_power));
    fill!(level, |simd, voxel, level| {
        let level = typical.level(simd, level.get(simd) * scale);
        Curve::of(typical.used.get(simd) / (level * factors[voxel]))
    });
    Noise { precision: level, factors, typical }
}

/// The local variance of the curves in `noise` over their `level`, averaged over `reach` voxels.
fn factors(
    lattice: &Lattice,
    level: &[Curve],
    [noise, out]: &mut [Vec<Curve>; 2],
    typical: &Typical,
    reach: f32,
) -> Vec<f32> {
    // The difference along every axis in turn leaves the noise, and of the anatomy only its corners.
    for axis in 0..3 {
        if lattice.neighbours.iter().any(|pairs| pairs[axis][0] != pairs[axis][1]) {
            fill!(out, |simd, voxel, _| {
                let [before, after] = lattice.neighbours[voxel][axis];
                let step = noise[after as usize].get(simd) - noise[before as usize].get(simd);
                Curve::of(step * std::f32::consts::FRAC_1_SQRT_2)
            });
            std::mem::swap(noise, out);
        }
    }
    fill!(noise, |simd, voxel, own| {
        let ratios = own.get(simd) * own.get(simd) / typical.level(simd, level[voxel].get(simd));
        Curve([(ratios.reduce_sum() / typical.phases).sqrt(); _])
    });
    Blur::new(lattice, [reach; 3]).apply(noise, out);
    out.par_iter().map(|spread| spread.0[0].powi(2)).collect()
}
