//! The journal: whether it can be read, who may read it, and what kind of file system it is on.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use agentctl_guard::internal::{shell_line, uncommitted};
use agentctl_journal::internal::{Table, resolve};
use agentctl_runtime::call::sandbox;
use agentctl_runtime::platform::{FileSystem, file_system};
use agentctl_runtime::{Call, Error};
use nix::unistd::{AccessFlags, access};

use super::{Check, Finding};

const MOVE_IT: &str = "set AGENTCTL_STATE_HOME to a directory of your own on a local disk";

pub(super) fn examine(call: &Call) -> [Check; 5] {
    let path = resolve(call.journal().path());
    let directory = path.ancestors().skip(1).find(|above| above.is_dir()).unwrap_or(Path::new("/"));
    [
        contents(call).named("journal"),
        permissions(call, &path, call.journal().side_files().root(), directory)
            .named("journal.permissions"),
        storage(directory).named("journal.file_system"),
        outcomes(call).named("journal.outcomes"),
        panics(call).named("owner.panic"),
    ]
}

/// Only the counts: reading every row is the job of `data verify`.
fn contents(call: &Call) -> Finding {
    let counted = call.journal().read_complete(call.read_deadline(), |snapshot| {
        if !snapshot.exists() {
            return Ok(None);
        }
        snapshot.check_counts()?;
        Ok(Some((snapshot.sealed_count(Table::Executions)?, snapshot.sealed_count(Table::Open)?)))
    });
    let path = call.journal().path().display();
    let logs = call.journal().side_files().logs();
    match counted {
        Ok(None) if fs::read_dir(&logs).is_ok_and(|mut files| files.next().is_some()) => {
            Finding::warning(
                format!("{path} is missing, but {} holds the logs of earlier work", logs.display()),
                "put the journal back, or remove that directory if its work is no longer wanted",
            )
        }
        Ok(None) => Finding::Ok(format!("{path} will be created by the first launch")),
        Ok(Some((all, open))) => Finding::Ok(format!("{path}: {open} open of {all} executions")),
        Err(Error::Journal(error)) => {
            Finding::problem(format!("{path}: {error}"), call.journal_remedy(&error))
        }
        Err(error) => Finding::problem(format!("{path}: {error}"), MOVE_IT),
    }
}

fn outcomes(call: &Call) -> Finding {
    let files = call.journal().side_files();
    let kept = |id| {
        let why = files.uncommitted(id)?;
        match call.read(|snapshot| Ok(snapshot.find(id)?)) {
            Ok(Some(record)) => uncommitted(files, &record),
            Ok(None) | Err(_) => Some(why),
        }
    };
    let kept: Vec<_> = files.spare_ids().into_iter().filter_map(kept).collect();
    let Some(last) = kept.iter().max_by_key(|why| why.ended_at) else {
        return Finding::Ok("none is waiting to be committed".into());
    };
    let count = kept.len();
    let id = last.execution_id;
    Finding::problem(
        format!("{count} kept aside and not committed, such as that of {id}: {}", last.cause),
        format!("{}. `agentctl reconcile` commits any that their owners cannot", last.remedy),
    )
}

fn panics(call: &Call) -> Finding {
    let path = call.journal().side_files().owner_panic();
    let Ok(message) = fs::read(&path) else { return Finding::Ok("none".into()) };
    let remove = shell_line(["rm", &path.to_string_lossy()]);
    Finding::warning(
        format!("an owner crashed at {}", String::from_utf8_lossy(&message).replace('\n', " ")),
        format!("please report it, and then: {remove}"),
    )
}

fn permissions(call: &Call, journal: &Path, side_files: &Path, directory: &Path) -> Finding {
    let ours: Vec<_> = [journal, side_files].into_iter().filter(|path| path.exists()).collect();
    let to_create_in = (ours.len() < 2).then_some(directory);
    for path in ours.iter().copied().chain(to_create_in) {
        if let Err(error) = access(path, AccessFlags::R_OK | AccessFlags::W_OK) {
            let fix = sandbox::unwritable_journal_remedy(&call.environment)
                .unwrap_or_else(|| format!("make it writable, or {MOVE_IT}"));
            return Finding::problem(format!("{}: {}", path.display(), error.desc()), fix);
        }
    }
    let is_shared = |path: &&Path| path.metadata().is_ok_and(|file| file.mode() & 0o077 != 0);
    let shared: Vec<_> = ours.into_iter().filter(is_shared).filter_map(Path::to_str).collect();
    if shared.is_empty() {
        return Finding::Ok("writable, and private".into());
    }
    let fix = shell_line(["chmod", "go="].into_iter().chain(shared));
    Finding::warning("other users have access to what agents answered", fix)
}

fn storage(directory: &Path) -> Finding {
    match file_system(directory) {
        Ok(FileSystem::Local) => Finding::Ok("local".into()),
        Ok(FileSystem::Memory) => Finding::warning("in memory, so a reboot loses it", MOVE_IT),
        Ok(FileSystem::Shared(kind)) => Finding::problem(
            format!("on {kind}, whose locks cannot be trusted to protect it or to prove life"),
            MOVE_IT,
        ),
        Err(error) => Finding::warning(format!("of unknown kind: {error}"), MOVE_IT),
    }
}
