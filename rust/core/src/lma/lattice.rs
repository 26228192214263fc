//! The body's voxels and who touches whom. The air takes neither time nor memory.

use std::ops::Range;

use ndarray::{Array3, ArrayView3, Zip};
use rayon::prelude::*;

use crate::components::{join, number_sets};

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
        Self { numbers, neighbours }
    }

    pub fn voxels(&self) -> usize {
        self.neighbours.len()
    }

    /// The image in which each voxel has 1 + its group, and the air 0.
    pub fn paint(&self, groups: &[u32]) -> Array3<u32> {
        let label = |&number: &u32| if number == AIR { 0 } else { groups[number as usize] + 1 };
        Zip::from(&self.numbers).par_map_collect(label)
    }
}

/// Each slice's part of `values`.
pub fn split<'a, T>(slices: &[Range<usize>], mut values: &'a mut [T]) -> Vec<&'a mut [T]> {
    slices.iter().filter_map(|slice| values.split_off_mut(..slice.len())).collect()
}
