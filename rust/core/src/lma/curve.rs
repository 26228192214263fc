//! A voxel's or region's activity over time, in one vector register.

use fearless_simd::f32x8;
use rayon::prelude::*;

use crate::simd::*;

/// The frames are pooled into at most this many phases.
pub const PHASES: usize = 8;

/// Activity in each phase, scaled so that a voxel's noise variance is about its value. Phases that
/// a short scan lacks are zero.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub struct Curve(pub [f32; PHASES]);

impl Curve {
    #[inline(always)]
    pub fn get<S: Simd>(&self, simd: S) -> f32x8<S> {
        f32x8::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn of<S: Simd>(vector: f32x8<S>) -> Self {
        Self(vector.to_array())
    }

    #[inline(always)]
    pub fn add(&mut self, other: &Self, weight: f32) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, value)| *sum += weight * value);
    }
}

/// What counts as faint in each phase.
#[derive(Clone, Copy)]
pub struct Typical {
    pub floor: Curve,
    /// 1 for each phase that has activity, and 0 for the others.
    pub used: Curve,
    pub phases: f32,
}

impl Typical {
    pub fn new(floor: Curve) -> Self {
        let used = Curve(floor.0.map(|value| f32::from(value > 0.0)));
        Self { floor, used, phases: used.0.iter().sum::<f32>().max(1.0) }
    }

    /// The floor is a `share` of the body's mean curve. The mean is winsorised, since an injection
    /// site or a bladder may hold most of the activity.
    pub fn of_body(curves: &[Curve], share: f32) -> Self {
        const MOST_PER_MEAN: f32 = 30.0;
        let mut mean = [f32::INFINITY; PHASES];
        for _ in 0..3 {
            let add = |sums: [f64; PHASES], curve: &Curve| {
                let capped = |phase: usize| curve.0[phase].abs().min(MOST_PER_MEAN * mean[phase]);
                std::array::from_fn(|phase| sums[phase] + f64::from(capped(phase)))
            };
            let chunks = curves.par_chunks(1 << 14);
            let sums: Vec<_> = chunks.map(|chunk| chunk.iter().fold([0.0; PHASES], add)).collect();
            let total = |phase: usize| sums.iter().map(|sum| sum[phase]).sum::<f64>();
            mean = std::array::from_fn(|phase| (total(phase) / curves.len() as f64) as f32);
        }
        Self::new(Curve(mean.map(|value| share * value)))
    }

    /// `curve` with the floor under it, so that it can be divided by.
    #[inline(always)]
    pub fn level<S: Simd>(&self, simd: S, curve: f32x8<S>) -> f32x8<S> {
        curve.max(0.0) + self.floor.get(simd) + 1e-9
    }
}

/// Set each `out[index]` to `value`, on all threads and with the CPU's vector instructions.
macro_rules! fill {
    ($out:expr, |$simd:ident, $index:ident, $old:pat_param| $value:expr) => {{
        const CHUNK: usize = 1 << 10;
        $out.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, slots)| {
            $crate::simd::vectorized!($simd => for ($index, slot) in (chunk * CHUNK..).zip(slots) {
                let $old = *slot;
                *slot = $value;
            })
        })
    }};
}
pub(super) use fill;
