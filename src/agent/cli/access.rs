//! Which model a CLI asks, where, and with which key or login.

use std::{collections::BTreeMap, path::Path};

use reqwest::Url;
use serde_json::json;

use super::login::Login;
use crate::{
    base::{Error, Result},
    config::{AgentName, Effort, FILE_NAME, Runner},
    model::{Host, Protocol, Provider, key_from, merge},
};

/// Holds the key in the environment of Codex and OpenCode, whose settings then name it.
pub const KEY_VARIABLE: &str = "HARNESS_API_KEY";

pub struct Route {
    /// As the CLI names it.
    pub model: Option<String>,
    /// Set only for an endpoint that is not the provider's own. It ends in the API's version.
    pub url: Option<String>,
    pub provider: Option<&'static Provider>,
    /// Whether the standard key is meant for the endpoint.
    is_trusted: bool,
    headers: BTreeMap<String, String>,
}

impl Route {
    pub fn new(agent: AgentName, runner: &Runner) -> Result<Self> {
        let refuse = |problem: &str, hint: &str| {
            Err(Error::input(format!("{FILE_NAME}: {} {problem}", agent.name())).hint(hint))
        };
        let own = match agent {
            AgentName::Claude => Some("anthropic"),
            AgentName::Codex => Some("openai"),
            _ => None,
        };
        let known = runner.model.as_deref().and_then(|model| Provider::of(model).ok());
        let model = match (own, known) {
            (Some(own), Some((provider, name))) if provider.prefix.starts_with(own) => Some(name.into()),
            (Some(own), Some((provider, _))) => {
                let hint = format!(r#"write model = "{own}/NAME", with a base_url for a compatible server"#);
                return refuse(&format!("cannot use a model of {}", provider.prefix), &hint);
            }
            (None, Some((provider, _))) if matches!(provider.host, Host::Vertex | Host::Bedrock) => {
                return refuse(
                    "has its own names for the clouds",
                    "write google-vertex/NAME or amazon-bedrock/NAME",
                );
            }
            (None, Some((provider, name))) => {
                let prefix = provider.prefix.trim_end_matches("-responses").replace("gemini", "google");
                Some(format!("{prefix}/{name}"))
            }
            (_, None) => runner.model.clone(),
        };
        let provider = match own {
            Some(own) => Some(Provider::of(&format!("{own}/any"))?.0),
            None => known.map(|(provider, _)| provider),
        };
        let address =
            match (provider.map(|provider| (provider.host, provider.address(runner))), &runner.base_url) {
                (None, Some(_)) => {
                    return refuse(
                        "cannot tell which protocol base_url speaks",
                        r#"add model = "openai/NAME" or the like"#,
                    );
                }
                // OpenCode has a setting of its own for an Azure resource.
                (None | Some((Host::Azure, Err(_))), None) => None,
                (Some((_, address)), _) => Some(address?),
            };
        let placed = provider.zip(address.as_ref());
        // Of the providers' own addresses, a CLI knows only the public ones.
        let elsewhere =
            placed.filter(|(provider, address)| !address.is_own || !matches!(provider.host, Host::At(_)));
        let url = elsewhere.map(|(provider, address)| versioned(&address.url, provider.protocol));
        let is_trusted = address.as_ref().is_none_or(|address| address.is_trusted);
        let headers = match placed {
            Some((provider, address)) if url.is_some() || agent == AgentName::Claude => {
                provider.headers(runner, address)
            }
            _ => runner.headers.clone(),
        };
        if agent != AgentName::Claude && url.is_none() && !runner.headers.is_empty() {
            return refuse("takes headers only for another endpoint", "add its base_url, or remove headers");
        }
        Ok(Self { model, url, provider, is_trusted, headers })
    }

    /// `runner` with the environment's headers, and with its effort among the CLI's settings.
    pub fn complete(&self, agent: AgentName, runner: &Runner) -> Runner {
        let is_claude = self.provider.is_some_and(|provider| provider.protocol == Protocol::Anthropic);
        let mut params = runner.effort.map_or(json!({}), |effort| match agent {
            AgentName::Claude => json!({ "env": { "CLAUDE_CODE_EFFORT_LEVEL": effort.max(Effort::Low) } }),
            AgentName::Codex => json!({ "model_reasoning_effort": effort }),
            _ if is_claude => json!({ "agent": { "build": { "effort": effort.max(Effort::Low) } } }),
            _ => json!({ "agent": { "build": { "reasoningEffort": effort } } }),
        });
        merge(&mut params, &runner.params);
        let params = params.as_object().cloned().unwrap_or_default();
        Runner { params, headers: self.headers.clone(), ..runner.clone() }
    }

    /// OpenCode's name for the provider, and the provider's for the model.
    pub fn parts(&self) -> Option<(&str, &str)> {
        self.model.as_deref()?.split_once('/')
    }
}

fn versioned(url: &Url, protocol: Protocol) -> String {
    let base = url.as_str().trim_end_matches('/');
    match protocol {
        _ if url.path().contains("/v1") => base.into(),
        Protocol::Chat | Protocol::Responses if url.path() != "/" => base.into(),
        Protocol::Gemini => format!("{base}/v1beta"),
        _ => format!("{base}/v1"),
    }
}

/// A key or a login, never both.
#[derive(Default)]
pub struct Access {
    /// By the name of the variable that the CLI reads.
    pub keys: Vec<(&'static str, String)>,
    pub login: Option<Login>,
}

impl Access {
    /// A fresh key from `api_key_command`, with the variable that the CLI reads it from.
    pub async fn fetched(&self, runner: &Runner, root: &Path) -> Result<Option<(String, String)>> {
        let Some((command, (variable, _))) = runner.api_key_command.as_ref().zip(self.keys.first()) else {
            return Ok(None);
        };
        Ok(Some((variable.to_string(), key_from(command, root).await?)))
    }

