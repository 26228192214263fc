//! The best point on a coarse grid of delays and rates, for a vector of voxels at a time.
//!
//! At one delay all basis functions lie close to a space of a few dimensions, so curves are
//! projected on that first. A grid point's score is the sum of squares that its fit explains.

use ndarray::Array1;

use super::basis::Search;
use super::table::{Position, Table};
use crate::simd::{Select, Simd, SimdBase, SimdFloat, SimdMask};

/// The dimensions that are kept at each delay.
const RANK: usize = 12;

pub struct Grid {
    delays: Vec<Delay>,
    positions: Vec<Position>,
    nonnegative: bool,
}

struct Delay {
    /// For each frame, its part in each orthonormal axis. The first axis is blood.
    axes: Vec<[f32; RANK]>,
    slow: Vec<Slow>,
}

/// A slow exponential, with the fast ones that may go with it.
struct Slow {
    column: Column,
    fast: Vec<(Column, Angle)>,
}

/// A column of length 1, as QR factors it after blood and, for a fast one, after the slow one.
struct Column {
    direction: [f32; RANK],
    to_blood: Angle,
    along_slow: f32,
    along_own: f32,
    inverse_own: f32,
}

/// Between two columns of length 1.
#[derive(Clone, Copy)]
struct Angle {
    cosine: f32,
    inverse_sine: f32,
}

impl Grid {
    pub fn new(table: &Table, frames: usize, search: &Search) -> Self {
        let mut positions = Vec::new();
        let delays = (0..table.delays()).step_by(search.delay_step).map(|delay| {
            let function = |column: usize| -> Array1<f64> {
                unit(table.function(delay, column)[..frames].iter().map(|&v| v.into()).collect())
            };
            let exponentials = search.slow.iter().chain(&search.fast).map(|&at| function(at));
            let axes = principal_axes(function(0), exponentials.collect());
            let coordinates = |column: usize| -> Array1<f64> {
                let function = function(column);
                unit(axes.iter().map(|axis| axis.dot(&function)).collect())
            };
            let fast: Vec<_> = search.fast.iter().map(|&at| (at, coordinates(at))).collect();
            let mut slow: Vec<_> = search.slow.iter().map(|&at| (at, coordinates(at))).collect();
            if slow.is_empty() {
                slow.push((0, Array1::zeros(RANK)));
            }
            let slow = slow.iter().map(|(slow_at, slow)| {
                let faster = || fast.iter().filter(|(at, _)| at > slow_at);
                positions.extend(faster().map(|(at, _)| [delay, *slow_at, *at].map(|i| i as f32)));
                Slow::new(slow, faster().map(|(_, fast)| fast))
            });
            let by_frame = (0..frames).map(|at| std::array::from_fn(|axis| axes[axis][at] as f32));
            Delay { axes: by_frame.collect(), slow: slow.collect() }
        });
        let delays = delays.collect();
        Self { delays, positions, nonnegative: search.nonnegative }
    }

    #[inline(always)]
    pub fn position(&self, index: f32) -> Position {
        self.positions[index as usize]
    }

    /// The index of each lane's best position. `curves` has a vector for each weighted frame.
    #[inline(always)]
    pub fn best<S: Simd>(&self, simd: S, curves: &[S::f32s]) -> S::f32s {
        let zero = S::f32s::splat(simd, 0.0);
        let (mut best_score, mut best, mut count) = (zero, zero, 0u32);
        for delay in &self.delays {
            let mut projected = [zero; RANK];
            for (&frame, parts) in curves.iter().zip(&delay.axes) {
                for axis in 0..RANK {
                    projected[axis] = frame.mul_add(parts[axis], projected[axis]);
                }
            }
            let on_blood = projected[0];
            for slow in &delay.slow {
                let on_slow = slow.column.project::<S>(&projected);
                let without_fast = on_blood.mul_add(on_blood, on_slow * on_slow);
                for (fast, angle) in &slow.fast {
                    let on_fast = fast.project::<S>(&projected);
                    let mut score = on_fast.mul_add(on_fast, without_fast);
                    count += 1;
                    // Constraints can only lower a score, so most need not be worked out.
                    if !score.simd_gt(best_score).any_true() {
                        continue;
                    }
                    if self.nonnegative {
                        let on = [on_blood, on_slow, on_fast];
                        score = constrained::<S>(simd, score, on, &slow.column, fast, *angle);
                    }
                    let better = score.simd_gt(best_score);
                    best_score = better.select(score, best_score);
                    best = better.select(S::f32s::splat(simd, (count - 1) as f32), best);
                }
            }
        }
        best
    }
}

