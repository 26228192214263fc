//! The mixture's passes over the points, with the E and M steps fused in each tile.
//!
//! Moments are summed in each component's own whitened coordinates. There they are of order one in
//! every direction, so float32 is enough however large and correlated the features are.
//! Scores are base-two logarithms of weight times density.

use std::f64::consts::{LN_2, PI};
use std::hint::black_box;

use ndarray::{ArrayView1, ArrayView2};

use super::Points;
use super::points::Tile;
use super::wide::{Dot, LANES, Row, Wide, lanes, position_of_lowest, transposed};
use crate::simd::{Simd, vectorized};
use crate::{Job, Result};

/// A score this far below a point's best is a responsibility under 2.4e-7, and is left out.
const NEGLIGIBLE: f32 = 22.0;
/// From a squared Mahalanobis distance to a score.
const PER_DISTANCE: f32 = -0.5 * std::f32::consts::LOG2_E;

/// The size of the lower triangle of `(1, y)(1, y)ᵀ`, which holds a component's moments row by row.
#[inline(always)]
pub fn moments_len(features: usize) -> usize {
    (features + 1) * (features + 2) / 2
}

/// A loop over `0..count` whose first rounds are written out. The compiler leaves a loop this large rolled up.
macro_rules! unrolled {
    (for $index:ident in $count:ident $body:block) => {
        unrolled!($index, $count, $body, 0 1 2 3 4 5);
        for $index in 6..$count $body
    };
    ($index:ident, $count:ident, $body:block, $($round:literal)+) => {$(
        if $round < $count {
            let $index: usize = $round;
            $body
        }
    )+};
}

pub struct Component {
    /// The score at the mean.
    peak: f32,
    mean: Vec<f32>,
    /// The lower triangle, row by row, of the matrix that whitens `x - mean`.
    whitener: Vec<f32>,
}

impl Component {
    pub fn new(weight: f64, mean: ArrayView1<f64>, whitener: ArrayView2<f64>) -> Self {
        let density: f64 = whitener.diag().iter().map(|d| (d / (2.0 * PI).sqrt()).log2()).sum();
        let triangle = whitener.indexed_iter().filter(|((a, b), _)| b <= a);
        Self {
            peak: (weight.max(f64::MIN_POSITIVE).log2() + density) as f32,
            mean: mean.iter().map(|&value| value as f32).collect(),
            whitener: triangle.map(|(_, &value)| value as f32).collect(),
        }
    }

    /// Write a group's whitened coordinates to `white`, and return its scores.
    #[inline(always)]
    fn whiten<S: Simd>(&self, simd: S, group: &[Row], white: &mut [Row]) -> Wide<S> {
        let features = white.len();
        let (group, mean) = (&group[..features], &self.mean[..features]);
        let whitener = &self.whitener[..features * (features + 1) / 2];
        unrolled!(for a in features {
            white[a].set(group[a].load(simd) - mean[a]);
        });
        // A coordinate needs only the offsets up to its own, so the last one is replaced first.
        let mut distance = Wide::splat(simd, 0.0);
        unrolled!(for done in features {
            let a = features - 1 - done;
            let factors = &whitener[a * (a + 1) / 2..][..=a];
            let mut y = white[a].load(simd) * factors[a];
            for b in 0..a {
                y = y.plus_scaled(white[b].load(simd), factors[b]);
            }
            white[a].set(y);
            distance = distance.plus_product(y, y);
        });
        Wide::splat(simd, self.peak).plus_scaled(distance, PER_DISTANCE)
    }
}

/// One row for each feature. In an array, the loops over them have a fixed length and the rows stay in registers.
trait Rows: AsMut<[Row]> {
    fn new(features: usize) -> Self;
}

impl<const FEATURES: usize> Rows for [Row; FEATURES] {
    #[inline(always)]
    fn new(_: usize) -> Self {
        [Row::filled(0.0); FEATURES]
    }
}

impl Rows for Vec<Row> {
    fn new(features: usize) -> Self {
        vec![Row::filled(0.0); features]
    }
}

