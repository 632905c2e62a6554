//! What the mock answers, and how each protocol writes it.

use serde_json::{Value, json};

use super::Request;

const OUTPUT_TOKENS: usize = 10;

#[derive(Clone, Default)]
pub struct Response {
    text: String,
    reasoning: Option<String>,
    calls: Vec<(String, Value)>,
    cut_off: bool,
    input_tokens: Option<usize>,
    /// Sent in place of a model's reply.
    status: Option<(u16, String)>,
    raw: Option<Vec<u8>>,
    headers: String,
}

impl Response {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn tool_call(name: &str, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    pub fn status(status: u16, body: &str) -> Self {
        Self { status: Some((status, body.into())), ..Self::default() }
    }

    /// A 500 that asks to be retried at once, so that the retries take no time.
    pub fn outage() -> Self {
        Self::status(500, "down").header("retry-after", "0")
    }

    /// These bytes, and then the connection closes. No bytes: a dropped connection.
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self { raw: Some(bytes.into()), ..Self::default() }
    }

    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push((name.into(), arguments));
        self
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    /// Where the protocol signs reasoning, the signature is `signed`.
    pub fn reasoning(self, reasoning: &str) -> Self {
        Self { reasoning: Some(reasoning.into()), ..self }
    }

    /// The reply ends at the output limit.
    pub fn cut_off(self) -> Self {
        Self { cut_off: true, ..self }
    }

    /// The default is a token for three bytes of the request.
    pub fn input_tokens(self, tokens: usize) -> Self {
        Self { input_tokens: Some(tokens), ..self }
    }

    pub(super) fn closes(&self) -> bool {
        self.raw.is_some()
    }

    pub(super) fn bytes(&self, request: &Request) -> Vec<u8> {
        if let Some(raw) = &self.raw {
            return raw.clone();
        }
        let (status, (kind, body)) = match &self.status {
            Some((status, body)) => (*status, ("application/json", body.clone())),
            None => (200, self.reply(request)),
        };
        let (length, headers) = (body.len(), &self.headers);
        format!("HTTP/1.1 {status} Mock\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\n{headers}\r\n{body}").into()
    }

    fn reply(&self, request: &Request) -> (&'static str, String) {
        let input = self.input_tokens.unwrap_or(request.body.len() / 3);
        let path = request.path.split('?').next().unwrap();
        let (whole, events) = match path.rsplit('/').next().unwrap() {
            "completions" => self.chat(request, input),
            "responses" => self.responses(request, input),
            "messages" => self.anthropic(request, input),
            _ => self.gemini(input),
        };
        if request.json["stream"] != true && !path.ends_with(":streamGenerateContent") {
            return ("application/json", whole.to_string());
        }
        let event = |event: &Value| match (event.as_str(), event["type"].as_str()) {
            (Some(word), _) => format!("data: {word}\n\n"),
            (_, Some(kind)) => format!("event: {kind}\ndata: {event}\n\n"),
            _ => format!("data: {event}\n\n"),
        };
        ("text/event-stream", events.iter().map(event).collect())
    }

