use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Digest, HostId, Name};
use agentctl_runtime::call::caller::{Caller, Source};
use agentctl_runtime::{Call, Result};
use schemars::JsonSchema;
use serde::Serialize;

use crate::output::Reply;
use crate::text::{Mark, Page, Text};

/// The result of `identity`: whose child a launch from here would be.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Identity {
    source: Source,
    explanation: &'static str,
    /// The calling execution, or the command inside which the calling session runs.
    execution_id: Option<ExecutionId>,
    provider: Option<Name>,
    /// The session's hash, which `--caller` takes.
    native_session_id: Option<Digest>,
    /// The calling subagent's hash, which `--subagent` takes. Null in a main conversation.
    subagent: Option<Digest>,
    journal: String,
    /// Null until the journal exists.
    host_id: Option<HostId>,
}

pub fn run(call: &Call) -> Result<Reply> {
    let (caller, host_id) = call.read(|snapshot| {
        Ok((
            Caller::identify(call, snapshot)?,
            snapshot.exists().then(|| snapshot.host()).transpose()?,
        ))
    })?;
    let identity = Identity {
        source: caller.source(),
        explanation: match caller.source() {
            Source::Flags => "a session, named by --provider and its companion flag",
            Source::CallerVariables => "a session, named by the AGENTCTL_CALLER_ variables",
            Source::ExecutionVariable => "an execution, named by AGENTCTL_EXECUTION_ID",
            Source::SessionVariable => "a session, named by its agent CLI's own variable",
            Source::Unknown => "unknown: what it launches shows in the inbox, as nobody's child",
        },
        execution_id: caller.parent_id(),
        subagent: caller.subagent(),
        provider: caller.session().map(|session| session.provider.clone()),
        native_session_id: caller.session().map(|session| session.digest),
        journal: call.journal().path().display().to_string(),
        host_id,
    };
    Ok(Reply::new(identity).warn(caller.warning()))
}

impl Text for Identity {
    fn text(&self, page: &mut Page) {
        page.headline(Mark::Idle, format_args!("The caller is {}", self.explanation));
        page.fields([
            ("execution", self.execution_id.map(|id| id.to_string())),
            ("provider", self.provider.as_ref().map(ToString::to_string)),
            ("session", self.native_session_id.map(|digest| digest.to_string())),
            ("subagent", self.subagent.map(|digest| digest.to_string())),
            ("journal", Some(self.journal.clone())),
        ]);
    }
}
