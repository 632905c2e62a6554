//! The user's token for one host. A variable's token goes only to the host that it is for.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use reqwest::Url;

use super::{Address, address::is_github_cloud};
use crate::{
    base::{Error, Result, secrets},
    config::ForgeKind,
};

const GITHUB: &[&str] = &["GH_TOKEN", "GITHUB_TOKEN"];
const ENTERPRISE: &[&str] = &["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];
const GITLAB: &[&str] = &["GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN"];

pub fn find(Address { kind, host, .. }: &Address) -> Result<String> {
    let host = host.as_str();
    let (names, tool, remedy) = match kind {
        ForgeKind::GitHub => {
            let cloud = is_github_cloud(host);
            // In Actions, the usual variables hold the token of the server that runs the job.
            let usual = host_in("GITHUB_SERVER_URL").map_or(cloud, |server| server == host);
            let enterprise = !cloud && host_in("GH_HOST").is_none_or(|own| own == host);
            (
                [if enterprise { ENTERPRISE } else { &[] }, if usual { GITHUB } else { &[] }].concat(),
                vec!["gh", "auth", "token", "--hostname", host],
                if cloud { "GH_TOKEN".into() } else { format!("GH_ENTERPRISE_TOKEN and GH_HOST={host}") },
            )
        }
        ForgeKind::GitLab => {
            let own = host_in("GITLAB_HOST").or(host_in("CI_SERVER_HOST")).unwrap_or("gitlab.com".into());
            (
                if own == host { GITLAB.to_vec() } else { Vec::new() },
                // Unlike `glab config get token`, it renews an OAuth token, which lasts two hours.
                vec!["glab", "auth", "git-credential", "get"],
                format!("GITLAB_TOKEN and GITLAB_HOST={host}"),
            )
        }
    };
    let token = names.into_iter().find_map(variable).or_else(|| stored(&tool, host)).ok_or_else(|| {
        Error::input(format!("there is no token for {host}"))
            .hint(format!("run `{} auth login --hostname {host}`, or set {remedy}", tool[0]))
    })?;
    secrets::remember(&token);
    Ok(token)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The variable holds a host or a URL.
fn host_in(name: &str) -> Option<String> {
    let value = variable(name)?;
    Some(Url::parse(&format!("https://{}", value.rsplit("://").next()?)).ok()?.host_str()?.into())
}

/// The login that the forge's own tool keeps. Left to itself, it would hand out the variables' tokens for any host.
fn stored(tool: &[&str], host: &str) -> Option<String> {
    let mut command = Command::new(tool[0]);
    for name in [GITHUB, ENTERPRISE, GITLAB, &["OAUTH_TOKEN"]].concat() {
        command.env_remove(name);
    }
    command.args(&tool[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().ok()?;
    // `gh` has the host as an argument, and may have ended already.
    let _ = write!(child.stdin.take()?, "protocol=https\nhost={host}\n\n");
    let output = child.wait_with_output().ok().filter(|output| output.status.success())?;
    let said = String::from_utf8_lossy(&output.stdout);
    let token = match tool[0] {
        "glab" => said.lines().find_map(|line| line.strip_prefix("password=")),
        _ => said.split_whitespace().next(),
    };
    token.map(str::to_owned)
}
