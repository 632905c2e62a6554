//! One HTTP exchange: a request out, and a whole or streamed reply in.

use std::time::Duration;

use reqwest::{RequestBuilder, Response};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{
    Reply, Request,
    fault::{Cause, Fault},
    protocol::{PartialReply, Protocol},
    quota,
};
use crate::record::Failure;

/// Of text, of reasoning, and of one event. The longest real replies are under a tenth of it.
const MAX_REPLY_BYTES: usize = 8 << 20;
/// A stream wraps each token in a few hundred bytes.
const MAX_STREAM_BYTES: usize = 128 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

pub struct Answer {
    pub reply: Reply,
    /// The time until the reply began.
    pub wait: Duration,
    /// The time between calls that the provider's quota allows.
    pub gap: Duration,
}

/// `timeout` bounds the wait for the reply to begin, and then the reply. `begun` is called in between,
/// with the model that the reply names.
pub async fn exchange(
    post: RequestBuilder,
    protocol: Protocol,
    request: &Request,
    timeout: Duration,
    mut begun: impl FnMut(Option<&str>),
) -> Result<Answer, Fault> {
    let started = Instant::now();
    let silence = || Fault::new(Cause::Silence, format!("no reply within {} s", timeout.as_secs_f64()));
    let sent = post.send();
    let mut response =
        timeout_at(started + timeout, sent).await.map_err(|_| silence())?.map_err(Fault::of_transport)?;
    if !response.status().is_success() {
        return Err(timeout_at(started + timeout, refusal(response)).await.unwrap_or_else(|_| silence()));
    }
    let kind = response.headers().get("content-type").and_then(|kind| kind.to_str().ok());
    let streamed = kind.is_some_and(|kind| kind.contains("event-stream"));
    let mut reader =
        Reader { protocol, draft: PartialReply::default(), pending: Vec::new(), last_event: None };
    let (mut first, mut bytes) = (None, 0);
    let cut_short = loop {
        let chunk = match timeout_at(first.unwrap_or(started) + timeout, response.chunk()).await {
            Ok(Ok(Some(chunk))) => chunk,
            Ok(Ok(None)) => break None,
            Ok(Err(error)) => return Err(Fault::of_transport(error)),
            // A model that is still writing has failed; a server that went quiet is an outage.
            Err(_) if reader.last_event.is_some_and(|last| last.elapsed() < timeout / 4) => {
                break Some(Failure::Timeout);
            }
            Err(_) => return Err(silence()),
        };
        bytes += chunk.len();
        reader.pending.extend_from_slice(&chunk);
        if streamed && chunk.contains(&b'\n') {
            reader.read_lines()?;
        }
        if first.is_none() && reader.last_event.is_some() {
            first = reader.last_event;
            begun(reader.draft.reply.model.as_deref());
        }
        let parts = [reader.pending.len(), reader.draft.reply.text.len(), reader.draft.reasoning.len()];
        if bytes > MAX_STREAM_BYTES || parts.into_iter().any(|part| part > MAX_REPLY_BYTES) {
            reader.draft = PartialReply::default();
            break Some(Failure::TooMuchOutput);
        }
    };
    match cut_short {
        Some(failure) => reader.draft.end(Some(failure)),
        None => reader.read_rest()?,
    }
    begun(reader.draft.reply.model.as_deref());
    let mut reply = reader.protocol.finish(reader.draft, request.has_used_tools())?;
    reply.seconds = started.elapsed().as_secs_f64();
    let wait = first.unwrap_or_else(Instant::now) - started;
    Ok(Answer { wait, gap: quota::gap(response.headers(), &reply.usage), reply })
}

pub async fn refusal(mut response: Response) -> Fault {
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    if let Some(location) = response.headers().get("location").filter(|_| response.status().is_redirection())
    {
        body = [b"a redirect, which is not followed, to ", location.as_bytes()].concat();
    }
    let mut fault = Fault::of_status(response.status().as_u16(), &String::from_utf8_lossy(&body));
    fault.retry_after = quota::retry_after(response.headers()).or(fault.retry_after);
    if response.status() == 402 && fault.retry_after.is_none() {
        fault.cause = Cause::Quota;
    }
    fault
}

struct Reader {
    protocol: Protocol,
    draft: PartialReply,
    pending: Vec<u8>,
    last_event: Option<Instant>,
}

impl Reader {
    /// Every protocol puts one whole JSON value on each `data:` line.
    fn read_lines(&mut self) -> Result<(), Fault> {
        let end = self.pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let rest = self.pending.split_off(end);
        let lines = std::mem::replace(&mut self.pending, rest);
        for data in String::from_utf8_lossy(&lines).lines().filter_map(|line| line.strip_prefix("data:")) {
            match data.trim() {
                "" | "[DONE]" => {}
                json => self.read(json)?,
            }
        }
        Ok(())
    }

    /// The last line of a stream, or the whole of a reply that was not streamed.
    fn read_rest(&mut self) -> Result<(), Fault> {
        if self.last_event.is_none() && self.pending.trim_ascii_start().starts_with(b"{") {
            let body = std::mem::take(&mut self.pending);
            return self.read(&String::from_utf8_lossy(&body));
        }
        self.pending.push(b'\n');
        self.read_lines()
    }

    fn read(&mut self, json: &str) -> Result<(), Fault> {
        let event: Value = serde_json::from_str(json)
            .map_err(|error| Fault::new(Cause::Outage, format!("the reply is broken JSON: {error}")))?;
        if !event["error"].is_null() {
            return Err(Fault::of_event(&event["error"]));
        }
        self.last_event = Some(Instant::now());
        self.protocol.read(&mut self.draft, &event)
    }
}
