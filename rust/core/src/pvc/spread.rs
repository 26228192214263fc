//! The regional spread functions, summed into the transfer matrix or used to find inner voxels.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ndarray::{Array2, Array3, ArrayView3, ArrayViewMut3, Axis, Zip, s};
use rayon::prelude::*;

use super::tile::{LANES, Neighbourhood, Tile, edge};
use crate::simd::vectorized;
use crate::{Job, Result, ensure};

/// Sums are kept in fixed point, so that the order in which tiles finish cannot change them.
const ONE: f64 = (1u64 << 30) as f64;

/// Entry `(i, j)` is the blurred mask of domain `j`, summed over the voxels where `samples` is `i`.
///
/// `samples` equals `domains` at the voxels that are measured and is 0 elsewhere; row 0 stays empty.
/// Domains are below `count`, and `taps` is the kernel along `(z, y, x)`.
pub fn spread(
    domains: ArrayView3<u32>,
    samples: ArrayView3<u32>,
    count: usize,
    taps: &[Vec<f32>; 3],
    job: &Job,
) -> Result<Array2<f64>> {
    check(domains, count, taps)?;
    ensure!(
        samples.dim() == domains.dim() && samples.is_standard_layout(),
        "The samples are not laid out like the domains."
    );
    let totals: Vec<_> = (0..count * count).map(|_| AtomicU64::new(0)).collect();
    let tiles = tiles(domains.shape(), edge(taps));
    job.begin(tiles.len());
    tiles.par_iter().try_for_each_init(
        || (Neighbourhood::new(domains, count, taps), Vec::new()),
        |(near, sums), tile| {
            let planes = || tile[0].clone().map(|z| rows(samples, tile, z));
            if planes().flatten().all(|row| row.iter().fold(0, |any, domain| any | domain) == 0) {
                return job.step();
            }
            near.visit(tile);
            for first in (0..near.present().len()).step_by(LANES) {
                sums.clear();
                sums.resize(near.present().len(), [0.0; LANES]);
                vectorized!(simd => near.blur(simd, first, job, #[inline(always)] |near, z, blurred| {
                    let lines = blurred.chunks_exact(tile[2].len());
                    for (row, blurred) in rows(samples, tile, tile[0].start + z).zip(lines) {
                        add_runs(row, blurred, near, sums);
                    }
                }))?;
                for (&row, sums) in near.present().iter().zip(&*sums).filter(|(row, _)| **row != 0) {
                    for (&column, sum) in near.present()[first..].iter().zip(sums) {
                        let total = &totals[row as usize * count + column as usize];
                        total.fetch_add((sum * ONE + 0.5) as u64, Relaxed);
                    }
                }
            }
            job.step()
        },
    )?;
    let totals = totals.into_iter().map(|total| total.into_inner() as f64 / ONE).collect();
    Ok(Array2::from_shape_vec((count, count), totals).expect("a square"))
}

/// Add the blurred values along a row to the sums of the domains that it samples.
#[inline(always)]
fn add_runs(
    row: &[u32],
    mut blurred: &[[f32; LANES]],
    near: &Neighbourhood,
    sums: &mut [[f64; LANES]],
) {
    for run in row.chunk_by(|a, b| a == b) {
        let values = blurred.split_off(..run.len()).expect("a value for each voxel");
        if let Some(place) = near.place(run[0]) {
            let mut sum = sums[place];
            for value in values {
                sum = std::array::from_fn(|lane| sum[lane] + f64::from(value[lane]));
            }
            sums[place] = sum;
        }
    }
}

/// Clear from `samples`, a copy of `domains`, all but the inner `fraction` of domains 1 to `regions`.
///
/// Inner voxels are those to which their own domain gives most. All the voxels that tie for the last
/// place stay, or a large organ would be measured at one end only.
pub fn keep_inner(
    domains: ArrayView3<u32>,
    mut samples: ArrayViewMut3<u32>,
    count: usize,
    regions: usize,
    fraction: f64,
    taps: &[Vec<f32>; 3],
    job: &Job,
) -> Result<()> {
    check(domains, count, taps)?;
    ensure!(samples.dim() == domains.dim(), "The samples are not laid out like the domains.");
    ensure!(fraction > 0.0 && fraction <= 1.0, "Cannot keep {fraction} of each region.");
    let region = |domain: u32| (domain as usize).checked_sub(1).filter(|&index| index < regions);
    let own = own_spread(domains, count, |domain| region(domain).is_some(), taps, job)?;

    let mut shares = vec![Vec::new(); regions];
    Zip::from(domains).and(&own).for_each(|&domain, &share| {
        if let Some(index) = region(domain) {
            shares[index].push(share);
        }
    });
    let least = |mut shares: Vec<u16>| {
        let outer = shares.len() - (fraction * shares.len() as f64).ceil() as usize;
        if shares.is_empty() { 0 } else { *shares.select_nth_unstable(outer).1 }
    };
    let least: Vec<_> = shares.into_par_iter().map(least).collect();
    Zip::from(&mut samples).and(domains).and(&own).par_for_each(|sample, &domain, &share| {
        if region(domain).is_some_and(|index| share < least[index]) {
            *sample = 0;
        }
    });
    job.check()
}

