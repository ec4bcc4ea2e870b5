//! Makes a pure function of rows right for changes.
//!
//! Passing each change through the function is wrong in three ways. A row that stops matching a filter would stay in
//! the target, so such an update becomes a delete. A parent's old child rows would stay, so they are deleted as a set.
//! And a change may lack cells that the function reads. An old image that does is cut down to its key, which is all
//! that a delete needs. An update that lacks *all* of them has not changed the function's input, so its computed cells
//! and its children are left as they are. Any other gap cannot be bridged, and the table is copied again.

use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use arrow_buffer::BooleanBuffer;
use tailrace_core::{
    Cells, Changes, Content, Conversion, FanOut, Identity, MOST_OUTPUT_BYTES, Op, OutputColumn, OutputRows,
    OutputTable, Plan, Result, Stamp, Table, fatal,
};

pub struct Rewrite<'a> {
    changes: &'a Changes,
    reads: Vec<usize>,
    /// One of the outputs takes a `Patch` to the target, which notices a parent that has no children there yet.
    has_parent: bool,
    /// The rows that the plugin sees.
    shown: Vec<u32>,
    /// Each row's place among them.
    places: Vec<Option<u32>>,
}

/// What the plugin made of an input row, for one output table.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    /// It gave this output row.
    In(u32),
    Out,
    Unseen,
}

/// The rows of an output batch, as places in the input and in the plugin's output.
#[derive(Default)]
struct Picks {
    ops: Vec<Op>,
    rows: Vec<u32>,
    computed: Vec<Option<u32>>,
    /// The picks that carry nothing but the key.
    key_only: Vec<usize>,
    /// The first input row that could not be carried.
    blind: Option<usize>,
}

impl Picks {
    fn push(&mut self, op: Op, row: usize, computed: Option<u32>) {
        self.ops.push(op);
        self.rows.push(row as u32);
        self.computed.push(computed);
    }

    fn push_key(&mut self, op: Op, row: usize) {
        self.key_only.push(self.ops.len());
        self.push(op, row, None);
    }
}

impl<'a> Rewrite<'a> {
    pub fn new(changes: &'a Changes, plan: &Plan) -> Self {
        let lacking = changes.lacking(plan.reads.iter().copied());
        // With a key, an old image matters only to a filter.
        let shows_old = changes.table.identity == Identity::Multiset
            || plan.tables.iter().any(|table| table.fan_out == FanOut::AtMostOne);
        let mut shown = Vec::with_capacity(changes.len());
        let place = |(row, op): (usize, &Op)| {
            let wanted = op.is_new_image() || (shows_old && (op.leads_update() || *op == Op::Delete));
            (wanted && !lacking.as_ref().is_some_and(|lacking| lacking.value(row))).then(|| {
                shown.push(row as u32);
                shown.len() as u32 - 1
            })
        };
        let places = changes.ops.iter().enumerate().map(place).collect();
        let has_parent = plan.tables.iter().any(|table| table.fan_out != FanOut::Many);
        Self { changes, reads: plan.reads.clone(), has_parent, shown, places }
    }

    pub fn shown(&self) -> &[u32] {
        &self.shown
    }

    /// The changes to one output table, and the first input row that could not be carried.
    pub fn output(
        &self,
        planned: &OutputTable,
        table: Arc<Table>,
        rows: OutputRows,
    ) -> Result<(Changes, Option<usize>)> {
        if planned.fan_out == FanOut::Many {
            self.check_size(planned, &rows.sources)?;
        }
        let picks = match planned.fan_out {
            FanOut::One => self.mapped(),
            FanOut::AtMostOne => self.filtered(&rows.sources),
            FanOut::Many => self.children(&rows.sources),
        };
        let blind = picks.blind;
        Ok((self.assemble(planned, table, picks, rows.computed)?, blind))
    }

    /// Four bytes of output make a child row, which repeats its parent's kept cells however large they are.
    fn check_size(&self, planned: &OutputTable, sources: &[u32]) -> Result<()> {
        let kept = planned.columns.iter().filter_map(|column| column.content.kept());
        let readers: Vec<_> = kept.map(|column| self.changes.reader(column)).collect();
        let mut bytes = 0;
        for children in sources.chunk_by(|a, b| a == b) {
            let row = self.shown[children[0] as usize] as usize;
            bytes += children.len() * (size_of::<Stamp>() + readers.iter().map(|cells| cells.size(row)).sum::<usize>());
            if bytes > MOST_OUTPUT_BYTES {
                let limit = MOST_OUTPUT_BYTES >> 20;
                let error =
                    fatal!("its rows for {} are over the limit of {limit} MB a batch; make fewer", planned.name);
                return Err(error.in_row(self.changes, row));
            }
        }
        Ok(())
    }

    fn ops(&self) -> impl Iterator<Item = (usize, Op)> {
        self.changes.ops.iter().copied().enumerate()
    }

    /// Whether the row is an update that left all that the plugin reads as it was.
    fn is_unchanged(&self, row: usize) -> bool {
        matches!(self.changes.ops[row], Op::Update | Op::Patch)
            && self.reads.iter().all(|&column| self.changes.columns[column].is_absent(row))
    }

    fn mapped(&self) -> Picks {
        let mut picks = Picks::default();
        for (row, mut op) in self.ops() {
            if op.is_new_image() && self.places[row].is_none() {
                if !self.is_unchanged(row) {
                    picks.blind.get_or_insert(row);
                }
                // The row may have just entered an earlier filter, and then has no earlier results to keep.
                op = if self.changes.table.filtered { Op::Patch } else { op };
            }
            picks.push(op, row, self.places[row]);
        }
        picks
    }

