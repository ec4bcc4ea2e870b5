//! Random changes of every type, read back by our decoder and by an independent one.

use std::sync::Arc;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use serde_json::{Value, json};
use tailrace_core::{
    CellsBuilder, Changes, ChangesBuilder, Column, Identity, Op, Origin, Scalar, Stamp, Table, TableName, Type,
};

use super::{Decoder, Encoder, Format, Part};
use crate::{Log, avro};

const HEADER: &[u8] = b"head";
const WITH_SCHEMAS: Format = Format::Json { schemas: true };
const FORMATS: [Format; 3] = [Format::Avro, WITH_SCHEMAS, Format::Json { schemas: false }];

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
    let columns = types.map(|ty| Column { name: format!("\"{ty}\""), ty, id: None }).collect();
    let origin =
        Origin { connector: "postgresql".into(), table: TableName::new("public", "7 up"), ..Origin::default() };
    Arc::new(Table::captured(origin, columns, Identity::Key(vec![0])))
}

const TEXTS: [&str; 6] = ["", "null", "ü\0", "\"a\\\u{8}\u{c}\n\r\t\u{1f}/😀", "\\", "__debezium_unavailable_value"];

/// JSON has one NaN.
fn real(any: f64, random: &mut Rng) -> f64 {
    let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0];
    if any.is_nan() || random.bool() { special[random.usize(..4)] } else { any }
}

