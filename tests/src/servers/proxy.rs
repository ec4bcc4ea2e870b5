use std::error::Error;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::LazyLock;
use std::thread;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use native_tls::{Identity, TlsAcceptor};

use super::registry::CONFLUENT_API;
use crate::{Certificates, PASSWORD, Registry};

/// TLS and basic authentication in front of the shared registry, whose own authentication needs an identity provider.
pub struct SecureProxy {
    pub url: String,
}

impl SecureProxy {
    pub const USER: &str = "pipeline";

    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<SecureProxy> = LazyLock::new(SecureProxy::start);
        &SHARED
    }

    fn start() -> Self {
        let Certificates { server_pem, server_key_pem, .. } = Certificates::shared();
        let identity = Identity::from_pkcs8(server_pem.as_bytes(), server_key_pem.as_bytes()).unwrap();
        let acceptor = TlsAcceptor::new(identity).unwrap();
        let registry_port = Registry::shared().port;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}{CONFLUENT_API}", listener.local_addr().unwrap());
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let acceptor = acceptor.clone();
                // An error is the client's to report: most are its refusals of the certificate.
                thread::spawn(move || serve(&acceptor, connection, registry_port).is_ok());
            }
        });
        Self { url }
    }
}

/// Serves one request and closes the connection, so that the response needs no parsing.
fn serve(acceptor: &TlsAcceptor, connection: TcpStream, registry_port: u16) -> Result<(), Box<dyn Error>> {
    let mut client = BufReader::new(acceptor.accept(connection)?);
    let mut head = Vec::new();
    for line in client.by_ref().lines() {
        match line? {
            line if line.is_empty() => break,
            line if line.to_lowercase().starts_with("connection:") => {}
            line => head.push(line),
        }
    }
    let header = |name: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find_map(|(key, value)| key.eq_ignore_ascii_case(name).then_some(value))
    };
    let mut body = vec![0; header("content-length").unwrap_or("0").parse()?];
    client.read_exact(&mut body)?;

    let client = client.get_mut();
    let credentials = format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{PASSWORD}", SecureProxy::USER)));
    if header("authorization") == Some(&credentials) {
        let mut registry = TcpStream::connect(("127.0.0.1", registry_port))?;
        write!(registry, "{}\r\nConnection: close\r\n\r\n", head.join("\r\n"))?;
        registry.write_all(&body)?;
        io::copy(&mut registry, client)?;
    } else {
        client.write_all(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")?;
    }
    Ok(client.shutdown()?)
}
