//! The cause of a failure, and the time at which it passes.

use std::time::Duration;

use agentctl_journal::internal::FailureCause::{
    self, Authentication, Network, OutOfCredit, Overloaded, RateLimit, UsageLimit,
};
use agentctl_journal::internal::Timestamp;
use jiff::ZonedDateTime;
use jiff::tz::TimeZone;

use super::*;
use crate::outage::ModelError;

const BERLIN: &str = "CET-1CEST,M3.5.0,M10.5.0/3";
const FAILED: ProcessExit = ProcessExit::Code(1);

/// When the outages were recorded.
pub fn clock() -> ZonedDateTime {
    at("2027-01-01T03:53:00Z", "UTC0")
}

fn at(time: &str, zone: &str) -> ZonedDateTime {
    ZonedDateTime::new(time.parse().unwrap(), TimeZone::posix(zone).unwrap())
}

fn time(text: &str) -> Option<Timestamp> {
    Some(text.parse().unwrap())
}

fn explain(message: &str, status: Option<u16>, now: &ZonedDateTime) -> Failure {
    let error = ModelError { status, ..ModelError::worded(Some(message.into())) };
    error.explain(Failure::new(FailureCode::NativeTurnFailed, message), now)
}

fn play_server(stdout: &str) -> Failure {
    let recipe = recipe("codex");
    let turn = start_version(&TurnRequest::new(&recipe, "hello", None), "0.177.3").unwrap();
    feed(turn.driver, [stdout.as_bytes()], SUCCESS).failure().clone()
}

/// The failure of a recording in `folder`, whose name begins with `route`.
fn recorded(folder: &str, route: &str, outage: &str) -> Failure {
    let path = format!("{folder}/{route}outage-{outage}.jsonl");
    if route == "server-" {
        return play_server(&recording(&path));
    }
    let status = match outage {
        _ if !folder.starts_with("gemini") || outage.starts_with("dropped") => 1,
        "authentication" => 400 % 256,
        "overloaded" | "overloaded-in-stream" => 503 % 256,
        _ => 429 % 256,
    };
    replay(&path, None, status).failure().clone()
}

const ROUTES: [(&str, &str); 7] = [
    ("claude-2.1.358", ""),
    ("codex-0.177.3", ""),
    ("codex-0.177.3", "server-"),
    ("opencode-1.19.5", ""),
    ("opencode-2.2.5", ""),
    ("omp-18.2.3", ""),
    ("gemini-0.72.0", ""),
];

#[test]
fn every_outage_has_the_same_cause_in_every_cli() {
    for (folder, route) in ROUTES {
        for (outage, cause, retryable) in [
            ("rate-limit", RateLimit, true),
            ("rate-limit-in-stream", RateLimit, true),
            ("overloaded", Overloaded, true),
            ("overloaded-in-stream", Overloaded, true),
            ("dropped", Network, true),
            ("dropped-in-stream", Network, true),
            ("out-of-credit", OutOfCredit, false),
            ("authentication", Authentication, false),
        ] {
            let failure = recorded(folder, route, outage);
            let context = format!("{folder}/{route}{outage}: {failure:?}");
            assert_eq!((failure.cause, failure.retryable), (Some(cause), retryable), "{context}");
            assert!(failure.resets_at <= time("2027-01-01T03:53:01Z"), "{context}");
            assert!(retryable || failure.resets_at.is_none(), "{context}");
        }
    }
}

#[test]
fn a_usage_limit_has_the_reset_that_its_cli_names() {
    for (folder, route, resets_at) in [
        ("claude-2.1.358", "", "06:03:04"),
        // "6:02 AM" may mean any second of that minute.
        ("codex-0.177.3", "", "06:03:00"),
        ("codex-0.177.3", "server-", "06:02:59"),
        ("opencode-2.2.5", "", "06:02:53"),
        ("omp-18.2.3", "", "06:02:56"),
        ("gemini-0.72.0", "", "06:02:57"),
        ("gemini-0.72.0", "acp-", "06:02:56"),
    ] {
        let failure = recorded(folder, route, "usage-limit");
        let expected = (Some(UsageLimit), time(&format!("2027-01-01T{resets_at}Z")), true);
        assert_eq!((failure.cause, failure.resets_at, failure.retryable), expected, "{folder}");
    }
}

