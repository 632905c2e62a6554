//! The gate: one paired test of a winner against its base, as it is recorded.

use std::collections::{BTreeSet, HashSet};

use super::{Context, folds::Fold};
use crate::{
    base::{Result, text},
    git::NOTES_REF,
    history::{Course, GateTest, Label, Measurement, Parity, Part, Version, runs},
    probe::{self, Bench, Caller, Probe, ablation::jittered},
    proof::{Aim, Arm, PairedTest, Partition, looks, must_pass, parity},
    record::Digest,
    score::Metric,
};

pub struct Question<'a> {
    pub base: &'a Version,
    pub winner: &'a Version,
    pub run: Option<Digest>,
    pub aim: Aim,
    /// Without them, the winner itself is tested.
    pub folds: &'a [Fold<'a>],
    /// A loss counts only if it shows again. Chance alone would refuse up to `alpha` of the changes that alter nothing.
    pub confirms_loss: bool,
}

impl<'a> Question<'a> {
    pub fn gain(base: &'a Version, winner: &'a Version) -> Self {
        Self { base, winner, run: None, aim: Aim::Gain, folds: &[], confirms_loss: false }
    }

    pub fn loss(base: &'a Version, winner: &'a Version) -> Self {
        Self { aim: Aim::Loss, ..Self::gain(base, winner) }
    }
}

/// Which cases a test is run on, and at which level.
pub(super) struct Terms {
    pub cases: Vec<usize>,
    pub part: Part,
    pub fitted: bool,
    pub look: u32,
    pub level: f64,
    pub trial: u32,
}

/// Tests the winner on the cases that may judge it, and records the look. A question that this run has asked before
/// gets the same answer, at no cost and with no new look.
pub async fn look(context: &Context<'_>, question: &Question<'_>) -> Result<GateTest> {
    let (history, bench) = (&context.history, context.bench);
    let (base, winner) = (question.base.harness.digest, question.winner.harness.digest);
    let answers = |test: &GateTest| {
        let gave_up = test.course.unused > 0 && test.comparison.p > test.alpha;
        (test.base, &test.conditions, test.parity.is_some())
            == (base, &bench.conditions(), bench.present.is_some())
            && (question.run.is_none() || test.run == question.run)
            && !(gave_up && question.aim == Aim::Loss)
    };
    if let Some(test) = history.notes()?.of_harness(winner).map(|noted| noted.record).rfind(answers) {
        return Ok(test);
    }
    let unknown_looks = catch_up(context)?;
    let notes = history.notes()?;
    let judges = Some(Partition::held_out(bench, &notes).judges).filter(|judges| !judges.is_empty());
    let (part, fitted, cases) = match judges {
        _ if !question.folds.is_empty() => (Part::Holdout, false, bench.part(Part::All)),
        Some(judges) => (Part::Holdout, false, judges),
        None => (Part::All, true, bench.part(Part::All)),
    };
    let keys: HashSet<u32> = cases.iter().map(|&case| bench.cases.all[case].key.seed() as u32).collect();
    let look =
        unknown_looks + looks::number(base, |key| keys.contains(key), notes.all().rev(), notes.all().rev());
    let trial =
        Caller::trial_for(Digest::of_json(&(base, winner, question.run, notes.count::<GateTest>(|_| true))));
    let level = looks::level(context.config().adopt.alpha, look);
    let (test, _) = test(context, question, Terms { cases, part, fitted, look, level, trial }).await?;
    history.note(question.winner.commit, &test)?;
    Ok(test)
}

/// A clone leaves the notes out, and with them the looks so far. So a clone's first look gets them from the remote. If
/// it cannot, each round whose branches it knows of is taken to have looked once, and that number is returned.
fn catch_up(context: &Context) -> Result<u32> {
    let (history, repo) = (&context.history, context.history.repo());
    let Ok(remote) = repo.remote(None) else { return Ok(0) };
    let is_first = history.notes()?.count::<GateTest>(|_| true) == 0;
    if is_first && remote.reference(NOTES_REF)?.is_none() && remote.fetch(&[NOTES_REF]).is_err() {
        context.say(&format!(
            "{} cannot be reached for its notes; `git harness fetch` gets your team's looks.",
            remote.name
        ));
    }
    if let Some(theirs) = remote.reference(NOTES_REF)? {
        return repo.merge_notes(theirs).map(|()| 0);
    }
    let (ours, adopted) = (history.branches()?, runs::adopted_round(history));
    let theirs = remote
        .references(&history.branch_ref(""))?
        .into_iter()
        .filter(|(name, tip)| ours.get(name) != Some(tip));
    let rounds: BTreeSet<u32> = theirs.filter_map(|(name, _)| Some(Label::parse(&name)?.round)).collect();
    Ok(rounds.into_iter().filter(|&round| Some(round) > adopted).count() as u32)
}

