//! The fitted constants. Their values and meanings are in python/petseg/lma/parameters.py.

use std::collections::HashMap;

use crate::{Result, ensure};

/// Numbers by their names.
pub type Named = HashMap<String, f32>;

macro_rules! parameters {
    ($(#[$doc:meta])* $set:ident { $($name:ident),* $(,)? }) => {
        $(#[$doc])*
        pub struct $set {
            $(pub(super) $name: f32),*
        }

        impl $set {
            pub fn new(values: &Named) -> Result<Self> {
                let get = |name: &str| {
                    let value = values.get(name).copied().unwrap_or(f32::NAN);
                    ensure!(value.is_finite(), "The parameter {name} needs a finite value.");
                    Ok(value)
                };
                Ok(Self { $($name: get(stringify!($name))?),* })
            }
        }
    };
}

parameters!(
    /// Of the noise model, the local means and the borders' refinement.
    Voxelwise {
        floor, noise_reach, noise_median, noise_power,
        iterations, step, momentum, pull, release,
        refinements, company,
    }
);

parameters!(
    /// What it costs to merge a region into a larger neighbour.
    Cost {
        distance, steepness, contact,
        small_volume, small_surface, large_volume, large_surface, activity,
        peak, twin_peaks, speck, speck_volume, bulk, bulk_share,
        least_distance, least_steepness, unevenness, doubt, clear_fall, noisy_fall, local_noise,
    }
);