/// Call `kernel::<Rows>(..)` with an array for the usual numbers of principal components.
macro_rules! with_rows {
    ($features:expr, $self:ident.$kernel:ident($($argument:expr),*)) => {
        match $features {
            3 => $self.$kernel::<[Row; 3]>($($argument),*),
            4 => $self.$kernel::<[Row; 4]>($($argument),*),
            5 => $self.$kernel::<[Row; 5]>($($argument),*),
            6 => $self.$kernel::<[Row; 6]>($($argument),*),
            _ => $self.$kernel::<Vec<Row>>($($argument),*),
        }
    };
}

/// Components in both layouts: one after another, and across the lanes.
pub struct Components {
    each: Vec<Component>,
    peaks: Vec<Row>,
    means: Vec<Row>,
    whiteners: Vec<Row>,
}

impl Components {
    pub fn new(each: Vec<Component>) -> Self {
        Self {
            peaks: transposed(each.len(), 1, |i, _| each[i].peak),
            means: transposed(each.len(), each[0].mean.len(), |i, at| each[i].mean[at]),
            whiteners: transposed(each.len(), each[0].whitener.len(), |i, at| each[i].whitener[at]),
            each,
        }
    }

    /// The weighted log-likelihood, and each component's whitened moments.
    ///
    /// With `labels`, each point belongs wholly to the component that they name, and the likelihood means nothing.
    pub fn moments(
        &self,
        points: &Points,
        labels: Option<&[Vec<Row>]>,
        job: &Job,
    ) -> Result<(f64, Vec<f64>)> {
        let len = self.each.len() * moments_len(points.features);
        let mut given: Vec<_> =
            (0..points.tiles.len()).map(|tile| labels.map(|all| &all[tile][..])).collect();
        let mut sums = points.sum(&mut given, len + 1, job, |tiles, given, sums| {
            with_rows!(points.features, self.add_block(tiles, given, sums, job));
        })?;
        job.check()?;
        Ok((sums.remove(len) * LN_2, sums))
    }

    /// Add each component's moments in some tiles to `sums`, and the weighted scores to its last value.
    fn add_block<White: Rows>(
        &self,
        tiles: &[Tile],
        labels: &[Option<&[Row]>],
        sums: &mut [f64],
        job: &Job,
    ) {
        /// Adding across the lanes can wait for the block's end if the components have no more moments than this.
        const MOST_PENDING: usize = 1 << 12;
        let (features, mut work) = (self.each[0].mean.len(), Work::default());
        let len = moments_len(features);
        let pending = if self.each.len() * len <= MOST_PENDING { self.each.len() } else { 1 };
        vectorized!(simd => {
            let (mut white, mut dots) = (White::new(features), vec![Dot::zero(simd); pending * len]);
            for (tile, labels) in tiles.iter().zip(labels).take_while(|_| job.check().is_ok()) {
                match labels {
                    Some(labels) => work.assign(simd, labels),
                    None => work.expect::<White>(tile, self),
                }
                sums[sums.len() - 1] += work.weigh(simd, tile);
                let mut shares = work.shares.iter();
                for pairs in work.pairs.chunk_by(|a, b| a.0 == b.0) {
                    let index = pairs[0].0;
                    let dots = &mut dots[index % pending * len..][..len];
                    for (&(_, at), share) in pairs.iter().zip(&mut shares) {
                        self.each[index].whiten(simd, tile.group(at), white.as_mut());
                        let mass = share.load(simd) * work.totals[at].load(simd);
                        // The sums stay in memory, or they would push the coordinates out of the registers.
                        add_products(simd, mass, white.as_mut(), black_box(&mut *dots));
                    }
                    if pending == 1 {
                        drain(simd, dots, &mut sums[index * len..]);
                    }
                }
            }
            drain(simd, &mut dots, sums);
        });
    }

