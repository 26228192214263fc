//! Pooling the body's voxels into the cells of the working grid.

use ndarray::{Array3, ArrayView2, ArrayView3, ArrayViewMut2, Axis, s};
use rayon::prelude::*;

use super::survey::{Blocks, count_blocks, members};
use super::tiles::{LANES, Tile, Tiling};
use crate::runs::runs_of;
use crate::{Result, ensure};

/// How the body's voxels fall into cells.
pub struct Cells<'a> {
    body: ArrayView3<'a, bool>,
    blocks: &'a Blocks,
    /// The number of the body's voxels in each cell.
    sizes: Array3<u16>,
    /// The number of them before each layer of cells, and in all.
    firsts: Vec<usize>,
}

impl<'a> Cells<'a> {
    pub fn new(body: ArrayView3<'a, bool>, blocks: &'a Blocks) -> Result<Self> {
        ensure!(body.is_standard_layout(), "The body is not contiguous.");
        let mut sizes = Array3::<u16>::zeros(count_blocks(blocks, body.shape())?);
        let count = |(layer, mut sizes): (usize, ArrayViewMut2<u16>)| {
            let mut voxels = 0;
            for (y, columns) in runs_in(body, blocks, layer) {
                let sizes = sizes.row_mut(y).into_slice().expect("it is new");
                columns.iter().for_each(|&x| sizes[x] = sizes[x].saturating_add(1));
                voxels += columns.len();
            }
            voxels
        };
        let mut firsts = vec![0];
        for voxels in
            sizes.outer_iter_mut().into_par_iter().enumerate().map(count).collect::<Vec<_>>()
        {
            firsts.push(firsts[firsts.len() - 1] + voxels);
        }
        Ok(Self { body, blocks, sizes, firsts })
    }

    /// Whether each cell holds any of the body.
    pub fn filled(&self) -> Array3<bool> {
        self.sizes.mapv(|size| size > 0)
    }

    /// The cells' means of the voxels' `curves`, in the `tiling` of the filled cells.
    pub fn means<const P: usize>(
        &self,
        curves: ArrayView2<f32>,
        tiling: &Tiling,
    ) -> Result<Vec<Tile<P>>> {
        let voxels = self.firsts[self.firsts.len() - 1];
        ensure!(voxels == curves.ncols() && voxels > 0, "The curves are not those of this body.");
        let mut means = tiling.image();
        tiling.for_each_slice(&mut means, |layer, tiles, means, sums: &mut Vec<[f32; P]>| {
            // All phases of a cell are summed together, and then go to its lane.
            let sizes = self.sizes.index_axis(Axis(0), layer);
            sums.resize(sizes.len(), [0.0; P]);
            let curves = curves.slice(s![.., self.firsts[layer]..self.firsts[layer + 1]]);
            let mut phases: [&[f32]; P] = std::array::from_fn(|phase| {
                let row = curves.index_axis_move(Axis(0), phase.min(curves.nrows() - 1));
                row.to_slice().expect("the curves are contiguous")
            });
            for (y, columns) in runs_in(self.body, self.blocks, layer) {
                let run = phases
                    .each_mut()
                    .map(|rest| rest.split_off(..columns.len()).unwrap_or_default());
                for (voxel, &x) in columns.iter().enumerate() {
                    let sum = &mut sums[y * sizes.ncols() + x];
                    (0..P).for_each(|phase| sum[phase] += run[phase][voxel]);
                }
            }
            let first =
                tiling.places.partition_point(|&place| (place as usize) < LANES * tiles.start);
            let filled = sums.iter_mut().zip(&sizes).filter(|pair| *pair.1 > 0);
            for ((sum, &size), &place) in filled.zip(&tiling.places[first..]) {
                let (tile, lane) =
                    (&mut means[place as usize / LANES - tiles.start], place as usize % LANES);
                let mean = std::mem::replace(sum, [0.0; P]).map(|sum| sum / f32::from(size));
                for (lanes, value) in tile.0.iter_mut().zip(mean).take(curves.nrows()) {
                    lanes[lane] = value;
                }
            }
        });
        Ok(means)
    }
}

/// For each run of the body's voxels in a layer of cells: its row of cells, and each voxel's column.
fn runs_in<'a>(
    body: ArrayView3<'a, bool>,
    blocks: &'a Blocks,
    layer: usize,
) -> impl Iterator<Item = (usize, &'a [usize])> {
    let rows = members(&blocks[0], layer).flat_map(move |z| {
        let plane = body.index_axis_move(Axis(0), z).to_slice().expect("the body is contiguous");
        plane.chunks(blocks[2].len()).zip(&blocks[1])
    });
    rows.flat_map(move |(row, &y)| {
        runs_of(row).filter(|run| run.1).map(move |(run, _)| (y, &blocks[2][run]))
    })
}
