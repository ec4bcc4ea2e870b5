//! Starts every server of the tests, for trying things by hand, until Ctrl-C.

use tailrace_tests::{Certificates, Database, Kafka, PASSWORD, Postgres, Registry, SecureProxy};

fn main() {
    let plain = Database::shared();
    println!("Postgres           {}", plain.url());
    println!("  as a superuser   {}", plain.server.admin_url(&plain.name));
    let with_tls = Database::on(Postgres::start_with_tls());
    println!("  with TLS         {}", with_tls.url());

    println!("Kafka              {}", Kafka::shared().brokers);
    let secured = Kafka::start_secured();
    secured.allow(&["Create", "Read", "Write", "DescribeConfigs", "Delete"], "topic", &["shop.", "shop-out."]);
    secured.allow(&["Read"], "group", &["shop."]);
    secured.allow(&["Write"], "transactional-id", &["shop."]);
    let (brokers, user) = (&secured.brokers, Kafka::USER);
    println!("  with SASL_SSL    {brokers} (SCRAM-SHA-256, {user}:{PASSWORD}, ACLs for a pipeline named shop)");

    println!("Schema registry    {}", Registry::shared().url);
    println!("  with TLS         {} ({}:{PASSWORD})", SecureProxy::shared().url, SecureProxy::USER);
    println!("Their authority    {}", Certificates::shared().authority);
    println!("Ctrl-C stops them.");
    loop {
        std::thread::park();
    }
}
