//! Shows a command's output while its launcher waits for it, by following its logs.

use std::thread;

use agentctl_guard::internal::{Interrupt, Interruption};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::Stream;
use agentctl_runtime::logs::LogQuery;
use agentctl_runtime::{Call, Error, Result, query};

use crate::output::{self, Aside, Format, Reply};

/// Runs `wait`, and takes what has been shown meanwhile out of its reply.
pub(super) fn while_streaming(
    call: &Call,
    id: ExecutionId,
    format: Format,
    wait: impl FnOnce() -> Result<Reply>,
) -> Result<Reply> {
    let mut follower = call.with_timeout(None);
    follower.interrupt = Interrupt::default();
    // A document must have stdout to itself.
    let to_stdout = format == Format::Content;
    thread::scope(|scope| {
        let follower = &follower;
        let start = |stream, to_stdout| {
            let thread = thread::Builder::new();
            thread.spawn_scoped(scope, move || follow(follower, id, stream, to_stdout))
        };
        let followers = [start(Stream::Stdout, to_stdout), start(Stream::Stderr, false)];
        let reply = wait();
        if !reply.as_ref().is_ok_and(|reply| reply.delivery.is_some()) {
            follower.interrupt.raise(Interruption::Leave);
        }
        let [stdout, stderr] = followers.map(|thread| {
            let thread = thread.map_err(|error| Error::system("start a thread", error))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        let mut reply = reply?;
        if to_stdout && reply.delivery.is_some() {
            // If stdout failed, the delivery is dropped here, and the work stays open. If it was
            // the log that failed, the answer supplies the rest.
            let shown = stdout?;
            let stored = reply.content.len();
            reply.content.drain(..shown.min(stored));
            if shown > stored {
                reply.forget_truncation();
            }
            if stderr.is_ok() {
                reply.asides.retain(|aside| !matches!(aside, Aside::Stderr(_)));
            }
        }
        Ok(reply)
    })
}

/// Returns how many bytes were shown.
fn follow(call: &Call, id: ExecutionId, stream: Stream, to_stdout: bool) -> Result<usize> {
    let query = LogQuery { id, stream, offset: 0, limit: u64::MAX, follow: true, live: true };
    let mut shown = 0;
    query::copy_log(call, &query, &mut |bytes| {
        shown += bytes.len();
        if to_stdout {
            output::write_stdout(bytes)?
        } else {
            output::write_stderr(bytes)
        }
        Ok(())
    })?;
    Ok(shown)
}
