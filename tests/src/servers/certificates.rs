use std::fs;
use std::sync::LazyLock;

use crate::Process;
use crate::paths::tool;
use crate::scratch::Scratch;

/// A private authority, and the certificate that it gave the servers: for `127.0.0.1`, but not for `localhost`.
pub struct Certificates {
    /// The path of the authority's certificate.
    pub authority: String,
    /// The path of the certificate of an authority that signed nothing.
    pub stranger: String,
    pub(crate) server_pem: String,
    pub(crate) server_key_pem: String,
    _folder: Scratch,
}

impl Certificates {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Certificates> = LazyLock::new(Certificates::issue);
        &SHARED
    }

    fn issue() -> Self {
        let folder = Scratch::new("certificates");
        let issue = |name: &str, options: &str| {
            let files = format!("-keyout {name}.key -out {name}.pem");
            let arguments = format!("req -x509 -newkey rsa:2048 -nodes -days 7 -subj /CN={name} {files} {options}");
            Process::run(tool("openssl").current_dir(folder.path()).args(arguments.split_whitespace())).succeeds();
            folder.path().join(format!("{name}.pem")).display().to_string()
        };
        let authority = issue("authority", "");
        let stranger = issue("stranger", "");
        issue(
            "server",
            "-CA authority.pem -CAkey authority.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        );
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        Self {
            authority,
            stranger,
            server_pem: read("server.pem"),
            server_key_pem: read("server.key"),
            _folder: folder,
        }
    }
}
