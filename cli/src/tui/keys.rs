//! What each key does.

use ratatui::crossterm::event::{Event, KeyCode, KeyModifiers};
use scout_broker::turn::Decision;
use scout_node::api::{AskRequest, DecideRequest};

use super::{
    app::{App, Leave},
    dialog::{Dialog, Picker, Prompt, Request},
    editor::Editor,
    pager::Pager,
    text::{FAINT, PLAIN},
};
use crate::terminal::chosen;

const HELP: &str = "\
↑ ↓  j k      Select work, or scroll it when it is open
enter         Open the selected work on the whole screen; esc goes back
pgup pgdn     Scroll by a page; space too
home end      Go to the start, or follow the end; g and G too
tab           Switch between the answer and the live output

r             Review a request: the selected work's, or the next that waits
a             Ask: choose an agent and a runtime, then write the prompt
f             Follow up in the selected work's session
c             Cancel the selected work, after a confirmation
n             List the nodes

alt-enter     Start a new line in a prompt; ctrl-j too
ctrl-z        Suspend
q  ctrl-c     Quit. The work goes on";

impl App {
    pub(super) fn input(&mut self, event: &Event) -> Option<Leave> {
        let code = match event {
            Event::Key(key) => match (key.code, key.modifiers - KeyModifiers::SHIFT) {
                (KeyCode::Char('z'), KeyModifiers::CONTROL) => return Some(Leave::Suspend),
                (KeyCode::Char('c'), KeyModifiers::CONTROL) => {
                    return self.dialog.take().is_none().then_some(Leave::Quit);
                }
                (code, KeyModifiers::NONE) => code,
                _ => KeyCode::Null,
            },
            // Pasted text is never a command.
            Event::Paste(_) => KeyCode::Null,
            _ => return None,
        };
        self.notice = None;
        match self.dialog.take() {
            Some(_) if code == KeyCode::Esc => {}
            Some(dialog) => self.dialog = self.in_dialog(dialog, code, event),
            None if code == KeyCode::Char('q') => return Some(Leave::Quit),
            None => self.dialog = self.on_work(code),
        }
        None
    }

    /// Returns the dialog that the key opens.
    fn on_work(&mut self, code: KeyCode) -> Option<Dialog> {
        match code {
            KeyCode::Char('?') => {
                let mut pager = Pager::from_the_top();
                pager.paragraph(PLAIN, HELP);
                return Some(Dialog::Help(pager));
            }
            KeyCode::Char('n') => return Some(Dialog::Nodes(0)),
            KeyCode::Char('a') => {
                self.agents = None;
                self.feed.list_agents();
                return Some(Dialog::Agents(Picker::default()));
            }
            KeyCode::Char('f') => {
                let flight = self.selected_flight()?;
                let title =
                    format!("Follow up {} with {}", flight.binding_ref, flight.target_agent_id);
                return Some(Prompt::open(title, format!("session:{}", flight.session_id), None));
            }
            KeyCode::Char('r') => {
                if self.selected_flight()?.approvals.is_empty() {
                    self.select(self.flights.iter().position(|it| !it.approvals.is_empty())?);
                }
                return Request::open(self.selected_flight()?);
            }
            KeyCode::Char('c') => {
                let flight = self.selected_flight().filter(|flight| !flight.state.is_final())?;
                return Some(Dialog::Cancel(flight.clone().into()));
            }
            KeyCode::Enter => self.zoomed = !self.zoomed && self.reading.is_some(),
            KeyCode::Esc => self.zoomed = false,
            KeyCode::Tab => self.reading.as_mut()?.turn_over(),
            _ => match step(code).filter(|_| !self.zoomed) {
                Some(step) => self.select(self.selected()?.saturating_add_signed(step)),
                None => scroll(self.reading.as_mut()?.pager(), code),
            },
        }
        None
    }

