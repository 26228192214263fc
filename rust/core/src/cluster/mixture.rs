//! The Gaussian mixture with full covariances: its parameters and the EM loop, in float64.

use ndarray::{Array1, Array2, Array3, ArrayView1, ArrayView2, Axis, s};
use rayon::prelude::*;

use super::kmeans::Clusters;
use super::mixture_steps::{Component, Components, moments_len};
use super::wide::Row;
use super::{Points, Stop};
use crate::{Job, Result, ensure};

/// A weighted sum of Gaussians.
#[derive(Clone, Debug)]
pub struct Mixture {
    pub weights: Array1<f64>,
    /// Components by features.
    pub means: Array2<f64>,
    /// Components by features by features.
    pub covariances: Array3<f64>,
}

/// How a fit ended.
#[derive(Debug)]
pub struct MixtureFit {
    /// The mean log-likelihood before the last update.
    pub lower_bound: f64,
    pub iterations: usize,
    pub converged: bool,
}

impl Mixture {
    /// The share, mean and covariance of the points that are nearest to each of `centres`.
    /// `ridge` is added to the variances.
    pub fn around(
        points: &Points,
        centres: ArrayView2<f32>,
        ridge: &[f64],
        job: &Job,
    ) -> Result<Self> {
        let mut clusters = Clusters::new(points, centres)?;
        clusters.reassign(job)?;
        let means = clusters.means().mapv(f64::from);
        let (count, features) = means.dim();
        // A centre that no point is nearest to starts broad, so that it may yet win some.
        let broad = Array2::from_diag(&Array1::from(points.variance.clone()));
        let covariances =
            broad.broadcast((count, features, features)).expect("same shape").to_owned();
        let mut mixture = Self { weights: Array1::zeros(count), means, covariances };
        mixture.check(points, ridge)?;
        // The second round is whitened by the first, and so is precise along the clusters' thin directions too.
        for _ in 0..2 {
            mixture.step(points, Some(&clusters.labels), ridge, job)?;
        }
        mixture
            .weights
            .mapv_inplace(|weight| if weight > 0.0 { weight } else { 1.0 / points.len as f64 });
        mixture.weights /= mixture.weights.sum();
        Ok(mixture)
    }

    /// Run EM until the mean log-likelihood changes by less than `stop.tolerance`, as scikit-learn does.
    pub fn fit(
        &mut self,
        points: &Points,
        ridge: &[f64],
        stop: Stop,
        job: &Job,
    ) -> Result<MixtureFit> {
        self.check(points, ridge)?;
        let mut fit =
            MixtureFit { lower_bound: f64::NEG_INFINITY, iterations: 0, converged: false };
        job.begin(stop.max_iterations);
        while fit.iterations < stop.max_iterations && !fit.converged {
            let lower_bound = self.step(points, None, ridge, job)?;
            self.weights /= self.weights.sum();
            let converged = (lower_bound - fit.lower_bound).abs() < stop.tolerance;
            fit = MixtureFit { lower_bound, iterations: fit.iterations + 1, converged };
            job.step()?;
        }
        // Leave covariances that are positive definite, as the next step would have made them.
        self.factorise(points, job)?;
        Ok(fit)
    }

    /// One E step and one M step. Gives the mean log-likelihood before them.
    fn step(
        &mut self,
        points: &Points,
        labels: Option<&[Vec<Row>]>,
        ridge: &[f64],
        job: &Job,
    ) -> Result<f64> {
        let (roots, components) = self.factorise(points, job)?;
        let (likelihood, sums) = components.moments(points, labels, job)?;
        self.means.mapv_inplace(|mean| f64::from(mean as f32));
        for (index, moments) in sums.chunks(moments_len(points.features)).enumerate() {
            job.check()?;
            self.update(index, moments, roots[index].view(), points.total_weight, ridge);
        }
        Ok(likelihood / points.total_weight)
    }

    /// Each point's most probable component, and its log-likelihood.
    pub fn predict(&self, points: &Points, job: &Job) -> Result<(Vec<i32>, Vec<f32>)> {
        self.check(points, &points.variance)?;
        self.clone().factorise(points, job)?.1.predict(points, job)
    }

