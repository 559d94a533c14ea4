//! Tells whether Git has stopped in the middle of something.

use std::path::Path;

/// What Git keeps in a checkout's Git directory while each operation waits to be continued.
const OPERATIONS: [(&str, &str); 7] = [
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase or `git am`"),
    ("MERGE_HEAD", "a merge"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("sequencer", "a cherry-pick or a revert"),
    ("BISECT_LOG", "a bisection"),
];

/// The operation's name in a sentence.
pub fn operation_in_progress(git_dir: &Path) -> Option<&'static str> {
    let found = OPERATIONS.iter().find(|(file, _)| git_dir.join(file).exists());
    found.map(|(_, operation)| *operation)
}
