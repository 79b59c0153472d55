//! `scout tail`, and the stream of `--follow`.

use std::process::ExitCode;

use clap::Args;
use scout_node::{
    Refusal,
    api::{FlightRequest, OutputItem, OutputRequest},
};

use crate::{Context, Done, output, transcripts::Observe};

/// A quiet run is asked again this often.
const WAIT_MS: u64 = 60_000;
/// A tool's input and result are cut to this in the terminal. `--json` has what the spool kept.
const TOOL_CHARS: usize = 400;
/// A longer answer is printed again after the stream.
const REMEMBERED_BYTES: usize = 1 << 20;

#[derive(Args)]
pub(crate) struct Tail {
    /// A ref, or a flight or invocation id. Without one, every session of Claude Code, Codex, OpenCode and pi
    handle: Option<String>,
    #[command(flatten)]
    observe: Observe,
}

impl Tail {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let Some(handle) = self.handle else { return self.observe.run(context) };
        let mut client = context.client().await?;
        let request = FlightRequest { handle, ..FlightRequest::default() };
        let handle = client.call(&request).await?.id.to_string();
        let mut stream = Stream::default();
        stream.print(context, &handle).await?;
        stream.end_line();
        let flight = client.call_through_restarts(&FlightRequest { handle, ..request }).await?;
        let away =
            if flight.reachable { "" } else { "; its live output stays there, out of reach" };
        output::note(&format!("{}: {}{away}", flight.binding_ref, flight.summary));
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Default)]
pub(super) struct Stream {
    /// The agent's text since its last tool call.
    said: String,
}

impl Stream {
    /// Prints the flight's output from its start until it ends, resuming after any break.
    pub(super) async fn print(&mut self, context: &Context, handle: &str) -> Result<(), Refusal> {
        let mut client = context.client().await?;
        let mut request = OutputRequest { handle: handle.to_owned(), cursor: 0, wait_ms: WAIT_MS };
        loop {
            let page = match client.call_through_restarts(&request).await {
                Err(refusal) if super::outwaited(&refusal).await => continue,
                page => page?,
            };
            for item in &page.items {
                if context.json { output::json_line(item) } else { self.show(item) }
            }
            if page.ended {
                return Ok(());
            }
            request.cursor = page.cursor;
        }
    }

    /// Ends the stream's line, and says whether its last words were `answer`.
    pub(super) fn finish_showing(&self, answer: &str) -> bool {
        self.end_line();
        self.said.trim().ends_with(answer.trim())
    }

    fn show(&mut self, item: &OutputItem) {
        if let OutputItem::Assistant { text } = item {
            if self.said.len() > REMEMBERED_BYTES {
                self.said.clear();
            }
            self.said.push_str(text);
            return output::fragment(text);
        }
        self.end_line();
        self.said.clear();
        output::text(&aside(item));
    }

    fn end_line(&self) {
        if !self.said.is_empty() && !self.said.ends_with('\n') {
            output::fragment("\n");
        }
    }
}

/// An item as one short line.
pub(crate) fn aside(item: &OutputItem) -> String {
    let line = match item {
        OutputItem::Assistant { text } => text.clone(),
        OutputItem::Tool { name, input } => format!("> {name}: {input}"),
        OutputItem::ToolResult { text } => format!("< {}", text.trim()),
        OutputItem::System { text } => format!("! {text}"),
    };
    output::one_line(&brief(&line, TOOL_CHARS))
}

pub(crate) fn brief(text: &str, chars: usize) -> String {
    text.char_indices()
        .nth(chars)
        .map_or_else(|| text.into(), |(at, _)| format!("{}…", &text[..at]))
}
