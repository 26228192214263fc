//! Each voxel's vote on whether it belongs to an organ, from the mean curves on both sides of the border nearby.

use ndarray::{Array3, Array4, ArrayView3, ArrayView4, Axis, Zip, s};
use rayon::prelude::*;

use crate::filters::{Edge, gaussian};
use crate::{Job, Result, ensure};

/// The local means are taken over blocks of this many voxels a side, since they vary slowly.
const BLOCK: usize = 2;

/// An organ's present outline, and how its surroundings are judged.
pub struct Border<'a> {
    /// `(phases, z, y, x)`, relative to the body's typical values.
    pub values: ArrayView4<'a, f32>,
    /// The blurred mask: above one half inside.
    pub soft: ArrayView3<'a, f32>,
    /// The reach of the local means, in voxels.
    pub sigma: [f64; 3],
    /// The whole organ's typical curve, and its share of the mean curve inside.
    pub typical: (&'a [f32], f32),
    /// Each phase's noise variance for a value of 1.
    pub noise: &'a [f32],
    /// The relative standard deviation within a tissue.
    pub unevenness: f32,
    /// Added to a value before it scales the variance, so that cold tissue is not taken as exact.
    pub offset: f32,
}

impl Border<'_> {
    /// The log likelihood ratio of inside against outside, averaged over the phases.
    pub fn votes(&self, job: &Job) -> Result<Array3<f32>> {
        let (phases, nz, ny, nx) = self.values.dim();
        ensure!(
            phases > 0
                && self.soft.dim() == (nz, ny, nx)
                && [self.noise.len(), self.typical.0.len()] == [phases; 2],
            "The values, the mask and the noise do not fit each other."
        );
        let [inside, outside] = [true, false].map(|side| self.local_means(side, job));
        let (inside, outside) = (inside?, outside?);
        let mut votes = Array3::zeros(self.soft.dim());
        votes.outer_iter_mut().into_par_iter().enumerate().for_each(|(z, mut plane)| {
            for (phase, noise) in self.noise.iter().enumerate() {
                let at = s![phase, z / BLOCK, .., ..];
                let lines =
                    Zip::from(inside.slice(at)).and(outside.slice(at)).map_collect(|a, b| {
                        let a = a + self.typical.1 * (self.typical.0[phase] - a);
                        let middle = (a + b) / 2.0;
                        let level = middle.abs() + self.offset;
                        let variance = (self.unevenness * level).powi(2) + noise * level;
                        (middle, (a - b) / variance / phases as f32)
                    });
                for (y, mut row) in plane.outer_iter_mut().enumerate() {
                    let (values, lines) =
                        (self.values.slice(s![phase, z, y, ..]), lines.row(y / BLOCK));
                    for (x, (vote, value)) in row.iter_mut().zip(values).enumerate() {
                        let (middle, slope) = lines[x / BLOCK];
                        *vote += slope * (value - middle);
                    }
                }
            }
        });
        Ok(votes)
    }

    /// For each block, the mean curve nearby on one side, in which voxels far from the border weigh most.
    fn local_means(&self, inside: bool, job: &Job) -> Result<Array4<f32>> {
        let (phases, nz, ny, nx) = self.values.dim();
        let weights = self.soft.mapv(|soft| {
            let depth = if inside { soft } else { 1.0 - soft };
            if depth > 0.5 { depth.powi(4) } else { 0.0 }
        });
        let pooled = |volume: ArrayView3<f32>| {
            let mut sums = Array3::zeros([nz, ny, nx].map(|n| n.div_ceil(BLOCK)));
            let mut line = vec![0.0; nx];
            for ((z, y), mut sums) in
                ndarray::indices((sums.dim().0, sums.dim().1)).into_iter().zip(sums.rows_mut())
            {
                line.fill(0.0);
                let rows =
                    s![z * BLOCK..nz.min((z + 1) * BLOCK), y * BLOCK..ny.min((y + 1) * BLOCK), ..];
                Zip::from(volume.slice(rows).rows()).and(weights.slice(rows).rows()).for_each(
                    |values, weights| {
                        Zip::from(&mut line[..])
                            .and(values)
                            .and(weights)
                            .for_each(|sum, v, w| *sum += v * w);
                    },
                );
                sums.iter_mut()
                    .zip(line.chunks(BLOCK))
                    .for_each(|(sum, block)| *sum = block.iter().sum());
            }
            gaussian(sums.view(), self.sigma.map(|sigma| sigma / BLOCK as f64), Edge::Reflect, job)
        };
        let total = pooled(Array3::ones(weights.dim()).view())? + 1e-9;
        let mean = |phase| Ok(pooled(self.values.index_axis(Axis(0), phase))? / &total);
        let means = (0..phases).into_par_iter().map(mean).collect::<Result<Vec<_>>>()?;
        let views: Vec<_> = means.iter().map(|mean| mean.view()).collect();
        Ok(ndarray::stack(Axis(0), &views).expect("the phases have one shape"))
    }
}
