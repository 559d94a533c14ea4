//! A detached process that delivers for one that cannot afford to wait for a destination: a
//! collector with a time limit, or an owner whose work is still running.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use agentctl_journal::ExecutionId;

use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::platform;

/// Owners outlive an upgrade and start the new binary by this name, so it must not change.
pub const SUBCOMMAND: &str = "__courier";
/// What one call will spend, in all, on seeing its notifications arrive.
const LINGER: Duration = Duration::from_secs(1);

/// Starts a notifier if anything is owed for `id`. If that fails, it stays owed.
///
/// The socket reaches its end when the notifier does.
pub fn dispatch(call: &Call, id: ExecutionId) -> Option<UnixStream> {
    let owed = call.read(|snapshot| super::queued_for(snapshot, id));
    owed.ok().filter(|owed| !owed.is_empty()).and_then(|_| start(call, id).ok())
}

/// As [`dispatch`], but waits briefly, so that a quick destination has the notification by the
/// time the call returns. Nothing waits for `notify.command`, which no program depends on.
pub fn dispatch_and_linger(call: &Call, id: ExecutionId) {
    let Some(mut notifier) = dispatch(call, id) else { return };
    let has_subscriber = call.read(|snapshot| {
        Ok(snapshot.subscriptions(&snapshot.execution(id)?)?.iter().any(|it| !it.configured))
    });
    if !has_subscriber.unwrap_or(false) {
        return;
    }
    let until = call.notifications_deadline.get_or_init(|| Instant::now() + LINGER);
    // A timeout of zero is refused, which is just as good.
    if notifier.set_read_timeout(Some(until.saturating_duration_since(Instant::now()))).is_ok() {
        let _ = notifier.read(&mut [0]);
    }
}

fn start(call: &Call, id: ExecutionId) -> io::Result<UnixStream> {
    let mut command = call.own_command();
    command.args([SUBCOMMAND, &id.to_string()]);
    platform::spawn_detaching(command)
}

/// The whole life of a notifier.
pub fn serve(call: &Call, id: ExecutionId) -> Result<()> {
    platform::detach().map_err(|error| Error::system("detach the courier", error))?;
    let _ = std::env::set_current_dir("/");
    super::deliver(call, id)
}
