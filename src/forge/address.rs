//! From a remote's URL to its forge's API.

use std::process::Command;

use reqwest::Url;

use crate::{
    base::{Error, Result},
    config::{FILE_NAME, ForgeConfig, ForgeKind},
    git::Remote,
    model::is_loopback,
};

#[derive(Debug)]
pub struct Address {
    pub kind: ForgeKind,
    pub host: String,
    pub api: Url,
    /// Such as `owner/repo`, or on GitLab `group/subgroup/repo`.
    pub project: String,
}

impl Address {
    /// None if the remote is on no forge that we know.
    pub fn of(remote: &Remote, config: &ForgeConfig) -> Result<Option<Self>> {
        let Some(mut url) = remote.urls().iter().find_map(|url| parse(url)) else { return Ok(None) };
        if let Some(host) = url.host_str().filter(|_| !url.scheme().starts_with("http")).and_then(public_host)
        {
            let _ = url.set_host(Some(host));
        }
        Self::new(&url, config)
    }

    fn new(url: &Url, config: &ForgeConfig) -> Result<Option<Self>> {
        let host = url.host_str().unwrap_or_default().to_lowercase();
        let named =
            [("gitlab", ForgeKind::GitLab), ("github", ForgeKind::GitHub), (".ghe.com", ForgeKind::GitHub)];
        let named = named.into_iter().find(|(name, _)| host.contains(name)).map(|(_, kind)| kind);
        let Some(kind) = config.kind.or(named) else { return Ok(None) };
        let origin = match url.scheme() {
            "https" => url.origin().ascii_serialization(),
            "http" if is_loopback(url) => url.origin().ascii_serialization(),
            _ => format!("https://{host}"),
        };
        let usual = match kind {
            ForgeKind::GitHub if is_github_cloud(&host) => format!("https://api.{host}"),
            ForgeKind::GitHub => format!("{origin}/api/v3"),
            ForgeKind::GitLab => format!("{origin}/api/v4"),
        };
        // The config is anybody's who can commit, so it cannot send the token elsewhere.
        let api = Url::parse(config.api.as_deref().unwrap_or(&usual)).ok().filter(|api| {
            let on_host = api.host_str() == Some(&host) || api.as_str().trim_end_matches('/') == usual;
            on_host && (api.scheme() == "https" || (api.scheme() == "http" && is_loopback(api)))
        });
        let api = api.ok_or_else(|| {
            Error::input(format!("{FILE_NAME}: [forge] api is not an https address on {host}"))
                .hint("a token goes only to the remote's own host, and in plain http only on loopback")
        })?;
        // A forge may be served from a folder of its host.
        let folder = api.path().rsplit_once("/api/").map_or("", |(folder, _)| folder);
        let path = url.path().strip_prefix(&format!("{folder}/")).unwrap_or(url.path()).trim_matches('/');
        let project = path.strip_suffix(".git").unwrap_or(path).to_owned();
        Ok(project.contains('/').then_some(Self { kind, host, api, project }))
    }
}

pub fn is_github_cloud(host: &str) -> bool {
    host == "github.com" || host.ends_with(".ghe.com")
}

/// Also git's short form for SSH, `user@host:path`. None for a folder.
fn parse(url: &str) -> Option<Url> {
    let full = match url.split_once(':') {
        Some((host, path)) if !path.starts_with("//") && !host.contains('/') => {
            format!("ssh://{host}/{path}")
        }
        _ => url.into(),
    };
    Url::parse(&full).ok().filter(|url| url.host_str().is_some_and(|host| !host.is_empty()))
}

/// The public forge behind an alias in the user's SSH config, or behind its host for port 443.
fn public_host(alias: &str) -> Option<&'static str> {
    let settings = Command::new("ssh")
        .args(["-G", "--", alias])
        .output()
        .map(|output| output.stdout)
        .unwrap_or_default();
    match String::from_utf8_lossy(&settings)
        .lines()
        .find_map(|line| line.strip_prefix("hostname "))
        .unwrap_or(alias)
    {
        "github.com" | "ssh.github.com" => Some("github.com"),
        "gitlab.com" | "altssh.gitlab.com" => Some("gitlab.com"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(url: &str, config: &str) -> Result<Option<String>> {
        let found = parse(url).map(|url| Address::new(&url, &toml::from_str(config).unwrap())).transpose()?;
        Ok(found.flatten().map(|found| format!("{} {}", found.api, found.project)))
    }

    #[test]
    fn each_form_of_remote_gives_its_api() {
        let in_folder = "kind = 'gitlab'\napi = 'https://example.com/lab/api/v4'";
        for (url, config, expected) in [
            ("git@github.com:o/r.git", "", Some("https://api.github.com/ o/r")),
            ("https://me:secret@GitHub.com/o/r/", "", Some("https://api.github.com/ o/r")),
            ("acme@acme.ghe.com:o/r", "", Some("https://api.acme.ghe.com/ o/r")),
            ("https://github.example.com:8443/o/r", "", Some("https://github.example.com:8443/api/v3 o/r")),
            (
                "ssh://git@gitlab.example.com:2222/a/b/c.git",
                "",
                Some("https://gitlab.example.com/api/v4 a/b/c"),
            ),
            ("http://gitlab.example.com/a/b", "", Some("https://gitlab.example.com/api/v4 a/b")),
            ("https://example.com/lab/a/b.git", in_folder, Some("https://example.com/lab/api/v4 a/b")),
            ("git@example.com:a/b.git", in_folder, Some("https://example.com/lab/api/v4 a/b")),
            ("https://example.com/o/r", "", None),
            ("/srv/github/o/r.git", "", None),
            ("file:///srv/o/r.git", "kind = 'github'", None),
        ] {
            assert_eq!(address(url, config).unwrap().as_deref(), expected, "{url}");
        }
    }

    #[test]
    fn the_config_cannot_lead_away_from_the_remote_or_from_https() {
        for api in
            ["https://example.org/api/v3", "http://github.example.com/api/v3", "http://127.0.0.1/", "api"]
        {
            assert!(address("git@github.example.com:o/r", &format!("api = '{api}'")).is_err(), "{api}");
        }
    }
}
