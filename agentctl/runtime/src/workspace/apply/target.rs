//! Finds the checkout that a worktree's changes belong in, and whether it may be changed now.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use agentctl_guard::internal::{checkout_of, git_directory};
use agentctl_journal::internal::Workspace;

use crate::call::Call;
use crate::call::error::{Busy, Error, NotApplied, Result};
use crate::workspace::disk::real;
use crate::workspace::git::{Checkout, Git, Limit, Writable, operation_in_progress};
use crate::workspace::worktree;

/// Editors and prompts run `git status` all the time, and each run locks the index for a moment.
const INDEX_PATIENCE: Duration = Duration::from_secs(2);

/// The top of the checkout that `worktree` was made from.
///
/// An earlier release did not record that. Its worktrees go to the checkout that the caller is in,
/// if that belongs to the same repository, and otherwise to the repository's main one.
pub(super) fn find_top(call: &Call, worktree: &Workspace, caller_is_in: &Path) -> Result<PathBuf> {
    let repository = Path::new(worktree.worktree_of.as_deref().unwrap_or_default());
    if !repository.is_dir() {
        let worktree = worktree.path.as_str().into();
        return Err(NotApplied::RepositoryMoved { repository: repository.into(), worktree }.into());
    }
    let belongs = |top: &Path| {
        checkout_of(top) == Some(top) && git_directory(top).as_deref() == Some(repository)
    };
    let caller_is_in = real(&caller_is_in.join("."));
    let is_users = |top: &&Path| belongs(top) && !top.starts_with(worktree::directory(call));
    let top = match (&worktree.made_from, checkout_of(&caller_is_in).filter(is_users)) {
        (Some(recorded), _) => outliving(call, recorded.into())?,
        (None, Some(callers)) => callers.into(),
        (None, None) => main_checkout(call, repository),
    };
    if belongs(&top) { Ok(top) } else { Err(NotApplied::CheckoutGone(top).into()) }
}

/// The MCP server runs outside its caller's sandbox. It writes in a checkout for such a caller only
/// if the caller has sent a policy that allows that.
pub(super) fn check_sandbox(call: &Call, top: &Path) -> Result<()> {
    let is_sandboxed = call.client.as_ref().is_some_and(|client| client.is_sandboxed);
    if is_sandboxed && !call.confinement().is_some_and(|policy| policy.may_write(top)) {
        return Err(Error::OutsideSandbox(format!("changes to the checkout {}", top.display())));
    }
    Ok(())
}

/// A child's worktree is made from its parent's, which may have been removed or set aside since.
/// The child's changes then belong where the parent's would.
fn outliving(call: &Call, mut top: PathBuf) -> Result<PathBuf> {
    let mut seen = HashSet::new();
    while !top.exists()
        && top.parent() == Some(&worktree::directory(call))
        && let Some(id) = top.file_name().and_then(|name| name.to_str()?.parse().ok())
        && seen.insert(id)
        && let Some(parent) = call.read(|snapshot| Ok(snapshot.find(id)?))?
        && let Some(made_from) = parent.worktree().and_then(|it| it.made_from.as_ref())
    {
        top = made_from.into();
    }
    Ok(top)
}

fn main_checkout(call: &Call, repository: &Path) -> PathBuf {
    let git = Git::for_repository(&call.environment, repository, Limit::usual());
    // A submodule's Git directory is not inside its checkout, and names it.
    let named = git.text(&["config", "core.worktree"]);
    real(&repository.join(named.as_deref().unwrap_or("..")))
}

pub(super) fn read_checkout(
    call: &Call,
    worktree: &Workspace,
    top: &Path,
    limit: Limit<'_>,
) -> Result<Checkout> {
    Checkout::at(&call.environment, top, Writable::by_caller_of(worktree), limit)
}

/// Fails if Git is in the middle of something. Its `--abort` would take our changes with it.
pub(super) fn check_at_rest(checkout: &Checkout) -> Result<()> {
    match operation_in_progress(&checkout.git_dir) {
        Some(operation) => Err(busy(checkout, Busy::Operation(operation))),
        None => wait_for_index(checkout),
    }
}

pub(super) fn wait_for_index(checkout: &Checkout) -> Result<()> {
    let lock = checkout.index().with_extension("lock");
    let began = Instant::now();
    while lock.exists() {
        if began.elapsed() > INDEX_PATIENCE {
            return Err(busy(checkout, Busy::Locked(lock)));
        }
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

pub(super) fn busy(checkout: &Checkout, why: Busy) -> Error {
    NotApplied::CheckoutBusy { top: checkout.top.clone(), why }.into()
}

/// What the work would be rebased on: the checkout's branch, or else its commit.
pub(super) fn onto(call: &Call, checkout: &Checkout) -> String {
    let refs = checkout.refs(&call.environment, Limit::usual());
    let branch = refs.text(&["symbolic-ref", "--quiet", "--short", "HEAD"]);
    branch.unwrap_or_else(|_| checkout.head.iter().map(ToString::to_string).collect())
}
