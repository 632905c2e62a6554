//! The index, read by the user's own `git`: under `commit -a` only it knows which index is meant.

use super::{Oid, Repo, git};
use crate::{base::Result, record::File};

/// One path whose staged state differs from HEAD's.
pub struct Staged {
    pub path_from_top: String,
    /// `None` for a deletion.
    entry: Option<(Oid, i32)>,
}

impl Repo {
    /// What the next commit would change. In a merge, what the other side already holds is left out.
    pub fn staged(&self) -> Result<Vec<Staged>> {
        let mut staged = self.staged_against(None)?;
        if self.resolve("MERGE_HEAD").is_some() {
            let also = self.staged_against(Some("MERGE_HEAD"))?;
            let also: std::collections::HashSet<_> = also.iter().map(|entry| &entry.path_from_top).collect();
            staged.retain(|entry| also.contains(&entry.path_from_top));
        }
        Ok(staged)
    }

    fn staged_against(&self, commit: Option<&str>) -> Result<Vec<Staged>> {
        let diff = ["diff", "--cached", "--raw", "-z", "--no-abbrev", "--no-renames", "--diff-filter=u"];
        let listing =
            git(&self.top, &[&diff[..], &["--ignore-submodules=none"], commit.as_slice(), &["--"]].concat())?;
        let listing = String::from_utf8_lossy(&listing);
        let mut fields = listing.split_terminator('\0');
        let mut staged = Vec::new();
        while let Some((header, path)) = fields.next().zip(fields.next()) {
            // `:OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS`
            let [_, mode, _, id, _] = header.split(' ').collect::<Vec<_>>()[..] else { continue };
            let mode = i32::from_str_radix(mode, 8).ok().filter(|&mode| mode != 0);
            let entry = Some(Oid::try_from(id.to_owned())?).zip(mode);
            staged.push(Staged { path_from_top: path.into(), entry });
        }
        Ok(staged)
    }

    pub fn staged_file(&self, staged: &Staged) -> Result<Option<File>> {
        staged.entry.map(|(id, mode)| self.file(id.0, mode)).transpose()
    }
}
