//! Finding and naming the organs: fitting a deformable anatomical prior to quantised curves.
//!
//! Each voxel is a point with a code, the number of its nearest typical curve. Whatever depends on
//! the tissue class is one vector with a lane for each class.

mod atlas;
mod border;
mod elastic;
mod placement;
mod resample;
mod warp;

pub use atlas::Atlas;
pub use border::Border;
pub use placement::{Landmarks, PARAMETERS, Placement, Search};
pub use resample::{Axis, BodyCurves, resample};
pub use warp::{Fit, Warp};

/// The number of tissue classes.
pub const CLASSES: usize = 16;

/// One value for each tissue class.
pub type PerClass = [f32; CLASSES];

/// A position or a displacement in millimetres.
pub type Point = [f32; 3];
