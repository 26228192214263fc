//! Local Means Analysis: from the curves of the body's voxels to parcels and the tree of their merges.
//!
//! Lengths are in voxels of a working grid, whose cells pool the scan's voxels where those are much
//! finer than its resolution.

mod cost;
mod curve;
mod fusion;
mod graph;
mod lattice;
mod local_means;
mod noise;
mod parameters;
mod parcels;
mod survey;

use ndarray::{Array3, ArrayView2, ArrayView3, Axis, Zip};
use rayon::prelude::*;

use self::curve::Curve;
pub use self::curve::PHASES;
use self::fusion::Fusion;
pub use self::graph::Graph;
use self::lattice::{Lattice, Partition};
use self::local_means::LocalMeans;
pub use self::parameters::{Cost, Named, Voxelwise};
pub use self::survey::{Blocks, edges, survey};
use crate::components::components;
use crate::{Job, Result, ensure};

pub struct Analysis<'a> {
    /// 0 outside the body. No parcel crosses from one zone into another. It is written over.
    pub zones: ndarray::ArrayViewMut3<'a, u32>,
    /// Shape (phases, body voxels), scaled so that the noise variance is about the value.
    pub curves: ArrayView2<'a, f32>,
    /// The cells of the working grid.
    pub cells: Blocks,
    /// The image's blur along z, y and x, in cells.
    pub sigma: [f32; 3],
    pub voxelwise: Voxelwise,
    /// About how many parcels to make, and by which cost.
    pub parcels: (usize, Cost),
    /// The number of regions whose borders are refined, and the cost that makes them.
    pub organs: (usize, Cost),
}

pub struct Parcels {
    /// The parcel of each body voxel, from 0.
    pub of_voxels: Vec<u32>,
    /// For each parcel, the region whose border was refined.
    pub organs: Vec<u32>,
    pub graph: Graph,
}

impl Analysis<'_> {
    pub fn run(mut self, job: &Job) -> Result<Parcels> {
        let phases = self.curves.nrows();
        ensure!(phases <= PHASES, "Pool the {phases} phases into at most {PHASES}.");
        ensure!(self.sigma.iter().all(|s| (0.1..10.0).contains(s)), "The blur is out of range.");
        ensure!(self.zones.is_standard_layout(), "The zones are not contiguous.");
        let (lattice, measured) = pooled(self.zones.view(), self.curves, &self.cells)?;
        let mut means = LocalMeans::new(&lattice, measured, self.sigma, &self.voxelwise, job)?;
        let (parcel_of_cell, organs) = self.parcels(&lattice, &means, job)?;
        means.precision = Vec::new();

        // Back on the scan's grid, split the parcels where they have come apart or cross a zone's border.
        let zone_bits = self.zones.iter().max().map_or(0, |zone| zone.ilog2() + 1);
        let parcel = |[z, y, x]: [usize; 3]| {
            let cell = [self.cells[0][z], self.cells[1][y], self.cells[2][x]];
            parcel_of_cell[lattice.numbers[cell] as usize]
        };
        Zip::indexed(&mut self.zones).par_for_each(|at, zone| {
            if *zone != 0 {
                *zone |= parcel(at.into()).unbounded_shl(zone_bits);
            }
        });
        let shape = self.zones.dim().into();
        let keys = self.zones.as_slice().expect("it is in standard layout");
        let mut pieces = vec![0; keys.len()];
        components(keys, shape, 6, &mut pieces, job)?;
        let image = ArrayView3::from_shape(shape, &pieces).expect("it has the zones' shape");
        let regions = graph::of_image(image, &self.cells, lattice.numbers.view(), &means);

        // Pieces are numbered in the order of their first voxels.
        let mut organ_of_piece = Vec::with_capacity(regions.len());
        for (voxel, &piece) in pieces.iter().enumerate() {
            if piece as usize > organ_of_piece.len() {
                let at =
                    [voxel / shape[2] / shape[1], voxel / shape[2] % shape[1], voxel % shape[2]];
                organ_of_piece.push(organs.of[parcel(at) as usize]);
            }
        }
        pieces.retain(|&piece| piece != 0);
        pieces.shrink_to_fit();
        pieces.iter_mut().for_each(|piece| *piece -= 1);
        let graph = Graph::packed(&regions, &means.typical);
        Ok(Parcels { of_voxels: pieces, organs: organ_of_piece, graph })
    }

    /// Each cell's parcel, and the regions of parcels whose borders have been refined.
    fn parcels(
        &self,
        lattice: &Lattice,
        means: &LocalMeans,
        job: &Job,
    ) -> Result<(Vec<u32>, Partition)> {
        let mut basins = parcels::basins(lattice, means);
        if basins.count < self.parcels.0 {
            basins = Partition::linking(lattice.voxels(), []);
        }
        let cells = lattice.numbers.view();
        let own = [0, 1, 2].map(|axis| (0..cells.len_of(Axis(axis))).collect());
        let mut fusion =
            Fusion::new(graph::of_image(lattice.paint(&basins.of).view(), &own, cells, means));
        fusion.run(self.parcels.0, &self.parcels.1, &means.typical, |_, _| true, job)?;
        let parcels = basins.then(&fusion.partition());
        let mut fusion = Fusion::new(fusion.regions);
        fusion.run(self.organs.0, &self.organs.1, &means.typical, |_, _| true, job)?;
        let organs = fusion.partition();
        Ok((parcels::refine(lattice, means, parcels, &organs, &self.voxelwise), organs))
    }
}

