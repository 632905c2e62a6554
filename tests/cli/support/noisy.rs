//! A yes-or-no project whose model a test controls call by call: it may be noisy, drift or learn cases by heart.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::atomic::{AtomicU64, Ordering},
};

use serde_json::json;

use super::{Labelling, Repo, Response};

/// Adds a line that changes nothing, a new one each time.
pub const IDLE_EDITOR: &str =
    r#"[ $HARNESS_ROLE != dom ] || echo "Remark $({ cat; cat prompt.md; } | cksum)" >> prompt.md"#;
pub const ABLE_EDITOR: &str = "[ $HARNESS_ROLE != dom ] || add Rules 'This HELPS.'";

/// A number from 0 to 1 that depends only on `parts`.
pub fn chance(parts: impl Hash) -> f64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    (hasher.finish() >> 11) as f64 / (1u64 << 53) as f64
}

pub struct Call {
    pub prompt: String,
    pub case: usize,
    /// A new one for every call.
    pub luck: f64,
}

impl Call {
    /// Right three times in five; four times with the rule that helps, and three times in ten with one that harms.
    pub fn is_lucky(&self) -> bool {
        let odds = [0.1, 0.35, 0.65, 0.9, 1.0][self.case % 5];
        self.luck
            < match () {
                _ if self.prompt.contains("HARMS") => odds / 2.0,
                _ if self.prompt.contains("HELPS") => (1.0 + odds) / 2.0,
                _ => odds,
            }
    }
}

pub fn label(case: usize) -> &'static str {
    ["urgent", "routine"][case % 2]
}

/// `is_right` says how the model answers. The config leaves the split to the defaults.
pub fn project(
    seed: u64,
    rows: usize,
    is_right: impl Fn(&Call) -> bool + Send + Sync + 'static,
) -> Labelling {
    // By request and not by arrival, so that the luck does not depend on which call comes first.
    let asked: Vec<AtomicU64> = (0..1 << 16).map(|_| AtomicU64::new(0)).collect();
    let lab = Labelling::with(Repo::new(), move |request| {
        let (prompt, user) = (request.system(), request.user());
        let number = user.split_once("ticket ").unwrap().1.split(|c: char| !c.is_ascii_digit()).next();
        let case: usize = number.unwrap().parse().unwrap();
        let time = asked[(chance((&prompt, &user)) * 65536.0) as usize].fetch_add(1, Ordering::Relaxed);
        let call = Call { luck: chance((seed, &prompt, &user, time)), prompt, case };
        Response::text(json!({ "label": label(case + usize::from(!is_right(&call))) }).to_string())
    });
    let csv: String =
        (0..rows).map(|case| format!("See ticket {case} of batch {seed},{}\n", label(case))).collect();
    lab.write("labels.csv", format!("text,label\n{csv}"));
    lab.set("data", "holdout", "").set("score", "metric", "'accuracy'").set("library", "enabled", "false");
    lab.commit("Tickets");
    lab
}
