//! The prefixes of `model = "PROVIDER/NAME"`.

use reqwest::Url;

use super::protocol::Protocol::{self, Anthropic, Chat, Gemini, Responses};
use crate::base::{Error, Result};

pub struct Provider {
    pub prefix: &'static str,
    pub protocol: Protocol,
    /// Azure has none: each customer has an address of their own.
    pub url: Option<&'static str>,
    /// The variables that may hold the standard key.
    pub keys: &'static [&'static str],
}

const fn provider(
    prefix: &'static str,
    protocol: Protocol,
    url: &'static str,
    keys: &'static [&'static str],
) -> Provider {
    Provider { prefix, protocol, url: Some(url), keys }
}

static PROVIDERS: [Provider; 12] = [
    provider("openai", Chat, "https://api.openai.com/v1", &["OPENAI_API_KEY"]),
    provider("openai-responses", Responses, "https://api.openai.com/v1", &["OPENAI_API_KEY"]),
    provider("anthropic", Anthropic, "https://api.anthropic.com/v1", &["ANTHROPIC_API_KEY"]),
    provider(
        "gemini",
        Gemini,
        "https://generativelanguage.googleapis.com/v1beta",
        &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    ),
    Provider { prefix: "azure", protocol: Chat, url: None, keys: &["AZURE_OPENAI_API_KEY"] },
    Provider { prefix: "azure-responses", protocol: Responses, url: None, keys: &["AZURE_OPENAI_API_KEY"] },
    provider("deepseek", Chat, "https://api.deepseek.com/v1", &["DEEPSEEK_API_KEY"]),
    provider("openrouter", Chat, "https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"]),
    provider("groq", Chat, "https://api.groq.com/openai/v1", &["GROQ_API_KEY"]),
    provider("xai", Chat, "https://api.x.ai/v1", &["XAI_API_KEY"]),
    provider("ollama", Chat, "http://127.0.0.1:11434/v1", &[]),
    provider("vllm", Chat, "http://127.0.0.1:8000/v1", &[]),
];

impl Provider {
    /// The provider of `model`, and its own name for the model.
    pub fn of(model: &str) -> Result<(&'static Self, &str)> {
        let found = model.split_once('/').filter(|(_, name)| !name.is_empty()).and_then(|(prefix, name)| {
            Some((PROVIDERS.iter().find(|provider| provider.prefix == prefix)?, name))
        });
        found.ok_or_else(|| {
            let prefixes: Vec<_> = PROVIDERS.iter().map(|provider| provider.prefix).collect();
            Error::input(format!("model = {model:?} is not PROVIDER/NAME with a known provider")).hint(format!(
                "use one of {}; for any other OpenAI-compatible server, \"openai/{model}\" with a base_url",
                prefixes.join(", ")
            ))
        })
    }

    pub fn is_azure(&self) -> bool {
        self.url.is_none()
    }

    /// Whether `url` is the provider's own, and so may be sent the standard key.
    pub fn owns(&self, url: &Url) -> bool {
        let azure = [".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"];
        match self.url {
            Some(own) => Url::parse(own).is_ok_and(|own| own.origin() == url.origin()),
            None => {
                url.scheme() == "https"
                    && url.domain().is_some_and(|host| azure.iter().any(|end| host.ends_with(end)))
            }
        }
    }
}
