//! The SQL for one landed table's cells and rows, whatever its layout. Statements call the table `t`.

use tailrace_core::{Identity, Scalar, Table, Type, calendar};

use crate::landing::{Landed, LandedColumn, Role};
use crate::layout::{DELETED, Mode, OP, ORDER, VALID_TO};
use crate::{Dialect, Field};

pub fn list(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}

pub fn all_of(conditions: impl IntoIterator<Item = String>) -> String {
    Some(Vec::from_iter(conditions).join(" AND ")).filter(|all| !all.is_empty()).unwrap_or("TRUE".into())
}

/// A cell by its column's number.
pub type Side<'a> = &'a dyn Fn(usize) -> String;

pub struct Rows<'a> {
    pub dialect: &'a dyn Dialect,
    pub landed: &'a Landed,
    /// The shape that rows come in. Columns are numbered as it has them, and then the mode's bookkeeping.
    pub table: &'a Table,
    columns: Vec<LandedColumn>,
}

impl<'a> Rows<'a> {
    /// `table` has been fitted.
    pub fn new(dialect: &'a dyn Dialect, landed: &'a Landed, table: &'a Table) -> Self {
        let source = table.columns.iter().filter_map(|column| Some(landed.columns[landed.find(column)?].clone()));
        let bookkeeping =
            landed.layout().mode.bookkeeping().into_iter().map(|column| LandedColumn::new(column.name.clone(), column));
        Self { dialect, landed, table, columns: source.chain(bookkeeping).collect() }
    }

    pub fn target(&self) -> String {
        self.dialect.table(self.landed.place())
    }

