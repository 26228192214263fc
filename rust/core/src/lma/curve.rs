//! A voxel's or region's activity over time, in one vector register.

use fearless_simd::f32x8;

use crate::simd::*;

/// The frames are pooled into at most this many phases.
pub const PHASES: usize = 8;

/// Added to every level, so that a phase without activity can be divided by.
pub const LEAST_LEVEL: f32 = 1e-9;

/// Activity in each phase, scaled so that a voxel's noise variance is about its value. Phases that
/// a short scan lacks are zero.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub struct Curve(pub [f32; PHASES]);

impl Curve {
    pub fn padded<const P: usize>(phases: [f32; P]) -> Self {
        Self(std::array::from_fn(|phase| phases.get(phase).copied().unwrap_or(0.0)))
    }

    #[inline(always)]
    pub fn get<S: Simd>(&self, simd: S) -> f32x8<S> {
        f32x8::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn of<S: Simd>(vector: f32x8<S>) -> Self {
        Self(vector.to_array())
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

    /// `curve` with the floor under it, so that it can be divided by.
    #[inline(always)]
    pub fn level<S: Simd>(&self, simd: S, curve: f32x8<S>) -> f32x8<S> {
        curve.max(0.0) + self.floor.get(simd) + LEAST_LEVEL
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
