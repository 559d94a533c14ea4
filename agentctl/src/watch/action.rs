//! What the keys change. Each is the ordinary command, in a process of its own, so that a busy
//! journal or a slow cancel holds up nothing, and leaving the view cuts nothing short.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::Sender;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::spawn_thread;
use agentctl_runtime::Call;

use super::Event;
use crate::text::{Line, Tone};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    /// Acknowledges an outcome that has been shown whole.
    Collect,
    Dismiss,
    Cancel,
    CancelAll,
}

#[derive(Debug, Clone)]
pub(super) struct Action {
    pub verb: Verb,
    pub id: ExecutionId,
    pub name: String,
}

impl Action {
    /// Returns what to show meanwhile. The end is reported as an event.
    pub(super) fn start(self, call: &Call, events: Sender<Event>) -> Line {
        let (words, doing, done): (&[_], _, _) = match self.verb {
            Verb::Collect => (&["result"], "Collecting", "Collected"),
            Verb::Dismiss => (&["dismiss"], "Dismissing", "Dismissed"),
            // It may have ended by itself, before or during the cancel.
            Verb::Cancel => (&["cancel"], "Cancelling", "No longer running:"),
            Verb::CancelAll => (&["cancel", "--recursive"], "Cancelling", "No longer running:"),
        };
        let Self { id, name, .. } = self;
        let meanwhile = Line::new(Tone::Busy, format_args!("{doing} {name}…"));
        let argv = call.suggest().argv(words.iter().chain(&["--json", &id.to_string()]));
        let started = argv.split_first().ok_or(io::ErrorKind::NotFound.into()).and_then(|argv| {
            let mut command = Command::new(argv.0);
            command.args(argv.1).env("NO_COLOR", "1").process_group(0);
            let child = command
                .stdin(Stdio::null())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()?;
            spawn_thread(move || {
                let success = Line::new(Tone::Good, format_args!("{done} {name}"));
                let report = failure(child.wait_with_output()).unwrap_or(success);
                events.send(Event::Report(report)).ok()
            })
        });
        started.map_or_else(|error| Line::new(Tone::Bad, error), |_| meanwhile)
    }
}

fn failure(ended: io::Result<Output>) -> Option<Line> {
    let Output { status, stdout, stderr } = match ended {
        Ok(output) => output,
        Err(error) => return Some(Line::new(Tone::Bad, error)),
    };
    // In JSON mode, stderr holds only what went wrong after the document was printed.
    let late = String::from_utf8_lossy(&stderr).lines().next().map(String::from);
    let document: serde_json::Value = serde_json::from_slice(&stdout).unwrap_or_default();
    let error = document["error"]["message"].as_str().map(|message| format!("error: {message}"));
    let cause = error.or(late).or_else(|| (!status.success()).then(|| status.to_string()));
    cause.map(|cause| Line::new(Tone::Bad, cause))
}
