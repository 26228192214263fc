//! From frames to features. Python allocates what is large, since NumPy asks for huge pages.

use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3};
use numpy::{PyReadwriteArray1, PyReadwriteArray2, PyReadwriteArray3};
use petseg_core::features;
use pyo3::prelude::*;

use crate::job;

#[pyfunction]
fn accumulate(
    py: Python<'_>,
    mut total: PyReadwriteArray1<f32>,
    frame: PyReadonlyArray1<f32>,
    weight: f32,
) -> PyResult<()> {
    let (total, frame) = (total.as_slice_mut()?, frame.as_slice()?);
    job::run(py, |_| features::accumulate(total, frame, weight))
}

#[pyfunction]
fn copy_finite(
    py: Python<'_>,
    source: PyReadonlyArray3<f32>,
    mut target: PyReadwriteArray3<f32>,
) -> PyResult<()> {
    let (source, target) = (source.as_array(), target.as_array_mut());
    job::run(py, |job| {
        features::copy_finite(source, target);
        job.check()
    })
}

#[pyclass(frozen, module = "petseg._core")]
struct Selection(features::Selection);

#[pymethods]
impl Selection {
    #[new]
    fn new(py: Python<'_>, mask: PyReadonlyArray3<bool>) -> PyResult<Self> {
        let mask = mask.as_array();
        job::run(py, |_| Ok(Self(features::Selection::new(mask))))
    }

    #[getter]
    fn count(&self) -> usize {
        self.0.count()
    }

    fn gather(
        &self,
        py: Python<'_>,
        frame: PyReadonlyArray3<f32>,
        mut values: PyReadwriteArray1<f32>,
    ) -> PyResult<bool> {
        let (frame, values) = (frame.as_array(), values.as_slice_mut()?);
        job::run(py, |_| self.0.gather(frame, values))
    }
}

#[pyfunction]
fn moments(py: Python<'_>, curves: PyReadonlyArray2<f32>) -> PyResult<(Vec<f64>, Vec<f64>)> {
    let (voxels, curves) = (curves.as_array().ncols(), curves.as_slice()?);
    job::run(py, |_| Ok(features::moments(curves, voxels)))
}

#[pyfunction]
fn rescale(
    py: Python<'_>,
    curves: PyReadonlyArray2<f32>,
    centre: PyReadonlyArray1<f32>,
    factor: PyReadonlyArray1<f32>,
    mut out: PyReadwriteArray2<f32>,
) -> PyResult<()> {
    let (curves, centre, factor) = (curves.as_array(), centre.as_array(), factor.as_array());
    let out = out.as_array_mut();
    job::run(py, |job| {
        features::rescale(curves, centre, factor, out);
        job.check()
    })
}

#[pyfunction]
fn scatter<'py>(
    py: Python<'py>,
    curves: PyReadonlyArray2<f32>,
    centre: PyReadonlyArray1<f32>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (curves, centre) = (curves.as_array(), centre.as_array());
    Ok(job::run(py, |job| features::scatter(curves, centre, job))?.into_pyarray(py))
}

#[pyfunction]
fn project(
    py: Python<'_>,
    curves: PyReadonlyArray2<f32>,
    centre: PyReadonlyArray1<f32>,
    axes: PyReadonlyArray2<f32>,
    mut out: PyReadwriteArray2<f32>,
) -> PyResult<()> {
    let (curves, centre, axes) = (curves.as_array(), centre.as_array(), axes.as_array());
    let out = out.as_array_mut();
    job::run(py, |job| features::project(curves, centre, axes, out, job))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Selection>()?;
    module.add_function(wrap_pyfunction!(accumulate, module)?)?;
    module.add_function(wrap_pyfunction!(copy_finite, module)?)?;
    module.add_function(wrap_pyfunction!(moments, module)?)?;
    module.add_function(wrap_pyfunction!(rescale, module)?)?;
    module.add_function(wrap_pyfunction!(scatter, module)?)?;
    module.add_function(wrap_pyfunction!(project, module)?)
}
