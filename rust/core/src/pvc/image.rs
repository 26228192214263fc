//! The two voxel-wise halves of a corrected image, `frame × model / blurred model`.

use rayon::prelude::*;

use crate::features::finite_or_zero;
use crate::simd::vectorized;
use crate::{Result, ensure};

const CHUNK: usize = 1 << 14;
const NO_LEVEL: f32 = -1.0;

/// The model of a frame: each domain at its level, and the measured value where there is no domain.
///
/// Levels are taken to be at least zero, which keeps the ratio in [`sharpen`] bounded.
pub fn paint(domains: &[u32], levels: &[f32], frame: &[f32], model: &mut [f32]) -> Result<()> {
    ensure!(
        domains.len() == frame.len() && model.len() == frame.len(),
        "The domains, the frame and the model differ in size."
    );
    let usable = |level: f32| finite_or_zero(level).max(0.0);
    let table =
        [vec![NO_LEVEL], levels.iter().copied().map(usable).collect(), vec![NO_LEVEL]].concat();
    let chunks = (model.par_chunks_mut(CHUNK), domains.par_chunks(CHUNK), frame.par_chunks(CHUNK));
    chunks.into_par_iter().for_each(|(model, domains, frame)| {
        vectorized!(_ => {
            // Two loops without a branch, since the domains change every few voxels.
            for (out, &domain) in model.iter_mut().zip(domains) {
                *out = table[(domain as usize).min(levels.len() + 1)];
            }
            for (out, &measured) in model.iter_mut().zip(frame) {
                *out = if *out == NO_LEVEL { usable(measured) } else { *out };
            }
        });
    });
    Ok(())
}

/// Turn the `blurred` model into the corrected frame.
///
/// The frame stays as measured outside the domains, and where the model has no activity within reach.
pub fn sharpen(domains: &[u32], frame: &[f32], model: &[f32], blurred: &mut [f32]) -> Result<()> {
    ensure!(
        [domains.len(), model.len(), blurred.len()] == [frame.len(); 3],
        "The domains, the frame and the model differ in size."
    );
    let inputs = (domains.par_chunks(CHUNK), frame.par_chunks(CHUNK), model.par_chunks(CHUNK));
    blurred.par_chunks_mut(CHUNK).zip(inputs).for_each(|(out, (domains, frame, model))| {
        vectorized!(_ => {
            for (((out, &domain), &measured), &model) in out.iter_mut().zip(domains).zip(frame).zip(model) {
                let modelled = domain != 0 && *out >= f32::MIN_POSITIVE;
                *out = measured * if modelled { model / *out } else { 1.0 };
            }
        });
    });
    Ok(())
}