/// What each voxel gets from its own domain, in steps coarse enough that rounding breaks no tie.
fn own_spread(
    domains: ArrayView3<u32>,
    count: usize,
    wanted: impl Fn(u32) -> bool + Sync,
    taps: &[Vec<f32>; 3],
    job: &Job,
) -> Result<Array3<u16>> {
    const STEPS: f32 = 10_000.0;
    let mut own = Array3::zeros(domains.dim());
    let edge = edge(taps);
    let outs = (0..3).fold(vec![own.view_mut()], |boxes, axis| {
        boxes.into_iter().flat_map(|whole| split(whole, Axis(axis), edge)).collect()
    });
    let tiles = tiles(domains.shape(), edge);
    job.begin(tiles.len());
    tiles.par_iter().zip(outs).try_for_each_init(
        || Neighbourhood::new(domains, count, taps),
        |near, (tile, mut out)| {
            let mut voxels = tile[0].clone().flat_map(|z| rows(domains, tile, z)).flatten();
            if !voxels.any(|&domain| wanted(domain)) {
                return job.step();
            }
            near.visit(tile);
            for first in (0..near.present().len()).step_by(LANES) {
                vectorized!(simd => near.blur(simd, first, job, |near, z, blurred| {
                    let voxels = rows(domains, tile, tile[0].start + z).flatten().zip(blurred);
                    for ((&domain, values), share) in voxels.zip(out.slice_mut(s![z, .., ..])) {
                        let lane = near.place(domain).and_then(|place| place.checked_sub(first));
                        if let Some(value) = lane.and_then(|lane| values.get(lane)) {
                            *share = (value * STEPS + 0.5) as u16;
                        }
                    }
                }))?;
            }
            job.step()
        },
    )?;
    Ok(own)
}

fn split(mut rest: ArrayViewMut3<u16>, axis: Axis, edge: usize) -> Vec<ArrayViewMut3<u16>> {
    let mut parts = Vec::new();
    while rest.len_of(axis) > 0 {
        let at = edge.min(rest.len_of(axis));
        let (part, beyond) = rest.split_at(axis, at);
        parts.push(part);
        rest = beyond;
    }
    parts
}

/// The tiles that cover a volume, in C order.
fn tiles(shape: &[usize], edge: usize) -> Vec<Tile> {
    let cuts = |len: usize| (0..len).step_by(edge).map(move |start| start..(start + edge).min(len));
    let mut tiles = Vec::new();
    for z in cuts(shape[0]) {
        for y in cuts(shape[1]) {
            tiles.extend(cuts(shape[2]).map(|x| [z.clone(), y.clone(), x]));
        }
    }
    tiles
}

/// The rows of plane `z` that lie in `tile`.
#[inline(always)]
fn rows<'a>(
    volume: ArrayView3<'a, u32>,
    tile: &'a Tile,
    z: usize,
) -> impl Iterator<Item = &'a [u32]> {
    let (_, ny, nx) = volume.dim();
    let voxels = volume.to_slice().expect("standard layout");
    tile[1].clone().map(move |y| &voxels[(z * ny + y) * nx..][tile[2].clone()])
}

fn check(domains: ArrayView3<u32>, count: usize, taps: &[Vec<f32>; 3]) -> Result<()> {
    let highest = |voxels: &[u32]| vectorized!(_ => voxels.iter().fold(0, |a, &b| b.max(a)));
    let highest = domains.as_slice().and_then(|all| all.par_chunks(1 << 16).map(highest).max());
    ensure!(
        highest.is_some_and(|domain| (domain as usize) < count),
        "The domains must be contiguous in memory and numbered below {count}."
    );
    ensure!(taps.iter().all(|taps| taps.len() % 2 == 1), "A kernel needs an odd number of taps.");
    Ok(())
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::filters::{Edge, gaussian, gaussian_taps};

    #[test]
    fn the_matrix_matches_blurring_each_mask_whole() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(2);
        let domains = Array3::from_shape_fn((3, 19, 37), |(_, y, x)| {
            if y < 9 { rng.random_range(0..12u32) } else { x as u32 / 10 }
        });
        let samples = domains.mapv(|domain| if rng.random_bool(0.7) { domain } else { 0 });
        let (sigma, job) = ([1.4, 0.6, 2.0], &Job::default());
        let taps = sigma.map(|sigma| gaussian_taps(sigma).unwrap());
        let matrix = spread(domains.view(), samples.view(), 12, &taps, job).unwrap();

        for column in 0..12 {
            let mask = domains.mapv(|domain| f32::from(domain == column));
            let blurred = gaussian(mask.view(), sigma, Edge::Reflect, job).unwrap();
            let mut sums = [0.0; 12];
            samples.iter().zip(&blurred).for_each(|(&row, &v)| sums[row as usize] += f64::from(v));
            for row in 1..12 {
                assert!((matrix[[row, column as usize]] - sums[row]).abs() < 1e-4);
            }
        }
    }
}
