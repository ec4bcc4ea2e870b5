mod history;
mod names;
mod parsing;
mod shapes;
mod values;

use tailrace_plugin::{Batch, Cells, Content, Failure, Number, Output, Plan, Rows, Scalar, Schema, Table, Transform};

use crate::JsonSplit;

fn orders() -> Schema {
    Schema::new("public", "orders").key_column("id", Scalar::Int32).column("doc", Scalar::Json)
}

/// `options` are further members of the config, each with a leading comma.
fn prepare(options: &str, input: &Schema, discovered: Option<&str>) -> Result<JsonSplit, String> {
    tailrace_plugin::prepare(&format!(r#"{{"column": "doc"{options}}}"#), input, discovered)
}

fn apply(plugin: &mut JsonSplit, documents: &[impl AsRef<str>]) -> Result<Output, Failure> {
    plugin.apply(&Batch::new(documents.len(), vec![documents.iter().map(|text| Some(text.as_ref())).collect()]))
}

/// Each table as a heading, then a line for each row: its input row and its computed cells.
fn split_with(options: &str, input: &Schema, documents: &[&str]) -> Vec<String> {
    let mut plugin = prepare(options, input, None).unwrap();
    let output = apply(&mut plugin, documents).unwrap();
    let mut lines = Vec::new();
    for (table, rows) in plugin.plan().tables.iter().zip(&output.tables) {
        lines.push(heading(table));
        let columns = columns(table, rows);
        let sources =
            if table.child_key.is_empty() { (0..documents.len() as u32).collect() } else { rows.sources.clone() };
        assert!(columns.iter().all(|column| column.len() == sources.len()));
        for (row, source) in sources.iter().enumerate() {
            let cells = columns.iter().map(|column| format!(" {}", column[row].as_deref().unwrap_or("-")));
            lines.push(format!("{source}:{}", String::from_iter(cells)));
        }
    }
    lines
}

fn split(documents: &[&str]) -> Vec<String> {
    split_with("", &orders(), documents)
}

/// Kept columns have no type, and those of the child key have a star.
fn heading(table: &Table) -> String {
    let columns = table.columns.iter().zip(0..).map(|(column, place)| match column.content {
        Content::Kept(_) => column.name.clone(),
        Content::Computed(_) if table.child_key.contains(&place) => format!("*{}", column.name),
        Content::Computed(column_type) => format!("{} {column_type}", column.name),
        Content::Converted(_) => unreachable!(),
    });
    format!("{}({})", table.name, Vec::from_iter(columns).join(", "))
}

fn headings(plan: &Plan) -> Vec<String> {
    plan.tables.iter().map(heading).collect()
}

/// The computed columns, as a SQL cast to text would give them.
fn columns(table: &Table, rows: &Rows) -> Vec<Vec<Option<String>>> {
    let types = table.columns.iter().filter_map(|column| match column.content {
        Content::Computed(column_type) => Some(column_type.scalar),
        _ => None,
    });
    assert_eq!(types.clone().count(), rows.computed.len());
    types.zip(&rows.computed).map(|(scalar, cells)| as_text(scalar, cells)).collect()
}

fn as_text(scalar: Scalar, cells: &Cells) -> Vec<Option<String>> {
    match scalar {
        Scalar::Boolean => cells.booleans().unwrap().map(|cell| Some(cell?.to_string())).collect(),
        Scalar::Int64 => cells.int64s().unwrap().map(|cell| Some(cell?.to_string())).collect(),
        Scalar::Decimal(size) => {
            let plain = |unscaled| Number::parse(&format!("{unscaled}e-{}", size.scale)).unwrap().to_string();
            cells.decimals().unwrap().map(|cell| cell.map(plain)).collect()
        }
        _ => cells.texts().unwrap().map(|cell| cell.map(String::from)).collect(),
    }
}

/// A document from few keys, so that paths repeat, collide and disagree about their shape.
fn random_document(random: &mut fastrand::Rng, depth: usize) -> String {
    const KEYS: [&str; 6] = ["a", "A", "b", "a_b", r"\u0061", ""];
    const SCALARS: [&str; 10] =
        ["null", "true", "-0", "7", "1e3", "1.0", "-2.25", "1e40", r#""x""#, r#""é\ud83d\ude00\n""#];
    let length = random.usize(..4);
    match random.u8(..if depth == 0 { 1 } else { 4 }) {
        0 => SCALARS[random.usize(..SCALARS.len())].into(),
        1 => format!("[{}]", Vec::from_iter((0..length).map(|_| random_document(random, depth - 1))).join(" ,")),
        _ => {
            let member =
                |_| format!("\"{}\": {}", KEYS[random.usize(..KEYS.len())], random_document(random, depth - 1));
            format!("{{{}}}", Vec::from_iter((0..length).map(member)).join(","))
        }
    }
}
