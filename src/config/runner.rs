//! `[executor]` and `[editor]`

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::require;
use crate::{base::Result, record::Usage};

/// A model, an agent or a program.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Runner {
    /// `PROVIDER/NAME`, such as `openai/gpt-6-luna`.
    pub model: Option<String>,
    /// An agent with tools. `builtin` needs `model`; for the others it is optional.
    pub agent: Option<AgentName>,
    /// For the built-in agent: the name of another of the `[executors]`, whose model first reads the workspace and
    /// writes a plan. `model` then carries the plan out.
    pub planner: Option<String>,
    /// A program and its arguments. An executor runs once per case, in a copy of the repo that holds the
    /// candidate (`$HARNESS_DIR`) and not the data or the scorer. It reads the input on stdin and prints the
    /// reply; exit status 75 is an outage, and is retried. See docs/prompts.md.
    pub command: Option<Vec<String>>,
    /// For an executor command: start it once for many cases. It reads lines of `{"id": 0, "input": "..."}` and
    /// prints, in any order, `{"id": 0, "reply": ...}`, or `{"id": 0, "error": "..."}` for an outage. A line may
    /// add `"usage": {"input": 900, "output": 20}`, and a `"log"` for the editors. `timeout` is then the longest wait
    /// for the next answer. Tasks cannot be batched.
    pub batch: bool,
    /// For an executor: run each probe as a Harbor job.
    pub harbor: Option<super::HarborConfig>,
    /// Another endpoint for the provider's protocol. The provider's standard key is not sent there. Default: the
    /// variable that the provider's SDK reads, such as `OPENAI_BASE_URL`, which does get the standard key.
    pub base_url: Option<String>,
    /// The environment variable that holds the key.
    pub api_key_env: Option<String>,
    /// A program that prints the key, such as `["gcloud", "auth", "print-access-token"]`. It is run again when the
    /// key is refused, and for each run of an agent CLI.
    pub api_key_command: Option<Vec<String>>,
    /// For Vertex: the Google Cloud project. Default: `GOOGLE_CLOUD_PROJECT` or `ANTHROPIC_VERTEX_PROJECT_ID`.
    pub project: Option<String>,
    /// For Vertex and Bedrock. Default: `GOOGLE_CLOUD_LOCATION`, `CLOUD_ML_REGION` or `global`; `AWS_REGION`.
    pub region: Option<String>,
    /// A PEM file of more certificate authorities to trust.
    pub ca_file: Option<String>,
    /// More HTTP headers.
    pub headers: BTreeMap<String, String>,
    /// Passed through in each request, such as `temperature`.
    pub params: serde_json::Map<String, serde_json::Value>,
    /// How much the model reasons. It is sent in each protocol's own terms, and `params` overrule it.
    pub effort: Option<Effort>,
    /// A slower service at half the price. Cached replies serve every tier.
    pub tier: Tier,
    /// A ceiling on calls at once. Below it, the endpoint's own limit is found by trying.
    pub concurrency: Option<usize>,
    /// Seconds for one call, one command or one agent run.
    pub timeout: Option<f64>,
    /// US dollars per million tokens at the standard tier. Default: from the bundled price table.
    pub price: Option<Price>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AgentName {
    Builtin,
    Claude,
    Codex,
    Opencode,
}

impl AgentName {
    /// As the config writes it, which is also the program's name.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether a hook can change its reasoning effort during a run.
    pub fn takes_effort(self) -> bool {
        matches!(self, Self::Builtin | Self::Opencode)
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(ascii_case_insensitive)]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    #[default]
    Standard,
    /// Ordinary calls that may wait for capacity, on OpenAI and Gemini.
    Flex,
    /// Jobs that may take a day, on OpenAI, Anthropic and Gemini. Only for an executor that is one call per case.
    Batch,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// For input read from the provider's cache. Default: the same as `input`.
    pub cached: Option<f64>,
    /// For input written to that cache. Default: 1.25 times `input`.
    pub written: Option<f64>,
}

impl Price {
    /// In US dollars; unknown if the tokens are.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        let (input, output) = (usage.input?, usage.output?);
        let cached = usage.cached.unwrap_or(0).min(input);
        let written = usage.written.unwrap_or(0).min(input - cached);
        let parts = [
            (input - cached - written, self.input),
            (written, self.written.unwrap_or(self.input * 1.25)),
            (cached, self.cached.unwrap_or(self.input)),
            (output, self.output),
        ];
        Some(parts.iter().map(|(tokens, price)| *tokens as f64 * price / 1e6).sum())
    }
}

