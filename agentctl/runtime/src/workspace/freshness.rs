//! Which files of its checkout have changed since a command started.
//!
//! Nothing is noted at the launch. Git lists the files, and the time at which each last changed
//! says the rest. Listing reads no file's content, so Git runs no filter.

use std::collections::HashMap;
use std::ffi::OsStr;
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
    OutOfTime,
}

/// Looks at each checkout once.
#[derive(derive_more::Debug)]
pub struct Freshness<'a> {
    call: &'a Call,
    #[debug(skip)]
    limit: Limit<'static>,
    /// `None` for a checkout that could not be listed in time.
    checkouts: HashMap<PathBuf, Option<Vec<(SystemTime, PathBuf)>>>,
}

impl<'a> Freshness<'a> {
    pub fn new(call: &'a Call) -> Self {
        Self { call, limit: Limit::new(TIME, &|| false), checkouts: HashMap::new() }
    }

    /// `None` if nothing has changed, or the work ran in no checkout on this machine.
    pub fn changed_since_start(&mut self, work: &ExecutionDocument) -> Option<ChangedFiles> {
        let last_attempt = work.outcome.as_ref().and_then(|outcome| outcome.attempts.last());
        let start = SystemTime::from(last_attempt.map(|it| it.started_at).or(work.started_at)?);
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
            self.checkouts.insert(top.into(), self.list(top, home.as_deref(), start));
        }
        let Some(files) = &self.checkouts[top] else { return Some(ChangedFiles::OutOfTime) };
        let mut changed = Vec::from_iter(files.iter().filter(|(time, _)| *time > start));
        changed.sort_by(|one, other| other.0.cmp(&one.0).then(one.1.cmp(&other.1)));
        // A file that `git rm --cached` has left on the disk is listed twice.
        changed.dedup();
        let names = Vec::from_iter(changed.iter().map(|(_, path)| path.display().to_string()));
        (!names.is_empty()).then_some(ChangedFiles::Known(names))
    }

    /// The files that Git does not ignore, each with the time of its last change. If Git is missing
    /// or refuses the checkout, there are none. Those that Git had at `start` are among them.
    fn list(
        &self,
        top: &Path,
        home: Option<&Path>,
        start: SystemTime,
    ) -> Option<Vec<(SystemTime, PathBuf)>> {
        self.limit.check().ok()?;
        let git = Git::as_user(&self.call.environment, top, self.limit)
            .inert()
            .without_programs_in(&Writable::default().and_around(top, home));
        // The tracked files are looked at while Git still searches for the others.
        let listings =
            [&["--cached", "-t", "--deduplicate"][..], &["--others", "-t", "--exclude-standard"]]
                .map(|flags| git.start(&[&["ls-files", "-z"], flags].concat(), b""));
        // After `git rm` or a change of branch, only the reflog leads to a file that is gone.
        let seconds = start.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs();
        let then = format!("HEAD@{{{}}}", seconds.saturating_sub(1));
        let flags = ["diff-index", "--cached", "-z", "--name-only", "--diff-filter=D", &then, "--"];
        let removed = git.start(&flags, b"");
        let mut files = Vec::new();
        for (listing, is_tagged) in
            listings.map(|it| (it, true)).into_iter().chain([(removed, false)])
        {
            let listed = listing.and_then(|running| running.finish()?.success());
            for item in items(&listed.unwrap_or_default()) {
                self.limit.check().ok()?;
                let name = match item {
                    _ if !is_tagged => item,
                    [b'A'..=b'R' | b'?', b' ', name @ ..] => name,
                    // The tag S marks a file that a sparse checkout leaves out.
                    _ => continue,
                };
                let name = Path::new(OsStr::from_bytes(name));
                files.extend(last_change(&top.join(name)).map(|time| (time, name.into())));
            }
            self.limit.check().ok()?;
        }
        Some(files)
    }
}

/// This is the time of the inode, which no copy or move can set back. A file that is gone has that
/// of its directory, which may be later than its removal. A submodule has none.
fn last_change(path: &Path) -> Option<SystemTime> {
    let found = match path.symlink_metadata() {
        Ok(found) if found.is_dir() => return None,
        Ok(found) => found,
        Err(_) => path.ancestors().skip(1).find_map(|above| above.symlink_metadata().ok())?,
    };
    let since_epoch =
        Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since_epoch)
}
