//! The runtime as a long-lived front end uses it: many calls, here in the test's own process.

use std::time::Duration;
use std::{fs, thread};

use agentctl_guard::internal::Interruption;
use agentctl_journal::ExecutionId;
use agentctl_runtime::call::caller::Caller;
use agentctl_runtime::call::environment::Environment;
use agentctl_runtime::launch::{Launch, PreparedLaunch, Work};
use agentctl_runtime::task::LaunchOptions;
use agentctl_runtime::{Call, Error, Options, Runtime, Stopped, collect};

use crate::support::{AGENTCTL, Sandbox, wait_until};

fn runtime(sandbox: &Sandbox) -> Runtime {
    let environment = Environment::new(sandbox.env.clone(), sandbox.home().into());
    Runtime::new(AGENTCTL.into(), Options::default(), &environment).unwrap()
}

/// A call from the session `name` of a CLI, which works in a directory of that name.
fn call(runtime: &Runtime, sandbox: &Sandbox, session_variable: &str, name: &str) -> Call {
    fs::create_dir_all(sandbox.path(name)).unwrap();
    let own = [(session_variable.into(), name.into()), ("WHO".into(), name.into())];
    runtime.call(Environment::new(sandbox.env.clone().into_iter().chain(own), sandbox.path(name)))
}

fn launch(call: &Call, script: &str) -> ExecutionId {
    let argv = ["sh", "-c", script].map(Into::into).into();
    let work = Work::Command { argv, adapter: None, cwd: None, host: None };
    let options = LaunchOptions::default();
    let launch = Launch { work, options, input: Vec::new(), detached: false };
    let mut launch = PreparedLaunch::new(call, launch).unwrap();
    launch.start(call).unwrap().execution.id
}

fn collect_children(call: &Call) -> Result<collect::CollectedChildren, Error> {
    let caller = call.read(|snapshot| Caller::identify(call, snapshot))?;
    let patience = collect::Patience::UntilAllEnd;
    collect::children(call, &collect::Selection::Children(caller), false, patience, |_, _, _| true)
}

#[test]
fn one_runtime_serves_two_callers_each_as_itself_and_in_its_own_directory() {
    let sandbox = Sandbox::new();
    let runtime = runtime(&sandbox);
    let callers =
        [("CLAUDE_CODE_SESSION_ID", "claude", "left"), ("CODEX_THREAD_ID", "codex", "right")];
    let count = |(_, provider, session): (&str, &str, &str), field: &str| {
        sandbox.ok(["children", "--provider", provider, "--native-session-id", session])[field]
            .clone()
    };
    let [left, right] = thread::scope(|scope| {
        let waits = callers.map(|(variable, _, name)| {
            let call = call(&runtime, &sandbox, variable, name);
            scope.spawn(move || {
                launch(&call, r#"gate both; echo "$WHO in $(basename "$PWD")""#);
                (collect_children(&call).unwrap(), call)
            })
        });
        wait_until("both wait at once", || {
            callers.iter().all(|&caller| count(caller, "covered") == 1)
        });
        sandbox.open("both");
        waits.map(|wait| wait.join().unwrap())
    });
    for ((collected, _), expected) in [(&left, "left in left\n"), (&right, "right in right\n")] {
        let answers = collected.delivery.results().iter().map(|result| result.answer());
        assert_eq!(Vec::from_iter(answers), [expected.as_bytes()]);
    }

    collect::acknowledge(&left.1, left.0.delivery).unwrap();
    drop(right);
    assert_eq!(callers.map(|caller| count(caller, "count")), [0, 1]);
}

#[test]
fn a_deadline_or_an_interrupt_ends_only_its_own_call() {
    let sandbox = Sandbox::new();
    let runtime = runtime(&sandbox);
    let [patient, interrupted, hurried] =
        [(); 3].map(|()| call(&runtime, &sandbox, "CLAUDE_CODE_SESSION_ID", "one"));
    let id = launch(&patient, "gate end; echo done");
    let wait = |call: &Call| collect::one(call, id, true, false);
    thread::scope(|scope| {
        let (goes_on, ends) = (scope.spawn(|| wait(&patient)), scope.spawn(|| wait(&interrupted)));
        let waiters = || runtime.journal.side_files().live_waiters(|_| true).len();
        wait_until("both wait", || waiters() == 2);
        interrupted.interrupt.raise(Interruption::Leave);
        assert!(matches!(ends.join().unwrap(), Err(Error::Stopped(Stopped::Interrupted(_)))));
        let timed_out = wait(&hurried.with_timeout(Some(Duration::ZERO)));
        assert!(matches!(timed_out, Err(Error::Stopped(Stopped::Timeout))));

        assert_eq!(waiters(), 1);
        sandbox.open("end");
        assert_eq!(goes_on.join().unwrap().unwrap().delivery.results()[0].answer(), b"done\n");
    });
}
