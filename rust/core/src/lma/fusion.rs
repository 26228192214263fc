//! Hierarchical fusion: merge neighbouring regions, the cheapest first.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use super::cost::{Pricing, Traits};
use super::curve::Typical;
use super::graph::{GONE, Graph};
use super::lattice::Partition;
use super::parameters::Cost;
use crate::simd::*;
use crate::{Job, Result};

/// The borders that one task prices.
const CHUNK: usize = 1 << 11;

/// Regions part of the way up their tree.
pub struct Fusion {
    pub graph: Graph,
    /// For each region, the one that it began as.
    founders: Vec<u32>,
    /// Only regions with the same home merge, and those whose home is 0 never do.
    homes: Vec<u32>,
    /// The volume of all regions together.
    body: f32,
    /// The founders of each region that grew and of the one that it took in, in order.
    pub merges: Vec<[u32; 2]>,
}

impl Fusion {
    /// A fusion in which all neighbours may merge.
    pub fn new(graph: Graph) -> Self {
        let count = graph.regions.len();
        let body = graph.regions.iter().map(|region| f64::from(region.volume)).sum::<f64>() as f32;
        let (founders, homes) = ((0..count as u32).collect(), vec![1; count]);
        Self { graph, founders, homes, body, merges: Vec::new() }
    }

    /// Regions that have been through `merges` already. Those that no further merge concerns are dropped.
    pub fn resumed(graph: Graph, merges: &[[u32; 2]], homes: &[u32]) -> Self {
        let mut fusion = Self { homes: homes.to_vec(), ..Self::new(graph) };
        fusion.join(merges);
        let Self { graph, homes, .. } = &mut fusion;
        graph.retain_borders(|pair| pair.iter().any(|&region| homes[region as usize] != 0));
        let mut keepers = vec![GONE; homes.len()];
        graph.pairs.as_flattened().iter().for_each(|&region| keepers[region as usize] = region);
        fusion.contract(&keepers);
        fusion
    }

    /// The region that each of the first ones is now a part of.
    pub fn partition(&self) -> Partition {
        let mut of = vec![0; self.founders.len() + self.merges.len()];
        self.founders.iter().zip(0..).for_each(|(&founder, region)| of[founder as usize] = region);
        for &[into, from] in self.merges.iter().rev() {
            of[from as usize] = of[into as usize];
        }
        Partition { of, count: self.founders.len() }
    }

    /// Merge until `count` regions are left, or no two neighbours have the same home.
    ///
    /// A merge changes the costs all around it, up or down, so a queue would go stale. Instead each
    /// round prices every border anew and makes the cheapest merges that do not disturb each other:
    /// many while there are many regions, and one at a time in the end.
    pub fn run(&mut self, count: usize, cost: &Cost, typical: &Typical, job: &Job) -> Result<()> {
        let (pricing, mut traits) = (Pricing { cost, typical, body: self.body }, Vec::new());
        while self.founders.len() > count {
            pricing.measure(&self.graph, &mut traits);
            let best = self.best_merges(&pricing, &traits);
            let offered = best.iter().zip(0..).filter(|(best, _)| **best != Offer::NONE);
            let mut offers: Vec<_> = offered.map(|(best, from)| best.about(from)).collect();
            if offers.is_empty() {
                break;
            }
            let share = (0.1 * (offers.len() as f32 / 1000.0).powf(0.4)).min(0.7);
            let taken =
                ((offers.len() as f32 * share) as usize).clamp(1, self.founders.len() - count);
            offers.select_nth_unstable(taken - 1);
            offers[..taken].sort_unstable();
            let link = |offer: &Offer| [best[offer.region() as usize].region(), offer.region()];
            self.accept(offers[..taken].iter().map(link));
            job.check()?;
        }
        Ok(())
    }

