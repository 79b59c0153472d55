//! `scout config` and `scout init`.

use clap::{Args, Subcommand};
use scout_node::{config::Name, control};
use serde_json::{Value, json};

use crate::{Context, Done, node};

#[derive(Args)]
pub(crate) struct Config {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Print every setting, with the defaults and without secrets
    #[command(visible_alias = "list")]
    Show,
    /// Print one setting
    Get {
        /// A name such as workers.max
        key: String,
    },
    /// Change one setting, and keep the file's comments
    #[command(after_help = "Examples:
  scout config set workers.max 4
  scout config set node.source_roots ~/dev ~/work
  scout config set harness.claude.env.ANTHROPIC_BASE_URL http://127.0.0.1:8080
  scout config set harness.upper '{kind = \"command\", command = [\"tr\", \"a-z\", \"A-Z\"]}'")]
    Set {
        /// A name such as workers.max
        key: String,
        /// The value, or each item of a list; put -- before any that starts with a dash
        #[arg(required = true, allow_negative_numbers = true)]
        value: Vec<String>,
    },
    /// Remove a setting or a table, so that the default holds
    Unset {
        /// A name such as workers.max or harness.upper
        key: String,
    },
}

impl Config {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let home = &context.home;
        match self.command.unwrap_or(Command::Show) {
            Command::Show => show(context),
            Command::Get { key } => {
                context.print(&home.setting(&Name::parse(&key)?)?, |value| match value {
                    Value::Null => String::new(),
                    Value::String(text) => text.clone(),
                    Value::Object(table) => {
                        table.iter().map(|(key, value)| format!("{key} = {value}\n")).collect()
                    }
                    value => value.to_string(),
                })
            }
            Command::Set { key, value } => {
                home.refuse_worker()?;
                let name = Name::parse(&key)?;
                let before = home.setting(&name).ok();
                home.set(&name, &value)?;
                let is_new = before != home.setting(&name).ok();
                changed(context, &name, is_new, format!("Set {name}")).await
            }
            Command::Unset { key } => {
                home.refuse_worker()?;
                let name = Name::parse(&key)?;
                let was_set = home.unset(&name)?;
                let said =
                    if was_set { format!("Removed {name}") } else { format!("{name} was not set") };
                changed(context, &name, was_set, said).await
            }
        }
    }
}

fn show(context: &Context) -> Done {
    let mut settings = context.home.settings()?;
    for setting in settings.values_mut().filter(|setting| setting.is_secret) {
        setting.value = "(hidden)".into();
    }
    let file = context.home.config_file();
    context.print(&json!({"file": file.to_string_lossy(), "settings": settings}), |_| {
        let lines = settings.iter().map(|(key, setting)| {
            let note = if setting.is_default { "  # default" } else { "" };
            format!("{key} = {}{note}\n", setting.value)
        });
        format!("# {}\n{}", file.display(), lines.collect::<String>())
    })
}

async fn changed(context: &Context, name: &Name, changed: bool, said: String) -> Done {
    // Any call makes the node read the file again, and tell its peers.
    let _ = node::health(&context.home).await;
    let restart = changed && name.needs_restart() && control::pid(&context.home).is_some();
    let report = json!({"key": name.to_string(), "changed": changed, "needsRestart": restart});
    context.print(&report, |_| match restart {
        true => {
            format!("{said}. The running node still has the old value.\nNext: scout node restart")
        }
        false => said,
    })
}

#[derive(Args)]
pub(crate) struct Init {
    /// Replace an existing config, and keep the old one beside it
    #[arg(long, short)]
    force: bool,
}

impl Init {
    pub(crate) fn run(self, context: &Context) -> Done {
        let (home, file) = (&context.home, context.home.config_file());
        home.refuse_worker()?;
        let written = self.force || !file.exists();
        let kept = if written { home.write_default_config()? } else { None };
        let (file, kept) = (file.to_string_lossy(), kept.as_ref().map(|old| old.to_string_lossy()));
        context.print(&json!({"file": file, "written": written, "replaced": kept}), |_| {
            let old =
                kept.as_ref().map(|old| format!("; the old one is {old}")).unwrap_or_default();
            match written {
                true => format!("Wrote {file}{old}\nNext: scout setup --source-root DIR"),
                false => format!("{file} exists; `scout init --force` replaces it"),
            }
        })
    }
}
