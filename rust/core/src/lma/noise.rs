//! The noise model: variance = level × a factor that varies slowly over the body, with attenuation,
//! the scanner's sensitivity and the reconstruction.

use std::f32::consts::FRAC_1_SQRT_2;

use fearless_simd::f32x16;
use rayon::prelude::*;

use super::blur::Blur;
use super::curve::{Curve, LEAST_LEVEL, Typical, fill};
use super::parameters::Voxelwise;
use super::tiles::{Tile, Tiling};
use crate::simd::*;

pub struct Noise<const P: usize> {
    /// One over each value's variance.
    pub precision: Vec<Tile<P>>,
    /// Each cell's factor, the same in all phases.
    pub factors: Vec<f32>,
    pub typical: Typical,
}

/// Rescale the `measured` image to the noise that it has on this grid, and give that noise.
/// The `spare` images are written over.
pub fn calibrate<const P: usize>(
    tiling: &Tiling,
    blur: &Blur,
    measured: &mut [Tile<P>],
    spare: &mut [Vec<Tile<P>>; 2],
    fit: &Voxelwise,
) -> Noise<P> {
    let mut levels = blur.apply(measured);
    let floor = winsorised_mean(measured, tiling.places.len()).map(|mean| fit.floor * mean);
    let typical = Typical::new(Curve::padded(floor));
    let noise = differences(tiling, measured, spare);
    let mut factors = factors(tiling, noise, &levels, &typical, fit.noise_reach);
    let mut sorted: Vec<_> = tiling.cells(&factors).map(|[factor]| factor).collect();
    let median = *sorted.select_nth_unstable_by(tiling.places.len() / 2, f32::total_cmp).1;
    // A simulation may have no noise at all.
    let scale = (fit.noise_median / median).min(2.0);
    let typical = Typical::new(Curve::padded(floor.map(|floor| floor * scale)));
    fill!(factors, |simd, _tile, factor| {
        Tile([exp2(log2(factor.get(simd, 0) * scale + 0.02) * fit.noise_power).to_array()])
    });
    fill!(measured, |_simd, _tile, own| Tile(own.0.map(|phase| phase.map(|value| value * scale))));
    fill!(levels, |simd, tile, mut own| {
        for phase in 0..P {
            let level =
                (own.get(simd, phase) * scale).max(0.0) + (typical.floor.0[phase] + LEAST_LEVEL);
            own.set(phase, typical.used.0[phase] / (level * factors[tile].get(simd, 0)));
        }
        own
    });
    let factors = tiling.cells(&factors).map(|[factor]| factor).collect();
    Noise { precision: levels, factors, typical }
}

/// The body's mean curve. It is winsorised, since an injection site or a bladder may hold most of the activity.
fn winsorised_mean<const P: usize>(image: &[Tile<P>], cells: usize) -> [f32; P] {
    const MOST_PER_MEAN: f32 = 30.0;
    let mut mean = [f32::INFINITY; P];
    for _ in 0..3 {
        let sum = |tiles: &[Tile<P>]| {
            vectorized!(simd => {
                let mut sums = [f32x16::splat(simd, 0.0); P];
                for tile in tiles {
                    for phase in 0..P {
                        sums[phase] += tile.get(simd, phase).abs().min(MOST_PER_MEAN * mean[phase]);
                    }
                }
                sums.map(|sum| f64::from(sum.reduce_sum()))
            })
        };
        let sums: Vec<_> = image.par_chunks(256).map(sum).collect();
        let total = |phase: usize| sums.iter().map(|sum| sum[phase]).sum::<f64>();
        mean = std::array::from_fn(|phase| (total(phase) / cells as f64) as f32);
    }
    mean
}

/// The difference along every axis in turn. It leaves the noise, and of the anatomy only its corners.
fn differences<'a, const P: usize>(
    tiling: &Tiling,
    measured: &'a [Tile<P>],
    [latest, next]: &'a mut [Vec<Tile<P>>; 2],
) -> &'a [Tile<P>] {
    let axes: Vec<_> = (0..3).filter(|&axis| tiling.extends_along(axis)).collect();
    for &axis in &axes {
        let source = if axis == axes[0] { measured } else { &*latest };
        fill!(next, |simd, tile, mut out| {
            let (near, [back, forward]) =
                (tiling.neighbourhood(source, tile), tiling.steps[tile][axis]);
            for phase in 0..P {
                let (own, around) = (near.own.get(simd, phase), near.around(simd, phase));
                let before = back.arrives(simd).select(around[2 * axis], own);
                let after = forward.arrives(simd).select(around[2 * axis + 1], own);
                out.set(phase, (after - before) * FRAC_1_SQRT_2);
            }
            out
        });
        std::mem::swap(latest, next);
    }
    if axes.is_empty() { measured } else { latest }
}

/// The local variance of the `noise` over its `levels`, averaged over `reach` cells.
fn factors<const P: usize>(
    tiling: &Tiling,
    noise: &[Tile<P>],
    levels: &[Tile<P>],
    typical: &Typical,
    reach: f32,
) -> Vec<Tile<1>> {
    let mut spreads = tiling.image();
    fill!(spreads, |simd, tile, _| {
        let mut ratios = f32x16::splat(simd, 0.0);
        for phase in 0..P {
            let level =
                levels[tile].get(simd, phase).max(0.0) + (typical.floor.0[phase] + LEAST_LEVEL);
            ratios += noise[tile].get(simd, phase) * noise[tile].get(simd, phase) / level;
        }
        Tile([(ratios / typical.phases).sqrt().to_array()])
    });
    let mut factors = Blur::new(tiling, [reach; 3]).apply(&spreads);
    fill!(factors, |_simd, _tile, spread| Tile([spread.0[0].map(|value| value * value)]));
    factors
}
