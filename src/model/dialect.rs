//! What an endpoint has shown that it needs beyond its protocol. A deployment's or a gateway's name for a model
//! says nothing of this, so it is learnt from replies and refusals.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cause, Fault, Protocol, Request};
use crate::base::regex;

static GPT: LazyLock<Regex> = LazyLock::new(|| regex(r"gpt-([0-9])(?:\.([0-9]+))?(?:[^0-9]|$)"));

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Dialect {
    /// Chat completions refuse tools, or every request, and send us to Responses.
    tools_need_responses: bool,
    all_need_responses: bool,
    /// Whether a shared prefix is cached only at a breakpoint, as from GPT-5.6 on.
    breakpoints: Option<bool>,
}

impl Dialect {
    pub fn protocol(self, usual: Protocol, request: &Request) -> Protocol {
        let moves = self.all_need_responses || (self.tools_need_responses && !request.tools.is_empty());
        if usual == Protocol::Chat && moves { Protocol::Responses } else { usual }
    }

    /// What the next command starts from. A gateway that refuses breakpoints today may be updated by then.
    pub fn lasting(self) -> Self {
        Self { breakpoints: self.breakpoints.filter(|&taken| taken), ..self }
    }

    /// Once the settings or a reply have named the model.
    pub fn named(self, model: &str) -> Self {
        let number =
            |part: Option<regex::Match>| part.and_then(|part| part.as_str().parse().ok()).unwrap_or(0u32);
        let is_recent =
            || GPT.captures(model).is_some_and(|it| (number(it.get(1)), number(it.get(2))) >= (5, 6));
        Self { breakpoints: self.breakpoints.or_else(|| is_recent().then_some(true)), ..self }
    }

    /// If `fault` asks for the request in another form: that form, and what to tell the user.
    pub fn refused(self, sent: Protocol, request: &Request, fault: &Fault) -> Option<(Self, &'static str)> {
        let says = |words| {
            matches!(fault.cause, Cause::Rejected | Cause::NoTools | Cause::Address)
                && fault.message.contains(words)
        };
        if sent == Protocol::Chat && says("v1/responses") {
            Some(match request.tools.is_empty() {
                true => (
                    Self { all_need_responses: true, ..self },
                    "is served only by the Responses API: using that",
                ),
                false => (
                    Self { tools_need_responses: true, ..self },
                    "takes tools only on the Responses API: using that",
                ),
            })
        } else if self.breakpoints.is_some()
            && (says("prompt_cache_breakpoint") || says("prompt_cache_options"))
        {
            let said = "refuses cache breakpoints: the prompt is sent without one, and may cost more";
            Some((Self { breakpoints: Some(false), ..self }, said))
        } else {
            None
        }
    }

    /// Ends the cached prefix after a shared system prompt.
    pub fn mark(self, protocol: Protocol, request: &Request, body: &mut Value) {
        if self.breakpoints != Some(true) || !matches!(protocol, Protocol::Chat | Protocol::Responses) {
            return;
        }
        let explicit = || json!({ "mode": "explicit" });
        if let Some(slot) = request.system.slot().filter(|_| request.system.shared) {
            let content =
                |kind| json!([{ "type": kind, "text": slot, "prompt_cache_breakpoint": explicit() }]);
            if protocol == Protocol::Chat {
                body["messages"][0]["content"] = content("text");
            } else {
                // `instructions` cannot carry a breakpoint.
                body.as_object_mut().map(|body| body.shift_remove("instructions"));
                let turns = body["input"].as_array_mut().expect("the input is a list");
                turns.insert(0, json!({ "role": "developer", "content": content("input_text") }));
            }
        }
        // Otherwise the whole request is written too, at a surcharge. Only a next turn would read it.
        if !request.continues() {
            body["prompt_cache_options"] = explicit();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn breakpoints_begin_with_gpt_5_6() {
        let marks = |model| Dialect::default().named(model).breakpoints.is_some();
        assert!(
            ["gpt-5.6", "gpt-5.10-x", "gpt-6-luna-2026-11-02", "openai/gpt-6.1-sol"].into_iter().all(marks)
        );
        assert!(
            !["gpt-5.5", "gpt-5-mini", "gpt-4o", "gpt-35-turbo", "gpt-oss-120b", "prod"]
                .into_iter()
                .any(marks)
        );
    }
}
