use std::process::Command;
use std::sync::{LazyLock, Mutex};

use crate::paths::{Jvm, jars};
use crate::scratch::{Scratch, free_port};
use crate::wait::patience;
use crate::{Certificates, Meter, PASSWORD, Process, Relay, Signal};

/// One Apache Kafka node in KRaft mode, which creates no topic by itself.
pub struct Kafka {
    /// What a pipeline connects to.
    pub brokers: String,
    /// A plain listener on which everything is allowed.
    pub(super) admin: String,
    process: Mutex<Process>,
    jvm: Jvm,
    folder: Scratch,
}

impl Kafka {
    /// The SCRAM-SHA-256 user of a secured broker.
    pub const USER: &str = "pipeline";

    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Kafka> = LazyLock::new(Kafka::start);
        &SHARED
    }

    pub fn start() -> Self {
        Self::launch(Jvm::QuickStart, Scratch::new("kafka"), free_port(), "PLAINTEXT", "", &[])
    }

    /// A broker to take times with. It bears with clients that are stopped for long, and frees deleted topics at once.
    pub fn start_tuned() -> Self {
        let settings = "
            connections.max.idle.ms=86400000
            log.segment.delete.delay.ms=0
            socket.send.buffer.bytes=-1
            socket.receive.buffer.bytes=-1";
        Self::launch(Jvm::ShortPauses, Scratch::new("kafka"), free_port(), "PLAINTEXT", settings, &[])
    }

    /// A broker that pipelines reach only through the relay, and that is soon back after a crash.
    pub fn start_behind_relay() -> (Self, Relay) {
        let port = free_port();
        let relay = Relay::to(port);
        let brokers = format!("127.0.0.1:{}", relay.port);
        let settings = format!(
            "advertised.listeners=CLIENT://{brokers},ADMIN://{{admin}}
             broker.heartbeat.interval.ms=500
             broker.session.timeout.ms=3000"
        );
        (
            Self { brokers, ..Self::launch(Jvm::QuickStart, Scratch::new("kafka"), port, "PLAINTEXT", &settings, &[]) },
            relay,
        )
    }

    /// A broker that wants TLS and SASL, and lets [`Self::USER`] do only what [`Self::allow`] has granted.
    pub fn start_secured() -> Self {
        let folder = Scratch::new("kafka");
        let Certificates { server_pem, server_key_pem, .. } = Certificates::shared();
        folder.write("keystore.pem", format!("{server_key_pem}{server_pem}"));
        let settings = "
            ssl.keystore.type=PEM
            ssl.keystore.location=keystore.pem
            listener.name.client.sasl.enabled.mechanisms=SCRAM-SHA-256
            listener.name.client.scram-sha-256.sasl.jaas.config=\
                org.apache.kafka.common.security.scram.ScramLoginModule required;
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS";
        let account = format!("SCRAM-SHA-256=[name={},password={PASSWORD}]", Self::USER);
        Self::launch(Jvm::QuickStart, folder, free_port(), "SASL_SSL", settings, &["--add-scram", &account])
    }

    /// In `settings`, `{admin}` is the address of that listener.
    fn launch(jvm: Jvm, folder: Scratch, port: u16, protocol: &str, settings: &str, format_options: &[&str]) -> Self {
        let [brokers, admin, controller] = [port, free_port(), free_port()].map(|port| format!("127.0.0.1:{port}"));
        let settings = settings.replace("{admin}", &admin);
        let properties = format!(
            "process.roles=broker,controller
             node.id=1
             controller.quorum.voters=1@{controller}
             listeners=CLIENT://{brokers},ADMIN://{admin},CONTROLLER://{controller}
             listener.security.protocol.map=CLIENT:{protocol},ADMIN:PLAINTEXT,CONTROLLER:PLAINTEXT
             inter.broker.listener.name=ADMIN
             controller.listener.names=CONTROLLER
             log.dirs=data
             auto.create.topics.enable=false
             offsets.topic.replication.factor=1
             offsets.topic.num.partitions=1
             transaction.state.log.replication.factor=1
             transaction.state.log.min.isr=1
             transaction.state.log.num.partitions=1
             group.initial.rebalance.delay.ms=0
             {settings}"
        );
        folder.write("server.properties", properties);
        let format = ["format", "--cluster-id", "dGFpbHJhY2UtdGVzdGluZw", "--config", "server.properties"];
        Process::run(
            class(Jvm::QuickStart, "kafka.tools.StorageTool")
                .current_dir(folder.path())
                .args(format)
                .args(format_options),
        )
        .succeeds();
        Self { brokers, admin, process: Mutex::new(serve(jvm, &folder)), jvm, folder }
    }

    /// Ends the broker with `signal`, and starts it again on the same ports.
    pub fn restart(&self, signal: Signal) {
        let mut process = self.process.lock().unwrap();
        process.signal(signal);
        process.ends_within(patience()).expect("the broker stops");
        *process = serve(self.jvm, &self.folder);
    }

    /// Grants operations on the resources of one kind (`topic`, `group` or `transactional-id`) with these prefixes.
    pub fn allow(&self, operations: &[&str], kind: &str, prefixes: &[&str]) {
        let mut command = class(Jvm::QuickStart, "org.apache.kafka.tools.AclCommand");
        command.args(["--bootstrap-server", &self.admin, "--add", "--resource-pattern-type", "prefixed"]);
        command.arg(format!("--allow-principal=User:{}", Self::USER));
        command.args(operations.iter().map(|operation| format!("--operation={operation}")));
        command.args(prefixes.iter().map(|prefix| format!("--{kind}={prefix}")));
        Process::run(&mut command).succeeds();
    }

    pub fn meter(&self) -> Meter {
        self.process.lock().unwrap().meter()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.lock().unwrap().signal(signal);
    }
}

fn serve(jvm: Jvm, folder: &Scratch) -> Process {
    let mut process = Process::spawn(class(jvm, "kafka.Kafka").current_dir(folder.path()).arg("server.properties"));
    process.until_it_logs("Kafka Server started");
    process
}

fn class(jvm: Jvm, name: &str) -> Command {
    let mut command = jvm.command();
    command.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
    command.arg("-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info");
    command.arg("-cp").arg(jars("kafka").join("*")).arg(name);
    command
}
