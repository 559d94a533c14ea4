//! One file for each command: its arguments, and a function from them to a reply.

pub mod answer;
mod apply;
mod await_;
mod await_any;
pub mod cancel;
pub mod children;
mod completions;
mod continue_;
mod data;
mod delegate;
mod diff;
mod discard;
mod dismiss;
mod dispatch;
mod doctor;
mod events;
mod hold_variables;
mod hook;
mod id;
mod identity;
pub mod inbox;
pub mod log_lines;
pub mod logs;
mod man;
mod mcp;
mod open;
mod receipt;
mod recent;
mod reconcile;
mod result;
mod resume;
mod run;
mod schema;
mod setup;
mod status;
pub mod steer;
mod subscribe;
mod tree;
mod version;
mod watch;
mod watchdog;

use std::io::IsTerminal;

use agentctl_journal::ExecutionId;
use agentctl_runtime::call::bubblewrap;
use agentctl_runtime::sessions::caller_shell::holder;
use agentctl_runtime::task::handoff;
use agentctl_runtime::{Call, Error, Result, notify, owner, remote, server};
use clap::Subcommand;

use crate::output::{self, Format, Reply};

// Deferred, so that a process builds the flags of its own command only.
#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a command as a recorded execution
    Run(run::Args),
    /// Hand a task to a coding agent
    Delegate(delegate::Args),
    /// Give an agent's session another turn
    Continue(continue_::Args),
    /// Give a message to an agent that has not ended
    Steer(steer::Args),
    /// Answer what an agent asks: allow it, deny it, or reply to its question
    Answer(answer::Args),
    /// Go on with work that a reboot or a usage limit has interrupted
    Resume(resume::Args),
    /// Go on with an agent's session yourself, in its own terminal UI
    Open(open::Args),
    /// Hand a task to a Multica fleet
    Dispatch(dispatch::Args),

    /// Wait for work to end, and collect its result
    Await(await_::Args),
    /// Wait for the first of several executions to end, and collect it
    AwaitAny(await_any::Args),
    /// Collect a result without waiting
    Result(result::Args),
    /// Mark results as collected without reading them
    Dismiss(dismiss::Args),
    /// Stop work
    Cancel(cancel::Args),
    /// Merge a worktree's changes into the checkout that it was made from
    Apply(apply::Args),
    /// Give a worktree's changes up
    Discard(discard::Args),

    /// List everything that needs somebody
    Inbox(inbox::Args),
    /// List the open children of the caller, or of an execution
    Children(children::Args),
    /// Show one execution
    Status(status::Args),
    /// List executions, newest first
    Recent(recent::Args),
    /// Show parents, turns and children, with what they cost
    Tree(tree::Args),
    /// Watch the inbox and the running work, full screen
    Watch(watch::Args),
    /// Show an execution's output
    Logs(logs::Args),
    /// Show what an execution has changed, as a patch for `git apply`
    Diff(diff::Args),
    /// Show an execution's life
    Events(events::Args),
    /// Show who agentctl takes the caller to be
    Identity,

    /// Put the sessions that you start yourself under the guard
    Setup(setup::Args),
    /// Check the journal, the config, the agent CLIs and their hooks
    Doctor(doctor::Args),
    /// Answer an agent CLI's hook, as installed by setup
    #[command(subcommand)]
    Hook(hook::Args),
    /// Serve launching and collecting as MCP tools, on stdio
    Mcp(mcp::Args),

    /// Be told when work ends or needs attention
    #[command(subcommand)]
    Subscribe(subscribe::Args),
    /// Settle work whose owner is lost, and retry undelivered notifications
    Reconcile(reconcile::Args),
    /// Clean up, check, copy or repair the journal
    #[command(subcommand)]
    Data(data::Args),
    /// Print the JSON Schema of a document
    Schema(schema::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Print or install the man pages
    Man(man::Args),
    /// Work with IDs
    #[command(subcommand)]
    Id(id::Args),

    /// The Go tool's spelling of --version
    #[command(hide = true)]
    Version,
    #[command(name = handoff::SUBCOMMAND, hide = true)]
    Owner,
    #[command(name = remote::SUBCOMMAND, hide = true)]
    Remote,
    #[command(name = notify::SUBCOMMAND, hide = true)]
    Notifier { id: ExecutionId },
    #[command(name = agentctl_runtime::collect::late_reader::SUBCOMMAND, hide = true)]
    Receipt(receipt::Args),
    #[command(name = agentctl_runtime::workspace::watchdog::SUBCOMMAND, hide = true)]
    Watchdog(watchdog::Args),
    #[command(name = holder::SUBCOMMAND, hide = true)]
    HoldVariables { cli: String },
    #[command(name = bubblewrap::SUBCOMMAND, hide = true)]
    Confine {
        sandbox: String,
        #[arg(last = true, required = true)]
        argv: Vec<std::ffi::OsString>,
    },
}

