//! Between the host's types and the contract's. Nothing that a guest returns is trusted.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use tailrace_core::calendar::MICROS_PER_DAY;
use tailrace_core::{
    Content, Conversion, FanOut, Output, OutputColumn, OutputRows, OutputTable, Parts, Plan, Reader, Result, Scalar,
    Table, Type, fatal,
};

use crate::bindings::tailrace::plugin::types as wit;

/// Defines both directions from one list.
macro_rules! scalars {
    ($($name:ident)*) => {
        fn guest_scalar(scalar: Scalar) -> wit::Scalar {
            match scalar {
                Scalar::Decimal { precision, scale } => wit::Scalar::Decimal(wit::DecimalSize { precision, scale }),
                $(Scalar::$name => wit::Scalar::$name,)*
            }
        }

        fn host_scalar(scalar: wit::Scalar) -> Result<Scalar> {
            match scalar {
                wit::Scalar::Decimal(wit::DecimalSize { precision, scale }) => {
                    let fits = (1..=Scalar::MAX_PRECISION).contains(&precision) && scale <= precision;
                    let unfit = || fatal!("its plan has decimal({precision},{scale}); use 1 to 38 digits, or numeric");
                    fits.then_some(Scalar::Decimal { precision, scale }).ok_or_else(unfit)
                }
                $(wit::Scalar::$name => Ok(Scalar::$name),)*
            }
        }
    };
}
scalars! {
    Boolean Int16 Int32 Int64 Float32 Float64 Numeric Text Bytes Date Time Timestamp TimestampTz Interval Uuid Json
}

pub fn with_schema<T>(table: &Table, call: impl FnOnce(wit::Schema) -> T) -> T {
    let columns = table.columns.iter().map(|column| wit::Column {
        name: &column.name,
        column_type: wit::ColumnType { scalar: guest_scalar(column.ty.scalar), is_list: column.ty.list },
    });
    call(wit::Schema {
        namespace: &table.name.schema,
        name: &table.name.name,
        columns: &columns.collect::<Vec<_>>(),
        key: &table.identity.key().into_iter().map(|column| column as u32).collect::<Vec<_>>(),
        upcoming: &table.upcoming.iter().map(String::as_str).collect::<Vec<_>>(),
    })
}

pub fn plan(plan: wit::Plan) -> Result<Plan> {
    let indexes = |indexes: Vec<u32>| indexes.into_iter().map(|index| index as usize).collect();
    let ty = |ty: wit::ColumnType| host_scalar(ty.scalar).map(|scalar| Type { scalar, list: ty.is_list });
    let column = |column: wit::OutputColumn| {
        let content = match column.content {
            wit::Content::Kept(input) => Content::Kept(input as usize),
            wit::Content::Computed(computed) => Content::Computed(ty(computed)?),
            wit::Content::Converted(wit::Conversion { source, column_type, is_one_to_one, is_revealing }) => {
                Content::Converted(Conversion {
                    source: source as usize,
                    ty: ty(column_type)?,
                    is_one_to_one,
                    is_revealing,
                })
            }
        };
        Ok(OutputColumn { name: column.name, content })
    };
    let table = |table: wit::OutputTable| {
        Ok(OutputTable {
            name: table.name,
            fan_out: match table.fan_out {
                wit::FanOut::One => FanOut::One,
                wit::FanOut::AtMostOne => FanOut::AtMostOne,
                wit::FanOut::Many => FanOut::Many,
            },
            columns: table.columns.into_iter().map(column).collect::<Result<_>>()?,
            child_key: indexes(table.child_key),
            upcoming: table.upcoming,
        })
    };
    Ok(Plan {
        reads: indexes(plan.reads),
        tables: plan.tables.into_iter().map(table).collect::<Result<_>>()?,
        open: plan.open,
    })
}

/// A column's buffers, which the contract's cells borrow so that the only copy is the one into the guest.
pub struct Input {
    scalar: Scalar,
    parts: Parts,
}

