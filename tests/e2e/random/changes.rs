//! Statements that are valid for a table as it now is, whatever rows it has.

use fastrand::Rng;

use super::pick;
use super::table::{Column, Kind, Role, Table};
use super::types::{TEXT, TYPES};

impl Table {
    /// One round's statements. Most tables get no DDL, and few changes, since a fresh copy hides mistakes.
    pub fn draw_changes(&mut self, random: &mut Rng) -> Vec<String> {
        let mut is_ddl = vec![false; random.usize(..if self.kind == Kind::Primary { 8 } else { 16 })];
        is_ddl.extend(vec![true; pick(random, &[0, 0, 0, 0, 1, 1, 2, 4])]);
        random.shuffle(&mut is_ddl);
        let mut statements: Vec<String> = Vec::new();
        for is_ddl in is_ddl {
            // Nothing links a table to the one that it replaced if it is renamed before the pipeline has seen it.
            let is_swapped = statements.iter().any(|statement| statement.starts_with("CREATE TABLE twin"));
            statements.push(if is_ddl && !is_swapped { self.ddl(random) } else { self.dml(random) });
        }

        let mut script = Vec::new();
        for transaction in statements.chunks(pick(random, &[1, 3, 100])) {
            script.push(format!("BEGIN; {} COMMIT;", transaction.join("\n    ")));
        }
        script.extend((random.u8(..10) == 0).then(|| format!("VACUUM FULL {};", self.name)));
        script
    }

    /// A value for each column of the key, from so few that changes meet.
    fn key(&self, random: &mut Rng) -> Vec<String> {
        let columns: Vec<_> = self.columns.iter().filter(|column| column.role == Role::Key).collect();
        let most = if columns.len() == 1 { 6 } else { 3 };
        let value = |column: &Column| match random.u8(1..=most) {
            1 if self.kind == Kind::Nullable => format!("NULL::{}", column.ty.name),
            n => format!("'{n}'::{}", column.ty.name),
        };
        columns.into_iter().map(value).collect()
    }

    fn has(&self, key: &[String]) -> String {
        format!("({}) IS NOT DISTINCT FROM ({})", self.names(Role::Key).join(", "), key.join(", "))
    }

    fn is_free(&self, key: &[String]) -> String {
        match self.kind {
            Kind::Keyless => "true".into(),
            _ => format!("NOT EXISTS (SELECT FROM {} WHERE {})", self.name, self.has(key)),
        }
    }

    pub fn insert(&self, random: &mut Rng) -> String {
        let key = self.key(random);
        let mut parts = key.iter().cloned();
        let value = |c: &Column| if c.role == Role::Key { parts.next().unwrap() } else { c.ty.value(random) };
        let values: Vec<_> = self.columns.iter().map(value).collect();
        // Equal rows, where there is no key to forbid them.
        let times = if self.kind == Kind::Keyless { random.u8(1..4) } else { 1 };
        let (name, values, is_free) = (&self.name, values.join(", "), self.is_free(&key));
        format!("INSERT INTO {name} SELECT {values} FROM generate_series(1, {times}) WHERE {is_free};")
    }

    fn dml(&self, random: &mut Rng) -> String {
        let (name, key, other) = (&self.name, self.key(random), self.key(random));
        let row = self.has(&key);
        match random.u8(..100) {
            0 => format!("TRUNCATE {name}; {}", self.insert_row_0()),
            1..4 => format!("SAVEPOINT regret; DELETE FROM {name}; ROLLBACK TO regret;"),
            4..35 => self.insert(random),
            35..45 => format!("DELETE FROM {name} WHERE {row} AND ctid = (SELECT min(ctid) FROM {name} WHERE {row});"),
            45..55 => format!(
                "UPDATE {name} SET ({}) = ROW({}) WHERE {row} AND {};",
                self.names(Role::Key).join(", "),
                other.join(", "),
                self.is_free(&other)
            ),
            _ => {
                let mut columns: Vec<_> = self.columns.iter().filter(|column| column.role != Role::Key).collect();
                // Twice as often, to move rows across the filter.
                columns.extend(self.columns.iter().filter(|column| column.role == Role::Number));
                let Column { name: column, ty, .. } = pick(random, &columns);
                format!("UPDATE {name} SET {column} = {} WHERE {row} OR {};", ty.value(random), self.has(&other))
            }
        }
    }

