//! The basis functions, weighted and laid out for vectors.

use ndarray::{Array3, ArrayView3, s};

use crate::simd::LINE;

/// A model's three columns: blood, a slow exponential and a fast one.
pub const COLUMNS: usize = 3;

/// A place in a [`Table`], which may lie between its entries: the delay, then the columns of the
/// slow and the fast exponential.
pub type Position = [f32; 3];

pub struct Table {
    /// Shape (delays, columns, frames), with zeros after the last frame up to a whole vector.
    values: Array3<f32>,
}

impl Table {
    pub fn new(functions: ArrayView3<f64>, scales: &[f32]) -> Self {
        let (delays, columns, frames) = functions.dim();
        let mut values = Array3::zeros((delays, columns, frames.next_multiple_of(LINE)));
        ndarray::Zip::from(values.slice_mut(s![.., .., ..frames]))
            .and(functions)
            .and_broadcast(scales)
            .for_each(|weighted, &value, &scale| *weighted = value as f32 * scale);
        Self { values }
    }

    pub fn delays(&self) -> usize {
        self.values.dim().0
    }

    pub fn columns(&self) -> usize {
        self.values.dim().1
    }

    #[inline(always)]
    pub fn padded_frames(&self) -> usize {
        self.values.dim().2
    }

    #[inline(always)]
    pub fn function(&self, delay: usize, column: usize) -> &[f32] {
        let (values, frames) = (self.values.as_slice().expect("standard"), self.padded_frames());
        &values[(delay * self.columns() + column) * frames..][..frames]
    }
}
