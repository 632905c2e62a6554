//! The prefixes of `model = "PROVIDER/NAME"`, and where each one's models are.

use std::sync::LazyLock;

use regex::Regex;
use reqwest::Url;

use super::protocol::Protocol::{self, Anthropic, Chat, Gemini, Responses};
use crate::{
    base::{Error, Result, regex},
    config::{Runner, Tier},
};

#[derive(Clone, Copy)]
pub struct Provider {
    pub prefix: &'static str,
    /// Where one prefix serves several protocols: a word in the names of this one's models.
    family: &'static str,
    pub protocol: Protocol,
    pub host: Host,
    /// The variables that may hold the standard key.
    pub keys: &'static [&'static str],
    /// The variables from which the provider's SDK takes another address, and more headers.
    url_variable: Option<&'static str>,
    headers_variable: Option<&'static str>,
    /// The provider's name in the price table.
    pub(super) price_list: Option<&'static str>,
    pub(super) tiers: &'static [Tier],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Host {
    At(&'static str),
    /// A server that the user runs, at its usual address.
    Local(&'static str),
    /// Each customer has an address of their own.
    Azure,
    Vertex,
    Bedrock,
}

/// Where a runner's calls go.
pub struct Address {
    pub url: Url,
    /// It is the provider's own.
    pub is_own: bool,
    /// It is the provider's own or the environment's, so the environment's key and headers are meant for it.
    pub is_trusted: bool,
}

const fn provider(prefix: &'static str, host: Host, keys: &'static [&'static str]) -> Provider {
    Provider {
        prefix,
        family: "",
        protocol: Chat,
        host,
        keys,
        url_variable: None,
        headers_variable: None,
        price_list: Some(prefix),
        tiers: &[],
    }
}

const OPENAI: Provider = Provider {
    url_variable: Some("OPENAI_BASE_URL"),
    headers_variable: Some("OPENAI_CUSTOM_HEADERS"),
    tiers: &[Tier::Flex, Tier::Batch],
    ..provider("openai", Host::At("https://api.openai.com/v1"), &["OPENAI_API_KEY"])
};
const AZURE: Provider = Provider {
    url_variable: Some("AZURE_OPENAI_ENDPOINT"),
    ..provider("azure", Host::Azure, &["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"])
};
const VERTEX: Provider = Provider { price_list: Some("google"), ..provider("vertex", Host::Vertex, &[]) };
const BEDROCK: Provider =
    Provider { price_list: Some("aws"), ..provider("bedrock", Host::Bedrock, &["AWS_BEARER_TOKEN_BEDROCK"]) };

static PROVIDERS: [Provider; 16] = [
    OPENAI,
    Provider { prefix: "openai-responses", protocol: Responses, ..OPENAI },
    Provider {
        protocol: Anthropic,
        url_variable: Some("ANTHROPIC_BASE_URL"),
        headers_variable: Some("ANTHROPIC_CUSTOM_HEADERS"),
        tiers: &[Tier::Batch],
        ..provider(
            "anthropic",
            Host::At("https://api.anthropic.com/v1"),
            &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        )
    },
    Provider {
        protocol: Gemini,
        url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
        price_list: Some("google"),
        tiers: &[Tier::Flex, Tier::Batch],
        ..provider(
            "gemini",
            Host::At("https://generativelanguage.googleapis.com/v1beta"),
            &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        )
    },
    AZURE,
    Provider { prefix: "azure-responses", protocol: Responses, ..AZURE },
    Provider {
        family: "claude",
        protocol: Anthropic,
        url_variable: Some("ANTHROPIC_VERTEX_BASE_URL"),
        ..VERTEX
    },
    Provider { protocol: Gemini, url_variable: Some("GOOGLE_VERTEX_BASE_URL"), ..VERTEX },
    Provider {
        family: "anthropic",
        protocol: Anthropic,
        url_variable: Some("ANTHROPIC_BEDROCK_MANTLE_BASE_URL"),
        ..BEDROCK
    },
    Provider { url_variable: Some("AWS_BEDROCK_BASE_URL"), ..BEDROCK },
    provider("deepseek", Host::At("https://api.deepseek.com/v1"), &["DEEPSEEK_API_KEY"]),
    provider("openrouter", Host::At("https://openrouter.ai/api/v1"), &["OPENROUTER_API_KEY"]),
    provider("groq", Host::At("https://api.groq.com/openai/v1"), &["GROQ_API_KEY"]),
    Provider {
        price_list: Some("x-ai"),
        ..provider("xai", Host::At("https://api.x.ai/v1"), &["XAI_API_KEY"])
    },
    Provider { price_list: None, ..provider("ollama", Host::Local("http://127.0.0.1:11434/v1"), &[]) },
    Provider { price_list: None, ..provider("vllm", Host::Local("http://127.0.0.1:8000/v1"), &[]) },
];

/// The hosts of Azure, Vertex and Bedrock. Customers can get other names under the same domains.
static CLOUD_HOSTS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"\.(openai|cognitiveservices|services\.ai)\.azure\.com$",
        r"^([a-z0-9-]+-)?aiplatform(\.(us|eu)\.rep)?\.googleapis\.com$",
        r"^bedrock-(runtime|runtime-fips|mantle)\.[a-z]{2}(-[a-z]+)+-[0-9]\.(amazonaws\.com|api\.aws)$",
    ]
    .map(regex)
});

