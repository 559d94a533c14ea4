use std::collections::BTreeSet;
use std::fs;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentctl_guard::internal::subscribe;
use agentctl_journal::internal::{
    Destination, EventKind, Execution, Subscription, SubscriptionId, now,
};
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::documents::{Problem, Warning};
use agentctl_runtime::{Call, Error, Result, notify};

use crate::args;
use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The execution to be told of
    #[arg(long, value_name = "ID")]
    execution: Reference,
    /// Append to a file, write to a Unix socket, or run a command
    #[arg(long, value_name = "file|unix|command")]
    destination: Destination,
    /// The file, the socket or the program
    #[arg(long, value_name = "PATH")]
    target: PathBuf,
    /// An argument for the command; may be repeated
    #[arg(long = "arg", value_name = "VALUE", allow_hyphen_values = true)]
    args: Vec<String>,
    /// What to be told of; may be repeated [default: both]
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',')]
    kinds: Vec<Kind>,
    /// How long to wait for events
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = args::duration)]
    ttl: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum Kind {
    Terminal,
    Attention,
}

pub(super) fn run(args: &Args, call: &Call) -> Result<Reply> {
    if args.ttl.is_zero() {
        return Err(Problem::usage(
            "invalid_ttl",
            "a --ttl of 0 would never be told: give a longer one",
        )
        .into());
    }
    if !args.args.is_empty() && args.destination != Destination::Command {
        return Err(Problem::usage(
            "invalid_arguments",
            "--arg goes only with --destination command",
        )
        .into());
    }
    let target = target(args, call)?;
    let execution = call.read(|snapshot| args.execution.find(call, snapshot))?;
    let kinds =
        if args.kinds.is_empty() { &[Kind::Terminal, Kind::Attention] } else { &args.kinds[..] };
    let kinds = BTreeSet::from_iter(kinds).into_iter().map(|kind| match kind {
        Kind::Terminal => EventKind::Terminal,
        Kind::Attention => EventKind::Attention,
    });
    let created_at = now();
    let subscription = Subscription {
        id: SubscriptionId::generate().map_err(|error| Error::system("make an ID", error))?,
        execution_id: execution.id,
        destination: args.destination,
        target: target.display().to_string(),
        args: args.args.clone(),
        kinds: kinds.collect(),
        created_at,
        expires_at: created_at.after(args.ttl),
        cancelled_at: None,
        configured: false,
        inherited: false,
    };
    subscribe(call.journal(), &subscription)?;
    notify::dispatch_and_linger(call, execution.id);

    let needed =
        if args.destination == Destination::File { target.parent() } else { Some(&*target) };
    let missing = needed.filter(|path| !path.exists()).map(|path| {
        let message =
            format!("{} does not exist: nothing can be delivered until it does", path.display());
        Warning::new("subscription_target_missing", message)
    });
    Ok(super::show(call, subscription.id)?.warn(missing).warn(unwatched(&execution)))
}

/// Some work has no owner here that would send the notification.
fn unwatched(execution: &Execution) -> Option<Warning> {
    let message = if execution.state.is_terminal() {
        return None;
    } else if execution.remote.is_some() {
        "this work runs elsewhere, so its end is noticed only while something awaits it"
    } else if execution.embedded {
        "this turn runs inside another program, so only `reconcile` sends word of its end"
    } else {
        return None;
    };
    Some(Warning::new("subscription_does_not_cover", message))
}

/// Absolute, since it is used later, by another process, in another directory.
fn target(args: &Args, call: &Call) -> Result<PathBuf> {
    let target = match args.destination {
        Destination::Command => call.programs().locate(args.target.as_os_str(), Path::new(""))?,
        Destination::File | Destination::Unix => args.target.clone(),
    };
    let target = call.environment.printable_path(&target, "target")?;
    let is_journal = |real| fs::canonicalize(call.journal().path()).is_ok_and(|own| own == real);
    let problem = match args.destination {
        _ if target.is_dir() => "is a directory",
        Destination::File if fs::canonicalize(&target).is_ok_and(is_journal) => "is the journal",
        Destination::Unix if SocketAddr::from_pathname(&target).is_err() => {
            "is too long for a socket"
        }
        _ => return Ok(target),
    };
    let message = format!("the target {} {problem}: choose another", target.display());
    Err(Problem::usage("invalid_target", message).into())
}
