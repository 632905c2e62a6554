//! Where a model is, and what is sent there with every request.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use reqwest::{
    Certificate, Client, Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use serde_json::{Map, Value};

use super::{Provider, Request, protocol::Protocol};
use crate::{
    base::{AtPath, Error, Result, secrets},
    config::Runner,
    record::Digest,
};

pub struct Endpoint {
    provider: &'static Provider,
    model: String,
    pub url: Url,
    /// The variables that may hold the key; none, if no key is sent.
    key_names: Vec<String>,
    headers: BTreeMap<String, String>,
    params: Map<String, Value>,
    ca_file: Option<PathBuf>,
}

impl Endpoint {
    pub fn new(model: &str, runner: &Runner, root: &Path) -> Result<Self> {
        let (provider, model) = Provider::of(model)?;
        let base = runner.base_url.as_deref().or(provider.url).ok_or_else(|| {
            Error::input("an Azure model needs a base_url")
                .hint(r#"add base_url = "https://RESOURCE.openai.azure.com""#)
        })?;
        let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| {
            Error::input("base_url is not an http or https address")
                .hint(r#"write it in full, such as "http://localhost:8000/v1""#)
        })?;
        let key_names = match &runner.api_key_env {
            Some(name) => vec![name.clone()],
            None if provider.owns(&url) => provider.keys.iter().map(|&name| name.into()).collect(),
            None => Vec::new(),
        };
        let mut params = runner.params.clone();
        let base_path = match url.path().trim_end_matches('/') {
            "" if provider.is_azure() => "/openai/v1",
            path => path,
        };
        let stream = params.get("stream") != Some(&Value::Bool(false));
        url.set_path(&provider.protocol.path(base_path, model, stream));
        if provider.protocol == Protocol::Gemini {
            params.remove("stream");
            if stream {
                url.query_pairs_mut().append_pair("alt", "sse");
            }
        }
        let headers =
            runner.headers.iter().map(|(name, value)| (name.to_lowercase(), value.clone())).collect();
        let ca_file = runner.ca_file.as_ref().map(|file| root.join(file));
        Ok(Self { provider, model: model.into(), url, key_names, headers, params, ca_file })
    }

    pub fn protocol(&self) -> Protocol {
        self.provider.protocol
    }

    /// The address without its query and user, which may hold secrets.
    pub fn address(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }

    /// Calls with the same value share one limit.
    pub fn lane(&self) -> String {
        format!("{} {}", self.url.origin().ascii_serialization(), self.model)
    }

    /// All that can change a reply, apart from the request.
    pub fn identity(&self) -> Digest {
        let headers: Vec<_> = self.headers.iter().filter(|(name, _)| !is_secret(name)).collect();
        let query: Vec<_> = self.url.query_pairs().filter(|(name, _)| !is_secret(name)).collect();
        let mut params = Value::Object(self.params.clone());
        params.sort_all_objects();
        Digest::of_json(&(self.address(), query, &self.model, params, headers))
    }

    pub fn body(&self, request: &Request) -> String {
        let stream = self.params.get("stream") != Some(&Value::Bool(false));
        let mut body = self.protocol().body(&self.model, request, stream);
        merge(&mut body, &self.params);
        request.system.fill(body.to_string())
    }

    pub fn preview(&self, request: &Request) -> String {
        let mut lines = vec![format!("POST {}", self.address())];
        let key = self.key_names.first().map(|name| format!("${name}"));
        for (name, value) in self.all_headers(key.as_deref()) {
            let hidden = is_secret(&name) && self.headers.contains_key(&name);
            lines.push(format!("{name}: {}", if hidden { "[hidden]" } else { &value }));
        }
        let body: Value = serde_json::from_str(&self.body(request)).expect("the body is JSON");
        format!("{}\n\n{body:#}", lines.join("\n"))
    }

    /// What to do about a refused key.
    pub fn key_hint(&self) -> String {
        match self.key_names.first() {
            Some(name) => format!("check the key in {name}, then run the same command again"),
            None => {
                "no standard key is sent to another base_url: name the key's variable in api_key_env".into()
            }
        }
    }

    /// A reply is graded, so it is left as it is unless it echoes our own key.
    pub fn strike_keys(&self, text: &mut String) {
        if self.key().ok().flatten().is_some_and(|key| text.contains(&key)) {
            *text = secrets::redact(text).into_owned();
        }
    }

    pub fn key(&self) -> Result<Option<String>> {
        let values = self.key_names.iter().filter_map(|name| std::env::var(name).ok());
        let key = values.map(|key| key.trim().to_owned()).find(|key| !key.is_empty());
        match (key, self.key_names.first()) {
            (None, Some(name)) if !self.headers.keys().any(|name| is_secret(name)) => {
                Err(Error::input(format!("{name} is not set, and {} needs a key", self.address()))
                    .hint(format!("export {name}, or name another variable in api_key_env")))
            }
            (key, _) => Ok(key),
        }
    }

    fn all_headers(&self, key: Option<&str>) -> BTreeMap<String, String> {
        let mut headers = BTreeMap::from([("content-type".to_owned(), "application/json".to_owned())]);
        if self.protocol() == Protocol::Anthropic {
            headers.insert("anthropic-version".into(), "2023-06-01".into());
        }
        if let Some(key) = key {
            let (name, value) = match self.protocol() {
                Protocol::Anthropic => ("x-api-key", key.into()),
                Protocol::Gemini => ("x-goog-api-key", key.into()),
                _ if self.provider.is_azure() => ("api-key", key.into()),
                _ => ("authorization", format!("Bearer {key}")),
            };
            headers.insert(name.into(), value);
        }
        headers.extend(self.headers.clone());
        headers
    }

    pub fn client(&self) -> Result<Client> {
        let mut headers = HeaderMap::new();
        for (name, value) in self.all_headers(self.key()?.as_deref()) {
            if is_secret(&name) {
                secrets::remember(value.trim_start_matches("Bearer "));
            }
            let header = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, value) = header.ok_or_else(|| {
                Error::input(format!("the header {name} has a character that HTTP does not allow"))
                    .hint("check `headers` and the key for line breaks and stray characters")
            })?;
            headers.insert(name, value);
        }
        let builder = client_builder(&self.url, self.private_roots()?).default_headers(headers);
        builder.build().map_err(|error| {
            Error::input(format!("cannot set up HTTPS: {}", super::fault::Fault::of_transport(error).message))
                .hint("install the system's CA certificates, or name a PEM file in ca_file")
        })
    }

