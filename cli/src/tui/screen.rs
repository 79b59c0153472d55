//! Takes the terminal over, and gives it back however the program ends.

use std::{
    env,
    io::{self, stdout},
    mem::ManuallyDrop,
    panic, thread,
};

use ratatui::{
    DefaultTerminal, Frame, Terminal,
    backend::CrosstermBackend,
    crossterm::{
        cursor::Show,
        event::{self, DisableBracketedPaste, EnableBracketedPaste},
        execute,
        terminal::{EnterAlternateScreen, enable_raw_mode},
    },
    style::Color,
};
use rustix::process::{Signal, kill_current_process_group};
use tokio::sync::mpsc::Sender;

use super::feed::Event;

pub(super) struct Screen {
    /// Its own drop would panic on a terminal that has hung up.
    terminal: ManuallyDrop<DefaultTerminal>,
    colour: bool,
}

impl Screen {
    /// Keys, pastes and resizes go to `events`.
    pub(super) fn open(events: Sender<Event>) -> io::Result<Self> {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            leave();
            report(panic);
        }));
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(stdout()))?),
            colour: env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        };
        enter()?;
        thread::spawn(move || while events.blocking_send(Event::Input(event::read())).is_ok() {});
        Ok(screen)
    }

    pub(super) fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        let frame = self.terminal.draw(|frame| {
            draw(frame);
            // Left to crossterm, each colour would become a reset that takes bold and reverse too.
            if !self.colour {
                frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
            }
        });
        frame.map(drop)
    }

    /// What Ctrl-Z does outside raw mode. It returns after `fg`.
    pub(super) fn suspend(&mut self) -> io::Result<()> {
        leave();
        kill_current_process_group(Signal::TSTP)?;
        enter()?;
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if !thread::panicking() {
            leave();
        }
    }
}

fn enter() -> io::Result<()> {
    enable_raw_mode()?;
    execute!(stdout(), EnterAlternateScreen, EnableBracketedPaste)
}

fn leave() {
    let _ = execute!(stdout(), DisableBracketedPaste, Show);
    let _ = ratatui::try_restore();
}