/// Runs the test, and notes both sides' figures on their commits.
pub(super) async fn test(
    context: &Context<'_>,
    question: &Question<'_>,
    terms: Terms,
) -> Result<(GateTest, [Measurement; 2])> {
    let (bench, adopt) = (context.bench, &context.config().adopt);
    let Question { base, winner, .. } = *question;
    let arms = match question.folds {
        [] => vec![Arm { contender: &winner.harness, cases: &terms.cases }],
        folds => folds.iter().map(Fold::arm).collect(),
    };
    // A guard is tested too, and a part of the cases could hide what all of them would show.
    let is_guarded = !adopt.guards.is_empty() || bench.scorer.objective().is_cost();
    let present = bench.present.as_deref().unwrap_or(bench);
    let aim = match question.aim {
        _ if bench.present.is_some() => Aim::Loss,
        Aim::Gain if is_guarded => Aim::GainOnAll,
        aim => aim,
    };
    let level = if aim == Aim::Loss { adopt.alpha } else { terms.level };
    // Parity is tested once, on all cases. A fitted figure is not tested at all.
    let may_repeat = bench.present.is_none() && (!terms.fitted || aim == Aim::Loss);
    let paired = PairedTest {
        bench: present,
        base: &base.harness,
        challenger: bench,
        arms,
        aim,
        may_repeat,
        level,
        trial: terms.trial,
    };
    let mut tested = paired.run().await?;
    if tested.comparison.gain > Some(0.0) || aim == Aim::Loss {
        tested.broken_guards.extend(losses_elsewhere(bench, &paired).await?);
    }
    if question.confirms_loss && tested.comparison.p_loss <= adopt.alpha {
        let [base, new] = [base, winner].map(|version| jittered(bench, &version.harness, 1));
        let again =
            PairedTest { base: &base, arms: vec![Arm { contender: &new, cases: &terms.cases }], ..paired };
        tested.comparison.p_loss = tested.comparison.p_loss.max(again.run().await?.comparison.p_loss);
    }
    let failed =
        must_pass::broken(bench, &base.harness, &winner.harness, &bench.part(Part::All), terms.trial).await?;
    if !failed.is_empty() {
        let ids: Vec<&str> = failed.iter().map(|&case| bench.cases.all[case].id.as_str()).collect();
        context.say(&format!(
            "{} fails these must-pass cases: {}",
            winner.label,
            text::line(&ids.join(", "), 400)
        ));
    }

    let [before, after] = &tested.probes;
    let (contrast, mut served_by) = (after.contrast(before), after.served_by());
    served_by.extend(before.served_by().into_iter().filter(|_| bench.present.is_none()));
    let notes = context.history.notes()?;
    let earlier = notes.of_harness::<Measurement>(base.harness.digest).map(|noted| noted.record);
    let earlier = earlier
        .filter(|probe| probe.conditions.setup == bench.conditions().setup)
        .flat_map(|probe| probe.served_by);
    let served_before =
        earlier.filter(|version| !served_by.is_empty() && !served_by.contains(version)).collect();
    let folds = Some(question.folds.len() as u32).filter(|&folds| folds > 0);
    let measure = |bench: &Bench, version: &Version, probe: &Probe, base: Option<&Probe>| {
        let label = base.map(|_| version.label.as_str());
        let figures = probe::measurement(bench, label, &version.harness, terms.part, probe, base);
        let figures = Measurement { trial: terms.trial, folds, against_base: None, ..figures };
        context.history.note(version.commit, &figures).map(|()| figures)
    };
    let figures = [measure(present, base, before, None)?, measure(bench, winner, after, Some(before))?];
    let [usd_before, usd_after] =
        figures.each_ref().map(|side| side.figures.get(Metric::Usd).map(|usd| usd * 1000.0));
    let parity = tested.p_parity.map(|p| Parity {
        holds: p <= terms.level,
        margin: adopt.margin,
        p,
        with: present.executor.name(),
        usd_before,
        usd_after,
        saved: usd_before
            .filter(|&before| before > 0.0)
            .zip(usd_after)
            .map(|(before, after)| 1.0 - after / before),
    });
    let test = GateTest {
        label: winner.label.clone(),
        run: question.run,
        base: base.harness.digest,
        winner: winner.harness.digest,
        look: terms.look,
        alpha: terms.level,
        fitted: terms.fitted,
        folds,
        fixed: contrast.fixed.len(),
        broken: contrast.broken.len(),
        sketch: looks::sketch(terms.cases.iter().map(|&case| bench.cases.all[case].key)),
        parity,
        course: Course {
            trial: terms.trial,
            repeats: Some(tested.repeats),
            units: Some(tested.units),
            unused: tested.unused,
            must_pass_failed: failed.len(),
            served_by,
            served_before,
            drafts: bench.cases.census.drafted(terms.cases.iter().copied()),
        },
        comparison: tested.comparison,
        broken_guards: tested.broken_guards,
        records_needed: tested.p_parity.map_or(tested.cases_needed, |_| {
            Some(parity::cases_needed(adopt.margin, terms.level)).filter(|&needed| needed > terms.cases.len())
        }),
        conditions: bench.conditions(),
    };
    Ok((test, figures))
}

/// The same test on each executor of `[adopt] also`. Says on which of them it shows a loss.
async fn losses_elsewhere(bench: &Bench, test: &PairedTest<'_>) -> Result<Vec<String>> {
    let (adopt, mut losses) = (&bench.project().config.adopt, Vec::new());
    for name in &adopt.also {
        let (other, level) = (Bench::named(&bench.services, &bench.cases, name)?, adopt.guard_level());
        let there = PairedTest {
            bench: &other,
            challenger: &other,
            arms: test.arms.clone(),
            aim: Aim::Loss,
            level,
            ..*test
        };
        let (comparison, metric) = (there.run().await?.comparison, other.scorer.objective());
        if comparison.p_loss <= level {
            let [before, after] = [comparison.base, comparison.new]
                .map(|value| value.map_or("unknown".into(), |value| metric.show(value)));
            losses.push(format!("on {name}, {metric} went from {before} to {after}"));
        }
    }
    Ok(losses)
}
