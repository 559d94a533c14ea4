//! Runs the work's check on the merged files, before the checkout is touched.

use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use agentctl_journal::internal::Check;
use walkdir::WalkDir;

use super::merge::{Edit, Merger, Tree, object_id};
use super::present::{Present, parents};
use super::target::onto;
use super::watchdog::Watchdog;
use crate::call::Call;
use crate::call::error::{Error, NotApplied, Result};
use crate::platform::helper::Setup;
use crate::workspace::changes::{Scan, Staging};
use crate::workspace::disk::{copy_file, copy_tree, disk_has_room, is_present, remove_tree};
use crate::workspace::git::{Checkout, LOCATION_VARIABLES};
use crate::workspace::worktree::{Claim, Loan, begin_copy, park, unpark};

/// How much of the end of a failed check's output is shown.
const SHOWN_BYTES: usize = 2 << 10;
const MAX_LINE_BYTES: usize = 16 << 20;

pub(super) struct Trial<'a> {
    pub scan: Scan<'a>,
    pub claim: &'a Claim<'a>,
    pub merger: &'a Merger<'a>,
    pub present: &'a Present<'a>,
    pub merged: &'a Tree,
    pub watchdog: Option<&'a Watchdog>,
}

impl Trial<'_> {
    /// Fails unless `check` passes in `directory`, which is in the worktree.
    pub fn run(&self, check: &Check, directory: &Path, time: Duration) -> Result<()> {
        let call = self.scan.call;
        let note = |group| self.watchdog.iter().for_each(|watchdog| watchdog.note_check(group));
        let ran = self.set_up().map(|()| run_check(call, check, directory, time, note));
        note(None);
        unpark(self.claim.site).map_err(failed)?;
        call.check_stopped()?;
        let Some(Failure { how, output }) = ran? else { return Ok(()) };
        let onto = onto(call, self.merger.shadow.checkout);
        Err(NotApplied::CheckFailed { command: check.command.clone(), how, output, onto }.into())
    }

    /// Gives the worktree's path to what the checkout would be, with the worktree's ignored files.
    fn set_up(&self) -> Result<()> {
        let site = self.claim.site;
        let checkout = self.merger.shadow.checkout;
        let edits = self.merger.edits(&self.merger.work, self.merged)?;
        // The merge has read only the files that it touches. The others are copied as they are.
        let mut unstaged = self.scan.unstaged(checkout, &self.present.index)?;
        unstaged.retain(|path| !self.present.seen.contains_key(path));
        let differing = BTreeSet::from_iter(edits.iter().map(|it| &it.path).chain(&unstaged));

        let worktree = site.checkout(self.scan.call, self.scan.limit)?;
        let mut lent = self.scan.ignored_directories(&worktree)?;
        lent.retain(|it| !differing.iter().any(|path| overlap(it.as_ref(), path.as_ref())));
        let is_copied = |path: &Path| !lent.contains(path.as_os_str());
        check_room(site.path(), is_copied, &checkout.top, &unstaged)?;

        let copy = begin_copy(self.claim).map_err(failed)?;
        copy_tree(site.path(), &copy, is_copied).map_err(failed)?;
        let written = copy.with_file_name("merged");
        fs::create_dir(&written).map_err(failed)?;
        self.merger.write_out(self.merged, &edits, &written)?;
        for edit in &edits {
            // A submodule keeps the files that the worktree has for it.
            if edit.after.as_ref().is_none_or(|blob| !blob.is_submodule()) {
                replace(&copy, edit.path.as_ref(), &written).map_err(failed)?;
            }
        }
        for path in &unstaged {
            replace(&copy, path.as_ref(), &checkout.top).map_err(failed)?;
        }
        self.give_own_git_dir(&copy, &worktree, &edits)?;
        let differing = differing.into_iter().cloned().collect();
        park(self.claim, &Loan { directories: lent.into_iter().collect(), differing })
            .map_err(failed)
    }

    /// With the worktree's own `HEAD` and index, what the merge has brought in would look like the
    /// work's uncommitted changes: `git grep` would miss the new files, and `git diff --exit-code`
    /// would fail. So the copy gets a `HEAD` in which `edits` are committed, and an index with all
    /// the merged files.
    fn give_own_git_dir(&self, copy: &Path, worktree: &Checkout, edits: &[Edit]) -> Result<()> {
        // A new index would take the files that a sparse checkout leaves out for deleted ones.
        let is_sparse = worktree.git_dir.join("info/sparse-checkout").exists();
        let Some(head) = &worktree.head else { return Ok(()) };
        if edits.is_empty() || is_sparse {
            return Ok(());
        }
        let shadow = &self.merger.shadow;
        let staging = Staging::new(shadow, "trial");
        staging.git().bytes(&["read-tree", head.as_str()])?;
        staging.set(edits.iter().map(|edit| (edit.path.as_os_str(), edit.after.as_ref())))?;
        let [commit] = self.merger.commits(head, [&object_id(staging.tree()?)?])?;
        self.merger.store(self.scan.call, &[&commit, self.merged], head)?;
        staging.git().bytes(&["read-tree", self.merged.as_str()])?;

        let git_dir = copy.with_file_name("git");
        let write = || {
            fs::create_dir(&git_dir)?;
            fs::write(git_dir.join("HEAD"), commit.as_str())?;
            fs::write(
                git_dir.join("commondir"),
                shadow.checkout.common_dir.as_os_str().as_bytes(),
            )?;
            fs::copy(shadow.path("trial"), git_dir.join("index"))?;
            // The work may have made it a link, which must not be written through.
            fs::remove_file(copy.join(".git"))?;
            fs::write(copy.join(".git"), [b"gitdir: ", git_dir.as_os_str().as_bytes()].concat())
        };
        write().map_err(failed)
    }
}

fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

fn check_room(
    worktree: &Path,
    is_copied: impl Fn(&Path) -> bool,
    checkout: &Path,
    unstaged: &BTreeSet<OsString>,
) -> Result<()> {
    let is_copied = |it: &walkdir::DirEntry| it.path().strip_prefix(worktree).is_ok_and(&is_copied);
    let own = WalkDir::new(worktree).into_iter().filter_entry(is_copied).flatten();
    let files = own.map(|it| it.into_path()).chain(unstaged.iter().map(|it| checkout.join(it)));
    let bytes: u64 = files.filter_map(|it| it.symlink_metadata().ok()).map(|it| it.len()).sum();
    if disk_has_room(worktree, bytes) {
        return Ok(());
    }
    Err(failed(format!("the disk has no room for {bytes} bytes. Free some, or pass --force")))
}

/// Makes `path` in `copy` the file that it is in `source`, or no file if it is none there.
fn replace(copy: &Path, path: &Path, source: &Path) -> io::Result<()> {
    let is_file = |path: &Path| path.symlink_metadata().is_ok_and(|it| !it.is_dir());
    let is_wanted =
        is_file(&source.join(path)) && !parents(path).any(|it| is_file(&source.join(it)));
    // From the outside in, so that no link of the work's is followed.
    for above in Vec::from_iter(parents(path)).into_iter().rev().map(|it| copy.join(it)) {
        if is_file(&above) && !is_wanted {
            return Ok(());
        } else if is_file(&above) {
            fs::remove_file(&above)?;
        }
        if is_wanted && !is_present(&above) {
            fs::create_dir(&above)?;
        }
    }
    let target = copy.join(path);
    if is_file(&target) {
        fs::remove_file(&target)?;
    }
    if is_wanted {
        remove_tree(&target);
        return copy_file(&source.join(path), &target);
    }
    // Git has no empty directories, and one could still be imported as a package.
    let _ = parents(path).try_for_each(|above| fs::remove_dir(copy.join(above)));
    Ok(())
}

struct Failure {
    /// It completes a sentence that begins with the command.
    how: String,
    output: String,
}

fn run_check(
    call: &Call,
    check: &Check,
    directory: &Path,
    time: Duration,
    note_group: impl Fn(Option<u32>),
) -> Option<Failure> {
    let mut command = call
        .check_command(check, directory, |shell| call.unattributed_command(shell, "/".as_ref()));
    for name in LOCATION_VARIABLES {
        command.env_remove(name);
    }
    let began = Instant::now();
    let mut in_time = || began.elapsed() < time && call.check_stopped().is_ok();
    let mut tail = VecDeque::<u8>::new();
    let mut keep = |bytes: &[u8]| {
        tail.extend(bytes);
        tail.drain(..tail.len().saturating_sub(SHOWN_BYTES));
    };
    let run = || {
        let setup = Setup {
            max_output_bytes: MAX_LINE_BYTES,
            ends_with_thread: true,
            ..Setup::within(time)
        };
        let mut shell = setup.start(command)?;
        note_group(Some(shell.id()));
        while let Some(line) = shell.line(&mut in_time)? {
            keep(line.strip_suffix(b"\n").unwrap_or(line));
            keep(b"\n");
            if !in_time() {
                return Err(io::ErrorKind::TimedOut.into());
            }
            shell.allow(time);
        }
        // Whatever it has left running is in a directory that is about to be deleted.
        shell.kill();
        let finished = shell.finish(&mut in_time)?;
        keep(&finished.stdout);
        keep(finished.stderr_tail.as_bytes());
        io::Result::Ok(finished.status)
    };
    let how = match run() {
        Ok(status) if status.success() => return None,
        Ok(status) => format!("ended with {status}"),
        Err(_) if began.elapsed() >= time => format!("was stopped after {time:?}: see --timeout"),
        Err(error) => format!("could not be run to its end: {error}"),
    };
    Some(Failure { how, output: String::from_utf8_lossy(tail.make_contiguous()).into() })
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::system("lay out the merged files for the check", cause)
}
