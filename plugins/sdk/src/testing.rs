//! Runs a whole transform natively, from typed rows to typed rows.

use crate::row::{Builder, Inputs, ReadRow, Sources};
use crate::{Batch, Cells, Content, Failure, FanOut, Row, Schema, Transform};

/// The tables that came out, with their kept and computed columns.
#[derive(Debug)]
pub struct Tables(Vec<(Schema, Batch)>);

/// Prepares `T` with a config in JSON, and applies it to a table `public.rows` with no key and a column for each field.
///
/// For a [`transform`](crate::transform), `T` is the function's name.
pub fn run<T: Transform>(config: &str, rows: &[impl Row]) -> Result<Tables, Failure> {
    let input = schema_of(rows);
    let mut transform: T = crate::prepare(config, &input, None).map_err(Failure::new)?;
    let plan = transform.plan();
    let all = columns(rows.iter())?;
    let output = transform
        .apply(&Batch::new(rows.len(), plan.reads.iter().map(|&read| all[read as usize].clone()).collect()))?;
    let plan = output.revision.map_or(plan, |revision| revision.plan);
    let tables = plan.tables.iter().zip(output.tables).map(|(table, output)| {
        let sources = if table.fan_out == FanOut::One { (0..rows.len() as u32).collect() } else { output.sources };
        let kept = columns(sources.iter().map(|&source| &rows[source as usize]))?;
        let (mut schema, mut cells) = (Schema::new(&input.namespace, &table.name), Vec::new());
        let mut computed = output.computed.into_iter();
        for column in &table.columns {
            let (column_type, content) = match column.content {
                Content::Kept(index) => (input.columns[index as usize].column_type, kept.get(index as usize).cloned()),
                Content::Computed(column_type) => (column_type, computed.next()),
                Content::Converted(conversion) => (conversion.column_type, computed.next()),
            };
            cells.push(content.ok_or_else(|| Failure::new(format!("`apply` left out column \"{}\"", column.name)))?);
            schema = schema.column(&column.name, column_type);
        }
        Ok((schema, Batch::new(sources.len(), cells)))
    });
    tables.collect::<Result<_, _>>().map(Tables)
}

impl Tables {
    /// The rows of the first table, as any struct that names some of its columns.
    pub fn rows<'a, R: ReadRow<'a>>(&'a self) -> Result<Vec<R>, Failure> {
        self.rows_of(self.0.first().map_or("rows", |(schema, _)| &schema.name))
    }

    pub fn rows_of<'a, R: ReadRow<'a>>(&'a self, table: &str) -> Result<Vec<R>, Failure> {
        let found = self.0.iter().find(|(schema, _)| schema.name == table);
        let (schema, batch) = found.ok_or_else(|| Failure::new(format!("the plan has no table \"{table}\"")))?;
        let Inputs { reads, places } = Inputs::new(schema, R::FIELDS).map_err(Failure::new)?;
        let places: Vec<_> = places.iter().map(|place| place.map(|(read, scalar)| (reads[read], scalar))).collect();
        let readers = R::readers(&Sources { batch, places: &places })?;
        (0..batch.rows()).map(|row| R::read(&readers, row).map_err(|fault| fault.at(row, R::FIELDS))).collect()
    }
}

/// The table `public.rows`, with the columns that `R` would compute.
pub fn schema<R: Row>() -> Schema {
    R::FIELDS.iter().fold(Schema::new("public", "rows"), |schema, field| schema.column(field.column, field.computes))
}

fn schema_of<R: Row>(_: &[R]) -> Schema {
    schema::<R>()
}

/// One column for each field.
pub fn columns<'a, R: Row + 'a>(rows: impl IntoIterator<Item = &'a R>) -> Result<Vec<Cells>, Failure> {
    let mut builders: Vec<_> = R::FIELDS.iter().map(|field| Builder::new(field.computes, 0)).collect();
    for (index, row) in rows.into_iter().enumerate() {
        row.write(&mut builders).map_err(|fault| fault.at(index, R::FIELDS))?;
    }
    Ok(builders.into_iter().map(Builder::finish).collect())
}
