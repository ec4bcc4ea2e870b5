//! Makes a transform follow columns through DDL, although its config names them as they were.
//!
//! A config is the plugin's own business, so the host cannot rewrite it. It shows the plugin the table with the old
//! names instead, and gives the outputs the new ones. Whether the config still means an old name shows in the plan: the
//! plugin then reads, drops or renames that column.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{Cells, Changes, Column, Content, Identity, Plan, Plugin, Result, Table, Transformer, fatal};

/// Beyond this many, renamed columns are tried only all together.
const MOST_TRIED_APART: usize = 6;

/// A source column that a transform has acted on, under the name that it knew.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub column: Column,
    pub fate: Fate,
    /// Of the plugin and its config.
    digest: String,
}

impl Known {
    pub fn secret(column: &Column) -> Self {
        Self { column: column.clone(), fate: Fate::Secret, digest: String::new() }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// It is read or renamed, and passes.
    Kept,
    /// It is read, and other columns take its place.
    Consumed,
    /// It is excluded or masked.
    Secret,
}

/// A table as a plugin is shown it.
pub struct Guise {
    pub table: Arc<Table>,
    /// The true table's column for each. One that has been dropped has none.
    places: Vec<Option<usize>>,
    /// Old names, each with the new.
    renamed: Vec<(String, String)>,
}

pub struct Fitting {
    pub guise: Guise,
    pub plan: Plan,
    pub transformer: Box<dyn Transformer>,
    /// What to hand to the next fitting.
    pub known: Vec<Known>,
}

impl Guise {
    /// Each of `old` gives its name to the column with its number, or comes back from having been dropped.
    fn new(input: &Arc<Table>, old: &[&Column], hidden: &[Known]) -> Result<Self> {
        let is_shown = |&place: &usize| !hidden.iter().any(|known| known.column.id == input.columns[place].id);
        let shown: Vec<_> = (0..input.columns.len()).filter(is_shown).collect();
        let mut places: Vec<_> = shown.iter().copied().map(Some).collect();
        if old.is_empty() && hidden.is_empty() {
            return Ok(Self { table: input.clone(), places, renamed: Vec::new() });
        }
        let mut columns: Vec<_> = shown.iter().map(|&place| input.columns[place].clone()).collect();
        for &old in old {
            let Some(place) = columns.iter().position(|column| column.id == old.id) else {
                columns.push(old.clone());
                places.push(None);
                continue;
            };
            let new = columns[place].name.clone();
            columns.iter_mut().filter(|other| other.name == old.name).for_each(|other| other.name = new.clone());
            columns[place].name = old.name.clone();
        }
        let names =
            columns.iter().zip(&shown).map(|(old, &place)| (old.name.clone(), input.columns[place].name.clone()));
        let renamed = names.filter(|(old, new)| old != new).collect();
        let follow = |key: &[usize]| -> Result<Vec<_>> {
            let lost =
                |&place: &usize| fatal!("the key column {} was excluded under another name", input.columns[place].name);
            key.iter().map(|place| shown.binary_search(place).map_err(|_| lost(place))).collect()
        };
        let identity = match &input.identity {
            Identity::Key(key) => Identity::Key(follow(key)?),
            Identity::Multiset => Identity::Multiset,
            Identity::Children { parent, index } => {
                Identity::Children { parent: follow(parent)?, index: follow(index)? }
            }
        };
        Ok(Self { table: Arc::new(Table { columns, identity, ..Table::clone(input) }), places, renamed })
    }

    pub fn put_on(&self, changes: Changes) -> Changes {
        if changes.table == self.table {
            return changes;
        }
        let cells = |(place, column): (&Option<usize>, &Column)| match place {
            Some(place) => changes.columns[*place].clone(),
            None => Cells::all_absent(column.ty, changes.len()),
        };
        let columns = self.places.iter().zip(&self.table.columns).map(cells).collect();
        Changes { table: self.table.clone(), columns, ..changes }
    }

    /// The columns that earlier transforms have computed, and that `plan` excludes or masks.
    pub fn computed_secrets(&self, plan: &Plan) -> Vec<&Column> {
        let computed = self.table.columns.iter().filter(|column| column.id.is_none());
        computed.filter(|column| Use::of(column, &self.table, plan).fate() == Fate::Secret).collect()
    }

    /// The true table's column for one of `table`'s.
    pub fn true_place(&self, column: usize) -> Option<usize> {
        self.places[column]
    }

    pub fn true_name<'a>(&'a self, output: &'a str) -> &'a str {
        self.renamed.iter().find(|(old, _)| old == output).map_or(output, |(_, new)| new)
    }
}

/// What a plan does with one of its input's columns.
struct Use {
    is_read: bool,
    is_kept: bool,
    is_renamed: bool,
    is_replaced: bool,
    is_revealed: bool,
}

impl Use {
    fn of(column: &Column, table: &Table, plan: &Plan) -> Self {
        let is_it = |shown: &Column| shown.id == column.id && (shown.id.is_some() || shown.name == column.name);
        let place = table.columns.iter().position(is_it).unwrap_or(usize::MAX);
        let outputs = || plan.tables.iter().flat_map(|table| &table.columns);
        let copies = || outputs().filter(|output| output.content == Content::Kept(place));
        Self {
            is_read: plan.reads.contains(&place),
            is_kept: copies().next().is_some(),
            is_renamed: copies().all(|output| output.name != column.name),
            is_replaced: outputs().any(|output| output.name == column.name),
            is_revealed: outputs()
                .filter_map(|output| output.content.conversion())
                .any(|conversion| conversion.source == place && conversion.is_revealing),
        }
    }

