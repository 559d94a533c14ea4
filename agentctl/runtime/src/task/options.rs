//! What a launch asks for, in the one form that every way of launching shares.
//!
//! clap fills these types from flags, and serde reads them from an MCP call and from another host.
//! So a field's name is also its MCP argument, and its doc comment is its line in `--help`. The
//! structs have plain comments, because a doc comment would replace a command's own help.

use std::ffi::OsString;

use agentctl_guard::internal::Request;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Access, BranchName, Execution, Label, Name, OnParentExit, RequestKey, Schedule, milliseconds,
};
use clap::builder::{NonEmptyStringValueParser, PathBufValueParser, TypedValueParser};
use clap::{Args, ValueHint};
use serde::{Deserialize, Deserializer, Serialize};
use serde_with::{As, DisplayFromStr};

use super::values::{CheckLine, Repairs, Retries, RetryDelay, Slots, Timeout, WorkName};
use crate::call::error::Result;
use crate::workspace::WorktreeRequest;

// The options that do not depend on what is run.
#[derive(Debug, Clone, Default, Args, Serialize, Deserialize)]
pub struct LaunchOptions {
    #[command(flatten)]
    pub general: GeneralOptions,
    #[command(flatten)]
    pub many: ManyOptions,
}

#[derive(Debug, Clone, Default, Args, Serialize, Deserialize)]
#[serde(default)]
pub struct GeneralOptions {
    /// Stop the work, as failed, after this long
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Timeout>,
    /// It is not meant to end, like a dev server: while it runs, no parent waits for it
    #[arg(long)]
    pub service: bool,
    /// What to call it in listings
    #[arg(long, value_name = "TEXT")]
    pub name: Option<WorkName>,
    /// A tag to find it by; up to 16
    #[arg(long = "label", value_name = "LABEL")]
    pub labels: Vec<Label>,
    /// Start nothing if this key has already started the same work
    #[arg(long, value_name = "KEY", alias = "idempotency-key")]
    pub request_key: Option<RequestKey>,
    /// Use this ID, from `agentctl id generate exec`
    #[arg(long, value_name = "ID")]
    pub execution_id: Option<ExecutionId>,
    /// Keep neither the answer nor any log
    #[arg(long)]
    pub no_store_result: bool,
}

// The options for running many at once. `dispatch` lacks them, since a fleet has its own ways.
#[derive(Debug, Clone, Default, Args, Serialize, Deserialize)]
#[command(next_help_heading = "Many at once")]
#[serde(default)]
pub struct ManyOptions {
    /// Wait for a slot in this pool, in the order of launch
    #[arg(long, value_name = "NAME")]
    pub pool: Option<Name>,
    /// How many of the pool may run at once [default: as the config or its live work says, else any number]
    #[arg(long, value_name = "N")]
    pub max_parallel: Option<Slots>,
    /// Try again this many times, up to 100: a command after a non-zero exit, an agent after a temporary failure. An agent also waits out usage limits
    #[arg(long, value_name = "N")]
    pub retries: Option<Retries>,
    /// The wait before the first retry, which then doubles [default: 5s]
    #[arg(long, value_name = "DURATION")]
    pub retry_delay: Option<RetryDelay>,
    /// What to do with it when its parent's last turn ends: abandon or cancel [default: abandon]
    #[arg(long, value_name = "POLICY")]
    #[serde(with = "AsText")]
    pub on_parent_exit: Option<OnParentExit>,
    /// Cancel all its descendants when its last turn ends
    #[arg(long)]
    pub cancel_children: bool,
    /// Run it in a new Git worktree and branch, made from the present commit
    #[arg(long)]
    pub worktree: bool,
    /// What to call that branch [default: agentctl/ and the words of the ID]
    #[arg(long, value_name = "NAME", requires = "worktree")]
    pub branch: Option<BranchName>,
}

