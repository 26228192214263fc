//! The report's pictures.

use numpy::{PyReadonlyArray2, PyReadonlyArray3, PyReadwriteArray2, PyReadwriteArray3};
use petseg_core::pictures;
use pyo3::prelude::*;

use crate::job;

#[pyfunction]
fn block_means(
    py: Python<'_>,
    image: PyReadonlyArray3<f32>,
    step: [usize; 3],
    mut means: PyReadwriteArray3<f32>,
) -> PyResult<()> {
    let shape = image.as_array().dim().into();
    let (image, means) = (image.as_slice()?, means.as_slice_mut()?);
    job::run(py, |_| pictures::block_means(image, shape, step, means))
}

#[pyfunction]
fn thickness(
    py: Python<'_>,
    labels: PyReadonlyArray3<u32>,
    wanted: Vec<u32>,
    mut counts: PyReadwriteArray3<u16>,
) -> PyResult<()> {
    let (labels, counts) = (labels.as_array(), counts.as_array_mut());
    job::run(py, |job| pictures::thickness(labels, &wanted, counts, job))
}

#[pyfunction]
fn enlarge_labels(
    py: Python<'_>,
    labels: PyReadonlyArray2<u32>,
    mut large: PyReadwriteArray2<u32>,
) -> PyResult<()> {
    let (labels, large) = (labels.as_array(), large.as_array_mut());
    job::run(py, |_| pictures::enlarge(labels, large))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(block_means, module)?)?;
    module.add_function(wrap_pyfunction!(thickness, module)?)?;
    module.add_function(wrap_pyfunction!(enlarge_labels, module)?)
}
