//! A safe layer over DuckDB's C API, which takes Arrow arrays without a conversion of ours.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char};
use std::mem::zeroed;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::Arc;

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::{Array, ArrayRef, StructArray};
use arrow_schema::{DataType, Fields};
use libduckdb_sys::*;
use tailrace_core::{Error, Next, Result, Scalar, fatal};
use tailrace_sql::Field;

/// Left alone, an appender keeps a copy of 200,000 rows.
const FLUSH_BYTES: usize = 4 << 20;

/// A handle of the C API, destroyed on drop. Each destructor takes a handle that is still empty.
struct Owned<T>(T, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    /// All zeros is a valid `T`.
    unsafe fn empty(destroy: unsafe extern "C" fn(*mut T)) -> Self {
        // SAFETY: by this function's contract.
        Self(unsafe { zeroed() }, destroy)
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the destructor is the handle's own, and this is its last use.
        unsafe { (self.1)(&mut self.0) }
    }
}

fn c_string(text: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(text).map_err(|_| fatal!("DuckDB takes no NUL character in SQL or in a name"))
}

/// # Safety
/// `message` is NULL or a C string.
unsafe fn error(message: *const c_char) -> Error {
    // SAFETY: by this function's contract.
    let message = unsafe { if message.is_null() { c"unknown error" } else { CStr::from_ptr(message) } };
    let message = message.to_string_lossy();
    // The excerpt of SQL that may follow is of our statement, not the user's.
    let message = message.split("\n\nLINE ").next().unwrap_or_default();
    let may_pass = ["No space left on device", "Disk quota exceeded", "Could not set lock"]
        .iter()
        .any(|words| message.contains(words));
    if ["Constraint Error", "Conversion Error", "constraint failed", "constraint violat"]
        .iter()
        .any(|words| message.contains(words))
    {
        return Error::rejection(format!("DuckDB: {message}"));
    }
    Error::new(if may_pass { Next::Retry } else { Next::Stop }, format!("DuckDB: {message}"))
}

/// # Safety
/// `data` is NULL or was just returned by DuckDB.
unsafe fn check(data: duckdb_error_data) -> Result<()> {
    let data = Owned(data, duckdb_destroy_error_data);
    // SAFETY: by this function's contract.
    unsafe { if duckdb_error_data_has_error(data.0) { Err(error(duckdb_error_data_message(data.0))) } else { Ok(()) } }
}

pub struct Connection {
    // In the order of closing.
    connection: Owned<duckdb_connection>,
    _database: Owned<duckdb_database>,
}

impl Connection {
    pub fn open(path: &Path, settings: &[(&str, &str)]) -> Result<Self> {
        // SAFETY: each handle is created before its use and owned until its end, and the strings outlive the calls.
        unsafe {
            let mut config = Owned::empty(duckdb_destroy_config);
            duckdb_create_config(&mut config.0);
            for &(name, value) in settings {
                duckdb_set_config(config.0, c_string(name)?.as_ptr(), c_string(value)?.as_ptr());
            }
            let (path, mut message) = (c_string(path.as_os_str().as_encoded_bytes())?, null_mut());
            let (mut database, mut connection) = (Owned::empty(duckdb_close), Owned::empty(duckdb_disconnect));
            if duckdb_open_ext(path.as_ptr(), &mut database.0, config.0, &mut message) != DuckDBSuccess
                || duckdb_connect(database.0, &mut connection.0) != DuckDBSuccess
            {
                let error = error(message);
                duckdb_free(message.cast());
                return Err(error);
            }
            Ok(Self { connection, _database: database })
        }
    }

    fn run(&mut self, sql: &str) -> Result<Owned<duckdb_result>> {
        // SAFETY: the connection is open, and the result is filled in whether or not the query fails.
        unsafe {
            let mut result = Owned::empty(duckdb_destroy_result);
            let failed = duckdb_query(self.connection.0, c_string(sql)?.as_ptr(), &mut result.0) != DuckDBSuccess;
            if failed { Err(error(duckdb_result_error(&mut result.0))) } else { Ok(result) }
        }
    }

