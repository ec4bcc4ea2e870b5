//! DDL under which the transfers go on and the books still balance.

use crate::Database;
use crate::bank::BOOKS;

#[derive(Clone, Copy)]
pub enum Ddl {
    AddColumn,
    AddColumnWithDefault,
    RenameColumn,
    DropColumn,
    /// Changes every sum with no row event, so that a table that is not copied again stops balancing.
    NegateAllMoney,
    SwapTable,
    ReplaceSideTable,
}

impl Ddl {
    pub const ALL: [Self; 7] = [
        Self::AddColumn,
        Self::AddColumnWithDefault,
        Self::RenameColumn,
        Self::DropColumn,
        Self::NegateAllMoney,
        Self::SwapTable,
        Self::ReplaceSideTable,
    ];

    /// One transaction. `number` makes its names unique.
    pub fn script(self, number: usize, source: &Database, random: &mut fastrand::Rng) -> String {
        let (table, _) = BOOKS[random.usize(..BOOKS.len())];
        // No transfer names pgbench's own `filler`.
        let spare = source.columns(table).into_iter().find(|name| name.contains("filler") || name.contains("spare"));
        match (self, spare) {
            (Self::RenameColumn, Some(spare)) => format!("ALTER TABLE {table} RENAME {spare} TO spare_{number}"),
            (Self::DropColumn, Some(spare)) => format!("ALTER TABLE {table} DROP {spare}"),
            (Self::AddColumn | Self::RenameColumn | Self::DropColumn, _) => {
                format!("ALTER TABLE {table} ADD spare_{number} text")
            }
            (Self::AddColumnWithDefault, _) => format!("ALTER TABLE {table} ADD spare_{number} int DEFAULT {number}"),
            (Self::NegateAllMoney, _) => {
                let negate = |(table, money)| format!("ALTER TABLE {table} ALTER {money} TYPE int USING -{money}; ");
                format!("BEGIN; {}COMMIT", BOOKS.map(negate).concat())
            }
            (Self::SwapTable, _) => {
                let identity = if table == "pgbench_history" { "FULL" } else { "DEFAULT" };
                format!(
                    "BEGIN; LOCK {table}; CREATE TABLE next (LIKE {table} INCLUDING ALL); \
                     ALTER TABLE next REPLICA IDENTITY {identity}; INSERT INTO next TABLE {table}; \
                     DROP TABLE {table}; ALTER TABLE next RENAME TO {table}; COMMIT"
                )
            }
            (Self::ReplaceSideTable, _) => {
                let old = source.rows("SELECT tablename FROM pg_tables WHERE tablename LIKE 'side%'").lines;
                let drops: String = old.iter().map(|table| format!("DROP TABLE {table}; ")).collect();
                format!(
                    "BEGIN; {drops}CREATE TABLE side_{number} (id int PRIMARY KEY); \
                     INSERT INTO side_{number} SELECT generate_series(1, 100); COMMIT"
                )
            }
        }
    }
}
