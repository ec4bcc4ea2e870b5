//! Ends a copy. A shadow takes the place of a plain table. Any other table has rows or columns that only the target
//! has, so it stays, and takes the difference as ordinary changes.

use tailrace_core::{Origin, Result, TableName, calendar, fatal};

use crate::Client;
use crate::catalog::{Columns, References, columns_of, folded};
use crate::difference::Difference;
use crate::estate::{Estate, drop_table};
use crate::landing::{Family, Landed, Role, Upkeep};
use crate::layout::Mode;
use crate::ledger::Ledger;
use crate::reshaping::{Misfit, Tailor};
use crate::rows::Rows;
use crate::spool::Spool;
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
        let (mut arrivals, mut departures, mut spent) = (Vec::new(), Vec::new(), Vec::new());
        for origin in self.estate.ready(self.references, self.client) {
            let (mut family, old) = (self.estate.copies[&origin].clone(), self.estate.tables_of(&origin).to_vec());
            let mut staying = Vec::new();
            for old in &old {
                match family.tables.iter().find(|new| new.name == old.name) {
                    Some(new) if self.stays(old, new)? => staying.push(old),
                    _ if old.chosen.is_plain() => drop_table(&old.name, self.client)?,
                    _ => {}
                }
            }
            let (origin, time) =
                (family.origin.clone(), if family.latest > 0 { family.latest } else { calendar::now() });
            for landed in &mut family.tables {
                let old = staying.iter().copied().find(|old| old.name == landed.name);
                if landed.chosen.is_plain() && old.is_none() {
                    let (dialect, shadow) = (self.client.dialect(), landed.shadow.take().unwrap_or_default());
                    let rename = format!(
                        "ALTER TABLE {} RENAME TO {}",
                        dialect.table(&shadow),
                        dialect.identifier(&landed.name.name)
                    );
                    self.client.execute(&rename)?;
                    self.index(landed, &origin)?;
                    continue;
                }
                let (live, is_new) = self.take_over(landed, old, &origin, time)?;
                let shadow = std::mem::replace(landed, live);
                if !is_new {
                    let starts_over = matches!(landed.chosen.mode, Mode::Append | Mode::History)
                        && old.is_some_and(|old| !old.has_key_of(landed));
                    let difference =
                        Difference { live: landed, shadow: &shadow, table: shadow.table(&origin), starts_over };
                    let [gone, changed, come] = difference.spool(self.client, self.spool)?;
                    let work = |batches| Work { origin: origin.clone(), landed: landed.clone(), batches };
                    // A row must not go while another refers to it, and that one may be about to change.
                    let name = folded(self.client.dialect(), &landed.name);
                    let is_ordered = landed.chosen.mode == Mode::Mirror && shadow.table(&origin).identity.is_key();
                    if is_ordered && self.references.refers_to_itself(&name) {
                        departures.push(work(gone));
                        arrivals.extend([work(come), work(changed)]);
                    } else if is_ordered && self.references.relatives(&name).len() > 1 {
                        departures.push(work(gone));
                        arrivals.push(work([changed, come].concat()));
                    } else {
                        arrivals.push(work([gone, changed, come].concat()));
                    }
                }
                spent.extend(shadow.shadow);
            }
            self.estate.succeed(Family { is_whole: false, ..family }, self.client.dialect());
        }
        let rank = |work: &Work| self.references.rank(&folded(self.client.dialect(), &work.landed.name));
        arrivals.sort_by_cached_key(rank);
        departures.sort_by_cached_key(|work| std::cmp::Reverse(rank(work)));
        Ok((arrivals.into_iter().chain(departures).collect(), spent))
    }

    /// Whether the target's table goes on under the new copy.
    fn stays(&mut self, old: &Landed, new: &Landed) -> Result<bool> {
        if new.chosen.is_users || !old.chosen.is_plain() {
            return Ok(!new.chosen.is_plain());
        }
        // Rows cannot be matched by a key whose values have changed their type.
        let key = |landed: &Landed| {
            Vec::from_iter(landed.columns.iter().filter(|it| matches!(it.role, Role::Key(_))).map(|it| it.source.ty))
        };
        let has_key = old.has_key_of(new) && key(old).into_iter().zip(key(new)).all(|(old, new)| old.widens_to(new));
        let attachments =
            self.client.dialect().list_attachments(&old.name).filter(|_| new.chosen.is_plain() && has_key);
        attachments.map_or(Ok(false), |query| self.client.query(&query).map(|rows| !rows.is_empty()))
    }

    fn index(&mut self, landed: &mut Landed, origin: &Origin) -> Result<()> {
        let (table, dialect) = (landed.table(origin), self.client.dialect());
        let mut statements =
            landed.index(&table, &self.estate.options.of(&table), dialect, || self.ledger.index_name());
        let key: Vec<_> = table.identity.key().into_iter().map(|column| landed.columns[column].name.clone()).collect();
        // An index of fingerprints is only analysed with the whole table.
        let key = if table.has_null_keys { Vec::new() } else { key };
        statements.extend(dialect.analyse(&landed.name, &key).filter(|_| !landed.chosen.is_users));
        statements.iter().try_for_each(|statement| self.client.execute(statement).map(drop))
    }

    /// Fits the table that stays to the shadow's columns. One that has to be made is filled at once, and then this
    /// returns true.
    fn take_over(
        &mut self,
        shadow: &Landed,
        old: Option<&Landed>,
        origin: &Origin,
        time: i64,
    ) -> Result<(Landed, bool)> {
        let (table, existing): (_, Columns) = (shadow.table(origin), columns_of(self.client, &shadow.name)?);
        let mut live = Landed::new(&table, shadow.name.clone(), None, shadow.chosen.clone());
        let tailor = Tailor { dialect: self.client.dialect(), existing: &existing, predecessor: old };
        let mut statements = tailor.fit(&mut live, &table).map_err(|misfit| match misfit {
            Misfit::Retyped(cause) => fatal!("{cause}"),
            Misfit::Lasting(error) => error,
        })?;
        let is_gone = |name: &&String| {
            live.columns.iter().all(|column| column.name != **name) && existing.contains_key(&tailor.dialect.fold(name))
        };
        let gone = old.iter().flat_map(|old| &old.columns).map(|column| &column.name).filter(is_gone);
        statements.extend(gone.filter(|_| live.chosen.is_plain()).map(|name| tailor.drop_column(&live, name)));

        let has_same_columns = |old: &Landed| {
            old.columns
                .iter()
                .map(|column| (&column.name, column.role))
                .eq(live.columns.iter().map(|column| (&column.name, column.role)))
        };
        let keeps_index = old.is_some_and(|old| {
            old.is_indexed
                && if table.identity.group().is_empty() { has_same_columns(old) } else { old.has_key_of(&live) }
        });
        live.is_indexed = !existing.is_empty() && (live.chosen.is_foreign() || keeps_index);
        live.clock = old.map(|old| old.clock).unwrap_or_default();
        live.clock.floor = time.max(live.clock.latest).max(live.clock.floor);
        let fill = existing.is_empty().then(|| self.first_fill(&live, shadow, origin));
        for statement in statements {
            self.client.execute(&statement)?;
        }
        if let Some(fill) = fill {
            live.clock.order += self.client.execute(&fill)? as i64;
        }
        self.index(&mut live, origin).map(|()| (live, existing.is_empty()))
    }

    fn first_fill(&self, live: &Landed, shadow: &Landed, origin: &Origin) -> String {
        let (table, dialect) = (shadow.table(origin), self.client.dialect());
        let (from, to) = (Rows::new(dialect, shadow, &table), Rows::new(dialect, live, &table));
        let time = to.instant(live.clock.floor);
        let bookkeeping = match live.chosen.mode {
            Mode::Mirror => Vec::new(),
            Mode::SoftDelete => vec!["FALSE".into(), "NULL".into()],
            Mode::Append => vec!["'read'".into(), time, format!("{} + row_number() OVER ()", live.clock.order)],
            Mode::History => vec![time, "NULL".into()],
        };
        to.insert(from.all().map(|column| from.stored(column)).chain(bookkeeping), &format!("FROM {} t", from.target()))
    }
}
