//! One trial's folder, as an attempt.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    base::{Error, Result, secrets, text},
    executor::{
        verifier::one_reward,
        workspace::{Snapshot, keep},
    },
    git::Repo,
    record::{Attempt, Digest, Failure, Ran, Trajectory, Usage, Work},
};

/// Errors that no other trial would escape.
const FATAL: [&str; 4] =
    ["AgentAuthenticationError", "AuthenticationError", "ApiUsageLimitError", "ModelNotFoundError"];

pub struct Trial {
    pub folder: PathBuf,
    /// Harbor's `TrialResult`.
    result: Value,
}

impl Trial {
    pub fn read(folder: PathBuf) -> Option<Self> {
        Some(Self {
            result: serde_json::from_slice(&fs::read(folder.join("result.json")).ok()?).ok()?,
            folder,
        })
    }

    pub fn is_of(&self, task: &Path) -> bool {
        self.result["config"]["task"]["path"].as_str().map(Path::new) == Some(task)
    }

    /// The trial itself, then its steps, if it has several.
    fn parts(&self) -> impl Iterator<Item = &Value> {
        std::iter::once(&self.result).chain(self.result["step_results"].as_array().into_iter().flatten())
    }

    fn exceptions(&self) -> impl Iterator<Item = &Value> {
        self.parts().map(|part| &part["exception_info"]).filter(|exception| exception.is_object())
    }

    /// Harbor also verifies after an outage of the model, and marks that reward as not valid.
    pub fn reward(&self) -> Result<f64, String> {
        let outage = self.exceptions().find(|exception| exception["policy"]["has_valid_reward"] == false);
        match (outage, BTreeMap::deserialize(&self.result["verifier_result"]["rewards"])) {
            (None, Ok(rewards)) => one_reward(&rewards).map_err(|why| format!("the verifier {why}")),
            _ => Err(outage.or(self.exceptions().next()).map_or("the trial has no reward".into(), describe)),
        }
    }

    pub fn failure(&self) -> Option<Failure> {
        self.exceptions().next().map(failure)
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        for agent in self.parts().map(|part| &part["agent_result"]) {
            usage += Usage {
                input: agent["n_input_tokens"].as_u64(),
                cached: agent["n_cache_tokens"].as_u64(),
                written: None,
                output: agent["n_output_tokens"].as_u64(),
                usd: agent["cost_usd"].as_f64(),
            };
        }
        usage
    }

    pub fn attempt(&self, repo: &Repo, key: Digest, usage: Usage) -> Result<Ran<Attempt>> {
        if let Some(fatal) =
            self.exceptions().find(|it| FATAL.iter().any(|name| it["exception_type"] == *name))
        {
            return Err(Error::stopped(format!("Harbor's agent cannot work: {}", describe(fatal)))
                .hint("check its key, quota and model, then run the same command again"));
        }
        let reward = match self.reward() {
            Ok(reward) => reward,
            Err(why) => return Ok(Ran::Unavailable(why)),
        };
        let trajectory = fs::read(self.folder.join("agent/trajectory.json")).unwrap_or_default();
        let trajectory: Option<Trajectory> = serde_json::from_slice(&trajectory).ok();
        let work = keep(
            &repo.state_dir(),
            key,
            &self.folder.join("deliverable"),
            &Snapshot::default(),
            &[],
            trajectory.as_ref(),
        )?;
        let exception = self.exceptions().next();
        let time = |part: &Value, name: &str| Timestamp::deserialize(&part["agent_execution"][name]).ok();
        let spans = self
            .parts()
            .filter_map(|it| Some(time(it, "finished_at")?.duration_since(time(it, "started_at")?)));
        Ok(Ran::Done(Attempt {
            reply: trajectory.as_ref().and_then(Trajectory::answer).unwrap_or_default().into(),
            reasoning: None,
            failure: self.failure(),
            detail: exception.map(describe),
            log: None,
            usage,
            seconds: spans.map(|span| span.as_secs_f64()).sum(),
            model: trajectory.and_then(|trajectory| trajectory.model),
            work: Some(Box::new(Work { reward: Some(reward), ..work })),
        }))
    }
}

fn failure(exception: &Value) -> Failure {
    match exception["exception_type"].as_str().unwrap_or_default() {
        "AgentTimeoutError" => Failure::Timeout,
        "ContextWindowExceededError" | "ContextLengthExceededError" => Failure::TooLong,
        "OutputTokenExceededError" | "OutputLengthExceededError" => Failure::CutOff,
        "AgentSafetyRefusalError" | "ContentPolicyViolationError" => Failure::Declined,
        _ => Failure::Crashed,
    }
}

fn describe(exception: &Value) -> String {
    let part = |name: &str| exception[name].as_str().unwrap_or_default();
    format!("{}: {}", part("exception_type"), text::line(&secrets::redact(part("exception_message")), 300))
}
