//! How a table lands: what it keeps of the past, and who else has a share in it.

use std::fmt;

use serde::{Deserialize, Serialize};
use tailrace_core::{Column, Scalar};

pub const DELETED: &str = "_deleted";
pub const DELETED_AT: &str = "_deleted_at";
pub const OP: &str = "_op";
pub const COMMITTED_AT: &str = "_committed_at";
pub const ORDER: &str = "_order";
pub const VALID_FROM: &str = "_valid_from";
pub const VALID_TO: &str = "_valid_to";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// The source's rows.
    #[default]
    Mirror,
    /// The last row that each key has had.
    SoftDelete,
    /// Every change.
    Append,
    /// Every row, with the time for which the source had it.
    History,
}

impl Mode {
    /// The columns that follow the source's.
    pub(crate) fn bookkeeping(self) -> Vec<Column> {
        let columns: &[_] = match self {
            Self::Mirror => &[],
            Self::SoftDelete => &[(DELETED, Scalar::Boolean), (DELETED_AT, Scalar::TimestampTz)],
            Self::Append => &[(OP, Scalar::Text), (COMMITTED_AT, Scalar::TimestampTz), (ORDER, Scalar::Int64)],
            Self::History => &[(VALID_FROM, Scalar::TimestampTz), (VALID_TO, Scalar::TimestampTz)],
        };
        columns.iter().map(|&(name, scalar)| Column { name: name.into(), ty: scalar.into(), id: None }).collect()
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Mirror => "mirror",
            Self::SoftDelete => "soft-delete",
            Self::Append => "append",
            Self::History => "history",
        })
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub mode: Mode,
    /// The name that the user has given it.
    pub name: Option<String>,
    pub is_users: bool,
    pub source: Option<SourceColumn>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceColumn {
    pub name: String,
    pub value: String,
}

impl Layout {
    /// That of a copy's shadow.
    pub const PLAIN: Self = Self { mode: Mode::Mirror, name: None, is_users: false, source: None };

    /// It holds nothing that a copy would not bring back, so it may be replaced.
    pub fn is_plain(&self) -> bool {
        self.mode == Mode::Mirror && !self.is_foreign()
    }

    /// Someone else may have made it, and relies on its columns.
    pub fn is_foreign(&self) -> bool {
        self.is_users || self.source.is_some()
    }

    /// All that are not the source's.
    pub fn own_columns(&self) -> Vec<Column> {
        let source =
            self.source.iter().map(|source| Column { name: source.name.clone(), ty: Scalar::Text.into(), id: None });
        self.mode.bookkeeping().into_iter().chain(source).collect()
    }
}

/// Where the times and numbers in a table's bookkeeping stand.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Clock {
    /// The time of the last copy, which is from another machine's clock than commits are. No later change is earlier.
    pub floor: i64,
    pub latest: i64,
    /// The last row appended, and the last that was a truncate.
    pub order: i64,
    pub truncated: i64,
}

impl Clock {
    pub fn time(&mut self, committed_at: i64) -> i64 {
        self.latest = self.latest.max(committed_at);
        committed_at.max(self.floor)
    }
}
