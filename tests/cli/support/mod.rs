//! What the black-box tests and the real-CLI tests share.

#![allow(dead_code, reason = "each of the two test programs uses a part")]

mod agent;
mod asker;
mod call;
mod children;
mod documents;
mod git;
mod guarding;
mod limited;
mod mcp;
pub mod release;
mod sandbox;
mod session;
#[cfg(target_os = "linux")]
pub mod tracer;

use std::time::{Duration, Instant};

pub use call::*;
pub use documents::*;
pub use mcp::*;
pub use sandbox::*;
#[allow(unused_imports, reason = "only one of the two test programs uses it")]
pub use session::*;

/// Only a test that has failed waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `probe` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::from_millis(2));
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
