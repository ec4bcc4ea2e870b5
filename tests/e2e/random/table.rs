//! A table as it now is, and what the target must hold of it.

use fastrand::Rng;

use super::pick;
use super::types::{DOCUMENT, INT, TEXT, TYPES, Type};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Primary,
    Full,
    Index,
    Nullable,
    Deferrable,
    Keyless,
    Partitioned,
}

/// A primary key is there thrice, since only its updates lack values.
pub const KINDS: [Kind; 9] = {
    use Kind::*;
    [Primary, Primary, Primary, Full, Index, Nullable, Deferrable, Keyless, Partitioned]
};

/// The same in the filter's language and in Postgres's. Row 0 passes each.
const CONDITIONS: [&str; 5] = ["$n < 5", "$n % 2 = 1", "$big LIKE 'a%'", "$big LIKE 'b%' OR $n = 1", "$n IS NOT NULL"];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Key,
    /// The filter's `$n`.
    Number,
    /// The filter's `$big`.
    Big,
    Document,
    /// No transform reads it, so any DDL may befall it.
    Free,
}

pub struct Column {
    pub name: String,
    pub ty: &'static Type,
    pub role: Role,
    pub is_excluded: bool,
}

pub struct Table {
    pub name: String,
    /// Keeps its names apart from other tables', since a new table with an excluded name would wait.
    pub number: usize,
    pub kind: Kind,
    pub columns: Vec<Column>,
    filter: Option<&'static str>,
    splits: bool,
    /// The pipeline file has names that the table no longer has.
    pub has_drifted: bool,
}

impl Table {
    pub fn draw(number: usize, kind: Kind, random: &mut Rng) -> Self {
        let column = |name: &str, ty, role| Column { name: format!("{name}{number}"), ty, role, is_excluded: false };
        let mut columns = vec![
            column("id", pick(random, &[&INT, &TEXT]), Role::Key),
            column("n", &INT, Role::Number),
            column("big", &TEXT, Role::Big),
            Column { name: "doc".into(), ..column("", &DOCUMENT, Role::Document) },
        ];
        columns.extend(random.bool().then(|| column("part", &TEXT, Role::Key)));
        for name in &["a", "b", "c"][..random.usize(1..4)] {
            columns.push(column(name, pick(random, &TYPES), Role::Free));
        }
        random.shuffle(&mut columns);
        Self { name: format!("t{number}"), number, kind, columns, filter: None, splits: false, has_drifted: false }
    }

    /// The entries of `transforms`.
    pub fn draw_transforms(&mut self, random: &mut Rng) -> Vec<String> {
        self.filter = random.choice(CONDITIONS).filter(|_| random.u8(..3) > 0);
        self.splits = random.bool() && ![Kind::Keyless, Kind::Deferrable].contains(&self.kind);
        for column in self.columns.iter_mut().filter(|column| [Role::Big, Role::Free].contains(&column.role)) {
            column.is_excluded = random.u8(..4) == 0;
        }
        let excluded: Vec<_> = self.columns.iter().filter(|c| c.is_excluded).map(|c| &c.name).collect();
        let steps = [
            self.filter.map(|_| ("filter", format!("where = \"{}\"", self.condition()))),
            self.splits.then(|| ("json-split", "column = 'doc'".into())),
            (!excluded.is_empty()).then(|| ("exclude-columns", format!("columns = {excluded:?}"))),
        ];
        let mut places = [(); 3].map(|()| random.usize(..3));
        places.sort();
        let entry = |(step, place): (Option<(&str, String)>, usize)| {
            let ((plugin, config), at, table) = (step?, ["capture", "stream", "sink"][place], &self.name);
            Some(format!(
                "{{ plugin = '{plugin}', at = '{at}', tables = ['public.{table}'], config = {{ {config} }} }},"
            ))
        };
        steps.into_iter().zip(places).filter_map(entry).collect()
    }

    pub fn is_transformed(&self) -> bool {
        self.filter.is_some() || self.splits || self.has_drifted || self.columns.iter().any(|c| c.is_excluded)
    }

    pub fn names(&self, role: Role) -> Vec<&str> {
        self.columns.iter().filter(|column| column.role == role).map(|column| &*column.name).collect()
    }

    fn condition(&self) -> String {
        let condition = self.filter.unwrap_or("true");
        condition.replace("$n", self.names(Role::Number)[0]).replace("$big", self.names(Role::Big)[0])
    }

