use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{ArrayRef, FixedSizeBinaryArray, ListArray};
use arrow_schema::DataType;
use tailrace_core::{Result, Signal, TableName, Type};
use tailrace_sql::{Client, Dialect, Field, Pipeliner};
use uuid::Uuid;

use crate::dialect::DuckDialect;
use crate::ffi::Connection;
use crate::file::{Access, SharedFile, grow_memory, make_room, memory_limit};

/// Other programs cannot ask for the file, so it is closed after this long without work.
const LINGER: Duration = Duration::from_secs(1);

pub struct DuckDb {
    file: SharedFile,
    pub(crate) dialect: DuckDialect,
    connection: Option<Connection>,
    last_used: Instant,
    /// The tables that this cycle has appended to.
    loaded: BTreeSet<TableName>,
}

impl DuckDb {
    pub fn open(path: &Path, access: Access, stop: &Signal) -> Result<Self> {
        let (file, dialect) = (SharedFile::new(path, access, stop)?, DuckDialect { catalog: String::new() });
        let mut this = Self { file, dialect, connection: None, last_used: Instant::now(), loaded: BTreeSet::new() };
        this.dialect.catalog = this.query("SELECT current_database()")?.concat().concat();
        Ok(this)
    }

    pub(crate) fn connection(&mut self) -> Result<&mut Connection> {
        self.last_used = Instant::now();
        let connection = self.connection.take().map_or_else(|| self.file.open(), Ok)?;
        Ok(self.connection.insert(connection))
    }
}

impl Client for DuckDb {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn execute(&mut self, sql: &str) -> Result<u64> {
        let changed = self.connection()?.execute(sql).map_err(grow_memory);
        log::trace!("{:?}: {sql}", self.last_used.elapsed());
        changed
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let mut rows = Vec::new();
        self.connection()?.query(sql, |row| {
            rows.push(row.iter().map(|cell| cell.unwrap_or_default().to_string()).collect());
            Ok(())
        })?;
        Ok(rows)
    }

    fn load(
        &mut self,
        table: &TableName,
        fields: &[Field],
        chunks: &mut dyn Iterator<Item = Result<Vec<ArrayRef>>>,
    ) -> Result<()> {
        if self.loaded.insert(table.clone()) && make_room(self.loaded.len(), fields.len()) {
            self.execute(&format!("SET memory_limit = '{}'", memory_limit()))?;
        }
        let (catalog, schema) = self.dialect.locate(&table.schema);
        let (catalog, schema) = (catalog.to_string(), schema.to_string());
        self.connection()?.append([&catalog, &schema, &table.name], fields, chunks).map_err(grow_memory)?;
        log::trace!("{:?}: loaded {table}", self.last_used.elapsed());
        Ok(())
    }

    fn scan(&mut self, sql: &str, types: &[Type], visit: &mut dyn FnMut(Vec<ArrayRef>) -> Result<()>) -> Result<bool> {
        // Each block is read once, so caching it only takes memory.
        self.execute(&format!("SET memory_limit = '{}'", memory_limit()))?;
        self.connection()?
            .scan(sql, |arrays| {
                let arrays = arrays.iter().zip(types).map(|(array, ty)| conform(array, &ty.arrow()));
                arrays.collect::<Option<_>>().map_or(Ok(false), |arrays| visit(arrays).map(|()| true))
            })
            .map_err(grow_memory)
    }

    fn has_savepoints(&self) -> bool {
        false
    }

    fn pipeliner(&mut self) -> Option<&mut dyn Pipeliner> {
        None
    }

    fn give_way(&mut self, quiet: Duration) -> Result<()> {
        self.loaded.clear();
        if self.connection.is_some() && (quiet >= LINGER || self.file.is_wanted()) {
            self.connection = None;
        }
        Ok(())
    }
}

/// The same values in the Arrow type that they were loaded from, unless the column's type is another.
fn conform(array: &ArrayRef, ty: &DataType) -> Option<ArrayRef> {
    Some(match (array.data_type(), ty) {
        (DataType::List(_), DataType::List(field)) => {
            let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::new(field.clone(), offsets, conform(&values, field.data_type())?, nulls))
        }
        (DataType::Utf8, &DataType::FixedSizeBinary(size)) => {
            let parse = |text: Option<&str>| text.map(Uuid::try_parse).transpose().ok();
            let uuids: Vec<_> = array.as_string::<i32>().iter().map(parse).collect::<Option<_>>()?;
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), size).ok()?)
        }
        (DataType::Timestamp(_, Some(_)), DataType::Timestamp(_, Some(zone))) => {
            Arc::new(array.as_primitive_opt::<TimestampMicrosecondType>()?.clone().with_timezone(zone.clone()))
        }
        (found, _) => (found == ty).then(|| array.clone())?,
    })
}
