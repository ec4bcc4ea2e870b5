//! Ends a copy. A shadow takes the place of a plain table. Any other table has rows or columns that only the target
//! has, so it stays, and takes the difference as ordinary changes.

use tailrace_core::{Origin, Result, TableName, calendar};

use crate::Client;
use crate::catalog::{References, folded};
use crate::difference::Difference;
use crate::estate::{Estate, drop_table};
use crate::landing::{Family, Landed, Upkeep};
use crate::layout::Mode;
use crate::ledger::Ledger;
use crate::spool::Spool;
use crate::succession::Remainder;
use crate::writer::Work;

pub struct Handover<'a> {
    pub client: &'a mut dyn Client,
    pub ledger: &'a mut Ledger,
    pub estate: &'a mut Estate,
    pub spool: &'a mut Spool,
    pub references: &'a References,
}

impl Estate {
    /// The other origins whose tables foreign keys join to this one's. Such tables can only move together.
    pub fn relatives(&self, origin: &TableName, references: &References, client: &dyn Client) -> Vec<&Family> {
        let families = || self.copies.values().chain(self.live.values()).filter(|_| !references.is_empty());
        let names = |family: &Family| {
            family.tables.iter().map(|landed| folded(client.dialect(), &landed.name)).collect::<Vec<_>>()
        };
        let own: Vec<_> = families().filter(|family| family.origin.table == *origin).flat_map(names).collect();
        let related: Vec<_> = own.iter().flat_map(|name| references.relatives(name)).collect();
        let is_related = |family: &&Family| {
            family.origin.table != *origin && names(family).iter().any(|name| related.contains(&name))
        };
        families().filter(is_related).collect()
    }

    /// The copies that can be handed over now.
    pub fn ready(&self, references: &References, client: &dyn Client) -> Vec<TableName> {
        let is_awaited = |family: &&Family| match self.copies.get(&family.origin.table) {
            Some(copy) => !copy.is_whole && copy.upkeep != Upkeep::Retired,
            None => family.upkeep == Upkeep::Stale,
        };
        let whole = self.copies.iter().filter(|(_, copy)| copy.is_whole).map(|(origin, _)| origin);
        whole.filter(|origin| !self.relatives(origin, references, client).iter().any(is_awaited)).cloned().collect()
    }
}

impl Handover<'_> {
    /// In the open transaction, runs all DDL. Returns the changes that are left to apply, in order, and the shadows that
    /// are of no more use once that is committed.
    pub fn run(&mut self) -> Result<(Vec<Work>, Vec<TableName>)> {
        let (mut differences, mut spent) = (Vec::new(), Vec::new());
        for origin in self.estate.ready(self.references, self.client) {
            let (mut family, mut staying) = (self.estate.copies[&origin].clone(), Vec::new());
            let is_same_table = self.estate.live.get(&origin).is_some_and(|old| old.origin.id == family.origin.id);
            for mut old in self.estate.tables_of(&origin).to_vec() {
                match family.tables.iter().find(|new| new.name == old.name) {
                    Some(new) if self.stays(&old, new)? => {
                        // A table that the user has just taken over is theirs already.
                        old.chosen.is_users = new.chosen.is_users;
                        is_same_table.then(|| self.rename_columns(&mut old, new)).transpose()?;
                        staying.push(old);
                    }
                    _ if old.chosen.is_plain() => drop_table(&old.name, self.client)?,
                    _ => {}
                }
            }
            let (origin, time) =
                (family.origin.clone(), if family.latest > 0 { family.latest } else { calendar::now() });
            for landed in &mut family.tables {
                let old = staying.iter().find(|old| old.name == landed.name);
                if landed.chosen.is_plain() && old.is_none() {
                    self.swap_in(landed, &origin)?;
                    continue;
                }
                let (live, remainder) = self.take_over(landed, old, &origin, time)?;
                let shadow = std::mem::replace(landed, live);
                if remainder != Remainder::Nothing {
                    let (table, starts_over) = (shadow.table(&origin), remainder == Remainder::Everything);
                    let parts = Difference { live: landed, shadow: &shadow, table, starts_over }
                        .spool(self.client, self.spool)?;
                    differences.push(parts.map(|batches| Work {
                        origin: origin.clone(),
                        landed: landed.clone(),
                        batches,
                    }));
                }
                spent.extend(shadow.shadow);
            }
            self.estate.succeed(Family { is_whole: false, ..family }, self.client.dialect());
        }
        Ok((self.in_order(differences), spent))
    }

    fn swap_in(&mut self, landed: &mut Landed, origin: &Origin) -> Result<()> {
        let (dialect, shadow) = (self.client.dialect(), landed.shadow.take().unwrap_or_default());
        let rename =
            format!("ALTER TABLE {} RENAME TO {}", dialect.table(&shadow), dialect.identifier(&landed.name.name));
        self.client.execute(&rename)?;
        self.index(landed, origin)
    }

    /// Orders what goes, changes and comes in each table. Rows go first, since new ones may take their unique values,
    /// unless a row that refers to them may be about to change. Children go before parents, and come after them.
    fn in_order(&self, mut differences: Vec<[Work; 3]>) -> Vec<Work> {
        let name = |work: &Work| folded(self.client.dialect(), &work.landed.name);
        differences.sort_by_cached_key(|[work, ..]| self.references.rank(&name(work)));
        let changing = differences.iter().filter(|[_, changed, _]| !changed.batches.is_empty());
        let changing: Vec<_> = changing.map(|[work, ..]| name(work)).collect();
        let (mut early, mut arrivals, mut late) = (Vec::new(), Vec::new(), Vec::new());
        for [gone, changed, come] in differences {
            let (name, is_mirror) = (name(&gone), gone.landed.chosen.mode == Mode::Mirror);
            let is_referred_to = self.references.descendants(&name).into_iter().any(|child| changing.contains(child));
            match self.references.refers_to_itself(&name) {
                // It removes no rows, and its clock must run through one piece of work.
                _ if !is_mirror => {
                    arrivals.push(Work { batches: [gone.batches, changed.batches, come.batches].concat(), ..gone });
                    continue;
                }
                true => arrivals.extend([come, changed]),
                false => arrivals.extend([changed, come]),
            }
            let is_keyed = gone.landed.table(&gone.origin).identity.is_key();
            if is_referred_to && is_keyed { &mut late } else { &mut early }.push(gone);
        }
        early.into_iter().rev().chain(arrivals).chain(late.into_iter().rev()).collect()
    }
}
