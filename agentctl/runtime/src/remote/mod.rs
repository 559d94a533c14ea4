//! Work on other machines. This journal holds a forwarding record of it, and the other machine is
//! the authority on its state.
//!
//! A launcher records the work and then sends it (`send`). Collectors ask about it (`inquiry`,
//! `watch`) and have the guard record the answers (`mirror`). Over `ssh`, the other end of
//! every exchange is the [`server`](crate::server).

mod answer;
mod cancel;
mod decide;
mod evidence;
mod inquiry;
mod mirror;
mod multica;
pub(crate) mod protocol;
mod resume;
mod send;
mod ssh;
mod steer;
mod watch;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use agentctl_guard::internal::shell_line;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{AcknowledgementSource, Execution, Handover, Place, SshHost};

pub(crate) use self::answer::answer;
pub use self::cancel::abandon;
pub(crate) use self::cancel::cancel_beyond;
pub(crate) use self::decide::decide;
pub(crate) use self::evidence::{collect_argv, unsettled_children};
pub(crate) use self::inquiry::{never_started, refresh, refresh_services};
pub(crate) use self::mirror::is_current;
pub use self::multica::NewIssue;
pub(crate) use self::multica::fleet;
pub use self::protocol::SUBCOMMAND;
use self::protocol::{Message, Request};
pub(crate) use self::resume::resume;
pub(crate) use self::send::{RemoteTask, next_turn};
pub(crate) use self::ssh::host;
pub(crate) use self::steer::steer;
pub(crate) use self::watch::RemoteMonitor;
use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::documents::{Code, Warning};
use crate::logs::{LogEnd, LogQuery, Sink};
use crate::platform::helper::KeepGoing;

/// Kept short: the result has already been shown when its host is told, and the reader is waiting
/// for the call to end.
const ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_secs(5);

/// An exchange that did not reach its end.
#[derive(Debug)]
struct TransportError {
    error: Error,
    /// It is certain that the request had no effect.
    undelivered: bool,
}

impl From<Error> for TransportError {
    fn from(error: Error) -> Self {
        Self { error, undelivered: false }
    }
}

impl From<TransportError> for Error {
    fn from(failure: TransportError) -> Self {
        failure.error
    }
}

/// The host whose journal has this execution too, if there is one.
fn accepting_host(execution: &Execution) -> Option<&SshHost> {
    let remote = execution.remote.as_ref().filter(|remote| remote.handover == Handover::Accepted);
    match &remote?.place {
        Place::Ssh(host) => Some(host),
        Place::Multica(_) => None,
    }
}

fn by_host(executions: &[Execution]) -> HashMap<&SshHost, Vec<&Execution>> {
    let mut hosts = HashMap::<_, Vec<_>>::new();
    for (host, execution) in
        executions.iter().filter_map(|work| Some((accepting_host(work)?, work)))
    {
        hosts.entry(host).or_default().push(execution);
    }
    hosts
}

/// Repeats an acknowledgement on the hosts that ran the work. One that does not arrive loses
/// nothing: the result only stays in that host's inbox.
pub(crate) fn acknowledge(
    call: &Call,
    source: AcknowledgementSource,
    collected: &[Execution],
) -> Vec<Warning> {
    let tell = |(host, executions): (&SshHost, Vec<&Execution>)| {
        let ids: Vec<ExecutionId> = executions.iter().map(|execution| execution.id).collect();
        let words = ["dismiss".into()].into_iter().chain(ids.iter().map(ToString::to_string));
        let dismiss = shell_line(ssh::argv(call, host, words).iter().map(String::as_str));
        let request = Request::Acknowledge { source, ids };
        let deadline = Instant::now() + ACKNOWLEDGEMENT_TIMEOUT;
        let mut in_time = || Instant::now() < deadline;
        let failure = ssh::exchange(call, host, &request, &[], &mut in_time, |_| Ok(())).err()?;
        let late = format!("it did not confirm within {} s", ACKNOWLEDGEMENT_TIMEOUT.as_secs());
        let why = if in_time() { failure.error.to_string() } else { late };
        let message = format!(
            "collected here, but may still be in the inbox of {} ({why}). To clear it there: \
             {dismiss}",
            host.host
        );
        Some(Warning::new("remote_acknowledgement_failed", message))
    };
    by_host(collected).into_iter().filter_map(tell).collect()
}

/// Passes a log to `sink` from the host that keeps it.
pub(crate) fn copy_log(
    call: &Call,
    execution: &Execution,
    query: &LogQuery,
    sink: Sink<'_>,
) -> Result<LogEnd> {
    let Some(Place::Ssh(host)) = execution.remote.as_ref().map(|remote| &remote.place) else {
        return Err(Error::MulticaHasTheLogs);
    };
    let mut end = LogEnd::default();
    if execution.state.is_terminal() && accepting_host(execution).is_none() {
        return Ok(end);
    }
    let copied = ssh::exchange(
        call,
        host,
        &Request::Logs(*query),
        &[],
        &mut || call.interrupt.raised().is_none(),
        |message| {
            match message {
                Message::Log(bytes) => sink(&Vec::from(bytes))?,
                Message::LogEnd(told) => end = told,
                _ => {}
            }
            Ok(())
        },
    );
    match copied {
        Err(TransportError { error: Error::Reported(problem), .. })
            if accepting_host(execution).is_none() && problem.code == Code::NotFound =>
        {
            Err(Error::NoLogsYet { id: execution.id, host: host.host.clone() })
        }
        copied => Ok(copied.map(|()| end)?),
    }
}