impl Input {
    pub fn new(array: &ArrayRef, ty: Type) -> Self {
        // The contract's bits start at a byte.
        let align = |nulls: Option<NullBuffer>| {
            nulls.map(|nulls| BooleanBuffer::new(nulls.inner().sliced(), 0, nulls.len()).into())
        };
        let Parts { data, offsets, nulls, lists } = Parts::of(array, ty);
        let lists = lists.map(|(offsets, nulls)| (offsets, align(nulls)));
        Self { scalar: ty.scalar, parts: Parts { data, offsets, nulls: align(nulls), lists } }
    }

    pub fn cells(&self) -> wit::CellsParam<'_> {
        fn valid(nulls: &Option<NullBuffer>) -> Option<&[u8]> {
            nulls.as_ref().map(|nulls| &nulls.validity()[..nulls.len().div_ceil(8)])
        }
        let Parts { data, offsets, nulls, lists } = &self.parts;
        let values = match (self.scalar, self.scalar.width(), offsets) {
            (_, _, Some(offsets)) => {
                wit::ValuesParam::Strings(wit::StringsParam { offsets: offsets.inner().typed_data(), data })
            }
            (Scalar::Boolean, ..) => wit::ValuesParam::Booleans(data),
            (Scalar::Float32, ..) => wit::ValuesParam::Float32s(data.typed_data()),
            (Scalar::Float64, ..) => wit::ValuesParam::Float64s(data.typed_data()),
            (_, Some(2), _) => wit::ValuesParam::Int16s(data.typed_data()),
            (_, Some(4), _) => wit::ValuesParam::Int32s(data.typed_data()),
            (_, Some(8), _) => wit::ValuesParam::Int64s(data.typed_data()),
            _ => wit::ValuesParam::Fixed(data),
        };
        let lists = lists
            .as_ref()
            .map(|(offsets, nulls)| wit::ListsParam { offsets: offsets.inner().typed_data(), valid: valid(nulls) });
        wit::CellsParam { values, valid: valid(nulls), lists }
    }
}

/// Checks the output for `rows` input rows against `current`, which a revision replaces.
pub fn output(output: wit::Output, current: &mut Plan, rows: usize) -> Result<Output> {
    let mut revision = None;
    if let Some(revised) = output.revision {
        *current = plan(revised.plan)?;
        revision = Some((current.clone(), revised.discovered));
    }
    if output.tables.len() != current.tables.len() {
        return Err(fatal!("it has {} tables, and the plan has {}", output.tables.len(), current.tables.len()));
    }
    let tables = output.tables.into_iter().zip(&current.tables).map(|(output, planned)| {
        output_rows(output, planned, rows).map_err(|error| error.within(format_args!("table {}", planned.name)))
    });
    Ok(Output { revision, tables: tables.collect::<Result<_>>()? })
}

fn output_rows(output: wit::OutputRows, planned: &OutputTable, input_rows: usize) -> Result<OutputRows> {
    let wit::OutputRows { sources, computed } = output;
    let (rows, in_order) = match planned.fan_out {
        FanOut::One => (input_rows, sources.is_empty()),
        FanOut::AtMostOne => (sources.len(), sources.is_sorted_by(|a, b| a < b)),
        FanOut::Many => (sources.len(), sources.is_sorted()),
    };
    if !in_order || sources.last().is_some_and(|&last| last as usize >= input_rows) {
        return Err(fatal!("its source rows are out of order, out of range, or more than its fan-out allows"));
    }
    let wanted = planned.columns.iter().filter_map(|column| Some((&column.name, column.content.returned()?)));
    if wanted.clone().count() != computed.len() {
        return Err(fatal!("it has {} computed columns, and the plan has {}", computed.len(), wanted.count()));
    }
    let computed = wanted
        .zip(computed)
        .map(|((name, ty), cells)| array(cells, ty, rows).map_err(|error| error.within(format_args!("column {name}"))));
    Ok(OutputRows { sources, computed: computed.collect::<Result<_>>()? })
}

