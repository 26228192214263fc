//! Smoothing and morphology of volumes.

mod distance;
mod gaussian;
mod maximum;
mod median;
mod nonlocal;
mod padded;
mod total_variation;

pub use distance::depths;
pub use gaussian::{Gaussian, blend, gaussian, gaussian_taps};
pub use maximum::maximum;
pub use median::median;
pub use nonlocal::NonlocalMeans;
pub use total_variation::total_variation;

/// What lies beyond the ends of an axis `a b c`, under SciPy's names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edge {
    /// `b a | a b c | c b`
    Reflect,
    /// `a a | a b c | c c`
    Nearest,
    /// `0 0 | a b c | 0 0`
    Constant,
}

impl Edge {
    /// The index that stands for `index` on an axis of `len`, or none where the value is zero.
    #[inline(always)]
    pub fn source(self, index: isize, len: usize) -> Option<usize> {
        match self {
            _ if (0..len as isize).contains(&index) => Some(index as usize),
            Edge::Reflect => Some(reflect(index, len)),
            Edge::Nearest => Some(if index < 0 { 0 } else { len - 1 }),
            Edge::Constant => None,
        }
    }
}

fn reflect(index: isize, len: usize) -> usize {
    let folded = index.rem_euclid(2 * len as isize) as usize;
    folded.min(2 * len - 1 - folded)
}
