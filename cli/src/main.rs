//! `scout`: every command is a thin client of the node's API.

mod agents;
mod alias;
mod chat;
mod demo;
mod extensions;
mod flights;
mod gateway;
mod help;
mod latest;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod logarithm;
mod mcp;
mod mesh;
mod messages;
mod moment;
mod node;
mod output;
mod search;
mod sessions;
mod setup;
mod terminal;
mod text_file;
mod transcripts;
mod tui;
mod upkeep;
mod usage;

use std::{env, ffi::OsString, path::PathBuf, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};
use scout_node::{Client, Home, Refusal};

/// Hand work to any coding agent on any of your machines
#[derive(Parser)]
#[command(name = "scout", bin_name = "scout", version, disable_help_subcommand = true)]
struct Cli<Verbs: Subcommand = Command> {
    #[command(subcommand)]
    command: Verbs,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

// Deferred, so that a run builds the flags of its own verb and not of fifty. A doc comment on a
// struct of flags would replace the line that describes its verb here.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Save settings, find projects and start the node
    Setup(setup::Setup),
    #[command(flatten)]
    Frequent(Frequent),
    /// Stream the text and tool calls of an ask, or of every session
    Tail(flights::Tail),
    /// Search past sessions, on this machine or on all
    Search(search::Search),
    /// Show what an ask's worker changed
    Diff(flights::Diff),
    /// Merge what an ask's worker changed into your files
    Apply(flights::Apply),
    /// Stop an ask, its processes and the asks that it made
    Cancel(flights::Cancel),
    /// Allow what an agent asked to do
    Approve(flights::Request),
    /// Refuse what an agent asked to do
    Deny(flights::Request),
    /// Answer an agent's question
    Answer(flights::Answer),
    /// Get, wait for or cancel one ask
    #[command(subcommand)]
    Flight(flights::Flight),
    /// Follow the asks that share a label
    #[command(subcommand)]
    Label(flights::Label),
    /// Post a message to the channel shared
    Broadcast(messages::Broadcast),
    /// Read a channel
    Channel(messages::Channel),
    /// Invite guests to a channel, or join a room with no node
    #[command(subcommand)]
    Chat(chat::Chat),
    /// Show the latest messages and asks
    Latest(latest::Latest),
    /// Give an agent or a session a name of your own
    #[command(subcommand)]
    Alias(alias::Alias),
    /// See and steer the work of every node on one screen
    Tui,
    /// Show who you are to Scout in this folder
    Whoami(agents::Whoami),
    /// Show which harnesses are installed and logged in
    Runtimes(agents::Runtimes),
    /// See what the harnesses have used
    #[command(subcommand)]
    Providers(usage::Providers),
    /// Start a named session ahead of its first ask
    Up(sessions::Up),
    /// Stop sessions' work and processes
    Down(sessions::Down),
    /// List the sessions that hold a process here
    Ps,
    /// Give each idle session a new process
    Restart,
    /// Pair your machines and see how they are connected
    Mesh(mesh::Mesh),
    /// Pair a phone by a QR code
    Pair(gateway::Pair),
    /// Open the page on this machine, or serve it behind your proxy
    #[command(subcommand)]
    Server(gateway::Server),
    /// Start, stop and inspect this machine's node
    #[command(subcommand)]
    Node(node::Command),
    /// Check the node, harnesses and links, and say what to do
    Doctor(upkeep::Doctor),
    /// Show and change settings
    Config(upkeep::Config),
    /// Write a config file that shows the defaults, and start nothing
    Init(upkeep::Init),
    /// Save the store, key, trust and config in one file, while the node runs
    Backup(upkeep::Backup),
    /// Put a backup in place of this node's store, key, trust and config
    Restore(upkeep::Restore),
    /// Delete old asks and messages, and give their space back
    Prune(upkeep::Prune),
    /// Print a shell's completion script
    Completion(help::Completion),
    /// Explain a command, or list them
    Help(help::Help),
    /// List, install, update and remove verbs of your own
    Extensions(extensions::Extensions),
    /// Pair two throwaway nodes on this machine and send an ask between them
    Demo(demo::Demo),
    #[command(skip)]
    Extension { verb: String, arguments: Vec<OsString> },
    #[command(hide = true)]
    ReadTranscripts,
}

