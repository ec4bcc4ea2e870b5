//! Delimited text with a header.
//!
//! CSV libraries read nothing and `""` alike, and let an unclosed quote swallow the rest of the file without a word.

use std::borrow::Cow;
use std::collections::BTreeSet;

use tailrace_core::{Result, TableName, fatal};

use crate::lines::Lines;
use crate::record::{Cell, Form, Image, Kind, Record, Visit};
use crate::{LONGEST_LINE, MOST_COLUMNS};

const DELIMITERS: [u8; 4] = *b",;\t|";

#[derive(Clone, Copy)]
struct Dialect {
    delimiter: u8,
    /// The header has spaces around its delimiters, so those around fields are not part of them.
    is_padded: bool,
}

struct Header {
    dialect: Dialect,
    /// Some may be empty.
    names: Vec<String>,
    line: u64,
    /// The other delimiters that it could have been written with, and how many it has of each.
    rivals: Vec<(u8, usize)>,
}

pub fn scan(lines: &mut Lines, table: &TableName, usual: u8, visit: Visit) -> Result<()> {
    let mut text = String::new();
    let Some(Header { dialect, names, line, mut rivals }) = header(lines, usual)? else { return Ok(()) };
    let check_rivals = |lines: &Lines, rivals: &[(u8, usize)]| {
        rivals.first().map_or(Ok(()), |&(rival, _)| {
            let [one, other] = [dialect.delimiter, rival].map(char::from);
            let fault =
                fatal!("either {one:?} or {other:?} may part the columns; put a line such as sep=; above the header");
            Err(lines.blame(line, fault))
        })
    };
    let named = names.iter().filter(|name| !name.is_empty());
    visit(&Record::new(table, Kind::Header, line, named.map(|name| (name.into(), Cell::Null)).collect()))?;
    loop {
        text.clear();
        if !lines.append_to(&mut text)? {
            return check_rivals(lines, &rivals);
        }
        let line = lines.number;
        close_quotes(lines, &mut text, |byte| byte == dialect.delimiter, dialect.is_padded)?;
        // With one column, an empty line is how a NULL is written.
        if names.len() > 1 && text.bytes().all(|byte| byte != dialect.delimiter && byte.is_ascii_whitespace()) {
            continue;
        }
        rivals.retain(|&(rival, in_header)| count(&unquoted(&text), rival) == in_header);
        let row = dialect.row(&text, &names);
        let row = row.or_else(|error| check_rivals(lines, &rivals).and(Err(lines.blame(line, error))))?;
        visit(&Record::new(table, Kind::Row, line, row))?;
    }
}

/// Appends lines for as long as a quoted field is open.
fn close_quotes(
    lines: &mut Lines,
    text: &mut String,
    is_delimiter: impl Fn(u8) -> bool,
    is_padded: bool,
) -> Result<()> {
    let (first, mut seen, mut is_open, mut closed_at) = (lines.number, 0, false, None);
    loop {
        for at in memchr::memchr_iter(b'"', &text.as_bytes()[seen..]).map(|at| seen + at) {
            let before = if is_padded { text[..at].trim_end_matches(' ') } else { &text[..at] };
            // Any other quote is a character like the rest, as in 5" nails.
            if is_open || before.bytes().next_back().is_none_or(&is_delimiter) || closed_at == at.checked_sub(1) {
                closed_at = is_open.then_some(at);
                is_open = !is_open;
            }
        }
        seen = text.len();
        if !is_open {
            return Ok(());
        }
        if seen > LONGEST_LINE || !lines.append_to(text)? {
            let fault = fatal!("a quote is not closed within the file or {} MB; close it", LONGEST_LINE >> 20);
            return Err(lines.blame(first, fault));
        }
    }
}

/// `None` if the file is empty.
fn header(lines: &mut Lines, usual: u8) -> Result<Option<Header>> {
    let (mut text, mut declared) = (String::new(), None);
    loop {
        text.clear();
        if !lines.append_to(&mut text)? {
            return Ok(None);
        }
        match text.trim_end_matches(['\r', '\n']).trim_matches('"').as_bytes() {
            // Excel's way to name the delimiter.
            [b's', b'e', b'p', b'=', delimiter] => declared = Some(*delimiter),
            bytes if bytes.iter().all(|byte| *byte == b' ' || DELIMITERS.contains(byte)) => {}
            _ => break,
        }
    }
    let line = lines.number;
    close_quotes(lines, &mut text, |byte| DELIMITERS.contains(&byte), true)?;
    let (dialect, names) = names(&text, declared, usual).map_err(|error| lines.blame(line, error))?;
    let is_settled = declared.is_some() || (usual == b'\t' && dialect.delimiter == usual);
    let rivals = DELIMITERS.into_iter().filter(|&rival| !is_settled && rival != dialect.delimiter);
    let rivals = rivals.map(|rival| (rival, count(&unquoted(&text), rival))).filter(|&(_, count)| count > 0).collect();
    Ok(Some(Header { dialect, names, line, rivals }))
}

