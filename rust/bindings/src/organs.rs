//! Finding and naming the organs.

use ndarray::{Array2, Dimension};
use numpy::{IntoPyArray, PyArray2, PyArray3, PyArray4, PyReadonlyArray};
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3, PyReadonlyArray4};
use petseg_core::organs::{self, Axis, BodyCurves, Border, Fit, Landmarks, PerClass};
use petseg_core::organs::{Placement, Search, Warp};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::job;

type Table<'py> = Bound<'py, PyArray2<f32>>;

/// The rows of a C-ordered array whose last axis has `N` values.
fn rows<'a, const N: usize, D: Dimension>(
    array: &'a PyReadonlyArray<f32, D>,
) -> PyResult<&'a [[f32; N]]> {
    let view = array.as_array();
    match view.to_slice() {
        Some(values) if view.shape().last() == Some(&N) => Ok(values.as_chunks().0),
        _ => Err(PyValueError::new_err(format!("expected C-ordered rows of {N} values"))),
    }
}

fn table<const N: usize>(py: Python<'_>, rows: Vec<[f32; N]>) -> Table<'_> {
    let shape = (rows.len(), N);
    Array2::from_shape_vec(shape, rows.into_flattened()).expect("whole rows").into_pyarray(py)
}

fn warp<'a>(displacements: &'a PyReadonlyArray4<f32>, spacing: f32) -> PyResult<Warp<'a>> {
    let (nx, ny, nz, _) = displacements.as_array().dim();
    Warp::new([nx, ny, nz], spacing, rows(displacements)?)
        .map_err(|error| PyValueError::new_err(error.to_string()))
}

#[pyfunction]
fn organs_resample<'py>(
    py: Python<'py>,
    volumes: PyReadonlyArray4<f32>,
    axes: [Axis; 3],
) -> PyResult<Bound<'py, PyArray4<f32>>> {
    let volumes = volumes.as_array();
    Ok(job::run(py, |job| organs::resample(volumes, axes, job))?.into_pyarray(py))
}

#[pyfunction]
fn organs_resample_body<'py>(
    py: Python<'py>,
    subjects: PyReadonlyArray3<u8>,
    curves: PyReadonlyArray2<f32>,
    row_starts: PyReadonlyArray1<u64>,
    subject: u8,
    axes: [Axis; 3],
) -> PyResult<Bound<'py, PyArray4<f32>>> {
    let (subjects, curves) = (subjects.as_array(), curves.as_array());
    let body = BodyCurves {
        subjects: subjects.view(),
        curves: curves.view(),
        row_starts: row_starts.as_slice()?,
    };
    Ok(job::run(py, |job| body.resample(subject, axes, job))?.into_pyarray(py))
}

#[pyfunction]
fn organs_place<'py>(
    py: Python<'py>,
    points: PyReadonlyArray2<f32>,
    landmarks: [f32; 5],
    placement: Placement,
) -> PyResult<Table<'py>> {
    let (points, transform) = (rows(&points)?, Landmarks(landmarks).transform(&placement));
    let places = job::run(py, |_| Ok(points.iter().copied().map(&transform).collect()))?;
    Ok(table(py, places))
}

#[pyfunction]
fn organs_votes<'py>(
    py: Python<'py>,
    values: PyReadonlyArray4<f32>,
    soft: PyReadonlyArray3<f32>,
    sigma: [f64; 3],
    typical: (Vec<f32>, f32),
    variance: (Vec<f32>, f32, f32),
) -> PyResult<Bound<'py, PyArray3<f32>>> {
    let (noise, unevenness, offset) = variance;
    let (values, soft) = (values.as_array(), soft.as_array());
    let border = Border {
        values: values.view(),
        soft: soft.view(),
        sigma,
        typical: (&typical.0, typical.1),
        noise: &noise,
        unevenness,
        offset,
    };
    Ok(job::run(py, |job| border.votes(job))?.into_pyarray(py))
}

#[pyclass(frozen, module = "petseg._core")]
struct Atlas(organs::Atlas);

#[pymethods]
impl Atlas {
    #[new]
    fn new(
        py: Python<'_>,
        shares: PyReadonlyArray4<f32>,
        spacing: f32,
        blur: PerClass,
        floor: PerClass,
        leak: PerClass,
    ) -> PyResult<Self> {
        let shares = shares.as_array();
        job::run(py, |job| organs::Atlas::new(shares, spacing, [blur, floor, leak], job).map(Self))
    }

    /// `sample` is the points, the count of each code and its plausibility; `penalty` is `usual` and `weights`.
    fn climb<'py>(
        &self,
        py: Python<'py>,
        sample: (PyReadonlyArray2<f32>, Vec<u32>, PyReadonlyArray2<f32>),
        landmarks: [f32; 5],
        penalty: [Placement; 2],
        starts: PyReadonlyArray2<f32>,
        moves: PyReadonlyArray2<f32>,
    ) -> PyResult<(Table<'py>, Vec<f32>)> {
        let search = Search {
            atlas: &self.0,
            landmarks: Landmarks(landmarks),
            points: rows(&sample.0)?,
            counts: &sample.1,
            plausible: rows(&sample.2)?,
            usual: penalty[0],
            weights: penalty[1],
        };
        let (starts, moves) = (rows(&starts)?, rows(&moves)?);
        let (placements, scores) =
            job::run(py, |job| search.climb(starts, moves, job))?.into_iter().unzip();
        Ok((table(py, placements), scores))
    }

    /// `voxels` is the placed points, their codes and the volume of each.
    fn deform<'py>(
        &self,
        py: Python<'py>,
        voxels: (PyReadonlyArray2<f32>, PyReadonlyArray1<u8>, f32),
        likelihoods: PyReadonlyArray2<f32>,
        displacements: PyReadonlyArray4<f32>,
        spacing: f32,
        stiffness: f32,
    ) -> PyResult<(Table<'py>, Table<'py>)> {
        let fit = Fit {
            atlas: &self.0,
            points: rows(&voxels.0)?,
            codes: voxels.1.as_slice()?,
            likelihoods: rows(&likelihoods)?,
            point_volume: voxels.2,
        };
        let warp = warp(&displacements, spacing)?;
        let (moved, counts) = job::run(py, |job| warp.improve(&fit, stiffness, job))?;
        Ok((table(py, moved), table(py, counts)))
    }

    fn priors<'py>(
        &self,
        py: Python<'py>,
        points: PyReadonlyArray2<f32>,
        displacements: PyReadonlyArray4<f32>,
        spacing: f32,
    ) -> PyResult<(Table<'py>, Table<'py>)> {
        let (points, warp) = (rows(&points)?, warp(&displacements, spacing)?);
        let (places, priors) = job::run(py, |_| Ok(warp.priors(&self.0, points)))?;
        Ok((table(py, places), table(py, priors)))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Atlas>()?;
    module.add_function(wrap_pyfunction!(organs_votes, module)?)?;
    module.add_function(wrap_pyfunction!(organs_resample, module)?)?;
    module.add_function(wrap_pyfunction!(organs_resample_body, module)?)?;
    module.add_function(wrap_pyfunction!(organs_place, module)?)
}
