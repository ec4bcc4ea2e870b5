//! Query results in a form that compares across databases and reads well in a scenario.

/// Each row is its cells joined by ` | `, with `NULL` for NULL, `''` for the empty string and `\n` for a line break.
#[derive(Debug, PartialEq)]
pub struct Rows {
    pub header: String,
    /// Sorted, so that no query needs an `ORDER BY`.
    pub lines: Vec<String>,
}

impl Rows {
    /// Reads CSV with a header, in which only its quotes tell the empty string from NULL.
    pub fn from_csv(csv: &str) -> Self {
        let (mut lines, mut cells, mut cell) = (Vec::new(), Vec::new(), String::new());
        let mut in_quotes = false;
        for character in csv.chars() {
            match character {
                ',' | '\n' if !in_quotes => {
                    cells.push(render(&std::mem::take(&mut cell)));
                    if character == '\n' {
                        lines.push(std::mem::take(&mut cells).join(" | "));
                    }
                }
                _ => {
                    in_quotes ^= character == '"';
                    cell.push(character);
                }
            }
        }
        assert!(!lines.is_empty() && cells.is_empty() && cell.is_empty(), "not CSV with a header: {csv:?}");
        let header = lines.remove(0);
        lines.sort();
        Self { header, lines }
    }

    /// Fails with the first few rows that differ.
    pub fn are(&self, expected: &[impl AsRef<str>]) -> Result<(), String> {
        let mut unexpected: Vec<&str> = self.lines.iter().map(String::as_str).collect();
        let mut missing = Vec::new();
        for line in expected.iter().map(AsRef::as_ref) {
            match unexpected.binary_search(&line) {
                Ok(at) => _ = unexpected.remove(at),
                Err(_) => missing.push(line),
            }
        }
        let list = |label, lines: &[&str]| -> String {
            lines.iter().take(10).map(|line| format!("\n{label:>12} {line:.600}")).collect()
        };
        let differences = list("missing", &missing) + &list("unexpected", &unexpected);
        crate::ensure(differences.is_empty(), format!("rows differ\n{:>12} {}{differences}", "columns", self.header))
    }
}

fn render(cell: &str) -> String {
    match cell {
        "" => "NULL".into(),
        "\"\"" => "''".into(),
        _ if cell.starts_with('"') => cell[1..cell.len() - 1].replace("\"\"", "\"").replace('\n', "\\n"),
        _ => cell.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_empty_and_quoted_cells_stay_apart() {
        let rows = Rows::from_csv("a,b\n,\"\"\n\"x,\"\"y\"\"\n\",z\n");
        assert_eq!(rows.header, "a | b");
        assert_eq!(rows.lines, ["NULL | ''", "x,\"y\"\\n | z"]);
    }

    #[test]
    fn rows_compare_as_multisets() {
        let rows = Rows::from_csv("a\n2\n1\n1\n");
        assert!(rows.are(&["1", "2", "1"]).is_ok());
        assert!(rows.are(&["1", "2"]).is_err());
        assert!(rows.are(&["1", "1", "2", "2"]).is_err());
    }
}
