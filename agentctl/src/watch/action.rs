//! What the keys do. Each is the ordinary command, in a process of its own, so that a busy journal,
//! a slow cancel or a slow host holds up nothing, and leaving the view cuts nothing short.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::Sender;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::spawn_thread;
use agentctl_runtime::Call;

use super::Event;
use super::decision::DecisionReply;
use super::pager::{Content, Pager};
use crate::text::{Line, Tone};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    /// Acknowledges an outcome that has been shown whole.
    Collect,
    Allow,
    Deny,
    Answer,
    Dismiss,
    Cancel,
    CancelAll,
    ShowDiff,
    ShowCheck,
    Apply,
    ApplyAndCommit,
    ForceApply,
    Discard,
    Continue,
    Resume,
    /// Resumes a command that had begun, by running it again.
    Rerun,
    Steer,
    Interrupt,
}

/// The execution that a key acts on.
#[derive(Debug, Clone)]
pub(super) struct Target {
    pub id: ExecutionId,
    pub name: String,
    /// The request of its that is on the screen. An answer is for that one, whatever is asked by then.
    pub request: Option<String>,
}

#[derive(Debug, Clone)]
pub(super) struct Action {
    pub verb: Verb,
    pub target: Target,
}

impl Verb {
    /// The words of its command, before the ID.
    fn words(self) -> &'static [&'static str] {
        match self {
            Self::Collect => &["result", "--json"],
            Self::Allow => &["answer", "--allow", "--json"],
            Self::Deny => &["answer", "--deny", "--json", "--"],
            Self::Answer => &["answer", "--json", "--"],
            Self::Dismiss => &["dismiss", "--json"],
            Self::Cancel => &["cancel", "--json"],
            Self::CancelAll => &["cancel", "--recursive", "--json"],
            Self::ShowDiff => &["diff", "--content"],
            Self::ShowCheck => &["logs", "--verify", "--content"],
            Self::Apply => &["apply", "--json"],
            Self::ApplyAndCommit => &["apply", "--commit", "--json"],
            Self::ForceApply => &["apply", "--force", "--json"],
            Self::Continue => &["continue", "--detach", "--json"],
            Self::Steer => &["steer", "--json", "--"],
            Self::Interrupt => &["steer", "--interrupt", "--json", "--"],
            Self::Discard => &["discard", "--json"],
            Self::Resume => &["resume", "--json"],
            Self::Rerun => &["resume", "--rerun", "--json"],
        }
    }

    /// What to say before the execution's name: while the command runs, and once it has succeeded.
    fn phrases(self) -> (&'static str, &'static str) {
        match self {
            Self::Collect => ("Collecting", "Collected"),
            Self::Allow | Self::Deny | Self::Answer => ("Answering", "Answered"),
            Self::Dismiss => ("Dismissing", "Dismissed"),
            // It may have ended by itself, before or during the cancel.
            Self::Cancel | Self::CancelAll => ("Cancelling", "No longer running:"),
            Self::ShowDiff => ("Comparing the files of", "Changes of"),
            Self::ShowCheck => ("Reading the check of", "Check of"),
            Self::Apply | Self::ApplyAndCommit | Self::ForceApply => ("Applying", "Applied"),
            Self::Continue => ("Continuing", "The agent is rebasing"),
            Self::Steer | Self::Interrupt => ("Steering", "Sent to"),
            Self::Discard => ("Discarding", "Discarded"),
            Self::Resume | Self::Rerun => ("Resuming", "Resumed"),
        }
    }
}

