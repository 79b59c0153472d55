//! `scout tui`: the mesh, its work and live output on one screen.
//!
//! Keys and the node's replies arrive as [`Event`]s, which change the [`App`], which is then drawn.

mod app;
mod dialog;
mod draw;
mod editor;
mod feed;
mod keys;
mod pager;
mod reading;
mod screen;
mod text;

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use scout_node::Refusal;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    time::sleep,
};

use self::{
    app::{App, Leave},
    feed::{Event, Feed},
    screen::Screen,
};
use crate::{Context, Done, terminal};

/// A feed that is this far ahead of the screen waits.
const BACKLOG: usize = 32;

pub(crate) async fn run(context: &Context) -> Done {
    let dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    if context.json || dumb || !io::stdout().is_terminal() || !terminal::is_attended() {
        return Err(Refusal::new(
            "no_terminal",
            "`scout tui` needs a terminal, and prints no JSON",
        )
        .next("run `scout status --all`, or `ssh -t HOST scout tui` from another machine"));
    }
    // A node that cannot start says why on the ordinary screen.
    context.client().await?;
    let (sender, events) = mpsc::channel(BACKLOG);
    let feed = Feed::new(context.home.clone(), sender.clone());
    show(App::new(feed), sender, events).await.map_err(|error| {
        Refusal::new("no_terminal", format!("cannot use the terminal: {error}"))
            .next("run `scout status --all`")
    })
}

async fn show(
    mut app: App,
    sender: mpsc::Sender<Event>,
    mut events: mpsc::Receiver<Event>,
) -> io::Result<ExitCode> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut quit = signal(SignalKind::quit())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let killed_by = |kind: SignalKind| Ok(ExitCode::from(128 + kind.as_raw_value() as u8));
    let mut screen = Screen::open(sender)?;
    loop {
        screen.draw(|frame| draw::all(frame, &mut app))?;
        tokio::select! {
            Some(event) = events.recv() => match app.hear(event)? {
                Some(Leave::Quit) => return Ok(ExitCode::SUCCESS),
                Some(Leave::Suspend) => screen.suspend()?,
                None => {}
            },
            () = sleep(app.until_ages_change()) => {}
            _ = hangup.recv() => return killed_by(SignalKind::hangup()),
            _ = interrupt.recv() => return killed_by(SignalKind::interrupt()),
            _ = quit.recv() => return killed_by(SignalKind::quit()),
            _ = terminate.recv() => return killed_by(SignalKind::terminate()),
        }
    }
}
