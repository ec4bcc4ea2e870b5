use std::sync::LazyLock;

use crate::Process;
use crate::paths::{Jvm, jars};
use crate::scratch::{Scratch, free_port};

pub(super) const CONFLUENT_API: &str = "/apis/ccompat/v6";

/// Apicurio's schema registry, in memory.
pub struct Registry {
    /// Of its Confluent API.
    pub url: String,
    pub(super) port: u16,
    _process: Process,
    _folder: Scratch,
}

impl Registry {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Registry> = LazyLock::new(Registry::start);
        &SHARED
    }

    fn start() -> Self {
        let (folder, port) = (Scratch::new("registry"), free_port());
        let mut command = Jvm::QuickStart.command();
        command.current_dir(folder.path()).arg(format!("-Dquarkus.http.port={port}"));
        command.args(["-Dquarkus.http.host=127.0.0.1", "-Dquarkus.jaeger.enabled=false", "-XX:TieredStopAtLevel=1"]);
        command.arg("-jar").arg(jars("registry").join("apicurio-registry-app-2.3.1.Final-runner.jar"));
        let mut process = Process::spawn(&mut command);
        let url = format!("http://127.0.0.1:{port}{CONFLUENT_API}");
        process.until(|| get(&format!("{url}/subjects")));
        Self { url, port, _process: process, _folder: folder }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> serde_json::Value {
        get(&format!("{}{path}", self.url)).unwrap()
    }
}

fn get(url: &str) -> Result<serde_json::Value, String> {
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let body = agent.get(url).call().and_then(|response| response.into_body().read_to_string());
    Ok(serde_json::from_str(&body.map_err(|error| format!("{url}: {error}"))?).unwrap())
}
