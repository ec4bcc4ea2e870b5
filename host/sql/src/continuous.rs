//! Continuous mode: a statement for each change, in the source's order across all tables, so that the target passes
//! through the states that the source did and its constraints hold.
//!
//! Replies are read a window at a time, too late to react to one. So a window is first sent as if the target had just the
//! rows that the changes say. If a count shows otherwise, it is undone, and sent again in a form that converges.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::rc::Rc;
use std::time::Instant;

use tailrace_core::{Changes, Identity, Keys, Op, Reader, Result, fatal};

use crate::culprits::{Culprit, Mark};
use crate::rejection::{cause_of, name_column};
use crate::rows::{Rows, all_of, list};
use crate::step::{Goal, Surprise};
use crate::writer::{Halt, Work, Writer};
use crate::{Call, Cell};

const WINDOW: usize = 2000;

struct Loaded {
    work: usize,
    changes: Changes,
    readers: Vec<Rc<Reader>>,
}

/// A change, by its last row.
struct Change(Rc<Loaded>, usize);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Statement {
    /// Unless the key is taken.
    Insert,
    /// Sets the columns that are marked. A row that moves is found by its old key, or by its new one if a cascade of the
    /// target's own has moved it.
    Update {
        moves: bool,
        sets: Vec<bool>,
    },
    Delete,
    /// Deletes any other row that has the key which an update is yet to move its row to.
    Vacate,
    Truncate,
}

/// Each text, by the address of the table's shape.
type Texts = HashMap<(usize, Statement), Rc<str>>;

impl Change {
    fn op(&self) -> Op {
        self.0.changes.ops[self.1]
    }

    fn old(&self) -> Option<usize> {
        self.1.checked_sub(1).filter(|&old| self.0.changes.ops[old].leads_update())
    }

    /// Each statement with the row that it takes, and the rows that it should change.
    fn statements(&self, is_careful: bool) -> Vec<(Statement, usize, Option<Goal>)> {
        let (Loaded { changes, .. }, row) = (&*self.0, self.1);
        let (identity, sets) =
            (&changes.table.identity, Vec::from_iter(changes.columns.iter().map(|cells| !cells.is_absent(row))));
        let expect = |rows, surprise| (!changes.table.filtered || !identity.is_key()).then_some(Goal(rows, surprise));
        let is_whole = self.op() != Op::Patch && !sets.contains(&false);
        let moves = self.old().is_some_and(|old| changes.ops[old] == Op::MovedFrom);
        let (insert, update) = ((Statement::Insert, row, None), Statement::Update { moves, sets });
        let mut statements = match (self.op(), identity) {
            (Op::Truncate, _) => vec![(Statement::Truncate, row, None)],
            (Op::DeleteChildren, _) => vec![(Statement::Delete, row, None)],
            (Op::Delete, _) => vec![(Statement::Delete, row, expect(1, Surprise::Missing))],
            (_, Identity::Multiset | Identity::Children { .. }) => self
                .old()
                .map(|old| (Statement::Delete, old, expect(1, Surprise::Missing)))
                .into_iter()
                .chain([insert])
                .collect(),
            _ if !is_whole => vec![(update, row, Some(Goal(1, Surprise::Fatal)))],
            (Op::Read | Op::Insert, _) if is_careful => vec![(update, row, expect(0, Surprise::Existing)), insert],
            (Op::Read | Op::Insert, _) => vec![(Statement::Insert, row, Some(Goal(1, Surprise::Existing)))],
            _ if is_careful || changes.table.filtered => vec![(update, row, expect(1, Surprise::Missing)), insert],
            _ => vec![(update, row, Some(Goal(1, Surprise::Missing)))],
        };
        if moves && identity.is_key() {
            statements.insert(0, (Statement::Vacate, row, expect(0, Surprise::Existing)));
        }
        statements
    }
}

