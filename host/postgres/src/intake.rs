//! Turns the log's images of one table's rows into changes.

use tailrace_core::{Op, Result, Stamp};

use crate::pgoutput::{Cursor, Datum, Images, OldImage};
use crate::rows::Rows;
use crate::shape::Shape;

/// Beyond this, reading the whole table again is as quick.
const MOST_HOLE_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Exact,
    /// An update that lacks a value is held back. It leaves a *hole*: a key whose row is to be read again.
    Filling,
    /// Also, the target may have any version of a row, or two, so each change replaces all that is under its key.
    Converging,
}

/// Keys, each as its binary cells with their lengths.
#[derive(Default)]
pub struct Holes {
    keys: foldhash::HashSet<Box<[u8]>>,
    bytes: usize,
}

impl Holes {
    fn note(&mut self, key: &[usize], datums: &[Datum]) {
        let mut encoded = Vec::new();
        for &column in key {
            let Datum::Value(cell) = datums[column] else { continue };
            encoded.extend((cell.len() as u32).to_be_bytes().iter().chain(cell));
        }
        let weight = encoded.len() + 32;
        self.bytes += if self.keys.insert(encoded.into()) { weight } else { 0 };
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The cells of all keys, end to end.
    pub fn cells(&self) -> Vec<&[u8]> {
        let cursors = self.keys.iter().map(|key| Cursor(key));
        cursors.flat_map(|mut cursor| std::iter::from_fn(move || cursor.nullable()?)).collect()
    }
}

pub struct Intake {
    pub shape: Shape,
    pub rows: Rows,
    /// The commits before this are not for this table, which has them already.
    pub since: u64,
    pub manner: Manner,
    pub holes: Holes,
}

impl Intake {
    pub fn new(shape: &Shape, copy: u64, since: u64, manner: Manner) -> Self {
        Self { shape: shape.clone(), rows: Rows::of_log(shape, copy), since, manner, holes: Holes::default() }
    }

    /// Returns a cause if the table must be copied again. `stamp` gives that of the next row.
    #[inline]
    pub fn take(&mut self, images: Images, mut stamp: impl FnMut() -> Stamp) -> Result<Option<&'static str>> {
        let (key, is_converging) = (&self.shape.key, self.manner == Manner::Converging);
        // An old image tells a filter what the target has, which is not so for a row that was held back.
        let trusts_old = !is_converging && self.holes.is_empty();
        let mut push = |op, datums: &[Datum]| self.rows.push(op, stamp(), datums);
        match images {
            Images::Insert(new) => push(if is_converging { Op::Update } else { Op::Insert }, &new)?,
            Images::Delete(old) if trusts_old => push(Op::Delete, &old.datums)?,
            Images::Delete(old) => push(Op::Delete, &key_alone(old, key))?,
            Images::Update(old, mut new) => {
                for (new, old) in new.iter_mut().zip(old.iter().flat_map(|old| &old.datums)) {
                    *new = if *new == Datum::Absent { *old } else { *new };
                }
                if key.iter().any(|&column| new[column] == Datum::Absent) {
                    return Ok(Some("an update came without its key"));
                }
                let is_hole = self.manner != Manner::Exact && new.contains(&Datum::Absent);
                match old.map(|old| (key.iter().any(|&column| old.datums[column] != new[column]), old)) {
                    Some((true, old)) if is_hole || !trusts_old => push(Op::Delete, &key_alone(old, key))?,
                    Some((true, old)) => push(Op::MovedFrom, &old.datums)?,
                    Some((false, old)) if old.is_whole && trusts_old && !is_hole => push(Op::Before, &old.datums)?,
                    _ => {}
                }
                match is_hole {
                    true => self.holes.note(key, &new),
                    false => push(Op::Update, &new)?,
                }
            }
        }
        Ok((self.holes.bytes > MOST_HOLE_BYTES).then_some("too many of its updates left out a large value"))
    }
}

fn key_alone<'a>(old: OldImage<'a>, key: &[usize]) -> Vec<Datum<'a>> {
    let cell = |(column, datum)| if key.contains(&column) { datum } else { Datum::Absent };
    old.datums.into_iter().enumerate().map(cell).collect()
}
