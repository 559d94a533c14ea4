//! How a CLI's own background commands have ended. The CLI reaps them, so only it can tell.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agentctl_harness::BackgroundEnd;

/// Written by the process of the CLI, and read by the children that were adopted from it.
#[derive(Debug, Clone, Default)]
pub(in crate::owner) struct Reports(Arc<Mutex<Board>>);

#[derive(Debug, Default)]
struct Board {
    ends: Vec<BackgroundEnd>,
    has_cli_exited: bool,
}

impl Reports {
    pub(in crate::owner) fn add(&self, end: BackgroundEnd) {
        self.board().ends.push(end);
    }

    pub(in crate::owner) fn close(&self) {
        self.board().has_cli_exited = true;
    }

    /// How the command with this id has ended, if it has. Once the CLI has exited every command
    /// has, and of one that it did not report nothing is known.
    pub(super) fn take(&self, id: &str) -> Option<BackgroundEnd> {
        let mut board = self.board();
        match board.ends.iter().position(|end| end.id == id) {
            Some(place) => Some(board.ends.remove(place)),
            None if board.has_cli_exited => {
                Some(BackgroundEnd { id: id.into(), exit_code: None, output: None })
            }
            None => None,
        }
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
