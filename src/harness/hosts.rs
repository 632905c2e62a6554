//! Between the files of a repo and those of a harness, where a prompt lives inside another file.

use std::{collections::BTreeMap, fs, path::Path};

use super::embedded::{self, Host, Text};
use crate::{
    base::{Error, Result},
    record::{Digest, File, Files},
};

/// Each file that the config names as `FILE#NAME`, with those names.
#[derive(Clone, Debug, Default)]
pub struct Hosts(BTreeMap<String, Vec<String>>);

impl Hosts {
    pub fn new(patterns: &[String]) -> Self {
        let mut hosts = Self::default();
        for (host, name) in patterns.iter().filter_map(|pattern| embedded::split(pattern)) {
            let names = hosts.0.entry(host.into()).or_default();
            names.extend((!names.iter().any(|known| known == name)).then(|| name.to_owned()));
        }
        hosts
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn contains(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    pub fn names(&self, host: &str) -> impl Iterator<Item = &str> {
        self.0.get(host).into_iter().flatten().map(String::as_str)
    }

    /// Whether `path` is a string of one of the hosts.
    pub fn holds(&self, path: &str) -> bool {
        embedded::split(path).is_some_and(|(host, _)| self.contains(host))
    }

    /// Each string of these hosts by its path, with the name that stands for it.
    pub fn strings(&self, hosts: &BTreeMap<String, Host>) -> BTreeMap<String, (&str, Text)> {
        let names = hosts.iter().flat_map(|(path, host)| self.names(path).map(move |name| (host, name)));
        let parts = names
            .flat_map(|(host, name)| host.parts(name).into_iter().flatten().map(move |part| (name, part)));
        parts.map(|(name, part)| (part.path, (name, part.text))).collect()
    }

    /// Puts its strings in the place of each host. Returns why any of them is missing.
    pub fn unpack(&self, files: &mut Files) -> Vec<Error> {
        let mut errors = Vec::new();
        for path in self.paths() {
            match parse(path, files.remove(path).as_ref()) {
                Ok(host) => errors.extend(self.replace_strings(path, &host, files)),
                Err(error) => errors.push(error),
            }
        }
        errors
    }

    /// As `unpack`, for a commit's files. What was found in a host is kept in `cache`, since `log` reads every
    /// version of it and parsing is slow.
    pub fn unpack_stored(&self, files: &mut Files, cache: &Path) {
        for (path, names) in &self.0 {
            let Some(file) = files.remove(path) else { continue };
            let key = Digest::of_json(&(path, names, file.mode, env!("CARGO_PKG_VERSION"))).with(&file.bytes);
            let entry = cache.join(key.to_string());
            let known = fs::read(&entry).ok().and_then(|json| serde_json::from_slice(&json).ok());
            let strings: BTreeMap<String, String> = known.unwrap_or_else(|| {
                let hosts = parse(path, Some(&file)).into_iter().map(|host| (path.clone(), host)).collect();
                let strings =
                    self.strings(&hosts).into_iter().map(|(path, (_, text))| (path, text.value)).collect();
                // It only saves time, so a failure to write is no error.
                let _ =
                    fs::create_dir_all(cache).and_then(|()| fs::write(&entry, serde_json::to_vec(&strings)?));
                strings
            });
            strings.into_iter().for_each(|(path, text)| files.put(path, text));
        }
    }

    fn replace_strings(&self, path: &str, host: &Host, files: &mut Files) -> Vec<Error> {
        let mut put = |name| {
            host.parts(name)
                .map(|parts| parts.into_iter().for_each(|part| files.put(part.path, part.text.value)))
        };
        self.names(path).filter_map(|name| put(name).err()).collect()
    }

    /// The reverse: writes the strings among `files` into the hosts among them.
    pub fn pack(&self, files: &mut Files) -> Result<()> {
        for path in self.paths() {
            let mut strings =
                files.filtered(|string| embedded::split(string).is_some_and(|(host, _)| host == path));
            if strings.is_empty() {
                continue;
            }
            files.retain(|path, _| !strings.contains_key(path));
            let mut host = parse(path, files.get(path))?;
            for name in self.names(path) {
                for part in host.parts(name)? {
                    let text = strings.remove(&part.path).ok_or_else(|| mismatch(path, &part.path))?;
                    if text.text() != part.text.value {
                        host = host.write(name, &part.path, &text.text())?;
                    }
                }
            }
            if let Some(extra) = strings.keys().next() {
                return Err(mismatch(path, extra));
            }
            let written = files[path].with(host.source());
            files.insert(path.into(), written);
        }
        Ok(())
    }

    /// A host without its strings, which no change to the harness changes. Any other file is returned as it is.
    pub fn surroundings(&self, path: &str, file: &File) -> File {
        let host = self.contains(path).then(|| parse(path, Some(file)).ok()).flatten();
        host.map_or_else(|| file.clone(), |host| file.with(host.surroundings(self.names(path))))
    }

    /// For two sides of a change, each a harness and the other files that changed. A host's strings are taken from
    /// it, and it stays only if more than they changed.
    pub fn unpack_change(&self, before: &mut Files, after: &mut Files) {
        for path in self.paths() {
            let sides = [before.get(path), after.get(path)];
            let [old, new] = sides.map(|file| file.map(|file| self.surroundings(path, file)));
            if old.is_none() && new.is_none() {
                continue;
            }
            after.retain(|string, _| embedded::split(string).is_none_or(|(host, _)| host != path));
            if let Ok(host) = parse(path, after.get(path)) {
                self.replace_strings(path, &host, after);
            }
            if old == new {
                before.remove(path);
                after.remove(path);
            }
        }
    }
}

pub(super) fn parse(path: &str, file: Option<&File>) -> Result<Host> {
    let source = file.and_then(File::as_str).ok_or_else(|| {
        Error::input(format!("{path} is missing, ignored by git, a link, or not UTF-8"))
            .hint("under [harness], name an ordinary UTF-8 file that git can track")
    })?;
    Host::parse(path, source)
}

fn mismatch(host: &str, string: &str) -> Error {
    Error::input(format!("{string} is in only one of {host} and this version of the harness"))
        .hint("only a string's text can be written back; add or remove the string by hand")
}
