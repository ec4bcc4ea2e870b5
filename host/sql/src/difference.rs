//! The changes that turn a table's rows into those of a copy.

use std::sync::Arc;

use tailrace_core::{Changes, ChangesBuilder, Identity, Op, Result, Stamp, Table, fatal};

use crate::Client;
use crate::landing::Landed;
use crate::rows::{Rows, list};
use crate::spool::{Batch, Spool};

pub struct Difference<'a> {
    pub live: &'a Landed,
    pub shadow: &'a Landed,
    pub table: Arc<Table>,
    /// The key has changed, so no row can be matched.
    pub starts_over: bool,
}

impl Difference<'_> {
    /// What goes, what changes, and what comes.
    pub fn spool(&self, client: &mut dyn Client, spool: &mut Spool) -> Result<[Vec<Batch>; 3]> {
        let stamp = Stamp { committed_at: self.live.clock.floor, ..Stamp::default() };
        let (types, mut batches) =
            (Vec::from_iter(self.table.columns.iter().map(|column| column.ty)), [Vec::new(), Vec::new(), Vec::new()]);
        if self.starts_over {
            let mut truncate = ChangesBuilder::new(self.table.clone());
            truncate.push_truncate(stamp);
            batches[0].push(spool.push(truncate.finish()?)?);
        }
        for (op, query) in self.queries(client) {
            let is_whole = client.scan(&query, &types, &mut |arrays| {
                let mut changes = Changes::of_copy(self.table.clone(), arrays);
                changes.ops.fill(op);
                changes.stamps.fill(stamp);
                spool
                    .push(changes)
                    .map(|batch| batches[usize::from(op.is_new_image()) + usize::from(op == Op::Insert)].push(batch))
            })?;
            if !is_whole {
                return Err(fatal!(
                    "a column of {} has changed its type in the target; change it back",
                    self.live.name
                ));
            }
        }
        Ok(batches)
    }

    fn queries(&self, client: &dyn Client) -> Vec<(Op, String)> {
        let rows = |landed| Rows::new(client.dialect(), landed, &self.table);
        let (old, new, rows) = (rows(self.live).current(None), rows(self.shadow).current(None), rows(self.shadow));
        let (a, b) = (|column| format!("a.c{column}"), |column| format!("b.c{column}"));
        let (same_key, same_row) = (rows.same_key(self.table.identity.group(), &a, &b), rows.same_row(&a, &b));
        let cells = list(rows.all().map(a));
        let sift = |rows: &str, test: &str, others: &str, condition: &str| {
            format!("SELECT {cells} FROM ({rows}) a WHERE {test} (SELECT 1 FROM ({others}) b WHERE {condition})")
        };
        let with = |rows: &str, others: &str, condition: &str| sift(rows, "EXISTS", others, condition);
        let without = |rows: &str, others: &str, condition: &str| sift(rows, "NOT EXISTS", others, condition);
        let numbered = |query: &str, alike: String| {
            format!("SELECT a.*, row_number() OVER (PARTITION BY {alike}) AS twin FROM ({query}) a")
        };
        match &self.table.identity {
            _ if self.starts_over => vec![(Op::Insert, new)],
            Identity::Key(_) => vec![
                (Op::Delete, without(&old, &new, &same_key)),
                (Op::Update, with(&new, &old, &format!("{same_key} AND NOT ({same_row})"))),
                (Op::Insert, without(&new, &old, &same_key)),
            ],
            Identity::Children { parent, .. } => {
                let differing =
                    format!("{} UNION ALL {}", without(&old, &new, &same_row), without(&new, &old, &same_row));
                let parents = numbered(
                    &with(&old, &differing, &same_key),
                    list(parent.iter().map(|&column| rows.comparable(&a, column))),
                );
                vec![
                    (Op::DeleteChildren, format!("SELECT {cells} FROM ({parents}) a WHERE twin = 1")),
                    (Op::Insert, with(&new, &differing, &same_key)),
                ]
            }
            Identity::Multiset => {
                let [old, new] =
                    [old, new].map(|query| numbered(&query, list(rows.all().map(|column| rows.exact(&a, column)))));
                let same = format!("{same_row} AND a.twin = b.twin");
                vec![(Op::Delete, without(&old, &new, &same)), (Op::Insert, without(&new, &old, &same))]
            }
        }
    }
}
