//! The region adjacency graph: regions, and the borders between them.

use ndarray::{Array1, Array2, ArrayView1};
use rayon::prelude::*;

use super::curve::{Curve, PHASES, Typical};
use crate::{Result, ensure};

/// The number of a region that is to be left out.
pub const GONE: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
pub struct Region {
    /// In cells of the working grid, as areas are in their faces.
    pub volume: f32,
    /// The noise variance per unit of activity, summed over the volume as the curves are.
    pub noise: f32,
    pub sum: [f32; PHASES],
}

impl Region {
    #[inline(always)]
    pub fn add(&mut self, other: &Self) {
        self.volume += other.volume;
        self.noise += other.noise;
        self.sum.iter_mut().zip(other.sum).for_each(|(sum, value)| *sum += value);
    }
}

#[derive(Clone, Copy)]
pub struct Border {
    pub area: f32,
    /// The relative fall in activity from the pair's first region to its second, summed over the area.
    /// Noise cancels in it.
    pub fall: [f32; PHASES],
}

impl Border {
    /// Add a border between the same regions, whose pair may be `reversed`.
    #[inline(always)]
    pub fn add(&mut self, other: &Self, reversed: bool) {
        let sign = if reversed { -1.0 } else { 1.0 };
        self.area += other.area;
        self.fall.iter_mut().zip(other.fall).for_each(|(sum, fall)| *sum += sign * fall);
    }
}

#[derive(Default)]
pub struct Graph {
    pub regions: Vec<Region>,
    /// Each pair of regions that touch, once and in either order.
    pub pairs: Vec<[u32; 2]>,
    /// One for each pair.
    pub borders: Vec<Border>,
}

impl Graph {
    /// Give each region its new number below `count`, and merge those that get the same.
    pub fn contract(&mut self, numbers: &[u32], count: usize) {
        let mut merged = vec![Region::default(); count];
        for (region, &number) in self.regions.iter().zip(numbers).filter(|pair| *pair.1 != GONE) {
            merged[number as usize].add(region);
        }
        self.regions = merged;
        let renumber = |pair: &mut [u32; 2]| *pair = pair.map(|region| numbers[region as usize]);
        self.pairs.par_iter_mut().with_min_len(1 << 14).for_each(renumber);
        self.pool_borders();
    }

    /// Leave one border for each pair, and none inside a region.
    pub fn pool_borders(&mut self) {
        let Self { regions, pairs, borders } = self;
        let lower = |&[a, b]: &[u32; 2]| if a == b { regions.len() } else { a.min(b) as usize };
        // A counting sort by the lower region puts the borders of one pair near each other.
        let mut ends = vec![0u32; regions.len() + 2];
        pairs.iter().for_each(|pair| ends[lower(pair) + 1] += 1);
        (1..ends.len()).for_each(|region| ends[region] += ends[region - 1]);
        let between_regions = ends[regions.len()] as usize;
        let mut sorted = vec![0u32; pairs.len()];
        for (index, pair) in (0..).zip(&*pairs) {
            let end = &mut ends[lower(pair)];
            sorted[*end as usize] = index;
            *end += 1;
        }

        // For each higher region, the last lower one that was met with it, and their border.
        let mut met = vec![(GONE, 0u32); regions.len()];
        for &index in &sorted[..between_regions] {
            let [a, b] = pairs[index as usize];
            let (low, first) = &mut met[a.max(b) as usize];
            if *low == a.min(b) {
                let (border, first) = (borders[index as usize], *first as usize);
                borders[first].add(&border, pairs[first][0] != a);
                pairs[index as usize] = [GONE; 2];
            } else {
                (*low, *first) = (a.min(b), index);
            }
        }
        self.retain_borders(|[a, b]| a != b);
    }

    pub fn retain_borders(&mut self, keep: impl Fn([u32; 2]) -> bool) {
        // Copying every border is quicker than a branch that cannot be predicted.
        let mut kept = 0;
        for index in 0..self.pairs.len() {
            let pair = self.pairs[index];
            (self.pairs[kept], self.borders[kept]) = (pair, self.borders[index]);
            kept += usize::from(keep(pair));
        }
        self.pairs.truncate(kept);
        self.borders.truncate(kept);
        self.borders.shrink_to_fit();
    }
}

/// A graph as plain arrays.
pub struct Tables {
    /// Each region's volume, noise and sum.
    pub regions: Array2<f32>,
    pub pairs: Array2<u32>,
    /// Each pair's area and fall.
    pub borders: Array2<f32>,
    /// What counts as faint in each phase.
    pub floor: Array1<f32>,
}

impl Tables {
    pub(super) fn new(graph: Graph, typical: &Typical) -> Self {
        let region = |one: &Region| row::<{ PHASES + 2 }>(&[one.volume, one.noise], one.sum);
        let border = |one: &Border| row::<{ PHASES + 1 }>(&[one.area], one.fall);
        Self {
            regions: graph.regions.iter().map(region).collect::<Vec<_>>().into(),
            pairs: graph.pairs.into(),
            borders: graph.borders.iter().map(border).collect::<Vec<_>>().into(),
            floor: typical.floor.0.into_iter().collect(),
        }
    }

    pub(super) fn graph(&self) -> Result<(Graph, Typical)> {
        let (count, pairs) = (self.regions.nrows(), self.pairs.nrows());
        let shapes =
            (self.regions.ncols(), self.pairs.ncols(), self.borders.dim(), self.floor.len());
        ensure!(
            shapes == (PHASES + 2, 2, (pairs, PHASES + 1), PHASES)
                && self.pairs.iter().all(|&region| (region as usize) < count),
            "The arrays are not those of one graph."
        );
        let tail = |row: ArrayView1<f32>| std::array::from_fn(|at| row[row.len() - PHASES + at]);
        let region =
            |row: ArrayView1<f32>| Region { volume: row[0], noise: row[1], sum: tail(row) };
        let border = |row: ArrayView1<f32>| Border { area: row[0], fall: tail(row) };
        let graph = Graph {
            regions: self.regions.outer_iter().map(region).collect(),
            pairs: self.pairs.outer_iter().map(|pair| [pair[0], pair[1]]).collect(),
            borders: self.borders.outer_iter().map(border).collect(),
        };
        Ok((graph, Typical::new(Curve(tail(self.floor.view())))))
    }
}

fn row<const N: usize>(head: &[f32], curve: [f32; PHASES]) -> [f32; N] {
    std::array::from_fn(|at| if at < head.len() { head[at] } else { curve[at - head.len()] })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contraction_pools_borders_whichever_way_they_run() {
        let border = |area: f32| Border { area, fall: [area; PHASES] };
        let mut graph = Graph {
            regions: vec![Region { volume: 1.0, ..Region::default() }; 4],
            pairs: vec![[0, 1], [1, 2], [0, 2], [3, 1], [2, 3]],
            borders: [1.0, 2.0, 4.0, 8.0, 16.0].map(border).into(),
        };
        graph.contract(&[0, 1, 0, 2], 3);
        assert_eq!(
            graph.regions.iter().map(|region| region.volume).collect::<Vec<_>>(),
            [2.0, 1.0, 1.0]
        );
        assert_eq!(graph.pairs, [[0, 1], [2, 1], [0, 2]]);
        let sums: Vec<_> =
            graph.borders.iter().map(|border| (border.area, border.fall[0])).collect();
        assert_eq!(sums, [(3.0, -1.0), (8.0, 8.0), (16.0, 16.0)]);
    }
}