    /// Returns the dialog that is open after the key.
    fn in_dialog(&mut self, mut dialog: Dialog, code: KeyCode, event: &Event) -> Option<Dialog> {
        match (&mut dialog, code) {
            (Dialog::Agents(picker), KeyCode::Enter) => {
                let agents = picker.agents(self.agents.as_deref().unwrap_or_default());
                if let Some(&agent) = agents.get(picker.index) {
                    return Some(Dialog::Runtimes(agent.clone().into(), Picker::default()));
                }
            }
            (Dialog::Runtimes(agent, picker), KeyCode::Enter) => {
                if let Some(runtime) = picker.runtimes(agent).into_iter().nth(picker.index) {
                    let (name, node) = (&agent.definition_id, &agent.node.name);
                    let title = format!("Ask {name} on {node} with {runtime}");
                    return Some(Prompt::open(title, agent.address.clone(), Some(runtime)));
                }
            }
            (Dialog::Agents(picker) | Dialog::Runtimes(_, picker), _) => match code {
                KeyCode::Up => picker.index = picker.index.saturating_sub(1),
                KeyCode::Down => picker.index += 1,
                _ => {
                    picker.index = 0;
                    self.type_in(&mut picker.filter, event);
                }
            },
            (Dialog::Prompt(prompt), _) if prompt.sending => {}
            (Dialog::Prompt(prompt), KeyCode::Tab) => prompt.next_mode(),
            (Dialog::Prompt(_), KeyCode::Enter) if self.draft.text().trim().is_empty() => {}
            (Dialog::Prompt(prompt), KeyCode::Enter) => {
                prompt.sending = true;
                self.feed.ask(AskRequest {
                    body: self.draft.text().to_owned(),
                    wishes: prompt.wishes.clone(),
                    request_id: Some(prompt.request_id.clone()),
                    ..AskRequest::default()
                });
            }
            (Dialog::Prompt(_), _) => {
                self.draft.hear(event).unwrap_or_else(|why| self.complain(&why))
            }
            (Dialog::Request(request), _) => {
                if let Some(decision) = self.decision(request, code, event) {
                    let (handle, id) = (request.flight.id.to_string(), request.approval.id.clone());
                    self.feed.decide(DecideRequest { handle, request: Some(id), decision });
                    self.notice = Some((FAINT, "Sending your answer…".into()));
                    return None;
                }
            }
            (Dialog::Cancel(flight), KeyCode::Char('y' | 'Y')) => {
                self.feed.cancel(&flight.id);
                self.notice = Some((FAINT, format!("Cancelling {}…", flight.binding_ref)));
                return None;
            }
            (Dialog::Cancel(_), KeyCode::Char('n' | 'N'))
            | (Dialog::Help(_) | Dialog::Nodes(_), KeyCode::Enter | KeyCode::Char('q')) => {
                return None;
            }
            (Dialog::Cancel(_), _) => {}
            (Dialog::Help(pager), _) => scroll(pager, code),
            (Dialog::Nodes(first), _) => {
                *first = first.saturating_add_signed(step(code).unwrap_or(0))
            }
        }
        Some(dialog)
    }

    fn decision(
        &mut self,
        request: &mut Request,
        code: KeyCode,
        event: &Event,
    ) -> Option<Decision> {
        let (question, typed) = (request.is_question(), request.answer.text().trim());
        let refuses = event.as_key_event().is_some_and(|key| {
            (key.code, key.modifiers) == (KeyCode::Char('d'), KeyModifiers::CONTROL)
        });
        let decision = match code {
            _ if refuses => Some(Decision::Deny),
            KeyCode::Char('n' | 'N') if !question => Some(Decision::Deny),
            KeyCode::Char('y' | 'Y') if !question => request.was_read().then_some(Decision::Allow),
            KeyCode::Enter if question && !typed.is_empty() => {
                Some(Decision::Answer(chosen(typed, &request.approval.options)))
            }
            _ => {
                let scrolls = matches!(
                    code,
                    KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown
                );
                match question && !scrolls {
                    true => self.type_in(&mut request.answer, event),
                    false => scroll(&mut request.pager, code),
                }
                None
            }
        };
        decision.filter(|_| request.is_open(&self.flights))
    }

    fn type_in(&mut self, editor: &mut Editor, event: &Event) {
        editor.hear(event).unwrap_or_else(|why| self.complain(&why));
    }
}

fn step(code: KeyCode) -> Option<isize> {
    match code {
        KeyCode::Up | KeyCode::Char('k') => Some(-1),
        KeyCode::Down | KeyCode::Char('j') => Some(1),
        _ => None,
    }
}

fn scroll(pager: &mut Pager, code: KeyCode) {
    match code {
        KeyCode::PageUp => pager.page(-1),
        KeyCode::PageDown | KeyCode::Char(' ') => pager.page(1),
        KeyCode::Home | KeyCode::Char('g') => pager.go_to_start(),
        KeyCode::End | KeyCode::Char('G') => pager.go_to_end(),
        _ => step(code).into_iter().for_each(|rows| pager.scroll(rows)),
    }
}
