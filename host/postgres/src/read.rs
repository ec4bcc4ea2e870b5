//! Reads a table's rows in a transaction that has imported a snapshot.

use std::ops::Bound;
use std::time::Duration;

use tailrace_core::{Op, Result, Signal, Stamp, TableName, fatal};

use crate::catalog::oids;
use crate::codec::Codec;
use crate::libpq::{CopyData, Format, wait_readable};
use crate::pgoutput::{Cursor, Datum};
use crate::rows::{BATCH_BYTES, Raw, Rows, weight};
use crate::session::{Session, literal};
use crate::shape::{Shape, SourceColumn};
use crate::slices::Pages;

const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: u16 = u16::MAX;
/// Each answer is held whole, and these rows have large values.
const KEYS_PER_QUERY: usize = 64;

pub struct Locked<'a> {
    session: &'a mut Session,
    shape: &'a Shape,
}

impl<'a> Locked<'a> {
    /// `None` if the table is no longer as `shape` says; the transaction is then of no further use.
    ///
    /// A table that was rewritten or truncated after the snapshot looks empty to it, and in one that was altered a name
    /// may mean another column. Locking before the slot exists can deadlock, so this locks after, and compares with
    /// functions that see the present catalog whatever the snapshot.
    pub fn take(session: &'a mut Session, shape: &'a Shape) -> Result<Option<Self>> {
        let (oid, table) = (shape.oid, literal(&shape.name.quoted()));
        let numbers = oids(shape.columns.iter().map(|column| column.number));
        let names: Vec<_> = shape.columns.iter().map(|column| literal(&column.name)).collect();
        let files = oids(shape.leaves.iter().map(|leaf| leaf.file));
        let check = format!(
            "LOCK {} IN ACCESS SHARE MODE;
             SELECT {table}::regclass::oid = {oid}
                AND ARRAY[{}] = ARRAY(
                    SELECT (pg_identify_object_as_address('pg_class'::regclass, {oid}, number)).object_names[3]
                    FROM unnest({numbers}int[]) AS number)
                AND {files}oid[] = ARRAY(
                    SELECT pg_relation_filenode(relid)
                    FROM (SELECT {oid}::oid UNION SELECT relid FROM pg_partition_tree({oid})) AS tree (relid)
                    WHERE pg_relation_filenode(relid) IS NOT NULL ORDER BY relid)",
            shape.relation(),
            names.join(", "),
        );
        let is_same = match session.0.query(&check) {
            // No such table, or no such schema.
            Err(failure) if failure.is("42P01") || failure.is("3F000") => false,
            answer => answer?.text(0, 0) == "t",
        };
        Ok(is_same.then_some(Self { session, shape }))
    }

    fn select(&self) -> String {
        let columns: Vec<_> = self.shape.columns.iter().map(selection).collect();
        format!("SELECT {} FROM {} AS t", columns.join(", "), self.shape.relation())
    }

    /// Rows that share a key would silently become one.
    fn prove_key(&mut self) -> Result<()> {
        let Shape { name, key, columns, .. } = self.shape;
        // As text, since not every type has an equality.
        let cells: Vec<_> =
            key.iter().map(|&place| format!("{}::text", TableName::quote(&columns[place].name))).collect();
        let twins = format!("FROM {} GROUP BY {} HAVING count(*) > 1", self.shape.relation(), cells.join(", "));
        match self.session.run(&format!("SELECT EXISTS (SELECT {twins})"))?.text(0, 0) {
            "f" => Ok(()),
            _ => Err(fatal!(
                "the `key` of {name} is not unique in the source; give another, or mend the rows that this finds: \
                 SELECT {} {twins};",
                cells.join(", ")
            )),
        }
    }

