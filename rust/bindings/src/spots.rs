//! Hot spots and their borders.

use numpy::{IntoPyArray, PyArray1, PyArray3};
use numpy::{PyReadonlyArray1, PyReadonlyArray3, PyReadwriteArray3};
use petseg_core::spots::{self, Flood};
use pyo3::prelude::*;

use crate::job;

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// Each basin's peak, its saddle, and the basin across that.
type Basins<'py> = (Vector<'py, u32>, Vector<'py, f32>, Vector<'py, u32>);

/// The voxels in order, and each outline's level, number of voxels and steepness.
type Flooded<'py> = (Vector<'py, u32>, Vec<(f32, usize, f64)>);

#[pyfunction]
fn spot_basins<'py>(
    py: Python<'py>,
    image: PyReadonlyArray3<f32>,
    mask: PyReadonlyArray3<bool>,
    mut labels: PyReadwriteArray3<u32>,
) -> PyResult<Basins<'py>> {
    let shape = image.as_array().dim().into();
    let (image, mask, labels) = (image.as_slice()?, mask.as_slice()?, labels.as_slice_mut()?);
    let basins = job::run(py, |job| spots::basins(image, mask, shape, labels, job))?;
    Ok((
        PyArray1::from_iter(py, basins.iter().map(|basin| basin.peak)),
        PyArray1::from_iter(py, basins.iter().map(|basin| basin.saddle)),
        PyArray1::from_iter(py, basins.iter().map(|basin| basin.across)),
    ))
}

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are the fields of Flood")]
fn spot_flood<'py>(
    py: Python<'py>,
    image: PyReadonlyArray3<f32>,
    voxel_mm: [f64; 3],
    basins: PyReadonlyArray3<u32>,
    open: PyReadonlyArray1<bool>,
    seed: usize,
    levels: Vec<f32>,
    offset: f32,
    plateau: f32,
    least_steepness: f64,
    mass: (usize, f64),
    most_voxels: usize,
) -> PyResult<Flooded<'py>> {
    let flood = Flood {
        image: image.as_slice()?,
        shape: image.as_array().dim().into(),
        voxel_mm,
        basins: basins.as_slice()?,
        open: open.as_slice()?,
        offset,
        levels: &levels,
        plateau,
        least_steepness,
        mass,
        most_voxels,
    };
    let (voxels, outlines) = job::run(py, |job| flood.run(seed, job))?;
    let rows = outlines.iter().map(|outline| (outline.level, outline.voxels, outline.steepness));
    Ok((voxels.into_pyarray(py), rows.collect()))
}

#[pyfunction]
fn spot_enclosure<'py>(
    py: Python<'py>,
    shape: PyReadonlyArray3<bool>,
) -> PyResult<Bound<'py, PyArray3<u8>>> {
    let shape = shape.as_array();
    Ok(job::run(py, |_| Ok(spots::enclosure(shape)))?.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(spot_basins, module)?)?;
    module.add_function(wrap_pyfunction!(spot_flood, module)?)?;
    module.add_function(wrap_pyfunction!(spot_enclosure, module)?)
}