    /// For each region, the cheapest of the larger ones that it may merge into.
    fn best_merges(&self, pricing: &Pricing, traits: &[Traits]) -> Vec<Offer> {
        let best: Vec<_> = traits.iter().map(|_| AtomicU64::new(Offer::NONE.0)).collect();
        let chunks = self.graph.pairs.par_chunks(CHUNK).zip(self.graph.borders.par_chunks(CHUNK));
        chunks.for_each(|(pairs, borders)| {
            let mut offers = Vec::with_capacity(CHUNK);
            vectorized!(simd => for (pair, border) in pairs.iter().zip(borders) {
                let [a, b] = pair.map(|region| region as usize);
                if self.homes[a] == self.homes[b] && self.homes[a] != 0 {
                    // The bits of a positive number rise with it. The later of two equals is the larger.
                    let size = |at: usize| u64::from(traits[at].volume.to_bits()) << 32 | at as u64;
                    let [from, into] = [size(a).min(size(b)) as u32, size(a).max(size(b)) as u32];
                    let cost = pricing.of(simd, &traits[from as usize], &traits[into as usize], border);
                    offers.push((from, Offer::new(cost, into)));
                }
            });
            for (from, offer) in offers {
                if offer.0 < best[from as usize].load(Relaxed) {
                    best[from as usize].fetch_min(offer.0, Relaxed);
                }
            }
        });
        best.into_iter().map(|offer| Offer(offer.into_inner())).collect()
    }

    /// Make the merges that hold: an offer does so while both regions are much as they were when it was priced.
    fn accept(&mut self, offers: impl Iterator<Item = [u32; 2]>) {
        const TAKEN_IN: f32 = f32::INFINITY;
        // Each region's volume, and what it has gained.
        let mut states: Vec<_> = self.graph.regions.iter().map(|one| (one.volume, 0.0)).collect();
        let mut links = Vec::new();
        for link in offers {
            let [into, from] = link.map(|region| region as usize);
            if states[from].1 == 0.0 && states[into].1 <= states[into].0 / 2.0 {
                states[into].1 += states[from].0;
                states[from].1 = TAKEN_IN;
                links.push(link);
            }
        }
        self.join(&links);
    }

    /// Give the second region of each link to the first.
    fn join(&mut self, links: &[[u32; 2]]) {
        let mut keepers: Vec<u32> = (0..self.founders.len() as u32).collect();
        self.merges.extend(links.iter().map(|link| link.map(|at| self.founders[at as usize])));
        // Backwards, since a region that grew may itself have been taken in later.
        for &[into, from] in links.iter().rev() {
            keepers[from as usize] = keepers[into as usize];
        }
        self.contract(&keepers);
    }

    /// Give each region to its keeper, which may be itself. Only the keepers are left, in their order.
    fn contract(&mut self, keepers: &[u32]) {
        let (mut ranks, mut count) = (vec![0; keepers.len()], 0);
        for (region, &keeper) in keepers.iter().enumerate() {
            ranks[region] = count as u32;
            (self.founders[count], self.homes[count]) = (self.founders[region], self.homes[region]);
            count += usize::from(keeper as usize == region);
        }
        self.founders.truncate(count);
        self.homes.truncate(count);
        let number = |&keeper: &u32| ranks.get(keeper as usize).copied().unwrap_or(GONE);
        self.graph.contract(&keepers.iter().map(number).collect::<Vec<_>>(), count);
    }
}

/// A cost and a region in one number, which sorts by the cost and then by the region.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Offer(u64);

impl Offer {
    const NONE: Self = Self(u64::MAX);

    #[inline(always)]
    fn new(cost: f32, region: u32) -> Self {
        // Flipping the sign bit, and all bits of a negative number, gives the order of `f32::total_cmp`.
        let flipped = (cost.to_bits().cast_signed() >> 31).cast_unsigned() | 1 << 31;
        Self(u64::from(cost.to_bits() ^ flipped) << 32 | u64::from(region))
    }

    fn region(self) -> u32 {
        self.0 as u32
    }

    /// The same cost with another region.
    fn about(self, region: u32) -> Self {
        Self(self.0 >> 32 << 32 | u64::from(region))
    }
}
