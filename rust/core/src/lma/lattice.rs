//! The body's voxels and who touches whom. The air takes neither time nor memory.

use std::ops::Range;

use fearless_simd::f32x8;
use ndarray::{Array3, ArrayView3};
use rayon::prelude::*;

use super::curve::Curve;
use crate::components::{join, number_sets};
use crate::simd::*;

/// Which group each item belongs to. Groups are numbered from 0, and none is empty.
pub struct Partition {
    pub of: Vec<u32>,
    pub count: usize,
}

impl Partition {
    pub fn new(of: Vec<u32>) -> Self {
        Self { count: of.par_iter().max().map_or(0, |&last| last as usize + 1), of }
    }

    /// The groups of `items` that `links` connect.
    pub fn linking(items: usize, links: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut parents: Vec<u32> = (0..items as u32).collect();
        links.into_iter().for_each(|(a, b)| join(&mut parents, a, b));
        Self::new(number_sets(parents).into_iter().map(|number| number - 1).collect())
    }

    /// The items in the groups that `coarser` makes of these groups.
    pub fn then(&self, coarser: &Self) -> Self {
        let of = self.of.par_iter().map(|&group| coarser.of[group as usize]).collect();
        Self { of, count: coarser.count }
    }
}

/// The voxels in C order.
pub struct Lattice {
    /// Each voxel's number, and `AIR` outside the body.
    pub numbers: Array3<u32>,
    /// The voxel before and the one after along z, y and x; the voxel itself where there is none.
    pub neighbours: Vec<[[u32; 2]; 3]>,
    /// The voxels of each slice.
    slices: Vec<Range<usize>>,
}

pub const AIR: u32 = u32::MAX;

impl Lattice {
    pub fn new(body: ArrayView3<bool>) -> Self {
        let (mut numbers, mut slices) = (Array3::from_elem(body.dim(), AIR), Vec::new());
        let mut count = 0;
        for (mut numbers, body) in numbers.outer_iter_mut().zip(body.outer_iter()) {
            let first = count;
            for (number, _) in numbers.iter_mut().zip(body).filter(|&(_, &inside)| inside) {
                *number = count as u32;
                count += 1;
            }
            slices.push(first..count);
        }
        let mut neighbours = vec![[[0; 2]; 3]; count];
        let (_, height, width) = body.dim();
        let flat = numbers.as_slice().expect("a new array is contiguous");
        split(&slices, &mut neighbours).into_par_iter().enumerate().for_each(|(z, out)| {
            let places = (0..height).flat_map(|y| (0..width).map(move |x| (y, x)));
            let inside = (z * height * width..).zip(places).filter(|&(at, _)| flat[at] != AIR);
            for (around, (at, (y, x))) in out.iter_mut().zip(inside) {
                let or_own = |other: usize| if flat[other] == AIR { flat[at] } else { flat[other] };
                let pair = |place: usize, length: usize, stride: usize| {
                    let before = if place > 0 { at - stride } else { at };
                    let after = if place + 1 < length { at + stride } else { at };
                    [or_own(before), or_own(after)]
                };
                *around = [
                    pair(z, slices.len(), height * width),
                    pair(y, height, width),
                    pair(x, width, 1),
                ];
            }
        });
        Self { numbers, neighbours, slices }
    }

    pub fn voxels(&self) -> usize {
        self.neighbours.len()
    }

    /// The six voxels around `voxel`, with itself in the place of those that are missing.
    #[inline(always)]
    pub fn around(&self, voxel: usize) -> impl Iterator<Item = usize> {
        self.neighbours[voxel].as_flattened().iter().map(|&other| other as usize)
    }

    /// The image in which each voxel has 1 + its group, and the air 0.
    pub fn paint(&self, groups: &[u32]) -> Array3<u32> {
        self.numbers.mapv(|number| if number == AIR { 0 } else { groups[number as usize] + 1 })
    }

