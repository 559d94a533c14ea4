//! Bytes that were written are not yet read, and bytes that a filter has read are not yet seen.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use crate::support::{Sandbox, wait_until};

const COLLECT: &str = "agentctl await --children --output brief";
const NOT_COLLECTED: &str = "nothing here is marked collected";

/// A session with two children that have ended. The first has failed, and the second says more.
fn session(marker: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.env.insert("AGENTCTL_CALLER_PROVIDER".into(), "script".into());
    sandbox.env.insert("AGENTCTL_CALLER_NATIVE_SESSION_ID".into(), "s".into());
    sandbox.env.insert(marker.into(), "1".into());
    for script in ["echo it broke; exit 1", "seq 40"] {
        sandbox.wait_for_end(&sandbox.launch(script));
    }
    sandbox
}

fn open_count(sandbox: &Sandbox) -> u64 {
    sandbox.ok(["children"])["count"].as_u64().unwrap()
}

/// The end to read and the end to write, of a pipe and of a socket.
fn channels() -> [(File, OwnedFd); 2] {
    let pipe = std::io::pipe().unwrap();
    let socket = UnixStream::pair().unwrap();
    [
        (OwnedFd::from(pipe.0).into(), pipe.1.into()),
        (OwnedFd::from(socket.0).into(), socket.1.into()),
    ]
}

#[test]
fn brief_output_into_another_command_collects_nothing_and_says_so() {
    for marker in ["CLAUDECODE", "NO_KNOWN_CLI"] {
        let sandbox = session(marker);
        for line in [
            format!("{COLLECT} | head"),
            format!("{COLLECT} | tail -20"),
            format!("{COLLECT} | grep FAIL"),
            format!("{COLLECT} | cat | cat"),
            format!("{COLLECT} | while read -r line; do :; done"),
            format!("(timeout 90 sh -c '{COLLECT}; true') | tail -1"),
            format!("grep FAIL <({COLLECT}); true"),
            // The reader begins only once the collector has gone.
            format!("({COLLECT}; touch ~/gone.open) | (gate gone; tail -1)"),
        ] {
            let ran = sandbox.program("bash", ["-c", &line]).run();
            assert_eq!(open_count(&sandbox), 2, "{marker}: {line}");
            assert!(ran.stderr.contains(NOT_COLLECTED), "{marker}: {ran:?}");
        }
        // With both streams in the pipe, either end says it.
        for filter in ["| tail -1", "2>&1 | tail -1", "2>&1 | head -3"] {
            let ran = sandbox.program("sh", ["-c", &format!("{COLLECT} {filter}")]).run();
            assert!(ran.text().contains(NOT_COLLECTED), "{marker}: {ran:?}");
        }

        let piped = sandbox.program("sh", ["-c", &format!("{COLLECT} | tail -3")]).run().text();
        let offer = piped.lines().find(|line| line.starts_with("  agentctl ")).unwrap();
        assert!(sandbox.program("sh", ["-c", offer]).run().exits(11).text().contains("it broke"));
        assert_eq!(open_count(&sandbox), 0);
    }
}

#[test]
fn every_collector_knows_a_pipeline() {
    let sandbox = session("GEMINI_CLI");
    let id = sandbox.launch("seq 3");
    sandbox.wait_for_end(&id);
    for collector in [
        "await ID --output brief",
        "await ID --output text",
        "await-any --execution ID --output brief",
        "result ID --output brief",
        "result ID --offset 2 --output brief",
        "result --unreconciled --output brief",
    ] {
        let line = format!("agentctl {} | tail -1", collector.replace("ID", &id));
        sandbox.program("sh", ["-c", &line]).run();
        assert_eq!(open_count(&sandbox), 3, "{line}");
    }
    sandbox.program("sh", ["-c", "agentctl run --output brief -- seq 3 | tail -1"]).run();
    assert_eq!(open_count(&sandbox), 4);
}

#[test]
fn a_script_still_collects_through_a_pipeline_or_into_a_variable() {
    for (marker, line, left_open) in [
        ("CLAUDECODE", "agentctl await --children | cat", 0),
        ("CLAUDECODE", "agentctl run --content -- seq 3 | tail -1", 2),
        ("NO_KNOWN_CLI", "said=$(agentctl await --children --output brief)", 0),
        // A model does not see what its shell keeps.
        ("CLAUDECODE", "said=$(agentctl await --children --output brief)", 2),
    ] {
        let sandbox = session(marker);
        sandbox.program("sh", ["-c", line]).run();
        wait_until("all that was read is collected", || open_count(&sandbox) <= left_open);
        assert_eq!(open_count(&sandbox), left_open, "{marker}: {line}");
    }
}

