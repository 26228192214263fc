//! One curve's fit between the grid's points, by variable projection with Gauss–Newton steps.

use super::basis::Search;
use super::table::{COLUMNS, Position, Table};
use crate::simd::{Simd, SimdBase, SimdFloat, load, store};

/// A step that promises less than this share of the sum of squares is not worth taking.
const WORTHWHILE: f64 = 5e-3;
const LITTLE_BLOOD: f32 = 0.01;
/// A fit that leaves this share of the curve's sum of squares is limited by noise, not by its start.
const NOISY: f32 = 2e-3;

#[derive(Clone, Copy)]
pub struct Fit {
    pub coefficients: [f32; COLUMNS],
    pub position: Position,
    pub squares: f32,
}

/// The curves that a fit works on, each as long as the table's.
pub struct Refiner<'a> {
    table: &'a Table,
    search: &'a Search,
    limits: [(f32, f32); 3],
    /// The columns at the present position, and how each changes with its delay and its rate.
    columns: [Vec<f32>; COLUMNS],
    by_delay: [Vec<f32>; COLUMNS],
    by_rate: [Vec<f32>; COLUMNS],
    model_by_delay: Vec<f32>,
    residual: Vec<f32>,
}

impl<'a> Refiner<'a> {
    pub fn new(table: &'a Table, search: &'a Search) -> Self {
        let span = |columns: &[usize]| match columns {
            [] => (0.0, 0.0),
            [first, ..] => (*first as f32, columns[columns.len() - 1] as f32),
        };
        let curve = || vec![0.0; table.padded_frames()];
        let curves = || std::array::from_fn(|_| curve());
        Self {
            table,
            search,
            limits: [span(&[0, table.delays() - 1]), span(&search.slow), span(&search.fast)],
            columns: curves(),
            by_delay: curves(),
            by_rate: curves(),
            model_by_delay: curve(),
            residual: curve(),
        }
    }

    /// A little blood looks like an earlier start of the tissue's curve, and steps do not lead out
    /// of that. So a fit with next to no blood is tried once more from a later delay.
    #[inline(always)]
    pub fn refine<S: Simd>(&mut self, simd: S, curve: &[f32], mut start: Position) -> Fit {
        let mut best =
            Fit { coefficients: [0.0; COLUMNS], position: start, squares: f32::INFINITY };
        let total = Products::of(simd, [curve], curve).with_target[0];
        for _ in 0..2 {
            let first = self.fit_at(simd, curve, start);
            let fit = self.descend(simd, curve, first);
            if fit.squares < best.squares {
                best = fit;
            }
            start = best.position;
            start[0] = (start[0] + 2.0 * self.search.delay_step as f32).min(self.limits[0].1);
            let is_noisy = best.squares >= NOISY * total as f32;
            if is_noisy || best.coefficients[0] > LITTLE_BLOOD || start == best.position {
                break;
            }
        }
        best
    }

    /// Take steps from `best`, which is the fit last made. One that fails is shortened, twice at most.
    #[inline(always)]
    fn descend<S: Simd>(&mut self, simd: S, curve: &[f32], mut best: Fit) -> Fit {
        let mut failures = 0;
        let mut step = self.step(simd, &best);
        for _ in 0..self.search.steps {
            let Some(change) = step else { break };
            let position = std::array::from_fn(|axis| {
                (best.position[axis] + change[axis]).clamp(self.limits[axis].0, self.limits[axis].1)
            });
            let trial = self.fit_at(simd, curve, position);
            if trial.squares < best.squares {
                (best, failures) = (trial, 0);
                step = self.step(simd, &best);
            } else {
                failures += 1;
                step = (failures <= 2).then_some(change.map(|part| part / 3.0));
            }
        }
        best
    }

    /// The best coefficients at one position. It leaves the columns and the residual for `step`.
    #[inline(always)]
    fn fit_at<S: Simd>(&mut self, simd: S, curve: &[f32], position: Position) -> Fit {
        self.interpolate(simd, 0, position[0], 0.0);
        if !self.search.slow.is_empty() {
            self.interpolate(simd, 1, position[0], position[1]);
        }
        self.interpolate(simd, 2, position[0], position[2]);
        let [blood, slow, fast] = &self.columns;
        let products = Products::of(simd, [blood, slow, fast], curve);
        let coefficients = if self.search.nonnegative {
            products.solve_nonnegative()
        } else {
            products.solve([true; COLUMNS]).0
        };
        let coefficients = coefficients.map(|value| value as f32);

        let mut squares = S::f32s::splat(simd, 0.0);
        for at in (0..curve.len()).step_by(S::f32s::LEN) {
            let (mut residual, mut by_delay) = (load(simd, curve, at), S::f32s::splat(simd, 0.0));
            for (column, &coefficient) in coefficients.iter().enumerate() {
                residual = load(simd, &self.columns[column], at).mul_add(-coefficient, residual);
                by_delay = load(simd, &self.by_delay[column], at).mul_add(coefficient, by_delay);
            }
            store::<S>(residual, &mut self.residual, at);
            store::<S>(by_delay, &mut self.model_by_delay, at);
            squares = residual.mul_add(residual, squares);
        }
        Fit { coefficients, position, squares: squares.reduce_sum() }
    }

