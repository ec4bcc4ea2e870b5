//! Connections that behave alike whatever the server's settings, and what their failures mean.

use serde::de::DeserializeOwned;
use tailrace_core::{Error, Next, Result, Signal, fatal};

use crate::libpq::{self, Connection, Failure, Rows};

/// Text must not depend on who asks, row security must fail and not hide rows, and a slow sink must not time us out.
/// The join skips settings that the server is too old to have.
const SETTINGS: &str = "
    SELECT pg_catalog.set_config(name, wanted, false) FROM pg_catalog.pg_settings JOIN (VALUES
        ('standard_conforming_strings', 'on'), ('quote_all_identifiers', 'off'),
        ('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'postgres'), ('TimeZone', 'UTC'), ('extra_float_digits', '3'),
        ('bytea_output', 'hex'), ('row_security', 'off'), ('jit', 'off'),
        ('default_transaction_read_only', 'off'), ('default_transaction_isolation', 'read committed'),
        ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
        ('idle_session_timeout', '0'), ('idle_in_transaction_session_timeout', '0')
    ) AS ours (name, wanted) USING (name)";

const SOURCE_SETTINGS: &str = "SET search_path = ''; SET synchronous_commit = local";

/// The source forgets what the target has committed, so that must be on disk. The search path stays the user's, whose
/// triggers rely on it.
const TARGET_SETTINGS: &str = "SELECT pg_catalog.set_config('synchronous_commit', 'on', false)
    WHERE pg_catalog.current_setting('synchronous_commit') = 'off'";

const DEFAULTS: [(&str, &str); 5] = [
    ("fallback_application_name", "tailrace"),
    ("connect_timeout", "10"),
    ("keepalives_idle", "30"),
    ("keepalives_interval", "10"),
    ("keepalives_count", "3"),
];

pub struct Session(pub Connection);

impl Session {
    pub fn for_sql(url: &str, stop: &Signal) -> Result<Self> {
        Self::open(url, "source", "false", SOURCE_SETTINGS, stop)
    }

    pub fn for_replication(url: &str, stop: &Signal) -> Result<Self> {
        Self::open(url, "source", "database", SOURCE_SETTINGS, stop)
    }

    pub fn for_target(url: &str, stop: &Signal) -> Result<Self> {
        Self::open(url, "target", "false", TARGET_SETTINGS, stop)
    }

    fn open(url: &str, side: &str, replication: &str, own_settings: &str, stop: &Signal) -> Result<Self> {
        let owned = |(key, value): (&str, &str)| (key.to_string(), value.to_string());
        let fixed = [("client_encoding", "UTF8"), ("replication", replication)];
        let settings = [DEFAULTS.map(owned).to_vec(), parse(url, side)?, fixed.map(owned).to_vec()].concat();
        let mut session = Self(Connection::open(&settings, stop).map_err(|failure| refusal(failure, side))?);
        session.run(&format!("{own_settings}; {SETTINGS}"))?;
        Ok(session)
    }

    pub fn run(&mut self, sql: &str) -> Result<Rows> {
        Ok(self.0.query(sql)?)
    }

    /// Each row of the query, with its columns as fields.
    pub fn select<T: DeserializeOwned>(&mut self, sql: &str) -> Result<Vec<T>> {
        let rows = self.run(&format!("SELECT to_json(answer) FROM ({sql}) AS answer"))?;
        let parse =
            |row| serde_json::from_str(rows.text(row, 0)).map_err(|error| fatal!("unexpected catalog entry: {error}"));
        (0..rows.len()).map(parse).collect()
    }

    /// Begins a transaction that sees what an exported snapshot does.
    pub fn begin_at(&mut self, snapshot: &str) -> Result<()> {
        let snapshot = literal(snapshot);
        self.run(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {snapshot}"))
            .map(drop)
    }

    pub fn select_lsn(&mut self, expression: &str) -> Result<u64> {
        parse_lsn(self.run(&format!("SELECT {expression}"))?.text(0, 0))
    }
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn parse_lsn(text: &str) -> Result<u64> {
    let half = |hex| u32::from_str_radix(hex, 16).ok().map(u64::from);
    let lsn = text.split_once('/').and_then(|(high, low)| Some(half(high)? << 32 | half(low)?));
    lsn.ok_or_else(|| fatal!("Postgres gave {text:?} for a position in its log"))
}

pub fn has_password(url: &str) -> Result<bool> {
    Ok(parse(url, "source")?.iter().any(|(key, _)| key.ends_with("password")))
}

fn parse(url: &str, side: &str) -> Result<Vec<(String, String)>> {
    // A password with a bare @ or / is cut there, and its pieces would be quoted as the host, port or database.
    let is_misread = |(key, value): &(String, String)| match key.as_str() {
        "host" => !value.starts_with('/') && value.rfind('@').is_some_and(|at| at > 0),
        "port" => !value.bytes().all(|byte| byte.is_ascii_digit() || byte == b','),
        "dbname" => value.contains('@') && url.contains(value.as_str()) && url.contains("://"),
        _ => false,
    };
    libpq::parse(url).filter(|settings| !settings.is_empty() && !settings.iter().any(is_misread)).ok_or_else(|| {
        fatal!(
            "the {side}'s url is malformed; write it as postgres://user:password@host:5432/database?sslmode=require, \
             with any @, /, ? or % in the password written as %40, %2F, %3F or %25"
        )
    })
}

/// libpq gives no code for a refused connection, so its words must do.
fn refusal(failure: Failure, side: &str) -> Error {
    const LASTING: [&str; 8] = [
        "authentication failed",
        "no password supplied",
        "does not exist",
        "pg_hba.conf",
        "certificate",
        "permission denied",
        "must be superuser",
        "invalid ",
    ];
    let error = Error::from(failure);
    let lasting = LASTING.iter().any(|words| error.to_string().contains(words));
    let next = if lasting { Next::Stop } else { error.next };
    Error::new(next, format!("{error}; check the {side}'s url, and that the server is up"))
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        /// Connections, conflicts between transactions, resources, objects in use, and shutdowns.
        const PASSING: [&str; 6] = ["08", "40", "53", "55006", "55P03", "57"];
        let Failure::Server { code, message, .. } = failure else { return Self::interrupted() };
        let passing = code.is_none_or(|code| PASSING.iter().any(|class| code.starts_with(class)));
        let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
        Self::new(if passing { Next::Retry } else { Next::Stop }, format!("Postgres: {message}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_password_is_taken_for_something_that_errors_quote() {
        for password in ["se@cret", "s@@cret", "se/cret", "12/cret", "se%cret", "se cret", "s@e/cret"] {
            let error =
                parse(&format!("postgres://me:{password}@db:5432/shop"), "source").expect_err(password).to_string();
            assert!(error.contains("%40") && !error.contains("cret"), "{error}");
        }
        assert!(has_password("postgres://me:se%40cret@db:5432/shop").unwrap());
        assert!(!has_password("host=/run/postgresql user=me@example dbname=shop").unwrap());
    }
}
