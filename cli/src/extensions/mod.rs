//! Verbs that the user installs: `scout extensions`, and their place in help and completion.
//!
//! Nothing here runs for a built-in verb, apart from `help` and `completion`.

mod artifact;
mod launch;
mod manifest;
mod shelf;

use std::path::PathBuf;

use clap::{Arg, Args, Command, Subcommand};
use scout_node::{Home, Refusal};
use serde_json::{Value, json};

pub(crate) use self::launch::launch;
use self::shelf::{Installed, Shelf};
use crate::{Context, Done, output};

#[derive(Args)]
pub(crate) struct Extensions {
    #[command(subcommand)]
    change: Option<Change>,
}

#[derive(Subcommand)]
enum Change {
    /// Copy a folder with an extension.json in, as a new verb
    Install(Source),
    /// Replace an extension with a folder's contents
    Update(Source),
    /// Delete an extension
    Remove {
        /// The extension's verb
        verb: String,
    },
}

#[derive(Args)]
struct Source {
    /// What follows `scout` to run it
    verb: String,
    /// The folder that holds its extension.json
    dir: PathBuf,
}

impl Extensions {
    pub(crate) fn run(self, context: &Context) -> Done {
        let shelf = Shelf::of(&context.home);
        let Some(change) = self.change else { return list(&shelf, context) };
        context.home.refuse_worker()?;
        let (Change::Install(Source { verb, .. })
        | Change::Update(Source { verb, .. })
        | Change::Remove { verb }) = &change;
        let verb = &verb.trim().to_lowercase();
        if !shelf::is_verb(verb) {
            return Err(Refusal::new("usage", format!("{verb:.64} cannot be a verb"))
                .next("use a letter, then up to 39 letters, digits and dashes"));
        }
        context.home.create()?;
        let _lock = shelf.lock()?;
        let previous = shelf.artifact(verb);
        let (done, source) = match (&change, &previous) {
            (Change::Install(_) | Change::Update(_), _) if is_built_in(verb) => {
                return Err(Refusal::new("reserved", format!("`scout {verb}` is built in"))
                    .next("install it under another verb"));
            }
            (Change::Install(_), Some(_)) => {
                return Err(Refusal::new("exists", format!("{verb} is installed already"))
                    .next(format!("run `scout extensions update {verb} DIR`")));
            }
            (Change::Update(_) | Change::Remove { .. }, None) => {
                return Err(Refusal::new("not_installed", format!("{verb} is not installed"))
                    .next(
                        "`scout extensions` lists them, and `scout extensions install` adds one",
                    ));
            }
            (Change::Install(source), None) => ("Installed", source),
            (Change::Update(source), Some(_)) => ("Updated", source),
            (Change::Remove { .. }, Some(_)) => {
                shelf.remove(verb)?;
                let report = json!({"verb": verb, "removed": true});
                return context.print(&report, |_| format!("Removed {verb}"));
            }
        };
        let Installed { dir, manifest } = shelf.publish(verb, &source.dir)?;
        let version = manifest.version.unwrap_or_default();
        let report = json!({"verb": verb, "version": version, "artifact": dir, "previousArtifact": previous});
        context.print(&report, |_| format!("{done} {verb} {version}; run it with `scout {verb}`"))
    }
}

fn list(shelf: &Shelf, context: &Context) -> Done {
    let describe = |verb: String| match shelf.find(&verb)? {
        Ok(Installed { dir, manifest }) => Some(json!({
            "verb": verb,
            "state": if is_built_in(&verb) { "shadowed" } else { "ready" },
            "version": manifest.version,
            "summary": manifest.summary,
            "artifact": dir,
        })),
        Err(why) if why.code == "tombstoned" => None,
        Err(why) => Some(json!({"verb": verb, "state": why.code, "summary": why.message})),
    };
    let listed: Vec<Value> = shelf.verbs().into_iter().filter_map(describe).collect();
    context.print(&listed, |listed| {
        if listed.is_empty() {
            return "No extension is installed. Add one with `scout extensions install VERB DIR`."
                .into();
        }
        let rows = listed.iter().map(|it| {
            ["verb", "version", "state", "summary"]
                .map(|field| it[field].as_str().unwrap_or("-").into())
        });
        output::table(["VERB", "VERSION", "STATE", "SUMMARY"], rows)
    })
}

/// Whether `verb` is one that an extension has, or had.
pub(crate) fn claims(verb: &str) -> bool {
    Home::from_env().is_ok_and(|home| Shelf::of(&home).find(verb).is_some()) && !is_built_in(verb)
}

/// The extensions that can run, for help. None is started.
pub(crate) fn commands() -> Vec<Command> {
    usable().into_iter().map(|(verb, installed)| command(verb, &installed)).collect()
}

/// The same, with the words that each offers to a shell.
pub(crate) async fn completions(home: &Home) -> Vec<Command> {
    let completed = usable().into_iter().map(async |(verb, installed)| {
        let words = launch::words(home, &verb, &installed).await;
        let words: Vec<&'static str> = words.into_iter().map(|word| &*word.leak()).collect();
        let offered =
            (!words.is_empty()).then(|| Arg::new("word").num_args(0..).value_parser(words));
        command(verb, &installed).args(offered)
    });
    futures_util::future::join_all(completed).await
}

/// The page that an extension brings.
pub(crate) fn docs(verb: &str) -> Option<String> {
    let (_, Installed { dir, manifest }) = usable().into_iter().find(|(name, _)| name == verb)?;
    manifest.read_docs(&dir).ok()?
}

fn command(verb: String, installed: &Installed) -> Command {
    let summary = installed.manifest.summary.as_deref().unwrap_or("An extension");
    Command::new(&*verb.leak()).about(output::one_line(summary))
}

fn usable() -> Vec<(String, Installed)> {
    let Ok(shelf) = Home::from_env().map(|home| Shelf::of(&home)) else { return Vec::new() };
    let verbs = shelf.verbs().into_iter().filter(|verb| !is_built_in(verb));
    verbs.filter_map(|verb| Some((verb.clone(), shelf.find(&verb)?.ok()?))).collect()
}

fn is_built_in(verb: &str) -> bool {
    crate::command().find_subcommand(verb).is_some()
}
