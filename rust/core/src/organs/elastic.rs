//! The linear elasticity of a displacement on a lattice, and the Gauss-Newton system that it joins.

use super::atlas::Lattice;
use crate::simd::*;

const ITERATIONS: usize = 20;

/// The weight of a node's own step, which keeps the system definite where there are no data.
const DAMPING: f32 = 2e-5;

/// Where the six distinct entries of a symmetric 3 x 3 matrix are kept.
const SYMMETRIC: [[usize; 3]; 3] = [[0, 3, 4], [3, 1, 5], [4, 5, 2]];

/// The nodes that one vector holds at most.
const WIDEST: usize = 16;

/// Fields are stored component after component, each between margins of zeros.
pub struct Elastic {
    strides: [usize; 3],
    margin: usize,
    /// The length of a component with its margins.
    pub len: usize,
    /// For each axis, the stiffness between each node and the next: 0 at the lattice's far side.
    springs: [Vec<f32>; 3],
}

impl Elastic {
    pub fn new(lattice: Lattice, stiffness: f32) -> Self {
        let strides = lattice.strides();
        let margin = strides[0].next_multiple_of(WIDEST);
        let len = lattice.nodes().next_multiple_of(WIDEST) + 2 * margin;
        let springs = [0, 1, 2].map(|axis| {
            let mut springs = vec![0.0; len];
            for node in 0..lattice.nodes() {
                if node / strides[axis] % lattice.shape[axis] + 1 < lattice.shape[axis] {
                    springs[margin + node] = stiffness / lattice.spacing.powi(2);
                }
            }
            springs
        });
        Self { strides, margin, len, springs }
    }

    /// Where a component of a node is kept in a field.
    pub fn index(&self, component: usize, node: usize) -> usize {
        component * self.len + self.margin + node
    }

    /// The step `s` with `(hessian + K) s = pull - K displacement`, by conjugate gradients.
    #[inline(always)]
    pub fn solve<S: Simd>(
        &self,
        simd: S,
        hessian: &[f32],
        pull: &[f32],
        displacement: &[f32],
    ) -> Vec<f32> {
        let [mut step, mut image] = [0; 2].map(|_| vec![0.0; 3 * self.len]);
        let mut pressure = vec![0.0; self.len];
        self.force(simd, displacement, &mut pressure, &mut image);
        let mut residual: Vec<f32> = pull.iter().zip(&image).map(|(a, b)| a - b).collect();
        let mut direction = residual.clone();
        let mut norm = dot(simd, &residual, &residual);
        for _ in 0..ITERATIONS {
            self.force(simd, &direction, &mut pressure, &mut image);
            for (row, image) in image.chunks_exact_mut(self.len).enumerate() {
                for at in (0..self.len).step_by(S::f32s::LEN) {
                    let own = load(simd, &direction, row * self.len + at);
                    let mut sum = own.mul_add(DAMPING, load(simd, image, at));
                    for (column, entry) in SYMMETRIC[row].into_iter().enumerate() {
                        let value = load(simd, &direction, column * self.len + at);
                        sum = load(simd, hessian, entry * self.len + at).mul_add(value, sum);
                    }
                    store::<S>(sum, image, at);
                }
            }
            let curvature = dot(simd, &direction, &image);
            if curvature < f32::MIN_POSITIVE {
                break;
            }
            let length = norm / curvature;
            step.iter_mut().zip(&direction).for_each(|(s, d)| *s += length * d);
            residual.iter_mut().zip(&image).for_each(|(r, i)| *r -= length * i);
            let before = std::mem::replace(&mut norm, dot(simd, &residual, &residual));
            direction.iter_mut().zip(&residual).for_each(|(d, r)| *d = r + norm / before * *d);
        }
        step
    }

    /// `K field`: the gradient of the energy `stiffness * (|grad u|² + (div u)²) / 2`.
    #[inline(always)]
    fn force<S: Simd>(&self, simd: S, field: &[f32], pressure: &mut [f32], out: &mut [f32]) {
        let nodes = (self.margin..self.len - self.margin).step_by(S::f32s::LEN);
        let zero = S::f32s::splat(simd, 0.0);
        for at in nodes.clone() {
            let mut divergence = zero;
            for (axis, along) in field.chunks_exact(self.len).enumerate() {
                let stretch = load(simd, along, at + self.strides[axis]) - load(simd, along, at);
                divergence +=
                    load(simd, &self.springs[axis], at).simd_gt(zero).select(stretch, zero);
            }
            store::<S>(divergence, pressure, at);
        }
        let components = field.chunks_exact(self.len).zip(out.chunks_exact_mut(self.len));
        for (component, (field, out)) in components.enumerate() {
            for at in nodes.clone() {
                let (here, mut force) = (load(simd, field, at), zero);
                for (axis, &stride) in self.strides.iter().enumerate() {
                    let mut ahead = load(simd, field, at + stride) - here;
                    let mut behind = here - load(simd, field, at - stride);
                    if axis == component {
                        ahead += load(simd, pressure, at);
                        behind += load(simd, pressure, at - stride);
                    }
                    force += load(simd, &self.springs[axis], at - stride) * behind;
                    force -= load(simd, &self.springs[axis], at) * ahead;
                }
                store::<S>(force, out, at);
            }
        }
    }
}

/// Summed in 16 lanes whatever the instruction set, so that the rounding is the same.
#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    use fearless_simd::f32x16;
    let mut sum = f32x16::splat(simd, 0.0);
    for (a, b) in a.chunks_exact(WIDEST).zip(b.chunks_exact(WIDEST)) {
        sum = f32x16::from_slice(simd, a).mul_add(f32x16::from_slice(simd, b), sum);
    }
    sum.reduce_sum()
}
