//! A Gaussian that stays inside the body: beyond the surface it repeats the outermost cell.

use std::ops::Range;

use fearless_simd::f32x16;
use rayon::prelude::*;

use super::tiles::{LANES, Step, Tile, Tiling};
use crate::simd::*;

/// It works on one slice at a time, which stays in the cache.
pub struct Blur<'a> {
    tiling: &'a Tiling,
    /// For each axis, the weights from the centre outwards.
    taps: [Vec<f32>; 3],
    /// For each axis, the steps from each tile to its taps beside the centre.
    walks: [Vec<[Step; 2]>; 3],
}

impl<'a> Blur<'a> {
    pub fn new(tiling: &'a Tiling, sigma: [f32; 3]) -> Self {
        let taps: [Vec<f32>; 3] = sigma.map(|sigma| {
            let reach = (2.0 * sigma + 0.9) as usize;
            let heights = (0..=reach).map(|at| (-0.5 * (at as f32 / sigma).powi(2)).exp());
            let total = 2.0 * heights.clone().sum::<f32>() - 1.0;
            heights.map(|height| height / total).collect()
        });
        let walks = [0, 1, 2].map(|axis| {
            let reach = taps[axis].len() - 1;
            let mut walks = vec![tiling.steps[0][axis]; (tiling.steps.len() - 2) * reach];
            walks.par_chunks_mut(reach).enumerate().for_each(|(before, walk)| {
                walk.iter_mut()
                    .zip(tiling.walk(before + 1, axis))
                    .for_each(|(out, steps)| *out = steps);
            });
            walks
        });
        Self { tiling, taps, walks }
    }

    /// In cells along an axis.
    #[inline(always)]
    pub fn reach(&self, axis: usize) -> usize {
        self.taps[axis].len() - 1
    }

    pub fn apply<const P: usize>(&self, image: &[Tile<P>]) -> Vec<Tile<P>> {
        let mut blurred = self.tiling.image();
        self.tiling.for_each_slice(&mut blurred, |_, tiles, out, partly| {
            vectorized!(simd => {
                self.begin(simd, image, tiles.clone(), partly);
                for (tile, out) in tiles.zip(out) {
                    let sums = self.finish(simd, partly, tile);
                    for (phase, sum) in sums.into_iter().enumerate() {
                        out.set(phase, sum);
                    }
                }
            })
        });
        blurred
    }

    /// Blur the slice that has these `tiles` along z and y.
    #[inline(always)]
    pub fn begin<S: Simd, const P: usize>(
        &self,
        simd: S,
        image: &[Tile<P>],
        tiles: Range<usize>,
        partly: &mut Partly<P>,
    ) {
        let Partly { once, twice, first, stride } = partly;
        (*first, *stride) = (LANES * (tiles.start - 1), LANES * (tiles.len() + 2));
        once.resize(once.len().max(tiles.len()), Tile::ZERO);
        twice.resize(twice.len().max(P * *stride), 0.0);
        for (tile, out) in tiles.clone().zip(&mut *once) {
            let sums: [_; P] = self.along(
                simd,
                0,
                tile,
                #[inline(always)]
                |place, phase| image[place / LANES].get(simd, phase),
            );
            for (phase, sum) in sums.into_iter().enumerate() {
                out.set(phase, sum);
            }
        }
        for tile in tiles.clone() {
            let sums: [_; P] = self.along(
                simd,
                1,
                tile,
                #[inline(always)]
                |place, phase| once[place / LANES - tiles.start].get(simd, phase),
            );
            for (phase, sum) in sums.into_iter().enumerate() {
                sum.store_slice(&mut twice[phase * *stride + LANES * tile - *first..][..LANES]);
            }
        }
    }