    fn filtered(&self, sources: &[u32]) -> Picks {
        let mut verdicts: Vec<_> =
            self.places.iter().map(|place| place.map_or(Verdict::Unseen, |_| Verdict::Out)).collect();
        for (output, &source) in sources.iter().enumerate() {
            verdicts[self.shown[source as usize] as usize] = Verdict::In(output as u32);
        }
        // An old image that the filter has not passed may be of a row that must not leave this stage.
        let push_old = |picks: &mut Picks, op, row: usize| match verdicts[row] {
            Verdict::In(output) => picks.push(op, row, Some(output)),
            Verdict::Unseen => picks.push_key(op, row),
            Verdict::Out => {}
        };
        let mut picks = Picks::default();
        for (row, op) in self.ops() {
            let old = row.checked_sub(1).filter(|&old| self.changes.ops[old].leads_update());
            let entered = old.is_some_and(|old| verdicts[old] == Verdict::Out);
            match (op, verdicts[row]) {
                (Op::Before | Op::MovedFrom, _) | (Op::Read | Op::Insert, Verdict::Out) => {}
                (Op::Delete, _) => push_old(&mut picks, op, row),
                (Op::Truncate | Op::DeleteChildren, _) => picks.push(op, row, None),
                (_, Verdict::Unseen) if !self.is_unchanged(row) => _ = picks.blind.get_or_insert(row),
                // Only the target could tell whether this row's children are there.
                (Op::Patch, Verdict::Out) => _ = picks.blind.get_or_insert(row),
                (_, Verdict::Out) => match old {
                    Some(old) => push_old(&mut picks, Op::Delete, old),
                    None => picks.push_key(Op::Delete, row),
                },
                (Op::Update, Verdict::In(output)) if entered && self.is_whole(row) => {
                    picks.push(Op::Insert, row, Some(output));
                }
                (_, verdict) => {
                    if let Some(old) = old {
                        push_old(&mut picks, self.changes.ops[old], old);
                    }
                    match verdict {
                        Verdict::In(output) => picks.push(op, row, Some(output)),
                        _ => picks.push(Op::Patch, row, None),
                    }
                }
            }
        }
        picks
    }

    fn is_whole(&self, row: usize) -> bool {
        !self.changes.columns.iter().any(|cells| cells.is_absent(row))
    }

    fn children(&self, sources: &[u32]) -> Picks {
        let mut picks = Picks::default();
        let may_be_new = self.changes.table.filtered && !self.has_parent;
        let mut outputs = sources.iter().enumerate().peekable();
        for (row, op) in self.ops() {
            let moved = row > 0 && self.changes.ops[row - 1] == Op::MovedFrom;
            match (op, self.places[row]) {
                (Op::Truncate, _) => picks.push(op, row, None),
                (Op::Delete | Op::MovedFrom | Op::DeleteChildren, _) => picks.push_key(Op::DeleteChildren, row),
                (Op::Update | Op::Patch, Some(_)) if !moved => picks.push_key(Op::DeleteChildren, row),
                (_, None) if op.is_new_image() && (moved || may_be_new || !self.is_unchanged(row)) => {
                    picks.blind.get_or_insert(row);
                }
                _ => {}
            }
            while let Some((output, _)) = outputs.next_if(|&(_, &source)| Some(source) == self.places[row]) {
                if op.is_new_image() {
                    picks.push(if op == Op::Read { op } else { Op::Insert }, row, Some(output as u32));
                }
            }
        }
        picks
    }

    fn assemble(
        &self,
        planned: &OutputTable,
        table: Arc<Table>,
        picks: Picks,
        computed: Vec<ArrayRef>,
    ) -> Result<Changes> {
        let len = picks.ops.len();
        let in_place = len == self.changes.len() && picks.rows.iter().enumerate().all(|(i, &row)| i == row as usize);
        let stamps = picks.rows.iter().map(|&row| self.changes.stamps[row as usize]).collect();
        let mut whole = vec![true; len];
        picks.key_only.iter().for_each(|&pick| whole[pick] = false);
        let whole = BooleanBuffer::from(whole);
        let key_rows = UInt32Array::from(picks.rows);
        let other_rows = UInt32Array::new(key_rows.values().clone(), Some(whole.into()));
        let computed_rows = UInt32Array::from(picks.computed);
        let mut computed = computed.into_iter();

        let cells = |(place, column): (usize, &OutputColumn)| match column.content {
            Content::Kept(input) => {
                let cells = &self.changes.columns[input];
                let as_it_is = table.identity.group().contains(&place)
                    || picks.key_only.iter().all(|&pick| cells.is_absent(key_rows.value(pick) as usize));
                match (as_it_is, in_place) {
                    (true, true) => Ok(cells.clone()),
                    (true, false) => cells.take(&key_rows),
                    (false, _) => cells.take(&other_rows),
                }
            }
            Content::Computed(ty) | Content::Converted(Conversion { ty, .. }) => match computed.next() {
                Some(values) => Cells::from(values).take(&computed_rows),
                None => Ok(Cells::all_absent(ty, len)),
            },
        };
        let columns = planned.columns.iter().enumerate().map(cells).collect::<Result<_>>()?;
        Ok(Changes { table, ops: picks.ops, stamps, columns })
    }
}