    pub fn find(agent: AgentName, runner: &Runner, route: &Route) -> Result<Self> {
        let value = |name: &str| {
            std::env::var(name).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty())
        };
        let key = |variable, key| Self { keys: vec![(variable, key)], login: None };
        let variable = match agent {
            AgentName::Claude => "ANTHROPIC_API_KEY",
            AgentName::Codex if route.url.is_none() => "CODEX_API_KEY",
            _ => KEY_VARIABLE,
        };
        let is_given = runner.api_key_env.is_some() || runner.api_key_command.is_some();
        if is_given && agent == AgentName::Opencode && route.parts().is_none() {
            return Err(Error::input(format!("{FILE_NAME}: opencode cannot tell whose key it is given"))
                .hint(r#"add model = "PROVIDER/NAME""#));
        }
        if runner.api_key_command.is_some() {
            // `fetched` fills it in.
            return Ok(key(
                if agent == AgentName::Claude { "ANTHROPIC_AUTH_TOKEN" } else { variable },
                String::new(),
            ));
        }
        if let Some(name) = &runner.api_key_env {
            let unset =
                || Error::input(format!("{name} is not set")).hint("export it, or correct api_key_env");
            return Ok(key(variable, value(name).ok_or_else(unset)?));
        }
        let passed = |name: &'static str| value(name).map(|value| key(name, value));
        let login = || {
            Some(Self { keys: Vec::new(), login: Some(Login::find(agent, route.parts().map(|it| it.0))?) })
        };
        let standard = || {
            let (name, found) = route.provider?.keys.iter().find_map(|&name| Some((name, value(name)?)))?;
            // Claude Code sends each of its two variables in another header.
            Some(key(if agent == AgentName::Claude { name } else { variable }, found))
        };
        if route.url.is_some() {
            // A login never goes to another endpoint, and a CLI does not start without a key.
            return Ok(standard()
                .filter(|_| route.is_trusted)
                .unwrap_or_else(|| key(variable, "none".into())));
        }
        // In the order that each CLI itself prefers them.
        let (found, hint) = match agent {
            AgentName::Claude => (
                standard().or_else(|| passed("CLAUDE_CODE_OAUTH_TOKEN")).or_else(login),
                "export ANTHROPIC_API_KEY, or log in with `claude`; on macOS, whose keychain we do not read, \
                 export the token from `claude setup-token` as CLAUDE_CODE_OAUTH_TOKEN",
            ),
            AgentName::Codex => (
                passed("CODEX_API_KEY").or_else(login).or_else(standard),
                r#"export OPENAI_API_KEY, or run `codex login` with cli_auth_credentials_store = "file""#,
            ),
            // It has models that need no key, and providers that we do not know.
            _ => return Ok(login().or_else(standard).unwrap_or_default()),
        };
        found.ok_or_else(|| Error::input(format!("{} has no key and no login", agent.name())).hint(hint))
    }
}
