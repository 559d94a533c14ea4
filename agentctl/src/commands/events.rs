use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Event, EventId, EventKind, Liveness, State, Timestamp};
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::{Call, Result};
use schemars::JsonSchema;
use serde::Serialize;

use crate::output::Reply;
use crate::text::words::{condition, relative};
use crate::text::{Page, Text};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The execution
    id: Reference,
}

/// The result of `events`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Events {
    execution_id: ExecutionId,
    /// Oldest first.
    events: Vec<EventDocument>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Event")]
struct EventDocument {
    id: EventId,
    sequence: u32,
    kind: EventKind,
    /// The execution's state after the event.
    state: State,
    at: Timestamp,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    call.read(|snapshot| {
        let entry = snapshot.entry(args.id.find(call, snapshot)?)?;
        let show = |Event { execution_id, sequence, kind, state, at }| EventDocument {
            id: EventId::of(execution_id, sequence),
            sequence,
            kind,
            state,
            at,
        };
        let events = snapshot.events(&entry)?.into_iter().map(show).collect();
        Ok(Reply::new(Events { execution_id: entry.execution.id, events }))
    })
}

impl Text for Events {
    fn text(&self, page: &mut Page) {
        let state = self.events.last().map_or(State::Starting, |last| last.state);
        page.headline(condition(state, Liveness::Unknown).0, self.execution_id);
        page.table(self.events.iter().map(|EventDocument { at, kind, state, .. }| {
            [relative(*at), kind.to_string(), state.to_string(), at.to_string()]
        }));
    }
}
