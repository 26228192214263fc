//! Blurring the masks of all the domains that reach one tile, a domain in each vector lane.
//!
//! The work thus grows with the number of domains that meet in one place, not with their total.

use std::ops::Range;

use ndarray::ArrayView3;

use crate::filters::Edge;
use crate::simd::{Simd, weighted_sum};
use crate::{Job, Result};

/// How many domains are blurred at once.
pub const LANES: usize = 8;

/// A box of voxels, `(z, y, x)`.
pub type Tile = [Range<usize>; 3];

/// The tiles' edge. It grows with the kernel, or the margin would be most of the work.
pub fn edge(taps: &[Vec<f32>; 3]) -> usize {
    taps.iter().map(Vec::len).max().unwrap_or(0).clamp(16, 48)
}

/// The domains within reach of one tile. Its buffers serve tile after tile.
pub struct Neighbourhood<'a> {
    domains: ArrayView3<'a, u32>,
    taps: &'a [Vec<f32>; 3],
    /// The domains present, in order of appearance.
    present: Vec<u32>,
    /// Each domain's place in `present`.
    places: Vec<Option<u32>>,
    /// The runs of every row of the tile and its margin: a place in `present`, and where it ends.
    runs: Vec<(u32, u32)>,
    row_starts: Vec<usize>,
    size: [usize; 3],
    buffers: [Vec<f32>; 4],
}

impl<'a> Neighbourhood<'a> {
    /// `domains` must be in standard layout and below `count`.
    pub fn new(domains: ArrayView3<'a, u32>, count: usize, taps: &'a [Vec<f32>; 3]) -> Self {
        Self {
            domains,
            taps,
            present: Vec::new(),
            places: vec![None; count],
            runs: Vec::new(),
            row_starts: Vec::new(),
            size: [0; 3],
            buffers: Default::default(),
        }
    }

    pub fn present(&self) -> &[u32] {
        &self.present
    }

    /// Where `domain` stands in [`present`](Self::present).
    #[inline(always)]
    pub fn place(&self, domain: u32) -> Option<usize> {
        self.places[domain as usize].map(|place| place as usize)
    }

    /// Move to `tile`. The volume is mirrored at its faces, since the body goes on beyond them.
    pub fn visit(&mut self, tile: &Tile) {
        self.present.drain(..).for_each(|domain| self.places[domain as usize] = None);
        self.runs.clear();
        self.row_starts.clear();
        self.size = tile.each_ref().map(Range::len);
        let (shape, domains) =
            (self.domains.shape(), self.domains.as_slice().expect("standard layout"));
        let [zs, ys, xs] = [0, 1, 2].map(|axis| {
            let reach = (self.taps[axis].len() / 2) as isize;
            let padded = tile[axis].start as isize - reach..tile[axis].end as isize + reach;
            padded.filter_map(|at| Edge::Reflect.source(at, shape[axis])).collect::<Vec<_>>()
        });
        let mut line = vec![0; xs.len()];
        for start in zs.iter().flat_map(|z| ys.iter().map(move |y| (z * shape[1] + y) * shape[2])) {
            self.row_starts.push(self.runs.len());
            line.iter_mut().zip(&xs).for_each(|(domain, x)| *domain = domains[start + x]);
            let mut end = 0;
            for run in line.chunk_by(|a, b| a == b) {
                let place = *self.places[run[0] as usize].get_or_insert_with(|| {
                    self.present.push(run[0]);
                    self.present.len() as u32 - 1
                });
                end += run.len() as u32;
                self.runs.push((place, end));
            }
        }
        self.row_starts.push(self.runs.len());
    }

    /// Blur the masks of the [`LANES`] domains from `present[first]` on.
    ///
    /// `take` gets each `z` within the tile, and the blurred values of that plane's voxels.
    #[inline(always)]
    pub fn blur<S: Simd>(
        &mut self,
        simd: S,
        first: usize,
        job: &Job,
        mut take: impl FnMut(&Self, usize, &[[f32; LANES]]),
    ) -> Result<()> {
        let [nz, ny, nx] = self.size;
        let [wide_z, wide_y, wide_x] = [0, 1, 2].map(|a| self.size[a] + self.taps[a].len() - 1);
        let (row, plane) = (nx * LANES, ny * nx * LANES);
        let [mut masks, mut rows, mut planes, mut out] = std::mem::take(&mut self.buffers);
        masks.resize(wide_y * wide_x * LANES, 0.0);
        rows.resize(wide_y * row, 0.0);
        planes.resize(wide_z * plane, 0.0);
        out.resize(plane, 0.0);

        for (z, blurred) in planes.chunks_exact_mut(plane).enumerate() {
            job.check()?;
            // Neighbouring rows are often alike, above all where these domains are absent.
            let lines = masks.chunks_exact_mut(wide_x * LANES).enumerate();
            let fresh: Vec<bool> = lines
                .map(|(y, mask)| {
                    let runs = self.runs(z * wide_y + y);
                    let fresh = y == 0 || runs != self.runs(z * wide_y + y - 1);
                    if fresh {
                        draw(runs, first, mask.as_chunks_mut().0);
                    }
                    fresh
                })
                .collect();
            let mut terms = Vec::with_capacity(self.taps[2].len());
            for (y, mask) in masks.chunks_exact(wide_x * LANES).enumerate() {
                if fresh[y] {
                    shifted(&self.taps[2], mask, LANES, &mut terms);
                    weighted_sum(simd, &terms, &mut rows[y * row..][..row]);
                } else {
                    rows.copy_within((y - 1) * row..y * row, y * row);
                }
            }
            shifted(&self.taps[1], &rows, row, &mut terms);
            weighted_sum(simd, &terms, blurred);
        }
        let mut terms = Vec::with_capacity(self.taps[0].len());
        for z in 0..nz {
            shifted(&self.taps[0], &planes[z * plane..], plane, &mut terms);
            weighted_sum(simd, &terms, &mut out);
            take(self, z, out.as_chunks().0);
        }
        self.buffers = [masks, rows, planes, out];
        Ok(())
    }

    #[inline(always)]
    fn runs(&self, row: usize) -> &[(u32, u32)] {
        &self.runs[self.row_starts[row]..self.row_starts[row + 1]]
    }
}

/// Set each voxel of `mask` to one in the lane of its domain, and to zero in the others.
#[inline(always)]
fn draw(runs: &[(u32, u32)], first: usize, mask: &mut [[f32; LANES]]) {
    let mut start = 0;
    for &(place, end) in runs {
        let lane = place.wrapping_sub(first as u32);
        mask[start..end as usize].fill(std::array::from_fn(|i| f32::from(i as u32 == lane)));
        start = end as usize;
    }
}

/// The terms of a convolution along the axis whose voxels lie `stride` apart.
#[inline(always)]
fn shifted<'a>(taps: &[f32], values: &'a [f32], stride: usize, terms: &mut Vec<(f32, &'a [f32])>) {
    terms.clear();
    terms.extend(taps.iter().enumerate().map(|(at, &weight)| (weight, &values[at * stride..])));
}
