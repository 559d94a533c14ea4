//! Asks a CLI which version it is.

use agentctl_journal::internal::Failure;

use crate::args::CommandLine;
use crate::driver::ProcessExit;
pub use crate::protocol::Version;
use crate::protocol::{Probe, Program, TurnRequest};

/// Whether a turn can take its CLI's two-way route, which `oldest` is the first version to have.
/// If in doubt it cannot, because the one-way route works everywhere.
pub fn can_converse(
    turn: &TurnRequest,
    probe: &mut Probe,
    oldest: Version,
) -> Result<bool, Failure> {
    Ok(match turn.program {
        Program::Packaged(version) => version >= oldest,
        Program::Direct => ask(turn, probe)? >= Some(oldest),
        Program::Wrapper => false,
    })
}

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
