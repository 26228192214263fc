//! Filters. They write to a flat `out` from NumPy, whose large arrays come in huge pages.

use numpy::{PyReadonlyArray1, PyReadonlyArray3, PyReadwriteArray1, PyReadwriteArray3};
use petseg_core::filters::{self, Edge, Gaussian, NonlocalMeans};
use pyo3::prelude::*;

use crate::job::{self, PetsegError};

#[pyfunction]
fn gaussian(
    py: Python<'_>,
    volume: PyReadonlyArray3<f32>,
    sigma: [f64; 3],
    mode: &str,
    mask: Option<PyReadonlyArray3<bool>>,
    mut out: PyReadwriteArray1<f32>,
) -> PyResult<()> {
    let edge = match mode {
        "reflect" => Edge::Reflect,
        "nearest" => Edge::Nearest,
        "constant" => Edge::Constant,
        _ => {
            let message = format!("There is no mode '{mode}'. Give reflect, nearest or constant.");
            return Err(PetsegError::new_err(message));
        }
    };
    let (volume, out) = (volume.as_array(), out.as_slice_mut()?);
    let mask = mask.as_ref().map(|mask| mask.as_array());
    job::run(py, |job| {
        let filter = Gaussian::new(sigma, edge)?;
        match mask {
            Some(mask) => filter.apply_inside(volume, mask, out, job),
            None => filter.apply(volume, out, job),
        }
    })
}

#[pyfunction]
fn gaussian_taps(py: Python<'_>, sigma: f64) -> PyResult<Vec<f32>> {
    job::run(py, |_| filters::gaussian_taps(sigma))
}

#[pyfunction]
fn blend(
    py: Python<'_>,
    terms: Vec<(f32, PyReadonlyArray1<f32>)>,
    mut out: PyReadwriteArray1<f32>,
) -> PyResult<()> {
    let terms = terms.iter().map(|(weight, frame)| Ok((*weight, frame.as_slice()?)));
    let (terms, out) = (terms.collect::<PyResult<Vec<_>>>()?, out.as_slice_mut()?);
    job::run(py, |_| filters::blend(&terms, out))
}

#[pyfunction]
fn median(
    py: Python<'_>,
    volume: PyReadonlyArray3<f32>,
    size: [usize; 3],
    mut out: PyReadwriteArray1<f32>,
) -> PyResult<()> {
    let (volume, out) = (volume.as_array(), out.as_slice_mut()?);
    job::run(py, |job| filters::median(volume, size, out, job))
}

#[pyfunction]
fn maximum(py: Python<'_>, mut volume: PyReadwriteArray3<f32>, reach: [usize; 3]) -> PyResult<()> {
    let (shape, volume) = (volume.as_array().dim().into(), volume.as_slice_mut()?);
    job::run(py, |_| filters::maximum(volume, shape, reach))
}

#[pyfunction]
fn depths(
    py: Python<'_>,
    mask: PyReadonlyArray3<bool>,
    spacing: [f64; 3],
    mut out: PyReadwriteArray3<f64>,
) -> PyResult<()> {
    let (mask, out) = (mask.as_array(), out.as_array_mut());
    job::run(py, |job| filters::depths(mask, spacing, out, job))
}

#[pyfunction]
fn nonlocal_means(
    py: Python<'_>,
    volume: PyReadonlyArray3<f32>,
    patch: usize,
    distance: usize,
    h: f32,
    sigma: f32,
    mut out: PyReadwriteArray1<f32>,
) -> PyResult<()> {
    let (volume, out) = (volume.as_array(), out.as_slice_mut()?);
    job::run(py, |job| NonlocalMeans { patch, distance, h, sigma }.apply(volume, out, job))
}

#[pyfunction]
fn total_variation(
    py: Python<'_>,
    volume: PyReadonlyArray3<f32>,
    weight: f32,
    iterations: usize,
    mut out: PyReadwriteArray1<f32>,
) -> PyResult<()> {
    let (volume, out) = (volume.as_array(), out.as_slice_mut()?);
    job::run(py, |job| filters::total_variation(volume, weight, iterations, out, job))
}

#[pyfunction]
fn simd_level() -> String {
    let level = format!("{:?}", petseg_core::simd::level());
    level.split('(').next().unwrap_or_default().to_lowercase()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(gaussian, module)?)?;
    module.add_function(wrap_pyfunction!(gaussian_taps, module)?)?;
    module.add_function(wrap_pyfunction!(blend, module)?)?;
    module.add_function(wrap_pyfunction!(median, module)?)?;
    module.add_function(wrap_pyfunction!(maximum, module)?)?;
    module.add_function(wrap_pyfunction!(depths, module)?)?;
    module.add_function(wrap_pyfunction!(nonlocal_means, module)?)?;
    module.add_function(wrap_pyfunction!(total_variation, module)?)?;
    module.add_function(wrap_pyfunction!(simd_level, module)?)
}
