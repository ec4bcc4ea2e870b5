//! A Postgres for each scenario that is playing. On a shared one, every new slot would wait for the others'
//! transactions, and every slot would read the others' log.

use std::sync::{Arc, Mutex};

use tailrace_tests::Postgres;

static IDLE: Mutex<Vec<Arc<Postgres>>> = Mutex::new(Vec::new());

/// The sole use of a server, which then goes to the next scenario.
pub struct Lease(pub Arc<Postgres>);

impl Lease {
    pub fn take() -> Self {
        let idle = IDLE.lock().unwrap().pop();
        Self(idle.unwrap_or_else(|| Postgres::start(&["autovacuum=off", "max_slot_wal_keep_size=4GB"])))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        IDLE.lock().unwrap().push(self.0.clone());
    }
}
