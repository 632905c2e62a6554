//! Confinement on macOS, by `sandbox-exec`.

use std::{io, path::Path};

use super::grants::Grants;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// A later rule overrides an earlier one. The loader lists `/`, and any path lookup reads metadata.
const BASE: &str = r#"(version 1)
(allow default)
(deny file-read* file-write* signal appleevent-send lsopen)
(deny mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.pasteboard.1"))
(deny process-info*)
(allow signal process-info* (target same-sandbox))
(allow file-read-metadata)
(allow file-read* (literal "/"))
(allow file-read* file-write-data (subpath "/dev/fd") (literal "/dev/dtracehelper"))
"#;

pub struct Confinement {
    wrapper: Vec<String>,
}

impl Confinement {
    pub fn new(grants: &Grants, network: bool) -> Result<Self, String> {
        if !Path::new(SANDBOX_EXEC).exists() {
            return Err(format!("there is no {SANDBOX_EXEC}"));
        }
        let (mut profile, mut wrapper) = (BASE.to_owned(), vec![SANDBOX_EXEC.to_owned()]);
        let rules = [
            (&grants.read, "file-read*", "subpath"),
            (&grants.list, "file-read*", "literal"),
            (&grants.write, "file-read* file-write*", "subpath"),
        ];
        for (paths, operations, filter) in rules {
            for path in paths {
                // As a parameter, a path needs no quoting.
                let name = format!("P{}", wrapper.len());
                profile += &format!("(allow {operations} ({filter} (param \"{name}\")))\n");
                wrapper.push(format!("-D{name}={}", path.display()));
            }
        }
        if !network {
            profile += "(deny network*)\n";
        }
        wrapper.extend(["-p".into(), profile, "--".into()]);
        Ok(Self { wrapper })
    }

    /// What goes before the program's own command line.
    pub fn wrapper(&self) -> Vec<String> {
        self.wrapper.clone()
    }

    /// The wrapper does it all.
    pub fn enter(&self) -> io::Result<()> {
        Ok(())
    }
}