/// The score with no negative coefficient: the best of each subset of the columns that has none.
#[inline(always)]
fn constrained<S: Simd>(
    simd: S,
    free: S::f32s,
    [on_blood, on_slow, on_fast]: [S::f32s; 3],
    slow: &Column,
    fast: &Column,
    between: Angle,
) -> S::f32s {
    let of_fast = on_fast * fast.inverse_own;
    let of_slow = (on_slow - of_fast * fast.along_slow) * slow.inverse_own;
    let of_blood = on_blood - of_slow * slow.to_blood.cosine - of_fast * fast.to_blood.cosine;
    let feasible = of_blood.min(of_slow).min(of_fast).simd_ge(0.0);

    let with_slow = on_blood * slow.to_blood.cosine + on_slow * slow.along_own;
    let with_fast =
        on_blood * fast.to_blood.cosine + on_slow * fast.along_slow + on_fast * fast.along_own;
    let single = on_blood.max(with_slow).max(with_fast).max(0.0);
    let fewer = (single * single)
        .max(slow.to_blood.pair_score(simd, on_blood, with_slow))
        .max(fast.to_blood.pair_score(simd, on_blood, with_fast))
        .max(between.pair_score(simd, with_slow, with_fast));
    feasible.select(free, fewer.min(free))
}

impl Slow {
    fn new<'a>(slow: &Array1<f64>, fast: impl Iterator<Item = &'a Array1<f64>>) -> Self {
        let (column, direction) = Column::new(slow, &Array1::zeros(RANK));
        let fast = fast.map(|fast| (Column::new(fast, &direction).0, Angle::new(fast.dot(slow))));
        Self { column, fast: fast.collect() }
    }
}

impl Column {
    /// The column and its own direction, which is at right angles to blood and to `slow`.
    fn new(coordinates: &Array1<f64>, slow: &Array1<f64>) -> (Self, Array1<f64>) {
        let along_slow = coordinates.dot(slow);
        let mut rest = coordinates - slow * along_slow;
        rest[0] = 0.0;
        let length = rest.dot(&rest).sqrt();
        rest *= inverse(length);
        let column = Self {
            direction: std::array::from_fn(|axis| rest[axis] as f32),
            to_blood: Angle::new(coordinates[0]),
            along_slow: along_slow as f32,
            along_own: length as f32,
            inverse_own: inverse(length) as f32,
        };
        (column, rest)
    }

    #[inline(always)]
    fn project<S: Simd>(&self, curves: &[S::f32s; RANK]) -> S::f32s {
        let mut sum = curves[1] * self.direction[1];
        for axis in 2..RANK {
            sum = curves[axis].mul_add(self.direction[axis], sum);
        }
        sum
    }
}

impl Angle {
    fn new(cosine: f64) -> Self {
        let sine = (1.0 - cosine * cosine).max(0.0).sqrt();
        Self { cosine: cosine as f32, inverse_sine: inverse(sine) as f32 }
    }

    /// The score of two columns, from a curve's product with each; 0 if a coefficient is negative.
    #[inline(always)]
    fn pair_score<S: Simd>(self, simd: S, first: S::f32s, second: S::f32s) -> S::f32s {
        let across = (second - first * self.cosine) * self.inverse_sine;
        let of_first = first - across * (self.inverse_sine * self.cosine);
        let feasible = across.min(of_first).simd_ge(0.0);
        feasible.select(first.mul_add(first, across * across), S::f32s::splat(simd, 0.0))
    }
}

/// `RANK` orthonormal axes, or zeros, by Gram–Schmidt: `first`, then whatever is least explained.
fn principal_axes(first: Array1<f64>, mut others: Vec<Array1<f64>>) -> Vec<Array1<f64>> {
    let mut axes = vec![first];
    while axes.len() < RANK {
        let last = &axes[axes.len() - 1];
        for other in &mut others {
            let along = other.dot(last);
            other.scaled_add(-along, last);
        }
        let longest = others.iter().max_by(|a, b| a.dot(*a).total_cmp(&b.dot(*b)));
        let longest = longest.expect("there is a fast exponential");
        axes.push(longest * inverse(longest.dot(longest).sqrt()));
    }
    axes
}

fn unit(vector: Array1<f64>) -> Array1<f64> {
    let length = vector.dot(&vector).sqrt();
    if length > 0.0 { vector / length } else { vector }
}

/// The inverse of what is left of a vector of length 1, or 0 if that is only rounding error.
fn inverse(length: f64) -> f64 {
    if length > 1e-5 { length.recip() } else { 0.0 }
}
