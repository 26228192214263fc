//! Kinetic models, fitted to many curves at once.

use numpy::{IntoPyArray, PyArray2, PyArray3};
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3};
use petseg_core::kinetics::{self, Plot, Search};
use pyo3::prelude::*;

use crate::job;

#[pyfunction]
fn responses<'py>(
    py: Python<'py>,
    knots: PyReadonlyArray1<f64>,
    inputs: Vec<PyReadonlyArray1<f64>>,
    terms: Vec<(usize, f64)>,
    delays: PyReadonlyArray2<f64>,
    frames: PyReadonlyArray2<f64>,
) -> PyResult<Bound<'py, PyArray3<f64>>> {
    let inputs = inputs.iter().map(|values| values.as_slice()).collect::<Result<Vec<_>, _>>()?;
    let (knots, delays, frames) = (knots.as_slice()?, delays.as_array(), frames.as_array());
    let means =
        job::run(py, |job| kinetics::responses(knots, &inputs, &terms, delays, frames, job))?;
    Ok(means.into_pyarray(py))
}

/// The attributes of Python's `Search`.
#[derive(FromPyObject)]
struct SearchOptions {
    delay_step: usize,
    slow: Vec<usize>,
    fast: Vec<usize>,
    nonnegative: bool,
    steps: usize,
}

#[pyfunction]
fn fit_basis<'py>(
    py: Python<'py>,
    curves: PyReadonlyArray2<f32>,
    functions: PyReadonlyArray3<f64>,
    scales: Vec<f32>,
    search: SearchOptions,
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    let SearchOptions { delay_step, slow, fast, nonnegative, steps } = search;
    let search = Search { delay_step, slow, fast, nonnegative, steps };
    let (curves, functions) = (curves.as_array(), functions.as_array());
    let fits = job::run(py, |job| kinetics::fit_basis(curves, functions, &scales, &search, job))?;
    Ok(fits.into_pyarray(py))
}

#[pyfunction]
fn fit_graphical<'py>(
    py: Python<'py>,
    curves: PyReadonlyArray2<f32>,
    input_area: Vec<f64>,
    weights: (Vec<f64>, Vec<f64>),
    first: usize,
    multilinear: bool,
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    let (input_area, (weight_before, weight_own)) = (&input_area, &weights);
    let plot = Plot { input_area, weight_before, weight_own, first, multilinear };
    let curves = curves.as_array();
    Ok(job::run(py, |job| kinetics::fit_graphical(curves, &plot, job))?.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(responses, module)?)?;
    module.add_function(wrap_pyfunction!(fit_basis, module)?)?;
    module.add_function(wrap_pyfunction!(fit_graphical, module)?)
}
