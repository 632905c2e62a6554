//! OpenAI's, Anthropic's and Gemini's batch services: submitting a job, finding it again, and reading its results.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use jiff::{SignedDuration, Timestamp};
use reqwest::{
    Method, RequestBuilder, Url,
    multipart::{Form, Part},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::journal::Job;
use crate::{
    base::json::{items, text},
    config::Tier,
    model::{
        Cause, Fault, Protocol, Shared,
        remote::Remote,
        retry::{Miss, PAUSES, Tries},
        transport,
    },
    record::Digest,
};

/// For one upload or download.
const TIMEOUT: Duration = Duration::from_secs(1800);
const POLLS: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_factor(1.3)
    .with_max_delay(Duration::from_secs(60))
    .without_max_times();
/// How far the provider's clock and ours may be apart.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);

pub struct Service<'a> {
    pub remote: &'a Remote,
    pub model: &'a Shared,
    pub protocol: Protocol,
}

#[derive(Default)]
pub struct Results {
    /// Each row's reply as the protocol has it when it is not streamed. A row may be missing.
    pub rows: Vec<(Digest, Result<Value, Fault>)>,
    /// Why the job failed as a whole. A rate limit means that the provider's queue had no room for it.
    pub fault: Option<Fault>,
}

impl Service<'_> {
    /// The most rows and bytes of one job, with room for what goes around the rows.
    pub fn limits(&self) -> (usize, usize) {
        match self.protocol {
            Protocol::Chat | Protocol::Responses => (50_000, 190_000_000),
            Protocol::Anthropic => (100_000, 240_000_000),
            Protocol::Gemini => (100_000, 19_000_000),
        }
    }

    /// Adds a request to those of a job.
    pub fn add_row(&self, rows: &mut String, key: Digest, body: &str) {
        let comma = if rows.is_empty() { "" } else { "," };
        *rows += &match self.protocol {
            Protocol::Anthropic => format!(r#"{comma}{{"custom_id":"{key}","params":{body}}}"#),
            Protocol::Gemini => format!(r#"{comma}{{"metadata":{{"key":"{key}"}},"request":{body}}}"#),
            _ => {
                format!(r#"{{"custom_id":"{key}","method":"POST","url":"{}","body":{body}}}"#, self.route())
                    + "\n"
            }
        };
    }

    /// The body that creates the job. Nothing is paid for yet.
    pub async fn prepare(&self, name: &str, rows: String) -> Result<String, Miss> {
        Ok(match self.protocol {
            Protocol::Anthropic => format!(r#"{{"requests":[{rows}]}}"#),
            Protocol::Gemini => format!(
                r#"{{"batch":{{"displayName":"{name}","inputConfig":{{"requests":{{"requests":[{rows}]}}}}}}}}"#
            ),
            _ => {
                let upload = |post: RequestBuilder| {
                    let file = Part::text(rows.clone()).file_name(format!("{name}.jsonl"));
                    post.multipart(Form::new().text("purpose", "batch").part("file", file))
                };
                let file = parse(&self.persist(Method::POST, self.url("files"), upload).await?)?;
                json!({
                    "input_file_id": file["id"],
                    "endpoint": self.route(),
                    "completion_window": "24h",
                    "metadata": { "name": name },
                })
                .to_string()
            }
        })
    }

    /// Gives the job's id. After an outage the job may exist all the same, so that is not retried.
    pub async fn create(&self, body: &str) -> Result<String, Miss> {
        let url = match self.protocol {
            Protocol::Gemini => self.url(&format!(
                "models/{}:batchGenerateContent",
                self.remote.endpoint.model.trim_start_matches("models/")
            )),
            _ => self.url(self.jobs()),
        };
        let post = || self.send(Method::POST, url.clone(), |post| post.body(body.to_owned()));
        let renewed = post.retry(PAUSES.with_max_times(1)).when(|miss| matches!(miss, Miss::Amended(_)));
        let job = parse(&renewed.await?)?;
        id(&job).ok_or_else(|| Miss::Fault(Fault::new(Cause::Outage, "the new job has no id")))
    }

    /// The provider's jobs that may be `job`, the likeliest first. Anthropic's have no names: only their results tell.
    pub async fn find(&self, job: &Job) -> Result<Vec<String>, Miss> {
        let [size, after] = match self.protocol {
            Protocol::Anthropic => ["limit", "after_id"],
            Protocol::Gemini => ["pageSize", "pageToken"],
            _ => ["limit", "after"],
        };
        let (mut found, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let mut url = self.url(self.jobs());
            url.query_pairs_mut().append_pair(size, "100").extend_pairs(cursor.map(|cursor| (after, cursor)));
            let page = parse(&self.persist(Method::GET, url, |get| get).await?)?;
            let listed = items(page.get("operations").unwrap_or(&page["data"]));
            // Both lists that give times are newest first.
            let later_by = |other: &Value| {
                let seconds = || Timestamp::from_second(other["created_at"].as_i64()?).ok();
                Some(text(&other["created_at"]).parse().ok().or_else(seconds)?.duration_since(job.created))
            };
            let is_recent = |other: &Value| later_by(other).is_none_or(|later| later > -CLOCK_SKEW);
            let may_be_ours = |other: &&Value| match self.protocol {
                Protocol::Anthropic => {
                    let counts =
                        other["request_counts"].as_object().into_iter().flat_map(|counts| counts.values());
                    is_recent(other) && counts.filter_map(Value::as_u64).sum::<u64>() == job.rows.len() as u64
                }
                Protocol::Gemini => other["metadata"]["displayName"] == job.name,
                _ => other["metadata"]["name"] == job.name,
            };
            let placed = |other: &Value| Some((later_by(other).map(SignedDuration::abs), id(other)?));
            found.extend(listed.iter().filter(may_be_ours).filter_map(placed));
            let last = listed.last().filter(|last| page["has_more"] == true && is_recent(last));
            cursor = page["nextPageToken"]
                .as_str()
                .map(String::from)
                .or(last.and_then(id))
                .filter(|it| !it.is_empty());
            if cursor.is_none() {
                found.sort();
                return Ok(found.into_iter().map(|(_, id)| id).collect());
            }
        }
    }

    /// Waits for the job to end.
    pub async fn results(&self, id: &str) -> Result<Results, Miss> {
        let path = format!("{}/{}", self.jobs(), id.trim_start_matches("batches/"));
        for pause in POLLS.build() {
            let job = parse(&self.persist(Method::GET, self.url(&path), |get| get).await?)?;
            let has_ended = |state, ends: [&str; 4]| ends.iter().any(|end| text(state).ends_with(end));
            match self.protocol {
                Protocol::Anthropic if job["processing_status"] == "ended" => {
                    return self.anthropic_results(&path).await;
                }
                Protocol::Gemini
                    if has_ended(
                        &job["metadata"]["state"],
                        ["SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED"],
                    ) =>
                {
                    return Ok(gemini_results(&job));
                }
                _ if has_ended(&job["status"], ["completed", "failed", "cancelled", "expired"]) => {
                    return self.openai_results(&job).await;
                }
                _ => self.model.meter.check_time()?,
            }
            sleep(pause).await;
        }
        unreachable!("the pauses have no end")
    }

    async fn openai_results(&self, job: &Value) -> Result<Results, Miss> {
        let fault = job["errors"]["data"].get(0).filter(|_| job["status"] == "failed").map(|error| {
            Fault::of_status(
                if error["code"] == "token_limit_exceeded" { 429 } else { 400 },
                &error.to_string(),
            )
        });
        let mut rows = Vec::new();
        for file in ["output_file_id", "error_file_id"].into_iter().filter_map(|name| job[name].as_str()) {
            let outcome = |mut row: Value| match row["response"]["status_code"].as_u64() {
                Some(200) => Ok(row["response"]["body"].take()),
                Some(status) => Err(Fault::of_status(status as u16, &row["response"]["body"].to_string())),
                None => Err(Fault::of_event(&row["error"])),
            };
            rows.extend(self.lines(&format!("files/{file}/content"), outcome).await?);
        }
        Ok(Results { rows, fault })
    }

    /// From our own address, not the job's `results_url`: the key goes to no host that a reply names.
    async fn anthropic_results(&self, job: &str) -> Result<Results, Miss> {
        let outcome = |mut row: Value| match text(&row["result"]["type"]) {
            "succeeded" => Ok(row["result"]["message"].take()),
            "errored" => Err(Fault::of_event(&row["result"]["error"]["error"])),
            other => Err(Fault::new(Cause::Outage, format!("the row is {other}"))),
        };
        Ok(Results { rows: self.lines(&format!("{job}/results"), outcome).await?, fault: None })
    }

    async fn lines(
        &self,
        path: &str,
        outcome: impl Fn(Value) -> Result<Value, Fault>,
    ) -> Result<Vec<(Digest, Result<Value, Fault>)>, Miss> {
        let mut rows = Vec::new();
        for line in self
            .persist(Method::GET, self.url(path), |get| get)
            .await?
            .lines()
            .filter(|line| !line.is_empty())
        {
            let row = parse(line)?;
            rows.extend(key(&row["custom_id"]).map(|key| (key, outcome(row))));
        }
        Ok(rows)
    }

    async fn persist(
        &self,
        method: Method,
        url: Url,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<String, Miss> {
        let (tries, last_answer) = (Tries::new(Tier::Batch), &self.remote.lane.last_answer);
        // Nobody is waiting, so an outage may last a few minutes.
        let pauses = PAUSES.with_factor(3.0).with_max_delay(Duration::from_secs(60));
        let send = || self.send(method.clone(), url.clone(), &complete);
        send.retry(pauses).adjust(|miss, planned| tries.pause(miss, planned, last_answer.get())).await
    }

    async fn send(
        &self,
        method: Method,
        url: Url,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<String, Miss> {
        let Remote { endpoint, lane, .. } = self.remote;
        let key = endpoint.keys.get().await?;
        let request = complete(endpoint.request(method, url, key.as_ref())?).timeout(TIMEOUT);
        let broken = |error| Miss::Fault(Fault::of_transport(error));
        let response = request.send().await.map_err(broken)?;
        if response.status().is_success() {
            lane.last_answer.set(Some(tokio::time::Instant::now()));
            return response.text().await.map_err(broken);
        }
        let fault = transport::refusal(response).await;
        let is_renewed = fault.cause == Cause::Key && endpoint.keys.renew(key.as_ref()).await?;
        Err(if is_renewed { Miss::Amended(fault) } else { Miss::Fault(fault) })
    }

    /// `path` below the API's version.
    fn url(&self, path: &str) -> Url {
        let mut url = self.remote.endpoint.url(self.protocol);
        let end = match self.protocol {
            Protocol::Anthropic => "/messages",
            Protocol::Gemini => "/models/",
            _ => self.route().trim_start_matches("/v1"),
        };
        let base = url.path().rsplit_once(end).map_or("", |(base, _)| base);
        url.set_path(&format!("{base}/{path}"));
        if self.protocol == Protocol::Gemini {
            url.set_query(None);
        }
        url
    }

    fn jobs(&self) -> &'static str {
        if self.protocol == Protocol::Anthropic { "messages/batches" } else { "batches" }
    }

    fn route(&self) -> &'static str {
        if self.protocol == Protocol::Responses { "/v1/responses" } else { "/v1/chat/completions" }
    }
}

fn gemini_results(job: &Value) -> Results {
    // Errors have gRPC's numbers here.
    let fault = |error: &Value| {
        let status = match error["code"].as_u64() {
            Some(3 | 9) => 400,
            Some(8) => 429,
            Some(http @ 400..600) => http as u16,
            _ => 500,
        };
        Fault::of_status(status, &error.to_string())
    };
    let row = |row: &Value| {
        Some((
            key(&row["metadata"]["key"])?,
            row.get("response").cloned().ok_or_else(|| fault(&row["error"])),
        ))
    };
    let rows = items(&job["metadata"]["output"]["inlinedResponses"]["inlinedResponses"]);
    Results { rows: rows.iter().filter_map(row).collect(), fault: job.get("error").map(fault) }
}

fn id(job: &Value) -> Option<String> {
    job["id"].as_str().or(job["name"].as_str()).map(String::from)
}

fn key(name: &Value) -> Option<Digest> {
    text(name).to_owned().try_into().ok()
}

fn parse(json: &str) -> Result<Value, Miss> {
    serde_json::from_str(json)
        .map_err(|error| Miss::Fault(Fault::new(Cause::Outage, format!("the reply is broken JSON: {error}"))))
}