impl Runner {
    pub fn is_set(&self) -> bool {
        self.model.is_some() || self.agent.is_some() || self.command.is_some() || self.harbor.is_some()
    }

    /// "codex", or "codex (openai/NAME)".
    pub fn agent_label(&self, agent: AgentName) -> String {
        self.model.as_ref().map_or(agent.name().into(), |model| format!("{} ({model})", agent.name()))
    }

    /// Whether it is one model call per case, with no tools.
    pub fn is_plain_model(&self) -> bool {
        self.model.is_some() && self.agent.is_none() && self.command.is_none()
    }

    /// Without a model, agent or command of its own, takes the executor's, with its endpoint.
    pub(super) fn inherit(&mut self, executor: &Self) {
        if self.is_set() || executor.command.is_some() || executor.harbor.is_some() {
            return;
        }
        self.model.clone_from(&executor.model);
        self.agent = executor.agent;
        self.concurrency = self.concurrency.or(executor.concurrency);
        self.price = self.price.or(executor.price);
        if self.base_url.is_none() {
            self.base_url.clone_from(&executor.base_url);
            if self.api_key_env.is_none() && self.api_key_command.is_none() {
                self.api_key_env.clone_from(&executor.api_key_env);
                self.api_key_command.clone_from(&executor.api_key_command);
            }
            self.project = self.project.take().or(executor.project.clone());
            self.region = self.region.take().or(executor.region.clone());
            self.ca_file = self.ca_file.take().or(executor.ca_file.clone());
            self.headers = executor.headers.clone().into_iter().chain(self.headers.clone()).collect();
        }
    }

    pub(super) fn check(&self, table: &str) -> Result<()> {
        let alone = self.model.is_none() && self.agent.is_none() && self.command.is_none();
        require(
            self.harbor.is_none() || (alone && table.starts_with("executor")),
            format_args!("[{table}.harbor] is for an executor with no model, agent or command beside it"),
            "name Harbor's agent and model under [executor.harbor], and the editor's under [editor]",
        )?;
        require(
            self.planner.is_none()
                || (self.agent == Some(AgentName::Builtin) && table.starts_with("executor")),
            format_args!("[{table}] planner is for an executor with the built-in agent"),
            r#"set agent = "builtin", or leave the key out"#,
        )?;
        require(
            self.command.is_none() || (self.model.is_none() && self.agent.is_none()),
            format_args!("[{table}] has a command and also a model or agent"),
            "keep one of them",
        )?;
        require(
            self.command.as_ref().is_none_or(|command| !command.is_empty()),
            format_args!("[{table}] command is empty"),
            r#"name a program and its arguments, such as ["python3", "label.py"]"#,
        )?;
        require(
            self.api_key_env.as_ref().is_none_or(|name| {
                (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            }),
            format_args!("[{table}] api_key_env is not the name of an environment variable"),
            r#"give the variable's name, such as "MY_API_KEY", and never the key itself"#,
        )?;
        require(
            self.api_key_command
                .as_ref()
                .is_none_or(|command| !command.is_empty() && self.api_key_env.is_none()),
            format_args!("[{table}] api_key_command is empty, or has api_key_env beside it"),
            "give one of them: a program and its arguments, or a variable's name",
        )?;
        require(
            (self.command.is_none() && self.harbor.is_none())
                || (self.api_key_command.is_none() && self.effort.is_none()),
            format_args!("[{table}] api_key_command and effort are for a model or an agent"),
            "leave them out: a command or Harbor makes its own calls",
        )?;
        let is_ours = self.model.is_some() && self.agent.is_none_or(|agent| agent == AgentName::Builtin);
        require(
            match self.tier {
                Tier::Standard => true,
                Tier::Flex => is_ours,
                Tier::Batch => self.is_plain_model() && table.starts_with("executor"),
            },
            format_args!("[{table}] cannot be called at that tier"),
            "batch is for an executor with a model and no agent; flex is for any model, also in the built-in agent",
        )?;
        require(
            self.price.is_none_or(|price| {
                [price.input, price.output, price.cached.unwrap_or(0.0), price.written.unwrap_or(0.0)]
                    .iter()
                    .all(|part| *part >= 0.0)
            }),
            format_args!("[{table}] price is negative"),
            "give US dollars per million tokens",
        )?;
        require(
            self.concurrency != Some(0) && self.timeout.is_none_or(|seconds| seconds > 0.0 && seconds < 1e7),
            format_args!("[{table}] concurrency or timeout is out of range"),
            "give a positive number, or leave the key out",
        )
    }
}
