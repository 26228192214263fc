//! Partial-volume correction.

use numpy::{
    IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray3, PyReadwriteArray1, PyReadwriteArray3,
};
use petseg_core::pvc;
use pyo3::prelude::*;

use crate::job;

#[pyfunction]
fn surround(
    py: Python<'_>,
    labels: PyReadonlyArray3<u32>,
    regions: Vec<u32>,
    thickness: [f64; 3],
    layers: u32,
    mut out: PyReadwriteArray3<u32>,
) -> PyResult<()> {
    let (labels, out) = (labels.as_array(), out.as_slice_mut()?);
    job::run(py, |job| pvc::surround(labels, &regions, thickness, layers, out, job))
}

#[pyfunction]
fn spread<'py>(
    py: Python<'py>,
    domains: PyReadonlyArray3<u32>,
    samples: PyReadonlyArray3<u32>,
    count: usize,
    taps: [Vec<f32>; 3],
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (domains, samples) = (domains.as_array(), samples.as_array());
    Ok(job::run(py, |job| pvc::spread(domains, samples, count, &taps, job))?.into_pyarray(py))
}

#[pyfunction]
fn keep_inner(
    py: Python<'_>,
    domains: PyReadonlyArray3<u32>,
    mut samples: PyReadwriteArray3<u32>,
    count: usize,
    regions: usize,
    fraction: f64,
    taps: [Vec<f32>; 3],
) -> PyResult<()> {
    let (domains, samples) = (domains.as_array(), samples.as_array_mut());
    job::run(py, |job| pvc::keep_inner(domains, samples, count, regions, fraction, &taps, job))
}

#[pyfunction]
fn paint(
    py: Python<'_>,
    domains: PyReadonlyArray1<u32>,
    levels: Vec<f32>,
    frame: PyReadonlyArray1<f32>,
    mut model: PyReadwriteArray1<f32>,
) -> PyResult<()> {
    let (domains, frame, model) = (domains.as_slice()?, frame.as_slice()?, model.as_slice_mut()?);
    job::run(py, |_| pvc::paint(domains, &levels, frame, model))
}

#[pyfunction]
fn sharpen(
    py: Python<'_>,
    domains: PyReadonlyArray1<u32>,
    frame: PyReadonlyArray1<f32>,
    model: PyReadonlyArray1<f32>,
    mut blurred: PyReadwriteArray1<f32>,
) -> PyResult<()> {
    let (domains, frame, model) = (domains.as_slice()?, frame.as_slice()?, model.as_slice()?);
    let blurred = blurred.as_slice_mut()?;
    job::run(py, |_| pvc::sharpen(domains, frame, model, blurred))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(surround, module)?)?;
    module.add_function(wrap_pyfunction!(spread, module)?)?;
    module.add_function(wrap_pyfunction!(keep_inner, module)?)?;
    module.add_function(wrap_pyfunction!(paint, module)?)?;
    module.add_function(wrap_pyfunction!(sharpen, module)?)
}