    /// Each point's most probable component, and its log-likelihood.
    pub fn predict(&self, points: &Points, job: &Job) -> Result<(Vec<i32>, Vec<f32>)> {
        let mut results: Vec<_> = points.rows(0.0).into_iter().zip(points.rows(0.0)).collect();
        points.sum(&mut results, 0, job, |tiles, results, _| {
            let mut work = Work::default();
            for (tile, result) in tiles.iter().zip(results).take_while(|_| job.check().is_ok()) {
                with_rows!(points.features, work.expect(tile, self));
                vectorized!(simd => work.decide(simd, &mut result.0, &mut result.1));
            }
        })?;
        job.check()?;
        Ok(rayon::join(
            || points.unsort(results.iter().map(|r| &r.0[..]), |label| label as i32),
            || points.unsort(results.iter().map(|r| &r.1[..]), |score| score * LN_2 as f32),
        ))
    }

    /// For each component, minus the most that it can score in the tile's box.
    #[inline(always)]
    fn ceilings<S: Simd>(&self, simd: S, tile: &Tile, out: &mut Vec<Row>) {
        out.resize(self.peaks.len(), Row::filled(0.0));
        let zero = Wide::splat(simd, 0.0);
        let means = self.means.chunks_exact(tile.middle.len());
        let whiteners = self.whiteners.chunks_exact(self.each[0].whitener.len());
        for (((out, peak), means), mut rest) in
            out.iter_mut().zip(&self.peaks).zip(means).zip(whiteners)
        {
            let mut distance = zero;
            for a in 0..means.len() {
                let factors;
                (factors, rest) = rest.split_at(a + 1);
                let (mut y, mut slack) = (zero, zero);
                for (b, factor) in factors.iter().enumerate() {
                    y = y.plus_product(factor.load(simd), means[b].load(simd) - tile.middle[b]);
                    slack = slack.plus_scaled(factor.load(simd).abs(), tile.reach[b]);
                }
                let gap = (y.abs() - slack).max(zero);
                distance = distance.plus_product(gap, gap);
            }
            out.set(distance * -PER_DISTANCE - peak.load(simd));
        }
    }
}

/// The E step's result for one tile.
#[derive(Default)]
struct Work {
    /// The components and groups whose densities are not negligible, by component.
    pairs: Vec<(usize, usize)>,
    /// For each pair, the density relative to the best. Further rows are left over from other tiles.
    shares: Vec<Row>,
    /// For each group: the best score, and the sum of the shares.
    best: Vec<Row>,
    totals: Vec<Row>,
    ceilings: Vec<Row>,
}

impl Work {
    #[inline(always)]
    fn reset(&mut self, groups: usize) {
        self.pairs.clear();
        for rows in [&mut self.best, &mut self.totals] {
            rows.clear();
            rows.resize(groups, Row::filled(0.0));
        }
    }

    /// Give each point wholly to the component that its label names.
    #[inline(always)]
    fn assign<S: Simd>(&mut self, simd: S, labels: &[Row]) {
        self.reset(labels.len());
        self.totals.fill(Row::filled(1.0));
        for (at, group) in labels.iter().enumerate() {
            let mut left = u64::MAX;
            while let Some(lane) = lanes(left).next() {
                self.pairs.push((group[lane] as usize, at));
                left &= !group.load(simd).equals(Wide::splat(simd, group[lane]));
            }
        }
        self.pairs.sort_unstable();
        make_room(&mut self.shares, self.pairs.len());
        for (&(index, at), share) in self.pairs.iter().zip(&mut self.shares) {
            share.0 = labels[at].map(|label| f32::from(label == index as f32));
        }
    }

    fn expect<White: Rows>(&mut self, tile: &Tile, components: &Components) {
        vectorized!(simd => {
            self.score(simd, tile, components, White::new(tile.origin.len()).as_mut());
            self.share(simd);
        });
    }

