//! Whether a CLI's idle sessions will be woken.

use std::path::Path;
use std::time::Instant;

use agentctl_harness::WakeRoute;
use agentctl_runtime::Call;

use super::{Finding, switches};
use crate::hook;
use crate::setup::Guardable;

const HELD_BACK: &str = "so the stop hook has a session wait for its children";

pub(super) fn examine(
    call: &Call,
    cli: Guardable,
    program: Option<&Path>,
    deadline: Instant,
) -> Finding {
    let name = cli.name;
    let queue = |codex| hook::wake::check_queue(codex, deadline);
    match cli.integration.wake {
        None => Finding::Ok(format!("{name} cannot be woken, {HELD_BACK}")),
        Some(_) if !cli.wakes(call) => Finding::warning(
            format!("not installed, {HELD_BACK}"),
            format!("agentctl setup {name}"),
        ),
        Some(WakeRoute::Queue) if program.map(queue).is_some_and(|checked| checked.is_err()) => {
            Finding::warning(
                format!("`{name} queue` does not answer, {HELD_BACK}"),
                format!("upgrade {name}"),
            )
        }
        Some(_) => switches::allow_list_ignored(call, cli).unwrap_or_else(|| {
            Finding::Ok("a session in a terminal is woken when its children end".into())
        }),
    }
}