impl Action {
    /// Returns what to show meanwhile. The end is reported as an event. A `prompt` follows the ID.
    pub(super) fn start(self, call: &Call, prompt: Option<&str>, events: Sender<Event>) -> Line {
        let (doing, _) = self.verb.phrases();
        let meanwhile = Line::new(Tone::Busy, format_args!("{doing} {}…", self.target.name));
        let mut words = self.verb.words().to_vec();
        if let (["answer", ..], Some(request)) = (&words[..], &self.target.request) {
            words.splice(1..1, ["--request", request]);
        }
        let started = command(call, &words, self.target.id).and_then(|mut command| {
            command.args(prompt).env("NO_COLOR", "1").env_remove("CLICOLOR_FORCE").process_group(0);
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
            let child = command.spawn()?;
            spawn_thread(move || {
                let ended = match child.wait_with_output() {
                    Ok(output) => self.conclude(output),
                    Err(error) => Event::Report(Line::new(Tone::Bad, error)),
                };
                events.send(ended).ok()
            })
        });
        started.map_or_else(|error| Line::new(Tone::Bad, error), |_| meanwhile)
    }

    fn conclude(self, output: Output) -> Event {
        let Self { verb, target } = self;
        let done = format!("{} {}", verb.phrases().1, target.name);
        let has_succeeded = output.status.success();
        let notes = String::from_utf8_lossy(&output.stderr).into_owned();
        match verb {
            Verb::Collect
            | Verb::Allow
            | Verb::Deny
            | Verb::Answer
            | Verb::Dismiss
            | Verb::Cancel
            | Verb::CancelAll
            | Verb::Continue
            | Verb::Steer
            | Verb::Interrupt => {
                Event::Report(failure(&output).unwrap_or(Line::new(Tone::Good, done)))
            }
            Verb::Resume | Verb::Rerun => {
                let refusal = skipped(&output).or_else(|| failure(&output));
                Event::Report(refusal.unwrap_or(Line::new(Tone::Good, done)))
            }
            Verb::ShowDiff | Verb::ShowCheck if !has_succeeded => {
                Event::Report(failure(&output).unwrap_or_default())
            }
            Verb::ShowDiff => {
                Event::Page(Pager::new(target, Content::diff(done, &output.stdout, notes)))
            }
            Verb::ShowCheck => {
                Event::Page(Pager::new(target, Content::log(done, &output.stdout, notes)))
            }
            Verb::Apply | Verb::ApplyAndCommit | Verb::ForceApply | Verb::Discard => {
                let Some(reply) = DecisionReply::parse(&output.stdout) else {
                    return Event::Report(failure(&output).unwrap_or_default());
                };
                let report = match reply.is_refusal() {
                    true => Line::new(Tone::Bad, format_args!("Refused: {}", target.name)),
                    false => Line::new(Tone::Good, done),
                };
                let needs_reading = reply.needs_reading();
                let reply = Pager::new(target, Content::Reply(reply));
                Event::Decided { report, reply, needs_reading }
            }
        }
    }
}

/// agentctl, with these words and then the ID.
pub(super) fn command(call: &Call, words: &[&str], id: ExecutionId) -> io::Result<Command> {
    let argv = call.suggest().argv(words);
    let (program, arguments) = argv.split_first().ok_or(io::ErrorKind::NotFound)?;
    let mut command = Command::new(program);
    command.args(arguments).arg(id.to_string());
    Ok(command)
}

/// Why `resume` has passed over the work, if it has.
fn skipped(output: &Output) -> Option<Line> {
    let document: serde_json::Value = serde_json::from_slice(&output.stdout).ok()?;
    let reason = document["result"]["skipped"][0]["message"].as_str()?;
    Some(Line::new(Tone::Bad, format_args!("Not resumed: {reason}")))
}

fn failure(Output { status, stdout, stderr }: &Output) -> Option<Line> {
    // In JSON mode, stderr holds only what went wrong after the document was printed.
    let late = String::from_utf8_lossy(stderr).lines().next().map(String::from);
    let document: serde_json::Value = serde_json::from_slice(stdout).unwrap_or_default();
    let error = document["error"]["message"].as_str().map(|message| format!("error: {message}"));
    let cause = error.or(late).or_else(|| (!status.success()).then(|| status.to_string()));
    cause.map(|cause| Line::new(Tone::Bad, cause))
}
