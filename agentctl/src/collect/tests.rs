//! Collecting costs time and memory in proportion to the work. Both are counted at the allocator.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

use agentctl_benches::{Launcher, Recorder};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{OwnerLock, now};
use agentctl_runtime::call::caller::Caller;
use agentctl_runtime::call::environment::Environment;
use agentctl_runtime::collect::{Candidates, Patience, Selection, any};
use agentctl_runtime::{Call, Error, Options, Runtime, Stopped};
use tempfile::TempDir;

use super::{AwaitChildren, Checks};
use crate::output::Format;

thread_local! {
    /// How often this thread has allocated, and how many bytes in all.
    static ALLOCATED: Cell<[usize; 2]> = const { Cell::new([0, 0]) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let [calls, bytes] = ALLOCATED.get();
        ALLOCATED.set([calls + 1, bytes + layout.size()]);
        // SAFETY: the caller keeps the same contract for this function.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from `System.alloc`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// A parent and its children, which have ended or are owned by this process.
struct Family {
    call: Call,
    parent: Caller,
    children: Vec<ExecutionId>,
    _owners: Vec<OwnerLock>,
    _directory: TempDir,
}

impl Family {
    fn new(children: usize, have_ended: bool) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let environment =
            Environment::new([("HOME".into(), directory.path().into())], directory.path().into());
        let runtime = Runtime::new("agentctl".into(), Options::default(), &environment).unwrap();
        runtime.journal.create().unwrap();
        let recorded = Recorder::write(&runtime.journal, now(), |record| {
            let parent = record.launch(Launcher::Unknown)?;
            let launch = |_| record.launch(Launcher::Parent(parent));
            let children = (0..children).map(launch).collect::<Result<Vec<_>, _>>()?;
            for &child in children.iter().filter(|_| have_ended) {
                record.finish(child)?;
            }
            Ok((record.finish(parent)?, children))
        });
        let (parent, children) = recorded.unwrap();
        let own = |&id| runtime.journal.side_files().lock_owner(id).unwrap().unwrap();
        Self {
            _owners: children.iter().filter(|_| !have_ended).map(own).collect(),
            call: runtime.call(environment).with_timeout((!have_ended).then_some(Duration::ZERO)),
            parent: Caller::of_execution(parent),
            children,
            _directory: directory,
        }
    }

    /// Returns how many results were delivered.
    fn await_children(&self, format: Format) -> usize {
        let (selection, max_bytes) = (Selection::Children(self.parent.clone()), Some(100_000_000));
        let wait = AwaitChildren {
            selection,
            checks: Checks::default(),
            max_bytes,
            ignore_attention: false,
            patience: Patience::UntilAllEnd,
            format,
        };
        let reply = wait.wait(&self.call).unwrap();
        reply.render(format, Some(&self.call));
        reply.delivery.unwrap().results().len()
    }
}

/// Four times the children may cost five times as much. Quadratic growth would cost sixteen.
#[track_caller]
fn assert_linear(have_ended: bool, operation: impl Fn(&Family)) {
    let [few, many] = [40, 160].map(|children| {
        let family = Family::new(children, have_ended);
        ALLOCATED.set([0, 0]);
        operation(&family);
        ALLOCATED.get()
    });
    let is_linear = few.iter().zip(many).all(|(&few, many)| few < many && many <= 5 * few);
    assert!(is_linear, "allocations and bytes grew from {few:?} to {many:?}");
}

#[test]
fn the_cost_of_collecting_is_linear_in_the_results() {
    for format in [Format::Json, Format::Brief] {
        assert_linear(true, |it| assert_eq!(it.await_children(format), it.children.len()));
    }
}

#[test]
fn the_cost_of_a_wait_is_linear_in_the_executions_awaited() {
    assert_linear(false, |it| assert_eq!(it.await_children(Format::Json), 0));
    assert_linear(false, |it| {
        let waited = any(&it.call, Candidates::Named(&it.children), false);
        assert!(matches!(waited, Err(Error::Stopped(Stopped::Timeout))), "{waited:?}");
    });
}
