//! Write a Tailrace transform. The simplest is a function of one [`Row`], marked with [`transform`]:
//!
//! ```
//! use tailrace_plugin::{Decimal, Row};
//!
//! #[derive(serde::Deserialize)]
//! struct Config {
//!     minimum: Decimal,
//! }
//!
//! #[derive(Row)]
//! struct Order<'a> {
//!     status: &'a str,
//!     total: Option<Decimal>,
//! }
//!
//! #[tailrace_plugin::transform]
//! fn keep(config: &Config, order: Order) -> bool {
//!     order.status != "draft" && order.total.is_some_and(|total| total >= config.minimum)
//! }
//!
//! assert!(keep(&Config { minimum: 10.into() }, Order { status: "paid", total: "10.00".parse().ok() }));
//! ```
//!
//! To choose columns from the config, or to make more tables, implement [`Transform`] and name the type in
//! [`export!`]. It works a column at a time:
//!
//! ```
//! use tailrace_plugin::{Batch, Failure, Output, Plan, Rows, Scalar, Schema, Table, Transform};
//!
//! #[derive(serde::Deserialize)]
//! struct Config {
//!     column: String,
//! }
//!
//! struct Length(Plan);
//!
//! impl Transform for Length {
//!     type Config = Config;
//!
//!     fn prepare(config: Config, input: &Schema, _discovered: Option<&str>) -> Result<Self, String> {
//!         let table = Table::like(input).compute("length", Scalar::Int64);
//!         Ok(Self(Plan::new([table]).reading([input.require(&config.column)?])))
//!     }
//!
//!     fn plan(&self) -> Plan {
//!         self.0.clone()
//!     }
//!
//!     fn apply(&mut self, batch: &Batch) -> Result<Output, Failure> {
//!         let lengths = batch.column(0)?.texts()?.map(|text| Some(text?.chars().count() as i64));
//!         Ok(Rows::all().with(lengths.collect()).into())
//!     }
//! }
//!
//! tailrace_plugin::export!(Length);
//!
//! // A transform also runs natively, for tests.
//! let schema = Schema::new("public", "notes").column("body", Scalar::Text);
//! let mut length: Length = tailrace_plugin::prepare(r#"{"column": "body"}"#, &schema, None).unwrap();
//! let output = length.apply(&Batch::new(2, vec![[Some("né"), None].into_iter().collect()])).unwrap();
//! assert!(output.tables[0].computed[0].int64s().unwrap().eq([Some(2), None]));
//! ```

mod batch;
mod cells;
mod collect;
mod component;
mod deserialize;
pub mod log;
mod number;
mod plan;
mod row;
mod schema;
pub mod testing;
mod value;

pub use batch::{Batch, Output, Rows};
pub use cells::Cells;
pub use number::Number;
pub use row::{Field, Outcome, Row};
pub use tailrace_plugin_macros::{Row, transform};
pub use value::{Date, Decimal, Interval, Json, ParseError, Time, Timestamp, TimestampTz, Uuid};
pub use wit::{
    Column, ColumnType, Content, Conversion, DecimalSize, Failure, FanOut, OutputColumn, OutputTable as Table, Plan,
    Revision, Scalar, Schema,
};

use component::bindings::tailrace::plugin::types as wit;

/// A transform of one table in one shape.
///
/// It is a pure function of rows: the same row and config must always give the same output. The host works out
/// what inserts, updates and deletes mean for each output table.
pub trait Transform: Sized + 'static {
    /// The `config` table of the pipeline file.
    type Config: serde::de::DeserializeOwned;

    /// Checks the config against the table. `discovered` comes from the last [`Revision`], if there was one.
    fn prepare(config: Self::Config, input: &Schema, discovered: Option<&str>) -> Result<Self, String>;

    /// The columns that [`apply`](Self::apply) reads, and the tables that come out.
    fn plan(&self) -> Plan;

    /// Gives the rows of each table of the plan. A plan that only keeps, drops and renames columns needs none.
    fn apply(&mut self, _batch: &Batch) -> Result<Output, Failure> {
        Ok(self.plan().tables.iter().map(|_| Rows::all()).collect())
    }
}

/// Prepares a transform from a config in JSON, as the host does.
pub fn prepare<T: Transform>(config: &str, input: &Schema, discovered: Option<&str>) -> Result<T, String> {
    let config = deserialize::from_json(config).map_err(|error| format!("invalid config: {error}"))?;
    T::prepare(config, input, discovered)
}

/// Makes a [`Transform`] the plugin that this crate builds.
#[macro_export]
macro_rules! export {
    ($transform:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::__private::Component<$transform>;
    $crate::__private::export_world!(Exported with_types_in $crate::__private);
        };
    };
}

#[doc(hidden)]
pub mod __private {
    pub use crate::component::Component;
    pub use crate::component::bindings::{export_world, exports};
    pub use crate::row::{Bound, Builder, Description, Fault, NoConfig, ReadRow, Reader, Sources, write};
}
