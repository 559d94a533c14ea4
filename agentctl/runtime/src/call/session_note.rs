//! The side file that says where a session with open children runs.
//!
//! A note is only a hint. Without it, the work is still in the inbox, so failures are ignored.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use agentctl_guard::internal::ChildQuery;
use agentctl_journal::internal::{Digest, Keys, OpenWork, Scope, SessionIdentity, now};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::call::error::Result;
use crate::call::{Call, input};
use crate::platform::{ProcessIdentity, replace_file};

const MAX_FILE_BYTES: u64 = 8 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SessionNote {
    pub(crate) session: SessionIdentity,
    /// Hashes of the directories in which it was seen.
    directories: Vec<Digest>,
    /// It is open in one of these. Empty if its CLI was not found.
    pub(crate) processes: Vec<ProcessIdentity>,
    /// Its process has gone on to another session.
    pub(crate) is_replaced: bool,
}

impl SessionNote {
    pub(crate) fn new(session: SessionIdentity) -> Self {
        Self { session, directories: Vec::new(), processes: Vec::new(), is_replaced: false }
    }

    /// Other files about the session add an extension to this, and are swept with it.
    pub(crate) fn path(call: &Call, session: Digest) -> PathBuf {
        directory(call).join(session.to_string())
    }

    pub(crate) fn read(call: &Call, session: Digest) -> Option<Self> {
        read(&Self::path(call, session))
    }

    pub(crate) fn all(call: &Call) -> Vec<Self> {
        let notes = files(call).filter(|(_, path)| path.extension().is_none());
        notes.filter_map(|(_, path)| read(&path)).collect()
    }

    pub(crate) fn write(&self, call: &Call) {
        let _ = replace(&Self::path(call, self.session.digest), self);
    }

    pub(crate) fn was_in(&self, directory: &Path) -> bool {
        self.directories.contains(&hash(directory))
    }

    pub(crate) fn add_directory(&mut self, directory: &Path) {
        if !self.was_in(directory) {
            self.directories.push(hash(directory));
        }
    }

    /// Records that it is open in one of `processes`. What was known before narrows that down.
    pub(crate) fn add_processes(&mut self, processes: &[ProcessIdentity]) {
        if processes.iter().any(|process| self.processes.contains(process)) {
            self.processes.retain(|process| processes.contains(process));
        } else if !processes.is_empty() {
            self.processes = processes.to_vec();
            self.is_replaced = false;
        }
    }

    /// Whether the session is known to be closed, or to have been replaced.
    pub(crate) fn has_ended(&self) -> bool {
        self.is_replaced
            || !self.processes.is_empty() && self.processes.iter().all(ProcessIdentity::has_ended)
    }

    pub(crate) fn had_clients(&self) -> bool {
        !self.processes.is_empty()
    }
}

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = input::read_limited(fs::File::open(path).ok()?, MAX_FILE_BYTES).ok()?;
    serde_json::from_slice(&bytes).ok()
}

/// Replaces the file in one step, since hooks and launches run side by side.
pub(crate) fn replace(path: &Path, value: &impl Serialize) -> io::Result<()> {
    replace_file(path, &serde_json::to_vec(value)?)
}

/// Removes the files of sessions that have nothing open any more.
pub(crate) fn sweep(call: &Call) {
    for (session, path) in files(call) {
        if has_open_work(call, session).is_ok_and(|is_open| !is_open) {
            let _ = fs::remove_file(path);
        }
    }
}

pub(crate) fn has_open_work(call: &Call, session: Digest) -> Result<bool> {
    let scope = Scope::Session(session);
    let keys = Keys::with_prefix(&scope.key());
    let open: Vec<OpenWork> = call.read(|snapshot| Ok(snapshot.first(&keys, 1)?))?;
    // Its work may also be in the scope of a command that it runs in, or of a collected child.
    Ok(!open.is_empty() || !ChildQuery::new(scope, now()).read(call.journal())?.is_empty())
}

fn directory(call: &Call) -> PathBuf {
    call.journal().side_files().root().join("sessions")
}

/// Notes, the files beside them, and the drafts of writers that were killed.
pub(crate) fn files(call: &Call) -> impl Iterator<Item = (Digest, PathBuf)> {
    let paths = fs::read_dir(directory(call)).into_iter().flatten().flatten().map(|it| it.path());
    paths.filter_map(|path| Some((path.file_stem()?.to_str()?.parse().ok()?, path)))
}

fn hash(directory: &Path) -> Digest {
    Digest::of(directory.as_os_str().as_encoded_bytes())
}
