//! Asks a CLI which version it is.

use agentctl_journal::internal::Failure;

use crate::args::CommandLine;
use crate::driver::ProcessExit;
use crate::protocol::{Probe, TurnRequest};

/// Major, minor and patch.
pub type Version = [u32; 3];

/// Returns `None` if the CLI ran but did not report a version.
pub fn ask(turn: &TurnRequest, probe: &mut Probe) -> Result<Option<Version>, Failure> {
    let reply = probe(CommandLine::new(turn).args(&["--version"]).without_prompt())?;
    if reply.exit != ProcessExit::Code(0) {
        return Ok(None);
    }
    Ok(find_version(&String::from_utf8_lossy(&reply.stdout)))
}

pub fn find_version(text: &str) -> Option<Version> {
    text.split(|character: char| !character.is_ascii_digit() && character != '.').find_map(parse)
}

fn parse(word: &str) -> Option<Version> {
    let mut numbers = word.split('.').map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}
