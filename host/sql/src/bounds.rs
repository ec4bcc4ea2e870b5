//! A predicate on the least and greatest values among some rows, so that the target can skip partitions and blocks.

use tailrace_core::{Changes, Reader, Scalar, calendar};

use crate::coalesce::Place;
use crate::rows::Rows;

/// The years 1 to 9999, which every dialect can write, in days since 1970.
const WRITABLE_DAYS: std::ops::Range<i64> = -719_162..2_932_897;

/// `None` for a column with a NULL or absent cell among them, or of a type whose order a collation or NaN could change.
pub fn between(rows: &Rows, run: &[Changes], column: usize, places: &[Place]) -> Option<String> {
    let ty = rows.table.columns[column].ty;
    let literal: fn(i64) -> Option<String> = match ty.scalar {
        _ if ty.list || !rows.is_native(column) => return None,
        Scalar::Int16 | Scalar::Int32 | Scalar::Int64 => |number| Some(number.to_string()),
        Scalar::Date => |days| WRITABLE_DAYS.contains(&days).then(|| calendar::date_text(days as i32)),
        Scalar::Timestamp | Scalar::TimestampTz => |micros| {
            WRITABLE_DAYS.contains(&micros.div_euclid(calendar::MICROS_PER_DAY)).then(|| calendar::instant_text(micros))
        },
        _ => return None,
    };
    let readers: Vec<Reader> = run.iter().map(|batch| batch.reader(column)).collect();
    let (mut least, mut greatest) = (i64::MAX, i64::MIN);
    for &(batch, row) in places {
        let value = match *readers[batch].value(row)? {
            [a, b] => i16::from_ne_bytes([a, b]).into(),
            [a, b, c, d] => i32::from_ne_bytes([a, b, c, d]).into(),
            ref bytes => i64::from_ne_bytes(bytes.try_into().ok()?),
        };
        (least, greatest) = (least.min(value), greatest.max(value));
    }
    let constant = |value| Some(rows.constant(&literal(value)?, ty));
    Some(format!("{} BETWEEN {} AND {}", rows.stored(column), constant(least)?, constant(greatest)?))
}
