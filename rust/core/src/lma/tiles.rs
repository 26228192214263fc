//! The body as tiles of 16 cells along x, so that one vector holds one phase of a whole tile.
//!
//! Only the tiles that hold any of the body are stored. A cell's *place* is 16 times its tile's number,
//! plus its lane.

use std::ops::Range;

use fearless_simd::{f32x16, mask32x16};
use ndarray::{Array3, ArrayView3};
use rayon::prelude::*;

use super::lattice::split;
use crate::simd::*;

pub const LANES: usize = 16;

/// A tile's values in `P` phases.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Tile<const P: usize>(pub [[f32; LANES]; P]);

impl<const P: usize> Tile<P> {
    pub const ZERO: Self = Self([[0.0; LANES]; P]);

    #[inline(always)]
    pub fn get<S: Simd>(&self, simd: S, phase: usize) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0[phase])
    }

    /// Ask for a tile of an image ahead of its use, if there is such a tile.
    #[inline(always)]
    pub fn prefetch(image: &[Self], tile: usize) {
        if let Some(tile) = image.get(tile) {
            prefetch_all(tile.0.as_flattened());
        }
    }

    #[inline(always)]
    pub fn set<S: Simd>(&mut self, phase: usize, values: f32x16<S>) {
        values.store_array(&mut self.0[phase]);
    }
}

/// The way from a tile's cells to those at some distance along an axis.
#[derive(Clone, Copy)]
pub struct Step {
    /// The place that the first lane leads to.
    at: u32,
    /// The lanes that get there without leaving the body.
    lanes: u16,
}

impl Step {
    #[inline(always)]
    pub fn place(self) -> usize {
        self.at as usize
    }

    #[inline(always)]
    pub fn tile(self) -> usize {
        self.place() / LANES
    }

    #[inline(always)]
    pub fn arrives<S: Simd>(self, simd: S) -> mask32x16<S> {
        mask32x16::from_bitmask(simd, self.lanes.into())
    }
}

/// A tile of an image, and the six tiles around it.
pub struct Neighbourhood<'a, const P: usize> {
    pub own: &'a Tile<P>,
    others: [&'a Tile<P>; 6],
}

impl<const P: usize> Neighbourhood<'_, P> {
    /// The values one step back and forward along z, y and x. They mean nothing where a step does not arrive.
    #[inline(always)]
    pub fn around<S: Simd>(&self, simd: S, phase: usize) -> [f32x16<S>; 6] {
        let [down, up, south, north, west, east] = self.others;
        let own = self.own.get(simd, phase);
        [
            down.get(simd, phase),
            up.get(simd, phase),
            south.get(simd, phase),
            north.get(simd, phase),
            west.get(simd, phase).slide::<15>(own),
            own.slide::<1>(east.get(simd, phase)),
        ]
    }
}

/// The tiles in C order, between two empty ones that leave room for steps along x.
pub struct Tiling {
    /// The place of each of the body's cells.
    pub places: Vec<u32>,
    /// For each tile, one step back and one forward along z, y and x.
    pub steps: Vec<[[Step; 2]; 3]>,
    /// The tiles of each slice.
    slices: Vec<Range<usize>>,
}