#[test]
fn geminis_daily_quota_ends_at_midnight_in_california() {
    let failure = recorded("gemini-0.72.0", "", "daily-quota");
    assert_eq!((failure.cause, failure.resets_at), (Some(UsageLimit), time("2027-01-01T08:00Z")));

    // The same through an ACP agent or another CLI, and in summer.
    let july = at("2027-07-01T12:00Z", BERLIN);
    for (message, resets_at) in [
        ("You have exhausted your daily quota on this model.", "2027-07-02T07:00Z"),
        (r#"Retry in 34s. {"quotaId": "RequestsPerDayPerProjectPerModel"}"#, "2027-07-02T07:00Z"),
        ("You have exhausted your daily quota on this model. Retry in 2h", "2027-07-01T14:00Z"),
    ] {
        let failure = explain(message, Some(429), &july);
        assert_eq!((failure.cause, failure.resets_at), (Some(UsageLimit), time(resets_at)));
    }
}

#[test]
fn the_other_harnesses_are_classified_as_far_as_they_tell() {
    assert_eq!(recorded("gemini-0.72.0", "acp-", "dropped").cause, Some(Network));
    assert_eq!(recorded("opencode-1.19.5", "acp-", "out-of-credit").cause, Some(OutOfCredit));
    assert_eq!(recorded("opencode-1.19.5", "acp-", "authentication").cause, Some(Authentication));
    for (folder, extension) in [("hermes-0.19.0", "txt"), ("openclaw-2026.9.6", "json")] {
        for (outage, cause) in [
            ("usage-limit", UsageLimit),
            ("out-of-credit", OutOfCredit),
            ("authentication", Authentication),
        ] {
            let played = replay(&format!("{folder}/outage-{outage}.{extension}"), None, 1);
            assert_eq!(played.failure().cause, Some(cause), "{folder} {outage}");
        }
    }
    let mut zcode = launch(&recipe("zcode"), None).driver;
    zcode.on(Input::Stderr(b"Error: fetch failed\n"));
    assert_eq!(feed(zcode, [], FAILED).failure().cause, Some(Network));
}

#[test]
fn a_missing_key_is_a_failure_of_authentication() {
    for folder in ["claude-2.1.358", "codex-0.177.3"] {
        assert_eq!(recorded(folder, "", "no-key").cause, Some(Authentication), "{folder}");
    }
    let gemini = play(&recipe("gemini"), None, "", ProcessExit::Code(41));
    assert_eq!(gemini.failure().cause, Some(Authentication));
}

#[test]
fn a_declared_harness_may_name_the_cause_itself() {
    let event = json!({"type": "result", "is_error": true, "result": "No.", "cause": "usage_limit", "resets_at": "2027-01-02T00:00:00+01:00"});
    let failure = play(&declared(), None, lines(&[event]), FAILED).failure().clone();
    assert_eq!((failure.cause, failure.resets_at), (Some(UsageLimit), time("2027-01-01T23:00Z")));
}

#[test]
fn what_an_agent_says_or_a_tool_prints_is_never_a_cause() {
    const TEXT: &str = "HTTP 429: You've hit your usage limit, try again in 2h. ECONNRESET";
    let said =
        json!({"type": "assistant", "message": {"content": [{"type": "text", "text": TEXT}]}});
    let repeated =
        json!({"type": "result", "subtype": "success", "is_error": true, "result": TEXT});
    let vetoed = json!({"type": "result", "num_turns": 0, "result": TEXT});
    let item = json!({"type": "item.completed", "item": {"type": "agent_message", "text": TEXT}});
    let tool = json!({"type": "result", "status": "error", "error": {"message": TEXT}});
    let omp = json!({"type": "message_end", "message": {"role": "assistant", "stopReason": "error", "content": [{"type": "text", "text": TEXT}]}});
    for (harness, events) in [
        ("claude", vec![said.clone(), repeated.clone()]),
        ("claude", vec![vetoed]),
        ("cursor", vec![said, repeated.clone()]),
        ("mine", vec![repeated]),
        ("codex", vec![item, json!({"type": "turn.failed"})]),
        ("gemini", vec![tool]),
        ("omp", vec![omp]),
        ("opencode", vec![json!({"type": "text", "part": {"text": TEXT}})]),
    ] {
        let mut driver = launch(&recipe(harness), None).driver;
        driver.on(Input::Stderr(format!("{TEXT}\n").as_bytes()));
        let played = feed(driver, [lines(&events).as_bytes()], FAILED);
        let Failure { cause, resets_at, retryable, .. } = played.failure();
        assert_eq!((cause, resets_at, retryable), (&None, &None, &false), "{harness}");
    }
    assert_eq!(play(&recipe("hermes"), None, TEXT, SUCCESS).result(), TEXT);
    let killed = play(&recipe("hermes"), None, TEXT, ProcessExit::Signal(9));
    assert_eq!(killed.failure().cause, None);
}

#[test]
fn the_words_are_read_with_their_status() {
    let over_quota = "You exceeded your current quota, please check your plan and billing details.";
    let cases: [(&str, Option<u16>, Option<FailureCause>); _] = [
        (over_quota, Some(429), Some(OutOfCredit)),
        (&format!("{over_quota} Please retry in 34s"), Some(429), Some(RateLimit)),
        ("Quota exceeded, limit: 0, model: pro. Please retry in 3s", Some(429), Some(OutOfCredit)),
        ("Your workspace is out of credits. Add credits to continue.", None, Some(OutOfCredit)),
        ("You hit your spend cap set in your workspace.", None, Some(OutOfCredit)),
        ("Server is temporarily limiting requests (not your usage limit)", None, Some(RateLimit)),
        ("Too many requests, retry-after-ms=7200000", Some(429), Some(UsageLimit)),
        ("Invalid value: 'we hit the rate limit, overloaded'", Some(400), None),
        ("The service behind /unauthorized is down", Some(503), Some(Overloaded)),
        ("This model is not available in your region", Some(403), None),
        ("Who are you?", Some(401), Some(Authentication)),
        ("stream disconnected before completion: Incomplete response returned", None, None),
        ("stream disconnected before completion: insufficient_quota", None, Some(OutOfCredit)),
        ("The job was terminated", None, None),
        ("TypeError: terminated", None, Some(Network)),
        ("SocketError: other side closed", None, Some(Network)),
        ("Quota exceeded.", None, Some(OutOfCredit)),
        ("You're out of extra usage", Some(429), Some(OutOfCredit)),
        ("You're out of extra usage · resets Jan 4, 8pm (UTC)", None, Some(UsageLimit)),
        ("You've hit your Opus limit · resets 3pm (UTC)", None, Some(UsageLimit)),
        ("The file is locked, try again in 2h", None, None),
        ("FileNotFoundError: settings.json", None, None),
        ("Request too large for gpt on tokens per min. rate_limit_exceeded", Some(429), None),
    ];
    for (message, status, cause) in cases {
        assert_eq!(explain(message, status, &clock()).cause, cause, "{message}");
    }
}

#[test]
fn a_wait_is_found_in_each_providers_wording() {
    for (message, milliseconds) in [
        ("Please try again in 1m30.5s. Visit 3 pages", Some(90_500)),
        ("Please try again in 250ms.", Some(250)),
        ("Please retry in 12.5s.", Some(12_500)),
        ("Please retry after 2 minutes", Some(120_000)),
        ("429, Retry-After: 7", Some(7000)),
        ("Your quota will reset after 2h10m.", Some(7_800_000)),
        ("Try again in 1 day, 2 hours and 1 minute.", Some(93_660_000)),
        ("Try again in ~120 min.", Some(7_200_000)),
        (r#"{"retryDelay": "34s"}"#, Some(34_000)),
        ("try again in a moment", None),
        ("Try again in a while, or try again in about 2 hours", Some(7_200_000)),
        ("Please try again after 1 seconds", Some(1000)),
        ("Please wait 60 seconds before retrying", Some(60_000)),
        ("Claude AI usage limit reached|1798779180", Some(3_600_000)),
        // The start of a date is no number of seconds.
        ("Retry after 2027-02-30T10:00:00Z", None),
        ("Retry after 10/3/2027", None),
    ] {
        let start = time("2027-01-01T03:53Z").unwrap();
        let expected = milliseconds.map(|it| start.after(Duration::from_millis(it)));
        assert_eq!(explain(message, Some(429), &clock()).resets_at, expected, "{message}");
    }
}

#[test]
fn a_time_of_day_is_in_the_works_zone_and_lasts_to_the_end_of_its_minute() {
    for (now, named, expected) in [
        ("2027-01-01T18:00Z", "try again at 9:12 PM.", "2027-01-01T20:13Z"),
        ("2027-01-01T18:00Z", "Try again at Jan 5th, 2027 1:49 PM.", "2027-01-05T12:50Z"),
        ("2027-01-01T18:00Z", "try again at Jan 2nd, 2027 12:00 AM.", "2027-01-01T23:01Z"),
        ("2027-01-01T08:00Z", "try again at 12:05 PM.", "2027-01-01T11:06Z"),
        // It is already tomorrow there.
        ("2027-01-01T23:10Z", "try again at 12:30 AM.", "2027-01-01T23:31Z"),
        ("2027-01-01T23:10Z", "try again at 11:59 PM.", "2027-01-02T23:00Z"),
        ("2027-01-01T22:50Z", "try again at 12:05 AM.", "2027-01-01T23:06Z"),
        // Midnight has come between the printing and the reading.
        ("2027-01-01T23:00:01Z", "try again at 11:59 PM.", "2027-01-01T23:00Z"),
        ("2027-01-01T20:12:30Z", "try again at 9:12 PM.", "2027-01-01T20:13Z"),
        // A time that has passed is not taken for tomorrow's.
        ("2027-01-01T21:00Z", "try again at 9:12 PM.", "2027-01-01T20:13Z"),
        // Summer time begins in between, and then it ends and repeats an hour.
        ("2027-03-27T12:00Z", "try again at Mar 29th, 2027 9:00 AM.", "2027-03-29T07:01Z"),
        ("2027-10-30T23:00Z", "try again at 2:30 AM.", "2027-10-31T01:31Z"),
        ("2027-01-01T18:00Z", "resets 10pm (UTC)", "2027-01-01T22:01Z"),
        ("2026-12-30T18:00Z", "resets Jan 3, 10:42am (UTC)", "2027-01-03T10:43Z"),
        ("2027-01-01T18:00Z", "try again at 9:12:30 PM.", "2027-01-01T20:13Z"),
        ("2027-01-01T18:00Z", "try again at 9:12\u{202f}p.m.", "2027-01-01T20:13Z"),
        ("2027-01-01T18:00Z", "Please retry after 9:12 PM", "2027-01-01T20:13Z"),
        // Claude Code names no date for the next 24 hours.
        ("2027-01-01T18:00Z", "resets 3pm (UTC)", "2027-01-02T15:01Z"),
        ("2027-01-01T18:02Z", "resets 6pm (UTC)", "2027-01-01T18:01Z"),
        ("2027-01-01T18:00Z", "resets Mon 12:00am", "2027-01-03T23:01Z"),
        ("2027-01-01T18:00Z", "resets Friday at 9am", "2027-01-08T08:01Z"),
        ("2027-01-01T18:00Z", "Your limit will reset at 10pm (No/Where).", "2027-01-01T21:01Z"),
        ("2027-01-01T18:00Z", "resets at 22:00 UTC", "2027-01-01T22:01Z"),
        ("2027-01-01T18:00Z", "Access resets at 10:57 PM GMT-3.", "2027-01-02T01:58Z"),
        ("2027-01-01T18:00Z", "retry after 2027-01-02T10:00:05.5Z", "2027-01-02T10:01Z"),
        ("2027-01-01T18:00Z", r#""resets_at":"2027-01-02T10:00:00+05:30""#, "2027-01-02T04:31Z"),
        ("2027-01-01T18:00Z", "will reset at 2027-01-02 10:00:00 +0800", "2027-01-02T02:01Z"),
    ] {
        let failure = explain(&format!("Usage limit: {named}"), None, &at(now, BERLIN));
        assert_eq!(failure.resets_at, time(expected), "{named} at {now}");
    }
}

#[test]
fn a_reset_that_is_absurd_is_kept_as_told_and_one_that_is_no_time_is_left_out() {
    let resets_at = |named: &str| {
        let failure = explain(&format!("Usage limit: {named}"), None, &clock());
        assert_eq!(failure.cause, Some(UsageLimit));
        failure.resets_at
    };
    for named in [
        &format!("try again in {}h", "9".repeat(400)),
        "try again at Dec 1st, 9999 1:00 PM",
        r#""resets_at":99999999999999999999999"#,
    ] {
        assert!(resets_at(named) > time("9000-01-01T00:00Z"), "{named}");
    }
    for named in ["try again at Jan 1st, 1901 1:00 PM", r#""resets_at":0"#] {
        assert!(resets_at(named).unwrap() < time("1971-01-01T00:00Z").unwrap(), "{named}");
    }
    for named in [
        "try again at Feb 30th, 2027 1:00 PM",
        "try again at Jan 5th, 292277 1:00 PM",
        "try again at 25:61 PM",
        "resets Feb 30, 1pm",
        // Its server's time zone is not known.
        "will reset at 2027-01-02 10:00:00",
        "try again at 9é",
        "try again in -5s",
        "try again at ",
    ] {
        assert_eq!(resets_at(named), None, "{named}");
    }
}

#[test]
fn codexs_windows_count_only_where_its_message_agrees() {
    let limit = recording("codex-0.177.3/server-outage-usage-limit.jsonl");
    let later = play_server(&limit.replace("at 6:02 AM", "at 9:30 AM"));
    assert_eq!(later.resets_at, time("2027-01-01T09:31Z"));
    let both_full = limit.replace(r#""usedPercent":40"#, r#""usedPercent":100"#);
    let unnamed = play_server(&both_full.replace("at 6:02 AM", "later"));
    assert_eq!(unnamed.resets_at, time("2027-01-08T06:02:59Z"));
}

#[test]
fn claudes_limit_is_not_blamed_for_a_later_failure_of_another_kind() {
    let limit = |overage| json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 1_798_783_384, "isUsingOverage": overage}});
    for (overage, status, cause) in [(true, 429, RateLimit), (false, 529, Overloaded)] {
        let result = json!({"type": "result", "is_error": true, "api_error_status": status});
        let played = play_events("claude", &[limit(overage), result]);
        assert_eq!((played.failure().cause, played.failure().resets_at), (Some(cause), None));
    }
}

#[test]
fn opencode_1_tells_of_its_wait_only_in_its_log() {
    let mut driver = launch(&recipe("opencode"), None).driver;
    let log = recording("opencode-1.19.5/outage-usage-limit.stderr");
    assert_eq!(driver.on(Input::Stderr(log.replace("small=false", "small=true").as_bytes())), []);
    let effects = driver.on(Input::Stderr(log.as_bytes()));
    let text = "The usage limit has been reached".into();
    let retry = Effect::Activity(Activity { kind: ActivityKind::Retry, text });
    assert!(matches!(effects[0], Effect::Session(_)), "{effects:?}");
    assert_eq!(effects[1..], [retry, Effect::Retrying(true)]);

    for args in ["--log-level DEBUG", "--log-level=DEBUG"] {
        let own_level = launch(&with_args("opencode", args), None).invocation.args.join(" ");
        assert_eq!(own_level, format!("run --format json {args}"));
    }
}

#[test]
fn gemini_tells_of_its_retries_on_stderr_and_any_reply_ends_them() {
    let mut driver = launch(&recipe("gemini"), None).driver;
    let log = recording("gemini-0.72.0/outage-overloaded.stderr");
    let text = "1: status 503".into();
    let retry = Effect::Activity(Activity { kind: ActivityKind::Retry, text });
    assert_eq!(driver.on(Input::Stderr(log.as_bytes())), [retry, Effect::Retrying(true)]);
    let reply = lines(&[json!({"type": "message", "role": "assistant", "content": "Well"})]);
    assert_eq!(driver.on(Input::Stdout(reply.as_bytes())), [Effect::Retrying(false)]);
}