    /// Sends at least one batch. After an error the session is of no further use.
    pub fn pages(
        mut self,
        pages: Pages,
        copy: u64,
        stamp: Stamp,
        mut send: impl FnMut(Raw) -> Result<()>,
    ) -> Result<()> {
        if self.shape.is_key_unproven && pages.0 == Bound::Unbounded {
            self.prove_key()?;
        }
        let bound = |page, operator| match page {
            Bound::Included(page) | Bound::Excluded(page) => format!("ctid {operator} '({page},0)'"),
            Bound::Unbounded => "true".into(),
        };
        // The planner must not read all of the table for each part of it.
        self.session.run(&format!(
            "SET LOCAL enable_seqscan = {}; SET LOCAL max_parallel_workers_per_gather = 0;
             COPY ({} WHERE {} AND {}) TO STDOUT (FORMAT binary)",
            pages == (Bound::Unbounded, Bound::Unbounded),
            self.select(),
            bound(pages.0, ">="),
            bound(pages.1, "<"),
        ))?;
        let Self { session: Session(connection), shape } = self;
        let (mut rows, mut bytes) = (Rows::of_query(shape, copy), 0);
        loop {
            let message = match connection.copy_data()? {
                CopyData::Message(message) => message,
                CopyData::End => return send(rows.take()?),
                CopyData::Pending => {
                    // Let the socket fill: being woken for each packet costs both sides more than the rows do.
                    connection.stop().sleep(Duration::from_micros(200))?;
                    connection.stop().check()?;
                    wait_readable(connection.socket(), Signal::TICK);
                    continue;
                }
            };
            let datums = row(&message, shape.columns.len())
                .ok_or_else(|| fatal!("Postgres sent a malformed row of {}", shape.name))?;
            if !datums.is_empty() {
                rows.push(Op::Read, stamp, &datums)?;
                bytes += weight(&message, datums.len());
            }
            if bytes >= BATCH_BYTES {
                bytes = 0;
                send(rows.take()?)?;
            }
        }
    }

    /// Sends the rows that have these keys, as updates. `keys` are their binary cells, end to end.
    pub fn keys(self, keys: &[&[u8]], copy: u64, stamp: Stamp, mut send: impl FnMut(Raw) -> Result<()>) -> Result<()> {
        let (shape, select) = (self.shape, self.select());
        let key = shape.key.iter().map(|&place| &shape.columns[place]);
        let (names, types): (Vec<_>, Vec<_>) =
            key.map(|column| (TableName::quote(&column.name), column.type_oid)).unzip();
        // An extension's equality is in its own schema, and only that one can use the index.
        let operators = self.session.run(&format!(
            "SELECT coalesce(oprnamespace::regnamespace::text, 'pg_catalog')
             FROM unnest({}oid[]) WITH ORDINALITY AS key (oid, place) JOIN pg_type t USING (oid)
             LEFT JOIN pg_operator ON (oprname, oprleft, oprright, oprnamespace) = ('=', t.oid, t.oid, typnamespace)
             ORDER BY place",
            oids(types.iter().copied())
        ))?;
        let equal = |(i, name)| format!("t.{name} OPERATOR({}.=) k.column{}", operators.text(i, 0), i + 1);
        let is_wanted = names.iter().enumerate().map(equal).collect::<Vec<_>>().join(" AND ");
        let mut rows = Rows::of_query(shape, copy);
        for cells in keys.chunks(KEYS_PER_QUERY * names.len()) {
            let parameters: Vec<_> = (1..=cells.len()).map(|n| format!("${n}")).collect();
            let tuples: Vec<_> = parameters.chunks(names.len()).map(|tuple| format!("({})", tuple.join(","))).collect();
            let sql =
                format!("{select} WHERE EXISTS (SELECT FROM (VALUES {}) AS k WHERE {is_wanted})", tuples.join(","));
            let answer = self.session.0.query_binary(&sql, &types, cells, Format::Binary)?;
            for row in 0..answer.len() {
                let cell = |column| answer.bytes(row, column).map_or(Datum::Null, Datum::Value);
                rows.push(Op::Update, stamp, &(0..shape.columns.len()).map(cell).collect::<Vec<_>>())?;
            }
            send(rows.take()?)?;
        }
        Ok(())
    }
}

fn selection(column: &SourceColumn) -> String {
    let name = TableName::quote(&column.name);
    match column.codec {
        // Not a cast, which for some types differs from the output that the log's values get; and not IS NULL, which
        // is also true of a composite of NULLs.
        Codec::Foreign(_) | Codec::Printed => format!("CASE WHEN num_nulls({name}) = 0 THEN format('%s', {name}) END"),
        Codec::Value(_) | Codec::Array(_) | Codec::ForeignArray(_) => name,
    }
}

/// Empty at the end of the table.
fn row(message: &[u8], columns: usize) -> Option<Vec<Datum<'_>>> {
    let mut cursor = Cursor(message.strip_prefix(HEADER).unwrap_or(message));
    let count = match cursor.u16()? {
        TRAILER => 0,
        count => Some(usize::from(count)).filter(|&count| count == columns)?,
    };
    let mut datums = Vec::with_capacity(count);
    for _ in 0..count {
        datums.push(cursor.nullable()?.map_or(Datum::Null, Datum::Value));
    }
    Some(datums)
}