#[test]
fn a_program_that_reads_its_commands_output_collects_however_late_it_reads() {
    for waits_for_exit in [false, true] {
        for (mut reader, writer) in channels() {
            let sandbox = session("CLAUDECODE");
            let line = sandbox.program("sh", ["-c", &format!("{COLLECT}; true")]);
            let mut collector = line.stdout(writer).spawn();
            if waits_for_exit {
                wait_until("the collector exits", || collector.has_ended());
            }
            // macOS does not say how much of a socket is unread.
            if cfg!(target_os = "linux") {
                assert_eq!(open_count(&sandbox), 2);
            }
            let mut text = String::new();
            reader.read_to_string(&mut text).unwrap();
            assert!(text.contains("it broke") && !text.contains(NOT_COLLECTED), "{text}");
            assert_eq!(open_count(&sandbox), 0);
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_reader_that_dies_with_bytes_unread_leaves_the_work_open_however_late_it_dies() {
    for (waits_for_exit, bytes_read) in [(false, 0), (false, 10), (true, 0), (true, 10)] {
        for (mut reader, writer) in channels() {
            let sandbox = session("NO_KNOWN_CLI");
            let mut collector = sandbox.agentctl(["await", "--children"]).stdout(writer).spawn();
            wait_until("it has printed", || rustix::io::ioctl_fionread(&reader).unwrap() > 0);
            if waits_for_exit {
                wait_until("the collector exits", || collector.has_ended());
            }
            reader.read_exact(&mut vec![0; bytes_read]).unwrap();
            drop(reader);
            wait_until("no process is left", || {
                agentctl_testkit::processes_in(sandbox.home()).is_empty()
            });
            assert_eq!(open_count(&sandbox), 2, "{waits_for_exit} {bytes_read}");
        }
    }
}

/// Claude Code gathers all the output of a tool call in one file, and passes on 28,000 bytes.
#[test]
fn what_earlier_commands_of_the_tool_call_have_printed_counts_against_the_room() {
    for (format, earlier_bytes, left_open) in
        [("json", 1000, 0), ("json", 29_000, 2), ("brief", 1000, 0), ("brief", 29_000, 2)]
    {
        let sandbox = session("CLAUDECODE");
        let collect = format!("agentctl await --children --output {format}");
        let line = format!("(printf %{earlier_bytes}s; {collect}) > ~/gathered 2>&1");
        sandbox.program("sh", ["-c", &line]).run();
        assert_eq!(open_count(&sandbox), left_open, "{line}");
    }
}

/// What `script` prints to a reader that begins only once it has ended.
fn read_late(sandbox: &Sandbox, script: &str) -> String {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut shell = sandbox.program("sh", ["-c", script]).stdout(writer).spawn();
    wait_until("the script ends", || shell.has_ended());
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn a_loop_of_collectors_gives_a_slow_reader_each_result_once() {
    for collector in [
        "await-any --label-prefix batch",
        "await-any --execution name:a,name:b",
        "await --children --max-bytes 1",
        "await --label batch --max-bytes 1",
        "await name:a name:b --max-bytes 1",
        "result --unreconciled",
    ] {
        let sandbox = session("NO_KNOWN_CLI");
        sandbox.run(["await", "--children"]).exits(11);
        for name in ["a", "b"] {
            let launch = ["run", "--detach", "--label", "batch", "--name", name, "--"];
            let command = ["printf", "answer-%s", name];
            sandbox.wait_for_end(&sandbox.run([&launch[..], &command].concat()).id());
        }
        let text = read_late(&sandbox, &format!("for n in 1 2 3; do agentctl {collector}; done"));
        let counts = ["answer-a", "answer-b"].map(|answer| text.matches(answer).count());
        assert_eq!(counts, [1, 1], "{collector}: {text}");
        assert_eq!(open_count(&sandbox), 0);
    }
}

#[test]
fn a_result_that_lies_unread_hides_nothing_from_another_reader_or_from_a_check() {
    let sandbox = session("NO_KNOWN_CLI");
    let ids = ["exit 1", "true"].map(|script| sandbox.launch(script)).join(" ");
    let script = format!(
        "agentctl await {ids}; agentctl await {ids} --strict; echo $? > ~/status
         agentctl await --children; agentctl await --children > ~/elsewhere"
    );
    read_late(&sandbox, &script);
    assert_eq!(sandbox.read("status"), "11\n");
    assert!(sandbox.read("elsewhere").contains("it broke"));

    let forgetful = "agentctl run --detach -- sh -c 'gate never'";
    sandbox.wait_for_end(&sandbox.launch(forgetful));
    let collect = "agentctl await --children --output brief";
    let text = read_late(&sandbox, &format!("{collect}; {collect}"));
    assert!(!text.contains("no children are left"), "{text}");
}
