//! The selector: it sees the deliverables shuffled and unnamed, and nothing of the harnesses behind them.

use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use crate::{
    base::{Result, text},
    cases::tasks::Task,
    document,
    editor::{self, Answer, Edit, Job},
    record::{Attempt, Digest, Files, Role},
    round::Context,
};

const WHOLE_CHARS: usize = 200_000;

#[derive(Serialize)]
struct Values {
    task: String,
    choices: Vec<Choice>,
}

#[derive(Serialize)]
struct Choice {
    letter: String,
    text: String,
}

/// The place of the best of `attempts`, and why. The first is the base's, which stands unless another is chosen.
pub async fn select(
    context: &Context<'_>,
    task: &Task,
    attempts: &[&Attempt],
    seed: Digest,
) -> Result<(usize, String)> {
    // Of equal deliverables the earliest stands for all, so an edit that changed nothing never wins.
    let mut seen = std::collections::HashSet::new();
    let mut places: Vec<usize> = (0..attempts.len()).collect();
    places.retain(|&place| exists(attempts[place]) && seen.insert(content(attempts[place])));
    let standing = match places[..] {
        [] => return Ok((0, "no version delivered anything".into())),
        [only] => return Ok((only, "no version delivered anything else".into())),
        [first, ..] => first,
    };
    places.shuffle(&mut ChaCha8Rng::seed_from_u64(seed.seed()));

    let letters: Vec<String> = (0..places.len() as u32).map(document::letters).collect();
    let room = context.config().round.evidence_chars;
    let mut evidence = Files::default();
    evidence.put("task.md", &task.instruction);
    evidence.put("input.md", task.inputs_text(WHOLE_CHARS));
    let mut choices = Vec::new();
    for (&place, letter) in places.iter().zip(&letters) {
        evidence.put(format!("{letter}.md"), shown(attempts[place], WHOLE_CHARS));
        choices.push(Choice {
            letter: letter.clone(),
            text: shown(attempts[place], room * 3 / 4 / places.len()),
        });
    }
    let values = Values { task: text::fenced(&text::clip(&task.instruction, room / 4)), choices };
    let template = include_str!("../../../templates/missions/select.md");
    let mission = editor::mission(context.bench.project(), Role::Select.name(), template, values)?;

    let check = async |edit: &Edit| {
        let refusal = || format!("It did not end with `CHOICE:` and one of {}.", letters.join(", ")).into();
        let reason =
            |chosen: usize| format!("chosen as deliverable {}: {}", letters[chosen], edit.said.trim());
        Ok(choice(&edit.said, &letters).map(|chosen| (places[chosen], reason(chosen))).ok_or_else(refusal))
    };
    let job = Job {
        role: Role::Select,
        mission: &mission,
        files: &Files::default(),
        evidence: &evidence,
        salt: "",
    };
    Ok(match context.editor()?.ask_until_accepted(job, context.config().round.retries, check).await? {
        Answer::Accepted(chosen) => chosen,
        _ => (standing, "the selector named no deliverable, so the earliest one stands".into()),
    })
}

pub fn exists(attempt: &Attempt) -> bool {
    let changed_files = attempt.work.as_ref().is_some_and(|work| work.files.len() + work.removed.len() > 0);
    changed_files || (attempt.failure.is_none() && !attempt.reply.trim().is_empty())
}

fn content(attempt: &Attempt) -> Digest {
    let mut digest = Digest::of([attempt.reply.trim()]);
    if let Some(work) = &attempt.work {
        let files = Files::read(&work.files_folder()).unwrap_or_default();
        digest = digest.with(Digest::of_json(&(files.digest(), &work.removed)).bytes());
    }
    digest
}

fn shown(attempt: &Attempt, max_chars: usize) -> String {
    let answer = text::clip(
        attempt.reply.trim(),
        max_chars / if attempt.work.as_ref().is_some_and(|work| !work.files.is_empty()) { 4 } else { 1 },
    );
    let files = attempt
        .work
        .as_ref()
        .map(|work| work.deliverable_text(max_chars.saturating_sub(answer.chars().count())));
    let ended = attempt.failure.map(|failure| format!("The run ended early: {}.", failure.describe()));
    [files, Some(format!("Last answer:\n{}", text::fenced(&answer))), ended]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("\n\n")
}

/// The letter after the last `CHOICE:`, or the one letter that the last line names.
fn choice(said: &str, letters: &[String]) -> Option<usize> {
    let words =
        |line: &str| line.split(|c: char| !c.is_ascii_alphanumeric()).map(String::from).collect::<Vec<_>>();
    let named = |word: &String| letters.iter().position(|letter| letter == word);
    match said.to_ascii_lowercase().rfind("choice:") {
        Some(at) => words(said[at..].lines().next()?).iter().find_map(named),
        None => {
            let mut last = words(said.trim().lines().last()?);
            last.retain(|word| !word.is_empty() && !word.eq_ignore_ascii_case("deliverable"));
            if let [only] = &last[..] { named(only) } else { None }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_plain_choice_of_a_deliverable_that_exists_counts() {
        let choice = |said| super::choice(said, &["A".into(), "B".into()]);
        for said in ["A is broken.\nCHOICE: B", "**Choice:** Deliverable B, not A.\n", "A fails.\nB"] {
            assert_eq!(choice(said), Some(1), "{said}");
        }
        for said in ["CHOICE: C", "A hard call.", "CHOICE: <letter>", ""] {
            assert_eq!(choice(said), None, "{said}");
        }
    }
}
