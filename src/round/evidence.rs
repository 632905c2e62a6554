//! What editors are shown: a digest for the mission, and all of it as files to search. It is made from
//! training probes only, so it cannot hold a held-out case.

use std::{collections::BTreeMap, fmt::Write};

use super::{
    Measured,
    quote::Group,
    search::{Search, Step},
};
use crate::{
    agent::plugins,
    analyze,
    base::{Result, text},
    harness::diff,
    history::Version,
    probe::Probe,
    record::{Files, Role},
    score::Fault,
};

const ANALYSED_BATCHES: usize = 6;
pub const RIGHT_CASES: usize = 6;
const CONFUSION_LINES: usize = 30;

#[derive(Clone, Default)]
pub struct Evidence {
    pub digest: String,
    pub files: Files,
}

impl Search<'_> {
    /// The evidence for proposing: how the parent did, and what the library knows.
    pub async fn evidence(&self, step: &Step) -> Result<Evidence> {
        let (bench, probe) = (self.round.bench, &step.parent.probe);
        let room = self.round.config().round.evidence_chars;
        let mut evidence = Evidence::default();
        let mut groups = Vec::new();
        let mut group = |title: &str, path: &str, cases| {
            groups.push(Group { title: title.into(), path: path.into(), cases, probe })
        };
        if self.is_scored() {
            evidence.digest = self.figures(probe);
            let mut by_fault = BTreeMap::<_, Vec<usize>>::new();
            for case in probe.failures() {
                let fault = bench.scorer.fault(&bench.cases.all[case], &probe.outcomes[&case].grade);
                by_fault.entry(fault.unwrap_or(Fault::Wrong)).or_default().push(case);
            }
            for (fault, cases) in by_fault {
                match fault {
                    Fault::Format => group("Format failures", "format-failures", cases),
                    Fault::Miss => group("Misses", "misses", cases),
                    Fault::FalseAlarm => group("False alarms", "false-alarms", cases),
                    Fault::Wrong => group("Wrong answers", "wrong", cases),
                }
            }
            let right =
                probe.outcomes.iter().filter(|(_, outcome)| outcome.is_right()).map(|(&case, _)| case);
            let right = self.interleaved(right.collect(), probe).into_iter().take(RIGHT_CASES).collect();
            group("A few that were right, and must stay so", "right", right);
        } else {
            group("What the agent did", "runs", probe.outcomes.keys().copied().collect());
        }
        let whole = self.quote(&mut evidence, &groups, room * 3 / 4);

        if let Some(analysis) = self.analysis(probe, whole).await? {
            let _ = write!(
                evidence.digest,
                "\n## Causes found by analysis\n\n{}\n",
                text::clip(&analysis, room / 4)
            );
            evidence.files.put("analysis.md", analysis);
        }
        let query =
            probe.failures().take(50).map(|case| bench.cases.all[case].text()).collect::<Vec<_>>().join("\n");
        // Entries may come from other data, other repos or a person's hand. `solve` has no held-out test to spoil.
        let secret = |texts: &[String]| match self.solving {
            Some(_) => Default::default(),
            None => self.round.validator.quoting_held_out(texts),
        };
        let harness = &step.parent.version.harness.files;
        let (known, library) = self.round.library.evidence(&query, room / 4, harness, secret)?;
        let _ = write!(evidence.digest, "\n{known}");
        evidence.files.extend(library);
        evidence.files.put("summary.md", &evidence.digest);
        Ok(evidence)
    }

    /// The analysis that the run started from, or a new one if the failures are too many to be quoted `whole`.
    async fn analysis(&self, probe: &Probe, whole: bool) -> Result<Option<String>> {
        if whole || self.analysis.is_some() || self.solving.is_some() {
            // Traces from elsewhere may quote held-out cases.
            return Ok(self.analysis.as_deref().map(|analysis| self.round.validator.scrub(analysis)));
        }
        let (bench, room) = (self.round.bench, self.round.config().round.evidence_chars);
        // The analysts read a sample that shows every kind of failure, so that their bill stays near the editors'.
        let mut left = room * ANALYSED_BATCHES;
        let fits = |case: &usize| {
            let attempt = &probe.outcomes[case].attempt;
            let size = if attempt.work.is_some() {
                room
            } else {
                bench.cases.all[*case].text().len() + attempt.reply.len() + 200
            };
            left = left.saturating_sub(size.min(room / 8));
            left > 0
        };
        let sample = self.interleaved(probe.failures().collect(), probe).into_iter().take_while(fits);
        self.round.say("The failures are more than a mission can quote, so analysts read them first.");
        let mut failures = Probe::default();
        failures.outcomes.extend(sample.map(|case| (case, probe.outcomes[&case].clone())));
        let analysis =
            analyze::explain(&bench.services, self.round.editor().ok(), bench.traces(&failures), room)
                .await?;
        Ok(Some(analysis.render()))
    }

    /// Whoever owns how the agent works is also offered the ready plugins.
    pub fn offered_to(&self, role: Role, step: &Step, evidence: &Evidence) -> Evidence {
        let mut evidence = evidence.clone();
        if role != Role::Dom {
            let (offer, files) =
                plugins::offer(self.round.bench.project(), &step.parent.version.harness.files);
            evidence.digest += &format!("\n{offer}");
            evidence.files.extend(files);
        }
        evidence
    }

    /// The evidence for composing and reflecting: each candidate's edits, and what they changed.
    pub fn contrasts(&self, step: &Step, candidates: &[&Measured], preface: &str) -> Evidence {
        let (round, parent) = (self.round, &step.parent);
        let room = round.config().round.evidence_chars;
        let mut evidence = Evidence { digest: format!("{preface}\n"), ..Evidence::default() };
        let mut groups = Vec::new();
        if self.solving.is_some() {
            let cases = parent.probe.outcomes.keys().copied().collect();
            groups.push(Group {
                title: "The run before the edits".into(),
                path: "before".into(),
                cases,
                probe: &parent.probe,
            });
        }
        for candidate in candidates {
            let (label, probe) = (candidate.label().rsplit('/').next().unwrap_or_default(), &candidate.probe);
            let patch = diff::unified(&parent.version.harness.files, &candidate.version.harness.files);
            let reasons = self.reasons(&candidate.version);
            let share = room / 4 / candidates.len();
            let (quoted, reasons) =
                (text::fenced(&text::clip(&patch, share)), text::fenced(&text::clip(&reasons, share / 2)));
            let _ = write!(
                evidence.digest,
                "\n## {label}\n\nIts edits ({label}/edits.diff):\n{quoted}\n\nIts editor's reasons:\n{reasons}\n"
            );
            evidence.files.put(format!("{label}/edits.diff"), patch);
            let mut group = |title: &str, path: &str, cases| {
                groups.push(Group {
                    title: format!("{title} {label}"),
                    path: format!("{label}/{path}"),
                    cases,
                    probe,
                });
            };
            if self.solving.is_some() {
                group("The run with", "run", probe.outcomes.keys().copied().collect());
                continue;
            }
            let contrast = probe.contrast(&parent.probe);
            let (scorer, (before, after)) = (&round.bench.scorer, probe.tallies(&parent.probe));
            let metric = scorer.objective();
            let [before, after] = [before, after].map(|tally| {
                scorer.value(metric, &tally).map_or("unknown".into(), |value| metric.show(value))
            });
            let _ = writeln!(
                evidence.digest,
                "\n{} {before} → {after}. Of {} run: {} fixed, {} broken, {} still wrong, {} still right.",
                metric.name(),
                text::count(probe.outcomes.len(), "training case"),
                contrast.fixed.len(),
                contrast.broken.len(),
                contrast.unfixed.len(),
                contrast.still_right,
            );
            group("Broken by", "broken", contrast.broken);
            group("Fixed by", "fixed", contrast.fixed);
            group("Still wrong with", "still-wrong", contrast.unfixed);
        }
        self.quote(&mut evidence, &groups, room * 5 / 8);
        evidence.files.put("summary.md", &evidence.digest);
        evidence
    }

    /// Why a version was made. A person's commit message may quote any case, so it is scrubbed here too.
    pub fn reasons(&self, version: &Version) -> String {
        let made = self.round.history.candidate(version.commit);
        made.map(|made| self.round.validator.scrub(&made.reasons)).unwrap_or_default()
    }

    /// Whether a case is known to be right or wrong by itself.
    pub fn is_scored(&self) -> bool {
        self.solving.is_none() && !self.round.bench.scorer.is_preference()
    }

    fn figures(&self, probe: &Probe) -> String {
        let figures = self.round.bench.scorer.figures(&probe.tally());
        let known = figures
            .metrics
            .iter()
            .filter_map(|(metric, value)| Some(format!("{} {}", metric.name(), metric.show((*value)?))));
        let mut text = format!(
            "## Figures\n\n{} of {} went wrong. {}.\n",
            probe.failures().count(),
            text::count(probe.outcomes.len(), "training case"),
            known.collect::<Vec<_>>().join(", ")
        );
        let mut cells: Vec<_> = figures.confusion.iter().collect();
        cells.sort_by_key(|cell| (cell.answer.as_ref() == Some(&cell.label), std::cmp::Reverse(cell.count)));
        if !cells.is_empty() {
            text += "\n| label | answered | items |\n|---|---|---|\n";
        }
        for cell in cells.iter().take(CONFUSION_LINES) {
            let answered = cell.answer.as_deref().unwrap_or("(unparsed)");
            let _ = writeln!(
                text,
                "| {} | {} | {} |",
                text::line(&cell.label, 60),
                text::line(answered, 60),
                cell.count
            );
        }
        text
    }
}
