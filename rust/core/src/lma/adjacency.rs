//! From a label image to its region adjacency graph.

use fearless_simd::f32x8;
use ndarray::{ArrayView3, s};
use rayon::prelude::*;

use super::graph::{Border, Graph, Region};
use super::local_means::LocalMeans;
use super::survey::Blocks;
use crate::runs::runs_of;
use crate::simd::*;

/// The slices that are measured at a time. Their borders are held twice until they have been appended.
const BATCH: usize = 32;

/// A label image whose regions count from 1, and the local mean curves of its voxels.
pub struct Labelled<'a> {
    pub labels: ArrayView3<'a, u32>,
    /// Each voxel's place in `cells`.
    pub blocks: &'a Blocks,
    /// The number of each cell's local mean curve.
    pub cells: ArrayView3<'a, u32>,
    pub means: &'a LocalMeans,
}

impl Labelled<'_> {
    /// The graph of the image's `count` regions.
    pub fn graph(&self, count: usize) -> Graph {
        let mut graph = Graph { regions: vec![Region::default(); count], ..Graph::default() };
        let slices: Vec<_> = (0..self.labels.dim().0).collect();
        for batch in slices.chunks(BATCH) {
            let measure = |&z: &usize| vectorized!(simd => self.slice(simd, z));
            for part in batch.par_iter().map(measure).collect::<Vec<_>>() {
                for (region, sums) in part.regions.keys.iter().zip(&part.regions.values) {
                    graph.regions[region[0] as usize].add(sums);
                }
                graph.pairs.extend(part.borders.keys);
                graph.borders.extend(part.borders.values);
            }
        }
        graph.pool_borders();
        graph
    }

    /// The sums in a slice, and the faces that its voxels share with those after them.
    #[inline(always)]
    fn slice<S: Simd>(&self, simd: S, z: usize) -> Part {
        let (depth, height, _) = self.labels.dim();
        let voxels_per_cell = [0, 1, 2]
            .map(|axis| self.labels.shape()[axis] as f32 / self.cells.shape()[axis] as f32);
        let volume = 1.0 / voxels_per_cell.iter().product::<f32>();
        let (curves, columns) = (&self.means.curves, &self.blocks[2][..]);
        let row = |z: usize, y: usize| {
            let cells = self.cells.slice(s![self.blocks[0][z], self.blocks[1][y], ..]);
            [self.labels.slice(s![z, y, ..]), cells].map(|row| row.to_slice().expect("contiguous"))
        };
        let mut part = Part { regions: Sums::new(), borders: Sums::new() };
        for y in 0..height {
            let [labels, cells] = row(z, y);
            for (run, label) in runs_of(labels) {
                if label != 0 {
                    let (mut sum, mut noise) = (f32x8::splat(simd, 0.0), 0.0);
                    for &column in &columns[run.clone()] {
                        sum += curves[cells[column] as usize].get(simd);
                        noise += self.means.noise[cells[column] as usize];
                    }
                    let (noise, sum) = (volume * noise, (sum * volume).to_array());
                    let region = Region { volume: volume * run.len() as f32, noise, sum };
                    part.regions.add([label - 1, 0], region, Region::add);
                }
            }
            // At the image's far sides a row is compared with itself, which gives no face.
            let onwards = [
                (row((z + 1).min(depth - 1), y), 0),
                (row(z, (y + 1).min(height - 1)), 0),
                ([labels, cells], 1),
            ];
            for (([others, other_cells], shift), per_cell) in
                onwards.into_iter().zip(voxels_per_cell)
            {
                for (x, (&own, &other)) in labels.iter().zip(&others[shift..]).enumerate() {
                    if (own != other) & (own != 0) & (other != 0) {
                        let inner = curves[cells[columns[x]] as usize].get(simd);
                        let outer = curves[other_cells[columns[x + shift]] as usize].get(simd);
                        let area = volume * per_cell;
                        let signed_area = if own < other { area } else { -area };
                        let level = self.means.typical.level(simd, (inner + outer) * 0.5);
                        let fall = ((inner - outer) * signed_area / level).to_array();
                        let pair = [own.min(other) - 1, own.max(other) - 1];
                        part.borders
                            .add(pair, Border { area, fall }, |sum, face| sum.add(face, false));
                    }
                }
            }
        }
        part
    }
}

struct Part {
    regions: Sums<Region>,
    borders: Sums<Border>,
}

/// Values summed by their keys. Only recent keys are remembered, so a key may be listed again.
struct Sums<T> {
    keys: Vec<[u32; 2]>,
    values: Vec<T>,
    recent: Vec<u32>,
}

impl<T> Sums<T> {
    const BITS: u32 = 12;

    fn new() -> Self {
        Self { keys: Vec::new(), values: Vec::new(), recent: vec![u32::MAX; 1 << Self::BITS] }
    }

    #[inline(always)]
    fn add(&mut self, key: [u32; 2], value: T, add: impl Fn(&mut T, &T)) {
        let hash = (key[0].rotate_left(16) ^ key[1]).wrapping_mul(0x9E37_79B1);
        let place = &mut self.recent[(hash >> (u32::BITS - Self::BITS)) as usize];
        if self.keys.get(*place as usize) == Some(&key) {
            add(&mut self.values[*place as usize], &value);
        } else {
            *place = self.keys.len() as u32;
            self.keys.push(key);
            self.values.push(value);
        }
    }
}
