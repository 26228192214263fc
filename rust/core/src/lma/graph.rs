//! Regions and the borders between them.

use ndarray::{Array1, Array2, ArrayView3};
use rayon::prelude::*;

use super::curve::{Curve, PHASES, Typical};
use super::lattice::Partition;
use super::local_means::LocalMeans;
use super::survey::Blocks;
use crate::simd::*;
use crate::{Result, ensure};

#[derive(Default)]
pub struct Region {
    /// In voxels of the working grid, as areas are in their faces.
    pub volume: f32,
    pub sum: Curve,
    /// The noise variance per unit of activity, summed over the volume as the curves are.
    pub noise: f32,
    pub borders: Vec<Border>,
}

impl Region {
    #[inline(always)]
    fn add(&mut self, volume: f32, curve: &Curve, noise: f32, weight: f32) {
        self.volume += volume;
        self.noise += weight * noise;
        self.sum.add(curve, weight);
    }
}

#[derive(Clone, Copy)]
pub struct Border {
    pub to: u32,
    pub area: f32,
    /// The relative fall in activity across the border, summed over its area. Noise cancels in it.
    pub fall: [f32; PHASES],
}

/// The region adjacency graph as plain arrays.
pub struct Graph {
    /// Each region's volume, noise and sum.
    pub regions: Array2<f32>,
    /// Each pair of regions that touch, once.
    pub pairs: Array2<u32>,
    /// Each pair's area, and the fall from its first region to its second.
    pub borders: Array2<f32>,
    /// What counts as faint in each phase.
    pub floor: Array1<f32>,
}

impl Graph {
    pub(super) fn packed(regions: &[Region], typical: &Typical) -> Self {
        let (mut rows, mut pairs, mut borders) = (Vec::new(), Vec::new(), Vec::new());
        for (region, from) in regions.iter().zip(0..) {
            rows.push(row::<{ PHASES + 2 }>(&[region.volume, region.noise], region.sum.0));
            for border in region.borders.iter().filter(|border| from < border.to) {
                pairs.push([from, border.to]);
                borders.push(row::<{ PHASES + 1 }>(&[border.area], border.fall));
            }
        }
        let floor = typical.floor.0.into_iter().collect();
        Self { regions: rows.into(), pairs: pairs.into(), borders: borders.into(), floor }
    }

    pub(super) fn unpacked(&self) -> Result<(Vec<Region>, Typical)> {
        let (count, pairs) = (self.regions.nrows(), self.pairs.nrows());
        let shapes =
            (self.regions.ncols(), self.pairs.ncols(), self.borders.dim(), self.floor.len());
        ensure!(
            shapes == (PHASES + 2, 2, (pairs, PHASES + 1), PHASES)
                && self.pairs.iter().all(|&region| (region as usize) < count),
            "The arrays are not those of one graph."
        );
        let new = |row: ndarray::ArrayView1<f32>| {
            let sum = Curve(std::array::from_fn(|phase| row[2 + phase]));
            Region { volume: row[0], noise: row[1], sum, borders: Vec::new() }
        };
        let mut regions: Vec<_> = self.regions.outer_iter().map(new).collect();
        for (pair, row) in self.pairs.outer_iter().zip(self.borders.outer_iter()) {
            for (from, to, sign) in [(pair[0], pair[1], 1.0), (pair[1], pair[0], -1.0)] {
                let fall = std::array::from_fn(|phase| sign * row[1 + phase]);
                regions[from as usize].borders.push(Border { to, area: row[0], fall });
            }
        }
        Ok((regions, Typical::new(Curve(std::array::from_fn(|phase| self.floor[phase])))))
    }
}

fn row<const N: usize>(head: &[f32], curve: [f32; PHASES]) -> [f32; N] {
    std::array::from_fn(|at| if at < head.len() { head[at] } else { curve[at - head.len()] })
}

