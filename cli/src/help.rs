//! `scout --help`, `scout help` and `scout completion`, all read from [`crate::command`].

use std::{ffi::OsString, fmt::Write, process::ExitCode};

use clap::{
    Args, Command,
    error::{ContextKind, ContextValue},
};
use clap_complete::Shell;
use scout_broker::refusal::suggestion;
use scout_node::{Home, Refusal};
use serde_json::{Value, json};

use crate::{Done, extensions, output};

/// The verbs of the first screen. A name that is no verb yet is passed over.
const EVERYDAY: [(&str, &[&str]); 4] = [
    ("Work", &["ask", "wait", "status", "approve", "cancel", "diff", "apply"]),
    ("Talk", &["send", "inbox"]),
    ("Look", &["who", "tui"]),
    ("Set up", &["setup", "mesh", "mcp", "doctor"]),
];
const USAGE: &str = "Usage: scout COMMAND [--json], or scout @AGENT TEXT to ask";

#[derive(Args)]
pub(crate) struct Help {
    /// A command, such as `ask` or `mesh join`
    #[arg(value_name = "COMMAND")]
    words: Vec<String>,
    /// List every command
    #[arg(long)]
    detail: bool,
    /// Print the reference that is kept as docs/cli.md
    #[arg(long, hide = true)]
    markdown: bool,
}

impl Help {
    pub(crate) fn run(self, json: bool) -> Done {
        if let [verb] = &self.words[..]
            && let Some(page) = extensions::docs(verb).filter(|_| !json)
        {
            output::text(&page);
            return Ok(ExitCode::SUCCESS);
        }
        let mut root = if self.markdown { crate::command() } else { crate::extended() };
        root.build();
        let command = self.words.iter().try_fold(&root, |command, word| {
            command.find_subcommand(word).ok_or_else(|| {
                let hint = suggestion(word, verbs(command).map(Command::get_name));
                Refusal::new("usage", format!("`{}` has no command {word}{hint}", name(command)))
                    .next("`scout help --detail` lists them all")
            })
        })?;
        if json {
            output::json(&below(command).into_iter().map(describe).collect::<Vec<_>>());
        } else if self.markdown {
            output::text(&reference(&root));
        } else if !self.words.is_empty() {
            output::text(&command.clone().render_long_help().to_string());
        } else {
            output::text(&if self.detail { every_command(&root) } else { first_screen(&root) });
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Args)]
#[command(after_help = "To load it in every shell:
  bash  echo 'source <(scout completion bash)' >> ~/.bashrc
  zsh   echo 'source <(scout completion zsh)' >> ~/.zshrc
  fish  scout completion fish > ~/.config/fish/completions/scout.fish")]
pub(crate) struct Completion {
    /// The shell that will load the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completion {
    pub(crate) async fn run(self, home: &Home) -> Done {
        // The generators would offer hidden verbs too.
        let all = crate::command().subcommands(extensions::completions(home).await);
        let mut shown = Command::new("scout")
            .version(scout_node::VERSION)
            .disable_help_subcommand(true)
            .args(all.get_arguments())
            .subcommands(verbs(&all));
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut shown, "scout", &mut script);
        output::text(&String::from_utf8_lossy(&script));
        Ok(ExitCode::SUCCESS)
    }
}

/// Points from a natural guess to its command, which no likeness of spelling would find.
pub(crate) fn with_tip(mut error: clap::Error, verb: Option<&OsString>) -> clap::Error {
    let tip = match verb.and_then(|verb| verb.to_str()) {
        Some("search") => "to find sessions, run `scout search query WORDS`",
        Some("usage" | "cost") => "to see tokens and cost, run `scout providers usage`",
        Some("invite" | "join") => {
            "to pair machines, run `scout mesh invite` and `scout mesh join`"
        }
        Some("start" | "stop" | "logs") => "for the node, run `scout node start`, `stop` or `logs`",
        Some("peers" | "nodes") => "to see your machines, run `scout mesh status`",
        Some("list" | "ls") => "`scout who` lists agents, and `scout status --all` asks",
        Some("version") => "run `scout --version`",
        _ => return error,
    };
    // `search indx` is still best served by its likeness.
    if verb.is_some_and(|verb| verb != "search") {
        error.remove(ContextKind::SuggestedSubcommand);
    }
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}

pub(crate) fn first_screen(root: &Command) -> String {
    let mut text = format!("{}\n\n{USAGE}\n\n", about(root));
    for (group, names) in EVERYDAY {
        let found = names.iter().filter_map(|name| root.find_subcommand(name));
        for (at, verb) in found.enumerate() {
            let group = if at == 0 { group } else { "" };
            let _ = writeln!(text, "{group:<8}{:<9}{}", verb.get_name(), about(verb));
        }
    }
    for (at, verb) in extensions::commands().iter().enumerate() {
        let group = if at == 0 { "Yours" } else { "" };
        let _ = writeln!(text, "{group:<8}{:<8} {}", verb.get_name(), about(verb));
    }
    text + "\nStart with `scout setup --source-root ~/dev`.\n\
            `scout help COMMAND` explains one command, and `scout help --detail` lists all."
}

fn every_command(root: &Command) -> String {
    let rows = below(root)
        .into_iter()
        .map(|command| [name(command).trim_start_matches("scout ").to_owned(), about(command)]);
    let table = output::table(["COMMAND", "WHAT IT DOES"], rows);
    format!("{}\n\n{USAGE}\n\n{table}\n\n`scout help COMMAND` explains one command.", about(root))
}

fn reference(root: &Command) -> String {
    let mut text =
        "# Commands\n\nThis page is the output of `scout help --markdown`. Every command \
                    takes `--json` and `--help`.\n"
            .to_owned();
    for command in below(root) {
        let help = command.clone().render_help().to_string();
        let common =
            |line: &str| ["--json ", "-h, --help "].iter().any(|o| line.trim().starts_with(o));
        let lines = help.lines().filter(|line| !common(line)).map(str::trim_end);
        let help = lines.collect::<Vec<_>>().join("\n") + "\n\n";
        let help = help.replace("Options:\n\n", "");
        let _ = writeln!(text, "\n## {}\n\n```text\n{}\n```", name(command), help.trim_end());
    }
    text
}

fn describe(command: &Command) -> Value {
    let shown = command.get_arguments().filter(|argument| !argument.is_hide_set());
    let options: Vec<_> = shown.filter_map(|o| Some(format!("--{}", o.get_long()?))).collect();
    json!({"command": name(command), "summary": about(command), "options": options})
}

/// Every command under this one, each before its own.
fn below(command: &Command) -> Vec<&Command> {
    verbs(command).flat_map(|verb| [verb].into_iter().chain(below(verb))).collect()
}

fn verbs(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|verb| !verb.is_hide_set())
}

fn name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

fn about(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}