impl Tiling {
    pub fn new(body: ArrayView3<bool>) -> Self {
        let (depth, height, width) = body.dim();
        // Each possible tile's first place, and its lanes in the body.
        let mut grid = Array3::from_elem((depth, height, width.div_ceil(LANES)), (0, 0));
        let (mut places, mut slices, mut end) = (Vec::new(), Vec::new(), LANES as u32);
        for (mut tiles, plane) in grid.outer_iter_mut().zip(body.outer_iter()) {
            let first = end as usize / LANES;
            for (mut tiles, row) in tiles.outer_iter_mut().zip(plane.outer_iter()) {
                let row = row.to_slice().expect("the body is contiguous");
                for (tile, cells) in tiles.iter_mut().zip(row.chunks(LANES)) {
                    let lanes = cells.iter().rfold(0, |bits, &cell| bits << 1 | u16::from(cell));
                    if lanes != 0 {
                        *tile = (end, lanes);
                        places.extend((end..).zip(cells).filter(|pair| *pair.1).map(|pair| pair.0));
                        end += LANES as u32;
                    }
                }
            }
            slices.push(first..end as usize / LANES);
        }
        let stay = |at| Step { at, lanes: 0 };
        let mut steps = vec![[[stay(0); 2]; 3]];
        for (index, &(at, own)) in grid.indexed_iter().filter(|(_, tile)| tile.1 != 0) {
            let step = |axis: usize, sign: isize| {
                let mut index: [usize; 3] = index.into();
                index[axis] = index[axis].wrapping_add_signed(sign);
                let (other_at, other) = grid.get(index).copied().unwrap_or_default();
                match (axis, sign) {
                    (2, -1) => Step { at: at - 1, lanes: own & (own << 1 | other >> 15) },
                    (2, _) => Step { at: at + 1, lanes: own & (own >> 1 | other << 15) },
                    _ if other == 0 => stay(at),
                    _ => Step { at: other_at, lanes: own & other },
                }
            };
            steps.push([0, 1, 2].map(|axis| [step(axis, -1), step(axis, 1)]));
        }
        steps.push([[stay(end); 2]; 3]);
        Self { places, steps, slices }
    }

    /// An image of zeros.
    pub fn image<const P: usize>(&self) -> Vec<Tile<P>> {
        rayon::iter::repeat_n(Tile::ZERO, self.steps.len()).collect()
    }

    /// The values of the body's cells in each phase.
    pub fn cells<const P: usize>(
        &self,
        image: &[Tile<P>],
    ) -> impl IndexedParallelIterator<Item = [f32; P]> {
        let cell = |place: usize| {
            std::array::from_fn(|phase| image[place / LANES].0[phase][place % LANES])
        };
        self.places.par_iter().map(move |&place| cell(place as usize))
    }

    /// Whether any two cells are neighbours along this axis.
    pub fn extends_along(&self, axis: usize) -> bool {
        self.steps.iter().any(|steps| steps[axis][0].lanes != 0)
    }

    #[inline(always)]
    pub fn neighbourhood<'a, const P: usize>(
        &self,
        image: &'a [Tile<P>],
        tile: usize,
    ) -> Neighbourhood<'a, P> {
        let [[down, up], [south, north], [west, _]] = self.steps[tile];
        let east = (tile + 1).min(image.len() - 1);
        let at = |step: Step| &image[step.tile()];
        Neighbourhood {
            own: &image[tile],
            others: [at(down), at(up), at(south), at(north), at(west), &image[east]],
        }
    }

    /// The steps back and forward from a tile along an axis, to the distances 1, 2, 3 and so on.
    pub fn walk(&self, tile: usize, axis: usize) -> impl Iterator<Item = [Step; 2]> {
        let onward = move |from: Step, side: usize| {
            let (under, shift) = (from.tile(), from.at % LANES as u32);
            let lanes_of = |tile: usize| u32::from(self.steps[tile][axis][side].lanes);
            // A step along x starts between two tiles.
            let lanes =
                from.lanes & ((lanes_of(under) | lanes_of(under + 1) << LANES) >> shift) as u16;
            let at = if axis == 2 {
                from.at + 2 * side as u32 - 1
            } else {
                self.steps[under][axis][side].at
            };
            Step { at: if lanes == 0 { (tile * LANES) as u32 } else { at }, lanes }
        };
        let next = move |pair: &[Step; 2]| Some([onward(pair[0], 0), onward(pair[1], 1)]);
        std::iter::successors(Some(self.steps[tile][axis]), next)
    }

    /// Call `work` on all threads with each slice's number, its tiles, and its part of the image `out`.
    /// Each thread has a scratch of its own.
    pub fn for_each_slice<const P: usize, Scratch: Default>(
        &self,
        out: &mut [Tile<P>],
        work: impl Fn(usize, Range<usize>, &mut [Tile<P>], &mut Scratch) + Sync,
    ) {
        let parts = split(&self.slices, &mut out[1..]).into_par_iter().enumerate();
        let tasks = parts.with_min_len(1 + self.slices.len() / 64);
        tasks.for_each_init(Scratch::default, |scratch, (z, part)| {
            work(z, self.slices[z].clone(), part, scratch);
        });
    }
}
