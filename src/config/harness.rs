//! `[harness]`

use schemars::JsonSchema;
use serde::Deserialize;

use super::{List, require};
use crate::base::Result;

/// Which files make up the harness, and what an editor may do to them. Each component is a list of files,
/// folders or globs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HarnessConfig {
    /// The system prompt. Always on. `FILE#NAME` names a string or a list of messages in Python, JavaScript,
    /// TypeScript, YAML, TOML or JSON. A `.prompty`, `.prompt` or `.prompt.yml` file keeps its roles.
    pub prompt: List<String>,
    /// A template for the user's message, as a file or `FILE#NAME`. It is improved like the prompt.
    pub user: List<String>,
    /// Values for the prompt's variables that are the same in every case.
    pub variables: serde_json::Map<String, serde_json::Value>,
    /// JSON or YAML files of OpenAI, Anthropic, Gemini or MCP function definitions. They are sent natively, and
    /// only their descriptions are editable.
    pub functions: List<String>,
    /// What the agent must never do. Always on, but for an agent CLI's settings files, which count as plugins.
    pub guardrails: List<String>,
    /// What the agent should remember. Always on. What CLAUDE.md imports is measured unlisted; list it to have it edited.
    pub memory: List<String>,
    /// Guidance on tool use. Always on.
    pub tools: List<String>,
    /// What is loaded on demand: folders of `NAME/SKILL.md`, slash commands, and a subfolder's CLAUDE.md or AGENTS.md.
    pub skills: List<String>,
    /// Subagent definitions.
    pub subagents: List<String>,
    /// Programs that the agent may run.
    pub scripts: List<String>,
    /// Hooks in the agent's tool loop, MCP servers, plugins' manifests, and the programs that they start.
    pub plugins: List<String>,
    /// What editors may change. Default: the components that this executor uses.
    pub editable: Option<List<String>>,
    /// A narrower scope for the INV editor.
    pub editable_inv: Option<List<String>>,
    /// A narrower scope for the DOM editor.
    pub editable_dom: Option<List<String>>,
    /// Paths whose change needs `adopt --approve`. Default: plugins, permission and MCP settings, and
    /// deletions from guardrails.
    pub needs_approval: Option<List<String>>,
    /// The most always-on text, in characters. Default: 24000, or 1.5 times the base if that is more.
    pub max_prompt_chars: Option<usize>,
    /// The share of the always-on text that one candidate may delete; 1000 characters are always allowed.
    pub max_removed: f64,
    /// The most separate edits in one candidate.
    pub max_edits: Option<usize>,
    /// Headings of sections that may be added to, but whose content stays. A code fence or quote marks around
    /// the content may change.
    pub protect: List<String>,
    /// Regular expressions. What they match must stay word for word, as must all between a line with
    /// `harness:protect` and one with `harness:end`.
    pub protect_patterns: List<String>,
    /// The share of a case that new text must repeat to count as a copy of it.
    pub copy_threshold: f64,
    /// Commands that must pass on each candidate, such as `[["python3", "lint.py"]]`. They run in a copy of the
    /// repo without the data.
    pub check: Vec<Vec<String>>,
    /// A file with the team's own instructions to the editors.
    pub brief: Option<String>,
    /// The branch prefix. A second harness in the repo takes another.
    pub prefix: String,
}

impl Default for HarnessConfig {
    fn default() -> Self {
        Self {
            prompt: List::default(),
            user: List::default(),
            variables: serde_json::Map::new(),
            functions: List::default(),
            guardrails: List::default(),
            memory: List::default(),
            tools: List::default(),
            skills: List::default(),
            subagents: List::default(),
            scripts: List::default(),
            plugins: List::default(),
            editable: None,
            editable_inv: None,
            editable_dom: None,
            needs_approval: None,
            max_prompt_chars: None,
            max_removed: 0.1,
            max_edits: None,
            protect: List::default(),
            protect_patterns: List::default(),
            copy_threshold: 0.7,
            check: Vec::new(),
            brief: None,
            prefix: "harness".into(),
        }
    }
}

impl HarnessConfig {
    pub(super) fn check(&self) -> Result<()> {
        let plain = |part: &str| {
            part.starts_with(char::is_alphanumeric)
                && part.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
        };
        require(
            self.prefix.split('/').all(plain),
            format_args!("[harness] prefix = {:?} cannot start a branch name", self.prefix),
            "use letters, digits, `-`, `_` and `/`",
        )?;
        require(
            self.copy_threshold > 0.0 && self.copy_threshold <= 1.0,
            "[harness] copy_threshold is not a share",
            "give a number above 0 and up to 1, such as 0.7",
        )?;
        require(
            self.check.iter().all(|command| !command.is_empty()),
            "[harness] check holds an empty command",
            r#"give each as a program and its arguments, such as [["python3", "lint.py"]]"#,
        )?;
        require(
            (0.0..=1.0).contains(&self.max_removed),
            "[harness] max_removed is not a share",
            "give a number from 0 to 1, such as 0.1",
        )
    }
}
