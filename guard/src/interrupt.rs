//! Lets another thread wake a wait, or end it.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

/// Why a caller has stopped waiting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    /// The caller is going away, as after SIGTERM. The work should go on.
    Leave,
    /// The caller no longer wants what it has just launched, as after Ctrl-C.
    Abort,
}

/// Clones share their state. Once raised, it stays raised.
#[derive(Debug, Clone, Default)]
pub struct Interrupt(Arc<Shared>);

/// Wakes the waits that sleep on an [`Interrupt`], without keeping it alive.
#[derive(Debug, Clone)]
pub struct Waker(Weak<Shared>);

#[derive(Debug, Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    on_wake: Option<fn()>,
}

#[derive(Debug, Default)]
struct State {
    raised: Option<Interruption>,
    wakes: u64,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Interrupt {
    /// For a caller that sleeps in a poll loop of its own. Its wakers also call `on_wake`.
    pub fn calling(on_wake: fn()) -> Self {
        Self(Arc::new(Shared { on_wake: Some(on_wake), ..Shared::default() }))
    }

    pub fn raise(&self, interruption: Interruption) {
        self.0.state().raised.get_or_insert(interruption);
        self.0.changed.notify_all();
    }

    pub fn raised(&self) -> Option<Interruption> {
        self.0.state().raised
    }

    pub fn waker(&self) -> Waker {
        Waker(Arc::downgrade(&self.0))
    }

    /// Sleeps for `longest` at most. `seen` counts the wakes that the caller has handled, so one
    /// that comes between two sleeps is not lost.
    pub fn sleep(&self, longest: Duration, seen: &mut u64) -> Result<(), Interruption> {
        let is_idle = |state: &mut State| state.raised.is_none() && state.wakes == *seen;
        let woken = self.0.changed.wait_timeout_while(self.0.state(), longest, is_idle);
        let (state, _) = woken.unwrap_or_else(PoisonError::into_inner);
        *seen = state.wakes;
        state.raised.map_or(Ok(()), Err)
    }
}

impl Waker {
    pub fn wake(&self) {
        if let Some(shared) = self.0.upgrade() {
            shared.state().wakes += 1;
            shared.changed.notify_all();
            if let Some(on_wake) = shared.on_wake {
                on_wake();
            }
        }
    }

    pub(crate) fn is_needed(&self) -> bool {
        self.0.strong_count() > 0
    }
}
