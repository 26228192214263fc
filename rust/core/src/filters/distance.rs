//! The exact Euclidean distance transform, after Felzenszwalb and Huttenlocher 2012.

use ndarray::{ArrayView3, ArrayViewMut1, ArrayViewMut3, Axis, Zip};
use rayon::prelude::*;

use crate::{Job, Result, ensure};

/// Each voxel's distance from the nearest one outside the `mask`; infinite if there is none.
pub fn depths(
    mask: ArrayView3<bool>,
    spacing: [f64; 3],
    mut out: ArrayViewMut3<f64>,
    job: &Job,
) -> Result<()> {
    ensure!(mask.dim() == out.dim(), "The output is not of the mask's shape.");
    ensure!(spacing.iter().all(|&step| step > 0.0), "The voxels' sizes must be positive.");
    Zip::from(&mut out)
        .and(mask)
        .for_each(|out, &inside| *out = if inside { f64::INFINITY } else { 0.0 });
    for axis in [2, 1, 0] {
        // Any other axis serves to divide the work.
        let (across, along) = if axis == 0 { (1, 0) } else { (0, axis - 1) };
        let planes = out.axis_iter_mut(Axis(across)).into_par_iter();
        planes.for_each_init(Vec::new, |envelope, mut plane| {
            for line in plane.lanes_mut(Axis(along)) {
                along_line(line, spacing[axis], envelope);
            }
        });
        job.check()?;
    }
    out.mapv_inplace(f64::sqrt);
    Ok(())
}

/// The squared distances from one voxel of a line.
struct Parabola {
    centre: f64,
    height: f64,
    /// From here on it is lower than those before it.
    start: f64,
}

/// Replace each squared distance by the least of those of the line's voxels plus the squared way there.
fn along_line(mut line: ArrayViewMut1<f64>, step: f64, envelope: &mut Vec<Parabola>) {
    // Of the zeros at either end, only the innermost can be nearest to anything.
    let Some(first) = line.iter().position(|&square| square > 0.0) else { return };
    let last = line.iter().rposition(|&square| square > 0.0).unwrap_or(first);
    envelope.clear();
    for at in first.saturating_sub(1)..(last + 2).min(line.len()) {
        let (centre, height, mut start) = (at as f64 * step, line[at], f64::NEG_INFINITY);
        if height.is_infinite() {
            continue;
        }
        while let Some(before) = envelope.last() {
            let gap = centre - before.centre;
            start = 0.5 * ((height - before.height) / gap + centre + before.centre);
            if start > before.start {
                break;
            }
            envelope.pop();
        }
        envelope.push(Parabola { centre, height, start });
    }
    for at in (first..=last).rev() {
        let place = at as f64 * step;
        while envelope.pop_if(|lowest| lowest.start > place).is_some() {}
        if let Some(lowest) = envelope.last() {
            line[at] = lowest.height + (place - lowest.centre).powi(2);
        }
    }
}
