//! Runs `examples/shop` on servers of its own, and compares the target with the source.

use std::fs;

use tailrace_tests::{Database, Kafka, Pipeline, Process, Signal, repository};

/// What is compared, the query of the target, and what the transforms should make of the source.
const COMPARISONS: [(&str, &str, &str); 3] = [
    ("customers", "SELECT * FROM public.customers", "SELECT id, name, email FROM customers"),
    (
        "orders",
        "SELECT id, customer_id, status, total, placed_at, doc_shipping_city, doc_shipping_express FROM public.orders",
        "SELECT id, customer_id, status, total, placed_at, doc #>> '{shipping,city}', doc #>> '{shipping,express}'
         FROM orders WHERE status <> 'draft'",
    ),
    (
        "order items",
        "SELECT _parent_id, _index, sku, quantity, price FROM public.orders_doc_items",
        "SELECT id, place - 1, item ->> 'sku', item ->> 'quantity', item ->> 'price'
         FROM orders, jsonb_array_elements(doc -> 'items') WITH ORDINALITY AS items (item, place)
         WHERE status <> 'draft'",
    ),
];

fn main() {
    heading("Starting Postgres and Kafka, and loading the shop");
    let (source, kafka) = (Database::isolated(&[]), Kafka::start());
    source.sql(&example("schema.sql"));
    let order = "SELECT status, total, doc FROM orders WHERE status <> 'draft' LIMIT 1";
    println!("A customer:  {}", source.value("SELECT * FROM customers LIMIT 1"));
    println!("An order:    {}", source.value(order));

    heading("Running examples/shop/shop.toml");
    let pipeline = Pipeline::from_text(&example("shop.toml"))
        .with_variable("SHOP_URL", &source.url())
        .with_variable("SHOP_BROKERS", &kafka.brokers);
    let mut run = pipeline.start();
    wait_until_equal(&mut run, &pipeline, &source);
    let first_load = run.stderr();
    print!("{first_load}");

    heading("Changing the shop while the pipeline runs");
    source.sql(&example("changes.sql"));
    let counts = wait_until_equal(&mut run, &pipeline, &source);
    print!("{}", &run.stderr()[first_load.len()..]);

    let show = |title, sql| {
        heading(title);
        print!("{sql}\n{}", pipeline.command("query", &[sql]).succeeds().stdout);
    };
    show("exclude-columns: the target has no ssn", "SELECT * FROM public.customers ORDER BY id LIMIT 3");
    show("filter: it has no drafts", "SELECT status, count(*) AS orders FROM public.orders GROUP BY ALL ORDER BY ALL");
    show(
        "json-split: fields are columns, among them the coupon that appeared a moment ago",
        "SELECT id, total, doc_shipping_city, doc_shipping_express, doc_coupon FROM public.orders\n\
         WHERE doc_coupon IS NOT NULL ORDER BY id LIMIT 3",
    );
    show(
        "json-split: the array is a table",
        "SELECT sku, sum(quantity) AS sold, sum(quantity * price) AS revenue FROM public.orders_doc_items\n\
         GROUP BY ALL ORDER BY revenue DESC",
    );

    heading("The target beside the source, row by row");
    for ((name, ..), count) in COMPARISONS.iter().zip(counts) {
        println!("{name:<12} {count:>6} rows, all equal");
    }
    run.stop(Signal::INT).succeeds();
    heading("Stopping the servers and removing their files");
}

/// Returns the number of rows in each comparison.
fn wait_until_equal(run: &mut Process, pipeline: &Pipeline, source: &Database) -> [usize; 3] {
    COMPARISONS.map(|(_, in_target, in_source)| {
        let expected = source.rows(in_source).lines;
        run.until(|| pipeline.query(in_target)?.are(&expected));
        expected.len()
    })
}

fn example(file: &str) -> String {
    fs::read_to_string(repository().join("examples/shop").join(file)).unwrap()
}

fn heading(text: &str) {
    println!("\n== {text}");
}
