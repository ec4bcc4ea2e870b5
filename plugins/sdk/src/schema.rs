//! The input table: finding its columns, and describing one in a test.

use std::fmt;

use crate::{Column, ColumnType, DecimalSize, Scalar, Schema};

impl Schema {
    /// A table with no columns yet.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
            columns: Vec::new(),
            key: Vec::new(),
            upcoming: Vec::new(),
        }
    }

    /// Adds a column.
    pub fn column(mut self, name: &str, column_type: impl Into<ColumnType>) -> Self {
        self.columns.push(Column { name: name.into(), column_type: column_type.into() });
        self
    }

    /// Adds a column that is part of the key.
    pub fn key_column(mut self, name: &str, column_type: impl Into<ColumnType>) -> Self {
        self.key.push(self.columns.len() as u32);
        self.column(name, column_type)
    }

    /// The index of the column with exactly this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// The index of a column that must exist. The error names the nearest one.
    pub fn require(&self, name: &str) -> Result<usize, String> {
        self.position(name).ok_or_else(|| self.no_such_column(name))
    }

    /// As [`require`](Self::require), but `None` where an earlier transform may still add the column.
    pub fn find(&self, name: &str) -> Result<Option<usize>, String> {
        if self.may_gain(name) { Ok(self.position(name)) } else { self.require(name).map(Some) }
    }

    /// Whether an earlier transform may still add a column of this name, in any case.
    pub fn may_gain(&self, name: &str) -> bool {
        self.upcoming.iter().any(|prefix| name.to_lowercase().starts_with(&prefix.to_lowercase()))
    }

    /// Says that the table lacks this column, and names the nearest one.
    pub fn no_such_column(&self, name: &str) -> String {
        let wanted = name.to_ascii_lowercase();
        let distance = |column: &&Column| strsim::osa_distance(&wanted, &column.name.to_ascii_lowercase());
        match self.columns.iter().min_by_key(distance) {
            Some(nearest) => format!("{self} has no column \"{name}\"; the nearest is \"{}\"", nearest.name),
            None => format!("{self} has no column \"{name}\""),
        }
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.namespace, self.name)
    }
}

impl Scalar {
    pub fn decimal(precision: u8, scale: u8) -> Self {
        Self::Decimal(DecimalSize { precision, scale })
    }

    /// The type of a column whose cells are lists of this.
    pub fn list(self) -> ColumnType {
        ColumnType { scalar: self, is_list: true }
    }
}

impl From<Scalar> for ColumnType {
    fn from(scalar: Scalar) -> Self {
        Self { scalar, is_list: false }
    }
}

/// The name in SQL, for messages.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "boolean",
            Self::Int16 => "smallint",
            Self::Int32 => "integer",
            Self::Int64 => "bigint",
            Self::Float32 => "real",
            Self::Float64 => "double precision",
            Self::Decimal(size) => return write!(f, "decimal({}, {})", size.precision, size.scale),
            Self::Numeric => "numeric",
            Self::Text => "text",
            Self::Bytes => "bytea",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::TimestampTz => "timestamptz",
            Self::Interval => "interval",
            Self::Uuid => "uuid",
            Self::Json => "json",
        })
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.scalar, if self.is_list { "[]" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_column_is_an_error_unless_it_is_upcoming() {
        let closed = Schema::new("public", "people").key_column("id", Scalar::Int32).column("email", Scalar::Text);
        assert_eq!(closed.find("email"), Ok(Some(1)));
        assert_eq!(closed.find("EMIAL").unwrap_err(), r#"public.people has no column "EMIAL"; the nearest is "email""#);
        let open = Schema { upcoming: vec!["doc".into()], ..closed };
        assert_eq!(open.find("doc_phone"), Ok(None));
        assert!(open.find("emial").is_err());
    }
}
