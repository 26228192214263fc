//! What it costs to merge a region into a larger neighbour. docs/lma.md gives the formula.
//!
//! The cost is a product of powers of things that do not depend on the units, tracer or species.

use fearless_simd::f32x8;

use super::curve::{Curve, Typical};
use super::graph::{Border, Region};
use super::parameters::Cost;
use crate::simd::*;

/// What a region brings to the cost of any merge.
#[derive(Clone, Copy, Default)]
pub struct Traits {
    level: Curve,
    pub volume: f32,
    surface: f32,
    /// The noise variance per unit of activity.
    noise: f32,
    /// How much of its surface descends: 1 for a hot spot, 0 for a shell and -1 for a hole.
    peak: f32,
    /// Its part of the cost's logarithm as the smaller region.
    as_small: f32,
    as_large: f32,
}

impl Traits {
    /// `body` is the volume of all regions together.
    #[inline(always)]
    pub fn new<S: Simd>(
        simd: S,
        region: &Region,
        body: f32,
        cost: &Cost,
        typical: &Typical,
    ) -> Self {
        let level = typical.level(simd, region.sum.get(simd) / region.volume);
        let activity = level.reduce_sum();
        let noise = (region.noise / region.volume).powf(cost.local_noise);
        let clear_fall = cost.clear_fall + cost.noisy_fall * (noise / activity).sqrt();
        let (mut surface, mut descent) = (1e-9, 0.0);
        for border in &region.borders {
            let fall = f32x8::load_array(simd, border.fall) / border.area;
            let mean_fall = (fall * level).reduce_sum() / activity;
            surface += border.area;
            descent += border.area * mean_fall / (mean_fall.abs() + clear_fall);
        }
        let peak = descent / surface;
        let (volume, area) = (region.volume.ln(), surface.ln());
        let as_small = cost.small_volume * volume
            + cost.small_surface * area
            + cost.activity * activity.ln()
            + cost.peak * peak
            + cost.speck * (volume - cost.speck_volume.ln()).min(0.0);
        let as_large = cost.large_volume * volume
            + cost.large_surface * area
            + cost.bulk * (region.volume / (cost.bulk_share * body)).ln().max(0.0);
        let level = Curve::of(level);
        Self { level, volume: region.volume, surface, noise, peak, as_small, as_large }
    }
}

impl Cost {
    /// The logarithm of the cost of merging across `border`.
    #[inline(always)]
    pub(super) fn of<S: Simd>(
        &self,
        simd: S,
        small: &Traits,
        large: &Traits,
        border: &Border,
        typical: &Typical,
    ) -> f32 {
        // Pearson's chi-squared between the curves, parted into their level and their shape.
        let (a, b) = (small.level.get(simd), large.level.get(simd));
        let (gap, middle) = (a - b, (a + b) * 0.5);
        let activity = middle.reduce_sum();
        let level = (gap.reduce_sum() / activity).powi(2);
        let shape = ((gap * gap / middle).reduce_sum() / activity - level).max(0.0);
        let volume = small.volume * large.volume / (small.volume + large.volume);
        let evidence = activity * volume.sqrt() / (self.doubt * small.noise);
        let distance = evidence * (shape + level / (1.0 + self.unevenness * evidence));
        let fall = f32x8::load_array(simd, border.fall) / border.area;
        let steepness = (fall * fall).reduce_sum() / typical.phases + self.least_steepness;
        let contact = border.area / small.surface;
        0.5 * self.distance * (distance + self.least_distance).ln()
            + 0.5 * self.steepness * steepness.ln()
            + if self.contact == 0.0 { 0.0 } else { self.contact * contact.ln() }
            + self.twin_peaks * small.peak.max(0.0) * large.peak.max(0.0) * (1.0 - contact)
            + small.as_small
            + large.as_large
    }
}