fn array(cells: wit::CellsResult, ty: Type, rows: usize) -> Result<ArrayRef> {
    let signed = |offsets: Vec<u32>| ScalarBuffer::<i32>::from(Buffer::from_vec(offsets));
    let is_integer =
        |width| ty.scalar.width() == Some(width) && !matches!(ty.scalar, Scalar::Float32 | Scalar::Float64);
    let (len, data, offsets) = match cells.values {
        wit::ValuesResult::Booleans(values) if ty.scalar == Scalar::Boolean => {
            (values.len(), Buffer::from_vec(values), None)
        }
        wit::ValuesResult::Float32s(values) if ty.scalar == Scalar::Float32 => {
            (values.len(), Buffer::from_vec(values), None)
        }
        wit::ValuesResult::Float64s(values) if ty.scalar == Scalar::Float64 => {
            (values.len(), Buffer::from_vec(values), None)
        }
        wit::ValuesResult::Int16s(values) if is_integer(2) => (values.len(), Buffer::from_vec(values), None),
        wit::ValuesResult::Int32s(values) if is_integer(4) => (values.len(), Buffer::from_vec(values), None),
        wit::ValuesResult::Int64s(values) if is_integer(8) => (values.len(), Buffer::from_vec(values), None),
        wit::ValuesResult::Fixed(bytes) if is_integer(16) => (bytes.len() / 16, Buffer::from_vec(bytes), None),
        wit::ValuesResult::Strings(wit::StringsResult { offsets, data }) => {
            (offsets.len().saturating_sub(1), Buffer::from_vec(data), Some(signed(offsets)))
        }
        _ => return Err(fatal!("its values are not of type {ty}")),
    };
    let lists = match cells.lists {
        Some(lists) => Some((signed(lists.offsets), nulls(lists.valid, rows)?)),
        None => None,
    };
    let array = Parts { data, offsets, nulls: nulls(cells.valid, len)?, lists }.into_array(ty)?;
    if array.len() != rows {
        return Err(fatal!("it has {} cells for {rows} rows", array.len()));
    }
    match has_valid_values(&array, ty, len) {
        true => Ok(array),
        false => Err(fatal!("a value is not a valid {ty}")),
    }
}

fn nulls(valid: Option<Vec<u8>>, len: usize) -> Result<Option<NullBuffer>> {
    match valid {
        Some(bits) if bits.len() < len.div_ceil(8) => Err(fatal!("it has too few validity bits")),
        bits => Ok(bits.map(|bits| BooleanBuffer::new(Buffer::from_vec(bits), 0, len).into())),
    }
}

/// What the layout does not show.
fn has_valid_values(array: &ArrayRef, ty: Type, len: usize) -> bool {
    let reader = Reader::new(array, ty);
    let mut values = (0..len).filter_map(|i| reader.value(i));
    let last_word = |value: &[u8]| value.last_chunk().map_or(0, |bytes| i64::from_le_bytes(*bytes));
    match ty.scalar {
        Scalar::Decimal { precision, .. } => {
            let limit = 10u128.pow(precision.into());
            values.all(|value| value.try_into().is_ok_and(|bytes| i128::from_le_bytes(bytes).unsigned_abs() < limit))
        }
        Scalar::Numeric => values.all(|value| {
            let unsigned = value.strip_prefix(b"-").unwrap_or(value);
            let is_digits = |part: &[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
            value == b"NaN" || unsigned == b"Infinity" || unsigned.splitn(2, |&byte| byte == b'.').all(is_digits)
        }),
        Scalar::Time => values.all(|value| (0..=MICROS_PER_DAY).contains(&last_word(value))),
        Scalar::Interval => values.all(|value| last_word(value) % 1000 == 0),
        Scalar::Json => values.all(|value| serde_json::from_slice::<serde::de::IgnoredAny>(value).is_ok()),
        _ => true,
    }
}

#[cfg(test)]
mod tests;