/// Go on from `merges` until no two neighbours have the same home. A home of 0 merges with none.
///
/// Each merge gives a parcel of the larger region and one of the smaller: those that they began as.
pub fn fuse(
    graph: &Graph,
    merges: Vec<[u32; 2]>,
    homes: &[u32],
    cost: &Cost,
    job: &Job,
) -> Result<Vec<[u32; 2]>> {
    let (regions, typical) = graph.unpacked()?;
    let exists = |&parcel: &u32| (parcel as usize) < regions.len();
    ensure!(
        homes.len() == regions.len() && merges.as_flattened().iter().all(exists),
        "The homes or the merges are not those of this graph."
    );
    let mut fusion = Fusion::resumed(regions, merges);
    fusion.run(1, cost, &typical, |a, b| homes[a] == homes[b] && homes[a] != 0, job)?;
    Ok(fusion.merges)
}

/// The cells that hold any of the body, and their mean curves.
fn pooled(
    zones: ArrayView3<u32>,
    curves: ArrayView2<f32>,
    blocks: &Blocks,
) -> Result<(Lattice, Vec<Curve>)> {
    let shape = survey::count_blocks(blocks, zones.shape())?;
    let (mut sizes, mut firsts) = (Array3::<u16>::zeros(shape), vec![0]);
    for (plane, &z) in zones.outer_iter().zip(&blocks[0]) {
        let mut voxels = firsts[firsts.len() - 1];
        for (row, &y) in plane.outer_iter().zip(&blocks[1]) {
            let mut sizes = sizes.slice_mut(ndarray::s![z, y, ..]);
            for (_, &x) in row.iter().zip(&blocks[2]).filter(|&(&zone, _)| zone != 0) {
                sizes[x] = sizes[x].saturating_add(1);
                voxels += 1;
            }
        }
        firsts.push(voxels);
    }
    let voxels = firsts[firsts.len() - 1];
    ensure!(voxels == curves.ncols() && voxels > 0, "The curves are not those of this body.");

    let lattice = Lattice::new(sizes.mapv(|size| size > 0).view());
    let mut means = vec![Curve::default(); lattice.voxels()];
    let phases: Vec<_> = curves.outer_iter().collect();
    let layers = lattice.slices_of(&mut means).into_par_iter().enumerate();
    layers.for_each(|(layer, (first_cell, means))| {
        for z in survey::members(&blocks[0], layer) {
            let mut voxel = firsts[z];
            for (row, &y) in zones.index_axis(Axis(0), z).outer_iter().zip(&blocks[1]) {
                for (_, &x) in row.iter().zip(&blocks[2]).filter(|&(&zone, _)| zone != 0) {
                    let mean = &mut means[lattice.numbers[[layer, y, x]] as usize - first_cell];
                    let share = 1.0 / f32::from(sizes[[layer, y, x]]);
                    mean.0
                        .iter_mut()
                        .zip(&phases)
                        .for_each(|(sum, phase)| *sum += share * phase[voxel]);
                    voxel += 1;
                }
            }
        }
    });
    Ok((lattice, means))
}
