//! Which voxels go together: basins around the cores, and the last word on the organs' borders.

use rayon::prelude::*;

use super::curve::{Curve, PHASES, fill};
use super::lattice::{Lattice, Partition};
use super::local_means::LocalMeans;
use super::parameters::Voxelwise;
use crate::simd::*;

/// Link each voxel to the neighbour that it resembles most.
///
/// Two voxels that choose each other are a core, and all that leads to them is their basin. This is
/// the watershed of the steps between voxels, so a vessel one voxel wide has cores too.
pub fn basins(lattice: &Lattice, means: &LocalMeans) -> Partition {
    let mut nearest = vec![0; lattice.voxels()];
    fill!(nearest, |simd, voxel, _| {
        let mut best = (f32::INFINITY, voxel);
        for other in lattice.around(voxel) {
            let distance = means.distance(simd, voxel, other);
            if other != voxel && distance < best.0 {
                best = (distance, other);
            }
        }
        best.1
    });
    Partition::linking(nearest.len(), nearest.into_iter().enumerate())
}

/// Move each voxel on a border between `organs`, which group the `parcels`, to the parcel next to it
/// whose organ's mean it is nearest to. Gives each voxel's parcel, which may now be in pieces.
pub fn refine(
    lattice: &Lattice,
    means: &LocalMeans,
    parcels: Partition,
    organs: &Partition,
    fit: &Voxelwise,
) -> Vec<u32> {
    let mut parcel = parcels.of;
    for _ in 0..fit.refinements as usize {
        let before = parcel.clone();
        let organ = |voxel: usize| organs.of[before[voxel] as usize] as usize;
        let mut sums = vec![([0.0; PHASES], 0.0); organs.count];
        for (voxel, curve) in means.curves.iter().enumerate() {
            let (sum, count) = &mut sums[organ(voxel)];
            sum.iter_mut().zip(curve.0).for_each(|(sum, value)| *sum += f64::from(value));
            *count += 1.0;
        }
        let mean = |(sum, count): ([f64; PHASES], f64)| Curve(sum.map(|sum| (sum / count) as f32));
        let organ_means: Vec<_> = sums.into_iter().map(mean).collect();
        fill!(parcel, |simd, voxel, own| {
            let mut best = (f32::INFINITY, own);
            if lattice.around(voxel).any(|other| organ(other) != organ(voxel)) {
                for donor in std::iter::once(voxel).chain(lattice.around(voxel)) {
                    let company = lattice.around(voxel).filter(|&n| organ(n) == organ(donor));
                    let gap = means.curves[voxel].get(simd) - organ_means[organ(donor)].get(simd);
                    let distance = (gap * gap * means.precision[voxel].get(simd)).reduce_sum()
                        * fit.company.powi(company.count() as i32);
                    if distance < best.0 {
                        best = (distance, before[donor]);
                    }
                }
            }
            best.1
        });
    }
    parcel
}
