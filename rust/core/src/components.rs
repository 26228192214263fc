//! Connected components of a label image, by union-find over the runs of each row.

use rayon::prelude::*;

use crate::runs::runs_of;
use crate::{Job, Result, ensure};

/// Voxels `start..end` of a row, which all hold `label`.
#[derive(Clone, Copy)]
struct Run {
    start: u32,
    end: u32,
    label: u32,
}

/// The runs of one slice; those of row `y` are `runs[rows[y]..rows[y + 1]]`.
struct Slice {
    runs: Vec<Run>,
    rows: Vec<usize>,
}

impl Slice {
    fn new<T: Label>(voxels: &[T], width: usize) -> Self {
        let (mut runs, mut rows) = (Vec::new(), vec![0]);
        for row in voxels.chunks(width) {
            for (span, label) in runs_of(row) {
                let (start, end, label) = (span.start as u32, span.end as u32, label.into());
                runs.extend((label != 0).then_some(Run { start, end, label }));
            }
            rows.push(runs.len());
        }
        Self { runs, rows }
    }

    /// The index in this slice of the row's first run, and its runs.
    fn row(&self, y: usize) -> (usize, &[Run]) {
        (self.rows[y], &self.runs[self.rows[y]..self.rows[y + 1]])
    }
}

/// A mask's or a label image's value.
pub trait Label: Copy + PartialEq + Into<u32> + Sync {}
impl Label for bool {}
impl Label for u32 {}

/// The connected pieces of every region, numbered from 1 in order of their first voxel.
pub struct Pieces {
    height: usize,
    width: usize,
    slices: Vec<Slice>,
    /// For each slice, the number of runs before it.
    first: Vec<usize>,
    /// Each run's piece.
    numbers: Vec<u32>,
}

impl Pieces {
    /// Voxels are connected if they hold the same label other than 0 and share a face
    /// (`connectivity` 6), at least an edge (18) or at least a corner (26).
    pub fn find<T: Label>(
        image: &[T],
        [_, height, width]: [usize; 3],
        connectivity: u8,
        job: &Job,
    ) -> Result<Self> {
        // The earlier rows that a row can touch, as (dz, dy, how far it reaches along x).
        let earlier: &[(usize, isize, u32)] = match connectivity {
            6 => &[(0, -1, 0), (1, 0, 0)],
            18 => &[(0, -1, 1), (1, 0, 1), (1, -1, 0), (1, 1, 0)],
            26 => &[(0, -1, 1), (1, 0, 1), (1, -1, 1), (1, 1, 1)],
            _ => &[],
        };
        ensure!(!earlier.is_empty(), "Connectivity is 6, 18 or 26, not {connectivity}.");
        ensure!(image.len() < u32::MAX as usize, "{} voxels are too many. Crop them.", image.len());
        let area = (height * width).max(1);
        let slices: Vec<_> = image.par_chunks(area).map(|slice| Slice::new(slice, width)).collect();
        let mut first = vec![0];
        slices.iter().for_each(|slice| first.push(first[first.len() - 1] + slice.runs.len()));

        let mut parents: Vec<u32> = (0..first[slices.len()] as u32).collect();
        job.begin(slices.len());
        for (z, slice) in slices.iter().enumerate() {
            for y in 0..height {
                let (a, runs) = slice.row(y);
                for &(dz, dy, reach) in earlier {
                    let other_y = y.checked_add_signed(dy).filter(|&y| y < height);
                    if let (Some(other_z), Some(other_y)) = (z.checked_sub(dz), other_y) {
                        let (b, others) = slices[other_z].row(other_y);
                        for_each_touching(runs, others, reach, |i, j| {
                            join(&mut parents, first[z] + a + i, first[other_z] + b + j);
                        });
                    }
                }
            }
            job.step()?;
        }
        Ok(Self { height, width, slices, first, numbers: number_sets(parents) })
    }

    /// Write each voxel's piece to `image`. The voxels that are in no piece are left as they are.
    pub fn paint(&self, image: &mut [u32]) {
        let planes = image.par_chunks_mut((self.height * self.width).max(1));
        planes.zip(&self.slices).zip(&self.first).for_each(|((out, slice), first)| {
            for (y, row) in out.chunks_mut(self.width).enumerate() {
                let (index, runs) = slice.row(y);
                for (run, &number) in runs.iter().zip(&self.numbers[first + index..]) {
                    row[run.start as usize..run.end as usize].fill(number);
                }
            }
        });
    }

    /// The first voxel of each piece.
    pub fn first_voxels(&self) -> impl Iterator<Item = usize> {
        let rows = self.slices.iter().flat_map(|slice| (0..self.height).map(|y| slice.row(y).1));
        let starts = rows.enumerate().flat_map(move |(row, runs)| {
            runs.iter().map(move |run| row * self.width + run.start as usize)
        });
        let mut seen = 0;
        let is_new = move |&(_, &piece): &(usize, &u32)| {
            let before = seen;
            seen = piece.max(seen);
            piece > before
        };
        starts.zip(&self.numbers).filter(is_new).map(|(voxel, _)| voxel)
    }
}

fn for_each_touching(runs: &[Run], others: &[Run], reach: u32, mut f: impl FnMut(usize, usize)) {
    let mut passed = 0;
    for (i, run) in runs.iter().enumerate() {
        passed += others[passed..].iter().take_while(|o| o.end + reach <= run.start).count();
        let near = others[passed..].iter().take_while(|other| other.start < run.end + reach);
        for (j, other) in near.enumerate() {
            if other.label == run.label {
                f(i, passed + j);
            }
        }
    }
}

/// Unite two sets. A parent always comes before its child, so a set's root is its first run.
pub(crate) fn join(parents: &mut [u32], a: usize, b: usize) {
    let [a, b] = [a, b].map(|mut run| {
        while parents[run] as usize != run {
            parents[run] = parents[parents[run] as usize];
            run = parents[run] as usize;
        }
        run
    });
    parents[a.max(b)] = a.min(b) as u32;
}

/// Replace each run's parent by the number of its set.
pub(crate) fn number_sets(mut parents: Vec<u32>) -> Vec<u32> {
    let mut count = 0;
    for run in 0..parents.len() {
        let parent = parents[run] as usize;
        count += u32::from(parent == run);
        parents[run] = if parent == run { count } else { parents[parent] };
    }
    parents
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn corners_connect_only_when_asked() {
        let image = [5u32, 0, 5, 2, 5, 0];
        for (connectivity, expected) in [(6, [1, 0, 2, 3, 4, 0]), (26, [1, 0, 1, 2, 1, 0])] {
            let mut pieces = [0; 6];
            let found = Pieces::find(&image, [1, 2, 3], connectivity, &Job::default()).unwrap();
            found.paint(&mut pieces);
            assert_eq!(pieces, expected);
        }
    }
}
