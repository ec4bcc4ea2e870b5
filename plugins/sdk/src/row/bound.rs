//! Fits a function of rows to a table, and runs it over batches.

use super::field::rust_type;
use super::{Builder, Description, Outcome, ReadRow, Row, Sources};
use crate::{Batch, Content, Failure, FanOut, Output, Plan, Rows, Scalar, Schema, Table};

/// The columns that the fields of a row read.
pub struct Inputs {
    pub reads: Vec<usize>,
    /// For each field, its place in `reads`.
    pub places: Vec<Option<(usize, Scalar)>>,
}

impl Inputs {
    pub fn new(input: &Schema, fields: &[Description]) -> Result<Self, String> {
        let (mut reads, mut places) = (Vec::new(), Vec::new());
        for &Description { field, column, reads: is_readable, .. } in fields {
            let Some(index) = input.find(column)? else {
                places.push(None);
                continue;
            };
            let found = input.columns[index].column_type;
            if !is_readable(found) {
                return Err(format!(
                    "column \"{column}\" of {input} is {found}, which the plugin's field `{field}` cannot read; use `{}`",
                    rust_type(found)
                ));
            }
            let place = reads.iter().position(|&read| read == index).unwrap_or(reads.len());
            reads.extend((place == reads.len()).then_some(index));
            places.push(Some((place, found.scalar)));
        }
        Ok(Self { reads, places })
    }
}

pub struct Bound {
    inputs: Inputs,
    table: Table,
    /// The field of each computed column. One that replaces a column comes earlier in the table than in its struct.
    order: Vec<usize>,
}

impl Bound {
    /// The function is there for its types.
    pub fn new<'a, I: ReadRow<'a>, O: Outcome>(input: &Schema, _: impl Fn(I) -> O) -> Result<Self, String> {
        let fan_out = if O::FILTERS { FanOut::AtMostOne } else { FanOut::One };
        Self::of_fields(input, I::FIELDS, O::Computed::FIELDS, fan_out)
    }

    fn of_fields(
        input: &Schema,
        read: &[Description],
        computed: &[Description],
        fan_out: FanOut,
    ) -> Result<Self, String> {
        let mut table = Table::like(input).fan_out(fan_out);
        for (place, &Description { column, computes, .. }) in computed.iter().enumerate() {
            if computed[..place].iter().any(|earlier| earlier.column == column) {
                return Err(format!("two fields of the plugin compute the column \"{column}\"; rename one"));
            }
            match input.position(column) {
                Some(index) if input.key.contains(&(index as u32)) => {
                    return Err(format!(
                        "column \"{column}\" is in the key of {input}, so a function of rows cannot replace it; give \
                         the computed column another name"
                    ));
                }
                Some(index) => table.columns[index].content = Content::Computed(computes),
                None => table = table.compute(column, computes),
            }
        }
        let field_of = |name: &str| computed.iter().position(|field| field.column == name);
        let order = table.columns.iter().filter_map(|column| field_of(&column.name)).collect();
        Ok(Self { inputs: Inputs::new(input, read)?, table, order })
    }

    pub fn plan(&self) -> Plan {
        Plan::new([self.table.clone()]).reading(self.inputs.reads.iter().copied())
    }

    pub fn apply<'a, I: ReadRow<'a>, O: Outcome>(
        &self,
        batch: &'a Batch,
        function: impl Fn(I) -> O,
    ) -> Result<Output, Failure> {
        let readers = I::readers(&Sources { batch, places: &self.inputs.places })?;
        let fields = O::Computed::FIELDS;
        let mut builders: Vec<_> = fields.iter().map(|field| Builder::new(field.computes, batch.rows())).collect();
        let (mut sources, mut kept) = (vec![0; if O::FILTERS { batch.rows() } else { 0 }], 0);
        for row in 0..batch.rows() {
            let input = I::read(&readers, row).map_err(|fault| fault.at(row, I::FIELDS))?;
            let computed = function(input).computed().map_err(|message| Failure::at(row, message))?;
            if O::FILTERS {
                // With no branch, which a filter's answers would often mispredict.
                sources[kept] = row as u32;
                kept += usize::from(computed.is_some());
            }
            if let Some(computed) = computed {
                computed.write(&mut builders).map_err(|fault| fault.at(row, fields))?;
            }
        }
        sources.truncate(kept);
        Ok(self.output(sources, builders))
    }

    fn output(&self, sources: Vec<u32>, builders: Vec<Builder>) -> Output {
        let mut builders: Vec<_> = builders.into_iter().map(Some).collect();
        let computed = self.order.iter().filter_map(|&field| builders[field].take()).map(Builder::finish).collect();
        Rows { sources, computed }.into()
    }
}