    pub fn execute(&mut self, sql: &str) -> Result<u64> {
        // SAFETY: the result is valid.
        self.run(sql).map(|mut result| unsafe { duckdb_rows_changed(&mut result.0) })
    }

    /// Calls `visit` with each row of a query whose columns are all `VARCHAR`.
    pub fn query(&mut self, sql: &str, mut visit: impl FnMut(&[Option<&str>]) -> Result<()>) -> Result<()> {
        let mut result = self.run(sql)?;
        // SAFETY: every column is checked to hold strings, which are UTF-8 and live as long as their chunk.
        unsafe {
            let columns = duckdb_column_count(&mut result.0);
            if (0..columns).any(|column| duckdb_column_type(&mut result.0, column) != DUCKDB_TYPE_DUCKDB_TYPE_VARCHAR) {
                return Err(fatal!("a column of DuckDB's answer is not text"));
            }
            loop {
                let chunk = Owned(duckdb_fetch_chunk(result.0), duckdb_destroy_data_chunk);
                if chunk.0.is_null() {
                    return Ok(());
                }
                let vectors = (0..columns).map(|column| duckdb_data_chunk_get_vector(chunk.0, column));
                let vectors: Vec<_> = vectors
                    .map(|vector| (duckdb_vector_get_data(vector), duckdb_vector_get_validity(vector)))
                    .collect();
                for row in 0..duckdb_data_chunk_get_size(chunk.0) {
                    let cells = vectors.iter().map(|&(data, validity)| {
                        duckdb_validity_row_is_valid(validity, row).then(|| {
                            let string = data.cast::<duckdb_string_t>().add(row as usize);
                            let (start, len) = (duckdb_string_t_data(string), duckdb_string_t_length(*string));
                            std::str::from_utf8_unchecked(std::slice::from_raw_parts(start.cast(), len as usize))
                        })
                    });
                    visit(&cells.collect::<Vec<_>>())?;
                }
            }
        }
    }

    /// Calls `visit` with each chunk of a query's answer, which is never held whole. Returns false once that does.
    pub fn scan(&mut self, sql: &str, mut visit: impl FnMut(&[ArrayRef]) -> Result<bool>) -> Result<bool> {
        // SAFETY: each handle is created before its use and owned until its end. Arrow's FFI types are the C Data
        // Interface's, and every chunk has the types of the schema, which was made from the same result and options.
        unsafe {
            let (mut statement, mut result) =
                (Owned::empty(duckdb_destroy_prepare), Owned::empty(duckdb_destroy_result));
            if duckdb_prepare(self.connection.0, c_string(sql)?.as_ptr(), &mut statement.0) != DuckDBSuccess {
                return Err(error(duckdb_prepare_error(statement.0)));
            }
            if duckdb_execute_prepared_streaming(statement.0, &mut result.0) != DuckDBSuccess {
                return Err(error(duckdb_result_error(&mut result.0)));
            }
            let options = Owned(duckdb_result_get_arrow_options(&mut result.0), duckdb_destroy_arrow_options);
            let count = duckdb_column_count(&mut result.0);
            let column_type =
                |column| Owned(duckdb_column_logical_type(&mut result.0, column), duckdb_destroy_logical_type);
            let owned: Vec<_> = (0..count).map(column_type).collect();
            let (mut types, mut names): (Vec<_>, Vec<_>) = owned.iter().map(|ty| (ty.0, c"".as_ptr())).unzip();
            let mut schema = FFI_ArrowSchema::empty();
            check(duckdb_to_arrow_schema(
                options.0,
                types.as_mut_ptr(),
                names.as_mut_ptr(),
                count,
                (&raw mut schema).cast(),
            ))?;
            let row_type = DataType::try_from(&schema)?;
            loop {
                let chunk = Owned(duckdb_fetch_chunk(result.0), duckdb_destroy_data_chunk);
                if chunk.0.is_null() {
                    let failure = duckdb_result_error(&mut result.0);
                    return if failure.is_null() { Ok(true) } else { Err(error(failure)) };
                }
                let mut array = FFI_ArrowArray::empty();
                check(duckdb_data_chunk_to_arrow(options.0, chunk.0, (&raw mut array).cast()))?;
                if !visit(StructArray::from(from_ffi_and_data_type(array, row_type.clone())?).columns())? {
                    return Ok(false);
                }
            }
        }
    }