    /// Fill one column and its derivatives by bilinear interpolation in the table.
    #[inline(always)]
    fn interpolate<S: Simd>(&mut self, simd: S, column: usize, delay: f32, rate: f32) {
        let (early, late, lateness) = neighbours(delay, self.table.delays());
        let (low, high, height) = neighbours(rate, self.table.columns());
        let lower = [self.table.function(early, low), self.table.function(late, low)];
        let upper = [self.table.function(early, high), self.table.function(late, high)];
        for at in (0..self.table.padded_frames()).step_by(S::f32s::LEN) {
            let (early_low, late_low) = (load(simd, lower[0], at), load(simd, lower[1], at));
            let early_rise = load(simd, upper[0], at) - early_low;
            let late_rise = load(simd, upper[1], at) - late_low;
            let at_early = early_rise.mul_add(height, early_low);
            let by_delay = late_rise.mul_add(height, late_low) - at_early;
            let by_rate = (late_rise - early_rise).mul_add(lateness, early_rise);
            store::<S>(by_delay.mul_add(lateness, at_early), &mut self.columns[column], at);
            store::<S>(by_delay, &mut self.by_delay[column], at);
            store::<S>(by_rate, &mut self.by_rate[column], at);
        }
    }

    /// The Gauss–Newton step from the position last fitted, unless there is little to gain.
    #[inline(always)]
    fn step<S: Simd>(&self, simd: S, fit: &Fit) -> Option<Position> {
        let ([blood, slow, fast], [_, by_slow, by_fast]) = (&self.columns, &self.by_rate);
        let jacobian = [blood, slow, fast, &self.model_by_delay, by_slow, by_fast];
        let products = Products::of(simd, jacobian.map(Vec::as_slice), &self.residual);
        // A rate's derivative lacks its coefficient, which is divided out of the step instead.
        let sizes = [1.0, fit.coefficients[1], fit.coefficients[2]];
        let mut free = [true; COLUMNS + 3];
        for axis in 0..3 {
            let (position, (low, high)) = (fit.position[axis], self.limits[axis]);
            let downhill = products.with_target[COLUMNS + axis] * f64::from(sizes[axis]);
            free[axis] = fit.coefficients[axis] != 0.0;
            free[COLUMNS + axis] =
                (downhill > 0.0 && position < high) || (downhill < 0.0 && position > low);
        }
        let (change, gain) = products.solve(free);
        (gain > WORTHWHILE * f64::from(fit.squares)).then(|| {
            std::array::from_fn(|axis| match free[COLUMNS + axis] {
                true => change[COLUMNS + axis] as f32 / sizes[axis],
                false => 0.0,
            })
        })
    }
}

/// The entries on either side of `position` among `count`, and its share of the way between them.
#[inline(always)]
fn neighbours(position: f32, count: usize) -> (usize, usize, f32) {
    let before = (position as usize).min(count.saturating_sub(2));
    (before, (before + 1).min(count - 1), position - before as f32)
}

/// The normal equations of a least-squares problem with `N` columns.
struct Products<const N: usize> {
    /// The lower triangle of the Gram matrix.
    among: [[f64; N]; N],
    with_target: [f64; N],
}

impl<const N: usize> Products<N> {
    #[inline(always)]
    fn of<S: Simd>(simd: S, columns: [&[f32]; N], target: &[f32]) -> Self {
        let zero = S::f32s::splat(simd, 0.0);
        let (mut among, mut with_target) = ([[zero; N]; N], [zero; N]);
        for at in (0..target.len()).step_by(S::f32s::LEN) {
            let mut values = [zero; N];
            for i in 0..N {
                values[i] = load(simd, columns[i], at);
                with_target[i] = values[i].mul_add(load(simd, target, at), with_target[i]);
                for j in 0..i + 1 {
                    among[i][j] = values[i].mul_add(values[j], among[i][j]);
                }
            }
        }
        let mut sums = Self { among: [[0.0; N]; N], with_target: [0.0; N] };
        for i in 0..N {
            sums.with_target[i] = with_target[i].reduce_sum().into();
            for j in 0..i + 1 {
                sums.among[i][j] = among[i][j].reduce_sum().into();
            }
        }
        sums
    }

    /// The coefficients of the `free` columns and the sum of squares that they explain, by LDLᵀ.
    /// A column that repeats those before it gets 0.
    #[inline(always)]
    fn solve(&self, free: [bool; N]) -> ([f64; N], f64) {
        let (mut reduced, mut target) = (self.among, self.with_target);
        let (mut inverses, mut explained) = ([0.0; N], 0.0);
        for pivot in 0..N {
            let usable = free[pivot] && reduced[pivot][pivot] > 1e-6 * self.among[pivot][pivot];
            inverses[pivot] = if usable { reduced[pivot][pivot].recip() } else { 0.0 };
            explained += target[pivot] * target[pivot] * inverses[pivot];
            for row in pivot + 1..N {
                let factor = reduced[row][pivot] * inverses[pivot];
                target[row] -= factor * target[pivot];
                for column in pivot + 1..row + 1 {
                    reduced[row][column] -= factor * reduced[column][pivot];
                }
            }
        }
        let mut solution = [0.0; N];
        for pivot in (0..N).rev() {
            for row in pivot + 1..N {
                target[pivot] -= reduced[row][pivot] * solution[row];
            }
            solution[pivot] = target[pivot] * inverses[pivot];
        }
        (solution, explained)
    }
}

impl Products<COLUMNS> {
    /// With three columns, trying each subset is quicker than an active-set method.
    #[inline(always)]
    fn solve_nonnegative(&self) -> [f64; COLUMNS] {
        let feasible = |solution: &[f64; COLUMNS]| solution.iter().all(|&value| value >= 0.0);
        let (whole, _) = self.solve([true; COLUMNS]);
        if feasible(&whole) {
            return whole;
        }
        let mut best = ([0.0; COLUMNS], 0.0);
        for subset in 1..7 {
            let (solution, explained) = self.solve([1, 2, 4].map(|bit| subset & bit != 0));
            if feasible(&solution) && explained > best.1 {
                best = (solution, explained);
            }
        }
        best.0
    }
}
