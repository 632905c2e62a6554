//! A bare remote, and in front of it a forge that keeps pull requests as GitHub's or GitLab's API does.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Mock, Repo, Request, Response};

pub const TOKEN: &str = "forge-token-0123456789";

impl Repo {
    /// Makes a bare `origin` and pushes `main` to it.
    pub fn publish(&self) -> &Self {
        let (bare, format) = (self.outside("remote.git"), self.git(&["rev-parse", "--show-object-format"]));
        let bare = bare.to_str().unwrap();
        self.git(&["init", "-q", "--bare", "-b", "main", &format!("--object-format={format}"), bare]);
        self.at(bare).git(&["config", "uploadpack.allowFilter", "true"]);
        self.git(&["remote", "add", "origin", &format!("file://{bare}")]);
        self.git(&["push", "-q", "-u", "origin", "main"]);
        self
    }

    pub fn remote(&self) -> Repo {
        self.at(self.outside("remote.git"))
    }

    /// A clone of `origin`, in the same surroundings.
    pub fn teammate(&self, name: &str, flags: &[&str]) -> Repo {
        let (url, folder) = (self.git(&["config", "remote.origin.url"]), self.outside(name));
        self.git(&[&["clone", "-q"], flags, &[&url, folder.to_str().unwrap()]].concat());
        self.at(folder)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Pull {
    pub branch: String,
    pub base: String,
    pub title: String,
    pub body: String,
    /// `open`, `merged` or `closed`.
    pub state: &'static str,
    /// From the fork `other`, whose id on GitLab is 8.
    pub from_fork: bool,
}

#[derive(Default)]
pub struct ForgeState {
    /// A request's number is its place, from 1.
    pub pulls: Vec<Pull>,
    /// Sent in place of every answer.
    pub trouble: Option<Response>,
    /// A new request is stored, but the reply is an error.
    pub loses_replies: bool,
}

pub struct Forge {
    pub mock: Mock,
    state: Arc<Mutex<ForgeState>>,
}

impl Forge {
    /// Gives the published repo's `origin` the forge's address, and the repo a token. Git still reaches the folder.
    pub fn start(repo: &mut Repo, gitlab: bool) -> Self {
        let (state, remote) = (Arc::<Mutex<ForgeState>>::default(), repo.remote());
        let shared = state.clone();
        let answer = move |request: &Request| answer(request, &mut shared.lock().unwrap(), &remote, gitlab);
        let mock = Mock::answering(&["GET", "POST", "PATCH", "PUT"], answer);
        let url = format!("{}/{}.git", mock.url(), if gitlab { "acme/ml/triage" } else { "acme/triage" });
        let folder = repo.git(&["config", "remote.origin.url"]);
        repo.git(&["config", "--global", &format!("url.{folder}.insteadOf"), &url]);
        repo.git(&["remote", "set-url", "origin", &url]);
        *repo = match gitlab {
            true => repo.with_env("GITLAB_TOKEN", TOKEN).with_env("GITLAB_HOST", &mock.url()),
            false => repo.with_env("GH_ENTERPRISE_TOKEN", TOKEN),
        };
        Self { mock, state }
    }

    pub fn state(&self) -> std::sync::MutexGuard<'_, ForgeState> {
        self.state.lock().unwrap()
    }

    pub fn pulls(&self) -> Vec<Pull> {
        self.state().pulls.clone()
    }
}

fn answer(request: &Request, state: &mut ForgeState, remote: &Repo, gitlab: bool) -> Response {
    let reply = |status, value: Value| Response::status(status, &value.to_string());
    let refuse = |status, message: &str| match gitlab {
        true => reply(status, json!({ "message": [message] })),
        false => reply(
            status,
            json!({ "message": "Validation Failed", "errors": [{ "code": "custom", "message": message }] }),
        ),
    };
    if let Some(trouble) = &state.trouble {
        return trouble.clone();
    }
    let sent = request.header("authorization").unwrap_or_default();
    if sent != format!("Bearer {TOKEN}") || request.header("user-agent").is_none() {
        return reply(401, json!({ "message": format!("Bad credentials: {sent}") }));
    }
    let url = reqwest::Url::parse(&format!("http://forge{}", request.path)).unwrap();
    let query =
        |name: &str| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
    let (root, [head, base, body], update) = match gitlab {
        true => (
            "/api/v4/projects/acme%2Fml%2Ftriage/merge_requests",
            ["source_branch", "target_branch", "description"],
            "PUT",
        ),
        false => ("/api/v3/repos/acme/triage/pulls", ["head", "base", "body"], "PATCH"),
    };
    let field = |name: &str| request.json[name].as_str().unwrap().to_owned();
    if request.json[body].as_str().is_some_and(|body| body.chars().count() > 65_536) {
        return refuse(422, "body is too long (maximum is 65536 characters)");
    }
    let path = match (url.path(), &request.json["target_project_id"]) {
        ("/api/v4/projects/acme%2Fml%2Ftriage", _) => return reply(200, json!({ "id": 7 })),
        ("/api/v4/projects/other%2Ftriage", _) => return reply(200, json!({ "id": 8 })),
        ("/api/v4/projects/other%2Ftriage/merge_requests", target) if *target == 7 => root,
        (path, _) => path,
    };
    match (request.method.as_str(), path.strip_prefix(root)) {
        ("GET", Some("")) => {
            let is_listed = |pull: &Pull| {
                let owner = if gitlab {
                    ""
                } else if pull.from_fork {
                    "other:"
                } else {
                    "acme:"
                };
                query(head) == Some(format!("{owner}{}", pull.branch))
                    && (pull.state == "open" || query("state").as_deref() == Some("all"))
            };
            let [size, page] = [("per_page", 20), ("page", 1)]
                .map(|(name, usual)| query(name).map_or(usual, |n| n.parse::<usize>().unwrap()));
            let listed = state.pulls.iter().enumerate().rev().filter(|(_, pull)| is_listed(pull));
            reply(
                200,
                listed
                    .skip((page - 1) * size.min(100))
                    .take(size.min(100))
                    .map(|(at, pull)| wire(at, pull, gitlab))
                    .collect(),
            )
        }
        ("POST", Some("")) => {
            let pull = Pull {
                branch: field(head).replace("other:", ""),
                base: field(base),
                title: field("title"),
                body: field(body),
                state: "open",
                from_fork: path != url.path() || field(head).starts_with("other:"),
            };
            let source = if pull.from_fork { remote.at(remote.outside("fork.git")) } else { remote.clone() };
            if [(&source, &pull.branch), (remote, &pull.base)]
                .iter()
                .any(|(repo, name)| repo.run("git", &["rev-parse", name, "--"]).status != 0)
            {
                return refuse(422, "no such branch");
            }
            if state.pulls.iter().any(|old| {
                old.branch == pull.branch && old.state == "open" && old.from_fork == pull.from_fork
            }) {
                return refuse(if gitlab { 409 } else { 422 }, "one already exists");
            }
            let made = wire(state.pulls.len(), &pull, gitlab);
            state.pulls.push(pull);
            if state.loses_replies { Response::status(502, "<html>") } else { reply(201, made) }
        }
        (method, Some(number)) if method == update => {
            let at = number[1..].parse::<usize>().unwrap() - 1;
            (state.pulls[at].title, state.pulls[at].body) = (field("title"), field(body));
            reply(200, wire(at, &state.pulls[at], gitlab))
        }
        _ => reply(404, json!({ "message": "Not Found" })),
    }
}

fn wire(at: usize, pull: &Pull, gitlab: bool) -> Value {
    let (number, url) = (at + 1, format!("https://forge.example/requests/{}", at + 1));
    match gitlab {
        true => json!({
            "id": 900 + at, "iid": number, "web_url": url, "state": pull.state.replace("open", "opened"),
            "source_project_id": if pull.from_fork { 8 } else { 7 }, "target_project_id": 7,
        }),
        false => json!({
            "id": 900 + at, "number": number, "html_url": url, "state": pull.state.replace("merged", "closed"),
            "merged_at": (pull.state == "merged").then_some("2026-01-01T00:00:00Z"), "head": { "ref": pull.branch },
        }),
    }
}