// The verbs that programs run over and over. Listing the others would be a fifth of their time.
#[derive(Subcommand)]
#[command(defer = true)]
enum Frequent {
    /// Hand work to an agent
    Ask(Box<flights::Ask>),
    /// Wait for an ask's answer
    Wait(flights::Wait),
    /// Show one ask, or list them
    Status(flights::Status),
    /// Send a message, which starts no work
    #[command(visible_alias = "tell")]
    Send(messages::Send),
    /// Read your direct messages
    Inbox(messages::Inbox),
    /// Print messages as they arrive
    Watch(messages::Watch),
    /// List the agents on every node
    Who(agents::Who),
    /// Serve Scout's tools to a coding agent, or install them in one
    Mcp(mcp::Mcp),
    #[command(hide = true)]
    Supervise { dir: PathBuf },
}

/// What every command needs.
struct Context {
    home: Home,
    json: bool,
}

type Done = Result<ExitCode, Refusal>;

impl Context {
    async fn client(&self) -> Result<Client, Refusal> {
        Client::connect(&self.home).await
    }

    /// Prints `value` under `--json`, and otherwise the text made from it.
    fn print<T: serde::Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Done {
        if self.json {
            output::json(value);
        } else {
            output::report(&text(value));
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn main() -> ExitCode {
    let Cli { command, json } = parse();
    if let Command::Frequent(Frequent::Supervise { dir }) = &command {
        return scout_broker::worker::supervise(dir);
    }
    let done = Home::from_env().and_then(|home| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Refusal::new("internal", error.to_string()))?;
        let done = runtime.block_on(run(command, &Context { home, json }));
        runtime.shutdown_background();
        done
    });
    done.unwrap_or_else(|refusal| output::refusal(&refusal))
}

impl Frequent {
    async fn run(self, context: &Context) -> Done {
        match self {
            Self::Ask(ask) => ask.run(context).await,
            Self::Wait(wait) => wait.run(context).await,
            Self::Status(status) => status.run(context).await,
            Self::Send(send) => send.run(context).await,
            Self::Inbox(inbox) => inbox.run(context).await,
            Self::Watch(watch) => watch.run(context).await,
            Self::Who(who) => who.run(context).await,
            Self::Mcp(mcp) => mcp.run(context).await,
            Self::Supervise { .. } => unreachable!("a supervisor makes its own runtime"),
        }
    }
}

async fn run(command: Command, context: &Context) -> Done {
    match command {
        Command::Frequent(verb) => verb.run(context).await,
        Command::Setup(setup) => setup.run(context).await,
        Command::Tail(tail) => tail.run(context).await,
        Command::Diff(diff) => diff.run(context).await,
        Command::Apply(apply) => apply.run(context).await,
        Command::Search(search) => search.run(context).await,
        Command::ReadTranscripts => Ok(scout_broker::search::help()),
        Command::Cancel(cancel) => cancel.run(context).await,
        Command::Approve(request) => request.approve(context).await,
        Command::Deny(request) => request.deny(context).await,
        Command::Answer(answer) => answer.run(context).await,
        Command::Flight(flight) => flight.run(context).await,
        Command::Label(label) => label.run(context).await,
        Command::Broadcast(broadcast) => broadcast.run(context).await,
        Command::Channel(channel) => channel.run(context).await,
        Command::Chat(chat) => chat.run(context).await,
        Command::Latest(latest) => latest.run(context).await,
        Command::Alias(alias) => alias.run(context).await,
        Command::Tui => tui::run(context).await,
        Command::Whoami(whoami) => whoami.run(context),
        Command::Runtimes(runtimes) => runtimes.run(context).await,
        Command::Providers(providers) => providers.run(context).await,
        Command::Up(up) => up.run(context).await,
        Command::Down(down) => down.run(context).await,
        Command::Ps => sessions::ps(context).await,
        Command::Restart => sessions::restart(context).await,
        Command::Mesh(mesh) => mesh.run(context).await,
        Command::Pair(pair) => pair.run(context).await,
        Command::Server(server) => server.run(context).await,
        Command::Node(command) => command.run(context).await,
        Command::Doctor(doctor) => doctor.run(context).await,
        Command::Config(config) => config.run(context).await,
        Command::Init(init) => init.run(context),
        Command::Backup(backup) => backup.run(context),
        Command::Restore(restore) => restore.run(context).await,
        Command::Prune(prune) => prune.run(context).await,
        Command::Completion(completion) => completion.run(&context.home).await,
        Command::Help(help) => help.run(context.json),
        Command::Extensions(extensions) => extensions.run(context),
        Command::Extension { verb, arguments } => {
            extensions::launch(&verb, &arguments, context).await
        }
        Command::Demo(demo) => demo.run(context).await,
    }
}

/// Every verb and flag. Parsing, help, completion and the reference all read this.
fn command() -> clap::Command {
    <Cli>::command()
}

/// The same with the installed extensions.
fn extended() -> clap::Command {
    command().subcommands(extensions::commands())
}

fn parse() -> Cli {
    let arguments = arguments();
    if verb(&arguments).is_none_or(|verb| verb == "-h" || verb == "--help") {
        output::text(&help::first_screen(&command()));
        std::process::exit(0);
    }
    if verb(&arguments).and_then(|verb| verb.to_str()).is_some_and(Frequent::has_subcommand) {
        let Cli { command, json } = Cli::parse_from(arguments);
        return Cli { command: Command::Frequent(command), json };
    }
    let mut matches = match command().try_get_matches_from(&arguments) {
        Ok(matches) => matches,
        // Only a verb that is not built in costs a look at the disk.
        Err(error) if error.kind() == ErrorKind::InvalidSubcommand => {
            match as_extension(&arguments) {
                Some(cli) => return cli,
                None => {
                    let error = extended().try_get_matches_from(&arguments).err().unwrap_or(error);
                    help::with_tip(error, verb(&arguments)).exit()
                }
            }
        }
        Err(error) => error.exit(),
    };
    Cli::from_arg_matches_mut(&mut matches).unwrap_or_else(|error| error.exit())
}

fn as_extension(all: &[OsString]) -> Option<Cli> {
    let verb = verb(all)?.to_str().filter(|verb| extensions::claims(verb))?.to_owned();
    let json = all[1] == "--json";
    let arguments = all[1..].iter().skip_while(|word| *word == "--json").skip(1).cloned().collect();
    Some(Cli { command: Command::Extension { verb, arguments }, json })
}

fn verb(arguments: &[OsString]) -> Option<&OsString> {
    arguments.iter().skip(1).find(|argument| *argument != "--json")
}

/// `scout @vox TEXT` is short for `scout ask @vox TEXT`.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = env::args_os().collect();
    if verb(&arguments).is_some_and(|verb| verb.as_encoded_bytes().starts_with(b"@")) {
        arguments.insert(1, "ask".into());
    }
    // A text that starts as a list does is no flag.
    let is_list = arguments.last().is_some_and(|last| last.as_encoded_bytes().starts_with(b"- "));
    let takes_text =
        |verb: &OsString| ["ask", "send", "tell", "broadcast"].iter().any(|it| verb == it);
    if is_list && verb(&arguments).is_some_and(takes_text) && !arguments.contains(&"--".into()) {
        arguments.insert(arguments.len() - 1, "--".into());
    }
    arguments
}