    /// Put the scores of all pairs that may matter in the place of their shares.
    #[inline(always)]
    fn score<S: Simd>(&mut self, simd: S, tile: &Tile, components: &Components, white: &mut [Row]) {
        self.reset(tile.weights.len());
        let Self { pairs, shares, best, ceilings, .. } = self;

        // The most promising component sets a first floor for the others to reach.
        components.ceilings(simd, tile, ceilings);
        let promising = position_of_lowest(simd, ceilings);
        let mut floor = f32::INFINITY;
        for (group, best) in tile.groups().zip(&mut *best) {
            best.set(components.each[promising].whiten(simd, group, white));
            floor = floor.min(best.load(simd).lowest() - NEGLIGIBLE);
        }
        for (index, component) in components.each.iter().enumerate() {
            if -ceilings[index / LANES][index % LANES] < floor && index != promising {
                continue;
            }
            make_room(shares, pairs.len() + best.len());
            let mut lowest = Wide::splat(simd, f32::INFINITY);
            for (at, (group, best)) in tile.groups().zip(&mut *best).enumerate() {
                let score = component.whiten(simd, group, white);
                shares[pairs.len()].set(score);
                pairs.push((index, at));
                best.set(best.load(simd).max(score));
                lowest = lowest.min(best.load(simd));
            }
            floor = lowest.lowest() - NEGLIGIBLE;
        }
    }

    /// Turn the scores into shares, and drop the pairs in which all are negligible.
    #[inline(always)]
    fn share<S: Simd>(&mut self, simd: S) {
        let Self { pairs, shares, best, totals, .. } = self;
        let (cut, zero) = (Wide::splat(simd, -NEGLIGIBLE), Wide::splat(simd, 0.0));
        let mut kept = 0;
        for from in 0..pairs.len() {
            let at = pairs[from].1;
            let relative = shares[from].load(simd) - best[at].load(simd);
            if relative.at_most(cut) != u64::MAX {
                let share = cut.if_below(relative, relative.exp2(), zero);
                let total = totals[at].load(simd) + share;
                totals[at].set(total);
                pairs[kept] = pairs[from];
                shares[kept].set(share);
                kept += 1;
            }
        }
        pairs.truncate(kept);
    }

    /// Give the weighted sum of the scores. From here on, `totals` turn a share into weight times responsibility.
    #[inline(always)]
    fn weigh<S: Simd>(&mut self, simd: S, tile: &Tile) -> f64 {
        let mut likelihood = Dot::zero(simd);
        for ((total, best), weights) in self.totals.iter_mut().zip(&self.best).zip(&tile.weights) {
            likelihood.add(best.load(simd) + total.load(simd).log2(), weights.load(simd));
            total.set(weights.load(simd) / total.load(simd));
        }
        likelihood.take(simd)
    }

    /// Write each point's first component with a full share, and its score under the whole mixture.
    #[inline(always)]
    fn decide<S: Simd>(&self, simd: S, labels: &mut [Row], scores: &mut [Row]) {
        for (&(index, at), share) in self.pairs.iter().zip(&self.shares).rev() {
            let (so_far, this) = (labels[at].load(simd), Wide::splat(simd, index as f32));
            labels[at].set(share.load(simd).if_below(Wide::splat(simd, 1.0), so_far, this));
        }
        for ((score, best), total) in scores.iter_mut().zip(&self.best).zip(&self.totals) {
            score.set(best.load(simd) + total.load(simd).log2());
        }
    }
}

#[inline(always)]
fn make_room(rows: &mut Vec<Row>, count: usize) {
    rows.resize(rows.len().max(count), Row::filled(0.0));
}

#[inline(always)]
fn drain<S: Simd>(simd: S, dots: &mut [Dot<S>], sums: &mut [f64]) {
    for (sum, dot) in sums.iter_mut().zip(dots) {
        *sum += dot.take(simd);
    }
}

/// Add the lower triangle of `mass × (1, y)(1, y)ᵀ` to `dots`.
#[inline(always)]
fn add_products<S: Simd>(simd: S, mass: Wide<S>, y: &[Row], dots: &mut [Dot<S>]) {
    let dots = &mut dots[..moments_len(y.len())];
    dots[0].add_each(mass);
    let features = y.len();
    unrolled!(for a in features {
        let (weighted, row) = (mass * y[a].load(simd), &mut dots[moments_len(a)..][..a + 2]);
        row[0].add_each(weighted);
        for b in 0..a + 1 {
            row[b + 1].add(weighted, y[b].load(simd));
        }
    });
}
