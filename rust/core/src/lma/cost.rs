//! What it costs to merge a region into a larger neighbour. docs/lma.md gives the formula.
//!
//! The cost is a product of powers of things that do not depend on the units, tracer or species.

use std::f32::consts::LN_2;

use fearless_simd::{f32x4, f32x8};
use rayon::prelude::*;

use super::curve::{Curve, Typical, fill};
use super::graph::{Border, Graph, Region};
use super::parameters::Cost;
use crate::simd::*;

/// What a region brings to the cost of any merge.
#[derive(Clone, Copy, Default)]
pub struct Traits {
    level: Curve,
    activity: f32,
    pub volume: f32,
    surface: f32,
    /// The noise variance per unit of activity.
    noise: f32,
    /// How much of its surface descends: 1 for a hot spot, 0 for a shell and -1 for a hole.
    peak: f32,
    /// The relative fall at which one of its borders counts as half descending.
    clear_fall: f32,
    /// Its part of the cost's logarithm as the smaller region.
    as_small: f32,
    as_large: f32,
}

/// A cost, and what it needs to know of the whole body.
pub struct Pricing<'a> {
    pub cost: &'a Cost,
    pub typical: &'a Typical,
    /// The body's volume.
    pub body: f32,
}

impl Pricing<'_> {
    /// Set `traits` to those of the graph's regions.
    pub fn measure(&self, graph: &Graph, traits: &mut Vec<Traits>) {
        let cost = self.cost;
        traits.resize(graph.regions.len(), Traits::default());
        fill!(traits, |simd, at, _| self.of_interior(simd, &graph.regions[at]));
        let powers =
            [cost.contact, cost.small_surface, cost.large_surface, cost.peak, cost.twin_peaks];
        if powers != [0.0; 5] {
            vectorized!(simd => self.add_surfaces(simd, graph, traits));
        }
    }

    #[inline(always)]
    fn of_interior<S: Simd>(&self, simd: S, region: &Region) -> Traits {
        let (cost, volume) = (self.cost, region.volume);
        let level = self.typical.level(simd, f32x8::load_array(simd, region.sum) / volume);
        let activity = level.reduce_sum();
        let bulk = volume / (cost.bulk_share * self.body);
        let [log_volume, log_activity, log_speck, log_bulk] =
            logarithms(simd, [volume, activity, volume / cost.speck_volume, bulk]).to_array();
        let noise = (region.noise / volume).powf(cost.local_noise);
        Traits {
            level: Curve::of(level),
            activity,
            volume,
            surface: 1e-9,
            noise,
            peak: 0.0,
            clear_fall: cost.clear_fall + cost.noisy_fall * (noise / activity).sqrt(),
            as_small: cost.small_volume * log_volume
                + cost.activity * log_activity
                + cost.speck * log_speck.min(0.0),
            as_large: cost.large_volume * log_volume + cost.bulk * log_bulk.max(0.0),
        }
    }

    #[inline(always)]
    fn add_surfaces<S: Simd>(&self, simd: S, graph: &Graph, traits: &mut [Traits]) {
        for (pair, border) in graph.pairs.iter().zip(&graph.borders) {
            let fall = f32x8::load_array(simd, border.fall);
            for (&region, sign) in pair.iter().zip([1.0, -1.0]) {
                let own = &mut traits[region as usize];
                let total_fall = sign * (fall * own.level.get(simd)).reduce_sum();
                let clear_total = own.clear_fall * own.activity * border.area;
                own.surface += border.area;
                own.peak += border.area * total_fall / (total_fall.abs() + clear_total);
            }
        }
        for own in traits {
            let log_surface = own.surface.ln();
            own.peak /= own.surface;
            own.as_small += self.cost.small_surface * log_surface + self.cost.peak * own.peak;
            own.as_large += self.cost.large_surface * log_surface;
        }
    }

    /// The logarithm of the cost of merging across `border`.
    #[inline(always)]
    pub fn of<S: Simd>(&self, simd: S, small: &Traits, large: &Traits, border: &Border) -> f32 {
        let cost = self.cost;
        // Pearson's chi-squared between the curves, parted into their level and their shape.
        let (a, b) = (small.level.get(simd), large.level.get(simd));
        let (gap, middle) = (a - b, (a + b) * 0.5);
        let activity = 0.5 * (small.activity + large.activity);
        let level = ((small.activity - large.activity) / activity).powi(2);
        let shape = ((gap * gap / middle).reduce_sum() / activity - level).max(0.0);
        let volume = small.volume * large.volume / (small.volume + large.volume);
        let evidence = activity * volume.sqrt() / (cost.doubt * small.noise);
        let distance = evidence * (shape + level / (1.0 + cost.unevenness * evidence));
        let fall = f32x8::load_array(simd, border.fall);
        let steepness = (fall * fall).reduce_sum() / (self.typical.phases * border.area.powi(2));
        let contact = border.area / small.surface;
        let factors =
            [distance + cost.least_distance, steepness + cost.least_steepness, contact, 1.0];
        let powers =
            f32x4::load_array(simd, [0.5 * cost.distance, 0.5 * cost.steepness, cost.contact, 0.0]);
        (logarithms(simd, factors) * powers).reduce_sum()
            + cost.twin_peaks * small.peak.max(0.0) * large.peak.max(0.0) * (1.0 - contact)
            + small.as_small
            + large.as_large
    }
}

#[inline(always)]
fn logarithms<S: Simd>(simd: S, values: [f32; 4]) -> f32x4<S> {
    log2(f32x4::load_array(simd, values)) * LN_2
}