    fn check(&self, points: &Points, ridge: &[f64]) -> Result<()> {
        let (count, features) = self.means.dim();
        points.check_centres((count, features))?;
        ensure!(
            self.weights.len() == count
                && self.covariances.dim() == (count, features, features)
                && ridge.len() == features,
            "The weights, covariances and ridge do not match {count} means of {features} features."
        );
        Ok(())
    }

    /// Set a component from the moments of `y`, where `x = mean + root × y`. With no mass it stays where it is.
    fn update(
        &mut self,
        index: usize,
        moments: &[f64],
        root: ArrayView2<f64>,
        total: f64,
        ridge: &[f64],
    ) {
        let mass = moments[0];
        self.weights[index] = mass / total;
        if mass <= 0.0 {
            return;
        }
        let moment = |a: usize, b: usize| moments[a.max(b) * (a.max(b) + 1) / 2 + a.min(b)] / mass;
        let shift = Array1::from_shape_fn(ridge.len(), |a| moment(a + 1, 0));
        let spread =
            Array2::from_shape_fn(root.dim(), |(a, b)| moment(a + 1, b + 1) - shift[a] * shift[b]);
        self.means.row_mut(index).scaled_add(1.0, &root.dot(&shift));
        let covariance = root.dot(&spread).dot(&root.t());
        let mut out = self.covariances.index_axis_mut(Axis(0), index);
        out.assign(&((&covariance + &covariance.t()) / 2.0));
        out.diag_mut().scaled_add(1.0, &ArrayView1::from(ridge));
    }

    /// The covariances' Cholesky roots, and the components as the kernels take them.
    /// A covariance that has no root is widened until it has one.
    fn factorise(&mut self, points: &Points, job: &Job) -> Result<(Vec<Array2<f64>>, Components)> {
        let covariances = self.covariances.axis_iter_mut(Axis(0)).into_par_iter().enumerate();
        let factors = covariances.map(|(index, mut covariance)| {
            for widening in (-10..=10).map(|exponent| 10f64.powi(exponent)) {
                job.check()?;
                if let Some(root) = cholesky(covariance.view()) {
                    let component = Component::new(
                        self.weights[index],
                        self.means.row(index),
                        inverse(&root).view(),
                    );
                    return Ok((root, component));
                }
                for (variance, &overall) in covariance.diag_mut().iter_mut().zip(&points.variance) {
                    *variance += widening
                        * variance.abs().max(if overall > 0.0 { 1e-3 * overall } else { 1.0 });
                }
            }
            Err(crate::Error::Invalid(format!(
                "Component {index} has no valid covariance. Give another start."
            )))
        });
        let (roots, components) = factors.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        Ok((roots, Components::new(components)))
    }
}

/// The lower triangle `L` with `L Lᵀ = matrix`, unless float32 could not whiten with it.
fn cholesky(matrix: ArrayView2<f64>) -> Option<Array2<f64>> {
    let mut root = Array2::<f64>::zeros(matrix.dim());
    for a in 0..matrix.nrows() {
        for b in 0..=a {
            let rest = matrix[[a, b]] - root.slice(s![a, ..b]).dot(&root.slice(s![b, ..b]));
            root[[a, b]] = match a == b {
                true => (rest > (1e-11 * matrix[[a, a]]).max(1e-60)).then(|| rest.sqrt())?,
                false => rest / root[[b, b]],
            };
        }
    }
    Some(root)
}

/// The inverse of a lower triangle.
fn inverse(root: &Array2<f64>) -> Array2<f64> {
    let mut inverse = Array2::<f64>::eye(root.nrows());
    for a in 0..root.nrows() {
        let (above, mut row) = inverse.multi_slice_mut((s![..a, ..], s![a, ..]));
        for (earlier, &factor) in above.rows().into_iter().zip(root.row(a)) {
            row.scaled_add(-factor, &earlier);
        }
        row /= root[[a, a]];
    }
    inverse
}
