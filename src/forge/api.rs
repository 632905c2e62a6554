//! Pull requests on GitHub, and merge requests on GitLab.

use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder, Response};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Address, token};
use crate::{
    base::{Error, Result, secrets, text},
    config::ForgeKind::{GitHub, GitLab},
    model::{self, Fault},
};

const TIMEOUT: Duration = Duration::from_secs(60);
/// The most that both forges give.
const PER_PAGE: usize = 100;
const MAX_PAGES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Open,
    Merged,
    Closed,
}

#[derive(Clone, Debug)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub state: State,
}

/// As either forge sends one.
#[derive(Deserialize)]
struct Wire {
    #[serde(alias = "iid")]
    number: u64,
    #[serde(alias = "web_url")]
    html_url: String,
    state: String,
    merged_at: Option<String>,
    /// GitLab's: they differ for a request from a fork.
    source_project_id: Option<u64>,
    target_project_id: Option<u64>,
    /// GitHub's.
    head: Option<Head>,
}

#[derive(Deserialize)]
struct Head {
    r#ref: String,
}

impl From<Wire> for PullRequest {
    fn from(wire: Wire) -> Self {
        let state = match wire.state.as_str() {
            "merged" => State::Merged,
            "closed" if wire.merged_at.is_some() => State::Merged,
            "closed" => State::Closed,
            _ => State::Open,
        };
        Self { number: wire.number, url: wire.html_url, state }
    }
}

pub struct Forge {
    /// The project that gets the requests.
    address: Address,
    /// The project that has the branches, if it is another.
    fork: Option<String>,
    token: String,
    client: Client,
}

impl Forge {
    pub fn new(source: Address, address: Address) -> Result<Self> {
        if source.api != address.api {
            return Err(Error::input(format!(
                "{} and {} are on different forges",
                source.project, address.project
            ))
            .hint("--into takes the remote that yours is a fork of"));
        }
        let fork = Some(source.project).filter(|source| *source != address.project);
        let client =
            model::client_builder(&address.api, Vec::new()).timeout(TIMEOUT).build().map_err(|error| {
                Error::input(format!("cannot set up HTTPS: {}", Fault::of_transport(error).message))
                    .hint("install the system's CA certificates")
            })?;
        Ok(Self { token: token::find(&address)?, address, fork, client })
    }

