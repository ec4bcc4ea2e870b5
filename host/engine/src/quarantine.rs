//! The changes that a stage holds back, by key. They are part of its checkpoint, so they commit with the data.

mod case;
pub mod change;
mod secrecy;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tailrace_core::{
    Boundary, Changes, Error, Identity, Keys, MOST_REJECTED, Op, Requests, Result, Spoiled, State, Table, TableName,
    Ticket, fatal,
};

pub use self::case::{Case, Gate, Kept, cases};
use self::case::{FORMAT, OWNER, Stored, key_types};
use self::change::{is_partial, sequence, slice, spans};
pub use self::secrecy::Secrecy;
use crate::Transform;

const MOST_CHANGES: usize = 10_000;
const MOST_BYTES: usize = 64 << 20;

/// What a stage does with a row that is rejected.
#[derive(Clone, Copy)]
pub struct Policy<'a> {
    /// Otherwise it stops. What it holds already stays held.
    pub holds: bool,
    /// The stage's place among the pipeline's and their number, so that no two give a case the same id.
    pub place: (u64, u64),
    /// The transforms of the stages after it.
    pub later: &'a dyn Fn() -> Result<Vec<Transform>>,
    /// The tables of the target that have more than a copy would bring back, by their names in the pipeline.
    pub irreplaceable: &'a [String],
    /// Taken from by no one else.
    pub requests: &'a dyn Requests,
}

/// A gate, and one of an origin's tables there.
type Place = (Gate, TableName, TableName);

fn place(gate: Gate, table: &Table) -> Place {
    (gate, table.origin.table.clone(), table.name.clone())
}

pub struct Quarantine<'a> {
    pub policy: Policy<'a>,
    opened: u64,
    cases: BTreeMap<u64, Case>,
    /// The case of each key.
    index: HashMap<Place, HashMap<String, u64>>,
    changes: usize,
    unsaved: BTreeSet<u64>,
}

impl<'a> Quarantine<'a> {
    pub fn load(policy: Policy<'a>, state: &State) -> Result<Self> {
        let (cases, index, changes, unsaved) = Default::default();
        let opened = state.get(OWNER)?.map_or(0, |stored: Stored| stored.opened);
        let mut this = Self { policy, opened, cases, index, changes, unsaved };
        for mut case in Case::all(state)? {
            case.unpack()?;
            this.put(case);
        }
        this.unsaved.clear();
        Ok(this)
    }

    pub fn save(&mut self, Boundary { state, .. }: &mut Boundary) -> Result<()> {
        let mut largest: Option<(usize, u64)> = None;
        for id in std::mem::take(&mut self.unsaved) {
            state.set(OWNER, &Stored { format: FORMAT, opened: self.opened });
            state.remove(Case::entry(id));
            if let Some(case) = self.cases.get_mut(&id) {
                case.save(state)?;
                largest = largest.max(Some((case.entry_bytes, id)));
            }
        }
        match largest.filter(|_| self.cases.values().map(|case| case.entry_bytes).sum::<usize>() > MOST_BYTES) {
            Some((_, id)) => Err(full(&format!("{} MB", MOST_BYTES >> 20), &self.cases[&id])),
            None => Ok(()),
        }
    }

    pub fn held(&self) -> impl Iterator<Item = &Case> {
        self.cases.values().filter(|case| !case.is_discarded)
    }

    pub fn watches(&self, gate: Gate, table: &Table) -> bool {
        !self.index.is_empty() && self.index.contains_key(&place(gate, table))
    }

    pub fn put(&mut self, case: Case) {
        let (id, place) = (case.ticket.id, (case.gate, case.origin.table.clone(), case.table.clone()));
        self.index.entry(place).or_default().extend(case.keys.iter().map(|key| (key.clone(), id)));
        self.changes += case.count;
        self.unsaved.insert(id);
        self.cases.insert(id, case);
    }

    fn remove(&mut self, id: u64) -> Option<Case> {
        let case = self.cases.remove(&id)?;
        let place = (case.gate, case.origin.table.clone(), case.table.clone());
        if let Some(keys) = self.index.get_mut(&place) {
            case.keys.iter().for_each(|key| _ = keys.remove(key));
            if keys.is_empty() {
                self.index.remove(&place);
            }
        }
        self.changes -= case.count;
        self.unsaved.insert(id);
        Some(case)
    }

    /// Takes a case out, unless it has been dealt with since the ticket was read.
    pub fn release(&mut self, ticket: &Ticket) -> Option<Case> {
        self.cases.get(&ticket.id).filter(|case| case.ticket == *ticket && !case.is_discarded)?;
        self.remove(ticket.id)
    }

    pub fn void(&mut self, is_void: impl Fn(&Case) -> bool) {
        let void: Vec<_> = self.cases.values().filter(|case| is_void(case)).map(|case| case.ticket.id).collect();
        void.into_iter().for_each(|id| _ = self.remove(id));
    }

    fn find(&self, place: &Place, key: &str) -> Option<&Case> {
        self.cases.get(self.index.get(place)?.get(key)?)
    }

