use std::{
    fs,
    io::{IsTerminal, stdout},
    path::{Path, PathBuf},
    rc::Rc,
};

use serde_json::json;

use crate::{
    base::{AtPath, Error, Result, text},
    cli::Ui,
    harness::Project,
    probe::{Bench, Suspects},
    record::Digest,
    report::page::{self, CaseText, Destination, Format, Options, Page},
    services::Services,
};

/// Report on a run, in Markdown or as one HTML file
///
/// It calls no model.
#[derive(clap::Args)]
pub struct Args {
    /// A candidate, such as dom1, or a git revision [default: the latest run, and its winner]
    #[arg(value_name = "VERSION")]
    label: Option<String>,
    /// Write one self-contained page, instead of printing Markdown
    #[arg(long)]
    html: bool,
    /// Write the suspect labels, for someone to check
    #[arg(long, conflicts_with_all = ["html", "label", "executor", "text"])]
    csv: bool,
    /// The file to write; .html and .csv choose the format [default: under the git directory]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Set these executors side by side; `default` is `[executor]` [default: all, if there are several]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    executor: Vec<String>,
    /// Whose inputs and replies to show [default: train; none if the data is private and the report is printed or
    /// tracked]
    #[arg(long, value_name = "CASES")]
    text: Option<CaseText>,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let services = Services::looking(ui.project()?, ui.progress.clone())?;
    let project = &services.project;
    let extension = args.output.as_deref().and_then(Path::extension).filter(|_| !args.html && !args.csv);
    let is_named = |name: &str| extension.is_some_and(|extension| extension.eq_ignore_ascii_case(name));
    let (html, csv) = (args.html || is_named("html") || is_named("htm"), args.csv || is_named("csv"));
    let named = args.output.as_deref().map(Destination::new).transpose()?;
    // What is printed may end in a log or a commit, and a tracked file surely will.
    let may_quote = named.as_ref().map_or(html || csv, |file| !file.is_tracked()) || project.shares_text();
    let shown = args.text.unwrap_or(if may_quote { CaseText::Train } else { CaseText::None });

    let (content, missing, facts) = if csv {
        if shown == CaseText::None {
            return Err(Error::input("suspect labels are case text, which may not go into this file")
                .hint("name a file that git does not track, and leave out --text"));
        }
        (page::csv(&suspects(&services).await?), Vec::new(), json!({}))
    } else {
        let format = if html { Format::Html } else { Format::Markdown };
        let stays_here = named.as_ref().map_or(html || stdout().is_terminal(), |file| !file.is_tracked());
        let is_private = args.text.map_or(stays_here, |text| text != CaseText::None);
        let options = Options {
            label: args.label.as_deref(),
            executors: &args.executor,
            format,
            text: shown,
            is_private,
        };
        let page = Page::gather(&services, &options).await?;
        (if html { page.html() } else { page.markdown() }, page.missing, json!(page.facts))
    };

    let show = |key: &str, text: &str| {
        let mut value = facts.clone();
        (value[key], value["missing"]) = (json!(text), json!(missing));
        ui.show(&value, || text.into());
    };
    let destination = match named {
        Some(named) => named,
        None if html => default_place(project, "report.html")?,
        // Someone may be working through an earlier list.
        None if csv => default_place(project, &format!("suspects-{}.csv", Digest::of([&content]).short()))?,
        None => {
            show("markdown", &content);
            return Ok(());
        }
    };
    let is_hidden = destination.write(&content, shown != CaseText::None)?;
    missing.iter().for_each(|line| ui.progress.note(line));
    if is_hidden {
        ui.progress.note("The file may hold case text, so git now ignores it, by .git/info/exclude. `git add -f` overrides that.");
    }
    show("path", &destination.path.to_string_lossy());
    Ok(())
}

pub async fn suspects(services: &Rc<Services>) -> Result<Suspects> {
    let found = page::suspects(&Bench::new(services)?).await?;
    let (labels, versions) =
        (text::count(found.suspects.len(), "suspect label"), text::count(found.versions, "version"));
    services.progress.note(&format!("{labels}, from the cached replies of {versions}"));
    Ok(found)
}

/// Each harness of a repo has its own.
fn default_place(project: &Project, name: &str) -> Result<Destination> {
    let folder = project.repo.state_dir().join("reports").join(&project.config.harness.prefix);
    fs::create_dir_all(&folder).at(&folder)?;
    Destination::new(&folder.join(name))
}