    /// With the bookkeeping.
    pub fn all(&self) -> std::ops::Range<usize> {
        0..self.columns.len()
    }

    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|column| Field { name: column.name.clone(), ty: column.source.ty }).collect()
    }

    pub fn name(&self, column: usize) -> String {
        self.dialect.identifier(&self.columns[column].name)
    }

    pub fn stored(&self, column: usize) -> String {
        format!("t.{}", self.name(column))
    }

    pub fn own(&self, name: &str) -> String {
        format!("t.{}", self.dialect.identifier(name))
    }

    /// The target's column has the very type that rows come in. It may have been widened since, or be the user's.
    pub fn is_native(&self, column: usize) -> bool {
        let landed = &self.columns[column];
        landed.stored_as.is_none() && self.table.columns.get(column).is_none_or(|column| column.ty == landed.source.ty)
    }

    /// The index that is sure to find each row. A plain table has one, and no condition but the key's to mislead a planner.
    pub fn lookup(&self) -> Option<&'a str> {
        let is_native = |column: usize| self.columns[column].role == Role::Cell || self.is_native(column);
        let is_sure = self.landed.shadow.is_none() && self.landed.chosen.is_plain() && self.all().all(is_native);
        self.landed.key_index.as_deref().filter(|_| is_sure)
    }

    /// A cell as it comes, in the target's type.
    pub fn to_store(&self, cell: String, column: usize) -> String {
        let LandedColumn { source, stored_as, .. } = &self.columns[column];
        let ty = || stored_as.clone().unwrap_or_else(|| self.dialect.column_type(source.ty));
        if self.is_native(column) { cell } else { format!("CAST({cell} AS {})", ty()) }
    }

    pub fn staged(&self, column: usize) -> String {
        self.to_store(format!("s.c{column}"), column)
    }

    /// The target's cell, in the type that rows come in.
    pub fn read(&self, column: usize) -> String {
        match self.is_native(column) {
            true => self.stored(column),
            false => self.dialect.cast_back(&self.stored(column), self.table.columns[column].ty),
        }
    }

    pub fn constant(&self, text: &str, ty: impl Into<Type>) -> String {
        format!("CAST({} AS {})", self.dialect.literal(text), self.dialect.column_type(ty.into()))
    }

    pub fn instant(&self, micros: i64) -> String {
        self.constant(&calendar::instant_text(micros), Scalar::TimestampTz)
    }

    /// The rows that are this pipeline's.
    pub fn ours(&self) -> Vec<String> {
        let source = self.landed.layout().source.iter();
        source.map(|source| format!("{} = {}", self.own(&source.name), self.dialect.literal(&source.value))).collect()
    }

    /// Those of them that the source has now. In an append table, no condition tells.
    pub fn alive(&self) -> Vec<String> {
        let alive = match self.landed.layout().mode {
            Mode::SoftDelete => Some(format!("NOT {}", self.own(DELETED))),
            Mode::History => Some(format!("{} IS NULL", self.own(VALID_TO))),
            Mode::Mirror | Mode::Append => None,
        };
        self.ours().into_iter().chain(alive).collect()
    }

    /// `cells` has one for each of `all`, and `rest` follows them in the query.
    pub fn insert(&self, cells: impl IntoIterator<Item = String>, rest: &str) -> String {
        let source = self.landed.layout().source.as_ref();
        let names = self
            .all()
            .map(|column| self.name(column))
            .chain(source.map(|source| self.dialect.identifier(&source.name)));
        let cells = cells.into_iter().chain(source.map(|source| self.dialect.literal(&source.value)));
        format!("INSERT INTO {} ({}) SELECT {} {rest}", self.target(), list(names), list(cells))
    }

    /// That two rows have equal cells in `key`, which may be NULL if the table says so.
    pub fn same_key(&self, key: &[usize], left: Side, right: Side) -> String {
        let (a, b) = (|column| self.comparable(left, column), |column| self.comparable(right, column));
        if !self.table.has_null_keys {
            return all_of(key.iter().map(|&column| format!("{} = {}", a(column), b(column))));
        }
        let cells = key.iter().map(|&column| format!("{} IS NOT DISTINCT FROM {}", a(column), b(column)));
        all_of(self.same_fingerprint(left, right).into_iter().chain(cells))
    }

    /// That two rows have the very same cells.
    pub fn same_row(&self, left: Side, right: Side) -> String {
        let found = match &self.table.identity {
            Identity::Multiset => self.same_fingerprint(left, right),
            identity => Some(self.same_key(&identity.key(), left, right)),
        };
        let cells = (0..self.table.columns.len())
            .map(|column| format!("{} IS NOT DISTINCT FROM {}", self.exact(left, column), self.exact(right, column)));
        all_of(found.into_iter().chain(cells))
    }

    pub fn comparable(&self, side: Side, column: usize) -> String {
        self.dialect.comparable(side(column), self.columns[column].source.ty)
    }

    pub fn exact(&self, side: Side, column: usize) -> String {
        self.dialect.exact(&side(column), self.columns[column].source.ty)
    }

    /// Of the columns that rows are found by.
    pub fn fingerprint(&self, side: Side) -> Option<String> {
        let found_by =
            self.columns.iter().enumerate().filter(|(_, column)| matches!(column.role, Role::Key(_) | Role::Hashed));
        let cells: Vec<_> = found_by.map(|(place, column)| (side(place), column.source.ty)).collect();
        (!cells.is_empty()).then(|| self.dialect.fingerprint(&cells))?
    }

    fn same_fingerprint(&self, left: Side, right: Side) -> Option<String> {
        Some(format!("{} = {}", self.fingerprint(left)?, self.fingerprint(right)?))
    }

    /// A query for the rows that the source has now, as `c0`, `c1` and so on. `among` may narrow it to some keys.
    pub fn current(&self, among: Option<String>) -> String {
        let source = || 0..self.table.columns.len();
        let (cells, target) =
            (list(source().map(|column| format!("{} AS c{column}", self.read(column)))), self.target());
        let conditions = all_of(self.alive().into_iter().chain(among));
        if self.landed.layout().mode != Mode::Append {
            return format!("SELECT {cells} FROM {target} t WHERE {conditions}");
        }
        let (op, order) = (self.own(OP), self.own(ORDER));
        let group =
            list(self.table.identity.group().iter().map(|&column| self.comparable(&|i| self.stored(i), column)));
        // A row stands if its `place` is beyond what has been `undone` among the rows like it.
        let (place, undone) = match self.table.identity {
            Identity::Key(_) => (order.clone(), format!("max({order}) OVER (PARTITION BY {group}) - 1")),
            Identity::Children { .. } => {
                let deleted = format!("CASE WHEN {op} = 'delete_children' THEN {order} ELSE 0 END");
                (order.clone(), format!("max({deleted}) OVER (PARTITION BY {group})"))
            }
            Identity::Multiset => {
                let twins = list(source().map(|column| self.exact(&|column| self.read(column), column)));
                let deletes = format!("sum(CASE WHEN {op} = 'delete' THEN 1 ELSE 0 END) OVER (PARTITION BY {twins})");
                (format!("row_number() OVER (PARTITION BY {twins}, {op} = 'delete')"), deletes)
            }
        };
        format!(
            "SELECT {} FROM (SELECT {cells}, {op} AS op, {place} AS place, {undone} AS undone FROM {target} t \
             WHERE {conditions} AND {order} > {}) logged WHERE op <> 'delete' AND place > undone",
            list(source().map(|column| format!("c{column}"))),
            self.landed.clock.truncated
        )
    }
}