    /// Each call's id, name and arguments.
    fn calls<'a>(&'a self, request: &'a Request) -> impl Iterator<Item = (String, &'a str, &'a Value)> {
        let calls = self.calls.iter().enumerate();
        calls.map(|(index, (name, arguments))| {
            (format!("call_{}_{index}", request.number), &**name, arguments)
        })
    }

    fn end<'a>(&self, plain: &'a str, with_calls: &'a str, cut_off: &'a str) -> &'a str {
        match (self.cut_off, self.calls.is_empty()) {
            (true, _) => cut_off,
            (false, true) => plain,
            (false, false) => with_calls,
        }
    }

    fn chat(&self, request: &Request, input: usize) -> (Value, Vec<Value>) {
        let usage = json!({ "prompt_tokens": input, "completion_tokens": OUTPUT_TOKENS, "total_tokens": input + OUTPUT_TOKENS });
        let end = self.end("stop", "tool_calls", "length");
        let wrap = |object: &str, choice: Value| json!({ "id": "mock", "object": object, "created": 0, "model": request.json["model"], "choices": [choice] });
        let chunk = |delta: Value| {
            wrap("chat.completion.chunk", json!({ "index": 0, "delta": delta, "finish_reason": null }))
        };
        let mut message = json!({ "role": "assistant", "content": self.text });
        if let Some(reasoning) = &self.reasoning {
            message["reasoning_content"] = json!(reasoning);
        }
        let (mut events, mut calls) = (vec![chunk(message.clone())], Vec::new());
        for (index, (id, name, arguments)) in self.calls(request).enumerate() {
            let call = |arguments: &str| json!({ "index": index, "id": id, "type": "function", "function": { "name": name, "arguments": arguments } });
            let [first, second] = halves(&arguments.to_string());
            events.push(chunk(json!({ "tool_calls": [call(&first)] })));
            events.push(chunk(
                json!({ "tool_calls": [{ "index": index, "function": { "arguments": second } }] }),
            ));
            calls.push(call(&arguments.to_string()));
        }
        message["tool_calls"] = json!(calls);
        let mut last =
            wrap("chat.completion.chunk", json!({ "index": 0, "delta": {}, "finish_reason": end }));
        let mut whole =
            wrap("chat.completion", json!({ "index": 0, "message": message, "finish_reason": end }));
        (last["usage"], whole["usage"]) = (usage.clone(), usage);
        events.extend([last, json!("[DONE]")]);
        (whole, events)
    }

    fn responses(&self, request: &Request, input: usize) -> (Value, Vec<Value>) {
        let number = request.number;
        let mut output = Vec::new();
        if let Some(text) = &self.reasoning {
            let summary = json!([{ "type": "summary_text", "text": text }]);
            output.push(json!({ "type": "reasoning", "id": format!("rs_{number}"), "summary": summary, "encrypted_content": "signed" }));
        }
        if !self.text.is_empty() {
            let content = json!([{ "type": "output_text", "text": self.text, "annotations": [] }]);
            output.push(json!({ "type": "message", "id": format!("msg_{number}"), "role": "assistant", "content": content }));
        }
        for (id, name, arguments) in self.calls(request) {
            output.push(json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string() }));
        }
        let status = self.end("completed", "completed", "incomplete");
        let whole = json!({
            "id": format!("resp_{number}"), "object": "response", "status": status, "output": output,
            "incomplete_details": self.cut_off.then(|| json!({ "reason": "max_output_tokens" })),
            "usage": { "input_tokens": input, "output_tokens": OUTPUT_TOKENS, "total_tokens": input + OUTPUT_TOKENS },
        });
        let mut events = vec![json!({ "type": "response.created", "response": { "id": whole["id"] } })];
        let done = |(index, item)| json!({ "type": "response.output_item.done", "output_index": index, "item": item });
        events.extend(output.iter().enumerate().map(done));
        events.push(json!({ "type": format!("response.{status}"), "response": whole }));
        (whole, events)
    }

    fn anthropic(&self, request: &Request, input: usize) -> (Value, Vec<Value>) {
        // Each block whole, as it starts, and as its deltas.
        let mut blocks = Vec::new();
        if let Some(thinking) = &self.reasoning {
            blocks.push((
                json!({ "type": "thinking", "thinking": thinking, "signature": "signed" }),
                json!({ "type": "thinking", "thinking": "", "signature": "" }),
                [
                    json!({ "type": "thinking_delta", "thinking": thinking }),
                    json!({ "type": "signature_delta", "signature": "signed" }),
                ],
            ));
        }
        if !self.text.is_empty() {
            let deltas = halves(&self.text).map(|text| json!({ "type": "text_delta", "text": text }));
            blocks.push((
                json!({ "type": "text", "text": self.text }),
                json!({ "type": "text", "text": "" }),
                deltas,
            ));
        }
        for (id, name, arguments) in self.calls(request) {
            let block = |input: &Value| json!({ "type": "tool_use", "id": id, "name": name, "input": input });
            let deltas = halves(&arguments.to_string())
                .map(|half| json!({ "type": "input_json_delta", "partial_json": half }));
            blocks.push((block(arguments), block(&json!({})), deltas));
        }
        let mut message = json!({
            "id": format!("msg_{}", request.number), "type": "message", "role": "assistant", "model": request.json["model"],
            "content": [], "stop_reason": null, "usage": { "input_tokens": input, "output_tokens": OUTPUT_TOKENS },
        });
        let mut events = vec![json!({ "type": "message_start", "message": message })];
        for (index, (_, start, deltas)) in blocks.iter().enumerate() {
            events.push(json!({ "type": "content_block_start", "index": index, "content_block": start }));
            events.extend(
                deltas
                    .iter()
                    .map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
            );
            events.push(json!({ "type": "content_block_stop", "index": index }));
        }
        let end = self.end("end_turn", "tool_use", "max_tokens");
        events.push(json!({ "type": "message_delta", "delta": { "stop_reason": end }, "usage": { "output_tokens": OUTPUT_TOKENS } }));
        events.push(json!({ "type": "message_stop" }));
        message["content"] = blocks.into_iter().map(|(whole, ..)| whole).collect();
        message["stop_reason"] = json!(end);
        (message, events)
    }

    fn gemini(&self, input: usize) -> (Value, Vec<Value>) {
        let mut parts: Vec<Value> =
            self.reasoning.iter().map(|text| json!({ "text": text, "thought": true })).collect();
        parts.extend((!self.text.is_empty()).then(|| json!({ "text": self.text })));
        for (name, arguments) in &self.calls {
            parts.push(
                json!({ "functionCall": { "name": name, "args": arguments }, "thoughtSignature": "signed" }),
            );
        }
        let whole = json!({
            "candidates": [{ "content": { "role": "model", "parts": parts }, "finishReason": self.end("STOP", "STOP", "MAX_TOKENS") }],
            "usageMetadata": { "promptTokenCount": input, "candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": input + OUTPUT_TOKENS },
        });
        (whole.clone(), vec![whole])
    }
}

fn halves(text: &str) -> [String; 2] {
    let half = text.chars().count() / 2;
    [text.chars().take(half).collect(), text.chars().skip(half).collect()]
}
