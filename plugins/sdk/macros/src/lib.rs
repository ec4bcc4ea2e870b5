//! The macros of `tailrace-plugin`. They only name fields and types; the logic is in that crate's `row` module.

mod row;
mod transform;

use proc_macro::TokenStream;
use syn::{Error, parse_macro_input};

/// Makes a struct's fields stand for columns, to read or to compute.
///
/// - `#[row(column = "Name")]` names a column other than the field.
/// - `#[row(decimal(10, 2))]` gives a computed `Decimal` its precision and scale. Without it the column is `numeric`.
#[proc_macro_derive(Row, attributes(row))]
pub fn derive_row(item: TokenStream) -> TokenStream {
    row::derive(&parse_macro_input!(item)).unwrap_or_else(Error::into_compile_error).into()
}

/// Makes a function of one row the plugin that this crate builds.
///
/// The function takes `(config: &Config, row: MyRow)` or `(row: MyRow)`, and returns an `Outcome`. It stays an
/// ordinary function, and a type of the same name implements `Transform`.
#[proc_macro_attribute]
pub fn transform(arguments: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(arguments as syn::parse::Nothing);
    let function = parse_macro_input!(item);
    let plugin = transform::expand(&function).unwrap_or_else(Error::into_compile_error);
    quote::quote!(#function #plugin).into()
}
