use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;

use crate::ensure;
use crate::scratch::free_port;

/// A TCP proxy in front of one of the tests' servers, which cuts or stalls connections when told to.
pub struct Relay {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    released: Condvar,
}

#[derive(Default)]
struct State {
    server_port: u16,
    /// The open ones, by number.
    connections: HashMap<usize, Connection>,
    marker: Option<&'static str>,
    is_closed: bool,
    /// The bytes that clients have sent.
    sent: usize,
}

struct Connection {
    client: TcpStream,
    is_stalled: bool,
}

impl Relay {
    pub fn to(server_port: u16) -> Self {
        let relay = Self { port: free_port(), shared: Arc::default() };
        relay.redirect(server_port);
        let (listener, shared) = (TcpListener::bind(("127.0.0.1", relay.port)).unwrap(), relay.shared.clone());
        thread::spawn(move || {
            for (number, client) in listener.incoming().flatten().enumerate() {
                if shared.state().is_closed {
                    break;
                }
                let shared = shared.clone();
                // The client sees an error as a connection that was cut.
                thread::spawn(move || shared.serve(number, &client).is_ok());
            }
        });
        relay
    }

    /// Sends new connections to another server, as a name does after a failover.
    pub fn redirect(&self, server_port: u16) {
        self.shared.state().server_port = server_port;
    }

    /// Closes every connection, and fails if there was none.
    pub fn cut(&self) -> Result<(), String> {
        let connections = std::mem::take(&mut self.shared.state().connections);
        connections.values().for_each(|connection| _ = connection.client.shutdown(Shutdown::Both));
        ensure(!connections.is_empty(), "there is no connection to cut")
    }

    /// How many bytes clients have sent so far.
    pub fn sent(&self) -> usize {
        self.shared.state().sent
    }

    pub fn connections(&self) -> usize {
        self.shared.state().connections.len()
    }

    /// Until [`Self::release`], stalls each connection on which the server sends `marker`, before the client has it.
    pub fn stall_at(&self, marker: &'static str) {
        self.shared.state().marker = Some(marker);
    }

    /// Whether a client that is still connected is being kept waiting.
    pub fn stalls(&self) -> Result<(), String> {
        ensure(self.shared.state().connections.values().any(|open| open.is_stalled), "no connection has stalled")
    }

    pub fn release(&self) {
        let mut state = self.shared.state();
        state.marker = None;
        state.connections.values_mut().for_each(|connection| connection.is_stalled = false);
        self.shared.released.notify_all();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.state().is_closed = true;
        self.release();
        _ = self.cut();
        // Wakes the listener.
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn serve(&self, number: usize, client: &TcpStream) -> io::Result<()> {
        let server_port = self.state().server_port;
        let server = &TcpStream::connect(("127.0.0.1", server_port))?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        self.state().connections.insert(number, Connection { client: client.try_clone()?, is_stalled: false });
        let hang_up = |_| {
            self.state().connections.remove(&number);
            _ = client.shutdown(Shutdown::Both).and(server.shutdown(Shutdown::Both));
        };
        thread::scope(|scope| {
            scope.spawn(|| hang_up(pass(client, server, |bytes| self.state().sent += bytes.len())));
            // A marker may straddle two reads.
            let mut recent = Vec::new();
            hang_up(pass(server, client, |bytes| self.inspect(number, &mut recent, bytes)));
        });
        Ok(())
    }

    fn inspect(&self, number: usize, recent: &mut Vec<u8>, bytes: &[u8]) {
        let mut state = self.state();
        let Some(marker) = state.marker else { return };
        recent.extend(bytes);
        if recent.windows(marker.len()).any(|window| window == marker.as_bytes()) {
            state.connections.entry(number).and_modify(|connection| connection.is_stalled = true);
            drop(self.released.wait_while(state, |state| state.marker.is_some()));
        }
        recent.drain(..recent.len().saturating_sub(marker.len() - 1));
    }
}

fn pass(mut from: &TcpStream, mut to: &TcpStream, mut inspect: impl FnMut(&[u8])) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = from.read(&mut buffer)? {
        inspect(&buffer[..length]);
        to.write_all(&buffer[..length])?;
    }
    Ok(())
}
