//! Hierarchical fusion: merge neighbouring regions, the cheapest first.

use rayon::prelude::*;

use super::cost::Traits;
use super::curve::{Typical, fill};
use super::graph::{self, Region};
use super::lattice::Partition;
use super::parameters::Cost;
use crate::{Job, Result};

/// Regions part of the way up their tree.
pub struct Fusion {
    pub regions: Vec<Region>,
    /// For each region, the one that it began as.
    founders: Vec<u32>,
    /// The founders of each region that grew and of the one that it took in, in order.
    pub merges: Vec<[u32; 2]>,
}

impl Fusion {
    pub fn new(regions: Vec<Region>) -> Self {
        Self { founders: (0..regions.len() as u32).collect(), regions, merges: Vec::new() }
    }

    /// Regions that have been through `merges` already.
    pub fn resumed(regions: Vec<Region>, merges: Vec<[u32; 2]>) -> Self {
        let mut fusion = Self::new(regions);
        let links: Vec<_> = merges.iter().map(|&[a, b]| (a as usize, b as usize)).collect();
        if !links.is_empty() {
            fusion.join(&links);
        }
        fusion
    }

    /// The region that each of the first ones is now a part of.
    pub fn partition(&self) -> Partition {
        let mut of = vec![0; self.regions.len() + self.merges.len()];
        self.founders.iter().zip(0..).for_each(|(&founder, region)| of[founder as usize] = region);
        for &[into, from] in self.merges.iter().rev() {
            of[from as usize] = of[into as usize];
        }
        Partition { of, count: self.regions.len() }
    }

    /// Merge until `count` regions are left, or no two neighbours have founders that are `allowed` to.
    ///
    /// A merge changes the costs all around it, up or down, so a queue would go stale. Instead each
    /// round prices every border anew and makes the cheapest merges that do not disturb each other:
    /// many while there are many regions, and one at a time in the end.
    pub fn run(
        &mut self,
        count: usize,
        cost: &Cost,
        typical: &Typical,
        allowed: impl Fn(usize, usize) -> bool + Sync,
        job: &Job,
    ) -> Result<()> {
        while self.regions.len() > count {
            let mut offers = self.offers(cost, typical, &allowed);
            if offers.is_empty() {
                break;
            }
            let share = (0.1 * (offers.len() as f32 / 1000.0).powf(0.4)).min(0.7);
            let taken =
                ((offers.len() as f32 * share) as usize).clamp(1, self.regions.len() - count);
            let cheaper =
                |a: &Offer, b: &Offer| a.cost.total_cmp(&b.cost).then(a.from.cmp(&b.from));
            offers.select_nth_unstable_by(taken - 1, cheaper);
            offers[..taken].par_sort_unstable_by(cheaper);
            self.accept(&offers[..taken]);
            job.check()?;
        }
        Ok(())
    }

    /// Each region's cheapest merge into a larger one.
    fn offers(
        &self,
        cost: &Cost,
        typical: &Typical,
        allowed: &(impl Fn(usize, usize) -> bool + Sync),
    ) -> Vec<Offer> {
        let Self { regions, founders, .. } = self;
        let body = regions.iter().map(|region| f64::from(region.volume)).sum::<f64>() as f32;
        let mut traits = vec![Traits::default(); regions.len()];
        fill!(traits, |simd, at, _| Traits::new(simd, &regions[at], body, cost, typical));
        let mut offers: Vec<Option<Offer>> = vec![None; regions.len()];
        fill!(offers, |simd, from, _| {
            let mut best: Option<Offer> = None;
            for border in &regions[from].borders {
                let into = border.to as usize;
                if (traits[from].volume, from) < (traits[into].volume, into)
                    && allowed(founders[from] as usize, founders[into] as usize)
                {
                    let cost = cost.of(simd, &traits[from], &traits[into], border, typical);
                    if best.is_none_or(|best| cost < best.cost) {
                        best = Some(Offer { cost, from, into });
                    }
                }
            }
            best
        });
        offers.into_iter().flatten().collect()
    }

    fn accept(&mut self, offers: &[Offer]) {
        let mut gained = vec![0.0; self.regions.len()];
        let mut gone = vec![false; self.regions.len()];
        let mut links = Vec::new();
        for &Offer { from, into, .. } in offers {
            // An offer holds only while both regions are much as they were when it was priced.
            if gained[from] == 0.0 && !gone[into] && gained[into] <= self.regions[into].volume / 2.0
            {
                gone[from] = true;
                gained[into] += self.regions[from].volume;
                links.push((into, from));
            }
        }
        self.join(&links);
    }

    /// Give the second region of each link to the first.
    fn join(&mut self, links: &[(usize, usize)]) {
        let mut keepers: Vec<usize> = (0..self.regions.len()).collect();
        self.merges
            .extend(links.iter().map(|&(into, from)| [into, from].map(|at| self.founders[at])));
        // Backwards, since a region that grew may itself have been taken in later.
        for &(into, from) in links.iter().rev() {
            keepers[from] = keepers[into];
        }
        graph::contract(&mut self.regions, &keepers);
        let kept = keepers.iter().enumerate().filter(|&(region, &keeper)| region == keeper);
        self.founders = kept.map(|(region, _)| self.founders[region]).collect();
    }
}

#[derive(Clone, Copy)]
struct Offer {
    cost: f32,
    from: usize,
    into: usize,
}
