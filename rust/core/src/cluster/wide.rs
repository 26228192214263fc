//! Arithmetic on 64 points at once: enough independent vectors to hide the latency of each step.

use std::ops::{Add, Deref, DerefMut, Div, Mul, Sub};

use fearless_simd::f32x16;

use crate::simd::{self, Select, Simd, SimdBase, SimdFloat, SimdMask};

pub const LANES: usize = 64;

/// One value for each of 64 points, in memory.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub struct Row(pub [f32; LANES]);

impl Row {
    pub const fn filled(value: f32) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> Wide<S> {
        let parts = self.0.as_chunks::<16>().0;
        each!(i => f32x16::load_array_ref(simd, &parts[i]))
    }

    #[inline(always)]
    pub fn set<S: Simd>(&mut self, value: Wide<S>) {
        for (part, vector) in self.0.as_chunks_mut::<16>().0.iter_mut().zip(value.0) {
            vector.store_array(part);
        }
    }
}

impl Deref for Row {
    type Target = [f32; LANES];
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Row {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// `items` lists of `width` values, turned so that each run of `width` rows holds 64 items.
/// The last item fills the spare lanes.
pub fn transposed(items: usize, width: usize, value: impl Fn(usize, usize) -> f32) -> Vec<Row> {
    let row =
        |first: usize, at| Row(std::array::from_fn(|i| value((first + i).min(items - 1), at)));
    (0..items).step_by(LANES).flat_map(|first| (0..width).map(move |at| row(first, at))).collect()
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub fn lanes(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lane
    })
}

/// A [`Row`] in registers.
#[derive(Clone, Copy)]
pub struct Wide<S: Simd>([f32x16<S>; 4]);

// A macro, because a closure might not be inlined into the function that enables the instructions.
macro_rules! each {
    ($i:ident => $vector:expr) => {
        Wide(each!(@ $i => $vector; 0 1 2 3))
    };
    (@ $i:ident => $value:expr; $($n:literal)+) => {
        [$({ let $i: usize = $n; $value }),+]
    };
}
use each;

macro_rules! operators {
    ($($name:ident $method:ident),+) => {$(
        impl<S: Simd> $name for Wide<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each!(i => self.0[i].$method(other.0[i]))
            }
        }
        impl<S: Simd> $name<f32> for Wide<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                each!(i => self.0[i].$method(other))
            }
        }
    )+};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<S: Simd> Wide<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self([f32x16::splat(simd, value); 4])
    }

    /// `self + a × b`
    #[inline(always)]
    pub fn plus_product(self, a: Self, b: Self) -> Self {
        each!(i => a.0[i].mul_add(b.0[i], self.0[i]))
    }

    /// `self + a × factor`
    #[inline(always)]
    pub fn plus_scaled(self, a: Self, factor: f32) -> Self {
        each!(i => a.0[i].mul_add(factor, self.0[i]))
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        each!(i => self.0[i].min(other.0[i]))
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        each!(i => self.0[i].max(other.0[i]))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        each!(i => self.0[i].abs())
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        each!(i => self.0[i].sqrt())
    }

    #[inline(always)]
    pub fn exp2(self) -> Self {
        each!(i => simd::exp2(self.0[i]))
    }

    #[inline(always)]
    pub fn log2(self) -> Self {
        each!(i => simd::log2(self.0[i]))
    }

    /// `then` where `self < other`, and `otherwise` elsewhere.
    #[inline(always)]
    pub fn if_below(self, other: Self, then: Self, otherwise: Self) -> Self {
        each!(i => self.0[i].simd_lt(other.0[i]).select(then.0[i], otherwise.0[i]))
    }

    /// One bit for each lane where `self ≤ other`.
    #[inline(always)]
    pub fn at_most(self, other: Self) -> u64 {
        let [a, b, c, d] = each!(@ i => self.0[i].simd_le(other.0[i]).to_bitmask(); 0 1 2 3);
        a | b << 16 | c << 32 | d << 48
    }

    /// One bit for each lane where `self = other`.
    #[inline(always)]
    pub fn equals(self, other: Self) -> u64 {
        self.at_most(other) & other.at_most(self)
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        ((self.0[0] + self.0[1]) + (self.0[2] + self.0[3])).reduce_sum()
    }

    #[inline(always)]
    pub fn lowest(self) -> f32 {
        self.0[0].min(self.0[1]).min(self.0[2].min(self.0[3])).reduce_min()
    }

    #[inline(always)]
    pub fn highest(self) -> f32 {
        self.0[0].max(self.0[1]).max(self.0[2].max(self.0[3])).reduce_max()
    }
}

/// A running sum of products that puts off adding across the lanes.
#[derive(Clone, Copy)]
pub struct Dot<S: Simd>(f32x16<S>);

impl<S: Simd> Dot<S> {
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self(f32x16::splat(simd, 0.0))
    }

    #[inline(always)]
    pub fn add(&mut self, a: Wide<S>, b: Wide<S>) {
        let sum = a.0[1].mul_add(b.0[1], a.0[0].mul_add(b.0[0], self.0));
        self.0 = a.0[3].mul_add(b.0[3], a.0[2].mul_add(b.0[2], sum));
    }

    #[inline(always)]
    pub fn add_each(&mut self, a: Wide<S>) {
        self.0 += (a.0[0] + a.0[1]) + (a.0[2] + a.0[3]);
    }

    /// The sum so far. It starts again from zero.
    #[inline(always)]
    pub fn take(&mut self, simd: S) -> f64 {
        f64::from(std::mem::replace(self, Self::zero(simd)).0.reduce_sum())
    }
}

/// The squared distances from the 64 points of `group`, one row per feature, to `point`.
#[inline(always)]
pub fn squared_distance<S: Simd>(simd: S, group: &[Row], point: &[f32]) -> Wide<S> {
    let mut sum = Wide::splat(simd, 0.0);
    for (row, &value) in group.iter().zip(point) {
        let difference = row.load(simd) - value;
        sum = sum.plus_product(difference, difference);
    }
    sum
}

/// The first position of the lowest value in `rows`.
#[inline(always)]
pub fn position_of_lowest<S: Simd>(simd: S, rows: &[Row]) -> usize {
    let (mut least, mut position) = (f32::INFINITY, 0);
    for (index, row) in rows.iter().enumerate() {
        let lowest = row.load(simd).lowest();
        if lowest < least {
            let lane = row.load(simd).at_most(Wide::splat(simd, lowest)).trailing_zeros();
            (least, position) = (lowest, index * LANES + lane as usize);
        }
    }
    position
}
