//! The forward model: frame means of an input curve convolved with decaying exponentials.
//!
//! The input is linear between its knots, so every integral is exact.

use ndarray::parallel::prelude::*;
use ndarray::{Array3, ArrayView2, Axis, Zip};

use crate::{Job, Result, ensure};

/// The mean over each frame of `exp(-rate t) ⊗ input(t - delay)`, shape (terms, delays, frames).
///
/// Each term is the index of one of `inputs` with a rate, and has a row of `delays`. An input is zero
/// before its first knot, and keeps its last value. An infinite rate stands for the input itself.
/// `frames` has a row of start and end each.
pub fn responses(
    knots: &[f64],
    inputs: &[&[f64]],
    terms: &[(usize, f64)],
    delays: ArrayView2<f64>,
    frames: ArrayView2<f64>,
    job: &Job,
) -> Result<Array3<f64>> {
    let has_values = |input: usize| inputs.get(input).is_some_and(|all| all.len() == knots.len());
    ensure!(
        !knots.is_empty()
            && knots.is_sorted_by(|a, b| a < b)
            && terms.iter().all(|term| has_values(term.0)),
        "Each input needs rising times, and a value for each."
    );
    ensure!(
        delays.nrows() == terms.len() && frames.ncols() == 2,
        "Each term needs a row of delays, and each frame a start and an end."
    );
    let mut means = Array3::zeros((terms.len(), delays.ncols(), frames.nrows()));
    Zip::from(means.axis_iter_mut(Axis(0)))
        .and(terms)
        .and(delays.rows())
        .into_par_iter()
        .with_min_len(16)
        .try_for_each(|(mut means, &(input, rate), delays)| {
            let convolution = Convolution::new(knots, inputs[input], rate);
            for (mut means, delay) in means.rows_mut().into_iter().zip(delays) {
                // Most frames start where the one before them ends.
                let (mut last_end, mut last_area) = (f64::NAN, 0.0);
                for (mean, frame) in means.iter_mut().zip(frames.rows()) {
                    let (start, end) = (frame[0], frame[1]);
                    let before =
                        if start == last_end { last_area } else { convolution.area(start - delay) };
                    (last_end, last_area) = (end, convolution.area(end - delay));
                    *mean = (last_area - before) / (end - start);
                }
            }
            job.check()
        })?;
    Ok(means)
}

/// The convolution's value, and its integral so far.
#[derive(Clone, Copy, Default)]
struct State {
    value: f64,
    area: f64,
}

struct Convolution<'a> {
    knots: &'a [f64],
    values: &'a [f64],
    rate: f64,
    at_knots: Vec<State>,
}

impl<'a> Convolution<'a> {
    fn new(knots: &'a [f64], values: &'a [f64], rate: f64) -> Self {
        let mut this = Self { knots, values, rate, at_knots: Vec::with_capacity(knots.len()) };
        this.at_knots.push(State::default());
        for knot in 1..knots.len() {
            this.at_knots.push(this.advance(knot - 1, knots[knot] - knots[knot - 1]));
        }
        this
    }

    fn area(&self, time: f64) -> f64 {
        match self.knots.partition_point(|&knot| knot <= time) {
            0 => 0.0,
            next => self.advance(next - 1, time - self.knots[next - 1]).area,
        }
    }

    /// The state a time `step` after a knot, and not beyond the next.
    fn advance(&self, knot: usize, step: f64) -> State {
        let (State { value, area }, input) = (self.at_knots[knot], self.values[knot]);
        let rise = self
            .knots
            .get(knot + 1)
            .map_or(0.0, |next| (self.values[knot + 1] - input) * step / (next - self.knots[knot]));
        if self.rate.is_infinite() {
            return State { value: input + rise, area: area + step * (input + rise / 2.0) };
        }
        let [decay, phi1, phi2, phi3] = phi_functions(self.rate * step);
        State {
            value: value * decay + step * (input * phi1 + rise * phi2),
            area: area + step * (value * phi1 + step * (input * phi2 + rise * phi3)),
        }
    }
}

/// `φ0` to `φ3` of exponential integrators at `-x`, where `φk(z) = Σ z^n / (n + k)!`.
fn phi_functions(x: f64) -> [f64; 4] {
    if x > 0.2 {
        let (decay, inverse) = ((-x).exp(), x.recip());
        let phi1 = (1.0 - decay) * inverse;
        let phi2 = (1.0 - phi1) * inverse;
        return [decay, phi1, phi2, (0.5 - phi2) * inverse];
    }
    // The recurrence above cancels near zero, so there it runs downwards from a series.
    const FACTORIALS: [f64; 9] = [6., 24., 120., 720., 5040., 40320., 362880., 3628800., 39916800.];
    let phi3 = FACTORIALS.iter().rfold(0.0, |sum, factorial| factorial.recip() - x * sum);
    let phi2 = 0.5 - x * phi3;
    let phi1 = 1.0 - x * phi2;
    [1.0 - x * phi1, phi1, phi2, phi3]
}