/// With `_` for all that is in quotes.
fn unquoted(text: &str) -> String {
    text.trim_end_matches(['\r', '\n']).split('"').step_by(2).collect::<Vec<_>>().join("_")
}

fn count(text: &str, delimiter: u8) -> usize {
    memchr::memchr_iter(delimiter, text.as_bytes()).count()
}

fn names(text: &str, declared: Option<u8>, usual: u8) -> Result<(Dialect, Vec<String>)> {
    let unquoted = unquoted(text);
    let delimiter = declared.map_or_else(|| delimiter(&unquoted, usual), Ok)?;
    let is_padded = unquoted.split(char::from(delimiter)).skip(1).any(|name| name.starts_with(' '));
    let (mut names, mut seen) = (Vec::new(), BTreeSet::new());
    Dialect { delimiter, is_padded: true }
        .split(text, |name| names.push(name.unwrap_or_default().trim().to_string()))?;
    if let Some(twin) = names.iter().position(|name| !name.is_empty() && !seen.insert(name)) {
        return Err(fatal!("column {} has the name of an earlier one; the first line must name each once", twin + 1));
    }
    if seen.is_empty() {
        return Err(fatal!("the first line must name the columns"));
    }
    Ok((Dialect { delimiter, is_padded }, names))
}

fn delimiter(header: &str, usual: u8) -> Result<u8> {
    let count = |delimiter| count(header, delimiter);
    let most = DELIMITERS.into_iter().map(count).max().unwrap_or(0);
    match DELIMITERS.into_iter().filter(|&delimiter| count(delimiter) == most).collect::<Vec<_>>()[..] {
        _ if most == 0 || (usual == b'\t' && count(usual) > 0) => Ok(usual),
        [only] => Ok(only),
        _ => Err(fatal!("the header leaves open which character parts the columns; put a line such as sep=; above it")),
    }
}

impl Dialect {
    fn row<'a>(self, text: &'a str, names: &'a [String]) -> Result<Image<'a>> {
        let (mut row, mut count, mut stray) = (Vec::with_capacity(names.len()), 0, None);
        self.split(text, |field| {
            match names.get(count).filter(|name| !name.is_empty()) {
                Some(name) => row.push((name.into(), field.map_or(Cell::Null, |text| Cell::Value(Form::Field, text)))),
                None if field.is_some_and(|text| !text.is_empty()) => _ = stray.get_or_insert(count + 1),
                None => {}
            }
            count += 1;
        })?;
        let repeats = |(name, cell): &(Cow<str>, Cell)| matches!(cell, Cell::Value(_, text) if text == name);
        match stray {
            _ if count != names.len() => Err(fatal!(
                "the row has {count} fields and the header {}; quote a value that holds {:?}, and remove any title, \
                 note or total around the table",
                names.len(),
                char::from(self.delimiter)
            )),
            Some(column) => {
                Err(fatal!("column {column} has a value but no name; name it, or remove any title above the header"))
            }
            None if row.len() > 1 && row.iter().all(repeats) => Err(fatal!("the header comes again; remove it")),
            None => Ok(row),
        }
    }

    /// An empty field without quotes is `None`.
    fn split<'a>(self, text: &'a str, mut visit: impl FnMut(Option<Cow<'a, str>>)) -> Result<()> {
        let mut rest = text.trim_end_matches(['\r', '\n']);
        for column in 1..=MOST_COLUMNS {
            rest = if self.is_padded { rest.trim_start_matches(' ') } else { rest };
            if let Some(inside) = rest.strip_prefix('"') {
                let misquoted = || fatal!("column {column} has a quote out of place; write one inside quotes as \"\"");
                let (field, after) = unquote(inside).ok_or_else(misquoted)?;
                rest = after.trim_start_matches(' ');
                if rest.bytes().next().is_some_and(|byte| byte != self.delimiter) {
                    return Err(misquoted());
                }
                visit(Some(field));
            } else {
                let field;
                (field, rest) = rest.split_at(memchr::memchr(self.delimiter, rest.as_bytes()).unwrap_or(rest.len()));
                let field = if self.is_padded { field.trim_end_matches(' ') } else { field };
                visit((!field.is_empty()).then_some(field.into()));
            }
            let Some(next) = rest.get(1..) else { return Ok(()) };
            rest = next;
        }
        Err(fatal!("the line has over {MOST_COLUMNS} columns"))
    }
}

/// What is before the closing quote, and what is after it.
fn unquote(text: &str) -> Option<(Cow<'_, str>, &str)> {
    let mut from = 0;
    loop {
        let at = from + memchr::memchr(b'"', &text.as_bytes()[from..])?;
        if text.as_bytes().get(at + 1) != Some(&b'"') {
            let field = if from == 0 { text[..at].into() } else { text[..at].replace("\"\"", "\"").into() };
            return Some((field, &text[at + 1..]));
        }
        from = at + 2;
    }
}
