//! The DDL that keeps a landed table in shape. A table that is not plain never loses a column or its values.

use tailrace_core::{Column, Error, Identity, Table, TableName, fatal};

use crate::catalog::Columns;
use crate::landing::{Landed, LandedColumn, Role, create_table, free_name};
use crate::layout::Mode;
use crate::rows::{Rows, all_of};
use crate::{Dialect, Field, Index, TableOptions};

/// Why a table cannot take some rows.
pub enum Misfit {
    /// Stored values would change. A new copy mends that.
    Retyped(String),
    Lasting(Error),
}

pub struct Tailor<'a> {
    pub dialect: &'a dyn Dialect,
    /// The columns that the target's table has. For a plain one that is known, it may be left empty.
    pub existing: &'a Columns,
    /// The table that this one replaces or goes on from.
    pub predecessor: Option<&'a Landed>,
}

impl Landed {
    /// A column may be wider than `table` says, because DDL outlives a cycle that was not committed.
    pub fn fits(&self, table: &Table) -> bool {
        let fits =
            |column: &Column| self.find(column).is_some_and(|place| column.ty.widens_to(self.columns[place].source.ty));
        table.columns.iter().all(fits)
    }

    /// The statements that make its indexes, if it has none yet. `name` makes up a name for each.
    pub fn index(
        &mut self,
        table: &Table,
        options: &TableOptions,
        dialect: &dyn Dialect,
        mut name: impl FnMut() -> String,
    ) -> Vec<String> {
        if self.shadow.is_some() || std::mem::replace(&mut self.is_indexed, true) {
            return Vec::new();
        }
        let (rows, layout) = (Rows::new(dialect, self, table), self.layout());
        let is_hashed = table.has_null_keys || table.identity == Identity::Multiset;
        let source = layout.source.iter().map(|source| dialect.identifier(&source.name));
        let indexed = |column| rows.comparable(&|column| rows.name(column), column);
        let key = match is_hashed {
            true => Vec::from_iter(rows.fingerprint(&|column| rows.name(column))),
            false => table.identity.key().into_iter().map(indexed).chain(source).collect(),
        };
        let sorted = options.sort.iter().filter_map(|name| table.position(name));
        let is_open =
            (layout.mode == Mode::History).then(|| format!("{} IS NULL", dialect.identifier(crate::layout::VALID_TO)));
        let is_searched = !(layout.mode == Mode::Append && table.identity == Identity::Multiset);
        let by_key = is_searched.then_some((key, !is_hashed && layout.mode == Mode::Mirror, is_open));
        let create = |(expressions, is_primary_key, condition): (Vec<_>, _, _)| {
            let (name, table) = (name(), &self.name);
            let index = (!expressions.is_empty()).then_some(Index {
                name: &name,
                table,
                expressions,
                is_primary_key,
                condition,
            });
            dialect.create_index(&index?).map(|create| (name, create))
        };
        let [by_key, by_sort] = [by_key.unwrap_or_default(), (sorted.map(indexed).collect(), false, None)].map(create);
        self.key_index = by_key.as_ref().map(|(name, _)| name.clone());
        by_key.into_iter().chain(by_sort).map(|(_, create)| create).collect()
    }

    /// A query with a row if any of the source's rows has a value in this column.
    pub fn find_value(&self, column: &str, table: &Table, dialect: &dyn Dialect) -> String {
        let rows = Rows::new(dialect, self, table);
        let conditions = rows.alive().into_iter().chain([format!("{} IS NOT NULL", rows.own(column))]);
        format!("SELECT 'found' FROM {} t WHERE {} LIMIT 1", rows.target(), all_of(conditions))
    }
}

