//! `[round]`, `[adopt]` and `[budget]`

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::require;
use crate::base::Result;

/// How a round searches.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RoundConfig {
    /// When the composer is called.
    pub compose: Compose,
    /// With `false`, one undivided editor replaces INV and DOM.
    pub divided: bool,
    /// How often a refused editor may try again.
    pub retries: u32,
    /// The most evidence quoted in a mission, in characters. The rest is left to be searched.
    pub evidence_chars: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compose {
    /// On a conflict, on edits to one section, or when cases broke beyond noise.
    Auto,
    /// Never: a merge that conflicts gives no candidate.
    Merge,
    /// Always.
    Editor,
    /// Candidates are not even merged.
    Off,
}

impl Default for RoundConfig {
    fn default() -> Self {
        Self { compose: Compose::Auto, divided: true, retries: 2, evidence_chars: 60_000 }
    }
}

impl RoundConfig {
    pub(super) fn check(&self) -> Result<()> {
        require(
            self.evidence_chars >= 500,
            "[round] evidence_chars leaves no room for a case",
            "give 500 or more",
        )
    }
}

/// What a winner must show on the held-out cases.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AdoptConfig {
    /// The least gain in the metric; for tokens and seconds, the least share saved.
    pub min_gain: f64,
    /// The chance of adopting noise that all looks at the same cases share. The n-th needs p ≤ `alpha` / (n (n + 1)).
    pub alpha: f64,
    /// The most that other figures may worsen beyond chance, such as `{ recall = -0.02, tokens = 0.1 }`. For tokens, seconds
    /// and usd it is a share of the base's figure. `unparsed` and `repaired` are held to 0.005 by default.
    pub guards: BTreeMap<String, f64>,
    /// Other `[executors]` that share this harness. A winner may not lose on any of them.
    pub also: Vec<String>,
    /// For `run --match`: by how much the other model may fall short, and still count as equal.
    pub margin: f64,
    /// How a winner reaches your branch.
    pub via: Via,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    /// As a merge commit.
    Merge,
    /// As a pull request; your branch never moves.
    Pr,
}

impl Default for AdoptConfig {
    fn default() -> Self {
        Self {
            min_gain: 0.01,
            alpha: 0.1,
            guards: BTreeMap::new(),
            also: Vec::new(),
            margin: 0.05,
            via: Via::Merge,
        }
    }
}

impl AdoptConfig {
    /// The p-value at which a guarded figure has worsened by more than chance. Several are tested, so it is stricter.
    pub fn guard_level(&self) -> f64 {
        self.alpha / 2.0
    }

    pub(super) fn check(&self) -> Result<()> {
        require(
            (0.0..=1.0).contains(&self.min_gain)
                && self.margin > 0.0
                && self.margin < 1.0
                && self.alpha > 0.0
                && self.alpha <= 1.0,
            "[adopt] min_gain, margin or alpha is out of range",
            "give shares from 0 to 1: one point is 0.01",
        )
    }
}

/// The most that one run may spend, over all its commands and resumes. Executor, editors, judges and retries all count.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BudgetConfig {
    /// Model calls, commands and agent runs.
    pub calls: Option<u64>,
    /// Input and output tokens.
    pub tokens: Option<u64>,
    /// US dollars. A model that is not in the price table needs a `price`.
    pub usd: Option<f64>,
    /// Minutes for which its commands have run.
    pub minutes: Option<f64>,
}

impl BudgetConfig {
    pub(super) fn check(&self) -> Result<()> {
        let valid = [self.usd, self.minutes].into_iter().flatten().all(|limit| limit >= 0.0);
        require(valid, "[budget] usd or minutes is negative", "give a positive number, or leave the key out")
    }
}