    fn private_roots(&self) -> Result<Vec<Certificate>> {
        let Some(path) = &self.ca_file else { return Ok(Vec::new()) };
        let roots = Certificate::from_pem_bundle(&std::fs::read(path).at(path)?).ok();
        roots.filter(|roots| !roots.is_empty()).ok_or_else(|| {
            Error::input(format!("{} holds no certificate", path.display())).hint("ca_file takes a PEM file")
        })
    }
}

/// How every request of ours to `url` is sent. `roots` are trusted beside the system's.
pub fn client_builder(url: &Url, roots: Vec<Certificate>) -> reqwest::ClientBuilder {
    // An error means that it is installed already. Ring lacks post-quantum key exchange, hence the
    // deprecation, but the alternative is a far longer build.
    #[allow(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder()
        .user_agent(concat!("git-harness/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(8))
        // A redirect would carry the key and the cases to a place that nobody configured.
        .redirect(reqwest::redirect::Policy::none());
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    // Loading the system's roots is slow, and plain HTTP has no use for them.
    match url.scheme() {
        "http" => builder.tls_certs_only(roots),
        _ => builder.tls_certs_merge(roots),
    }
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

fn is_secret(name: &str) -> bool {
    ["auth", "key", "token", "secret", "cookie", "password"].iter().any(|part| name.contains(part))
}

/// Tables merge key by key; any other value replaces ours.
pub fn merge(body: &mut Value, params: &Map<String, Value>) {
    for (name, value) in params {
        match (&mut body[name], value) {
            (ours @ Value::Object(_), Value::Object(inner)) => merge(ours, inner),
            (ours, _) => *ours = value.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(model: &str, base_url: Option<&str>) -> Endpoint {
        let runner = Runner { base_url: base_url.map(Into::into), ..Runner::default() };
        Endpoint::new(model, &runner, Path::new("")).unwrap()
    }

    #[test]
    fn completes_the_addresses_that_people_write() {
        let cases = [
            ("openai/m", "http://h:1", "http://h:1/v1/chat/completions"),
            ("openai/m", "http://h/api/v4/", "http://h/api/v4/chat/completions"),
            ("openai/m", "http://h/chat/completions", "http://h/chat/completions"),
            ("anthropic/m", "http://h/anthropic", "http://h/anthropic/v1/messages"),
            ("anthropic/m", "http://h/v1", "http://h/v1/messages"),
            ("gemini/m", "http://h", "http://h/v1beta/models/m:streamGenerateContent?alt=sse"),
            ("azure-responses/d", "https://h", "https://h/openai/v1/responses"),
            (
                "azure/d",
                "https://h/openai/deployments/d?api-version=1",
                "https://h/openai/deployments/d/chat/completions?api-version=1",
            ),
        ];
        for (model, base, url) in cases {
            assert_eq!(endpoint(model, Some(base)).url.as_str(), url);
        }
    }

    #[test]
    fn a_standard_key_is_only_for_its_provider() {
        let sends = |model, base| !endpoint(model, base).key_names.is_empty();
        assert!(sends("openai/m", None) && sends("openai/m", Some("https://api.openai.com/v1/")));
        assert!(sends("azure/d", Some("https://team.openai.azure.com")));
        for other in
            ["http://api.openai.com/v1", "https://api.openai.com.example", "https://api.openai.com@h"]
        {
            assert!(!sends("openai/m", Some(other)) && !sends("azure/d", Some(other)), "{other}");
        }
    }
}
