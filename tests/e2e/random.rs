//! Random changes to tables of each identity, through random transforms, with Postgres as the oracle.

use fastrand::Rng;
use tailrace_tests::{Database, Pipeline, Route};

use crate::{assert_ok, on_both_routes};

const ROUNDS: usize = 5;
const TABLES: [&str; 9] = ["key_a", "key_b", "key_c", "key_d", "full_a", "full_b", "full_c", "bag_a", "bag_b"];
/// The same in the filter's language and in Postgres's.
const CONDITIONS: [&str; 5] = ["n < 5", "id % 2 = 0", "big LIKE 'a%'", "big LIKE 'a%' OR n = 1", "n IS NOT NULL"];

/// One table's transforms.
struct Recipe {
    table: &'static str,
    filter: Option<&'static str>,
    splits: bool,
    excludes_big: bool,
}

impl Recipe {
    fn draw(table: &'static str, random: &mut Rng) -> Self {
        let filter = random.choice(CONDITIONS).filter(|_| random.u8(..4) > 0);
        Self { table, filter, splits: random.bool() && !table.starts_with("bag"), excludes_big: random.bool() }
    }

    fn config(&self, random: &mut Rng) -> String {
        let mut places = [(); 3].map(|()| random.usize(..3));
        places.sort();
        let steps = [
            self.filter.map(|condition| ("filter", format!("where = \"{condition}\""))),
            self.splits.then(|| ("json-split", "column = 'doc'".into())),
            self.excludes_big.then(|| ("exclude-columns", "columns = ['big']".into())),
        ];
        let step = |(step, place): (Option<(&str, String)>, usize)| {
            let ((plugin, config), at, table) = (step?, ["capture", "stream", "sink"][place], self.table);
            Some(format!(
                "[[transforms]]\nplugin = '{plugin}'\nat = '{at}'\ntables = ['public.{table}']\n\
                 config = {{ {config} }}\n"
            ))
        };
        steps.into_iter().zip(places).filter_map(step).collect()
    }

    /// Queries of the target, each with the query of the source that must give the same rows.
    fn comparisons(&self) -> Vec<(String, String)> {
        let (table, kept) = (self.table, self.filter.unwrap_or("true"));
        let columns = if self.excludes_big { "id, n" } else { "id, n, md5(big)" };
        let (ours, theirs) = if self.splits { ("doc_v", "doc ->> 'v'") } else { ("md5(doc)", "md5(doc::text)") };
        let mut pairs = vec![(
            format!("SELECT {columns}, {ours} FROM public.{table}"),
            format!("SELECT {columns}, {theirs} FROM {table} WHERE {kept}"),
        )];
        pairs.extend(self.splits.then(|| {
            let elements = "json_array_elements_text(doc -> 'xs') WITH ORDINALITY AS e (value, place)";
            (
                format!("SELECT _parent_id, _index, value FROM public.{table}_doc_xs"),
                format!("SELECT id, place - 1, value FROM {table}, {elements} WHERE {kept}"),
            )
        }));
        pairs
    }
}

/// Half of the large values are stored out of line, and so are left out of updates that do not touch them.
fn value(column: &str, random: &mut Rng) -> String {
    let (length, n) = (if random.bool() { 1 } else { 3000 }, random.u8(..10));
    match column {
        _ if random.u8(..10) == 0 => "NULL".into(),
        "n" => n.to_string(),
        "big" => format!("repeat('{}', {length})", random.char('a'..='b')),
        _ => {
            let xs: Vec<_> = (0..random.u8(..3)).map(|_| random.u8(..)).collect();
            format!("('{{\"v\": {n}, \"xs\": {xs:?}' || repeat(' ', {length}) || '}}')::json")
        }
    }
}

fn statement(table: &str, random: &mut Rng) -> String {
    let (id, other) = (random.u8(1..8), random.u8(1..8));
    let is_free = |id| {
        if table.starts_with("bag") {
            "true".into()
        } else {
            format!("NOT EXISTS (SELECT FROM {table} WHERE id = {id})")
        }
    };
    let column = ["n", "n", "big", "doc"][random.usize(..4)];
    match random.u8(..100) {
        0 => format!("TRUNCATE {table}"),
        1..35 => format!(
            "INSERT INTO {table} SELECT {id}, {} WHERE {}",
            ["n", "big", "doc"].map(|column| value(column, random)).join(", "),
            is_free(id)
        ),
        35..45 => format!("DELETE FROM {table} WHERE ctid = (SELECT min(ctid) FROM {table} WHERE id = {id})"),
        45..55 => format!("UPDATE {table} SET id = {other} WHERE id = {id} AND {}", is_free(other)),
        _ => format!("UPDATE {table} SET {column} = {} WHERE id IN ({id}, {other})", value(column, random)),
    }
}

on_both_routes!(the_target_follows_random_changes);
fn the_target_follows_random_changes(route: Route) {
    let seed = std::env::var("TAILRACE_SEED").map_or(route as u64, |seed| seed.parse().unwrap());
    println!("TAILRACE_SEED={seed}");
    let (mut random, source) = (Rng::with_seed(seed), Database::shared());
    for table in TABLES {
        let key = if table.starts_with("bag") { "" } else { "PRIMARY KEY" };
        let identity = if table.starts_with("key") { "DEFAULT" } else { "FULL" };
        // This row passes every filter, so that each column and child table is discovered at once.
        source.sql(&format!(
            "CREATE TABLE {table} (id int {key}, n int, big text, doc json);
             ALTER TABLE {table} ALTER big SET STORAGE EXTERNAL, ALTER doc SET STORAGE EXTERNAL;
             ALTER TABLE {table} REPLICA IDENTITY {identity};
             INSERT INTO {table} VALUES (2, 1, 'a', '{{\"v\": 1, \"xs\": [1]}}')"
        ));
    }
    let recipes = TABLES.map(|table| Recipe::draw(table, &mut random));
    let config: String = recipes.iter().map(|recipe| recipe.config(&mut random)).collect();
    println!("{config}");
    let pipeline = Pipeline::new(&source, route).with(&config);
    if route == Route::Kafka {
        pipeline.configure("kafka.partitions = 3");
    }
    pipeline.run_once().succeeds();

    for _ in 0..ROUNDS {
        // A few changes to some tables, since many would mostly end in a fresh copy, which hides mistakes.
        let counts = TABLES.map(|table| (table, random.usize(..if table.starts_with("key") { 8 } else { 30 })));
        let tables = counts.into_iter().flat_map(|(table, count)| std::iter::repeat_n(table, count));
        source.sql(&tables.map(|table| statement(table, &mut random) + ";\n").collect::<String>());
        pipeline.run_once().succeeds();
        for (ours, theirs) in recipes.iter().flat_map(Recipe::comparisons) {
            let rows = pipeline.query(&ours).and_then(|rows| rows.are(&source.rows(&theirs).lines));
            assert_ok(rows.map_err(|complaint| format!("{theirs}: {complaint}")));
        }
    }
}
