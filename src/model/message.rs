//! Requests and replies, the same for every protocol.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cut::fewest_tokens;
use crate::record::{Digest, Failure, Usage, content_text};

/// A system prompt, hashed and escaped once for all the calls that share it.
#[derive(Clone, Debug)]
pub struct System {
    text: Rc<str>,
    json: Rc<str>,
    digest: Digest,
    pub(super) fewest_tokens: u64,
    /// Whether other calls start with it too, so that the provider should cache it.
    pub(super) shared: bool,
}

impl System {
    pub fn new(text: &str) -> Self {
        Self {
            text: text.into(),
            json: Value::from(text).to_string().into(),
            digest: Digest::of([text]),
            fewest_tokens: fewest_tokens(text),
            shared: true,
        }
    }

    /// For one call only: caching it would cost more than it saves.
    pub fn once(text: &str) -> Self {
        Self { shared: false, ..Self::new(text) }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// What stands for the text in a body until `fill`. An empty prompt is not sent.
    pub(super) fn slot(&self) -> Option<String> {
        (!self.text.trim().is_empty()).then(|| self.digest.to_string())
    }

    pub(super) fn fill(&self, body: String) -> String {
        match body.split_once(&format!("\"{}\"", self.digest)) {
            Some((before, after)) => [before, &self.json, after].concat(),
            None => body,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub system: System,
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    /// A JSON Schema that the reply should meet, for servers that can enforce one.
    pub schema: Option<Value>,
    /// A call to one of the tools is the answer: no turn follows it.
    pub ends_at_call: bool,
}

impl Request {
    pub fn new(system: &System, user: &str) -> Self {
        Self::with_messages(system, vec![Message::User(user.into())])
    }

    pub fn with_messages(system: &System, messages: Vec<Message>) -> Self {
        Self { system: system.clone(), messages, tools: Vec::new(), schema: None, ends_at_call: false }
    }

    /// Whether another request may follow that starts with all of this one.
    pub(super) fn continues(&self) -> bool {
        !self.tools.is_empty() && !self.ends_at_call
    }

    pub(super) fn has_used_tools(&self) -> bool {
        self.messages.iter().any(|message| matches!(message, Message::Tool { .. }))
    }

    pub fn digest(&self) -> Digest {
        Digest::of_json(&(self.system.digest.bytes(), &self.messages, &self.tools, &self.schema))
    }
}

#[derive(Clone, Debug, Serialize)]
pub enum Message {
    User(String),
    /// An image or a PDF from the user. It shares a turn with the user's text beside it.
    File(Upload),
    Assistant {
        text: String,
        calls: Vec<ToolCall>,
        native: Vec<Value>,
    },
    Tool {
        id: String,
        text: String,
        is_error: bool,
    },
}

impl Message {
    /// A turn that we put in the model's mouth, such as a few-shot answer.
    pub fn assistant(text: &str) -> Self {
        Self::Assistant { text: text.into(), calls: Vec::new(), native: Vec::new() }
    }

    /// The turns of a conversation in which functions are called, from a JSON list in OpenAI's form. The harness
    /// takes the place of its system messages, and the model that of an assistant who has the last word.
    pub fn with_calls(json: &str) -> Option<Vec<Self>> {
        let listed: Vec<Value> =
            serde_json::from_str(Some(json).filter(|json| json.contains("\"tool_call"))?).ok()?;
        let end = listed.len() - usize::from(listed.last()?["role"] == "assistant");
        let call = |call: &Value| {
            let (name, written) = (call["function"]["name"].as_str()?, &call["function"]["arguments"]);
            let arguments =
                written.as_str().and_then(|json| serde_json::from_str(json).ok()).unwrap_or(written.clone());
            Some(ToolCall { id: call["id"].as_str()?.into(), name: name.into(), arguments })
        };
        let message = |message: &Value| {
            let text = content_text(&message["content"]);
            Some(match message["role"].as_str()? {
                "user" => Self::User(text),
                "assistant" => {
                    let calls = message["tool_calls"]
                        .as_array()
                        .into_iter()
                        .flatten()
                        .map(call)
                        .collect::<Option<_>>()?;
                    Self::Assistant { text, calls, native: Vec::new() }
                }
                "tool" => Self::Tool { id: message["tool_call_id"].as_str()?.into(), text, is_error: false },
                _ => return None,
            })
        };
        listed[..end]
            .iter()
            .filter(|message| message["role"] != "system" && message["role"] != "developer")
            .map(message)
            .collect()
    }

    pub fn text(&self) -> &str {
        match self {
            Self::User(text) | Self::Assistant { text, .. } | Self::Tool { text, .. } => text,
            Self::File(_) => "",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Upload {
    /// Such as `image/png`.
    pub media_type: &'static str,
    /// Of the content, which it stands for in the request's digest.
    pub digest: Digest,
    #[serde(skip)]
    pub base64: Rc<str>,
}

impl Upload {
    /// The protocols that want a name get this one: a file's own may give its label away.
    pub(super) const PDF_NAME: &str = "document.pdf";

    pub(super) fn is_pdf(&self) -> bool {
        self.media_type == "application/pdf"
    }

    pub(super) fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// The JSON Schema of the arguments.
    pub parameters: Value,
    /// The server is to enforce that schema.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub strict: bool,
}

impl Tool {
    /// A tool whose arguments are strings, each with its description. A name that ends in `?` is optional.
    pub fn new(name: &str, description: &str, arguments: &[(&str, &str)]) -> Self {
        let property = |(name, about): &(&str, &str)| {
            (name.trim_end_matches('?').into(), serde_json::json!({ "type": "string", "description": about }))
        };
        let properties: serde_json::Map<_, _> = arguments.iter().map(property).collect();
        let required: Vec<_> = arguments.iter().map(|(name, _)| name).filter(|n| !n.ends_with('?')).collect();
        let parameters =
            serde_json::json!({ "type": "object", "properties": properties, "required": required });
        Self { name: name.into(), description: description.into(), parameters, strict: false }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// An object; or a string, when what the model wrote is not JSON.
    pub arguments: Value,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub text: String,
    pub reasoning: Option<String>,
    pub calls: Vec<ToolCall>,
    /// Cut off, too long, declined, too much output, or still writing when its time was up.
    pub failure: Option<Failure>,
    /// The provider's words for the failure.
    pub detail: Option<String>,
    pub usage: Usage,
    pub seconds: f64,
    /// The model version that the reply names.
    pub model: Option<String>,
    /// The service tier that it names.
    #[serde(skip)]
    pub tier: Option<String>,
    /// The turn as the provider sent it. Thinking blocks and their signatures must go back unchanged.
    pub native: Vec<Value>,
}

impl Reply {
    /// This reply as a turn of the next request.
    pub fn message(&self) -> Message {
        Message::Assistant { text: self.text.clone(), calls: self.calls.clone(), native: self.native.clone() }
    }
}
