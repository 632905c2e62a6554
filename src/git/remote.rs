//! The network, through the user's own `git` and so with their credentials.

use std::collections::BTreeMap;

use super::{NOTES_REF, Oid, Repo};
use crate::base::{Error, Result, secrets};

/// Keeps a command line well within every system's limit.
const REFS_PER_PUSH: usize = 500;

pub struct Remote<'a> {
    repo: &'a Repo,
    pub name: String,
}

impl Repo {
    /// The remote of that name. By default the branch's own, or `origin`, or the only one.
    pub fn remote(&self, name: Option<&str>) -> Result<Remote<'_>> {
        let listing = self.run(&["remote"])?;
        let known: Vec<&str> = listing.lines().collect();
        let own = self.branch().and_then(|branch| self.setting(&format!("branch.{branch}.remote")));
        let usual = [own.as_deref(), Some("origin"), known.first().copied().filter(|_| known.len() == 1)];
        let found = match name {
            Some(name) => known.contains(&name).then_some(name),
            None => usual.into_iter().flatten().find(|name| known.contains(name)),
        };
        found.map(|name| Remote { repo: self, name: name.into() }).ok_or_else(|| match known.is_empty() {
            true => Error::input("this repository has no remote").hint("run `git remote add origin URL`"),
            false => Error::input(format!("there is no remote named {}", name.unwrap_or("origin")))
                .hint(format!("give --remote with one of: {}", known.join(", "))),
        })
    }

    fn setting(&self, key: &str) -> Option<String> {
        self.run(&["config", "--get", key]).ok()
    }

    /// Adds to our notes all that the notes commit `theirs` holds. No line of ours is lost.
    pub fn merge_notes(&self, theirs: Oid) -> Result<()> {
        let ours = self.reference(NOTES_REF)?;
        let shared = ours.and_then(|ours| self.merge_base(ours, theirs));
        if shared == Some(theirs) {
            return Ok(());
        }
        let added = self.notes(shared, theirs)?;
        let is_kept = |(commit, note): (&Oid, &String)| {
            note.lines().all(|line| added.get(commit).is_some_and(|new| new.contains(line)))
        };
        let replaced =
            ours.filter(|_| shared == ours).map(|ours| self.notes(Some(theirs), ours)).transpose()?;
        let is_ahead = ours.is_none() || replaced.is_some_and(|replaced| replaced.iter().all(is_kept));
        if is_ahead && self.swap_ref(NOTES_REF, ours, Some(theirs))? {
            return Ok(());
        }
        self.add_notes(&added, Some(theirs))
    }
}

impl Remote<'_> {
    /// Its address as git pushes to it, and as the user wrote it: `insteadOf` may make them differ.
    pub fn urls(&self) -> Vec<String> {
        let used = self.repo.run(&["remote", "get-url", "--push", "--", &self.name]).ok();
        used.into_iter().chain(self.repo.setting(&format!("remote.{}.url", self.name))).collect()
    }

    /// The name there of a local branch.
    pub fn name_of(&self, branch: &str) -> String {
        let is_tracked = self.repo.setting(&format!("branch.{branch}.remote")).as_ref() == Some(&self.name);
        let merged = self.repo.setting(&format!("branch.{branch}.merge")).filter(|_| is_tracked);
        merged.as_deref().and_then(|name| name.strip_prefix("refs/heads/")).unwrap_or(branch).into()
    }

    pub fn default_branch(&self) -> Result<Option<String>> {
        let listing = self.talk(&["ls-remote", "--symref", "--", &self.name, "HEAD"])?;
        Ok(listing
            .lines()
            .find_map(|line| Some(line.strip_prefix("ref: refs/heads/")?.split_once('\t')?.0.into())))
    }

    pub fn has_branch(&self, branch: &str) -> Result<bool> {
        Ok(!self.talk(&["ls-remote", "--", &self.name, &format!("refs/heads/{branch}")])?.is_empty())
    }

    /// Where our copy of one of its refs is. Only branches go where `git branch --remotes` looks.
    fn copy_of(&self, name: &str) -> String {
        match name.strip_prefix("refs/heads/") {
            Some(branch) => format!("refs/remotes/{}/{branch}", self.name),
            None => format!("refs/fetched/{}/{}", self.name, name.trim_start_matches("refs/")),
        }
    }

    /// Updates our copies of its refs whose names start with one of `starts`. There need not be any.
    pub fn fetch(&self, starts: &[&str]) -> Result<()> {
        let specs: Vec<String> =
            starts.iter().map(|start| format!("+{start}*:{}*", self.copy_of(start))).collect();
        // A partial clone would otherwise ask for each note on its own.
        let flags = [
            "--quiet",
            "--prune",
            "--no-tags",
            "--no-filter",
            "--no-recurse-submodules",
            "--no-write-fetch-head",
        ];
        let specs: Vec<&str> = specs.iter().map(String::as_str).collect();
        self.talk(&[&["fetch", "--refmap="], &flags[..], &["--", &self.name], &specs].concat()).map(drop)
    }

    /// One of its refs, as last fetched.
    pub fn reference(&self, name: &str) -> Result<Option<Oid>> {
        self.repo.reference(&self.copy_of(name))
    }

    /// Its refs as last fetched, by the rest of their name.
    pub fn references(&self, start: &str) -> Result<BTreeMap<String, Oid>> {
        Ok(self.repo.references(&self.copy_of(start))?.into_iter().collect())
    }

    /// Sets its refs, by their full names. It refuses any that would lose a commit.
    pub fn push(&self, refs: &BTreeMap<String, Oid>) -> Result<()> {
        let specs: Vec<String> = refs.iter().map(|(name, commit)| format!("{commit}:{name}")).collect();
        for specs in specs.chunks(REFS_PER_PUSH) {
            let start = ["push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", "--", &self.name];
            self.talk(&start.into_iter().chain(specs.iter().map(String::as_str)).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn talk(&self, args: &[&str]) -> Result<String> {
        self.repo.run(args).map_err(|error| {
            let passwords = self
                .urls()
                .into_iter()
                .filter_map(|url| Some(reqwest::Url::parse(&url).ok()?.password()?.to_owned()));
            passwords.for_each(|password| secrets::remember(&password));
            Error { hint: error.hint, ..Error::stopped(secrets::redact(&error.message)) }
        })
    }
}
