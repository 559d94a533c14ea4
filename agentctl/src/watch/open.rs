//! Lends the terminal to an agent's own interface, as `agentctl open` does, and takes it back.

use std::io;

use agentctl_runtime::Call;
use agentctl_runtime::task::open::Opening;

use super::action::{Target, command};
use super::screen::Screen;
use crate::text::{Line, Tone};

/// Returns what to report once the person has left the agent.
pub(super) fn open(call: &Call, screen: &mut Screen, target: &Target) -> io::Result<Line> {
    // The command would refuse too, but the view would cover its message at once.
    if let Err(error) = Opening::new(call, target.id) {
        return Ok(Line::new(Tone::Bad, format_args!("error: {}", call.explain(&error).message)));
    }
    let ended = screen.while_left(|| command(call, &["open"], target.id)?.status())?;
    let name = &target.name;
    Ok(match ended {
        Ok(status) if status.success() => Line::new(Tone::Good, format_args!("Back from {name}")),
        Ok(status) => Line::new(Tone::Bad, format_args!("Back from {name}, with {status}")),
        Err(error) => Line::new(Tone::Bad, error),
    })
}
