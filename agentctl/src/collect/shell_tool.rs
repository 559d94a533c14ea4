//! Shell tools that stop listening to a command but let it run on. A collector that outlasted one
//! would print to nobody and then acknowledge.

use std::time::Duration;

use agentctl_harness::CLIS;
use agentctl_runtime::Call;
use agentctl_runtime::documents::Warning;

use crate::output::Reply;

/// A wait that gives up at its limit still delivers what has ended by then.
const DELIVERY_GRACE: Duration = Duration::from_secs(1);

/// When a wait must give up, counted from the start of the command.
pub fn shell_tool_limit(call: &Call) -> Option<Duration> {
    let mut tools = CLIS.iter().filter_map(|cli| cli.shell_tool.as_ref());
    tools
        .find(|tool| call.environment.variable(tool.marker).is_some())
        .map(|tool| tool.longest_wait)
}

/// A busy journal or a sandbox can keep a wait from giving up in time. It then prints what it has,
/// and acknowledges nothing.
pub fn leave_open_if_late(call: &Call, mut reply: Reply) -> Reply {
    let elapsed = call.started.elapsed();
    let is_late = shell_tool_limit(call).is_some_and(|limit| elapsed > limit + DELIVERY_GRACE);
    let Some(dropped) = reply.delivery.take_if(|_| is_late) else { return reply };
    let message =
        "the shell tool may have stopped listening, so this result is not marked collected";
    let collect = dropped
        .results()
        .first()
        .map(|first| call.suggest().collect("Mark it collected", first.id()));
    reply.warn([Warning::new("result_left_uncollected", message)]).suggest(collect)
}
