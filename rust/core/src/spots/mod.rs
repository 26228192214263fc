//! Hot spots and their borders: the image's peaks, the growth of a region from one, and its hollows.

mod basins;
mod enclosure;
mod flood;

pub use basins::{Basin, basins};
pub use enclosure::enclosure;
pub use flood::{Flood, Outline};

/// The voxels that share a face with `voxel`, each with its axis. None stands for one beyond the volume.
#[inline(always)]
fn faces(voxel: usize, [depth, height, width]: [usize; 3]) -> [(usize, Option<usize>); 6] {
    let area = height * width;
    let (z, y, x) = (voxel / area, voxel % area / width, voxel % width);
    [
        (0, (z > 0).then(|| voxel - area)),
        (0, (z + 1 < depth).then(|| voxel + area)),
        (1, (y > 0).then(|| voxel - width)),
        (1, (y + 1 < height).then(|| voxel + width)),
        (2, (x > 0).then(|| voxel - 1)),
        (2, (x + 1 < width).then(|| voxel + 1)),
    ]
}
