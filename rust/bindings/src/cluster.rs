//! The clusterers, as methods of the sorted points so that they can share them.

use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArray3, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3,
};
use petseg_core::cluster::{self, Mixture, Stop};
use petseg_core::{Job, Result};
use pyo3::prelude::*;

use crate::job;

type Centres<'py> = Bound<'py, PyArray2<f32>>;
type Labels<'py> = Bound<'py, PyArray1<i32>>;
/// Centres, labels, inertia, iterations, converged.
type Partition<'py> = (Centres<'py>, Labels<'py>, f64, usize, bool);
/// Weights, means, covariances.
type MixtureIn<'py> =
    (PyReadonlyArray1<'py, f64>, PyReadonlyArray2<'py, f64>, PyReadonlyArray3<'py, f64>);
type MixtureOut<'py> =
    (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray2<f64>>, Bound<'py, PyArray3<f64>>);

#[pyclass(frozen, module = "petseg._core")]
struct Points(cluster::Points);

#[pymethods]
impl Points {
    #[new]
    fn new(
        py: Python<'_>,
        x: PyReadonlyArray2<f32>,
        scale: Vec<f32>,
        weights: Option<PyReadonlyArray1<f32>>,
    ) -> PyResult<Self> {
        let (x, weights) = (x.as_array(), weights.as_ref().map(|w| w.as_slice()).transpose()?);
        job::run(py, |job| cluster::Points::new(x, &scale, weights, job)).map(Self)
    }

    fn variance(&self) -> Vec<f64> {
        self.0.variance().to_vec()
    }

    fn kmeans_plus_plus<'py>(
        &self,
        py: Python<'py>,
        clusters: usize,
        seed: u64,
    ) -> PyResult<Centres<'py>> {
        Ok(job::run(py, |job| cluster::kmeans_plus_plus(&self.0, clusters, seed, job))?
            .into_pyarray(py))
    }

    fn random_points<'py>(
        &self,
        py: Python<'py>,
        clusters: usize,
        seed: u64,
    ) -> PyResult<Centres<'py>> {
        Ok(job::run(py, |job| cluster::random_points(&self.0, clusters, seed, job))?
            .into_pyarray(py))
    }

    fn assign<'py>(&self, centres: PyReadonlyArray2<'py, f32>) -> PyResult<Partition<'py>> {
        let (py, centres) = (centres.py(), centres.as_array());
        partition(py, |job| cluster::assign(&self.0, centres, job))
    }

    fn kmeans<'py>(
        &self,
        start: PyReadonlyArray2<'py, f32>,
        stop: (usize, f64),
        accelerated: bool,
    ) -> PyResult<Partition<'py>> {
        let (py, start) = (start.py(), start.as_array());
        partition(py, |job| cluster::kmeans(&self.0, start, rule(stop), accelerated, job))
    }

    fn minibatch<'py>(
        &self,
        start: PyReadonlyArray2<'py, f32>,
        batch_size: usize,
        patience: usize,
        stop: (usize, f64),
        seed: u64,
    ) -> PyResult<Partition<'py>> {
        let (py, start) = (start.py(), start.as_array());
        partition(py, |job| {
            cluster::minibatch(&self.0, start, batch_size, patience, rule(stop), seed, job)
        })
    }

    fn fuzzy<'py>(
        &self,
        start: PyReadonlyArray2<'py, f32>,
        m: f32,
        stop: (usize, f64),
    ) -> PyResult<Partition<'py>> {
        let (py, start) = (start.py(), start.as_array());
        partition(py, |job| cluster::fuzzy(&self.0, start, m, rule(stop), job))
    }

    fn mixture_around<'py>(
        &self,
        centres: PyReadonlyArray2<'py, f32>,
        ridge: Vec<f64>,
    ) -> PyResult<MixtureOut<'py>> {
        let (py, centres) = (centres.py(), centres.as_array());
        Ok(to_python(py, job::run(py, |job| Mixture::around(&self.0, centres, &ridge, job))?))
    }

    fn fit_mixture<'py>(
        &self,
        py: Python<'py>,
        start: MixtureIn<'py>,
        ridge: Vec<f64>,
        stop: (usize, f64),
    ) -> PyResult<(MixtureOut<'py>, f64, usize, bool)> {
        let mut mixture = from_python(start);
        let fit = job::run(py, |job| mixture.fit(&self.0, &ridge, rule(stop), job))?;
        Ok((to_python(py, mixture), fit.lower_bound, fit.iterations, fit.converged))
    }

    fn predict_mixture<'py>(
        &self,
        py: Python<'py>,
        mixture: MixtureIn<'py>,
    ) -> PyResult<(Labels<'py>, Bound<'py, PyArray1<f32>>)> {
        let mixture = from_python(mixture);
        let (labels, likelihoods) = job::run(py, |job| mixture.predict(&self.0, job))?;
        Ok((labels.into_pyarray(py), likelihoods.into_pyarray(py)))
    }
}

fn rule((max_iterations, tolerance): (usize, f64)) -> Stop {
    Stop { max_iterations, tolerance }
}

fn partition(
    py: Python<'_>,
    work: impl FnOnce(&Job) -> Result<cluster::Partition> + Send,
) -> PyResult<Partition<'_>> {
    let cluster::Partition { centres, labels, inertia, iterations, converged } =
        job::run(py, work)?;
    Ok((centres.into_pyarray(py), labels.into_pyarray(py), inertia, iterations, converged))
}

fn from_python((weights, means, covariances): MixtureIn<'_>) -> Mixture {
    Mixture {
        weights: weights.as_array().to_owned(),
        means: means.as_array().to_owned(),
        covariances: covariances.as_array().to_owned(),
    }
}

fn to_python(py: Python<'_>, Mixture { weights, means, covariances }: Mixture) -> MixtureOut<'_> {
    (weights.into_pyarray(py), means.into_pyarray(py), covariances.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Points>()
}
