//! Local Means Analysis: from the curves of the body's voxels to parcels and the tree of their merges.
//!
//! Lengths are in voxels of a working grid, whose cells pool the scan's voxels where those are much
//! finer than its resolution.

mod adjacency;
mod blur;
mod cells;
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
mod tiles;

use ndarray::{Array3, ArrayView2, ArrayView3, Axis};
use rayon::prelude::*;

use self::adjacency::Labelled;
use self::cells::Cells;
pub use self::curve::PHASES;
use self::fusion::Fusion;
pub use self::graph::Tables;
use self::lattice::{Lattice, Partition};
use self::local_means::LocalMeans;
pub use self::parameters::{Cost, Named, Voxelwise};
pub use self::survey::{Blocks, edges, survey};
use self::tiles::Tiling;
use crate::components::Pieces;
use crate::{Job, Result, ensure};

pub struct Analysis<'a> {
    pub body: ArrayView3<'a, bool>,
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

/// The parcels on the working grid, before any zones divide them.
pub struct Draft {
    cells: Blocks,
    /// Each cell's number among those of the body.
    numbers: Array3<u32>,
    means: LocalMeans,
    parcel_of_cell: Vec<u32>,
    /// The regions of parcels whose borders have been refined.
    organs: Partition,
}

pub struct Parcels {
    /// The parcel of each body voxel, from 0.
    pub of_voxels: Vec<u32>,
    /// For each parcel, the region whose border was refined.
    pub organs: Vec<u32>,
    pub graph: Tables,
}

impl Analysis<'_> {
    pub fn run(self, job: &Job) -> Result<Draft> {
        let phases = self.curves.nrows();
        ensure!((1..=PHASES).contains(&phases), "Pool the {phases} phases into at most {PHASES}.");
        ensure!(self.sigma.iter().all(|s| (0.1..10.0).contains(s)), "The blur is out of range.");
        ensure!(self.curves.is_standard_layout(), "The curves are not contiguous.");
        // A static scan does an eighth of the work.
        let denoise =
            if phases == 1 { Self::local_means::<1> } else { Self::local_means::<PHASES> };
        let (lattice, mut means) = denoise(&self, job)?;
        let (parcel_of_cell, organs) = self.parcels(&lattice, &means, job)?;
        means.precision = Vec::new();
        Ok(Draft { cells: self.cells, numbers: lattice.numbers, means, parcel_of_cell, organs })
    }

    fn local_means<const P: usize>(&self, job: &Job) -> Result<(Lattice, LocalMeans)> {
        let cells = Cells::new(self.body, &self.cells)?;
        let filled = cells.filled();
        let tiling = Tiling::new(filled.view());
        let measured = cells.means::<P>(self.curves, &tiling)?;
        let means = LocalMeans::new(&tiling, measured, self.sigma, &self.voxelwise, job)?;
        Ok((Lattice::new(filled.view()), means))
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
        let (labels, cells) = (lattice.paint(&basins.of), lattice.numbers.view());
        let blocks = &[0, 1, 2].map(|axis| (0..cells.len_of(Axis(axis))).collect());
        let graph = Labelled { labels: labels.view(), blocks, cells, means }.graph(basins.count);
        drop(labels);
        let mut fusion = Fusion::new(graph);
        fusion.run(self.parcels.0, &self.parcels.1, &means.typical, job)?;
        let parcels = basins.then(&fusion.partition());
        let mut fusion = Fusion::new(fusion.graph);
        fusion.run(self.organs.0, &self.organs.1, &means.typical, job)?;
        let organs = fusion.partition();
        Ok((parcels::refine(lattice, means, parcels, &organs, &self.voxelwise), organs))
    }
}

impl Draft {
    /// Back on the scan's grid, split the parcels where they have come apart or cross a zone's border.
    ///
    /// `zones` is 0 outside the body, and is written over.
    pub fn split(&self, zones: &mut [u32], job: &Job) -> Result<Parcels> {
        let shape @ [_, height, width] = self.cells.each_ref().map(Vec::len);
        ensure!(zones.len() == shape.iter().product(), "The zones are not of the body's shape.");
        let zone_bits = zones.par_iter().max().map_or(0, |zone| zone.max(&1).ilog2() + 1);
        zones.par_chunks_mut(width).enumerate().for_each(|(index, row)| {
            let (z, y) = (self.cells[0][index / height], self.cells[1][index % height]);
            for (zone, &x) in row.iter_mut().zip(&self.cells[2]).filter(|pair| *pair.0 != 0) {
                *zone |=
                    self.parcel_of_cell[self.numbers[[z, y, x]] as usize].unbounded_shl(zone_bits);
            }
        });
        let pieces = Pieces::find(zones, shape, 6, job)?;
        let organ = |voxel: usize| {
            let place = [voxel / width / height, voxel / width % height, voxel % width];
            let cell = [0, 1, 2].map(|axis| self.cells[axis][place[axis]]);
            self.organs.of[self.parcel_of_cell[self.numbers[cell] as usize] as usize]
        };
        let organs: Vec<_> = pieces.first_voxels().map(organ).collect();
        pieces.paint(zones);

        let labels = ArrayView3::from_shape(shape, zones).expect("it has that many voxels");
        let image = Labelled {
            labels,
            blocks: &self.cells,
            cells: self.numbers.view(),
            means: &self.means,
        };
        let (graph, of_voxels) = rayon::join(
            || Tables::new(image.graph(organs.len()), &self.means.typical),
            || zones.iter().filter_map(|piece| piece.checked_sub(1)).collect(),
        );
        Ok(Parcels { of_voxels, organs, graph })
    }
}

/// Go on from `merges` until no two neighbours have the same home. A home of 0 merges with none.
///
/// Each merge gives a parcel of the larger region and one of the smaller: those that they began as.
pub fn fuse(
    tables: &Tables,
    merges: &[[u32; 2]],
    homes: &[u32],
    cost: &Cost,
    job: &Job,
) -> Result<Vec<[u32; 2]>> {
    let (graph, typical) = tables.graph()?;
    let exists = |&parcel: &u32| (parcel as usize) < homes.len();
    ensure!(
        homes.len() == graph.regions.len() && merges.as_flattened().iter().all(exists),
        "The homes or the merges are not those of this graph."
    );
    let mut fusion = Fusion::resumed(graph, merges, homes);
    fusion.run(1, cost, &typical, job)?;
    Ok(fusion.merges)
}
