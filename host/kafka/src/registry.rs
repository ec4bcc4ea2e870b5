//! Registers schemas through Confluent's REST API.

use std::path::PathBuf;

use base64::Engine;
use serde_json::{Value, json};
use tailrace_core::{Error, Next, Result, fatal};
use ureq::Agent;
use ureq::http::Response;
use ureq::tls::{PemItem, RootCerts, TlsConfig, TlsProvider};

use crate::cluster::PATIENCE;

#[derive(Clone)]
pub struct RegistryConfig {
    /// With no credentials in it.
    pub url: String,
    pub credentials: Option<(String, String)>,
    pub ca: Option<PathBuf>,
}

pub struct Registry {
    agent: Agent,
    url: String,
    authorization: Option<String>,
}

impl Registry {
    pub fn new(config: &RegistryConfig) -> Result<Self> {
        let roots = match &config.ca {
            None => RootCerts::PlatformVerifier,
            Some(path) => {
                let pem = std::fs::read(path)
                    .map_err(|error| fatal!("cannot read schema_registry_ca {}: {error}", path.display()))?;
                let certificates = ureq::tls::parse_pem(&pem).filter_map(|item| match item {
                    Ok(PemItem::Certificate(certificate)) => Some(certificate),
                    _ => None,
                });
                RootCerts::from(certificates.collect::<Vec<_>>())
            }
        };
        let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots).build();
        let agent = Agent::config_builder()
            .tls_config(tls)
            .timeout_global(Some(PATIENCE))
            .http_status_as_error(false)
            .max_redirects(0);
        let basic = |(user, password): &(String, String)| {
            format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(format!("{user}:{password}")))
        };
        Ok(Self {
            agent: agent.build().into(),
            url: config.url.trim_end_matches('/').into(),
            authorization: config.credentials.as_ref().map(basic),
        })
    }

    fn authorized<B>(&self, request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
        self.authorization.iter().fold(request, |request, value| request.header("Authorization", value))
    }

    pub fn check(&self) -> Result<()> {
        self.answer(self.authorized(self.agent.get(format!("{}/subjects", self.url))).call(), "").map(drop)
    }

    /// Returns the schema's id. A subject is a topic's name and a suffix, so it needs no escaping.
    pub fn register(&self, subject: &str, schema: &str) -> Result<u32> {
        let request = self.authorized(self.agent.post(format!("{}/subjects/{subject}/versions", self.url)));
        let sent = request
            .content_type("application/vnd.schemaregistry.v1+json")
            .send(json!({ "schema": schema }).to_string());
        let id = self.answer(sent, subject)?["id"].as_u64().and_then(|id| id.try_into().ok());
        id.ok_or_else(|| fatal!("the schema registry at {} gave no id for {subject}", self.url))
    }

    fn answer(&self, response: Result<Response<ureq::Body>, ureq::Error>, subject: &str) -> Result<Value> {
        let fail = |next, what: String| Error::new(next, format!("the schema registry at {} {what}", self.url));
        let mut response = response.map_err(|error| match error.to_string().contains("certificate") {
            true => {
                fail(Next::Stop, format!("has a certificate that is not trusted ({error}); set schema_registry_ca"))
            }
            false => fail(Next::Retry, format!("cannot be reached ({error}); check schema_registry")),
        })?;
        let status = response.status();
        let body = response.body_mut().read_to_vec().ok().and_then(|body| serde_json::from_slice::<Value>(&body).ok());
        let said = body.as_ref().and_then(|body| body["message"].as_str()).unwrap_or_default().to_string();
        match (status.as_u16(), body) {
            (200..300, Some(body)) => Ok(body),
            (401 | 403, _) => Err(fail(
                Next::Stop,
                format!("answers {status}; check schema_registry_user and schema_registry_password"),
            )),
            (409, _) => Err(fail(
                Next::Stop,
                format!(
                    "finds the new schema of {subject} incompatible; once its readers are ready, set the subject's \
                     compatibility to NONE"
                ),
            )),
            (408 | 429 | 500.., _) => Err(fail(Next::Retry, format!("answers {status} {said}"))),
            _ => Err(fail(
                Next::Stop,
                format!("answers {status} {said}; check that schema_registry is the root of Confluent's API"),
            )),
        }
    }
}
