//! Signs that a server cut a prompt without saying so, as Ollama does. It cuts a long message, and sheds the
//! oldest turns of a long conversation, of which the first is the task.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    time::Duration,
};

use reqwest::Method;
use serde_json::Value;

use super::{Message, Request, endpoint::Endpoint};
use crate::{
    base::{Error, text::is_cjk},
    record::Digest,
};

/// What some of Ollama's models answer once the task has been shed.
pub const NO_USER_TURN: &str = "no user query found";

/// A count that no tokenizer goes below: one token to a word, or to four CJK characters.
pub fn fewest_tokens(text: &str) -> u64 {
    let words = text.split(|c: char| !c.is_alphabetic() || is_cjk(c)).filter(|word| !word.is_empty()).count();
    let cjk = text.chars().filter(|&c| is_cjk(c)).count();
    (words + cjk / 4).min(text.chars().count() / 4) as u64
}

pub enum Sign {
    None,
    /// It may be chance. This request is longer where the cut would be: if it counts the same, there was one.
    Suspect(Request),
    FarTooFew,
}

#[derive(Default)]
pub struct Watch {
    /// The most input tokens that the server is known to read whole.
    whole: Cell<u64>,
    /// The count of each conversation's last request, by its messages.
    conversations: RefCell<HashMap<Digest, u64>>,
    window: Cell<Option<u64>>,
}

impl Watch {
    pub async fn sign(&self, endpoint: &Endpoint, request: &Request, counted: u64) -> Sign {
        let messages: u64 = request.messages.iter().map(|message| fewest_tokens(message.text())).sum();
        let fewest = request.system.fewest_tokens + messages;
        let is_a_window = counted > 2000 && fewest > counted / 8 && (counted + 4) % 1024 <= 8;
        let place = if fewest > 1000 && (1..fewest * 3 / 4).contains(&counted) {
            return Sign::FarTooFew;
        } else if endpoint.is_resizable && self.may_have_shed(endpoint, request, counted).await {
            0
        } else if is_a_window && counted >= self.whole.get() {
            request.messages.len() - 1
        } else {
            return Sign::None;
        };
        let mut longer = request.clone();
        let Some(Message::User(text) | Message::Tool { text, .. }) = longer.messages.get_mut(place) else {
            return Sign::None;
        };
        *text += &" .".repeat(50);
        Sign::Suspect(longer)
    }

    pub fn was_whole(&self, request: &Request, counted: u64) {
        self.whole.set(self.whole.get().max(counted));
        if request.continues() {
            self.conversations.borrow_mut().insert(Digest::of_json(&request.messages), counted);
        }
    }

    /// A tool loop has grown shorter, or may have outgrown Ollama's window.
    async fn may_have_shed(&self, endpoint: &Endpoint, request: &Request, counted: u64) -> bool {
        let last_reply =
            request.messages.iter().rposition(|message| matches!(message, Message::Assistant { .. }));
        let Some(last_reply) = last_reply.filter(|_| request.continues()) else { return false };
        let (earlier, added) = request.messages.split_at(last_reply);
        let before = self.conversations.borrow_mut().remove(&Digest::of_json(&earlier));
        if before.is_some_and(|before| counted < before) {
            return true;
        }
        let Some(window) = self.window(endpoint).await else { return false };
        // No token is shorter than a byte.
        let most_added = serde_json::to_vec(added).map_or(0, |bytes| bytes.len() as u64);
        before.is_none_or(|before| before + most_added > window)
    }

    async fn window(&self, endpoint: &Endpoint) -> Option<u64> {
        let mut url = endpoint.url(endpoint.provider.protocol);
        if self.window.get().is_none() && (endpoint.provider.prefix == "ollama" || url.port() == Some(11434))
        {
            url.set_path(&format!("{}/api/ps", url.path().split("/v1/").next()?));
            let get = endpoint.request(Method::GET, url, endpoint.keys.known().as_ref()).ok()?;
            let loaded: Value = get.timeout(Duration::from_secs(10)).send().await.ok()?.json().await.ok()?;
            let names = [endpoint.model.clone(), format!("{}:latest", endpoint.model)];
            let ours = loaded["models"]
                .as_array()?
                .iter()
                .find(|model| names.iter().any(|name| model["name"] == *name))?;
            self.window.set(ours["context_length"].as_u64());
        }
        self.window.get()
    }
}

pub fn error(name: &str, request: &Request, counted: Option<u64>) -> Error {
    let texts = request.messages.iter().map(|message| message.text()).chain([request.system.text()]);
    let sent: usize = texts.map(|text| text.chars().count()).sum();
    let read = counted.map_or("part".into(), |counted| format!("{counted} tokens"));
    Error::stopped(format!(
        "{name} read only {read} of a request of {sent} characters: the server cut the prompt"
    ))
    .hint(
        "give the server a larger context (for Ollama, OLLAMA_CONTEXT_LENGTH); \
             an editor's request also shrinks with [round] evidence_chars",
    )
}
