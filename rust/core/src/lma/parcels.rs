//! Which voxels go together: basins around the cores, and the last word on the organs' borders.

use std::hint::select_unpredictable;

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
        for other in lattice.neighbours[voxel].as_flattened() {
            let other = *other as usize;
            let distance = means.distance(simd, voxel, other);
            best = select_unpredictable(
                (other != voxel) & (distance < best.0),
                (distance, other),
                best,
            );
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
    const CHUNK: usize = 1 << 13;
    let factors: [f32; 7] = std::array::from_fn(|company| fit.company.powi(company as i32));
    let mut parcel = parcels.of;
    let mut organ: Vec<u32> = parcel.par_iter().map(|&parcel| organs.of[parcel as usize]).collect();
    let mut totals = Totals(vec![([0.0; PHASES], 0.0); organs.count]);
    organ.iter().zip(&means.curves).for_each(|(&organ, curve)| totals.add(organ, curve, 1.0));
    for _ in 0..fit.refinements as usize {
        let organ_means = totals.means();
        let moves_in = |first: usize| {
            let mut moves = Vec::new();
            vectorized!(simd => for voxel in first..(first + CHUNK).min(organ.len()) {
                let around = lattice.neighbours[voxel].as_flattened();
                let beside: [u32; 6] = std::array::from_fn(|side| organ[around[side] as usize]);
                if beside == [organ[voxel]; 6] {
                    continue;
                }
                let mut best = (f32::INFINITY, voxel);
                for donor in std::iter::once(voxel).chain(around.iter().map(|&other| other as usize)) {
                    let company = beside.iter().filter(|&&other| other == organ[donor]).count();
                    let gap = means.curves[voxel].get(simd) - organ_means[organ[donor] as usize].get(simd);
                    let distance = (gap * gap * means.precision[voxel].get(simd)).reduce_sum() * factors[company];
                    if distance < best.0 {
                        best = (distance, donor);
                    }
                }
                moves.extend((best.1 != voxel).then_some((voxel, parcel[best.1])));
            });
            moves
        };
        let moves: Vec<_> =
            (0..organ.len()).into_par_iter().step_by(CHUNK).flat_map_iter(moves_in).collect();
        for (voxel, new_parcel) in moves {
            totals.add(organ[voxel], &means.curves[voxel], -1.0);
            (parcel[voxel], organ[voxel]) = (new_parcel, organs.of[new_parcel as usize]);
            totals.add(organ[voxel], &means.curves[voxel], 1.0);
        }
    }
    parcel
}

/// Each organ's sum of curves, and their number.
struct Totals(Vec<([f64; PHASES], f64)>);

impl Totals {
    fn add(&mut self, organ: u32, curve: &Curve, sign: f64) {
        let (sum, count) = &mut self.0[organ as usize];
        sum.iter_mut().zip(curve.0).for_each(|(sum, value)| *sum += sign * f64::from(value));
        *count += sign;
    }

    fn means(&self) -> Vec<Curve> {
        self.0.iter().map(|(sum, count)| Curve(sum.map(|sum| (sum / count) as f32))).collect()
    }
}