    /// Each slice's first voxel, and its part of `values`.
    pub fn slices_of<'a, T>(&self, values: &'a mut [T]) -> Vec<(usize, &'a mut [T])> {
        self.slices.iter().map(|slice| slice.start).zip(split(&self.slices, values)).collect()
    }

    /// Call `work` on all threads with each slice's voxels and its part of `out`. Each thread has a
    /// `scratch` of its own.
    pub fn for_each_slice<T: Send, Scratch: Default>(
        &self,
        out: &mut [T],
        work: impl Fn(Range<usize>, &mut [T], &mut Scratch) + Sync,
    ) {
        let slices = split(&self.slices, out).into_par_iter().zip(&self.slices);
        let task =
            |scratch: &mut _, (out, voxels): (_, &Range<usize>)| work(voxels.clone(), out, scratch);
        slices.with_min_len(1 + self.slices.len() / 64).for_each_init(Scratch::default, task);
    }
}

fn split<'a, T>(slices: &[Range<usize>], mut values: &'a mut [T]) -> Vec<&'a mut [T]> {
    slices.iter().filter_map(|slice| values.split_off_mut(..slice.len())).collect()
}

/// A Gaussian that stays inside the body. It works a slice at a time, which stays in the cache.
pub struct Blur<'a> {
    lattice: &'a Lattice,
    /// For each axis, the weights from the centre outwards.
    taps: [Vec<f32>; 3],
}

/// A slice blurred along z, and along y too.
#[derive(Default)]
pub struct Partly(Vec<Curve>, Vec<Curve>);

impl<'a> Blur<'a> {
    pub fn new(lattice: &'a Lattice, sigma: [f32; 3]) -> Self {
        let taps = sigma.map(|sigma| {
            let reach = (2.0 * sigma + 0.9) as usize;
            let heights = (0..=reach).map(|at| (-0.5 * (at as f32 / sigma).powi(2)).exp());
            let total = 2.0 * heights.clone().sum::<f32>() - 1.0;
            heights.map(|height| height / total).collect()
        });
        Self { lattice, taps }
    }

    pub fn apply(&self, image: &[Curve], out: &mut [Curve]) {
        self.lattice.for_each_slice(out, |voxels, out, partly| {
            vectorized!(simd => {
                self.begin(simd, image, voxels.clone(), partly);
                for (voxel, out) in voxels.clone().zip(out) {
                    *out = Curve::of(self.finish(simd, partly, voxels.start, voxel));
                }
            })
        });
    }

    /// Blur the slice that has these `voxels` along z and y.
    #[inline(always)]
    pub fn begin<S: Simd>(
        &self,
        simd: S,
        image: &[Curve],
        voxels: Range<usize>,
        partly: &mut Partly,
    ) {
        let Partly(once, twice) = partly;
        once.resize(voxels.len(), Curve::default());
        twice.resize(voxels.len(), Curve::default());
        for (voxel, out) in voxels.clone().zip(once.iter_mut()) {
            *out = Curve::of(self.along::<S, 0>(simd, image, 0, voxel));
        }
        for (voxel, out) in voxels.clone().zip(twice) {
            *out = Curve::of(self.along::<S, 1>(simd, once, voxels.start, voxel));
        }
    }

    /// The blurred curve of a voxel in the slice that was begun, whose first voxel is `first`.
    #[inline(always)]
    pub fn finish<S: Simd>(
        &self,
        simd: S,
        partly: &Partly,
        first: usize,
        voxel: usize,
    ) -> f32x8<S> {
        self.along::<S, 2>(simd, &partly.1, first, voxel)
    }

    #[inline(always)]
    fn along<S: Simd, const AXIS: usize>(
        &self,
        simd: S,
        image: &[Curve],
        first: usize,
        voxel: usize,
    ) -> f32x8<S> {
        let (taps, neighbours) = (&self.taps[AXIS], &self.lattice.neighbours);
        let mut sum = image[voxel - first].get(simd) * taps[0];
        let (mut before, mut after) = (voxel, voxel);
        for &tap in &taps[1..] {
            before = neighbours[before][AXIS][0] as usize;
            after = neighbours[after][AXIS][1] as usize;
            sum += (image[before - first].get(simd) + image[after - first].get(simd)) * tap;
        }
        sum
    }
}
