//! Which files of its checkout have changed since a command started.
//!
//! Nothing is noted at the launch. Git lists the files, and the time at which each last changed
//! says the rest. Listing reads no file's content, so Git runs no filter.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use agentctl_guard::internal::checkout_of;

use super::git::{Git, Limit, Writable, items};
use crate::call::Call;
use crate::documents::ExecutionDocument;

/// For all the results of one reply together. With the time to stop Git, it stays below 200 ms.
const TIME: Duration = Duration::from_millis(170);

#[derive(Debug)]
pub enum ChangedFiles {
    /// At least one, and the latest change first.
    Known(Vec<String>),
    /// This directory has lost or replaced an entry since the command ended, and Git cannot name it.
    Within(String),
    OutOfTime,
}

/// A path within a checkout, and when it last changed.
type Change = (SystemTime, PathBuf);

/// Both lists have the latest change first.
#[derive(Debug, Default)]
struct Changes {
    /// Those that have changed since the earliest start.
    files: Vec<Change>,
    /// A directory changes when it gains or loses an entry.
    directories: Vec<Change>,
}

/// Looks at each checkout once.
#[derive(derive_more::Debug)]
pub struct Freshness<'a> {
    call: &'a Call,
    #[debug(skip)]
    limit: Limit<'static>,
    earliest_start: Option<SystemTime>,
    /// `None` for a checkout that could not be listed in time.
    checkouts: HashMap<PathBuf, Option<Changes>>,
}

impl<'a> Freshness<'a> {
    /// `results` are all those that it will be asked about.
    pub fn new(call: &'a Call, results: &[ExecutionDocument]) -> Self {
        Self {
            call,
            limit: Limit::new(TIME, &|| false),
            earliest_start: results.iter().filter_map(last_start).min(),
            checkouts: HashMap::new(),
        }
    }

    /// `None` if nothing has changed, or the work ran in no checkout on this machine.
    pub fn changed_since_start(&mut self, work: &ExecutionDocument) -> Option<ChangedFiles> {
        let start = last_start(work)?;
        let directory = Path::new(work.settings.cwd.as_deref()?);
        if work.remote.is_some() || !directory.is_dir() {
            return None;
        }
        let top = checkout_of(directory)?;
        let home = self.call.environment.path("HOME").and_then(|home| home.canonicalize().ok());
        // A repository of dotfiles holds the whole home, and says nothing about any command.
        if home.as_ref().is_some_and(|home| home.starts_with(top)) {
            return None;
        }
        if !self.checkouts.contains_key(top) {
            let changes = self.changes(top, home.as_deref(), self.earliest_start?);
            self.checkouts.insert(top.into(), changes);
        }
        let Some(changes) = &self.checkouts[top] else { return Some(ChangedFiles::OutOfTime) };
        let names = Vec::from_iter(after(start, &changes.files).map(|it| it.display().to_string()));
        if !names.is_empty() {
            return Some(ChangedFiles::Known(names));
        }
        // While a command runs, its own temporary files come and go.
        let end = SystemTime::from(work.terminal_at?);
        for directory in after(end, &changes.directories) {
            match self.has_gained_entry(&top.join(directory), end) {
                None => return Some(ChangedFiles::OutOfTime),
                Some(true) => {}
                Some(false) => {
                    let name = Path::new(".").join(directory).display().to_string();
                    return Some(ChangedFiles::Within(name));
                }
            }
        }
        None
    }

