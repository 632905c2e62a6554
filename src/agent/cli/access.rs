//! Which model a CLI asks, where, and with which key or login.

use reqwest::Url;

use super::login::Login;
use crate::{
    base::{Error, Result},
    config::{AgentName, FILE_NAME, Runner},
    model::{Protocol, Provider},
};

/// Holds the key in the environment of Codex and OpenCode, whose settings then name it.
pub const KEY_VARIABLE: &str = "HARNESS_API_KEY";

pub struct Route {
    /// As the CLI names it.
    pub model: Option<String>,
    /// Set only for an endpoint that is not the provider's own. It ends in the API's version.
    pub url: Option<String>,
    pub provider: Option<&'static Provider>,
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
        // OpenCode has no entry of its own for the local servers, which are those without a key.
        let local = provider.filter(|provider| provider.keys.is_empty()).and_then(|provider| provider.url);
        let url = match (runner.base_url.as_deref().or(local).map(Url::parse), provider) {
            (None, _) => None,
            (Some(Ok(url)), Some(provider)) if matches!(url.scheme(), "http" | "https") => {
                let is_own = provider.owns(&url) && local.is_none() && !provider.is_azure();
                (!is_own).then(|| versioned(&url, provider.protocol))
            }
            (Some(_), Some(_)) => {
                return refuse(
                    "needs an http or https base_url",
                    r#"write it in full, such as "http://localhost:8000/v1""#,
                );
            }
            (Some(_), None) => {
                return refuse(
                    "cannot tell which protocol base_url speaks",
                    r#"add model = "openai/NAME" or the like"#,
                );
            }
        };
        if agent != AgentName::Claude && url.is_none() && !runner.headers.is_empty() {
            return refuse("takes headers only for another endpoint", "add its base_url, or remove headers");
        }
        Ok(Self { model, url, provider })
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
        if let Some(name) = &runner.api_key_env {
            if agent == AgentName::Opencode && route.parts().is_none() {
                return Err(Error::input(format!(
                    "{FILE_NAME}: opencode cannot tell whose key {name} holds"
                ))
                .hint(r#"add model = "PROVIDER/NAME""#));
            }
            let unset =
                || Error::input(format!("{name} is not set")).hint("export it, or correct api_key_env");
            return Ok(key(variable, value(name).ok_or_else(unset)?));
        }
        if route.url.is_some() {
            // Neither the standard key nor the login may go there, but a CLI does not start without a key.
            return Ok(key(variable, "none".into()));
        }
        let passed = |name: &'static str| value(name).map(|value| key(name, value));
        let login = || {
            Some(Self { keys: Vec::new(), login: Some(Login::find(agent, route.parts().map(|it| it.0))?) })
        };
        let standard =
            || route.provider?.keys.iter().find_map(|name| value(name)).map(|it| key(variable, it));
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