impl Provider {
    /// The provider of `model`, and its own name for the model.
    pub fn of(model: &str) -> Result<(&'static Self, &str)> {
        let found = model.split_once('/').filter(|(_, name)| !name.is_empty()).and_then(|(prefix, name)| {
            Some((PROVIDERS.iter().find(|it| it.prefix == prefix && name.contains(it.family))?, name))
        });
        found.ok_or_else(|| {
            let mut prefixes: Vec<_> = PROVIDERS.iter().map(|provider| provider.prefix).collect();
            prefixes.dedup();
            Error::input(format!("model = {model:?} is not PROVIDER/NAME with a known provider")).hint(format!(
                "use one of {}; for any other OpenAI-compatible server, \"openai/{model}\" with a base_url",
                prefixes.join(", ")
            ))
        })
    }

    /// As the provider's SDK chooses it: the runner's setting, the environment's, or the provider's own.
    pub fn address(&self, runner: &Runner) -> Result<Address> {
        let ambient = self.url_variable.and_then(|name| Some((name, variable(&[name])?)));
        let (source, text) = match runner.base_url.clone().map(|url| ("base_url", url)).or(ambient.clone()) {
            Some(given) => given,
            None => ("the address that region gives", self.own_url(runner)?),
        };
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            Error::input(format!("{source} is not an http or https address"))
                .hint(r#"write it in full, such as "http://localhost:8000/v1""#)
        })?;
        let is_own = self.owns(&url);
        let is_ambient =
            ambient.is_some_and(|(_, text)| Url::parse(&text).is_ok_and(|it| it.origin() == url.origin()));
        Ok(Address { url, is_own, is_trusted: is_own || is_ambient })
    }

    /// The environment's headers, if they are meant for `address`, and over them the runner's.
    pub fn headers(&self, runner: &Runner, address: &Address) -> std::collections::BTreeMap<String, String> {
        let lines =
            variable(self.headers_variable.as_slice()).filter(|_| address.is_trusted).unwrap_or_default();
        let ambient = lines.lines().filter_map(|line| line.split_once(':'));
        let own = runner.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        ambient.chain(own).map(|(name, value)| (name.trim().to_lowercase(), value.trim().into())).collect()
    }

    /// The address of calls to `model`. The base may be a bare host, end in the API's version, or be whole.
    pub(super) fn url(&self, runner: &Runner, mut url: Url, model: &str, stream: bool) -> Result<Url> {
        let given = url.path().trim_end_matches('/');
        let path = match (self.host, self.protocol) {
            (Host::Vertex, _) => self.vertex_path(runner, given, model, stream)?,
            (Host::Bedrock, Anthropic) if given.is_empty() => "/anthropic/v1/messages".into(),
            (Host::Azure | Host::Bedrock, protocol) if given.is_empty() => {
                protocol.path("/openai/v1", model, stream)
            }
            (_, protocol) => protocol.path(given, model, stream),
        };
        url.set_path(&path);
        if self.protocol == Gemini && stream {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        Ok(url)
    }

    fn vertex_path(&self, runner: &Runner, base: &str, model: &str, stream: bool) -> Result<String> {
        let (version, publisher, methods) = match self.protocol {
            Anthropic => ("/v1", "anthropic", ["rawPredict", "streamRawPredict"]),
            _ => ("/v1beta1", "google", ["generateContent", "streamGenerateContent"]),
        };
        let mut path = if base.contains("/v1") { base.to_owned() } else { format!("{base}{version}") };
        if !path.contains("/projects/") {
            let ambient = || self.for_family("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT");
            let project = runner.project.clone().or_else(ambient).ok_or_else(|| {
                Error::input("a Vertex model needs a project")
                    .hint(r#"add project = "ID" beside it, or export GOOGLE_CLOUD_PROJECT"#)
            })?;
            path += &format!("/projects/{project}/locations/{}", self.vertex_region(runner));
        }
        Ok(format!("{path}/publishers/{publisher}/models/{model}:{}", methods[usize::from(stream)]))
    }

    fn vertex_region(&self, runner: &Runner) -> String {
        let ambient = || self.for_family("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION");
        runner.region.clone().or_else(ambient).unwrap_or("global".into())
    }

    /// Anthropic's SDK and Google's have a variable each. The model's own goes first.
    fn for_family(&self, anthropic: &str, google: &str) -> Option<String> {
        variable(&if self.protocol == Anthropic { [anthropic, google] } else { [google, anthropic] })
    }

    fn own_url(&self, runner: &Runner) -> Result<String> {
        match self.host {
            Host::At(url) | Host::Local(url) => Ok(url.into()),
            Host::Azure => Err(Error::input("an Azure model needs a base_url").hint(
                r#"add base_url = "https://RESOURCE.openai.azure.com", or export AZURE_OPENAI_ENDPOINT"#,
            )),
            Host::Vertex => Ok(match self.vertex_region(runner).as_str() {
                "global" => "https://aiplatform.googleapis.com".into(),
                many @ ("us" | "eu") => format!("https://aiplatform.{many}.rep.googleapis.com"),
                region => format!("https://{region}-aiplatform.googleapis.com"),
            }),
            Host::Bedrock => {
                match runner.region.clone().or(variable(&["AWS_REGION", "AWS_DEFAULT_REGION"])) {
                    Some(region) => Ok(format!("https://bedrock-runtime.{region}.amazonaws.com")),
                    None => Err(Error::input("a Bedrock model needs a region")
                        .hint(r#"add one beside it, such as region = "us-east-1", or export AWS_REGION"#)),
                }
            }
        }
    }

    fn owns(&self, url: &Url) -> bool {
        let [azure, vertex, bedrock] = match self.host {
            Host::At(own) | Host::Local(own) => {
                return Url::parse(own).is_ok_and(|own| own.origin() == url.origin());
            }
            _ => &*CLOUD_HOSTS,
        };
        let hosts = match self.host {
            Host::Azure => azure,
            Host::Vertex => vertex,
            _ => bedrock,
        };
        url.scheme() == "https" && url.domain().is_some_and(|host| hosts.is_match(host))
    }
}

/// The first of these that is set and not blank.
pub(super) fn variable(names: &[&str]) -> Option<String> {
    let values = names.iter().filter_map(|name| std::env::var(name).ok());
    values.map(|value| value.trim().to_owned()).find(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(model: &str, runner: Runner) -> String {
        let (provider, name) = Provider::of(model).unwrap();
        let base = runner.base_url.clone().unwrap_or_else(|| provider.own_url(&runner).unwrap());
        provider.url(&runner, base.parse().unwrap(), name, true).unwrap().into()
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
            (
                "vertex/claude-m",
                "https://h/v1/projects/p/locations/l",
                "https://h/v1/projects/p/locations/l/publishers/anthropic/models/claude-m:streamRawPredict",
            ),
        ];
        for (model, base, whole) in cases {
            assert_eq!(url(model, Runner { base_url: Some(base.into()), ..Runner::default() }), whole);
        }
    }

    #[test]
    fn a_region_gives_the_clouds_own_host() {
        let cases = [
            (
                "vertex/gemini-m",
                "global",
                "https://aiplatform.googleapis.com/v1beta1/projects/p/locations/global/",
            ),
            ("vertex/claude-m", "eu", "https://aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu/"),
            ("vertex/claude-m", "us-east5", "https://us-east5-aiplatform.googleapis.com/v1/"),
            (
                "bedrock/us.anthropic.m",
                "us-east-1",
                "https://bedrock-runtime.us-east-1.amazonaws.com/anthropic/v1/",
            ),
            (
                "bedrock/openai.m",
                "us-gov-west-1",
                "https://bedrock-runtime.us-gov-west-1.amazonaws.com/openai/v1/",
            ),
        ];
        for (model, region, start) in cases {
            let url = url(
                model,
                Runner { region: Some(region.into()), project: Some("p".into()), ..Runner::default() },
            );
            assert!(
                url.starts_with(start) && Provider::of(model).unwrap().0.owns(&url.parse().unwrap()),
                "{url}"
            );
        }
    }

    #[test]
    fn a_standard_key_is_only_for_its_provider() {
        let owns = |model, url: &str| Provider::of(model).unwrap().0.owns(&url.parse().unwrap());
        assert!(
            owns("openai/m", "https://api.openai.com/v1/")
                && owns("azure/d", "https://team.openai.azure.com")
        );
        let others = [
            "http://api.openai.com/v1",
            "https://api.openai.com.example",
            "https://api.openai.com@h",
            "https://aiplatform.storage.googleapis.com",
            "https://bedrock-runtime.s3.amazonaws.com",
            "https://bedrock-runtime.s3-us-west-2.amazonaws.com",
        ];
        for other in others {
            assert!(
                ["openai/m", "azure/d", "vertex/m", "bedrock/m"].iter().all(|model| !owns(model, other)),
                "{other}"
            );
        }
    }
}
