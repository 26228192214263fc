//! The anatomical prior on a grid: each class's probability at each place.

use fearless_simd::f32x16;
use ndarray::{ArrayView4, Axis};
use rayon::prelude::*;

use super::{CLASSES, PerClass, Point};
use crate::filters::{Edge, gaussian};
use crate::simd::{Simd, SimdBase, SimdFloat, vectorized};
use crate::{Job, Result, ensure};

/// The nodes of one task, which fit in the fastest cache.
const CHUNK: usize = 256;

/// A regular grid with its first node at the origin. Places beyond it count as on its edge.
#[derive(Clone, Copy)]
pub struct Lattice {
    pub shape: [usize; 3],
    pub spacing: f32,
}

/// The cell of a lattice around a place: its first node, and how far into the cell the place lies.
pub struct Cell {
    first: usize,
    strides: [usize; 3],
    fraction: Point,
}

impl Lattice {
    pub fn nodes(&self) -> usize {
        self.shape.iter().product()
    }

    #[inline(always)]
    pub fn strides(&self) -> [usize; 3] {
        [self.shape[1] * self.shape[2], self.shape[2], 1]
    }

    #[inline(always)]
    pub fn cell(&self, place: Point) -> Cell {
        let mut cell = Cell { first: 0, strides: self.strides(), fraction: [0.0; 3] };
        for (axis, mm) in place.into_iter().enumerate() {
            let at = (mm / self.spacing).max(0.0).min(self.shape[axis] as f32 - 1.001);
            let node = at as u32;
            cell.first += node as usize * cell.strides[axis];
            cell.fraction[axis] = at - node as f32;
        }
        cell
    }

    #[inline(always)]
    fn nearest(&self, place: Point) -> usize {
        let (strides, scale) = (self.strides(), 1.0 / self.spacing);
        let node = |a: usize| ((place[a] * scale + 0.5) as u32 as usize).min(self.shape[a] - 1);
        node(0) * strides[0] + node(1) * strides[1] + node(2)
    }
}

impl Cell {
    /// The node at a corner, whose three bits say which end of each axis it is at.
    #[inline(always)]
    pub fn node(&self, corner: usize) -> usize {
        let [a, b, _] = self.strides;
        self.first + (corner >> 2) * a + (corner >> 1 & 1) * b + (corner & 1)
    }

    /// A corner's weight in trilinear interpolation.
    #[inline(always)]
    pub fn weight(&self, corner: usize) -> f32 {
        let [a, b, c] = self.fraction;
        [1.0 - a, a][corner >> 2] * [1.0 - b, b][corner >> 1 & 1] * [1.0 - c, c][corner & 1]
    }
}

/// A node's probabilities, in one cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Node(PerClass);

pub struct Atlas {
    pub lattice: Lattice,
    nodes: Vec<Node>,
}

impl Atlas {
    /// Blur each class of `shares` by its `blur` in millimetres, add its `floor`, and normalise.
    ///
    /// Each class also gets its `leak` of the first class, the air, since limbs may be anywhere.
    pub fn new(
        shares: ArrayView4<f32>,
        spacing: f32,
        [blur, floor, leak]: [PerClass; 3],
        job: &Job,
    ) -> Result<Self> {
        let (classes, nx, ny, nz) = shares.dim();
        ensure!(classes == CLASSES, "An atlas has {CLASSES} classes, not {classes}.");
        ensure!(nx.min(ny).min(nz) > 1 && spacing > 0.0, "An atlas needs a proper grid.");
        let blurred = (0..CLASSES).into_par_iter().map(|class| {
            let sigma = [f64::from(blur[class] / spacing); 3];
            let smooth = gaussian(shares.index_axis(Axis(0), class), sigma, Edge::Nearest, job)?;
            Ok(smooth.into_raw_vec_and_offset().0)
        });
        let blurred = blurred.collect::<Result<Vec<_>>>()?;
        let mut nodes = vec![Node([0.0; CLASSES]); nx * ny * nz];
        nodes.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, nodes)| {
            for (class, shares) in blurred.iter().enumerate() {
                let pairs = nodes.iter_mut().zip(&shares[chunk * CHUNK..]);
                pairs.for_each(|(node, &share)| node.0[class] = share);
            }
            vectorized!(simd => for node in nodes {
                let floored = f32x16::load_array(simd, node.0) + f32x16::load_array(simd, floor);
                let sum = f32x16::load_array(simd, leak).mul_add(node.0[0], floored);
                node.0 = (sum / sum.reduce_sum()).to_array();
            });
        });
        Ok(Self { lattice: Lattice { shape: [nx, ny, nz], spacing }, nodes })
    }

    #[inline(always)]
    pub(super) fn nearest(&self, place: Point) -> &PerClass {
        &self.nodes[self.lattice.nearest(place)].0
    }

    /// The interpolated probabilities, and their slopes per millimetre along each axis.
    #[inline(always)]
    pub(super) fn sample<S: Simd>(&self, simd: S, place: Point) -> (f32x16<S>, [f32x16<S>; 3]) {
        let cell = self.lattice.cell(place);
        let [x, y, z] = cell.fraction;
        let zero = f32x16::splat(simd, 0.0);
        let (mut edges, mut rises) = ([zero; 4], [zero; 4]);
        for edge in 0..4 {
            let low = f32x16::load_array_ref(simd, &self.nodes[cell.node(2 * edge)].0);
            let high = f32x16::load_array_ref(simd, &self.nodes[cell.node(2 * edge + 1)].0);
            rises[edge] = high - low;
            edges[edge] = rises[edge].mul_add(z, low);
        }
        let (near, far) = (mix(edges[0], edges[1], y), mix(edges[2], edges[3], y));
        let along_y = mix(edges[1] - edges[0], edges[3] - edges[2], x);
        let along_z = mix(mix(rises[0], rises[1], y), mix(rises[2], rises[3], y), x);
        let scale = 1.0 / self.lattice.spacing;
        (mix(near, far, x), [(far - near) * scale, along_y * scale, along_z * scale])
    }
}

#[inline(always)]
fn mix<S: Simd>(from: f32x16<S>, to: f32x16<S>, fraction: f32) -> f32x16<S> {
    (to - from).mul_add(fraction, from)
}