    fn ddl(&mut self, random: &mut Rng) -> String {
        loop {
            if let Some(statement) = self.try_ddl(random) {
                return statement + ";";
            }
        }
    }

    /// Fails, and changes nothing, if what it draws does not apply to this table.
    fn try_ddl(&mut self, random: &mut Rng) -> Option<String> {
        let (table, number) = (self.name.clone(), self.number);
        let alter = format!("ALTER TABLE {table}");
        let (at, other) = (random.usize(..self.columns.len()), random.usize(..self.columns.len()));
        let Column { name, ty, role, is_excluded } = &self.columns[at];
        let (name, old_type, role, is_excluded) = (name.clone(), ty.name, *role, *is_excluded);
        let is_ordinary = |column: &Column| column.role == Role::Free && !column.is_excluded;
        // From few, so that old names come back; and from none that a column of the first day has.
        let new_name = format!("{}{number}", random.char('p'..='s'));
        let is_unused = self.columns.iter().all(|column| column.name != new_name);
        let ty = pick(random, &TYPES);

        Some(match random.u8(..14) {
            0..3 if is_unused => {
                let default = if random.bool() { String::new() } else { format!(" DEFAULT {}", ty.value(random)) };
                self.columns.push(Column { name: new_name.clone(), ty, role: Role::Free, is_excluded: false });
                format!("{alter} ADD {new_name} {}{default}", ty.name)
            }
            3..6 if role == Role::Free => {
                self.has_drifted |= is_excluded;
                self.columns.remove(at);
                format!("{alter} DROP {name}")
            }
            6 if is_unused && is_ordinary(&self.columns[at]) => {
                self.columns[at].name = new_name.clone();
                format!("{alter} RENAME {name} TO {new_name}")
            }
            6 | 7 if role != Role::Document && !is_ordinary(&self.columns[at]) => {
                self.has_drifted = true;
                self.columns[at].name += "x";
                format!("{alter} RENAME {name} TO {name}x")
            }
            8 if at != other && is_ordinary(&self.columns[at]) && is_ordinary(&self.columns[other]) => {
                let twin = std::mem::replace(&mut self.columns[other].name, name.clone());
                self.columns[at].name = twin.clone();
                format!(
                    "{alter} RENAME {name} TO spare; {alter} RENAME {twin} TO {name}; {alter} RENAME spare TO {twin}"
                )
            }
            9 if role == Role::Free => {
                self.columns[at].ty = &TEXT;
                let using =
                    if old_type.starts_with("varchar") { String::new() } else { format!(" USING {name}::text") };
                format!("{alter} ALTER {name} DROP DEFAULT, ALTER {name} TYPE text{using}")
            }
            10 if role == Role::Free => {
                self.columns[at].ty = ty;
                // Postgres 18 may look for the old value in the wrong column of a partition that was added later.
                let using = match (self.kind, ty.value(random)) {
                    (Kind::Partitioned, value) => value,
                    (_, value) => format!("CASE WHEN {name} IS NOT NULL THEN {value} END"),
                };
                format!("{alter} ALTER {name} DROP DEFAULT, ALTER {name} TYPE {} USING {using}", ty.name)
            }
            11 if random.bool() => {
                self.has_drifted = true;
                self.name += "x";
                format!("{alter} RENAME TO {}", self.name)
            }
            12 if self.kind == Kind::Partitioned => match random.bool() {
                true => format!("TRUNCATE low{number}"),
                false => format!("DROP TABLE low{number}; {}", self.create_partition()),
            },
            12 if self.kind == Kind::Primary => {
                format!("{alter} REPLICA IDENTITY {}", pick(random, &["FULL", "DEFAULT"]))
            }
            13 if self.kind == Kind::Primary && !self.has_drifted => format!(
                "CREATE TABLE twin (LIKE {table} INCLUDING ALL); \
                 INSERT INTO twin SELECT * FROM {table} WHERE NOT {}; \
                 DROP TABLE {table}; ALTER TABLE twin RENAME TO {table}",
                self.has(&self.key(random))
            ),
            _ => return None,
        })
    }
}
