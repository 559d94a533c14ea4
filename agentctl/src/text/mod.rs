//! The text form of every document, for people.

mod changes;
mod execution;
mod line;
mod listings;
mod page;
pub mod requests;
mod rows;
mod stat;
mod tree;
pub mod verification;
pub mod words;

use agentctl_runtime::documents::{NextAction, Problem, Warning};
pub use agentctl_runtime::logs::is_unprintable;

pub use self::changes::overlap_note;
pub use self::execution::{evidence, summary};
pub use self::line::{Line, Tone, neutralise};
pub use self::listings::{Section, inbox_listing, inbox_tally, is_plain_result, main_reason};
pub use self::page::{Page, colours, without_default_journal};
pub use self::rows::{Layout, Row};
pub use self::stat::{FileStat, file_stats, stat_lines};
pub use self::tree::family_rows;
pub use self::words::Mark;

pub trait Text {
    fn text(&self, page: &mut Page);
}

/// What goes to stderr beside a document in text or an answer's bytes.
pub fn notes(error: Option<&Problem>, warnings: &[Warning], actions: &[NextAction]) -> String {
    if error.is_none() && warnings.is_empty() && actions.is_empty() {
        return String::new();
    }
    let mut page = Page::for_stderr();
    let mut note = |tone, kind, message: &str| {
        let (first, rest) = message.split_once('\n').unwrap_or((message, ""));
        page.hang(Line::new(tone, kind), Tone::Plain, first);
        page.quote(rest);
    };
    for warning in warnings {
        note(Tone::Warning, "warning: ", &warning.message);
    }
    if let Some(error) = error {
        note(Tone::Bad, "error: ", &error.message);
        requests::show(&mut page, &error.requests());
        page.next_actions(&error.next_actions);
    }
    page.next_actions(actions);
    page.finish()
}
