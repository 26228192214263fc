//! Lloyd's k-means. The clusters' sums are kept, and only the points that move change them.

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::nearest::{Candidates, Centres};
use super::points::Tile;
use super::wide::{Dot, LANES, Row, Wide, lanes, squared_distance};
use super::{Partition, Points, Stop};
use crate::simd::{Simd, prefetch_all, vectorized};
use crate::{Job, Result};

/// The share of its run that a centre keeps when it has overshot.
const RESTART: f32 = 0.5;
const NO_LABEL: f32 = -1.0;

/// Iterate from `start` until no point moves, or the centres' summed squared shift is at most
/// `stop.tolerance` times the features' mean variance. These are scikit-learn's rules.
///
/// With `accelerated`, the centres overshoot their means by Nesterov's momentum. It takes another
/// path in far fewer steps, and stops by the same rule.
pub fn kmeans(
    points: &Points,
    start: ArrayView2<f32>,
    stop: Stop,
    accelerated: bool,
    job: &Job,
) -> Result<Partition> {
    let mut momentum = accelerated.then(|| Momentum::new(start));
    let mut clusters = Clusters::new(points, start)?;
    let (mut iterations, mut converged) = (0, false);
    job.begin(stop.max_iterations);
    while iterations < stop.max_iterations && !converged {
        iterations += 1;
        clusters.reassign(job)?;
        clusters.refill_empty(job)?;
        // When no point moved, the means are the same to the bit.
        let means = clusters.means();
        converged = points.settled(&clusters.centres, &means, stop.tolerance);
        let is_last = converged || iterations == stop.max_iterations;
        clusters.centres = match &mut momentum {
            Some(momentum) if !is_last => momentum.step(&clusters, means),
            _ => means,
        };
        job.step()?;
    }
    Ok(Partition { iterations, converged, ..clusters.finish(job)? })
}

/// Give each point the nearest of `centres`.
pub fn assign(points: &Points, centres: ArrayView2<f32>, job: &Job) -> Result<Partition> {
    Clusters::new(points, centres)?.finish(job)
}

/// Nesterov's acceleration with adaptive restart (O'Donoghue and Candès 2015), for each centre apart.
struct Momentum {
    last_means: Array2<f32>,
    /// For each centre, the steps since it last turned back.
    runs: Vec<f32>,
}

impl Momentum {
    fn new(start: ArrayView2<f32>) -> Self {
        Self { last_means: start.to_owned(), runs: vec![0.0; start.nrows()] }
    }

    /// The next centres. One whose points stayed has no momentum, so it comes to rest at its mean.
    fn step(&mut self, clusters: &Clusters, means: Array2<f32>) -> Array2<f32> {
        let velocities = &means - &self.last_means;
        let pulls = &means - &clusters.centres;
        let mut next = means.clone();
        for (cluster, run) in self.runs.iter_mut().enumerate() {
            let velocity = velocities.row(cluster);
            let has_overshot = velocity.dot(&pulls.row(cluster)) <= 0.0;
            *run = if has_overshot { *run * RESTART } else { *run + 1.0 };
            next.row_mut(cluster).scaled_add(*run / (*run + 3.0), &velocity);
        }
        self.last_means = means;
        next
    }
}

/// Centres, the points' labels, and the sums that go with those labels.
pub(super) struct Clusters<'a> {
    points: &'a Points,
    centres: Array2<f32>,
    pub labels: Vec<Vec<Row>>,
    /// For each cluster: how many points with a weight it has, their weight, and their weighted sum.
    sums: Vec<f64>,
}

impl<'a> Clusters<'a> {
    pub fn new(points: &'a Points, centres: ArrayView2<f32>) -> Result<Self> {
        points.check_centres(centres.dim())?;
        let sums = vec![0.0; centres.nrows() * (points.features + 2)];
        let centres = centres.as_standard_layout().into_owned();
        Ok(Self { points, centres, labels: points.rows(NO_LABEL), sums })
    }

    /// Move each point to its nearest centre.
    pub fn reassign(&mut self, job: &Job) -> Result<()> {
        let centres = Centres::new(&self.centres);
        let changes = self.points.sum(&mut self.labels, self.sums.len(), job, |tiles, labels, sums| {
            vectorized!(simd => reassign(simd, tiles, &centres, labels, sums))
        })?;
        self.sums.iter_mut().zip(changes).for_each(|(sum, change)| *sum += change);
        Ok(())
    }

    /// Each cluster's weight and weighted sum, or none if it is empty.
    pub fn totals(&self) -> impl Iterator<Item = Option<(f64, &[f64])>> {
        let clusters = self.sums.chunks(self.points.features + 2);
        clusters.map(|sums| (sums[0] > 0.0 && sums[1] > 0.0).then_some((sums[1], &sums[2..])))
    }

    /// An empty cluster keeps its centre.
    pub fn means(&self) -> Array2<f32> {
        let mut means = self.centres.clone();
        for (mean, total) in means.rows_mut().into_iter().zip(self.totals()) {
            if let Some((weight, sums)) = total {
                mean.into_iter().zip(sums).for_each(|(mean, sum)| *mean = (sum / weight) as f32);
            }
        }
        means
    }