/// The regions of a `labels` image, in which they count from 1. The `blocks` give each voxel's place
/// in `cells`, which holds the number of its local mean curve.
pub fn of_image(
    labels: ArrayView3<u32>,
    blocks: &Blocks,
    cells: ArrayView3<u32>,
    means: &LocalMeans,
) -> Vec<Region> {
    let (shape, cell_shape): ([usize; 3], [usize; 3]) = (labels.dim().into(), cells.dim().into());
    let strides = [shape[1] * shape[2], shape[2], 1];
    let voxels_per_cell = [0, 1, 2].map(|axis| shape[axis] as f32 / cell_shape[axis] as f32);
    let volume = 1.0 / voxels_per_cell.iter().product::<f32>();
    let [labels, cells] = [labels.reborrow(), cells.reborrow()]
        .map(|image| image.to_slice().expect("both images are contiguous"));
    let cell = |[z, y, x]: [usize; 3]| {
        cells[(blocks[0][z] * cell_shape[1] + blocks[1][y]) * cell_shape[2] + blocks[2][x]] as usize
    };

    // The members of a region are its runs along x, each known by its first voxel.
    let firsts = |(index, row): (usize, &[u32])| {
        let starts = (0..row.len()).filter(|&x| row[x] != 0 && (x == 0 || row[x - 1] != row[x]));
        starts.map(|x| (index * row.len() + x) as u32).collect::<Vec<_>>()
    };
    let runs: Vec<u32> = labels.par_chunks(shape[2]).enumerate().flat_map_iter(firsts).collect();
    let parts = Partition::new(runs.par_iter().map(|&run| labels[run as usize] - 1).collect());
    pool(&parts, |members, region, pooled| {
        vectorized!(simd => for &member in members {
            let first = runs[member as usize] as usize;
            let (z, y, start) = (first / strides[0], first / strides[1] % shape[1], first % shape[2]);
            for (voxel, x) in (first..).zip(start..shape[2]) {
                if labels[voxel] != labels[first] {
                    break;
                }
                let own = cell([z, y, x]);
                region.add(volume, &means.curves[own], means.noise[own], volume);
                for axis in 0..3 {
                    for step in [-1, 1] {
                        let mut at = [z, y, x];
                        at[axis] = at[axis].wrapping_add_signed(step);
                        if at[axis] >= shape[axis] {
                            continue;
                        }
                        let other = labels[voxel.wrapping_add_signed(step * strides[axis] as isize)];
                        if other != 0 && other != labels[first] {
                            let (inner, outer) = (means.curves[own].get(simd), means.curves[cell(at)].get(simd));
                            let area = volume * voxels_per_cell[axis];
                            let fall = (inner - outer) * area / means.typical.level(simd, (inner + outer) * 0.5);
                            pooled.add(Border { to: other - 1, area, fall: fall.to_array() });
                        }
                    }
                }
            }
        })
    })
}

/// Give each region to its `keeper`, which may be itself. Only the keepers are left, in their order.
pub fn contract(regions: &mut Vec<Region>, keepers: &[usize]) {
    let (mut numbers, mut count) = (vec![0; regions.len()], 0);
    for (region, &keeper) in keepers.iter().enumerate() {
        if region == keeper {
            numbers[region] = count;
            count += 1;
        } else {
            let Region { volume, sum, noise, borders } = std::mem::take(&mut regions[region]);
            regions[keeper].add(volume, &sum, noise, 1.0);
            regions[keeper].borders.extend(borders);
        }
    }
    let numbers: Vec<u32> = keepers.iter().map(|&keeper| numbers[keeper]).collect();
    let mut stays = keepers.iter().enumerate().map(|(region, &keeper)| region == keeper);
    regions.retain(|_| stays.next() == Some(true));
    let count = regions.len();
    let tasks = regions.par_iter_mut().enumerate().with_min_len(least_task(count));
    tasks.for_each_init(
        || Pooled::new(count),
        |pooled, (own, region)| {
            for border in region.borders.drain(..) {
                let to = numbers[border.to as usize];
                if to as usize != own {
                    pooled.add(Border { to, ..border });
                }
            }
            region.borders.append(&mut pooled.borders);
        },
    );
}

/// Each task has a table of all regions, so it must take a good share of them.
fn least_task(regions: usize) -> usize {
    256 + regions / 16
}

/// Build each region from its members, in their order.
fn pool(parts: &Partition, add: impl Fn(&[u32], &mut Region, &mut Pooled) + Sync) -> Vec<Region> {
    let mut starts = vec![0; parts.count + 1];
    parts.of.iter().for_each(|&part| starts[part as usize] += 1);
    (1..starts.len()).for_each(|part| starts[part] += starts[part - 1]);
    let mut members = vec![0; parts.of.len()];
    for (member, &part) in parts.of.iter().enumerate().rev() {
        starts[part as usize] -= 1;
        members[starts[part as usize]] = member as u32;
    }
    let build = |pooled: &mut Pooled, range: &[usize]| {
        let mut region = Region::default();
        add(&members[range[0]..range[1]], &mut region, pooled);
        region.borders = pooled.borders.drain(..).collect();
        region
    };
    let tasks = starts.par_windows(2).with_min_len(least_task(parts.count));
    tasks.map_init(|| Pooled::new(parts.count), build).collect()
}

/// A region's borders, with one for each neighbour.
struct Pooled {
    borders: Vec<Border>,
    /// Where the border to each other region is, if it has been met.
    places: Vec<u32>,
}

impl Pooled {
    fn new(regions: usize) -> Self {
        Self { borders: Vec::new(), places: vec![0; regions] }
    }

    #[inline(always)]
    fn add(&mut self, border: Border) {
        let place = &mut self.places[border.to as usize];
        match self.borders.get_mut(*place as usize).filter(|known| known.to == border.to) {
            Some(known) => {
                known.area += border.area;
                known.fall.iter_mut().zip(border.fall).for_each(|(sum, fall)| *sum += fall);
            }
            None => {
                *place = self.borders.len() as u32;
                self.borders.push(border);
            }
        }
    }
}