impl Command {
    /// `parser` builds the whole command line's parser, for the commands that describe it.
    pub fn run(&self, call: &Call, format: Format, parser: fn() -> clap::Command) -> Result<Reply> {
        match self {
            Self::Run(args) => run::run(args, call, format),
            Self::Delegate(args) => delegate::run(args, call, format),
            Self::Continue(args) => continue_::run(args, call, format),
            Self::Steer(args) => steer::run(args, call),
            Self::Answer(args) => answer::run(args, call),
            Self::Open(args) => open::run(args, call),
            Self::Dispatch(args) => dispatch::run(args, call, format),
            Self::Await(args) => await_::run(args, call, format),
            Self::AwaitAny(args) => await_any::run(args, call, format),
            Self::Result(args) => result::run(args, call, format),
            Self::Resume(args) => resume::run(args, call),
            Self::Dismiss(args) => dismiss::run(args, call),
            Self::Cancel(args) => cancel::run(args, call, format),
            Self::Apply(args) => apply::run(args, call),
            Self::Discard(args) => discard::run(args, call),
            Self::Inbox(args) => inbox::run(args, call),
            Self::Children(args) => children::run(args, call, format),
            Self::Status(args) => status::run(args, call),
            Self::Recent(args) => recent::run(args, call),
            Self::Tree(args) => tree::run(args, call),
            Self::Watch(args) => watch::run(args, call),
            Self::Logs(args) => logs::run(args, call, format),
            Self::Diff(args) => diff::run(args, call, format),
            Self::Events(args) => events::run(args, call),
            Self::Identity => identity::run(call),
            Self::Setup(args) => setup::run(args, call),
            Self::Doctor(args) => doctor::run(args, call),
            Self::Hook(args) => hook::run(args, call),
            Self::Reconcile(args) => reconcile::run(args, call),
            Self::Subscribe(args) => subscribe::run(args, call),
            Self::Data(args) => data::run(args, call, format),
            Self::Schema(args) => schema::run(args),
            Self::Completions(args) => completions::run(args, parser()),
            Self::Man(args) => man::run(args, parser()),
            Self::Id(args) => id::run(args),
            Self::Version => Ok(version::run()),
            Self::Notifier { id } => notify::serve(call, *id).map(|()| Reply::default()),
            Self::Receipt(args) => Ok(receipt::run(args, call)),
            Self::Watchdog(args) => watchdog::run(args, call),
            Self::HoldVariables { cli } => hold_variables::run(call, cli),
            Self::Confine { sandbox, argv } => {
                let Err(error) = bubblewrap::enter(&call.environment, sandbox, argv);
                Err(Error::system("confine the command", error))
            }
            Self::Remote => {
                let stdout = output::raw(std::io::stdout())
                    .map_err(|error| Error::system("use stdout", error))?;
                server::serve(call, std::io::stdin().lock(), stdout);
                Ok(Reply::default())
            }
            // `main` runs it.
            Self::Mcp(_) => Ok(Reply::default()),
            Self::Owner => owner::serve(call).map(|()| Reply::default()),
        }
    }

    /// Whether stdout is to carry the work's output or its patch, unless a flag asks for a document.
    pub fn streams(&self) -> bool {
        matches!(self, Self::Run(run::Args { stream: true, .. }))
            || (matches!(self, Self::Diff(_)) && !std::io::stdout().is_terminal())
    }

    /// Whether stdout is to carry an answer's bytes and nothing else.
    pub fn wants_content(&self) -> bool {
        match self {
            Self::Run(run::Args { launch, .. })
            | Self::Delegate(delegate::Args { launch, .. })
            | Self::Dispatch(dispatch::Args { launch, .. })
            | Self::Continue(continue_::Args { launch, .. }) => launch.content,
            Self::Await(await_::Args { content, .. })
            | Self::Result(result::Args { content, .. })
            | Self::Diff(diff::Args { content, .. })
            | Self::Logs(logs::Args { content, .. }) => *content,
            Self::Data(data::Args::Export(args)) => args.to.is_none(),
            Self::Inbox(args) => args.count,
            Self::Hook(_) | Self::Mcp(_) => true,
            _ => false,
        }
    }
}
