//! Regions of a label image.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray3, PyReadwriteArray3};
use petseg_core::components::{Label, Pieces};
use petseg_core::regions;
use pyo3::prelude::*;

use crate::job;

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

#[pyclass(frozen, module = "petseg._core")]
struct Regions(regions::Regions);

#[pymethods]
impl Regions {
    #[new]
    fn new(py: Python<'_>, image: PyReadonlyArray1<u32>) -> PyResult<Self> {
        let image = image.as_slice()?;
        job::run(py, |_| Ok(Self(regions::Regions::new(image))))
    }

    #[getter]
    fn labels(&self) -> Vec<u32> {
        self.0.labels.clone()
    }

    #[getter]
    fn sizes(&self) -> Vec<u64> {
        self.0.sizes.clone()
    }

    fn sums<'py>(
        &self,
        py: Python<'py>,
        frame: PyReadonlyArray1<f32>,
    ) -> PyResult<(Vector<'py, f64>, Vector<'py, u64>)> {
        let frame = frame.as_slice()?;
        let (sums, counts) = job::run(py, |_| self.0.sums(frame))?;
        Ok((sums.into_pyarray(py), counts.into_pyarray(py)))
    }
}

#[derive(FromPyObject)]
enum MaskOrLabels<'py> {
    Mask(PyReadonlyArray3<'py, bool>),
    Labels(PyReadonlyArray3<'py, u32>),
}

#[pyfunction]
fn connected_components(
    py: Python<'_>,
    image: MaskOrLabels,
    connectivity: u8,
    mut pieces: PyReadwriteArray3<u32>,
) -> PyResult<()> {
    fn number<T: Label>(
        py: Python<'_>,
        image: &[T],
        connectivity: u8,
        pieces: &mut PyReadwriteArray3<u32>,
    ) -> PyResult<()> {
        let (shape, pieces) = (pieces.as_array().dim().into(), pieces.as_slice_mut()?);
        job::run(py, |job| {
            Pieces::find(image, shape, connectivity, job).map(|found| found.paint(pieces))
        })
    }
    match image {
        MaskOrLabels::Mask(mask) => number(py, mask.as_slice()?, connectivity, &mut pieces),
        MaskOrLabels::Labels(labels) => number(py, labels.as_slice()?, connectivity, &mut pieces),
    }
}

#[pyfunction]
fn neighbours(py: Python<'_>, image: PyReadonlyArray3<u32>) -> PyResult<Vec<(u32, u32, u64)>> {
    let image = image.as_array();
    let faces = job::run(py, |job| regions::neighbours(image, job))?;
    Ok(faces.into_iter().map(|((a, b), count)| (a, b, count)).collect())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Regions>()?;
    module.add_function(wrap_pyfunction!(connected_components, module)?)?;
    module.add_function(wrap_pyfunction!(neighbours, module)?)
}
