//! Ask, refuse, ask again.

use super::{Edit, Edited, Editor, Job};
use crate::base::{Result, text};

const QUOTED_ANSWER_CHARS: usize = 4000;

pub enum Answer<T> {
    Accepted(T),
    /// Why its last attempt was refused.
    Refused(String),
    Failed(String),
}

pub struct Refusal {
    pub reason: String,
    /// It goes on from the files that it left. If not, it starts again.
    pub keeps_files: bool,
}

impl From<String> for Refusal {
    fn from(reason: String) -> Self {
        Self { reason, keeps_files: false }
    }
}

impl Editor {
    /// An answer that `check` refuses is asked for again, with the reason, up to `retries` times.
    pub async fn ask_until_accepted<T>(
        &self,
        job: Job<'_>,
        retries: u32,
        mut check: impl AsyncFnMut(&Edit) -> Result<Result<T, Refusal>>,
    ) -> Result<Answer<T>> {
        let (mut mission, mut files, mut reason) = (job.mission.to_owned(), job.files.clone(), String::new());
        for attempt in 0..=retries {
            let salt = format!("{} {attempt}", job.salt);
            let edit = match self.run(Job { mission: &mission, files: &files, salt: &salt, ..job }).await? {
                Edited::Done(edit) => edit,
                Edited::Failed(reason) => return Ok(Answer::Failed(reason)),
            };
            let refusal = match check(&edit).await? {
                Ok(accepted) => return Ok(Answer::Accepted(accepted)),
                Err(refusal) => refusal,
            };
            let next = match refusal.keeps_files {
                true => format!(
                    "Your folder still holds your edits, and you said of them:\n\n{}\n\nKeep them, and mend only what \
                     follows. Then give your reasons for all of your edits again.",
                    text::fenced(&text::clip(&edit.said, QUOTED_ANSWER_CHARS))
                ),
                false => {
                    "It was thrown away, and you start again. Do the work in a way that avoids all of this:"
                        .into()
                }
            };
            mission =
                format!("{}\n# Your last attempt was refused\n\n{next}\n\n{}\n", job.mission, refusal.reason);
            files = if refusal.keeps_files { edit.files } else { job.files.clone() };
            reason = refusal.reason;
        }
        Ok(Answer::Refused(reason))
    }
}
