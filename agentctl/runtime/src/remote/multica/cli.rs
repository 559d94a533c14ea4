//! The five calls that agentctl makes to the `multica` CLI.

use agentctl_journal::internal::{Fleet, IssueId};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Ticket;
use crate::call::Call;
use crate::error::{Error, MulticaFault};
use crate::relocate;
use crate::remote::subprocess::Subprocess;
use crate::remote::{KeepGoing, TransportError};

/// An issue as `create` and `search` name it.
#[derive(Debug, Deserialize)]
pub(super) struct Listing {
    pub(super) id: IssueId,
    pub(super) description: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Issue {
    pub(super) description: Option<String>,
    status: Option<String>,
    status_category: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Run {
    pub(super) id: Option<IssueId>,
    pub(super) status: RunStatus,
    pub(super) result: Option<RunResult>,
    pub(super) error: Option<String>,
    pub(super) failure_reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RunStatus {
    Running,
    Completed,
    Failed,
    Cancelled,
    /// Queued, on its way to a machine, or in a state that is newer than this code.
    #[serde(other)]
    Pending,
}

#[derive(Debug, Deserialize)]
pub(super) struct RunResult {
    pub(super) output: Option<String>,
}

#[derive(Debug, Deserialize)]
struct Matches {
    /// The field must be there: its absence does not show that nothing matched.
    #[serde(deserialize_with = "Option::deserialize")]
    issues: Option<Vec<Listing>>,
}

impl Issue {
    /// A workspace may add statuses of its own, each in one of the fixed categories.
    pub(super) fn category(&self) -> &str {
        let category = self.status_category.as_deref().filter(|name| !name.is_empty());
        category.or(self.status.as_deref()).unwrap_or_default()
    }
}

impl Run {
    pub(super) fn is_active(&self) -> bool {
        matches!(self.status, RunStatus::Running | RunStatus::Pending)
    }
}

pub(super) struct Cli<'a> {
    pub(super) call: &'a Call,
    pub(super) fleet: &'a Fleet,
    pub(super) keep_going: KeepGoing<'a>,
}

impl Cli<'_> {
    pub(super) fn create(
        &mut self,
        ticket: &Ticket,
        description: Vec<u8>,
    ) -> Result<Listing, TransportError> {
        let Ticket { title, assignee } = ticket;
        let words = ["create", "--title", title, "--description-stdin", "--assignee", assignee];
        self.run(&words, description)
    }

    pub(super) fn search(&mut self, text: &str) -> Result<Vec<Listing>, TransportError> {
        let matches: Matches = self.run(&["search", text, "--include-closed"], Vec::new())?;
        Ok(matches.issues.unwrap_or_default())
    }

    pub(super) fn get(&mut self, issue: &IssueId) -> Result<Issue, TransportError> {
        self.run(&["get", issue.as_str()], Vec::new())
    }

    /// Newest first.
    pub(super) fn runs(&mut self, issue: &IssueId) -> Result<Vec<Run>, TransportError> {
        let runs: Option<_> = self.run(&["runs", issue.as_str()], Vec::new())?;
        Ok(runs.unwrap_or_default())
    }

    /// Returns the run as it then stands, if the reply says.
    pub(super) fn cancel(
        &mut self,
        issue: &IssueId,
        run: &Run,
    ) -> Result<Option<Run>, TransportError> {
        let unnamed = || failed("runs", MulticaFault::Garbled, &"the run to cancel has no id");
        let id = run.id.as_ref().ok_or_else(unnamed)?;
        let words = ["cancel-task", id.as_str(), "--issue", issue.as_str()];
        self.run(&words, Vec::new()).map(|reply| serde_json::from_value(reply).ok())
    }

    fn run<T: DeserializeOwned>(
        &mut self,
        words: &[&str],
        input: Vec<u8>,
    ) -> Result<T, TransportError> {
        let verb = words.first().unwrap_or(&"");
        let failure = |fault, detail: &dyn std::fmt::Display| failed(verb, fault, detail);
        let executable = relocate::multica(self.call, self.fleet)
            .map_err(|error| failure(MulticaFault::Unusable, &error))?;
        let Fleet { profile, workspace, server, .. } = self.fleet;
        let mut command = self.call.environment.command(executable);
        let settings =
            [("--profile", profile), ("--workspace-id", workspace), ("--server-url", server)];
        for (flag, value) in settings {
            command.args(value.iter().flat_map(|value| [flag, value]));
        }
        command.arg("issue").args(words).args(["--output", "json"]);

        let mut multica =
            Subprocess::start(command, input).map_err(|e| failure(MulticaFault::Unusable, &e))?;
        let output =
            multica.output(self.keep_going).map_err(|e| failure(MulticaFault::Unreachable, &e))?;
        let reply = serde_json::from_slice(output);
        let fault = match multica.exit_code() {
            Some(0) => return reply.map_err(|error| failure(MulticaFault::Garbled, &error)),
            Some(2) => MulticaFault::Unreachable,
            Some(3) => MulticaFault::Unauthenticated,
            Some(4) => MulticaFault::NotFound,
            Some(5) => MulticaFault::Invalid,
            _ => MulticaFault::Other,
        };
        Err(failure(fault, &multica.stderr_tail()))
    }
}

fn failed(verb: &str, fault: MulticaFault, detail: &dyn std::fmt::Display) -> TransportError {
    let error = Error::Multica { verb: verb.into(), fault, detail: detail.to_string() };
    TransportError { error, undelivered: !fault.is_transient() && fault != MulticaFault::Garbled }
}