    /// Whether the row that a change starts from is one whose changes were discarded.
    pub fn has_discarded(&self, gate: Gate, change: &Changes, secrecy: &Secrecy) -> bool {
        let case = self.find(&place(gate, &change.table), &secrecy.digest(&secrecy.keys(change), 0));
        case.is_some_and(|case| case.is_discarded)
    }

    /// Takes a key from the discarded case that has it.
    fn forget(&mut self, place: &Place, key: &str) {
        let id = self.find(place, key).filter(|case| case.is_discarded).map(|case| case.ticket.id);
        if let Some(mut case) = id.and_then(|id| self.remove(id)) {
            case.keys.remove(key);
            if !case.keys.is_empty() {
                self.put(case);
            }
        }
    }

    /// Holds the changes to keys that are held, and returns the others; or why the table needs a new copy.
    pub fn sift(&mut self, gate: Gate, changes: Changes, secrecy: &Secrecy) -> Result<Result<Changes, Spoiled>> {
        let (table, place) = (&*changes.table, place(gate, &changes.table));
        let Some(any) = self.index.get(&place).and_then(|keys| keys.values().next()) else { return Ok(Ok(changes)) };
        if self.cases[any].key_types != key_types(table) {
            return Ok(Err(Spoiled::new(&table.origin, "the columns that identify its quarantined rows have changed")));
        }
        let (keys, mut passed) = (secrecy.keys(&changes), Vec::new());
        for rows in spans(&changes) {
            let digests: Vec<_> = rows.clone().map(|row| secrecy.digest(&keys, row)).collect();
            let is_discarded = |key: &String| self.find(&place, key).map(|case| case.is_discarded);
            if changes.ops[rows.start] == Op::Truncate {
                self.void(|case| case.gate == gate && case.origin == table.origin && case.table == table.name);
            } else if is_discarded(&digests[0]) == Some(true) && is_partial(&changes, rows.end - 1) {
                let cause = "an update left out a large value of a row whose quarantined changes were discarded";
                return Ok(Err(Spoiled::new(&table.origin, cause)));
            } else if digests.iter().any(|key| is_discarded(key) == Some(false)) {
                self.hold(gate, slice(&changes, rows)?, secrecy, "", None)?;
                continue;
            } else if table.identity != Identity::Multiset {
                digests.iter().for_each(|key| self.forget(&place, key));
            }
            passed.extend(rows.map(|row| row as u32));
        }
        Ok(Ok(if passed.len() == changes.len() { changes } else { changes.take(passed)? }))
    }

    /// Adds one change to the case of its keys, or opens one. A change of key may join two cases, since neither may
    /// overtake it. `retried` is the ticket of the case that the change came out of.
    pub fn hold(
        &mut self,
        gate: Gate,
        change: Changes,
        secrecy: &Secrecy,
        cause: &str,
        retried: Option<Ticket>,
    ) -> Result<()> {
        let (place, keys) = (place(gate, &change.table), secrecy.keys(&change));
        let digests: Vec<_> = (0..change.len()).map(|row| secrecy.digest(&keys, row)).collect();
        digests.iter().for_each(|key| self.forget(&place, key));
        let ids: BTreeSet<_> = digests.iter().filter_map(|key| Some(self.find(&place, key)?.ticket.id)).collect();
        let joined = ids.into_iter().filter_map(|id| self.remove(id)).reduce(|mut case, other| {
            case.absorb(other);
            case
        });
        let mut case = joined.unwrap_or_else(|| {
            let mut case = Case::new(0, gate, &change.table, secrecy.describe(&change), cause.into());
            match retried.filter(|ticket| !self.cases.contains_key(&ticket.id)) {
                Some(ticket) => case.ticket = ticket,
                None => {
                    let (place, stages) = self.policy.place;
                    (case.ticket.id, self.opened) = (self.opened * stages + place + 1, self.opened + 1);
                    log::warn!("{} is quarantined as case {}: {cause}", case.row, case.ticket.id);
                }
            }
            case
        });
        case.keys.extend(digests);
        let (change, kept) = secrecy.redact(change);
        case.add(change, kept);
        if self.changes + case.count > MOST_CHANGES {
            return Err(full(&format!("{MOST_CHANGES} changes"), &case));
        }
        if case.count == 1 && self.held().count() >= MOST_REJECTED {
            return Err(full(&format!("{MOST_REJECTED} rows"), &case));
        }
        self.put(case);
        Ok(())
    }

    /// The rows of a handover have no place in the log. If a crash has them rejected again, they replace themselves.
    pub fn forget_handover(&mut self, change: &Changes) {
        let key = Secrecy::default().digest(&Keys::of(change), 0);
        let id = self.find(&place(Gate::Target, &change.table), &key).filter(|case| case.kept == Kept::Enough);
        if let Some(mut case) = id.map(|case| case.ticket.id).and_then(|id| self.remove(id)) {
            let logged: Vec<_> = case.changes.iter().filter(|change| sequence(change) > 0).cloned().collect();
            case.replace_changes(logged);
            self.put(case);
        }
    }
}

fn full(limit: &str, case: &Case) -> Error {
    fatal!(
        "the quarantine is at its limit of {limit}, and cannot take {} ({}); remove the cause and run `tailrace \
         quarantine retry` or `tailrace refresh`, or make room with `tailrace quarantine discard`",
        case.row,
        case.cause
    )
}