impl Writer<'_> {
    /// `works` are mirrors, parents first. If some changes are refused, the transaction is of no use.
    pub fn apply_in_order(&mut self, works: &[Work]) -> Result<Vec<Culprit>, Halt> {
        let mut queues: Vec<_> = works.iter().map(|work| work.batches.iter()).collect();
        let spool = self.spool;
        let mut first_of_next_batch = |work: usize| -> Result<Option<Change>> {
            let Some(changes) = queues[work].next().map(|batch| spool.load(batch)).transpose()? else {
                return Ok(None);
            };
            let readers = (0..changes.columns.len()).map(|column| Rc::new(changes.reader(column))).collect();
            Ok(Some(Change(Rc::new(Loaded { work, changes, readers }), 0)))
        };
        let mut heads = (0..works.len()).map(&mut first_of_next_batch).collect::<Result<Vec<_>>>()?;
        let turn = |Change(loaded, row): &Change| Reverse((loaded.changes.stamps[*row].sequence, loaded.work));
        let mut turns: BinaryHeap<_> = heads.iter().flatten().map(turn).collect();

        let (mut window, mut texts, mut culprits) = (Vec::<Change>::new(), Texts::new(), Vec::new());
        while let Some(Reverse((_, work))) = turns.pop() {
            let Some(change) = heads[work].take() else { continue };
            let has_more = change.1 + 1 < change.0.changes.len();
            heads[work] =
                if has_more { Some(Change(change.0.clone(), change.1 + 1)) } else { first_of_next_batch(work)? };
            turns.extend(heads[work].as_ref().map(turn));
            let is_amid_truncates = change.op() == Op::Truncate;
            window.extend((!change.op().leads_update()).then_some(change));
            if (window.len() >= WINDOW && !is_amid_truncates) || turns.is_empty() {
                self.send(works, std::mem::take(&mut window), &mut texts, &mut culprits)?;
            }
            if self.has_enough(&culprits) {
                break;
            }
        }
        Ok(culprits)
    }

    fn send(
        &mut self,
        works: &[Work],
        mut window: Vec<Change>,
        texts: &mut Texts,
        culprits: &mut Vec<Culprit>,
    ) -> Result<(), Halt> {
        // One statement truncates several tables, and here each is emptied in turn.
        for truncates in window.chunk_by_mut(|a, b| a.op() == Op::Truncate && b.op() == Op::Truncate) {
            truncates.sort_by_key(|change| Reverse(change.0.work));
        }
        let (started, mut is_careful) = (Instant::now(), false);
        let key = |change: &Change| Keys::of(&change.0.changes).get(change.1);
        loop {
            let is_held = |change: &Change| {
                let mut culprits =
                    culprits.iter().filter(|culprit| culprit.table == change.0.changes.table.name).peekable();
                culprits.peek().is_some() && {
                    let key = key(change);
                    culprits.any(|culprit| culprit.key == key)
                }
            };
            window.retain(|change| !is_held(change));
            let (mut calls, mut goals) = (Vec::new(), Vec::new());
            for change in &window {
                for (statement, row, goal) in change.statements(is_careful) {
                    calls.push(self.call(&works[change.0.work], change, statement, row, texts)?);
                    goals.push((change, goal));
                }
            }
            let mark = Mark::set(self.client)?;
            let counts = match self.pipeliner()?.run_each(&calls) {
                Ok(counts) => counts,
                Err((call, error)) if error.is_rejection && goals[call].0.op() != Op::Truncate => {
                    mark.undo(self.client)?;
                    // An earlier surprise may be the cause.
                    if std::mem::replace(&mut is_careful, true) {
                        let change @ Change(loaded, row) = goals[call].0;
                        let (table, since) = (loaded.changes.table.name.clone(), loaded.changes.stamps[*row].sequence);
                        culprits.push(Culprit {
                            table,
                            key: key(change),
                            since,
                            cause: cause_of(&name_column(error, &loaded.changes.table), &works[loaded.work].landed),
                        });
                        if self.has_enough(culprits) {
                            return Ok(());
                        }
                    }
                    continue;
                }
                Err((_, error)) => return Err(error.into()),
            };
            let missed = goals
                .iter()
                .zip(counts)
                .filter_map(|(&(change, goal), count)| Some((change, goal.filter(|goal| goal.0 != count)?.1)));
            let missed: Vec<_> = missed.collect();
            if !missed.is_empty() && !std::mem::replace(&mut is_careful, true) {
                mark.undo(self.client)?;
                continue;
            }
            for (change, surprise) in missed {
                match surprise {
                    Surprise::Fatal if culprits.is_empty() => return Err(works[change.0.work].lacks_row()),
                    Surprise::Existing => self.figures.existing += 1,
                    _ => self.figures.missing += 1,
                }
            }
            self.figures.rows += window.len() as u64;
            self.figures.apply += started.elapsed();
            return Ok(mark.keep(self.client)?);
        }
    }

    fn pipeliner(&mut self) -> Result<&mut dyn crate::Pipeliner> {
        self.client.pipeliner().ok_or_else(|| fatal!("this target has no continuous mode; remove its `mode`"))
    }

    /// The parameters are the row's cells, and for a move then the old image's.
    fn call(
        &mut self,
        work: &Work,
        change: &Change,
        statement: Statement,
        row: usize,
        texts: &mut Texts,
    ) -> Result<Call> {
        let Loaded { changes, readers, .. } = &*change.0;
        let moved =
            change.old().filter(|_| matches!(statement, Statement::Update { moves: true, .. } | Statement::Vacate));
        let cells = |row| {
            readers.iter().zip(&changes.table.columns).map(move |(reader, column)| Cell {
                column: reader.clone(),
                ty: column.ty,
                row,
            })
        };
        let key = (std::sync::Arc::as_ptr(&changes.table).addr(), statement);
        let sql = match texts.get(&key) {
            Some(sql) => sql.clone(),
            None => {
                let sql = self.render(work, changes, &key.1)?;
                texts.entry(key).or_insert(sql.into()).clone()
            }
        };
        Ok(Call { sql, parameters: [row].into_iter().chain(moved).flat_map(cells).collect() })
    }

    fn render(&mut self, work: &Work, changes: &Changes, statement: &Statement) -> Result<String> {
        let (rows, table) = (Rows::new(self.client.dialect(), &work.landed, &changes.table), &changes.table);
        let (target, stored) = (rows.target(), |column| rows.stored(column));
        let new = |column| rows.to_store(format!("${}", column + 1), column);
        let old = |column| rows.to_store(format!("${}", column + table.columns.len() + 1), column);
        let ours = |condition: String| all_of(rows.ours().into_iter().chain([condition]));
        let at = |side: &dyn Fn(usize) -> String| rows.same_key(table.identity.group(), &stored, side);
        Ok(match statement {
            Statement::Truncate => format!("DELETE FROM {target} t WHERE {}", all_of(rows.ours())),
            Statement::Delete if table.identity == Identity::Multiset => {
                let condition = ours(rows.same_row(&stored, &new));
                self.pipeliner()?.delete_one(&target, &condition)
            }
            Statement::Delete => format!("DELETE FROM {target} t WHERE {}", ours(at(&new))),
            Statement::Vacate => format!(
                "DELETE FROM {target} t WHERE {} AND NOT ({}) AND EXISTS (SELECT 1 FROM {target} t WHERE {})",
                ours(at(&new)),
                at(&old),
                ours(at(&old))
            ),
            Statement::Insert if table.identity.is_key() => rows.insert(
                rows.all().map(new),
                &format!("WHERE NOT EXISTS (SELECT 1 FROM {target} t WHERE {})", ours(at(&new))),
            ),
            Statement::Insert => rows.insert(rows.all().map(new), ""),
            Statement::Update { moves, sets } => {
                let cells = rows
                    .all()
                    .filter(|&column| sets[column])
                    .map(|column| format!("{} = {}", rows.name(column), new(column)));
                format!(
                    "UPDATE {target} t SET {} WHERE {}",
                    list(cells),
                    ours(if *moves { format!("({} OR {})", at(&old), at(&new)) } else { at(&new) })
                )
            }
        })
    }
}
