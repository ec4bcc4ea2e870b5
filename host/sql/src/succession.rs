//! The DDL of a handover: which of the target's tables stay, and how they come to fit the new copy.

use tailrace_core::{Column, Origin, Result, fatal};

use crate::catalog::{Columns, columns_of};
use crate::handover::Handover;
use crate::landing::Landed;
use crate::layout::{Mode, OP, ORDER};
use crate::reshaping::{Misfit, Tailor};
use crate::rows::{Rows, all_of};

/// What is left to do about the rows of a table that stays.
#[derive(PartialEq)]
pub enum Remainder {
    Nothing,
    Difference,
    /// Its key has changed, so no row can be matched.
    Everything,
}

impl Handover<'_> {
    /// Whether the target's table goes on under the new copy.
    pub(crate) fn stays(&mut self, old: &Landed, new: &Landed) -> Result<bool> {
        if new.chosen.is_users || !old.chosen.is_plain() {
            return Ok(!new.chosen.is_plain());
        }
        let attachments = self.client.dialect().list_attachments(&old.name).filter(|_| new.chosen.is_plain());
        attachments.map_or(Ok(false), |query| self.client.query(&query).map(|rows| !rows.is_empty()))
    }

    fn execute(&mut self, statements: Vec<String>) -> Result<()> {
        statements.iter().try_for_each(|statement| self.client.execute(statement).map(drop))
    }

    pub(crate) fn index(&mut self, landed: &mut Landed, origin: &Origin) -> Result<()> {
        let (table, dialect) = (landed.table(origin), self.client.dialect());
        let mut statements =
            landed.index(&table, &self.estate.options.of(&table), dialect, || self.ledger.index_name());
        let key: Vec<_> = table.identity.key().into_iter().map(|column| landed.columns[column].name.clone()).collect();
        // An index of fingerprints is only analysed with the whole table.
        let key = if table.has_null_keys { Vec::new() } else { key };
        statements.extend(dialect.analyse(&landed.name, &key).filter(|_| !landed.chosen.is_users));
        self.execute(statements)
    }

    /// Follows the renames that the copy has met. Both are of one source table, whose columns have kept their numbers.
    pub(crate) fn rename_columns(&mut self, old: &mut Landed, new: &Landed) -> Result<()> {
        let renamed = |old: &Column| {
            let new = new.columns.iter().find(|new| old.id.is_some() && new.source.id == old.id);
            Column { name: new.map_or(&old.name, |new| &new.source.name).clone(), ..old.clone() }
        };
        let (existing, dialect) = (columns_of(self.client, &old.name)?, self.client.dialect());
        old.columns.retain(|column| existing.contains_key(&dialect.fold(&column.name)));
        // A column that was dropped gives way to one that has taken its name.
        let (kept, wanted): (Vec<_>, Vec<_>) =
            old.columns.iter().map(|column| (column.source.name.clone(), renamed(&column.source))).unzip();
        let is_ousted = |place: usize| {
            new.find(&wanted[place]).is_none()
                && wanted.iter().zip(&kept).any(|(other, was)| other.name == kept[place] && *was != other.name)
        };
        old.wanted =
            Some((0..wanted.len()).filter(|&place| !is_ousted(place)).map(|place| wanted[place].clone()).collect());
        let statements = Tailor { dialect, existing: &existing, predecessor: None }.tidy(old);
        self.execute(statements)
    }

    /// Fits the table that stays to the shadow's columns, or makes it.
    pub(crate) fn take_over(
        &mut self,
        shadow: &Landed,
        old: Option<&Landed>,
        origin: &Origin,
        time: i64,
    ) -> Result<(Landed, Remainder)> {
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

        let rekeyed = old.filter(|old| !existing.is_empty() && !old.has_key_of(&live));
        let is_emptied = rekeyed.is_some() && live.chosen.is_plain();
        let roles =
            |landed: &Landed| Vec::from_iter(landed.columns.iter().map(|column| (column.name.clone(), column.role)));
        match old.filter(|old| old.is_indexed && !existing.is_empty()) {
            _ if live.chosen.is_foreign() => live.is_indexed = !existing.is_empty(),
            Some(old) if rekeyed.is_none() && (old.key().count() > 0 || roles(old) == roles(&live)) => {
                (live.is_indexed, live.key_index) = (true, old.key_index.clone());
            }
            old => _ = statements.splice(..0, old.into_iter().flat_map(|old| tailor.drop_key(old))),
        }
        let rows = Rows::new(tailor.dialect, &live, &table);
        statements.splice(..0, is_emptied.then(|| format!("DELETE FROM {}", rows.target())));
        // No change could point at a row that has no key, as the user's may, or one from before the key's column.
        let is_keyless =
            live.key().map(|column| format!("{} IS NULL", rows.own(&column.name))).collect::<Vec<_>>().join(" OR ");
        if live.chosen.is_foreign() && live.chosen.mode == Mode::Mirror && !live.has_null_keys && !is_keyless.is_empty()
        {
            let conditions = rows.ours().into_iter().chain([format!("({is_keyless})")]);
            statements.push(format!("DELETE FROM {} t WHERE {}", rows.target(), all_of(conditions)));
        }
        self.execute(statements)?;

        live.clock = old.map(|old| old.clock).unwrap_or_default();
        live.clock.floor = time.max(live.clock.latest).max(live.clock.floor);
        let remainder = if existing.is_empty() || is_emptied {
            live.clock.order += self.client.execute(&self.first_fill(&live, shadow, origin))? as i64;
            Remainder::Nothing
        } else {
            self.read_order(&mut live, origin)?;
            if rekeyed.is_some() && live.chosen.mode != Mode::Mirror {
                Remainder::Everything
            } else {
                Remainder::Difference
            }
        };
        self.index(&mut live, origin).map(|()| (live, remainder))
    }

    /// An append table may have rows that this pipeline has no record of.
    fn read_order(&mut self, live: &mut Landed, origin: &Origin) -> Result<()> {
        if live.chosen.mode != Mode::Append {
            return Ok(());
        }
        let table = live.table(origin);
        let rows = Rows::new(self.client.dialect(), live, &table);
        let last = |condition: &str| {
            format!("CAST(coalesce(max(CASE WHEN {condition} THEN {} END), 0) AS TEXT)", rows.own(ORDER))
        };
        let (order, truncated) = (last("TRUE"), last(&format!("{} = 'truncate'", rows.own(OP))));
        let query = format!("SELECT {order}, {truncated} FROM {} t WHERE {}", rows.target(), all_of(rows.ours()));
        let found = self.client.query(&query)?.concat();
        let [order, truncated] = [0, 1].map(|place| found[place].parse().unwrap_or_default());
        (live.clock.order, live.clock.truncated) = (live.clock.order.max(order), truncated);
        Ok(())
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
