//! Each fault waits until it has something to hit, so that none is counted for nothing.

use std::fmt;

use super::Soak;
use super::worker::Role;
use crate::{Shutdown, Signal};

#[derive(Clone, Copy)]
pub enum Fault {
    Kill(Role),
    Freeze(Role),
    #[cfg(target_os = "linux")]
    FillDisk(Role),
    RestartKafka,
    RestartPostgres(Shutdown),
    TerminateBackends,
    CutPostgres,
    CutKafka,
}

impl Fault {
    /// Every fault, and the quick ones twice.
    pub fn round() -> Vec<Self> {
        let quick = [&Role::ALL.map(Self::Kill)[..], &[Self::TerminateBackends, Self::CutPostgres, Self::CutKafka]];
        let mut faults = quick.concat().repeat(2);
        faults.extend(Role::ALL.map(Self::Freeze));
        faults.extend([Shutdown::Fast, Shutdown::Immediate].map(Self::RestartPostgres));
        faults.push(Self::RestartKafka);
        #[cfg(target_os = "linux")]
        faults.extend([Role::Direct, Role::Sink].map(Self::FillDisk));
        faults
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Kill(role) => write!(f, "kill -9: {}", role.name()),
            Self::Freeze(role) => write!(f, "frozen and replaced: {}", role.name()),
            #[cfg(target_os = "linux")]
            Self::FillDisk(role) => write!(f, "full disk (RLIMIT_FSIZE): {}", role.name()),
            Self::RestartKafka => write!(f, "restart: Kafka"),
            Self::RestartPostgres(Shutdown::Fast) => write!(f, "restart: Postgres, fast"),
            Self::RestartPostgres(Shutdown::Immediate) => write!(f, "restart: Postgres, immediate"),
            Self::TerminateBackends => write!(f, "connections cut: by pg_terminate_backend"),
            Self::CutPostgres => write!(f, "connections cut: on the way to Postgres"),
            Self::CutKafka => write!(f, "connections cut: on the way to Kafka"),
        }
    }
}

impl Soak {
    pub(super) fn cause(&mut self, fault: Fault) {
        match fault {
            Fault::Kill(role) => self.workers[role as usize].kill_and_replace(),
            Fault::Freeze(role) => {
                self.until(|soak| soak.workers[role as usize].has_committed());
                self.workers[role as usize].freeze_and_replace();
            }
            #[cfg(target_os = "linux")]
            Fault::FillDisk(role) => {
                self.until(|soak| soak.workers[role as usize].has_committed());
                self.workers[role as usize].fill_disk();
            }
            Fault::RestartKafka => self.kafka.restart(if self.random.bool() { Signal::KILL } else { Signal::TERM }),
            Fault::RestartPostgres(shutdown) => {
                self.bank.source.server.stop(shutdown);
                self.bank.source.server.start_again();
                self.bank.start_transfers();
            }
            Fault::TerminateBackends => self.until(|soak| {
                let terminate = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                                 WHERE usename = current_database() AND application_name <> 'pgbench'";
                soak.bank.source.finds(terminate)
            }),
            Fault::CutPostgres => self.until(|soak| soak.postgres_relay.cut()),
            Fault::CutKafka => self.until(|soak| soak.kafka_relay.cut()),
        }
    }
}
