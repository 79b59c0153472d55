//! Both ends of a flight report it. This picks the one to believe.

use std::collections::HashMap;

use scout_broker::flight::State;

use super::NodeOverview;
use crate::{Refusal, api::FlightView, node::Node};

/// This node's own view wins, since it is the one that an answer or a cancel from here acts on.
/// Among the members', a current one beats an old one, then an end, and then the executor's.
pub(super) fn flights(
    node: &Node,
    here: &str,
    own: Vec<FlightView>,
    members: &[(NodeOverview, &[FlightView])],
) -> Result<Vec<FlightView>, Refusal> {
    let mut chosen: HashMap<_, _> = own.into_iter().map(|view| (view.id.clone(), view)).collect();
    let mut heard: Vec<_> = (members.iter())
        .flat_map(|(member, flights)| flights.iter().map(move |flight| (member, flight)))
        .collect();
    heard.sort_by_key(|(member, flight)| {
        (!member.current, !flight.state.is_final(), flight.executor.id != member.id)
    });
    let is_current = |id: &str| members.iter().any(|(member, _)| member.current && member.id == id);
    for (member, flight) in heard {
        if chosen.contains_key(&flight.id) {
            continue;
        }
        let ends = [&*flight.origin.id, &*flight.executor.id];
        let stored = match ends.contains(&here) {
            true => node.broker.store().read(|records| records.flight(&flight.id))?,
            false => None,
        };
        let view = match stored {
            Some(stored) => FlightView::of(node, stored),
            None if member.current || flight.state.is_final() => flight.clone(),
            // Its other end knew of it and no longer lists it, so it has ended since.
            None if flight.state != State::Queued && ends.into_iter().any(is_current) => continue,
            None => last_known(member, flight),
        };
        chosen.insert(flight.id.clone(), view);
    }
    let mut flights: Vec<_> = chosen.into_values().collect();
    flights.sort_by(|a, b| (b.created_at, &b.id).cmp(&(a.created_at, &a.id)));
    Ok(flights)
}

fn last_known(member: &NodeOverview, flight: &FlightView) -> FlightView {
    let away = if member.online { "has not answered yet" } else { "is unreachable" };
    FlightView {
        reachable: false,
        summary: format!("{} {away}; it last reported: {}", member.name, flight.summary),
        ..flight.clone()
    }
}
