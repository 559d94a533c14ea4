//! The calls that agentctl makes to the `multica` CLI, and what their failures mean.

use std::time::Duration;

use agentctl_journal::internal::{Fleet, IssueId};
use jiff::SignedDuration;
use serde::de::DeserializeOwned;

use super::NewIssue;
use super::replies::{Comment, Issue, Listing, Matches, Run, SubIssues};
use crate::call::Call;
use crate::call::error::{Error, MulticaFault};
use crate::platform::helper::{Finished, Setup, Stdin};
use crate::remote::{KeepGoing, TransportError};
use crate::task::relocate;

/// How long the CLI waits for its server, unless `MULTICA_HTTP_TIMEOUT` says otherwise.
const HTTP_TIMEOUT: Duration = Duration::from_secs(30);
/// The CLI gives a whole command 5 s more than that. The rest is for it to start and to report.
const BEYOND_HTTP_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Cli<'a> {
    pub(super) call: &'a Call,
    pub(super) fleet: &'a Fleet,
    pub(super) keep_going: KeepGoing<'a>,
}

impl Cli<'_> {
    pub(super) fn create(
        &mut self,
        new_issue: &NewIssue,
        description: Vec<u8>,
    ) -> Result<Listing, TransportError> {
        let NewIssue { title, assignee } = new_issue;
        let words = ["create", "--title", title, "--description-stdin", "--assignee", assignee];
        // Multica would otherwise refuse a title that an open issue has.
        self.run(&[&words[..], &["--allow-duplicate"]].concat(), description)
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

    /// Oldest first.
    pub(super) fn comments(&mut self, issue: &IssueId) -> Result<Vec<Comment>, TransportError> {
        // With `--since`, the replies in a resolved thread are not folded away.
        let words: [&str; 5] =
            ["comment", "list", issue.as_str(), "--since", "2000-01-01T00:00:00Z"];
        let comments: Option<Vec<Comment>> = self.run(&words, Vec::new())?;
        Ok(comments.unwrap_or_default())
    }

    pub(super) fn sub_issues(&mut self, issue: &IssueId) -> Result<SubIssues, TransportError> {
        self.run(&["children", issue.as_str()], Vec::new())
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

        let timeout = command_timeout(self.call.environment.variable("MULTICA_HTTP_TIMEOUT"));
        let setup =
            Setup { stdin: Stdin::Bytes(input), ends_with_thread: true, ..Setup::within(timeout) };
        let mut multica = setup.start(command).map_err(|e| failure(MulticaFault::Unusable, &e))?;
        let Finished { status, stdout, stderr_tail } =
            multica.finish(self.keep_going).map_err(|e| failure(MulticaFault::Unreachable, &e))?;
        let reply = serde_json::from_slice(&stdout);
        let fault = match status.code() {
            Some(0) => return reply.map_err(|error| failure(MulticaFault::Garbled, &error)),
            Some(2) => MulticaFault::Unreachable,
            Some(3) => MulticaFault::Unauthenticated,
            Some(4) => MulticaFault::NotFound,
            Some(5) => MulticaFault::Invalid,
            _ => match refusal(&stderr_tail) {
                Some(fault) => {
                    let refused: TransportError = failure(fault, &stderr_tail);
                    return Err(TransportError { undelivered: true, ..refused });
                }
                None => MulticaFault::Other,
            },
        };
        Err(failure(fault, &stderr_tail))
    }
}

/// How long the CLI may run. This exceeds its own timeout, because killing it earlier would leave
/// it unknown whether its request arrived.
fn command_timeout(http_timeout: Option<String>) -> Duration {
    let parse = |text: &str| match text.parse::<u32>() {
        Ok(seconds) => Some(Duration::from_secs(seconds.into())),
        Err(_) => Duration::try_from(text.parse::<SignedDuration>().ok()?).ok(),
    };
    let chosen: Option<Duration> = http_timeout.and_then(|text| parse(text.trim()));
    chosen.filter(|it| !it.is_zero()).unwrap_or(HTTP_TIMEOUT).saturating_add(BEYOND_HTTP_TIMEOUT)
}

/// The failures that come before the CLI sends its request. They share exit status 1 with errors of
/// the server, so only their words tell them apart. The CLI does not translate these.
fn refusal(stderr: &str) -> Option<MulticaFault> {
    let begins = |start: &str| stderr.lines().any(|line| line.starts_with(start));
    let says = |words: &str| stderr.contains(words);
    if ["No server configured", "unknown flag", "unknown command"].into_iter().any(begins) {
        return Some(MulticaFault::Unusable);
    }
    if !begins("resolve assignee: ") {
        None
    } else if says("returned 401") || says("returned 403") {
        Some(MulticaFault::Unauthenticated)
    } else if says("found matching") || says("returned 404") {
        Some(MulticaFault::NotFound)
    } else if says("failed to resolve assignee") {
        Some(MulticaFault::Unreachable)
    } else {
        // The name is ambiguous, or no workspace is chosen.
        Some(MulticaFault::Invalid)
    }
}

fn failed(verb: &str, fault: MulticaFault, detail: &dyn std::fmt::Display) -> TransportError {
    let error = Error::Multica { verb: verb.into(), fault, detail: detail.to_string() };
    TransportError { error, undelivered: !fault.is_transient() && fault != MulticaFault::Garbled }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cli_outlives_its_own_timeout() {
        for (setting, seconds) in
            [(None, 45), (Some("90"), 105), (Some("1m30s"), 105), (Some("0"), 45), (Some("x"), 45)]
        {
            assert_eq!(
                command_timeout(setting.map(String::from)).as_secs(),
                seconds,
                "{setting:?}"
            );
        }
    }
}
