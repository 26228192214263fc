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

    /// The first regions, grouped as they are now.
    pub fn partition(&self) -> Partition {
        let links = self.merges.iter().map(|&[a, b]| (a as usize, b as usize));
        Partition::linking(self.regions.len() + self.merges.len(), links)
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
        let mut traits = vec![Traits::default(); regions.len()];
        fill!(traits, |simd, at, _| Traits::new(simd, &regions[at], cost, typical));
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
        let mut gone = vec![false; self.regions.len()];
        for &(into, from) in links {
            gone[from] = true;
            self.merges.push([self.founders[into], self.founders[from]]);
        }
        let parts = Partition::linking(self.regions.len(), links.iter().copied());
        let mut founders = vec![0; parts.count];
        for region in (0..gone.len()).filter(|&region| !gone[region]) {
            founders[parts.of[region] as usize] = self.founders[region];
        }
        let merged = graph::of_regions(&self.regions, &parts);
        std::mem::replace(&mut self.regions, merged).into_par_iter().for_each(drop);
        self.founders = founders;
    }
}

#[derive(Clone, Copy)]
struct Offer {
    cost: f32,
    from: usize,
    into: usize,
}