    /// The blurred phases of a tile in the slice that was begun.
    #[inline(always)]
    pub fn finish<S: Simd, const P: usize>(
        &self,
        simd: S,
        partly: &Partly<P>,
        tile: usize,
    ) -> [f32x16<S>; P] {
        let Partly { twice, first, stride, .. } = partly;
        self.along(
            simd,
            2,
            tile,
            #[inline(always)]
            |place, phase| {
                let at = phase * stride + place - first;
                f32x16::from_slice(simd, &twice[at..at + LANES])
            },
        )
    }

    /// `load(place, phase)` gives the 16 values from that place on.
    #[inline(always)]
    fn along<S: Simd, const P: usize>(
        &self,
        simd: S,
        axis: usize,
        tile: usize,
        load: impl Fn(usize, usize) -> f32x16<S>,
    ) -> [f32x16<S>; P] {
        let (centre, sides) = (self.taps[axis][0], &self.taps[axis][1..]);
        let walk = &self.walks[axis][(tile - 1) * sides.len()..];
        let [mut sums, mut before, mut after] = [[f32x16::splat(simd, 0.0); P]; 3];
        for phase in 0..P {
            let own = load(LANES * tile, phase);
            (sums[phase], before[phase], after[phase]) = (own * centre, own, own);
        }
        for (&tap, [back, forward]) in sides.iter().zip(walk) {
            for phase in 0..P {
                before[phase] = back.arrives(simd).select(load(back.place(), phase), before[phase]);
                after[phase] =
                    forward.arrives(simd).select(load(forward.place(), phase), after[phase]);
                sums[phase] = (before[phase] + after[phase]).mul_add(tap, sums[phase]);
            }
        }
        sums
    }
}

/// A slice that is blurred in part.
#[derive(Default)]
pub struct Partly<const P: usize> {
    /// Along z.
    once: Vec<Tile<P>>,
    /// Along y too. It holds one phase after the other, so that a vector may start between two tiles.
    twice: Vec<f32>,
    /// The place at which each phase of `twice` begins, and its length.
    first: usize,
    stride: usize,
}

#[cfg(test)]
mod tests {
    use ndarray::Array3;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// One axis of the blur, cell by cell.
    fn plain(image: &Array3<f32>, body: &Array3<bool>, axis: usize, taps: &[f32]) -> Array3<f32> {
        Array3::from_shape_fn(image.dim(), |cell| {
            let mut sum = taps[0] * image[cell];
            for sign in [-1, 1] {
                let mut at: [usize; 3] = cell.into();
                for tap in &taps[1..] {
                    let mut next = at;
                    next[axis] = at[axis].wrapping_add_signed(sign);
                    at = if body.get(next) == Some(&true) { next } else { at };
                    sum += tap * image[at];
                }
            }
            sum
        })
    }

    #[test]
    fn tiles_give_the_plain_blur_in_any_body() {
        let mut random = rand_pcg::Pcg64::seed_from_u64(0);
        for (shape, share) in
            [((5, 6, 50), 0.9), ((4, 1, 32), 1.0), ((7, 5, 35), 0.3), ((1, 3, 70), 0.97)]
        {
            let body = Array3::from_shape_fn(shape, |_| random.random_bool(share));
            let mut expected = Array3::from_shape_fn(shape, |_| random.random::<f32>());
            let inside = |image: &Array3<f32>| -> Vec<f32> {
                image.iter().zip(&body).filter(|pair| *pair.1).map(|pair| *pair.0).collect()
            };
            let tiling = Tiling::new(body.view());
            let mut image = tiling.image::<1>();
            for (&place, value) in tiling.places.iter().zip(inside(&expected)) {
                image[place as usize / LANES].0[0][place as usize % LANES] = value;
            }
            let blur = Blur::new(&tiling, [0.6, 1.4, 9.0]);
            for (axis, taps) in blur.taps.iter().enumerate() {
                expected = plain(&expected, &body, axis, taps);
            }
            let found: Vec<_> = tiling.cells(&blur.apply(&image)).collect();
            assert_eq!(found.len(), inside(&expected).len());
            assert!(found.iter().zip(inside(&expected)).all(|([a], b)| (a - b).abs() < 1e-5));
        }
    }
}