    fn matters(&self) -> bool {
        self.is_read || self.is_renamed
    }

    fn fate(&self) -> Fate {
        match (self.is_kept || self.is_revealed, self.is_read && !self.is_replaced) {
            (true, _) => Fate::Kept,
            (false, true) => Fate::Consumed,
            (false, false) => Fate::Secret,
        }
    }
}

/// The subsets of `columns` in which no two share a number or a name, largest first.
fn subsets(all: &[Column]) -> Vec<Vec<&Column>> {
    let is_first = |&(i, column): &(usize, &Column)| {
        all[..i].iter().all(|other| (other.id, &other.name) != (column.id, &column.name))
    };
    let columns: Vec<_> = all.iter().enumerate().filter(is_first).map(|(_, column)| column).collect();
    let mut subsets = vec![Vec::<&Column>::new()];
    for &column in &columns {
        let fits =
            |subset: &&Vec<&Column>| subset.iter().all(|other| other.id != column.id && other.name != column.name);
        let larger = subsets.iter().filter(fits).map(|subset| [subset, &[column][..]].concat());
        let larger: Vec<_> =
            if columns.len() > MOST_TRIED_APART { larger.rev().take(1).collect() } else { larger.collect() };
        subsets.extend(larger);
    }
    subsets.sort_by_key(|subset| std::cmp::Reverse(subset.len()));
    subsets
}

pub struct Tailor<'a> {
    pub plugin: &'a dyn Plugin,
    pub input: &'a Arc<Table>,
    pub discovered: Option<&'a str>,
}

impl Tailor<'_> {
    pub fn fit(&self, known: &[Known]) -> Result<Fitting> {
        let columns = &self.input.columns;
        let is_current = |old: &Column| columns.iter().any(|column| (column.id, &column.name) == (old.id, &old.name));
        let (renamed, dropped): (Vec<_>, Vec<_>) = known
            .iter()
            .map(|known| &known.column)
            // Where a secret that seems dropped may only have another name, the plugin must be left to miss it.
            .filter(|old| !is_current(old) && self.input.origin.shows_renames())
            .partition(|old| columns.iter().any(|column| column.id == old.id));
        // A name that another column has taken means that one if the config is newer, or is meant to keep it back.
        let goes_on = |old: &Column| {
            [Fate::Kept, Fate::Consumed].iter().any(|&fate| known.contains(&self.known(old, fate)))
                && renamed.contains(&old)
        };
        let free = |old: &[&'_ Column]| -> Vec<Column> {
            let is_free = |old: &Column| columns.iter().all(|column| column.name != old.name) || goes_on(old);
            old.iter().filter(|old| is_free(old)).map(|&old| old.clone()).collect()
        };
        let (aliases, ghosts) = (free(&renamed), free(&dropped));
        let (aliases, ghosts) = (subsets(&aliases), subsets(&ghosts));
        let mut attempts = aliases.iter().flat_map(|aliases| ghosts.iter().rev().map(move |ghosts| (aliases, ghosts)));
        let found = attempts.find_map(|(aliases, ghosts)| self.attempt([&aliases[..], ghosts].concat()));
        let (old, fitting) = found.map_or_else(|| self.prepare(&[], &[]).map(|fitting| (Vec::new(), fitting)), Ok)?;

        // What would not pass under its old name does not pass under its new one.
        let is_kept = |column: &Column, fitting: &Fitting| Use::of(column, &fitting.guise.table, &fitting.plan).is_kept;
        let would_not_pass = |column: &Column| {
            let old: Vec<_> = old.iter().copied().filter(|old| old.id != column.id).chain([column]).collect();
            self.prepare(&old, &[]).is_ok_and(|fitting| !is_kept(column, &fitting))
        };
        let hidden = renamed.into_iter().filter(|column| !old.contains(column) && is_kept(column, &fitting));
        let hidden: Vec<_> =
            hidden.filter(|column| would_not_pass(column)).map(|column| self.known(column, Fate::Secret)).collect();
        if hidden.is_empty() { Ok(fitting) } else { self.prepare(&old, &hidden) }
    }

    fn known(&self, column: &Column, fate: Fate) -> Known {
        Known { column: column.clone(), fate, digest: self.plugin.digest().into() }
    }

    /// Leaves out those of `old` that the plugin turns out not to care for.
    fn attempt<'c>(&self, old: Vec<&'c Column>) -> Option<(Vec<&'c Column>, Fitting)> {
        let fitting = self.prepare(&old, &[]).ok()?;
        let matters = |column: &&Column| {
            let (used, is_dropped) = (
                Use::of(column, &fitting.guise.table, &fitting.plan),
                self.input.columns.iter().all(|now| now.id != column.id),
            );
            if is_dropped { !used.is_read && !used.is_kept } else { used.matters() }
        };
        let mattering: Vec<_> = old.iter().copied().filter(matters).collect();
        if mattering.len() == old.len() { Some((old, fitting)) } else { self.attempt(mattering) }
    }

    fn prepare(&self, old: &[&Column], hidden: &[Known]) -> Result<Fitting> {
        let guise = Guise::new(self.input, old, hidden)?;
        let (plan, transformer) = self.plugin.prepare(&guise.table, self.discovered)?;
        let numbered = guise.table.columns.iter().filter(|column| column.id.is_some());
        let uses = numbered.map(|column| (column, Use::of(column, &guise.table, &plan)));
        let known = uses.filter(|(_, used)| used.matters()).map(|(column, used)| self.known(column, used.fate()));
        Ok(Fitting { known: known.chain(hidden.iter().cloned()).collect(), guise, plan, transformer })
    }
}
