//! The plugins that are built in.

/// The number counts the changes to what a plugin makes of a row. Raising it has every user's tables copied again,
/// which merely rebuilding the module must not.
pub const STANDARD: [(&str, u32, &[u8]); 3] = [
    ("exclude-columns", 1, include_bytes!("../../../plugins/dist/exclude-columns.wasm")),
    ("filter", 1, include_bytes!("../../../plugins/dist/filter.wasm")),
    ("json-split", 1, include_bytes!("../../../plugins/dist/json-split.wasm")),
];
