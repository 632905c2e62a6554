//! Probing any version that a user names.

use super::Round;
use crate::{
    base::{Error, Result},
    git::Oid,
    history::{Measurement, Part},
    probe::Reference,
};

impl Round<'_> {
    /// Without a name, the working tree. Also gives the commit that the figures were noted on.
    pub async fn measure(&self, name: Option<&str>, part: Part) -> Result<(Option<Oid>, Measurement)> {
        let (history, bench) = (&self.history, self.bench);
        let head = history.repo().resolve("HEAD").map(|head| history.version("base", head)).transpose()?;
        let named = name.map(|name| history.named(name)).transpose()?;
        let harness = named
            .as_ref()
            .map_or_else(|| history.project.working_harness(), |named| Ok(named.harness.clone()))?;
        let cases = bench.part(part);
        if harness.files.is_empty() || cases.is_empty() {
            let missing = if cases.is_empty() {
                "this split has no case"
            } else {
                "this version has none of the files under [harness]"
            };
            return Err(Error::input(missing).hint("`git harness check` shows the harness and the split"));
        }
        let committed = named.or(head.clone().filter(|head| head.harness.digest == harness.digest));
        let is_candidate = |commit| {
            Ok::<_, Error>(
                history.candidate(commit).is_some() || history.branches()?.values().any(|&tip| tip == commit),
            )
        };
        let mut label = None;
        if let Some(version) =
            committed.as_ref().filter(|version| Some(version.commit) != head.as_ref().map(|head| head.commit))
            && is_candidate(version.commit)?
        {
            self.require_valid(version).await?;
            label = Some(version.label.as_str());
        }
        // A judge's preference is always over something.
        let against =
            head.filter(|head| bench.scorer.is_preference() && head.harness.digest != harness.digest);
        let base = match &against {
            Some(head) => Some(self.probe(head, part, None).await?),
            None => None,
        };
        let reference = against
            .as_ref()
            .zip(base.as_ref())
            .map(|(head, probe)| Reference { harness: &head.harness, probe });
        let probe = bench.probe(name.unwrap_or("working tree"), &harness, &cases, reference).await?;
        let measurement = bench.measurement(label, &harness, part, &probe, base.as_ref());
        let commit = committed.as_ref().map(|version| version.commit);
        commit.map(|commit| history.note(commit, &measurement)).transpose()?;
        Ok((commit, measurement))
    }
}