    /// In one transaction, so that the table is never seen without its replica identity.
    pub fn create(&self, random: &mut Rng) -> Vec<String> {
        let (name, number, key) = (&self.name, self.number, self.names(Role::Key).join(", "));
        let columns: Vec<_> = self.columns.iter().map(|column| format!("{} {}", column.name, column.ty.name)).collect();
        let partitioning = format!(" PARTITION BY LIST ({})", self.names(Role::Key)[0]);
        let partitioning = if self.kind == Kind::Partitioned { &partitioning } else { "" };
        let mut script = vec![format!("BEGIN; CREATE TABLE {name} ({}){partitioning};", columns.join(", "))];
        for column in [Role::Big, Role::Document].map(|role| self.names(role)[0]) {
            script.push(format!("ALTER TABLE {name} ALTER {column} SET STORAGE EXTERNAL;"));
        }
        let alterations = match self.kind {
            Kind::Primary => format!("ADD PRIMARY KEY ({key})"),
            Kind::Full => format!("ADD PRIMARY KEY ({key}), REPLICA IDENTITY FULL"),
            Kind::Index => format!(
                "ADD CONSTRAINT key{number} UNIQUE ({key}), ALTER {} SET NOT NULL; \
                 ALTER TABLE {name} REPLICA IDENTITY USING INDEX key{number}",
                self.names(Role::Key).join(" SET NOT NULL, ALTER ")
            ),
            Kind::Nullable => format!("ADD UNIQUE NULLS NOT DISTINCT ({key}), REPLICA IDENTITY FULL"),
            Kind::Deferrable => format!("ADD PRIMARY KEY ({key}) DEFERRABLE, REPLICA IDENTITY FULL"),
            Kind::Keyless => "REPLICA IDENTITY FULL".into(),
            Kind::Partitioned => format!(
                "ADD PRIMARY KEY ({key}); CREATE TABLE rest{number} PARTITION OF {name} DEFAULT; {}",
                self.create_partition()
            ),
        };
        script.extend([format!("ALTER TABLE {name} {alterations};"), self.insert_row_0()]);
        script.extend((0..4).map(|_| self.insert(random)));
        script.push("COMMIT;".into());
        script
    }

    pub fn create_partition(&self) -> String {
        format!("CREATE TABLE low{} PARTITION OF {} FOR VALUES IN ('1', '2')", self.number, self.name)
    }

    /// No change touches this row, so every copy discovers the document's column and child table.
    pub fn insert_row_0(&self) -> String {
        let value = |column: &Column| match column.role {
            Role::Key => "'0'",
            Role::Number => "1",
            Role::Big => "'a'",
            Role::Document => r#"'{"v": 1, "xs": [1]}'"#,
            Role::Free => "NULL",
        };
        format!("INSERT INTO {} VALUES ({});", self.name, self.columns.iter().map(value).collect::<Vec<_>>().join(", "))
    }

    /// Queries of the target, each with the query of the source that must give the same lines.
    pub fn comparisons(&self) -> Vec<(String, String)> {
        let (name, kept) = (&self.name, self.condition());
        let line = |label: &str, cells: &[String]| format!("SELECT concat_ws(' | ', '{label}', {})", cells.join(", "));
        let is_carried = |column: &&Column| !(column.is_excluded || self.splits && column.role == Role::Document);
        let carried = || self.columns.iter().filter(is_carried);

        let mut ours: Vec<_> = carried().map(|column| column.ty.show(&column.name)).collect();
        let mut theirs = ours.clone();
        let mut names: Vec<_> = carried().map(|column| &*column.name).collect();
        if self.splits {
            ours.push(INT.show("doc_v"));
            theirs.push(INT.show("(doc ->> 'v')"));
            names.push("doc_v");
        }
        names.sort();
        let mut pairs = vec![
            (
                format!("{} FROM public.{name}", line(name, &ours)),
                format!("{} FROM {name} WHERE {kept}", line(name, &theirs)),
            ),
            (
                format!(
                    "SELECT '{name} has ' || string_agg(column_name, ' ' ORDER BY column_name) \
                     FROM information_schema.columns WHERE table_schema = 'public' AND table_name = '{name}'"
                ),
                format!("SELECT '{name} has {}'", names.join(" ")),
            ),
        ];
        if self.splits {
            let columns = [self.names(Role::Key), vec!["place", "element"]].concat();
            let line = line(&format!("{name}_doc_xs"), &columns.iter().map(|c| INT.show(c)).collect::<Vec<_>>());
            let elements = "SELECT ordinality - 1, value FROM json_array_elements_text(doc -> 'xs') WITH ORDINALITY";
            pairs.push((
                format!("{line} FROM public.{name}_doc_xs AS child ({})", columns.join(", ")),
                format!("{line} FROM {name}, LATERAL ({elements}) AS child (place, element) WHERE {kept}"),
            ));
        }
        pairs
    }
}
