use std::io::{self, BufWriter, Write};

use comfy_table::{CellAlignment, Table, presets};
use tailrace_core::{Error, Result, fatal};
use tailrace_sql::{Answer, Kind, Nested};

use crate::pipeline::Pipeline;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Jsonl,
}

pub fn query(pipeline: &Pipeline, sql: &str, format: Format) -> Result<()> {
    let nested = if format == Format::Jsonl { Nested::AsJson } else { Nested::AsText };
    let answer = pipeline.ask(sql, nested)?;
    let mut out = BufWriter::new(io::stdout().lock());
    match format {
        Format::Table => table(answer, &mut out)?,
        Format::Csv => {
            let names: Vec<_> = answer.columns.iter().map(|(name, _)| Some(name.as_str())).collect();
            csv(&names, &mut out).map_err(unwritable)?;
            answer.for_each_row(|row| csv(row, &mut out).map_err(unwritable))?;
        }
        Format::Jsonl => {
            let columns = answer.columns.clone();
            answer.for_each_row(|row| jsonl(&columns, row, &mut out).map_err(unwritable))?;
        }
    }
    out.flush().map_err(unwritable)
}

fn unwritable(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::BrokenPipe {
        Error::interrupted()
    } else {
        fatal!("cannot write the answer: {error}")
    }
}

fn table(answer: Answer, out: &mut impl Write) -> Result<()> {
    let mut table = Table::new();
    table.load_preset(presets::UTF8_FULL_CONDENSED).set_header(answer.columns.iter().map(|(name, _)| printable(name)));
    for (column, _) in table.column_iter_mut().zip(&answer.columns).filter(|(_, (_, kind))| *kind == Kind::Number) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    answer.for_each_row(|row| {
        table.add_row(row.iter().map(|cell| printable(cell.unwrap_or("NULL"))));
        Ok(())
    })?;
    writeln!(out, "{table}").map_err(unwritable)
}

/// A value must not be able to drive the terminal.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

/// As Postgres writes it, so that NULL (nothing) and the empty string (`""`) stay apart, which CSV libraries do not do.
fn csv(row: &[Option<&str>], out: &mut impl Write) -> io::Result<()> {
    for (i, cell) in row.iter().enumerate() {
        out.write_all(&b","[..usize::from(i > 0)])?;
        match cell {
            Some(text) if text.is_empty() || text.contains(['"', ',', '\n', '\r']) => {
                write!(out, "\"{}\"", text.replace('"', "\"\""))?
            }
            cell => out.write_all(cell.unwrap_or_default().as_bytes())?,
        }
    }
    writeln!(out)
}

fn jsonl(columns: &[(String, Kind)], row: &[Option<&str>], out: &mut impl Write) -> io::Result<()> {
    for (i, ((name, kind), cell)) in columns.iter().zip(row).enumerate() {
        out.write_all(if i == 0 { b"{" } else { b"," })?;
        serde_json::to_writer(&mut *out, name)?;
        out.write_all(b":")?;
        match cell {
            // JSON has no NaN and no infinity, so those are strings.
            Some(text) if *kind != Kind::Text && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() => {
                out.write_all(text.as_bytes())?
            }
            cell => serde_json::to_writer(&mut *out, cell)?,
        }
    }
    writeln!(out, "}}")
}