// The first turn of an agent. For remote work its JSON is hashed, and the hash is stored with the
// request key. So a new field must be skipped while it has its default, here and in `Overrides`.
#[derive(Debug, Clone, Args, Serialize, Deserialize)]
pub struct Delegation {
    /// The agent CLI: claude, codex, opencode, omp, gemini, cursor, zcode, devin, acp, hermes,
    /// openclaw, or a name from the config
    #[arg(long, value_name = "NAME")]
    pub harness: Name,
    /// The model [default: the harness's own]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub model: Option<String>,
    /// What the agent may do: read_only, coding or full [default: the harness's own settings]
    #[arg(long, value_name = "LEVEL")]
    #[serde(default, with = "AsText")]
    pub access: Option<Access>,
    /// Have it wait for an `answer` to its questions, and to what --access would refuse (claude, codex, acp)
    #[arg(long)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ask: bool,
    /// `delegate` sets these itself, because they follow its prompt.
    #[arg(skip)]
    #[serde(default)]
    pub native_args: Vec<String>,
    /// The directory to work in [default: this one, or with --host the home there]
    #[arg(long, value_name = "DIR", value_parser = path(), value_hint = ValueHint::AnyPath)]
    #[serde(default, deserialize_with = "text_or_bytes")]
    pub cwd: Option<OsString>,
    /// When the agent has finished, run this line with `sh -c`, and fail the work unless it exits 0
    #[arg(long, value_name = "COMMAND")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify: Option<CheckLine>,
    /// After a failed check, resume the agent and check again, up to this many times (20 at most) [default: 0]
    #[arg(long, value_name = "N")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repairs: Option<Repairs>,
}

// What a turn changes of its session's recipe, for itself and the turns after it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Overrides {
    /// Use this model from now on
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub model: Option<String>,
    /// What the agent may do from now on: read_only, coding or full
    #[arg(long, value_name = "LEVEL")]
    #[serde(with = "AsText")]
    pub access: Option<Access>,
    /// From now on, have it wait for an `answer` to its questions, and to what its access would refuse
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ask: bool,
    /// From now on, refuse those without asking
    #[arg(long, conflicts_with = "ask")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_ask: bool,
    /// Work in this directory from now on
    #[arg(long, value_name = "DIR", value_parser = path(), value_hint = ValueHint::AnyPath)]
    #[serde(deserialize_with = "text_or_bytes")]
    pub cwd: Option<OsString>,
    /// From now on, run this line with `sh -c` when the agent has finished, and fail the work unless it exits 0 [default: the last turn's check]
    #[arg(long, value_name = "COMMAND")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<CheckLine>,
    /// Run no check from now on
    #[arg(long, conflicts_with = "verify")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_verify: bool,
    /// After a failed check, resume the agent and check again, up to this many times (20 at most) [default: as the last turn]
    #[arg(long, value_name = "N")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repairs: Option<Repairs>,
}

impl LaunchOptions {
    /// Asks for `draft` to be admitted with these options, on this host or for another one.
    pub(crate) fn request(&self, draft: Execution) -> Result<Request> {
        let general = &self.general;
        let draft = Execution {
            omit_result: general.no_store_result,
            service: general.service,
            schedule: self.schedule().stored(),
            ..draft
        };
        let timeout = general.timeout.map(|timeout| timeout.0);
        Ok(Request { timeout, ..Request::new(draft) }.with_labels(general.labels.clone())?)
    }

    pub(crate) fn schedule(&self) -> Schedule {
        let many = &self.many;
        Schedule {
            pool: many.pool.clone(),
            max_parallel: many.max_parallel.map(|slots| slots.0),
            retries: many.retries.map_or(0, |retries| retries.0),
            retry_delay_ms: many.retry_delay.map(|delay| milliseconds(delay.0)),
            // A launch that names the default policy is the same launch as one that names none.
            on_parent_exit: many.on_parent_exit.filter(|&it| it != OnParentExit::Abandon),
            cancel_children: many.cancel_children,
            ..Schedule::default()
        }
    }

    pub(crate) fn worktree(&self) -> Option<WorktreeRequest> {
        self.many.worktree.then(|| WorktreeRequest { branch: self.many.branch.clone() })
    }
}

/// Makes serde use the parser that clap uses, so that both refuse a value in the same words.
type AsText = As<Option<DisplayFromStr>>;

fn path() -> impl TypedValueParser<Value = OsString> {
    PathBufValueParser::new().map(OsString::from)
}

/// An MCP client gives a path as text. Another host gives its bytes, which need not be UTF-8.
fn text_or_bytes<'de, D: Deserializer<'de>>(source: D) -> Result<Option<OsString>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Path {
        Text(String),
        Bytes(Option<OsString>),
    }
    Ok(match Path::deserialize(source)? {
        Path::Text(text) => Some(text.into()),
        Path::Bytes(bytes) => bytes,
    })
}