    /// Give each empty cluster one of the points that are farthest from their centres.
    fn refill_empty(&mut self, job: &Job) -> Result<()> {
        let empty: Vec<_> =
            self.totals().enumerate().filter(|(_, t)| t.is_none()).map(|(i, _)| i).collect();
        if empty.is_empty() {
            return Ok(());
        }
        let farthest = |mut points: Vec<(f32, usize, usize)>| {
            let order = |a: &(f32, usize, usize), b: &(f32, usize, usize)| {
                b.0.total_cmp(&a.0).then((a.1, a.2).cmp(&(b.1, b.2)))
            };
            if points.len() > empty.len() {
                points.select_nth_unstable_by(empty.len(), order);
            }
            let mut kept = points[..empty.len().min(points.len())].to_vec();
            kept.sort_unstable_by(order);
            kept
        };
        let centres = Centres::new(&self.centres);
        let tiles = self.points.tiles.par_iter().zip(&self.labels).enumerate();
        let per_tile = tiles.flat_map_iter(|(at, (tile, labels))| {
            let distances = vectorized!(simd => distances(simd, tile, labels, &centres));
            let points = distances.iter().flat_map(|row| row.0).enumerate();
            let movable =
                points.filter(|&(point, distance)| distance > 0.0 && tile.weight(point) > 0.0);
            farthest(movable.map(|(point, distance)| (distance, at, point)).collect())
        });
        for (&cluster, (_, at, point)) in empty.iter().zip(farthest(per_tile.collect())) {
            let label = &mut self.labels[at][point / LANES][point % LANES];
            relabel(&self.points.tiles[at], point, label, cluster as f32, &mut self.sums);
        }
        job.check()
    }

    /// The weighted sum of squared distances from the points to their centres.
    pub fn inertia(&mut self, job: &Job) -> Result<f64> {
        let centres = Centres::new(&self.centres);
        let sums = self.points.sum(&mut self.labels, 1, job, |tiles, labels, sums| {
            for (tile, labels) in tiles.iter().zip(labels) {
                sums[0] += vectorized!(simd => inertia(simd, tile, labels, &centres));
            }
        })?;
        Ok(sums[0])
    }

    fn finish(mut self, job: &Job) -> Result<Partition> {
        self.reassign(job)?;
        let inertia = self.inertia(job)?;
        let labels =
            self.points.unsort(self.labels.iter().map(Vec::as_slice), |label| label as i32);
        Ok(Partition { centres: self.centres, labels, inertia, iterations: 0, converged: true })
    }
}

#[inline(always)]
fn reassign<S: Simd>(
    simd: S,
    tiles: &[Tile],
    centres: &Centres,
    labels: &mut [Vec<Row>],
    sums: &mut [f64],
) {
    let mut candidates = Candidates::default();
    let mut nearest = Row::filled(0.0);
    let mut upcoming = tiles.iter().flat_map(Tile::groups).skip(1);
    for (tile, labels) in tiles.iter().zip(labels) {
        candidates.find(simd, tile, centres);
        for (index, (group, labels)) in tile.groups().zip(labels).enumerate() {
            prefetch_all(&labels.0);
            candidates.nearest(
                simd,
                tile,
                group,
                upcoming.next().unwrap_or_default(),
                &mut nearest,
            );
            for lane in lanes(!labels.load(simd).equals(nearest.load(simd))) {
                relabel(tile, index * LANES + lane, &mut labels[lane], nearest[lane], sums);
            }
        }
    }
}

/// Change a point's label to `new`, and the sums with it.
#[inline(always)]
fn relabel(tile: &Tile, point: usize, label: &mut f32, new: f32, sums: &mut [f64]) {
    let (old, weight) = (std::mem::replace(label, new), f64::from(tile.weight(point)));
    if weight == 0.0 || old == new {
        return;
    }
    let width = tile.origin.len() + 2;
    let place =
        |cluster: f32| cluster as u32 as usize * width..(cluster as u32 as usize + 1) * width;
    let values = tile.point(point).map(|value| weight * f64::from(value));
    if old == NO_LABEL {
        let to = &mut sums[place(new)];
        (to[0], to[1]) = (to[0] + 1.0, to[1] + weight);
        to[2..].iter_mut().zip(values).for_each(|(to, value)| *to += value);
    } else {
        let [from, to] = sums.get_disjoint_mut([place(old), place(new)]).expect("two clusters");
        (from[0], from[1], to[0], to[1]) =
            (from[0] - 1.0, from[1] - weight, to[0] + 1.0, to[1] + weight);
        for ((from, to), value) in from[2..].iter_mut().zip(&mut to[2..]).zip(values) {
            (*from, *to) = (*from - value, *to + value);
        }
    }
}

/// The squared distance from each point of a tile to its centre.
#[inline(always)]
fn distances<S: Simd>(simd: S, tile: &Tile, labels: &[Row], centres: &Centres) -> Vec<Row> {
    let mut rows = vec![Row::filled(0.0); labels.len()];
    for ((row, group), labels) in rows.iter_mut().zip(tile.groups()).zip(labels) {
        let mut left = u64::MAX;
        while left != 0 {
            let label = labels[left.trailing_zeros() as usize];
            let distance = squared_distance(simd, group, centres.get(label as usize));
            let apart = (labels.load(simd) - label).abs();
            row.set(apart.if_below(Wide::splat(simd, 0.5), distance, row.load(simd)));
            left &= !apart.at_most(Wide::splat(simd, 0.0));
        }
    }
    rows
}

#[inline(always)]
fn inertia<S: Simd>(simd: S, tile: &Tile, labels: &[Row], centres: &Centres) -> f64 {
    let mut sum = Dot::zero(simd);
    for (distance, weights) in distances(simd, tile, labels, centres).iter().zip(&tile.weights) {
        sum.add(distance.load(simd), weights.load(simd));
    }
    sum.take(simd)
}