impl Tailor<'_> {
    fn alter(&self, landed: &Landed, change: String) -> String {
        format!("ALTER TABLE {} {change}", self.dialect.table(landed.place()))
    }

    /// The names that `landed` has a use for.
    fn is_used(&self, landed: &Landed, name: &str) -> bool {
        let own = landed.chosen.own_columns().into_iter().map(|column| column.name);
        landed
            .columns
            .iter()
            .map(|column| column.name.clone())
            .chain(own)
            .any(|used| self.dialect.fold(&used) == self.dialect.fold(name))
    }

    /// A made-up name must not take one that another of `columns` has by right, or that the target has.
    fn free_name(&self, landed: &Landed, wanted: &str, columns: &[Column]) -> String {
        free_name(wanted, self.dialect, |name| {
            let is_anothers = columns.iter().any(|other| self.dialect.fold(&other.name) == self.dialect.fold(name));
            self.is_used(landed, name) || (name != wanted && is_anothers)
        })
    }

    fn unused_name(&self, landed: &Landed, wanted: &str, columns: &[Column]) -> String {
        free_name(wanted, self.dialect, |name| {
            self.existing.contains_key(&self.dialect.fold(name))
                || self.free_name(landed, name, columns) != name
                || (name != wanted && columns.iter().any(|other| other.name == name))
        })
    }

    /// Makes room for rows of `table`, and returns the DDL that does so.
    pub fn fit(&self, landed: &mut Landed, table: &Table) -> Result<Vec<String>, Misfit> {
        let (is_fresh, mut statements) = (landed.columns.is_empty(), Vec::new());
        if is_fresh {
            self.check_layout(landed, table).map_err(Misfit::Lasting)?;
        }
        for (place, column) in table.columns.iter().enumerate() {
            match landed.find(column).map(|place| (place, landed.columns[place].source.ty)) {
                Some((_, ty)) if column.ty.widens_to(ty) => {}
                Some((place, ty)) if ty.widens_to(column.ty) => {
                    let name = landed.columns[place].name.clone();
                    match landed.layout().is_foreign() {
                        true => landed.columns[place].stored_as = self.cast(landed, &name, column)?,
                        false => statements.push(self.retype(landed, &name, column, "")),
                    }
                    landed.columns[place].source.ty = column.ty;
                }
                Some((_, ty)) => {
                    return Err(Misfit::Retyped(format!("column {} changed from {ty} to {}", column.name, column.ty)));
                }
                None => {
                    let role = match table.identity.group().iter().position(|&key| key == place) {
                        Some(n) => Role::Key(n),
                        None if table.identity.key().contains(&place) => Role::Index,
                        None if is_fresh && table.identity == Identity::Multiset => Role::Hashed,
                        None => Role::Cell,
                    };
                    let added = self.add(landed, column, &table.columns, &mut statements)?;
                    landed.columns.push(LandedColumn { role, ..added });
                }
            }
        }
        if is_fresh && self.existing.is_empty() {
            let columns =
                landed.columns.iter().map(|column| Column { name: column.name.clone(), ..column.source.clone() });
            let fields: Vec<_> = columns
                .chain(landed.layout().own_columns())
                .map(|Column { name, ty, .. }| Field { name, ty })
                .collect();
            statements = vec![
                self.dialect.create_schema(&landed.name.schema),
                create_table(self.dialect, landed.place(), &fields),
            ];
        }
        Ok(statements)
    }

    fn check_layout(&self, landed: &Landed, table: &Table) -> Result<(), Error> {
        let (name, mode) = (&landed.name, landed.chosen.mode);
        if table.identity == Identity::Multiset && matches!(mode, Mode::SoftDelete | Mode::History) {
            return Err(fatal!(
                "{} has no key, which mode \"{mode}\" needs; give it a `key`, or use mode \"append\"",
                table.name
            ));
        }
        if self.existing.is_empty() && landed.layout().is_users {
            return Err(fatal!("the target has no table {name}; create it, or remove `create = false`"));
        }
        let is_kept_in = |other: &Mode| {
            let is_there = |column: &Column| {
                self.existing.contains_key(&self.dialect.fold(&column.name))
                    && table.columns.iter().all(|own| own.name != column.name)
            };
            *other != mode && !landed.chosen.is_users && other.bookkeeping().iter().all(is_there)
        };
        let modes = [Mode::SoftDelete, Mode::Append, Mode::History];
        if let Some(other) = modes.into_iter().find(is_kept_in).filter(|_| landed.chosen.source.is_some()) {
            return Err(fatal!(
                "other pipelines keep {name} in mode \"{other}\"; use that mode, or give the table another `name`"
            ));
        }
        let ty = |column: &Column| self.dialect.column_type(column.ty);
        let is_lacking = |column: &Column| {
            let found = self.existing.get(&self.dialect.fold(&column.name));
            found.is_none_or(|(_, found)| *found != ty(column) && self.dialect.holds(found, column.ty).is_none())
        };
        match landed.layout().own_columns().into_iter().find(is_lacking).filter(|_| !self.existing.is_empty()) {
            Some(column) => Err(fatal!(
                "{name} in the target lacks the column {} {}, which its settings need; add it, or give the table another `name`",
                column.name,
                ty(&column)
            )),
            None => Ok(()),
        }
    }

    fn retype(&self, landed: &Landed, name: &str, column: &Column, using: &str) -> String {
        let (name, ty) = (self.dialect.identifier(name), self.dialect.column_type(column.ty));
        self.alter(landed, format!("ALTER COLUMN {name} SET DATA TYPE {ty}{using}"))
    }

    fn rename(&self, landed: &Landed, old: &str, new: &str) -> String {
        self.alter(
            landed,
            format!("RENAME COLUMN {} TO {}", self.dialect.identifier(old), self.dialect.identifier(new)),
        )
    }

    /// For a column of a foreign table.
    fn cast(&self, landed: &Landed, name: &str, column: &Column) -> Result<Option<String>, Misfit> {
        let (table, wanted) = (&landed.name, self.dialect.column_type(column.ty));
        let problem = match self.existing.get(&self.dialect.fold(name)) {
            Some((_, found)) if *found == wanted => return Ok(None),
            Some((_, found)) => match self.dialect.holds(found, column.ty) {
                None => fatal!(
                    "column {name} of {table} is {found} in the target, which could change a value of type {}; make it {wanted}, or give the column a type in `types`",
                    column.ty
                ),
                cast => return Ok(cast),
            },
            None => fatal!("{table} in the target has no column {name}; add it as {wanted}, or exclude it"),
        };
        Err(Misfit::Lasting(problem))
    }

    /// Adds a column, or takes over one of that name which the table has.
    fn add(
        &self,
        landed: &Landed,
        column: &Column,
        columns: &[Column],
        statements: &mut Vec<String>,
    ) -> Result<LandedColumn, Misfit> {
        // Of two names that clash, each stays what it was.
        let earlier =
            self.predecessor.iter().flat_map(|table| &table.columns).find(|old| old.source.name == column.name);
        let name = self.free_name(landed, earlier.map_or(&column.name, |old| &old.name), columns);
        let (layout, ty, mut stored_as) = (landed.layout(), self.dialect.column_type(column.ty), None);
        let add = self.alter(landed, format!("ADD COLUMN {} {ty}", self.dialect.identifier(&name)));
        match self.existing.get(&self.dialect.fold(&name)) {
            None if !layout.is_users => statements.push(add),
            _ if layout.is_foreign() => stored_as = self.cast(landed, &name, column)?,
            Some((_, found)) if *found == ty => {}
            _ if earlier.is_some_and(|old| old.source.ty.widens_to(column.ty)) => {
                statements.push(self.retype(landed, &name, column, ""))
            }
            _ if layout.is_plain() => statements.push(self.retype(landed, &name, column, " USING NULL")),
            _ => statements
                .extend([self.rename(landed, &name, &self.unused_name(landed, &format!("{name}_old"), columns)), add]),
        }
        Ok(LandedColumn { stored_as, ..LandedColumn::new(name, column.clone()) })
    }

    /// Takes the pipeline's index off the key, and with it what a primary key demands of its columns.
    pub fn drop_key(&self, landed: &Landed) -> Vec<String> {
        let Some(name) = &landed.key_index else { return Vec::new() };
        let constraint = self.alter(landed, format!("DROP CONSTRAINT IF EXISTS {}", self.dialect.identifier(name)));
        let index = format!("DROP INDEX IF EXISTS {}", self.dialect.table(&TableName::new(&landed.name.schema, name)));
        let present = landed.key().filter(|column| self.existing.contains_key(&self.dialect.fold(&column.name)));
        let nullable = present.map(|column| {
            self.alter(landed, format!("ALTER COLUMN {} DROP NOT NULL", self.dialect.identifier(&column.name)))
        });
        [constraint, index].into_iter().chain(nullable).collect()
    }

    pub fn drop_column(&self, landed: &Landed, name: &str) -> String {
        self.alter(landed, format!("DROP COLUMN {}", self.dialect.identifier(name)))
    }

    /// Returns the DDL that drops and renames columns. It comes after the commit, since a cycle that is not committed
    /// comes again with its old columns.
    pub fn tidy(&self, landed: &mut Landed) -> Vec<String> {
        let Some(wanted) = landed.wanted.take() else { return Vec::new() };
        let is_gone =
            |old: &mut LandedColumn| old.source.id.is_some_and(|id| wanted.iter().all(|column| column.id != Some(id)));
        let gone: Vec<_> = landed.columns.extract_if(.., is_gone).collect();
        let dropped = gone.iter().filter(|_| landed.layout().is_plain());
        let mut statements: Vec<_> = dropped.map(|gone| self.drop_column(landed, &gone.name)).collect();
        if gone.iter().any(|gone| gone.role == Role::Hashed) {
            landed.columns.iter_mut().for_each(|column| column.role = Role::Hashed);
            landed.is_indexed = landed.layout().is_foreign();
        }

        // By way of spare names, as two columns may have changed places.
        let is_misnamed = |&(place, column): &(usize, &Column)| {
            let old = &landed.columns[place];
            !landed.layout().is_foreign()
                && old.name != column.name
                && (old.source.name != column.name || landed.layout().is_plain())
        };
        let misnamed: Vec<_> =
            wanted.iter().filter_map(|column| Some((landed.find(column)?, column))).filter(is_misnamed).collect();
        let mut existing = self.existing.clone();
        existing.retain(|_, (name, _)| !self.is_used(landed, name));
        let spare = misnamed.iter().map(|&(place, _)| (place, format!("_tailrace${place}")));
        for (place, name) in spare.chain(misnamed.iter().map(|&(place, column)| (place, column.name.clone()))) {
            let name = Tailor { existing: &existing, ..*self }.unused_name(landed, &name, &wanted);
            statements.push(self.rename(landed, &landed.columns[place].name, &name));
            landed.columns[place].name = name;
        }
        for column in wanted {
            landed.find(&column).into_iter().for_each(|place| landed.columns[place].source.name = column.name.clone());
        }
        statements
    }
}
