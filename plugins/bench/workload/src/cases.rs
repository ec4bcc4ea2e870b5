//! What is measured.

/// As in the config of the case that hashes.
pub const HASH_KEY: &str = "0123456789abcdef";

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    /// A standard plugin, or a file that the benchmark builds.
    pub plugin: &'static str,
    pub config: &'static str,
    pub input: Input,
    /// The export of the JSON guest that has the same logic.
    pub json_export: Option<&'static str>,
    /// The field of an event that the logic computes.
    pub computes: Option<&'static str>,
    pub target: Target,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    Orders,
    Documents,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    /// Against JSON and against native code.
    Ratios,
    NoCall,
    Throughput,
    None,
}

const FILTER: Case = Case {
    name: "filter",
    plugin: "filter",
    config: r#"{"where": "status <> 'draft' AND total >= 10"}"#,
    input: Input::Orders,
    json_export: Some("filter"),
    computes: None,
    target: Target::Ratios,
};

const MASK: Case = Case { plugin: "mask", computes: Some("email"), ..FILTER };

const EXAMPLE: Case = Case {
    config: r#"{"minimum": "10"}"#,
    json_export: Some("example"),
    computes: Some("domain"),
    target: Target::None,
    ..FILTER
};

pub const CASES: [Case; 10] = [
    FILTER,
    Case { name: "row-level filter", plugin: "bench_row_filter.wasm", config: EXAMPLE.config, ..FILTER },
    Case { name: "mask, redact", config: r#"{"columns": ["email"]}"#, json_export: Some("redact"), ..MASK },
    Case {
        name: "mask, partial",
        config: r#"{"columns": ["email"], "method": "partial"}"#,
        json_export: Some("partial"),
        ..MASK
    },
    Case {
        name: "mask, hash",
        config: r#"{"columns": ["email"], "method": "hash", "key": "0123456789abcdef"}"#,
        json_export: Some("hash"),
        target: Target::None,
        ..MASK
    },
    Case {
        name: "exclude-columns",
        plugin: "exclude-columns",
        config: r#"{"columns": ["note"]}"#,
        json_export: Some("exclude"),
        target: Target::NoCall,
        ..FILTER
    },
    Case {
        name: "json-split",
        plugin: "json-split",
        config: r#"{"column": "doc"}"#,
        input: Input::Documents,
        json_export: None,
        computes: None,
        target: Target::Throughput,
    },
    Case { name: "example, Rust", plugin: "example_plugin.wasm", ..EXAMPLE },
    Case { name: "example, Python", plugin: "python/python.wasm", ..EXAMPLE },
    Case { name: "example, JavaScript", plugin: "javascript/javascript.wasm", ..EXAMPLE },
];
