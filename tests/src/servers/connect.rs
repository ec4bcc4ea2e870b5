//! A Kafka Connect worker with Debezium's Postgres connector and JDBC sink.

use serde_json::{Map, Value, json};

use crate::paths::{Jvm, jars};
use crate::scratch::{Scratch, free_port};
use crate::{Database, Kafka, Meter, PASSWORD, Process, ensure, eventually};

/// Settings are lines of `name=value`. Both converters are JSON with schemas, unless a connector names others.
pub struct Connect {
    url: String,
    process: Process,
    _folder: Scratch,
}

impl Connect {
    pub fn start(kafka: &Kafka, jvm: Jvm) -> Self {
        let (folder, url) = (Scratch::new("connect"), format!("http://127.0.0.1:{}", free_port()));
        let jars = jars("connect");
        let properties = format!(
            "bootstrap.servers={}
             listeners={url}
             plugin.path={}
             plugin.discovery=service_load
             key.converter=org.apache.kafka.connect.json.JsonConverter
             value.converter=org.apache.kafka.connect.json.JsonConverter
             offset.storage.file.filename=offsets
             offset.flush.interval.ms=500",
            kafka.admin,
            jars.join("plugins").display()
        );
        folder.write("worker.properties", properties);
        let mut command = jvm.command();
        command.current_dir(folder.path()).arg("-Dlog4j2.level=warn").arg("-cp").arg(jars.join("worker/*"));
        command.args(["org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties"]);
        let mut process = Process::spawn(&mut command);
        process.until(|| request("GET", &format!("{url}/health"), ""));
        Self { url, process, _folder: folder }
    }

    /// Its topics, slot and publication are named after it.
    #[track_caller]
    pub fn add_source(&self, name: &str, source: &Database, settings: &str) {
        let (database, port) = (&source.name, source.server.port);
        let basics = format!(
            "connector.class=io.debezium.connector.postgresql.PostgresConnector
             database.hostname=127.0.0.1
             database.port={port}
             database.dbname={database}
             database.user={database}
             database.password={PASSWORD}
             plugin.name=pgoutput
             slot.name={name}
             publication.name={name}
             publication.autocreate.mode=filtered
             topic.prefix={name}
             topic.creation.default.partitions=1
             topic.creation.default.replication.factor=1"
        );
        self.add(name, &format!("{basics}\n{settings}"));
    }

    /// Its consumer group is `connect-NAME`.
    #[track_caller]
    pub fn add_sink(&self, name: &str, target: &Database, settings: &str) {
        let (database, port) = (&target.name, target.server.port);
        let basics = format!(
            "connector.class=io.debezium.connector.jdbc.JdbcSinkConnector
             connection.url=jdbc:postgresql://127.0.0.1:{port}/{database}?reWriteBatchedInserts=true
             connection.username={database}
             connection.password={PASSWORD}
             consumer.override.isolation.level=read_committed"
        );
        self.add(name, &format!("{basics}\n{settings}"));
    }

    /// Of two settings with one name, the later counts.
    #[track_caller]
    fn add(&self, name: &str, settings: &str) {
        let pairs = settings.lines().filter_map(|line| line.trim().split_once('='));
        let config: Map<_, _> = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        self.call("POST", "", &json!({ "name": name, "config": config }).to_string());
        self.until_task_is(name, "RUNNING");
    }

    #[track_caller]
    pub fn pause(&self, name: &str) {
        self.call("PUT", &format!("/{name}/pause"), "");
        self.until_task_is(name, "PAUSED");
    }

    #[track_caller]
    pub fn resume(&self, name: &str) {
        self.call("PUT", &format!("/{name}/resume"), "");
    }

    #[track_caller]
    pub fn remove(&self, name: &str) {
        self.call("DELETE", &format!("/{name}"), "");
    }

    /// Fails with the trace of a connector or task that has failed.
    #[track_caller]
    pub fn assert_healthy(&self) {
        for (name, connector) in self.call("GET", "?expand=status", "").as_object().unwrap() {
            let status = &connector["status"];
            for part in status["tasks"].as_array().unwrap().iter().chain([&status["connector"]]) {
                assert!(part["state"] != "FAILED", "{name} failed: {}", part["trace"].as_str().unwrap_or_default());
            }
        }
    }

    /// As [`eventually`], but gives up as soon as a connector fails.
    #[track_caller]
    pub fn until<T>(&self, mut attempt: impl FnMut() -> Result<T, String>) -> T {
        eventually(|| attempt().inspect_err(|_| self.assert_healthy()))
    }

    pub fn meter(&self) -> Meter {
        self.process.meter()
    }

    #[track_caller]
    fn until_task_is(&self, name: &str, state: &str) {
        self.until(|| {
            let status = request("GET", &format!("{}/connectors/{name}/status", self.url), "")?;
            ensure(status["tasks"][0]["state"] == state, format!("{name} is not {state}: {status}"))
        });
    }

    #[track_caller]
    fn call(&self, method: &str, path: &str, body: &str) -> Value {
        request(method, &format!("{}/connectors{path}", self.url), body).unwrap_or_else(|error| panic!("{error}"))
    }
}

fn request(method: &str, url: &str, body: &str) -> Result<Value, String> {
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    let request = ureq::http::Request::builder().method(method).uri(url).header("Content-Type", "application/json");
    let mut response = agent.run(request.body(body).unwrap()).map_err(|error| format!("{url}: {error}"))?;
    let text = response.body_mut().read_to_string().map_err(|error| format!("{url}: {error}"))?;
    ensure(response.status().is_success(), format!("{method} {url}: {text}"))?;
    Ok(serde_json::from_str(&text).unwrap_or_default())
}
