use std::collections::BTreeMap;

use indicatif::DecimalBytes;

use crate::{
    base::{AtPath, Result, text},
    cli::Ui,
    gc,
    history::{ARCHIVE, History, Hold, archive},
    library::{Library, WAITING},
    round::Lock,
};

/// Move finished candidates out of `git branch`, and bound the cache
///
/// They stay reachable under refs/archive/, and their names still work. A branch stays if it is checked out,
/// belongs to an open run, waits for review, or holds commits that no run has judged.
#[derive(clap::Args)]
pub struct Args {
    /// The most that stored replies and agents' work may take, in megabytes. The oldest go first
    #[arg(long, value_name = "MB", default_value_t = 2000)]
    max_cache: u64,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let project = ui.project()?;
    let (history, state) = (History::new(&project), project.repo.state_dir());
    let _lock = Lock::take(&project.repo)?;
    Library::open(&project)?.clear_waiting()?;
    let mut holds = archive::holds(&history)?;
    holds.remove(WAITING);
    let archived: Vec<&str> =
        holds.iter().filter(|(_, hold)| hold.is_none()).map(|(label, _)| label.as_str()).collect();
    archive::put_away(&history, &archived)?;
    for mission in archived.iter().map(|label| state.join("missions").join(history.branch_name(label))) {
        mission.exists().then(|| std::fs::remove_dir_all(&mission)).transpose().at(&mission)?;
    }
    let (before, after) = gc::prune(&state, args.max_cache.saturating_mul(1_000_000))?;
    let kept: BTreeMap<&String, Hold> =
        holds.iter().filter_map(|(label, hold)| Some((label, (*hold)?))).collect();
    let shown = serde_json::json!({ "archived": archived, "kept": kept, "cache_bytes": { "before": before, "after": after } });
    ui.show(&shown, || {
        let kept = kept.iter().map(|(label, hold)| {
            let why = match hold {
                Hold::CheckedOut => "is checked out",
                Hold::OpenRun => "belongs to an open run",
                Hold::Review => "waits for review",
                Hold::Unmerged => "holds work that is neither judged nor merged",
            };
            format!("Kept {label}, which {why}.\n")
        });
        format!(
            "Moved {} to {ARCHIVE}{}.\n{}The cache took {}, and now takes {}.",
            text::count(archived.len(), "candidate"),
            history.branch_name(""),
            kept.collect::<String>(),
            DecimalBytes(before),
            DecimalBytes(after)
        )
    });
    Ok(())
}
