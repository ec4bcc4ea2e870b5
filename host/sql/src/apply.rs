//! The steps that apply a staged run: complete the partial rows, remove, and add.

use tailrace_core::{Identity, Scalar, TableName};

use crate::TableOptions;
use crate::bounds::between;
use crate::chronicle::{Effect, Manner};
use crate::coalesce::Place;
use crate::layout::{DELETED, DELETED_AT, Mode, VALID_FROM, VALID_TO};
use crate::rows::{Rows, all_of, list};
use crate::staging::{Partial, Staged};
use crate::step::{Goal, Step, Surprise};

pub struct Applier<'a> {
    pub rows: Rows<'a>,
    pub effect: &'a Effect,
    pub options: &'a TableOptions,
    /// The run goes on with a source transaction that an earlier one began.
    pub is_sequel: bool,
}

impl Applier<'_> {
    pub fn steps(&self, staged: &Staged) -> Vec<Step> {
        let (Effect { net, times, manner, .. }, mut steps) = (self.effect, Vec::new());
        let table = |name: &TableName| self.rows.dialect.table(name);
        let added = staged.added.as_ref().map(table).unwrap_or_default();
        steps.extend(staged.partial.as_ref().map(|partial| self.complete(partial, &added)));
        if let Some(place) = net.truncate {
            let at = if times.is_empty() { String::new() } else { self.rows.instant(times.get(place)) };
            if self.is_sequel && self.rows.landed.layout().mode == Mode::History {
                let unseen =
                    all_of(self.rows.alive().into_iter().chain([format!("{} = {at}", self.rows.own(VALID_FROM))]));
                steps.push(Step::plain(format!("DELETE FROM {} t WHERE {unseen}", self.rows.target())));
            }
            steps.push(Step::plain(self.removal(None, &at, Vec::new())));
        }
        match (staged.removed.as_ref().map(table), &self.rows.table.identity) {
            (Some(removed), Identity::Multiset) => steps.push(self.remove_twins(&removed, &added)),
            (Some(removed), _) => steps.extend(self.remove(&removed)),
            (None, _) => {}
        }
        match manner {
            _ if staged.added.is_none() => {}
            Manner::Insert => steps.push(Step::plain(self.insertion(&added, Vec::new()))),
            Manner::Merge => steps.extend(self.merge(&added)),
        }
        if let Some(index) = self.rows.lookup() {
            let statements = steps
                .iter_mut()
                .flat_map(|step| step.prelude.iter_mut().chain(&mut step.attempts).chain(&mut step.mend));
            statements
                .for_each(|sql| *sql = self.rows.dialect.by_index(std::mem::take(sql), &self.rows.landed.name, index));
        }
        steps
    }

    /// A filter passes on deletes of rows that it never let through, and updates of rows that have just entered it.
    fn surprise(&self, surprise: Surprise) -> Surprise {
        if self.rows.table.identity.is_key() && self.rows.table.filtered { Surprise::Usual } else { surprise }
    }

    fn same_key(&self, key: &[usize]) -> String {
        self.rows.same_key(key, &|column| self.rows.stored(column), &|column| self.rows.staged(column))
    }

    fn complete(&self, Partial { table, rows: count, gaps }: &Partial, added: &str) -> Step {
        let (rows, partial, key) = (&self.rows, self.rows.dialect.table(table), self.rows.table.identity.group());
        let cell = |i| match gaps.contains(&i) {
            true => format!("CASE WHEN s.a{i} THEN c.c{i} ELSE s.c{i} END"),
            false => format!("s.c{i}"),
        };
        let cells = list(rows.all().map(cell).chain((self.effect.manner == Manner::Merge).then(|| "s.n0".into())));
        let among = (rows.landed.layout().mode == Mode::Append).then(|| {
            let same = rows.same_key(key, &|i| rows.stored(i), &|i| rows.to_store(format!("s.k{i}"), i));
            format!("EXISTS (SELECT 1 FROM {partial} s WHERE {same})")
        });
        let (current, same) = (rows.current(among), rows.same_key(key, &|i| format!("c.c{i}"), &|i| format!("s.k{i}")));
        Step::aiming(
            format!("INSERT INTO {added} SELECT {cells} FROM {partial} s JOIN ({current}) c ON {same}"),
            Goal(*count, Surprise::Fatal),
        )
    }

    /// Ends, in the mode's way and at the time `at`, the rows that meet the conditions with those of `staged`.
    fn removal(&self, staged: Option<&str>, at: &str, conditions: Vec<String>) -> String {
        let (rows, name) = (&self.rows, |name| self.rows.dialect.identifier(name));
        let (target, conditions) = (rows.target(), all_of(rows.alive().into_iter().chain(conditions)));
        let joined = |word: &str| staged.map(|staged| format!(" {word} {staged} s")).unwrap_or_default();
        let marks = match rows.landed.layout().mode {
            Mode::SoftDelete => format!("{} = TRUE, {} = {at}", name(DELETED), name(DELETED_AT)),
            Mode::History => format!("{} = {at}", name(VALID_TO)),
            Mode::Mirror | Mode::Append => {
                return format!("DELETE FROM {target} t{} WHERE {conditions}", joined("USING"));
            }
        };
        format!("UPDATE {target} t SET {marks}{} WHERE {conditions}", joined("FROM"))
    }

    /// The conditions for the staged rows with `places`, and the same for the rows that those fail to find.
    ///
    /// The bounds of a key hold for the target's rows too. Those of another column do not if an update has changed it,
    /// so they are only a first guess. Rows that are looked up in an index need neither.
    fn narrowed(&self, conditions: Vec<String>, places: &[Place], guesses: bool) -> Vec<Vec<String>> {
        if self.rows.lookup().is_some() {
            return vec![conditions];
        }
        let (table, key) = (self.rows.table, self.rows.table.identity.group());
        let bounds = |column| between(&self.rows, &self.effect.run, column, places);
        let sure: Vec<_> = conditions.into_iter().chain(key.iter().filter_map(|&column| bounds(column))).collect();
        let declared = self.options.partition.iter().chain(&self.options.sort).filter(|_| guesses);
        let declared = declared.filter_map(|name| table.position(name));
        let guessed: Vec<_> = declared.filter(|column| !key.contains(column)).filter_map(bounds).collect();
        match guessed.is_empty() {
            true => vec![sure],
            false => vec![
                [&sure[..], &guessed].concat(),
                [sure, vec![format!("({}) IS NOT TRUE", all_of(guessed))]].concat(),
            ],
        }
    }

    fn remove(&self, removed: &str) -> Vec<Step> {
        let (rows, removals) = (&self.rows, &self.effect.net.removed);
        let same = self.same_key(rows.table.identity.group());
        let undoes_rows = self.is_sequel && rows.landed.layout().mode == Mode::History;
        let is_counted = rows.table.identity.is_key() && !rows.table.filtered && !undoes_rows;
        let step = |stored: Option<u64>| {
            let places = removals.iter().filter(|removal| stored.is_none_or(|stored| removal.stored == stored));
            let places: Vec<_> = places.map(|removal| removal.place).collect();
            let conditions =
                [same.clone()].into_iter().chain(stored.map(|stored| format!("s.n0 = {stored}"))).collect();
            let attempts = self.narrowed(conditions, &places, stored == Some(1)).into_iter();
            let attempts = attempts.map(|conditions| self.removal(Some(removed), "s.t0", conditions)).collect();
            let goal = stored.map(|stored| {
                Goal(stored * places.len() as u64, [Surprise::Existing, Surprise::Missing][stored as usize])
            });
            (!places.is_empty()).then(|| Step { attempts, goal, ..Step::default() })
        };
        let kinds: &[_] = if is_counted { &[Some(1), Some(0)] } else { &[None] };
        let unseen = undoes_rows.then(|| {
            let conditions =
                all_of(rows.alive().into_iter().chain([same.clone(), format!("{} = s.t0", rows.own(VALID_FROM))]));
            Step::plain(format!("DELETE FROM {} t USING {removed} s WHERE {conditions}", rows.target()))
        });
        unseen.into_iter().chain(kinds.iter().copied().filter_map(step)).collect()
    }

    /// Not every target can delete some of a row's twins, so all go and the survivors are added again.
    fn remove_twins(&self, removed: &str, added: &str) -> Step {
        let rows = &self.rows;
        let same = rows.same_row(&|column| rows.stored(column), &|column| rows.staged(column));
        let numbered = format!(
            "SELECT s.*, row_number() OVER (PARTITION BY s.n1) AS twin FROM {removed} s JOIN {} t ON {}",
            rows.target(),
            all_of(rows.ours().into_iter().chain([same.clone()]))
        );
        let cells = list(rows.all().map(|column| format!("c{column}")));
        let goal = Goal(self.effect.net.removed.iter().map(|removal| removal.stored).sum(), Surprise::Missing);
        Step {
            prelude: Some(format!("INSERT INTO {added} SELECT {cells} FROM ({numbered}) numbered WHERE twin > n0")),
            ..Step::aiming(self.removal(Some(removed), "", vec![same]), goal)
        }
    }

    fn insertion(&self, added: &str, conditions: Vec<String>) -> String {
        let place = |name: &String| self.rows.table.position(name);
        let sorted = list(
            self.options
                .sort
                .iter()
                .filter_map(place)
                .map(|column| self.rows.comparable(&|i| format!("s.c{i}"), column)),
        );
        let order = if sorted.is_empty() { sorted } else { format!(" ORDER BY {sorted}") };
        let cells = self.rows.all().map(|column| self.rows.staged(column));
        self.rows.insert(cells, &format!("FROM {added} s WHERE {}{order}", all_of(conditions)))
    }

    /// Each row is looked for once, unless the target is not as expected.
    fn merge(&self, added: &str) -> Vec<Step> {
        let (rows, Effect { net, is_stored, .. }) = (&self.rows, self.effect);
        let (key, target) = (rows.table.identity.key(), rows.target());
        let same = || rows.ours().into_iter().chain([self.same_key(&key)]);
        let kind = |stored: u8| format!("s.n0 = {stored}");
        // DuckDB takes an update that sets a key for a delete, which a foreign key forbids. But 0 may have become -0.
        let is_float =
            |column: usize| matches!(rows.table.columns[column].ty.scalar, Scalar::Float32 | Scalar::Float64);
        let set =
            rows.all().filter(|&column| !key.contains(&column) || is_float(column) || key.len() == rows.all().len());
        let cells = list(set.map(|column| format!("{} = {}", rows.name(column), rows.staged(column))));
        let update = |conditions| {
            format!("UPDATE {target} t SET {cells} FROM {added} s WHERE {}", all_of(same().chain(conditions)))
        };
        let insert = |stored| {
            self.insertion(
                added,
                vec![kind(stored), format!("NOT EXISTS (SELECT 1 FROM {target} t WHERE {})", all_of(same()))],
            )
        };
        let places = net.added.iter().copied().chain(net.mosaics.iter().map(|mosaic| mosaic.place));
        let (old, new): (Vec<_>, Vec<_>) = places.partition(|&place| is_stored.get(place));
        let mut steps = Vec::new();
        if !old.is_empty() {
            let attempts = self.narrowed(vec![kind(1)], &old, true).into_iter().map(update).collect();
            let goal = Some(Goal(old.len() as u64, self.surprise(Surprise::Missing)));
            steps.push(Step { attempts, goal, mend: Some(insert(1)), prelude: None });
        }
        if !new.is_empty() {
            let mut surprise = self.surprise(Surprise::Existing);
            if rows.landed.layout().mode == Mode::SoftDelete {
                // A key may well come back, so only one that was never deleted is a surprise.
                steps.push(Step::aiming(update([rows.alive(), vec![kind(0)]].concat()), Goal(0, surprise)));
                surprise = Surprise::Usual;
            }
            steps.push(Step {
                mend: Some(update(vec![kind(0)])),
                ..Step::aiming(insert(0), Goal(new.len() as u64, surprise))
            });
        }
        steps
    }
}