    /// Among the files that Git does not ignore, and the directories that hold them. If Git is
    /// missing or refuses the checkout, there are none. `None` if the time has run out.
    fn changes(&self, top: &Path, home: Option<&Path>, since: SystemTime) -> Option<Changes> {
        self.limit.check().ok()?;
        let git = Git::as_user(&self.call.environment, top, self.limit)
            .inert()
            .without_programs_in(&Writable::default().and_around(top, home));
        let seconds = since.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs();
        let then = format!("HEAD@{{{}}}", seconds.saturating_sub(1));
        // All three start at once, so the tracked files are looked at while Git searches for others.
        let listings: [(&[&str], NameOf); 3] = [
            (&["ls-files", "-z", "--cached", "-t", "--recurse-submodules"], unless_sparse),
            (&["ls-files", "-z", "--others", "--exclude-standard"], whole),
            // After `git rm` or a change of branch, only the reflog leads to a file that is gone.
            (
                &["diff-index", "-z", "--cached", "--name-only", "--diff-filter=D", &then, "--"],
                whole,
            ),
        ];
        let mut changes = Changes::default();
        let mut directories = HashSet::new();
        for (listing, name_of) in listings.map(|(args, name_of)| (git.start(args, b""), name_of)) {
            let listed = listing.and_then(|running| running.finish()?.success());
            for name in items(&listed.unwrap_or_default()).filter_map(name_of) {
                self.limit.check().ok()?;
                let name = Path::new(OsStr::from_bytes(name));
                let time = last_change(&top.join(name)).filter(|&time| time > since);
                changes.files.extend(time.map(|time| (time, name.into())));
                for directory in name.ancestors().skip(1) {
                    if directories.contains(directory.as_os_str()) {
                        break;
                    }
                    directories.insert(directory.as_os_str().to_owned());
                    let time = top.join(directory).metadata().and_then(|it| it.modified()).ok();
                    changes.directories.extend(time.map(|time| (time, directory.into())));
                }
            }
            self.limit.check().ok()?;
        }
        for changes in [&mut changes.files, &mut changes.directories] {
            changes.sort_by(|one, other| other.0.cmp(&one.0).then(one.1.cmp(&other.1)));
            // Git lists a file more than once if it is in conflict, or was left by `git rm --cached`.
            changes.dedup();
        }
        Some(changes)
    }

    /// A new entry, such as a build's ignored log, explains why a directory has changed. So does
    /// any whose time of birth is not known. `None` if the time has run out.
    fn has_gained_entry(&self, directory: &Path, since: SystemTime) -> Option<bool> {
        let Ok(entries) = fs::read_dir(directory) else { return Some(true) };
        for entry in entries {
            self.limit.check().ok()?;
            if !entry.and_then(|it| it.metadata()?.created()).is_ok_and(|born| born <= since) {
                return Some(true);
            }
        }
        Some(false)
    }
}

/// Takes a file's name from an item of one of Git's listings.
type NameOf = fn(&[u8]) -> Option<&[u8]>;

fn whole(item: &[u8]) -> Option<&[u8]> {
    Some(item)
}

/// Each item has a tag, and S marks a file that a sparse checkout leaves out.
fn unless_sparse(item: &[u8]) -> Option<&[u8]> {
    match item {
        [b'A'..=b'R', b' ', name @ ..] => Some(name),
        _ => None,
    }
}

fn last_start(work: &ExecutionDocument) -> Option<SystemTime> {
    let last_attempt = work.outcome.as_ref().and_then(|outcome| outcome.attempts.last());
    last_attempt.map(|attempt| attempt.started_at).or(work.started_at).map(SystemTime::from)
}

fn after(time: SystemTime, changes: &[Change]) -> impl Iterator<Item = &Path> {
    changes.iter().take_while(move |change| change.0 > time).map(|change| change.1.as_path())
}

/// A file that is gone has the time of its directory, which may be later than its removal. A
/// repository that Git lists as a whole has none.
fn last_change(path: &Path) -> Option<SystemTime> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => None,
        Ok(found) => inode_time(&found),
        Err(_) => inode_time(&path.ancestors().find_map(|above| above.symlink_metadata().ok())?),
    }
}

/// No copy or move can set this time back.
fn inode_time(found: &Metadata) -> Option<SystemTime> {
    let since_epoch =
        Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since_epoch)
}