    pub fn append(
        &mut self,
        [catalog, schema, table]: [&str; 3],
        fields: &[Field],
        chunks: &mut dyn Iterator<Item = Result<Vec<ArrayRef>>>,
    ) -> Result<()> {
        unsafe extern "C" fn destroy_appender(appender: *mut duckdb_appender) {
            // SAFETY: `Owned` calls this once. Errors are met by the flush before.
            unsafe { duckdb_appender_destroy(appender) };
        }
        let connection = self.connection.0;
        let (catalog, schema, table) = (c_string(catalog)?, c_string(schema)?, c_string(table)?);
        let mut arrow_schema = FFI_ArrowSchema::try_from(DataType::Struct(fields.iter().map(labelled).collect()))?;
        let plain: Fields = fields.iter().map(|field| arrow_schema::Field::new("", field.ty.arrow(), true)).collect();
        // SAFETY: Arrow's FFI types are the C Data Interface's, and each array is checked to be of its field's type.
        // DuckDB takes an array by clearing its release callback, so just one side frees it.
        unsafe {
            let mut types = Owned::empty(duckdb_destroy_arrow_converted_schema);
            check(duckdb_schema_from_arrow(connection, (&raw mut arrow_schema).cast(), &mut types.0))?;
            let mut appender = Owned::empty(destroy_appender);
            let created = duckdb_appender_create_ext(
                connection,
                catalog.as_ptr(),
                schema.as_ptr(),
                table.as_ptr(),
                &mut appender.0,
            );
            let expect =
                |state| if state == DuckDBSuccess { Ok(()) } else { Err(error(duckdb_appender_error(appender.0))) };
            expect(created)?;
            for field in fields {
                expect(duckdb_appender_add_column(appender.0, c_string(field.name.as_str())?.as_ptr()))?;
            }
            let mut unflushed = 0;
            for arrays in chunks {
                let rows = StructArray::try_new(plain.clone(), arrays?, None)?;
                let size = duckdb_vector_size() as usize;
                for start in (0..rows.len()).step_by(size) {
                    let mut array = FFI_ArrowArray::new(&rows.slice(start, size.min(rows.len() - start)).into_data());
                    let mut chunk = Owned::empty(duckdb_destroy_data_chunk);
                    check(duckdb_data_chunk_from_arrow(connection, (&raw mut array).cast(), types.0, &mut chunk.0))?;
                    expect(duckdb_append_data_chunk(appender.0, chunk.0))?;
                }
                unflushed += rows.get_array_memory_size();
                if unflushed >= FLUSH_BYTES {
                    unflushed = 0;
                    expect(duckdb_appender_flush(appender.0))?;
                }
            }
            expect(duckdb_appender_flush(appender.0))
        }
    }
}

/// The field with the extension name by which DuckDB knows a UUID or JSON.
fn labelled(field: &Field) -> arrow_schema::Field {
    let extension = match field.ty.scalar {
        Scalar::Uuid => Some("arrow.uuid"),
        Scalar::Json => Some("arrow.json"),
        _ => None,
    };
    let metadata: HashMap<_, _> =
        extension.map(|name| ("ARROW:extension:name".into(), name.into())).into_iter().collect();
    let value = arrow_schema::Field::new(&field.name, field.ty.scalar.arrow(), true).with_metadata(metadata);
    if field.ty.list { arrow_schema::Field::new(&field.name, DataType::List(Arc::new(value)), true) } else { value }
}
