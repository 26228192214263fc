//! Logan's plot and its multilinear form, for many curves.

use ndarray::parallel::prelude::*;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::basis::BLOCK;
use crate::simd::{Simd, vectorized};
use crate::{Job, Result, ensure};

/// What all curves share. Each slice has a value for each frame.
pub struct Plot<'a> {
    /// The frame's mean of the input's integral, plus the term in k2' for reference Logan.
    pub input_area: &'a [f64],
    /// A curve's integral grows from the middle of the frame before by these weights of that frame
    /// and of this one.
    pub weight_before: &'a [f64],
    pub weight_own: &'a [f64],
    /// The line is fitted from this frame on.
    pub first: usize,
    /// Fit `C = a ∫input + b ∫C`, and not Logan's `∫C / C = a ∫input / C + b`.
    pub multilinear: bool,
}

/// The rows `a` and `b` for `curves` of shape (frames, curves). They are not finite where no line fits.
pub fn fit_graphical(curves: ArrayView2<f32>, plot: &Plot, job: &Job) -> Result<Array2<f32>> {
    ensure!(
        [plot.input_area, plot.weight_before, plot.weight_own]
            .iter()
            .all(|row| row.len() == curves.nrows()),
        "The curves, the input and the weights must have the same frames."
    );
    let mut lines = Array2::zeros((2, curves.ncols()));
    let blocks = curves.axis_chunks_iter(Axis(1), BLOCK).into_par_iter();
    blocks.zip(lines.axis_chunks_iter_mut(Axis(1), BLOCK)).try_for_each(|(curves, lines)| {
        vectorized!(simd => fit_block(simd, curves, plot, lines));
        job.check()
    })?;
    Ok(lines)
}

/// The loops have one length and no branch, so the compiler vectorises them for `S`.
#[inline(always)]
fn fit_block<S: Simd>(_: S, curves: ArrayView2<f32>, plot: &Plot, mut lines: ArrayViewMut2<f32>) {
    let [mut values, mut areas] = [[0.0f64; BLOCK]; 2];
    // The sums of products of the regressors u and v and the response y.
    let [mut uu, mut uv, mut vv, mut uy, mut vy] = [[0.0f64; BLOCK]; 5];
    let mut row = ndarray::Array1::<f32>::zeros(BLOCK);
    for (frame, measured) in curves.rows().into_iter().enumerate() {
        row.slice_mut(s![..measured.len()]).assign(&measured);
        let row = &row.as_slice().expect("standard")[..BLOCK];
        let (before, own) = (plot.weight_before[frame], plot.weight_own[frame]);
        for at in 0..BLOCK {
            areas[at] += before * values[at] + own * f64::from(row[at]);
            values[at] = row[at].into();
        }
        if frame < plot.first {
            continue;
        }
        let input = plot.input_area[frame];
        for at in 0..BLOCK {
            let inverse = values[at].recip();
            let (u, v, y) = match (plot.multilinear, values[at] > 0.0) {
                (true, _) => (input, areas[at], values[at]),
                (false, true) => (input * inverse, 1.0, areas[at] * inverse),
                (false, false) => (0.0, 0.0, 0.0),
            };
            uu[at] += u * u;
            uv[at] += u * v;
            vv[at] += v * v;
            uy[at] += u * y;
            vy[at] += v * y;
        }
    }
    for (at, mut line) in lines.columns_mut().into_iter().enumerate() {
        let determinant = uu[at] * vv[at] - uv[at] * uv[at];
        let inverse =
            if determinant > 1e-12 * uu[at] * vv[at] { determinant.recip() } else { f64::NAN };
        line[0] = ((uy[at] * vv[at] - vy[at] * uv[at]) * inverse) as f32;
        line[1] = ((vy[at] * uu[at] - uy[at] * uv[at]) * inverse) as f32;
    }
}