    /// The requests of any state from a branch of ours. Other people's forks may have one of that name.
    pub async fn requests_from(&self, branch: &str) -> Result<Vec<PullRequest>> {
        let (filter, fork_id) = match (self.address.kind, &self.fork) {
            (GitHub, _) => (("head", self.owned(branch)), None),
            (GitLab, None) => (("source_branch", branch.into()), None),
            (GitLab, Some(fork)) => (("source_branch", branch.into()), Some(self.project_id(fork).await?)),
        };
        let is_ours = |wire: &Wire| {
            wire.source_project_id == fork_id.or(wire.target_project_id)
                && wire.head.as_ref().is_none_or(|head| head.r#ref == branch)
        };
        let mut found = Vec::new();
        for page in 1..=MAX_PAGES {
            let request = self.request(Method::GET, "").query(&[&filter]).query(&[("state", "all")]);
            let listed: Vec<Wire> =
                self.send(request.query(&[("per_page", PER_PAGE), ("page", page)])).await?;
            let is_last = listed.len() < PER_PAGE;
            found.extend(listed.into_iter().filter(is_ours).map(PullRequest::from));
            if is_last {
                break;
            }
        }
        Ok(found)
    }

    pub async fn create(&self, branch: &str, base: &str, title: &str, body: &str) -> Result<PullRequest> {
        let request = match self.address.kind {
            GitHub => {
                let head = if self.fork.is_some() { self.owned(branch) } else { branch.into() };
                let fields = json!({ "head": head, "base": base, "title": title, "body": body });
                self.request(Method::POST, "").json(&fields)
            }
            GitLab => {
                let mut fields = json!({ "source_branch": branch, "target_branch": base, "title": title, "description": body });
                if self.fork.is_some() {
                    fields["target_project_id"] = self.project_id(&self.address.project).await?.into();
                }
                self.about(self.source(), Method::POST, "/merge_requests").json(&fields)
            }
        };
        match self.send::<Wire>(request).await {
            Ok(made) => Ok(made.into()),
            // Somebody was quicker, or only the reply was lost.
            Err(error) => {
                let known = self.requests_from(branch).await.unwrap_or_default();
                let open = known.into_iter().find(|known| known.state == State::Open).ok_or(error)?;
                self.update(open.number, title, body).await
            }
        }
    }

    pub async fn update(&self, number: u64, title: &str, body: &str) -> Result<PullRequest> {
        let (method, fields) = match self.address.kind {
            GitHub => (Method::PATCH, json!({ "title": title, "body": body })),
            GitLab => (Method::PUT, json!({ "title": title, "description": body })),
        };
        self.send::<Wire>(self.request(method, &format!("/{number}")).json(&fields))
            .await
            .map(PullRequest::from)
    }

    fn source(&self) -> &str {
        self.fork.as_ref().unwrap_or(&self.address.project)
    }

    /// GitHub's `owner:branch`.
    fn owned(&self, branch: &str) -> String {
        format!("{}:{branch}", self.source().split('/').next().unwrap_or_default())
    }

    async fn project_id(&self, project: &str) -> Result<u64> {
        #[derive(Deserialize)]
        struct Project {
            id: u64,
        }
        Ok(self.send::<Project>(self.about(project, Method::GET, "")).await?.id)
    }

    fn request(&self, method: Method, rest: &str) -> RequestBuilder {
        let list = match self.address.kind {
            GitHub => "pulls",
            GitLab => "merge_requests",
        };
        self.about(&self.address.project, method, &format!("/{list}{rest}"))
    }

    fn about(&self, project: &str, method: Method, rest: &str) -> RequestBuilder {
        let (path, accept) = match self.address.kind {
            GitHub => (format!("repos/{project}"), "application/vnd.github+json"),
            GitLab => (format!("projects/{}", project.replace('/', "%2F")), "application/json"),
        };
        let url = format!("{}/{path}{rest}", self.address.api.as_str().trim_end_matches('/'));
        self.client.request(method, url).bearer_auth(&self.token).header("accept", accept)
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let host = &self.address.host;
        let failed = |error: reqwest::Error| match (error.is_decode(), error.is_builder()) {
            (true, _) => Error::input(format!("{host} did not answer as a forge's API does"))
                .hint("check `kind` and `api` under [forge]"),
            (_, true) => {
                Error::input(format!("the token for {host} has a character that HTTP does not allow"))
                    .hint("set it again")
            }
            _ => Error::stopped(format!("cannot reach {host}: {}", Fault::of_transport(error).message))
                .hint("run the same command again when it is back"),
        };
        let response = request.send().await.map_err(failed)?;
        match response.status().is_success() {
            true => response.json().await.map_err(failed),
            false => Err(self.refusal(response).await),
        }
    }

    async fn refusal(&self, response: Response) -> Error {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let reply: Value = response.json().await.unwrap_or_default();
        let details = reply["errors"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|error| error.get("message").unwrap_or(error));
        let said =
            [&reply["message"], &reply["error"]].into_iter().chain(details).filter(|part| !part.is_null());
        let said: String =
            said.map(|part| format!(": {}", part.as_str().map_or(part.to_string(), Into::into))).collect();
        let message =
            format!("{} answered {status}{}", self.address.host, text::line(&secrets::redact(&said), 400));
        // GitHub also uses 403 for its rate limits.
        let is_limited = headers.contains_key("retry-after")
            || headers.get("x-ratelimit-remaining").is_some_and(|left| left == "0")
            || said.contains("rate limit");
        let hint = match status {
            429 | 500.. => return Error::stopped(message).hint("run the same command again later"),
            403 if is_limited => return Error::stopped(message).hint("run the same command again later"),
            300..=399 => "the project has moved; give its new address to `git remote set-url`".into(),
            401 => "the token is wrong or has expired; set a new one".into(),
            403 | 404 => format!(
                "the token must be allowed to read {} and write its pull requests",
                self.address.project
            ),
            _ => "`git harness pr --dry-run` prints the text, for opening the request by hand".into(),
        };
        Error::input(message).hint(hint)
    }
}
