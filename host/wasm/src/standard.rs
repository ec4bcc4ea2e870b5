//! The plugins that are built in.

macro_rules! standard {
    ($($name:literal: $version:literal,)*) => {
        [$(($name, $version, include_bytes!(concat!("../../../plugins/dist/", $name, ".wasm")))),*]
    };
}

/// The number counts the changes to what a plugin makes of a row. Raising it has every user's tables copied again,
/// which merely rebuilding the module must not.
pub const STANDARD: [(&str, u32, &[u8]); 8] = standard! {
    "cast": 1,
    "exclude-columns": 1,
    "filter": 1,
    "json-extract": 1,
    "json-split": 1,
    "mask": 1,
    "rename": 1,
    "route": 1,
};
