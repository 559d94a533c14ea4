//! What each real CLI makes of a provider that fails, and what agentctl makes of that.

use std::time::{Duration, SystemTime};

use agentctl_journal::internal::Timestamp;
use agentctl_testkit::{ModelServer, Outage, RealCli, Reply};
use serde_json::Value;

use crate::sandbox_with;
use crate::support::{Sandbox, wait_for};

const TWO_HOURS: Duration = Duration::from_hours(2);
/// The outages that end every CLI at once, once its own retries are off.
const OUTAGES: [(Outage, &str); 7] = [
    (Outage::OutOfCredit, "out_of_credit"),
    (Outage::RateLimitInStream, "rate_limit"),
    (Outage::DroppedInStream, "network"),
    (Outage::Authentication, "authentication"),
    (Outage::RateLimit, "rate_limit"),
    (Outage::Overloaded, "overloaded"),
    (Outage::OverloadedInStream, "overloaded"),
];

/// A CLI, and the variables that choose its route or its account.
type Route = (RealCli, &'static [(&'static str, &'static str)]);

const CLAUDE: Route = (RealCli::Claude, &RealCli::CLAUDE_SUBSCRIPTION);
const CODEX_SERVER: Route = (RealCli::Codex, &[]);
const CODEX_EXEC: Route = (RealCli::Codex, &[("CODEX_API_KEY", "dummy")]);

fn launch((cli, variables): Route, server: &ModelServer) -> (Sandbox, String) {
    let mut sandbox = sandbox_with(cli, server);
    // Neither a whole hour from UTC nor, for most of the day, on the same date.
    let variables = variables.iter().chain(&[("TZ", "XYZ-13:45")]);
    sandbox.env.extend(variables.map(|(name, value)| ((*name).into(), (*value).into())));
    let flags = ["delegate", "--detach", "--harness", cli.harness(), "--model", cli.model()];
    let id = sandbox.run([&flags[..], &["THE PROMPT"]].concat()).id();
    (sandbox, id)
}

fn failure(route: Route, outage: Outage) -> Value {
    let server = ModelServer::start(move |_| Reply::Outage(outage));
    let (sandbox, id) = launch(route, &server);
    let ran = sandbox.agentctl(["await", &id]).spawn().finish_however_long();
    ran.exits(11).json["error"]["details"]["outcome"]["failure"].clone()
}

fn assert_causes(route: Route, outages: &[(Outage, &str)]) {
    for &(outage, cause) in outages {
        let failure = failure(route, outage);
        assert_eq!(failure["cause"], cause, "{route:?} {outage:?}: {failure}");
    }
}

/// The reset is never early, and at most `slack` late.
fn assert_usage_limit(route: Route, slack: Duration) {
    let limit = Outage::usage_limit_for(TWO_HOURS);
    let Outage::UsageLimit { resets_at } = limit else { unreachable!() };
    let exact = Timestamp::from(SystemTime::UNIX_EPOCH + Duration::from_secs(resets_at));
    let failure = failure(route, limit);
    assert_eq!(failure["cause"], "usage_limit", "{route:?}: {failure}");
    let reported: Timestamp = failure["resets_at"].as_str().unwrap().parse().unwrap();
    assert!((exact..=exact.after(slack)).contains(&reported), "{route:?} at {exact}: {failure}");
}

#[test]
#[ignore = "needs the real CLIs"]
fn claude_and_codex_name_the_cause_and_the_reset() {
    for (route, slack) in [(CLAUDE, 0), (CODEX_SERVER, 0), (CODEX_EXEC, 60)] {
        assert_usage_limit(route, Duration::from_secs(slack));
        assert_causes(route, &OUTAGES[..3]);
    }
}

#[test]
#[ignore = "slow"]
fn exhaustive_outages_have_their_causes_in_the_clis_that_can_give_up_at_once() {
    for route in [CLAUDE, CODEX_SERVER, CODEX_EXEC] {
        assert_causes(route, &OUTAGES[3..]);
        assert_causes(route, &[(Outage::Dropped, "network")]);
    }
    for cli in [RealCli::Omp, RealCli::Gemini] {
        assert_usage_limit((cli, &[]), Duration::from_mins(1));
        assert_causes((cli, &[]), &OUTAGES);
        assert_causes((cli, &[]), &[(Outage::DailyQuota, "usage_limit")]);
    }
}

/// OpenCode's retries cannot be turned off, and the other outages take it over a minute each.
#[test]
#[ignore = "needs the real CLIs"]
fn opencode_names_the_cause_of_what_it_soon_gives_up_on() {
    assert_usage_limit((RealCli::OpenCode2, &[]), Duration::from_mins(1));
    for cli in [RealCli::OpenCode1, RealCli::OpenCode2] {
        assert_causes((cli, &[]), &[OUTAGES[0], OUTAGES[3]]);
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn the_inbox_shows_that_opencode_1_sits_out_a_limit() {
    let limit = Outage::usage_limit_for(TWO_HOURS);
    let server = ModelServer::start(move |_| Reply::Outage(limit));
    let (sandbox, id) = launch((RealCli::OpenCode1, &[]), &server);
    let listed =
        wait_for("it is in the inbox", || sandbox.ok(["inbox"])["executions"].get(0).cloned());
    assert_eq!(listed["reasons"][0]["code"], "running_without_progress", "{listed}");
    let status = sandbox.run(["status", &id, "--output", "text"]).text();
    assert!(status.contains("no progress for ") && status.contains("usage limit"), "{status}");
    let log = sandbox.run(["logs", &id, "--stderr", "--output", "text"]).success().text();
    assert!(log.contains("stream error") && !log.contains("THE PROMPT"), "{log}");
    assert_eq!(server.request_count(), 1);
}
