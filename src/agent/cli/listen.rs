//! What a CLI sends to its model, seen by starting it against a listener of our own. No model is called.

use std::time::Duration;

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use super::{Cli, Route, fired_hooks};
use crate::{
    agent::{Kit, reach::FirstRequest},
    base::{AtPath, Error, Result},
    config::{AgentName, Runner},
    model::Pricing,
    process::Scratch,
};

const PATIENCE: Duration = Duration::from_secs(120);
const MAX_REQUEST_BYTES: u64 = 64 << 20;
const NOT_FOUND: &[u8] = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";

impl Cli {
    /// In a folder that holds only the harness. The CLI is given no key.
    pub async fn first_request(&self, kit: &Kit) -> Result<FirstRequest> {
        let listener = TcpListener::bind("127.0.0.1:0").await.at("a loopback port")?;
        let any_model = || (self.agent == AgentName::Opencode).then(|| "openai/any".into());
        let runner = Runner {
            agent: Some(self.agent),
            model: self.runner.model.clone().or_else(any_model),
            base_url: Some(format!("http://{}", listener.local_addr().at("a loopback port")?)),
            params: self.runner.params.clone(),
            effort: self.runner.effort,
            ..Runner::default()
        };
        let route = Route::new(self.agent, &runner)?;
        let cli = Self {
            services: self.services.clone(),
            agent: self.agent,
            account: self.account,
            sandbox: self.sandbox.clone(),
            pricing: Pricing::of(&runner),
            runner: route.complete(self.agent, &runner),
            route,
        };
        let folder = Scratch::new("check")?;
        kit.files.write(folder.path())?;
        let mut session = cli.prepare(folder.path(), Some(kit), PATIENCE)?;
        session.program.stdin = b"Say OK.".into();
        session.program.env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), "127.0.0.1".into())));
        let request = async {
            loop {
                if let Some(body) = posted(listener.accept().await.at("a loopback port")?.0).await {
                    return Ok::<_, Error>(body);
                }
            }
        };
        tokio::select! {
            body = request => Ok(FirstRequest::new(&body?, fired_hooks(session.home.path()))),
            exit = cli.sandbox.run(session.program.clone()) => {
                Err(Error::input(format!("{} sent no request: it {}", self.agent.name(), exit?.describe())))
            }
        }
    }
}

/// The body, if it is a request to a model. All else is turned away.
async fn posted(mut stream: TcpStream) -> Option<Value> {
    let mut reader = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES));
    let (mut length, mut line) = (0, String::new());
    while reader.read_line(&mut line).await.ok()? > 2 {
        length = line
            .to_lowercase()
            .strip_prefix("content-length:")
            .map_or(Some(length), |it| it.trim().parse().ok())?;
        line.clear();
    }
    let mut body = Vec::new();
    reader.take(length).read_to_end(&mut body).await.ok()?;
    let body =
        serde_json::from_slice::<Value>(&body).ok().filter(|body| body.to_string().contains("Say OK."));
    if body.is_none() {
        let _ = stream.write_all(NOT_FOUND).await;
    }
    body
}
