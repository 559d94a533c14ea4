//! A queue of real agents that meets a usage limit.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use agentctl_testkit::{ModelServer, Outage, RealCli, Reply};

use crate::sandbox_with;

const TASKS: [&str; 3] = ["Task one.", "Task two.", "Task three."];
/// Without a pause, the next task would make its request in a fraction of this.
const LIMIT_SECONDS: u64 = 8;

fn pauses_a_queue(cli: RealCli) {
    let is_queued = Arc::new(OnceLock::new());
    // The task of each request, and whether the request came before the reset.
    let requests = Arc::new(Mutex::new(Vec::new()));
    let server = ModelServer::start({
        let is_queued = Arc::clone(&is_queued);
        let requests = Arc::clone(&requests);
        let reset = OnceLock::new();
        move |conversation| {
            let () = is_queued.wait();
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
            let resets_at = *reset.get_or_init(|| now.as_secs() + LIMIT_SECONDS);
            let is_early = now < Duration::from_secs(resets_at);
            let task = TASKS.into_iter().find(|task| conversation.contains(task)).unwrap();
            requests.lock().unwrap().push((task, is_early));
            if is_early {
                Reply::Outage(Outage::UsageLimit { resets_at })
            } else {
                Reply::say("Done.")
            }
        }
    });
    let mut sandbox = sandbox_with(cli, &server);
    if cli == RealCli::Claude {
        sandbox.env.extend(RealCli::CLAUDE_SUBSCRIPTION.map(|(name, it)| (name.into(), it.into())));
    }
    let launch = ["delegate", "--detach", "--harness", cli.harness(), "--model", cli.model()];
    let queue = ["--max-parallel", "1", "--retries", "1", "--retry-delay", "0"];
    let ids = TASKS.map(|task| sandbox.run([&launch[..], &queue, &[task]].concat()).id());
    is_queued.set(()).unwrap();

    for id in &ids {
        let done = sandbox.agentctl(["await", id]).spawn().finish_however_long().result();
        assert_eq!(done["outcome"]["content"]["text"], "Done.");
    }
    let [one, two, three] = TASKS;
    let expected = [(one, true), (one, false), (two, false), (three, false)];
    assert_eq!(*requests.lock().unwrap(), expected);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_limit_pauses_a_queue_of_claude_code_with_no_request_until_the_reset() {
    pauses_a_queue(RealCli::Claude);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_limit_pauses_a_queue_of_codex_with_no_request_until_the_reset() {
    pauses_a_queue(RealCli::Codex);
}