fn push_value(scalar: Scalar, random: &mut Rng, out: &mut CellsBuilder) {
    let number = random.i64(..) >> random.u32(..64);
    match scalar {
        Scalar::Boolean => out.push(u8::from(random.bool())),
        Scalar::Int64 => out.push([number, i64::MIN, i64::MAX][random.usize(..3)]),
        Scalar::Float32 => out.push(real(f32::from_bits(random.u32(..)).into(), random) as f32),
        Scalar::Float64 => out.push(real(f64::from_bits(random.u64(..)), random)),
        Scalar::Decimal { .. } => out.push(random.i128(..) >> random.u32(2..128)),
        Scalar::Timestamp | Scalar::TimestampTz => out.push([number, i64::MAX, -i64::MAX][random.usize(..3)]),
        Scalar::Interval => out.push(i128::from(number / 1000 * 1000) << 64 | i128::from(random.u64(..))),
        _ => match scalar.width() {
            Some(width) => out.push_bytes(&i128::from(number).to_le_bytes()[..width]),
            None => out.push_bytes(TEXTS[random.usize(..TEXTS.len())].as_bytes()),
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

fn encoder(table: Arc<Table>, format: Format) -> Encoder {
    Encoder::new(table, &Log::captured("shop"), format, |_| Ok(HEADER.into())).unwrap()
}

fn values(encoder: &Encoder, changes: &Changes) -> Vec<Vec<u8>> {
    let mut values = Vec::new();
    let sent = encoder.encode(changes, |message| {
        values.extend(message.value.map(Vec::from));
        Ok(())
    });
    sent.map(|()| values).unwrap()
}

#[test]
fn changes_come_back_the_same() {
    for format in FORMATS {
        let encoder = encoder(table(), format);
        let declaration = serde_json::from_slice(&crate::journal::json(&encoder.declaration())).unwrap();
        for seed in 0..60 {
            let sent = changes(&mut Rng::with_seed(seed));
            let mut decoder = Decoder::new(&declaration);
            let values = values(&encoder, &sent);
            values.iter().for_each(|value| decoder.decode(value).unwrap());
            assert_eq!(Decoder::sequence(&values[2], &declaration), Some(3));
            let received = decoder.finish().unwrap();
            assert_eq!((&received.ops, &received.stamps), (&sent.ops, &sent.stamps));
            for (received, sent) in received.columns.iter().zip(&sent.columns) {
                assert_eq!((&received.values, &received.absent), (&sent.values, &sent.absent), "{format:?} {seed}");
            }
        }
    }
}

#[test]
fn an_independent_reader_takes_just_the_whole_of_each_avro_message() {
    let schema = Schema::parse_str(&avro::schema(&table(), "shop.public.7-up", Part::Value).to_string()).unwrap();
    let (reader, encoder) = (GenericDatumReader::builder(&schema).build().unwrap(), encoder(table(), Format::Avro));
    for value in (0..20).flat_map(|seed| values(&encoder, &changes(&mut Rng::with_seed(seed)))) {
        let mut rest = &value[HEADER.len()..];
        reader.read_value(&mut rest).unwrap();
        assert!(rest.is_empty());
    }
}

fn conforms(value: &Value, schema: &Value) -> bool {
    let fits = |bits: u32| value.as_i64().is_some_and(|number| matches!(number >> (bits - 1), 0 | -1));
    match schema["type"].as_str().unwrap() {
        _ if value.is_null() => schema["optional"] == true,
        "struct" => {
            let (fields, members) = (schema["fields"].as_array().unwrap(), value.as_object().unwrap());
            fields.len() == members.len()
                && fields.iter().all(|field| conforms(&members[field["field"].as_str().unwrap()], field))
        }
        "array" => value.as_array().unwrap().iter().all(|element| conforms(element, &schema["items"])),
        "boolean" => value.is_boolean(),
        "int16" => fits(16),
        "int32" => fits(32),
        "int64" => fits(64),
        "float" | "double" => value.is_f64() || matches!(value.as_str(), Some("NaN" | "Infinity" | "-Infinity")),
        "bytes" => value.as_str().is_some_and(|text| BASE64_STANDARD.decode(text).is_ok()),
        other => other == "string" && value.is_string(),
    }
}

#[test]
fn an_independent_reader_finds_each_json_message_true_to_its_schema() {
    let encoder = encoder(table(), WITH_SCHEMAS);
    for seed in 0..20 {
        let sent = encoder.encode(&changes(&mut Rng::with_seed(seed)), |message| {
            for bytes in [message.key, message.value].into_iter().flatten() {
                let whole: Value = serde_json::from_slice(bytes).unwrap();
                assert!(conforms(&whole["payload"], &whole["schema"]), "{}", whole["payload"]);
            }
            Ok(())
        });
        sent.unwrap();
    }
}

/// Debezium writes 0.1880 as `B1g=`.
#[test]
fn the_json_keys_of_children_are_connects_and_are_routed_by_their_parent() {
    let column = |name: &str, scalar: Scalar| Column { name: name.into(), ty: scalar.into(), id: None };
    let columns = vec![column("n", Scalar::Int16), column("a b", Scalar::Decimal { precision: 5, scale: 4 })];
    let origin = Origin { table: TableName::new("public", "t"), ..Origin::default() };
    let table = Arc::new(Table::captured(origin, columns, Identity::Children { parent: vec![1], index: vec![0] }));
    let mut builder = ChangesBuilder::new(table.clone());
    builder.columns[0].push(-7_i16);
    builder.columns[1].push(1880_i128);
    builder.end_row(Op::Insert, Stamp::default());

    let mut seen = Vec::new();
    let sent = encoder(table, WITH_SCHEMAS).encode(&builder.finish().unwrap(), |message| {
        seen.extend([message.key, message.routing].map(|bytes| String::from_utf8(bytes.unwrap().into()).unwrap()));
        Ok(())
    });
    sent.unwrap();
    let decimal = json!({
        "type": "bytes", "optional": true, "name": "org.apache.kafka.connect.data.Decimal", "version": 1,
        "parameters": { "scale": "4", "connect.decimal.precision": "5" }, "field": "a b",
    });
    let fields = json!([decimal, { "type": "int16", "optional": true, "field": "n" }]);
    let schema = json!({ "type": "struct", "fields": fields, "optional": false, "name": "shop.public.t.Key" });
    let key = json!({ "schema": schema, "payload": { "a b": "B1g=", "n": -7 } });
    assert_eq!(serde_json::from_str::<Value>(&seen[0]).unwrap(), key);
    assert_eq!(seen[0].strip_prefix(&seen[1]), Some(r#","n":-7}}"#));
}

#[test]
fn a_message_that_is_cut_or_padded_is_refused_and_a_damaged_one_is_survived() {
    let mut random = Rng::with_seed(1);
    for (format, step) in FORMATS.into_iter().zip([3, 499, 11]) {
        let encoder = encoder(table(), format);
        let declaration = encoder.declaration();
        let decodes = |value: &[u8]| {
            let mut decoder = Decoder::new(&declaration);
            decoder.decode(value).is_some() && decoder.finish().is_ok()
        };
        for value in values(&encoder, &changes(&mut random)) {
            assert!(decodes(&value) && !decodes(&[&value[..], &[0]].concat()));
            for at in (0..value.len()).rev().step_by(step) {
                assert!(!decodes(&value[..at]));
                let mut damaged = value.clone();
                damaged[at] = random.u8(..);
                decodes(&damaged);
            }
        }
    }
}
