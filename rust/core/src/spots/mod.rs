//! Hot spots and their borders: the image's peaks, the growth of a region from one, and its hollows.

mod basins;
mod enclosure;
mod flood;

pub use basins::{Basin, basins};
pub use enclosure::enclosure;
pub use flood::{Flood, Outline};

/// The voxels that share a face with `voxel`, two for each axis. None stands for one beyond the volume.
#[inline(always)]
fn faces(voxel: usize, [depth, height, width]: [usize; 3]) -> [Option<usize>; 6] {
    let area = height * width;
    let (z, y, x) = (voxel / area, voxel % area / width, voxel % width);
    [
        (z > 0).then(|| voxel - area),
        (z + 1 < depth).then(|| voxel + area),
        (y > 0).then(|| voxel - width),
        (y + 1 < height).then(|| voxel + width),
        (x > 0).then(|| voxel - 1),
        (x + 1 < width).then(|| voxel + 1),
    ]
}
