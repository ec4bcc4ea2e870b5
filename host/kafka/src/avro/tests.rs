//! Random changes of every type, read back by our decoder and by an independent one.

use std::sync::Arc;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use fastrand::Rng;
use tailrace_core::{
    CellsBuilder, Changes, ChangesBuilder, Column, Identity, Op, Origin, Scalar, Stamp, Table, TableName, Type,
};

use super::{Decoder, Encoder, schema};
use crate::envelope::Part;

const HEADER: &[u8] = b"head";

fn table() -> Arc<Table> {
    use Scalar::*;
    let decimal = Decimal { precision: 38, scale: 4 };
    let scalars = [
        Int64,
        Boolean,
        Int16,
        Int32,
        Float32,
        Float64,
        decimal,
        Numeric,
        Text,
        Bytes,
        Date,
        Time,
        Timestamp,
        TimestampTz,
        Interval,
        Uuid,
        Json,
    ];
    let types = [false, true].into_iter().flat_map(|list| scalars.map(|scalar| Type { scalar, list }));
    let columns = types.map(|ty| Column { name: ty.to_string(), ty, id: None }).collect();
    let origin =
        Origin { connector: "postgresql".into(), table: TableName::new("public", "7 up"), ..Origin::default() };
    Arc::new(Table::captured(origin, columns, Identity::Key(vec![0])))
}

fn push_value(scalar: Scalar, random: &mut Rng, out: &mut CellsBuilder) {
    let number = random.i64(..) >> random.u32(..64);
    match scalar {
        Scalar::Boolean => out.push(u8::from(random.bool())),
        Scalar::Decimal { .. } => out.push(random.i128(..) >> random.u32(2..128)),
        Scalar::Timestamp | Scalar::TimestampTz => out.push([number, i64::MAX, -i64::MAX][random.usize(..3)]),
        Scalar::Interval => out.push(i128::from(number / 1000 * 1000) << 64 | i128::from(random.u64(..))),
        _ => match scalar.width() {
            Some(width) => out.push_bytes(&i128::from(number).to_le_bytes()[..width]),
            None => out.push_bytes(["", "ü\0", "__debezium_unavailable_value"][random.usize(..3)].as_bytes()),
        },
    }
}

fn changes(random: &mut Rng) -> Changes {
    use Op::*;
    let (table, mut builder) = (table(), ChangesBuilder::new(table()));
    let kinds: [&[Op]; 8] = [
        &[Read],
        &[Insert],
        &[Update],
        &[Before, Patch],
        &[MovedFrom, Update],
        &[Delete],
        &[DeleteChildren],
        &[Truncate],
    ];
    for (ops, sequence) in kinds.into_iter().zip(1..) {
        let stamp = Stamp { sequence, position: sequence / 3, transaction: 7, committed_at: -5 };
        for &op in ops {
            if op == Truncate {
                builder.push_truncate(stamp);
                continue;
            }
            for (i, (Column { ty, .. }, cells)) in table.columns.iter().zip(&mut builder.columns).enumerate() {
                match if i == 0 { 2 } else { random.u8(..5) } {
                    0 => cells.push_absent_cell(),
                    1 => cells.push_null_cell(),
                    _ if !ty.list => push_value(ty.scalar, random, cells),
                    elements => {
                        (2..elements).for_each(|_| {
                            if random.bool() { push_value(ty.scalar, random, cells) } else { cells.push_null() }
                        });
                        cells.end_list();
                    }
                }
            }
            builder.end_row(op, stamp);
        }
    }
    builder.finish().unwrap()
}

fn values(changes: &Changes) -> Vec<Vec<u8>> {
    let mut values = Vec::new();
    let encoder = Encoder::new(table(), "shop", HEADER.into(), Some(Vec::new()));
    let sent = encoder.encode(changes, |message| {
        values.extend(message.value.map(Vec::from));
        Ok(())
    });
    sent.map(|()| values).unwrap()
}

#[test]
fn changes_come_back_the_same() {
    for seed in 0..100 {
        let sent = changes(&mut Rng::with_seed(seed));
        let mut decoder = Decoder::new(table(), HEADER);
        values(&sent).iter().for_each(|value| decoder.decode(value).unwrap());
        let received = decoder.finish().unwrap();
        assert_eq!((&received.ops, &received.stamps), (&sent.ops, &sent.stamps));
        for (received, sent) in received.columns.iter().zip(&sent.columns) {
            assert_eq!((&received.values, &received.absent), (&sent.values, &sent.absent), "seed {seed}");
        }
    }
}

#[test]
fn an_independent_reader_takes_just_the_whole_of_each_message() {
    let schema = Schema::parse_str(&schema(&table(), "shop.public.7-up", Part::Value).to_string()).unwrap();
    let reader = GenericDatumReader::builder(&schema).build().unwrap();
    for value in (0..20).flat_map(|seed| values(&changes(&mut Rng::with_seed(seed)))) {
        let mut rest = &value[HEADER.len()..];
        reader.read_value(&mut rest).unwrap();
        assert!(rest.is_empty());
    }
}

#[test]
fn a_message_that_is_cut_or_padded_is_refused_and_a_damaged_one_is_survived() {
    let mut random = Rng::with_seed(1);
    let decodes = |value: &[u8]| {
        let mut decoder = Decoder::new(table(), HEADER);
        decoder.decode(value).is_some() && decoder.finish().is_ok()
    };
    for value in values(&changes(&mut random)) {
        assert!(decodes(&value) && !decodes(&[&value[..], &[0]].concat()));
        for at in (0..value.len()).step_by(3) {
            assert!(!decodes(&value[..at]));
            let mut damaged = value.clone();
            damaged[at] = random.u8(..);
            decodes(&damaged);
        }
    }
}
