//! Brings a snapshot's rows forward by the changes since, before any transform, so that transforms see only whole rows.

use tailrace_core::{Changes, Identity, Result};
use tailrace_sql::rows_after;

pub struct Overlay {
    changes: Option<Changes>,
    /// The keys that the changes have; or without a key, their rows.
    touched: foldhash::HashSet<Vec<u8>>,
    /// The snapshot's rows with those.
    run: Vec<Changes>,
}

fn for_each_identity(rows: &Changes, mut visit: impl FnMut(u32, &[u8])) {
    let columns = match &rows.table.identity {
        Identity::Multiset => (0..rows.columns.len()).collect(),
        identity => identity.key(),
    };
    let (readers, mut identity): (Vec<_>, _) =
        (columns.into_iter().map(|column| rows.reader(column)).collect(), Vec::new());
    for row in 0..rows.len() {
        identity.clear();
        readers.iter().for_each(|reader| reader.append_identity(row, &mut identity));
        visit(row as u32, &identity);
    }
}

impl Overlay {
    pub fn new(changes: Option<Changes>) -> Self {
        let mut touched = foldhash::HashSet::default();
        changes
            .iter()
            .for_each(|changes| for_each_identity(changes, |_, identity| _ = touched.insert(identity.to_vec())));
        Self { changes, touched, run: Vec::new() }
    }

    /// Keeps the other rows for `finish`.
    pub fn untouched(&mut self, rows: Changes) -> Result<Changes> {
        let (mut touched, mut untouched) = (Vec::new(), Vec::new());
        if self.changes.is_some() {
            for_each_identity(&rows, |row, identity| match self.touched.contains(identity) {
                true => touched.push(row),
                false => untouched.push(row),
            });
        }
        if touched.is_empty() {
            return Ok(rows);
        }
        self.run.push(rows.take(touched)?);
        rows.take(untouched)
    }

    /// What the changes leave of the rows that they touch.
    pub fn finish(mut self) -> Result<Vec<Changes>> {
        self.run.extend(self.changes);
        if self.run.is_empty() { Ok(Vec::new()) } else { rows_after(&self.run) }
    }
}
