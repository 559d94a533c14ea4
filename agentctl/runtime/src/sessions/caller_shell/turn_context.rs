//! Reads the permission profile of one of Codex's turns from the thread's transcript.
//!
//! The policy that comes with a call can be that of an earlier turn: when the person or an editor
//! changes it, Codex may go on sending the old one. The transcript has the one that its shell is under.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use memchr::memmem;
use serde_json::Value;

use crate::call::environment::Environment;

/// Transcripts are in `sessions/YEAR/MONTH/DAY`.
const DATE_LEVELS: u8 = 3;

/// `None` if the thread keeps no transcript, as under `--ephemeral`.
pub fn recorded_profile(environment: &Environment, thread: &str, turn: &str) -> Option<Value> {
    let sessions = super::codex::home(environment)?.join("sessions");
    let transcript = find(&sessions, &format!("-{thread}.jsonl"), DATE_LEVELS)?;
    let lines = BufReader::new(File::open(transcript).ok()?).split(b'\n').map_while(Result::ok);
    let profile_in = |line: Vec<u8>| {
        // Most lines are long, and not worth parsing.
        memmem::find(&line, br#""type":"turn_context""#)?;
        let entry: Value = serde_json::from_slice(&line).ok()?;
        if entry["type"] != "turn_context" || entry["payload"]["turn_id"] != turn {
            return None;
        }
        entry["payload"].get("permission_profile").filter(|it| it.is_object()).cloned()
    };
    lines.filter_map(profile_in).last()
}

/// The file `levels` below `directory` whose name ends with `suffix`. Later dates are searched first.
fn find(directory: &Path, suffix: &str, levels: u8) -> Option<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(directory).ok()?.flatten().map(|it| it.path()).collect();
    paths.sort();
    let mut newest_first = paths.into_iter().rev();
    match levels {
        0 => newest_first.find(|path| path.to_string_lossy().ends_with(suffix) && path.is_file()),
        _ => newest_first.find_map(|path| find(&path, suffix, levels - 1)),
    }
}
