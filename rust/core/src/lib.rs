//! Every per-voxel loop of petseg. No Python, files or printing.
//!
//! Volumes are C-ordered `(z, y, x)`. Work runs on the current rayon pool and gives the same bits
//! whatever its size.

pub mod cluster;
pub mod components;
pub mod dicom;
mod error;
pub mod features;
pub mod filters;
mod job;
pub mod kinetics;
pub mod lma;
pub mod nnls;
pub mod organs;
pub mod pictures;
pub mod pvc;
pub mod regions;
mod runs;
pub mod simd;
pub mod spots;

pub use error::{Error, Result};
pub use job::Job;
