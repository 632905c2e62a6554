//! Where a model is, and what is sent there with every request.

use std::{
    cell::OnceCell,
    collections::BTreeMap,
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use reqwest::{
    Certificate, Client, Method, RequestBuilder, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use serde_json::{Map, Value, json};

use super::{
    Fault, Provider, Request,
    dialect::Dialect,
    key::{Key, Keys, Source},
    protocol::{self, Protocol},
    provider::Host,
};
use crate::{
    base::{AtPath, Error, Result, secrets},
    config::{Runner, Tier},
    record::Digest,
};

const JSON: &str = "application/json";

pub struct Endpoint {
    pub provider: &'static Provider,
    pub model: String,
    pub keys: Keys,
    /// The server may be the user's own, where what is too long today fits after a restart.
    pub is_resizable: bool,
    url: Url,
    headers: BTreeMap<String, String>,
    /// With the effort, in the terms of the provider's protocol.
    params: Map<String, Value>,
    ca_file: Option<PathBuf>,
    client: OnceCell<Result<Client>>,
}

impl Endpoint {
    pub fn new(name: &str, runner: &Runner, root: &Path) -> Result<Self> {
        let (provider, model) = Provider::of(name)?;
        if runner.tier != Tier::Standard && !provider.tiers.contains(&runner.tier) {
            return Err(Error::input(format!("{name} cannot be called at that tier")).hint(
                "openai and gemini have flex and batch, and anthropic has batch; or leave `tier` out",
            ));
        }
        let address = provider.address(runner)?;
        let mut params = runner.effort.map_or(json!({}), |effort| provider.protocol.effort(model, effort));
        merge(&mut params, &runner.params);
        let Value::Object(mut params) = params else { unreachable!("it began as an object") };
        let stream = params.get("stream") != Some(&Value::Bool(false));
        if provider.protocol == Protocol::Gemini {
            params.remove("stream");
        }
        Ok(Self {
            provider,
            model: model.into(),
            keys: Keys::new(provider, runner, &address, root),
            is_resizable: !address.is_own || matches!(provider.host, Host::Local(_)),
            headers: provider.headers(runner, &address),
            url: provider.url(runner, address.url, model, stream)?,
            params,
            ca_file: runner.ca_file.as_ref().map(|file| root.join(file)),
            client: OnceCell::new(),
        })
    }

    /// `protocol` is the provider's, or Responses in place of chat completions.
    pub fn url(&self, protocol: Protocol) -> Url {
        let mut url = self.url.clone();
        if protocol != self.provider.protocol {
            let base = self.url.path().trim_end_matches("/chat/completions");
            // Azure serves Responses only under its newer path, which takes no version.
            match base.split_once("/deployments/") {
                Some((start, _)) => {
                    url.set_path(&format!("{start}/v1/responses"));
                    url.set_query(None);
                }
                None => url.set_path(&format!("{base}/responses")),
            }
        }
        url
    }

    /// The address without its query and user, which may hold secrets.
    pub fn address(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }

    /// Calls with the same value share one limit.
    pub fn lane(&self) -> String {
        format!("{} {}", self.url.origin().ascii_serialization(), self.model)
    }

    /// All that can change a reply, apart from the request. The tier cannot.
    pub fn identity(&self) -> Digest {
        let headers: Vec<_> = self.headers.iter().filter(|(name, _)| !is_secret(name)).collect();
        let query: Vec<_> = self.url.query_pairs().filter(|(name, _)| !is_secret(name)).collect();
        let mut params = Value::Object(self.params.clone());
        params.sort_all_objects();
        Digest::of_json(&(self.address(), query, &self.model, params, headers))
    }

    pub fn body(&self, request: &Request, dialect: Dialect, tier: Tier) -> String {
        let protocol = dialect.protocol(self.provider.protocol, request);
        let stream = tier != Tier::Batch && self.params.get("stream") != Some(&Value::Bool(false));
        let mut body = protocol.body(&self.model, request, stream);
        dialect.mark(protocol, request, &mut body);
        if tier == Tier::Flex {
            body[if protocol == Protocol::Gemini { "serviceTier" } else { "service_tier" }] = "flex".into();
        }
        if self.provider.prefix == "openrouter" && request.system.shared {
            // Keeps the calls on the one upstream that has the prompt in its cache.
            body["session_id"] = request.system.digest().short().into();
        }
        if protocol == self.provider.protocol {
            merge(&mut body, &self.params);
        } else {
            merge(&mut body, &protocol::for_responses(&self.params));
            if let Some((_, deployment)) = self.url.path().split_once("/deployments/") {
                body["model"] = deployment.split('/').next().into();
            }
        }
        let fields = body.as_object_mut().expect("a body is an object");
        if tier == Tier::Batch {
            fields.shift_remove("stream");
        }
        if self.provider.host == Host::Vertex && protocol == Protocol::Anthropic {
            fields.shift_remove("model");
            fields.entry("anthropic_version").or_insert("vertex-2023-10-16".into());
        }
        request.system.fill(body.to_string())
    }

    pub fn preview(&self, request: &Request, dialect: Dialect, tier: Tier) -> String {
        let url = self.url(dialect.protocol(self.provider.protocol, request));
        let mut lines = vec![format!("POST {}{}", url.origin().ascii_serialization(), url.path())];
        let key = match &self.keys.source {
            Source::None => None,
            Source::Command(command) => Some(Key { value: format!("$({})", command[0]), variable: None }),
            Source::Variables(names) => {
                let name = self.keys.known().and_then(|key| key.variable).unwrap_or(names[0].clone());
                Some(Key { value: format!("${name}"), variable: Some(name) })
            }
        };
        let mut headers = self.all_headers(key.as_ref());
        headers.entry(CONTENT_TYPE.to_string()).or_insert(JSON.into());
        for (name, value) in headers {
            let hidden = is_secret(&name) && self.headers.contains_key(&name);
            lines.push(format!("{name}: {}", if hidden { "[hidden]" } else { &value }));
        }
        let body: Value = serde_json::from_str(&self.body(request, dialect, tier)).expect("the body is JSON");
        format!("{}\n\n{body:#}", lines.join("\n"))
    }

    /// A reply is graded, so it is left as it is unless it echoes our own key.
    pub fn strike_keys(&self, text: &mut String) {
        if self.keys.known().is_some_and(|key| text.contains(&key.value)) {
            *text = secrets::redact(text).into_owned();
        }
    }

    /// Fails if a key's variable is needed and not set.
    pub fn require_key(&self) -> Result<()> {
        match &self.keys.source {
            Source::Variables(names)
                if self.keys.known().is_none() && !self.headers.keys().any(|name| is_secret(name)) =>
            {
                let name = &names[0];
                Err(Error::input(format!("{name} is not set, and {} needs a key", self.address()))
                    .hint(format!("export {name}, or name another variable in api_key_env")))
            }
            _ => Ok(()),
        }
    }

    /// A request with our headers and `key`.
    pub fn request(&self, method: Method, url: Url, key: Option<&Key>) -> Result<RequestBuilder> {
        let headers = self.all_headers(key).into_iter().map(|(name, value)| {
            HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value).ok()).ok_or_else(|| {
                Error::input(format!("the header {name} has a character that HTTP does not allow"))
                    .hint("check `headers` and the key for line breaks and stray characters")
            })
        });
        Ok(self.client()?.request(method, url).headers(headers.collect::<Result<HeaderMap>>()?))
    }

    pub fn client(&self) -> Result<&Client> {
        let build = || {
            self.require_key()?;
            for (_, value) in
                self.all_headers(self.keys.known().as_ref()).iter().filter(|(name, _)| is_secret(name))
            {
                secrets::remember(value.trim_start_matches("Bearer "));
            }
            let json = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(JSON))]);
            client_builder(&self.url, self.private_roots()?).default_headers(json).build().map_err(|error| {
                Error::input(format!("cannot set up HTTPS: {}", Fault::of_transport(error).message))
                    .hint("install the system's CA certificates, or name a PEM file in ca_file")
            })
        };
        self.client.get_or_init(build).as_ref().map_err(Error::clone)
    }

    fn all_headers(&self, key: Option<&Key>) -> BTreeMap<String, String> {
        let mut headers = BTreeMap::new();
        if self.provider.protocol == Protocol::Anthropic {
            headers.insert("anthropic-version".into(), "2023-06-01".into());
        }
        if let Some(key) = key {
            let (name, value) = match self.key_header(key) {
                Some(name) => (name, key.value.clone()),
                None => ("authorization", format!("Bearer {}", key.value)),
            };
            headers.insert(name.into(), value);
        }
        headers.extend(self.headers.clone());
        headers
    }

    /// The header for `key`, unless it goes as a bearer token.
    fn key_header(&self, key: &Key) -> Option<&'static str> {
        let is_token =
            matches!(key.variable.as_deref(), None | Some("ANTHROPIC_AUTH_TOKEN" | "AZURE_OPENAI_AD_TOKEN"));
        let is_mantle = self.url.domain().is_some_and(|host| host.starts_with("bedrock-mantle."));
        match (self.provider.host, self.provider.protocol) {
            (Host::Vertex, _) => None,
            (Host::Bedrock, Protocol::Anthropic) => (!is_mantle).then_some("x-api-key"),
            (_, Protocol::Gemini) => Some("x-goog-api-key"),
            (_, Protocol::Anthropic) if !is_token => Some("x-api-key"),
            (Host::Azure, _) if !is_token => Some("api-key"),
            _ => None,
        }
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
