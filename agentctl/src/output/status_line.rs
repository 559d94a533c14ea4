//! One line on a terminal's stderr that is redrawn in place, and wiped before anything is printed.

use std::sync::{Mutex, MutexGuard, PoisonError};

use indicatif::{ProgressBar, ProgressStyle};

fn shown() -> MutexGuard<'static, Option<ProgressBar>> {
    static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);
    SHOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `text` must be free of control characters. It is cut to the terminal's width.
pub fn show_status(text: String) {
    if let Ok(style) = ProgressStyle::with_template("  {wide_msg}") {
        shown().get_or_insert_with(|| ProgressBar::no_length().with_style(style)).set_message(text);
    }
}

pub fn wipe_status() {
    shown().take().inspect(ProgressBar::finish_and_clear);
}
