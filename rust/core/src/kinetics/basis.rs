//! The basis function method: a model that is linear once its delay and its rates are fixed.

use ndarray::parallel::prelude::*;
use ndarray::{Array2, ArrayView2, ArrayView3, ArrayViewMut2, Axis};

use super::refine::Refiner;
use super::search::Grid;
use super::table::Table;
use crate::simd::{Simd, SimdBase, vectorized};
use crate::{Job, Result, ensure};

/// The curves of one task.
pub const BLOCK: usize = 1024;

/// Which basis functions are tried first. The fit is then refined between them.
pub struct Search {
    pub delay_step: usize,
    /// The rising columns of the slow exponential; none for a model without one.
    pub slow: Vec<usize>,
    pub fast: Vec<usize>,
    pub nonnegative: bool,
    /// The most Gauss–Newton steps.
    pub steps: usize,
}

/// Fit blood, a slow and a fast exponential to each column of `curves`, shape (frames, curves).
///
/// `functions` has shape (delays, columns, frames), with blood in column 0. Residuals are multiplied
/// by `scales`. The seven rows returned are the three coefficients, the fractional indices of the
/// delay and of the slow and the fast column, and the sum of squares.
pub fn fit_basis(
    curves: ArrayView2<f32>,
    functions: ArrayView3<f64>,
    scales: &[f32],
    search: &Search,
    job: &Job,
) -> Result<Array2<f32>> {
    let (delays, columns, frames) = functions.dim();
    ensure!(
        frames > 0 && curves.nrows() == frames && scales.len() == frames,
        "The curves, the basis functions and the scales must have the same frames."
    );
    let usable = |chosen: &[usize]| chosen.is_sorted() && chosen.iter().all(|&at| at < columns);
    let has_pair = search.fast.last() > Some(search.slow.first().unwrap_or(&0));
    ensure!(
        delays > 0
            && search.delay_step > 0
            && usable(&search.slow)
            && usable(&search.fast)
            && has_pair,
        "The search must name rising columns of the basis functions, and a fast one above the slow."
    );
    let table = Table::new(functions, scales);
    let grid = Grid::new(&table, frames, search);
    let mut fits = Array2::zeros((7, curves.ncols()));
    let blocks = curves.axis_chunks_iter(Axis(1), BLOCK).into_par_iter();
    blocks.zip(fits.axis_chunks_iter_mut(Axis(1), BLOCK)).try_for_each(|(curves, fits)| {
        let (refiner, padded) = (Refiner::new(&table, search), table.padded_frames());
        vectorized!(simd => fit_block(simd, curves, scales, &grid, refiner, padded, fits));
        job.check()
    })?;
    Ok(fits)
}

#[inline(always)]
fn fit_block<S: Simd>(
    simd: S,
    curves: ArrayView2<f32>,
    scales: &[f32],
    grid: &Grid,
    mut refiner: Refiner,
    padded_frames: usize,
    mut fits: ArrayViewMut2<f32>,
) {
    let mut tile = vec![S::f32s::splat(simd, 0.0); scales.len()];
    let mut curve = vec![0.0; padded_frames];
    for first in (0..curves.ncols()).step_by(S::f32s::LEN) {
        let lanes = S::f32s::LEN.min(curves.ncols() - first);
        for (frame, (weighted, scale)) in tile.iter_mut().zip(scales).enumerate() {
            for (lane, value) in weighted.as_mut_slice()[..lanes].iter_mut().enumerate() {
                *value = curves[[frame, first + lane]] * scale;
            }
        }
        let best = grid.best(simd, &tile);
        for lane in 0..lanes {
            for (value, frame) in curve.iter_mut().zip(&tile) {
                *value = frame[lane];
            }
            let fit = refiner.refine(simd, &curve, grid.position(best[lane]));
            let values = fit.coefficients.into_iter().chain(fit.position).chain([fit.squares]);
            for (row, value) in values.enumerate() {
                fits[[row, first + lane]] = value;
            }
        }
    }
}
