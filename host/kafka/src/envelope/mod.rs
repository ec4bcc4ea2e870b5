//! Debezium's envelope, in whichever format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{Changes, Result, Table};

use crate::Log;
use crate::avro::{self, Message};
use crate::journal::Declaration;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Avro,
}

/// What a reader must know of a table's values, beyond their columns.
#[derive(Clone, Serialize, Deserialize)]
pub enum Framing {
    /// What each value starts with, naming its schema.
    #[serde(rename = "header")]
    Avro(Vec<u8>),
}

#[derive(Clone, Copy)]
pub enum Part {
    Key,
    Value,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
        }
    }
}

pub struct Encoder {
    pub table: Arc<Table>,
    framing: Framing,
    avro: avro::Encoder,
}

impl Encoder {
    /// `publish` makes an Avro schema known, and returns what its messages start with.
    pub fn new(
        table: Arc<Table>,
        log: &Log,
        Format::Avro: Format,
        mut publish: impl FnMut(Part) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        let header = publish(Part::Value)?;
        let key_header = (!table.identity.key().is_empty()).then(|| publish(Part::Key)).transpose()?;
        let avro = avro::Encoder::new(table.clone(), log.name(), header.clone(), key_header);
        Ok(Self { table, framing: Framing::Avro(header), avro })
    }

    pub fn declaration(&self) -> Declaration {
        Declaration { table: self.table.clone(), framing: self.framing.clone() }
    }

    pub fn encode(&self, changes: &Changes, send: impl FnMut(Message) -> Result<()>) -> Result<()> {
        self.avro.encode(changes, send)
    }
}

/// Reads the messages of one declaration into one batch.
pub struct Decoder<'a>(avro::Decoder<'a>);

impl<'a> Decoder<'a> {
    pub fn new(Declaration { table, framing: Framing::Avro(header) }: &'a Declaration) -> Self {
        Self(avro::Decoder::new(table.clone(), header))
    }

    pub fn sequence(value: &[u8], Declaration { framing: Framing::Avro(header), .. }: &Declaration) -> Option<i64> {
        avro::Decoder::sequence(value, header)
    }

    #[inline]
    pub fn decode(&mut self, value: &[u8]) -> Option<()> {
        self.0.decode(value)
    }

    pub fn finish(self) -> Result<Changes> {
        self.0.finish()
    }
}
