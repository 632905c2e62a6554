//! What a program needs to read in order to run, wherever it is installed.

use std::{
    collections::BTreeSet,
    env, fs,
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/bin", "/sbin", "/usr", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/proc", "/sys", "/snap",
    "/nix/store", "/gnu/store", "/run/current-system", "/home/linuxbrew/.linuxbrew", "/var/cache/fontconfig",
    "/etc/resolv.conf", "/dev/random", "/dev/urandom",
    "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot", "/Library", "/Applications",
    "/var/db/timezone", "/var/db/dyld", "/var/select",
];

/// Beside a `bin` folder. Not the whole prefix: `~/.cargo` and `~/.local` hold credentials too.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "conf", "ssl", "pyvenv.cfg"];

/// Tools that look below the home folder, which the sandbox replaces: the variable that points them back, its
/// default, and the parts to be read.
const HOMES: &[(&str, &str, &[&str])] = &[
    ("PYTHONUSERBASE", ".local", &["lib"]),
    ("RUSTUP_HOME", ".rustup", &["toolchains", "settings.toml"]),
    ("ASDF_DATA_DIR", ".asdf", &["installs", "plugins"]),
    ("MISE_DATA_DIR", ".local/share/mise", &["installs"]),
    ("VOLTA_HOME", ".volta", &["tools"]),
];

/// Variables that name certificate files.
pub const CERTIFICATES: &[&str] =
    &["SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];

pub fn homes() -> impl Iterator<Item = (&'static str, PathBuf, &'static [&'static str])> {
    HOMES.iter().filter_map(|&(name, default, parts)| {
        let folder = env::var_os(name).map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(default)))?;
        folder.is_dir().then_some((name, folder, parts))
    })
}

/// Gathers paths. `private` folders, such as the home and the repo, are never taken for an installation.
pub struct Runtime<'a> {
    private: &'a [PathBuf],
    seen: BTreeSet<PathBuf>,
    pub paths: Vec<PathBuf>,
}

impl<'a> Runtime<'a> {
    pub fn new(private: &'a [PathBuf]) -> Self {
        Self { private, seen: BTreeSet::new(), paths: Vec::new() }
    }

    /// The system and all that is on `PATH`, since a script or an agent may call any of it.
    pub fn add_system(&mut self) {
        self.paths.extend(SYSTEM.iter().map(PathBuf::from));
        self.paths.extend(CERTIFICATES.iter().filter_map(env::var_os).map(PathBuf::from));
        self.paths
            .extend(homes().flat_map(|(_, folder, parts)| parts.iter().map(move |part| folder.join(part))));
        let path = env::var_os("PATH").unwrap_or_default();
        for folder in env::split_paths(&path).filter(|folder| folder.is_absolute()).flat_map(fs::canonicalize)
        {
            if self.private.contains(&folder)
                || folder.starts_with("/usr") && !folder.starts_with("/usr/local")
            {
                continue;
            }
            self.add_installation(&folder);
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                    self.add_program(&entry.path());
                }
            }
            self.paths.push(folder);
        }
    }

    /// An executable file, what it links to, and its interpreter.
    pub fn add_program(&mut self, path: &Path) {
        let executable =
            path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0);
        if !executable || !self.seen.insert(path.to_owned()) {
            return;
        }
        // A virtual environment is found by the link's place, and its Python by the target's.
        let folders = [path.parent().and_then(|folder| folder.canonicalize().ok()), real_folder(path)];
        folders.iter().flatten().for_each(|folder| self.add_installation(folder));
        self.paths.push(path.to_owned());
        let mut start = Vec::new();
        let _ = fs::File::open(path).and_then(|file| file.take(256).read_to_end(&mut start));
        if let Some(interpreter) = interpreter(&String::from_utf8_lossy(&start))
            && interpreter.starts_with('/')
        {
            self.add_program(Path::new(interpreter));
        }
    }

    fn add_installation(&mut self, folder: &Path) {
        if !self.seen.insert(folder.to_owned()) {
            return;
        }
        let modules = folder.ancestors().filter(|above| above.ends_with("node_modules")).last();
        self.paths.extend(modules.map(Path::to_owned));
        let Some(prefix) = folder.parent().filter(|prefix| !self.private.iter().any(|own| own == prefix))
        else {
            return;
        };
        if folder.ends_with("shims") {
            self.paths.push(prefix.to_owned());
        } else if folder.ends_with("bin") {
            self.paths.push(folder.to_owned());
            self.paths.extend(BESIDE_BIN.iter().map(|name| prefix.join(name)));
            self.paths.extend((!prefix.ends_with(".local")).then(|| prefix.join("share")));
            if prefix.join("pyvenv.cfg").is_file() {
                self.add_program(&folder.join("python"));
            }
        }
    }
}

fn real_folder(path: &Path) -> Option<PathBuf> {
    Some(path.canonicalize().ok()?.parent()?.to_owned())
}

/// The program that a script's `#!` line names, behind `env` if that comes first.
pub fn interpreter(script: &str) -> Option<&str> {
    let mut words = script.strip_prefix("#!")?.lines().next()?.split_whitespace();
    match words.next()? {
        env if env.ends_with("/env") => words.find(|word| !word.starts_with('-') && !word.contains('=')),
        program => Some(program),
    }
}
