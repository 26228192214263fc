//! Local Means Analysis.

use ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArray4, PyReadwriteArray1, PyReadwriteArray3};
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3};
use petseg_core::lma::{self, Analysis, Blocks, Cost, Named, Tables, Voxelwise};
use pyo3::prelude::*;

use crate::job;

type Vector<'py, T> = Bound<'py, PyArray1<T>>;
type Table<'py, T> = Bound<'py, PyArray2<T>>;
type NewGraph<'py> = (Table<'py, f32>, Table<'py, u32>, Table<'py, f32>, Vector<'py, f32>);
type GivenGraph<'py> = (
    PyReadonlyArray2<'py, f32>,
    PyReadonlyArray2<'py, u32>,
    PyReadonlyArray2<'py, f32>,
    PyReadonlyArray1<'py, f32>,
);

#[pyfunction]
fn lma_survey<'py>(
    py: Python<'py>,
    frame: PyReadonlyArray1<f32>,
    blocks: Blocks,
    mut mean: PyReadwriteArray1<f32>,
    weight: f32,
) -> PyResult<Bound<'py, PyArray4<f32>>> {
    let (frame, mean) = (frame.as_slice()?, mean.as_slice_mut()?);
    let sums = job::run(py, |_| lma::survey(frame, &blocks, mean, weight))?;
    Ok(sums.into_pyarray(py))
}

#[pyfunction]
fn lma_edges<'py>(
    py: Python<'py>,
    image: PyReadonlyArray3<f32>,
    body: PyReadonlyArray3<bool>,
    axis: usize,
    floor: f32,
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    let (image, body) = (image.as_array(), body.as_array());
    let edges = job::run(py, |_| lma::edges(image, body, axis, floor))?;
    Ok(Array2::from(edges).into_pyarray(py))
}

#[pyclass(frozen, module = "petseg._core")]
struct LmaDraft(lma::Draft);

#[pymethods]
impl LmaDraft {
    #[new]
    #[expect(clippy::too_many_arguments, reason = "they are the fields of Analysis")]
    fn new(
        py: Python<'_>,
        body: PyReadonlyArray3<bool>,
        curves: PyReadonlyArray2<f32>,
        cells: Blocks,
        sigma: [f32; 3],
        voxelwise: Named,
        parcels: (usize, Named),
        organs: (usize, Named),
    ) -> PyResult<Self> {
        let (body, curves) = (body.as_array(), curves.as_array());
        job::run(py, |job| {
            let voxelwise = Voxelwise::new(&voxelwise)?;
            let parcels = (parcels.0, Cost::new(&parcels.1)?);
            let organs = (organs.0, Cost::new(&organs.1)?);
            Analysis { body, curves, cells, sigma, voxelwise, parcels, organs }.run(job).map(Self)
        })
    }

    fn split<'py>(
        &self,
        py: Python<'py>,
        mut zones: PyReadwriteArray3<u32>,
    ) -> PyResult<(Vector<'py, u32>, Vector<'py, u32>, NewGraph<'py>)> {
        let zones = zones.as_slice_mut()?;
        let found = job::run(py, |job| self.0.split(zones, job))?;
        let Tables { regions, pairs, borders, floor } = found.graph;
        let graph = (
            regions.into_pyarray(py),
            pairs.into_pyarray(py),
            borders.into_pyarray(py),
            floor.into_pyarray(py),
        );
        Ok((found.of_voxels.into_pyarray(py), found.organs.into_pyarray(py), graph))
    }
}

#[pyfunction]
fn lma_fuse<'py>(
    py: Python<'py>,
    graph: GivenGraph<'py>,
    merges: PyReadonlyArray1<u32>,
    homes: PyReadonlyArray1<u32>,
    cost: Named,
) -> PyResult<Table<'py, u32>> {
    let graph = Tables {
        regions: graph.0.as_array().to_owned(),
        pairs: graph.1.as_array().to_owned(),
        borders: graph.2.as_array().to_owned(),
        floor: graph.3.as_array().to_owned(),
    };
    let (merges, homes) = (merges.as_slice()?.as_chunks().0, homes.as_slice()?);
    let merges = job::run(py, |job| lma::fuse(&graph, merges, homes, &Cost::new(&cost)?, job))?;
    Ok(Array2::from(merges).into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("LMA_PHASES", lma::PHASES)?;
    module.add_function(wrap_pyfunction!(lma_survey, module)?)?;
    module.add_function(wrap_pyfunction!(lma_edges, module)?)?;
    module.add_class::<LmaDraft>()?;
    module.add_function(wrap_pyfunction!(lma_fuse, module)?)
}
