//! The names and settings of a pipeline's topics.

use tailrace_core::TableName;

/// What one stage writes, and the next reads.
#[derive(Clone)]
pub struct Log {
    name: String,
    /// A checksum of the transforms that its changes have been through. Only its own pipeline knows it.
    pub(crate) recipe: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Changes,
    Journal,
    /// The last value of each key, kept for ever.
    Table,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Topic {
    pub name: String,
    pub kind: Kind,
}

impl Kind {
    pub fn cleanup_policy(self) -> &'static str {
        if self == Self::Table { "compact" } else { "delete" }
    }
}

impl Log {
    pub fn captured(pipeline: &str) -> Self {
        Self { name: pipeline.into(), recipe: None }
    }

    pub fn streamed(pipeline: &str) -> Self {
        Self { name: format!("{pipeline}-out"), recipe: None }
    }

    pub fn made_by(self, transforms: &str) -> Self {
        Self { recipe: Some(murmur2::murmur2(transforms.as_bytes(), 0)), ..self }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// A table's topic has one more dot, so the two kinds never clash.
    fn own(&self, name: &str, kind: Kind) -> Topic {
        Topic { name: format!("{}.{name}", self.name), kind }
    }

    pub(crate) fn journal(&self) -> Topic {
        self.own("ranges", Kind::Journal)
    }

    pub(crate) fn state(&self) -> Topic {
        self.own("state", Kind::Table)
    }

    pub(crate) fn schemas(&self) -> Topic {
        self.own("schemas", Kind::Table)
    }

    pub(crate) fn control(&self) -> Topic {
        self.own("control", Kind::Table)
    }

    pub(crate) fn changes(&self, table: &TableName) -> Topic {
        self.own(&format!("{}.{}", legal(&table.schema), legal(&table.name)), Kind::Changes)
    }
}

/// A name that Kafka would refuse gets a checksum, so that it stays apart from its look-alikes.
fn legal(name: &str) -> String {
    const LONGEST: usize = 80;
    let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if name.len() <= LONGEST && name.chars().all(is_legal) {
        return name.into();
    }
    let stem: String = name.chars().take(LONGEST).map(|c| if is_legal(c) { c } else { '_' }).collect();
    format!("{stem}-{:08x}", murmur2::murmur2(name.as_bytes(), 0))
}
