//! Building a plan.

use crate::{ColumnType, Content, Conversion, FanOut, OutputColumn, Plan, Schema, Table};

impl Plan {
    /// A plan that reads nothing and never changes.
    pub fn new(tables: impl IntoIterator<Item = Table>) -> Self {
        Self { reads: Vec::new(), tables: tables.into_iter().collect(), open: false }
    }

    /// Asks for these input columns. A batch holds them in this order.
    pub fn reading(mut self, columns: impl IntoIterator<Item = usize>) -> Self {
        self.reads.extend(columns.into_iter().map(|column| column as u32));
        self
    }

    /// Lets `apply` revise the plan.
    pub fn revisable(self) -> Self {
        Self { open: true, ..self }
    }
}

impl Table {
    /// A table with no columns yet, and one row for each input row.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            fan_out: FanOut::One,
            columns: Vec::new(),
            child_key: Vec::new(),
            upcoming: Vec::new(),
        }
    }

    /// The input table, unchanged.
    pub fn like(input: &Schema) -> Self {
        let columns = input.columns.iter().enumerate();
        columns.fold(Self::new(&input.name), |table, (index, column)| table.keep(&column.name, index))
    }

    pub fn fan_out(self, fan_out: FanOut) -> Self {
        Self { fan_out, ..self }
    }

    /// Tells later transforms that a revision may add columns whose names start with `prefix`.
    pub fn expecting(mut self, prefix: &str) -> Self {
        self.upcoming.push(prefix.into());
        self
    }

    /// Adds the input column with this index, under any name.
    pub fn keep(mut self, name: &str, input_column: usize) -> Self {
        self.columns.push(OutputColumn { name: name.into(), content: Content::Kept(input_column as u32) });
        self
    }

    /// Adds a column that `apply` returns.
    pub fn compute(mut self, name: &str, column_type: impl Into<ColumnType>) -> Self {
        self.columns.push(OutputColumn { name: name.into(), content: Content::Computed(column_type.into()) });
        self
    }

    /// Adds a column that `apply` makes of one input column, which the plan must read.
    pub fn convert(mut self, name: &str, conversion: Conversion) -> Self {
        self.columns.push(OutputColumn { name: name.into(), content: Content::Converted(conversion) });
        self
    }

    /// Adds a computed column that tells one parent's rows apart, in a table with [`FanOut::Many`].
    pub fn compute_key(mut self, name: &str, column_type: impl Into<ColumnType>) -> Self {
        self.child_key.push(self.columns.len() as u32);
        self.compute(name, column_type)
    }
}

impl Conversion {
    /// Of the input column with this index, whose values count as secrets from here on.
    pub fn of(input_column: usize, column_type: impl Into<ColumnType>) -> Self {
        Self { source: input_column as u32, column_type: column_type.into(), is_one_to_one: false, is_revealing: false }
    }

    /// Promises that different values stay different, which allows it on a key column.
    pub fn one_to_one(self) -> Self {
        Self { is_one_to_one: true, ..self }
    }

    /// For a cast or the like, which is not meant to hide anything.
    pub fn revealing(self) -> Self {
        Self { is_revealing: true, ..self }
    }
}
