//! A promptfoo provider as an executor, and its grader as the judge.

use serde_json::Value;

use super::{Draft, Given, Import, listed};
use crate::{base::Result, model::Provider};

/// The settings that mean the same in the requests of each protocol that has them at the top level.
const PARAMS: [&str; 14] = [
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "stop",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "frequency_penalty",
    "presence_penalty",
    "response_format",
    "reasoning_effort",
    "thinking",
    "tool_choice",
];

fn id(provider: &Value) -> &str {
    let only_key =
        || provider.as_object().filter(|fields| fields.len() == 1)?.keys().next().map(String::as_str);
    provider.as_str().or(provider["id"].as_str()).or_else(only_key).unwrap_or("with no id")
}

/// `openai:chat:NAME` as `openai/NAME`.
fn model(provider: &Value) -> Option<String> {
    let (maker, rest) = id(provider).split_once(':')?;
    let (maker, name) = match (maker, rest.split_once(':')) {
        ("openai" | "azure", Some(("responses", name))) => (format!("{maker}-responses"), name),
        (
            _,
            Some((
                "embedding" | "embeddings" | "image" | "assistant" | "realtime" | "live" | "moderation",
                _,
            )),
        ) => return None,
        (_, Some(("chat" | "messages" | "completion", name))) => (maker.into(), name),
        _ => (maker.into(), rest),
    };
    let model = format!("{}/{name}", if maker == "google" { "gemini" } else { &maker });
    Provider::of(&model).is_ok().then_some(model)
}

impl Import {
    pub(super) fn provider(&mut self, draft: &mut Draft, given: &mut Given) -> Result<()> {
        let mut providers = Vec::new();
        for provider in listed(self.config.get("providers").unwrap_or(&self.config["targets"])) {
            let is_file = provider
                .as_str()
                .is_some_and(|text| [".yaml", ".yml", ".json"].iter().any(|ending| text.ends_with(ending)));
            providers.extend_from_slice(listed(&if is_file {
                self.loaded(provider)?
            } else {
                provider.clone()
            }));
        }
        let chosen = providers.iter().position(|provider| model(provider).is_some());
        for (at, provider) in providers.iter().enumerate().filter(|(at, _)| Some(*at) != chosen) {
            let why = if model(&providers[at]).is_some() {
                "add it under [executors]"
            } else {
                "it is no model that can be called"
            };
            self.leave(format!("the provider {}: {why}", id(provider)));
        }
        let Some(provider) = chosen.map(|at| &providers[at]) else { return Ok(()) };
        // Another model has an endpoint and settings of its own.
        let is_own = given.model.is_none() || given.model == model(provider);
        given.model = given.model.take().or(model(provider));
        let is_gemini = id(provider).starts_with("google");
        let (settings, mut params) =
            (provider.get("config").unwrap_or(&provider[id(provider)]["config"]), toml::Table::new());
        for (key, value) in settings.as_object().into_iter().flatten() {
            let text = value.as_str().map(String::from);
            match key.as_str() {
                "tools" | "functions" if given.functions.is_empty() => {
                    given.functions = match text {
                        Some(reference) => self.files(&reference)?,
                        None => {
                            vec![draft.add_file("promptfoo-functions.json".into(), format!("{value:#}\n"))?]
                        }
                    }
                }
                "apiBaseUrl" if is_own => given.base_url = given.base_url.take().or(text),
                "apiKeyEnvar" if is_own => given.api_key_env = given.api_key_env.take().or(text),
                _ if is_own
                    && !is_gemini
                    && PARAMS.contains(&key.as_str())
                    && let Ok(value) = toml::Value::try_from(self.loaded(value)?) =>
                {
                    params.insert(key.clone(), value);
                }
                _ => self.leave(format!("the provider's setting {key}")),
            }
        }
        draft.set_given("executor", "params", Some(params).filter(|params| !params.is_empty()));
        Ok(())
    }

    pub(super) fn judge(&mut self, draft: &mut Draft, provider: &Value) {
        match model(provider) {
            Some(model) => {
                let settings = [("base_url", "apiBaseUrl"), ("api_key_env", "apiKeyEnvar")].into_iter();
                let settings = settings.filter_map(|(ours, theirs)| {
                    Some((ours.into(), provider["config"][theirs].as_str()?.into()))
                });
                draft.set(
                    "score",
                    "judge",
                    toml::Table::from_iter([("model".into(), model.into())].into_iter().chain(settings)),
                    "",
                );
            }
            None if provider.is_null() => {}
            None => self.leave(format!("the grader {}", id(provider))),
        }
    }
}
