//! What may be stored of a change that has not been through the transforms: only cells that would reach the target.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use tailrace_core::{Changes, Identity, Keys, Result, Table};

use super::Kept;
use super::change::keeping;
use crate::Transform;
use crate::chain::{Chain, Memory};

#[derive(Default)]
pub struct Secrecy {
    /// The columns that may not be stored.
    secret: BTreeSet<usize>,
    /// This stage reads one of them, or passes it on.
    is_needed: bool,
    /// The transforms that see none of them.
    unaware: BTreeSet<usize>,
    /// Has taken in the config of the transform that hides the key, without which a digest could be found by guessing.
    hasher: Sha256,
}

/// A table along the chain, and for each of its columns the one of the stage's input whose values it shows.
type Trail = (Arc<Table>, Vec<Option<usize>>);

#[derive(Default)]
struct Trace {
    /// The columns that a transform does not pass on, each with the first that does not.
    lost: Vec<(usize, usize)>,
    /// What each transform reads.
    reads: Vec<(usize, Option<usize>)>,
    drops_rows: bool,
}

impl Trace {
    fn follow(&mut self, chain: &mut Chain, memory: &mut Memory, mut trails: Vec<Trail>) -> Result<Vec<Trail>> {
        for index in 0..chain.transforms.len() {
            for (table, sources) in std::mem::take(&mut trails) {
                let Some(step) = chain.step_for(index, &table, memory)? else {
                    trails.push((table, sources));
                    continue;
                };
                let source = |column: Option<usize>| sources[column?];
                let made = step.shows().map(|(table, columns)| (table, columns.into_iter().map(source).collect()));
                let made: Vec<Trail> = made.collect();
                let is_lost = |source: &usize| made.iter().all(|(_, shown)| !shown.contains(&Some(*source)));
                self.lost.extend(sources.iter().flatten().copied().filter(is_lost).map(|source| (source, index)));
                self.reads.extend(step.reads().map(|column| (index, sources[column])));
                self.drops_rows |= step.drops_rows();
                trails.extend(made);
            }
        }
        Ok(trails)
    }
}

impl Secrecy {
    /// `later` are the transforms of the stages after the chain's.
    pub fn of(
        table: &Arc<Table>,
        chain: &mut Chain,
        memory: &mut Memory,
        later: Result<Vec<Transform>>,
    ) -> Result<Self> {
        let (all, key) = (0..table.columns.len(), table.identity.key());
        let (mut here, mut beyond) = (Trace::default(), Trace::default());
        let outputs = here.follow(chain, memory, vec![(table.clone(), all.clone().map(Some).collect())])?;
        let is_known = later.is_ok_and(|later| {
            let mut memory = Memory::new(&table.origin.table, None, None);
            beyond.follow(&mut Chain::new(&later), &mut memory, outputs.clone()).is_ok()
        });
        // Whether a filter would keep a row back cannot be told of one that did not get through. It passes any key.
        let is_secret = |column: &usize| {
            !is_known
                || here.lost.iter().chain(&beyond.lost).any(|(lost, _)| lost == column)
                || ((here.drops_rows || beyond.drops_rows) && !key.contains(column))
        };
        let secret: BTreeSet<_> = all.filter(is_secret).collect();
        let passed = outputs.iter().flat_map(|(_, sources)| sources);
        let mut used = passed.chain(here.reads.iter().map(|(_, source)| source)).flatten();
        let is_open = |source: &Option<usize>| source.map_or(secret.is_empty(), |source| !secret.contains(&source));
        let is_unaware = |&index: &usize| here.reads.iter().all(|(reader, source)| *reader != index || is_open(source));
        let mut hasher = Sha256::new();
        for (_, index) in here.lost.iter().filter(|(column, _)| key.contains(column)).take(1) {
            hasher.update(chain.transforms[*index].plugin.config());
        }
        Ok(Self {
            is_needed: used.any(|column| secret.contains(column)),
            unaware: (0..chain.transforms.len()).filter(is_unaware).collect(),
            secret,
            hasher,
        })
    }

    pub fn is_seen_by(&self, transform: usize) -> bool {
        !self.unaware.contains(&transform)
    }

    /// The digest of a whole row, stored beside its other cells, would let a secret one be found by guessing.
    pub fn keys(&self, changes: &Changes) -> Keys {
        Keys::without(changes, |column| self.secret.contains(&column))
    }

    pub fn digest(&self, keys: &Keys, row: usize) -> String {
        BASE64_STANDARD_NO_PAD.encode(&self.hasher.clone().chain_update(keys.get(row)).finalize()[..16])
    }

    fn hides_key(&self, table: &Table) -> bool {
        table.identity.key().iter().any(|column| self.secret.contains(column))
    }

    pub fn describe(&self, change: &Changes) -> String {
        match self.hides_key(&change.table) {
            true => format!("a row of {}", change.table.name),
            false => change.describe(change.len() - 1),
        }
    }

    pub fn redact(&self, change: Changes) -> (Changes, Kept) {
        let kept = match self.is_needed {
            false if !self.hides_key(&change.table) => Kept::Enough,
            true if !self.hides_key(&change.table) && change.table.identity != Identity::Multiset => Kept::Keys,
            _ => Kept::Nothing,
        };
        (keeping(change, |column| !self.secret.contains(&column)), kept)
    }
}
