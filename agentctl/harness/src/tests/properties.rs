//! What holds for any bytes, however they are split.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

/// Every recording, by path.
static RECORDINGS: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let folders =
        streams().read_dir().unwrap().filter_map(|entry| entry.ok()?.path().read_dir().ok());
    let mut paths: Vec<_> = folders.flatten().map(|file| file.unwrap().path()).collect();
    paths.sort();
    let relative = paths.iter().map(|path| path.strip_prefix(streams()).unwrap().to_str().unwrap());
    relative.map(|path| (path.to_owned(), recording(path))).collect()
});

fn any_recording() -> impl Strategy<Value = &'static (String, String)> {
    any::<Index>().prop_map(|index| index.get(&RECORDINGS))
}

/// Noise, and recordings with some of their bytes overwritten.
fn any_output() -> impl Strategy<Value = Vec<u8>> {
    let byte = || prop_oneof![any::<u8>(), select(&b"{}[]\",:\\\n\x1bu0-"[..])];
    let damage = prop::collection::vec((any::<Index>(), byte()), 0..8);
    let damaged = (any_recording(), damage).prop_map(|((_, text), damage)| {
        let mut bytes = text.clone().into_bytes();
        damage.into_iter().for_each(|(index, byte)| *index.get_mut(&mut bytes) = byte);
        bytes
    });
    prop_oneof![1 => prop::collection::vec(byte(), 0..512), 3 => damaged]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_bytes_in_any_chunks_give_one_verdict(output in any_output(), size in 1..200_usize) {
        for harness in names().chain(["mine"]) {
            let whole = play(&recipe(harness), None, &output, SUCCESS);
            let split = feed(launch(&recipe(harness), None).driver, output.chunks(size), SUCCESS);
            prop_assert_eq!(&whole, &split);
            let source = whole.ending.answer.map(|answer| answer.source);
            prop_assert_eq!(whole.ending.failure.is_none(), source == Some(ContentSource::Result));
        }
    }

    #[test]
    fn no_output_resumes_a_session_that_it_does_not_name(output in any_output()) {
        for recipe in names().map(recipe).filter(has_resume_route) {
            // An ACP agent confirms a session by loading it.
            if !launch(&recipe, None).invocation.converses {
                let played = play(&recipe, Some(&session("any", "unnamed")), &output, SUCCESS);
                prop_assert!(played.ending.failure.is_some() && played.session.is_none());
            }
        }
    }

    #[test]
    fn lines_of_noise_change_no_verdict(
        (path, text) in any_recording().prop_filter("events", |it| it.0.ends_with("jsonl")),
        noise in prop::collection::vec(any::<u8>(), 0..64),
    ) {
        let noisy = text.lines().flat_map(|line| [line.as_bytes(), b"\n", &noise, b"\n"]);
        let driver = launch(&recipe(harness_for(path)), None).driver;
        prop_assert_eq!(feed(driver, noisy, SUCCESS), replay(path, None, 0));
    }

    #[test]
    fn any_answer_survives_either_way_of_escaping(text in any::<Vec<char>>()) {
        let text = String::from_iter(text) + ".";
        let units: String = text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
        for quoted in [json!(text).to_string(), format!("\"{units}\"")] {
            let line = format!(r#"{{"type":"result","result":{quoted}}}"#);
            let played = play(&declared(), None, line, SUCCESS);
            prop_assert_eq!(played.result(), &text);
        }
    }
}
