//! Partial-volume correction: the domains of a volume, and how the blur mixes them.
//!
//! A domain is a set of voxels with one unknown activity: a region, or a layer of the unlabelled
//! voxels around one. Domains are numbered from 1, and 0 marks the voxels that are not modelled.

mod image;
mod spread;
mod surround;
mod tile;

pub use image::{paint, sharpen};
pub use spread::{keep_inner, spread};
pub use surround::surround;
