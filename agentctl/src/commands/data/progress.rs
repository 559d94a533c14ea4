//! One line on a terminal that says how far a long command is.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use agentctl_journal::internal::{Progress, spawn_thread};
use indicatif::{ProgressBar, ProgressStyle};

use crate::output::Format;

/// The time between two draws. A command that finishes sooner shows no progress.
const REDRAW: Duration = Duration::from_millis(250);

pub(super) fn with_progress<T>(format: Format, work: impl FnOnce(&Progress) -> T) -> T {
    let wanted = match format {
        Format::Text => true,
        // If the export goes to the terminal too, the line would be drawn into the middle of it.
        Format::Content => !io::stdout().is_terminal(),
        Format::Json | Format::Brief => false,
    };
    let progress = Arc::new(Progress::default());
    let (working, done) = mpsc::channel();
    let shown = Arc::clone(&progress);
    let painter = (wanted && io::stderr().is_terminal())
        .then(|| spawn_thread(move || paint(&shown, &done, &line())));
    let result = work(&progress);
    drop(working);
    let _ = painter.map(|painter| painter.map(|thread| thread.join()));
    result
}

fn line() -> ProgressBar {
    let style = ProgressStyle::with_template("{msg}");
    style.map_or_else(|_| ProgressBar::hidden(), |style| ProgressBar::no_length().with_style(style))
}

/// Shows the journal's counters until the sender of `done` is dropped.
fn paint(progress: &Progress, done: &Receiver<()>, line: &ProgressBar) {
    while done.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout) {
        line.set_message(match progress.read() {
            None => continue,
            Some((phase, 0, None)) => phase.to_string(),
            Some((phase, done, None)) => format!("{phase}: {done}"),
            Some((phase, done, Some(total))) => format!("{phase}: {done} of {total}"),
        });
    }
    line.finish_and_clear();
}

#[cfg(test)]
mod tests {
    use agentctl_journal::internal::Phase;

    use super::*;

    #[test]
    fn progress_is_drawn_while_work_lasts_and_then_wiped() {
        let progress = Progress::default();
        let (working, done) = mpsc::channel();
        progress.begin(Phase::Removing, Some(7));
        progress.set_done(3);
        let line = ProgressBar::hidden();
        let watched = line.clone();
        std::thread::spawn(move || {
            let _ = (0..100).find(|_| {
                std::thread::sleep(REDRAW);
                !watched.message().is_empty()
            });
            drop(working);
        });
        paint(&progress, &done, &line);
        assert_eq!((&*line.message(), line.is_finished()), ("removing: 3 of 7", true));
    }
}
