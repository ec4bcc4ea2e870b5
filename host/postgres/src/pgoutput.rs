//! The messages of `pgoutput`, protocol 1. Each reader returns `None` for bytes that are cut short or unknown.

pub use tailrace_libpq::Cursor;

#[derive(Clone, Copy, PartialEq)]
pub enum Datum<'a> {
    Value(&'a [u8]),
    Null,
    /// An unchanged value that is stored out of line, or a column outside an old key.
    Absent,
}

pub enum Message<'a> {
    Begin {
        commit: u64,
        committed_at: i64,
        transaction: u32,
    },
    Commit {
        end: u64,
    },
    Relation(Layout),
    /// The tuples are read only if their table is wanted.
    Row {
        relation: u32,
        tuples: Tuples<'a>,
    },
    Truncate(Vec<u32>),
    /// A type's name, or where a change came from.
    Aside,
}

pub struct Layout {
    pub relation: u32,
    pub full_identity: bool,
    pub columns: Vec<LayoutColumn>,
}

pub struct LayoutColumn {
    pub name: String,
    pub type_oid: u32,
    pub in_identity: bool,
}

pub fn parse(bytes: &[u8]) -> Option<Message<'_>> {
    let mut cursor = Cursor(bytes);
    Some(match cursor.u8()? {
        b'B' => Message::Begin { commit: cursor.u64()?, committed_at: cursor.time()?, transaction: cursor.u32()? },
        b'C' => Message::Commit { end: cursor.take(9).and_then(|_flags_and_start| cursor.u64())? },
        kind @ (b'I' | b'U' | b'D') => Message::Row { relation: cursor.u32()?, tuples: Tuples { kind, cursor } },
        b'R' => {
            let (relation, _schema, _table) = (cursor.u32()?, cursor.name()?, cursor.name()?);
            let (identity, count) = (cursor.u8()?, cursor.u16()?);
            let column = |_| {
                let (flags, name, type_oid, _modifier) = (cursor.u8()?, cursor.name()?, cursor.u32()?, cursor.u32()?);
                Some(LayoutColumn { name: name.into(), type_oid, in_identity: flags & 1 == 1 })
            };
            let columns = (0..count).map(column).collect::<Option<_>>()?;
            Message::Relation(Layout { relation, full_identity: identity == b'f', columns })
        }
        b'T' => {
            let (count, _options) = (cursor.u32()?, cursor.u8()?);
            Message::Truncate((0..count).map(|_| cursor.u32()).collect::<Option<_>>()?)
        }
        b'Y' | b'O' => Message::Aside,
        _ => return None,
    })
}

pub struct Tuples<'a> {
    kind: u8,
    cursor: Cursor<'a>,
}

/// Where each of a tuple's datums goes among a table's `width` columns, if anywhere. The other columns are NULL.
pub struct Places {
    pub places: Vec<Option<usize>>,
    pub width: usize,
}

pub enum Images<'a> {
    Insert(Vec<Datum<'a>>),
    Update(Option<OldImage<'a>>, Vec<Datum<'a>>),
    Delete(OldImage<'a>),
}

pub struct OldImage<'a> {
    pub datums: Vec<Datum<'a>>,
    /// Otherwise it is the key alone.
    pub is_whole: bool,
}

impl<'a> Tuples<'a> {
    pub fn read(mut self, places: &Places) -> Option<Images<'a>> {
        let mut tag = self.cursor.u8()?;
        let mut old = None;
        if tag != b'N' {
            // A key has no NULL, so those of an old key stand for the columns that it leaves out.
            let is_whole = tag == b'O';
            old = Some(OldImage {
                datums: self.tuple(places, if is_whole { Datum::Null } else { Datum::Absent })?,
                is_whole,
            });
            if self.kind == b'D' {
                return old.map(Images::Delete);
            }
            tag = self.cursor.u8()?;
        }
        let new = self.tuple(places, Datum::Null).filter(|_| tag == b'N')?;
        Some(if self.kind == b'I' { Images::Insert(new) } else { Images::Update(old, new) })
    }

    #[inline]
    fn tuple(&mut self, Places { places, width }: &Places, null: Datum<'a>) -> Option<Vec<Datum<'a>>> {
        self.cursor.u16().filter(|&count| usize::from(count) == places.len())?;
        let mut datums = vec![null; *width];
        for place in places {
            let datum = match self.cursor.u8()? {
                b'b' | b't' => Datum::Value(self.cursor.nullable()??),
                b'n' => null,
                b'u' => Datum::Absent,
                _ => return None,
            };
            if let Some(place) = *place {
                datums[place] = datum;
            }
        }
        Some(datums)
    }
}
