//! Properties of the one decoder that every reader shares, for every kind of JSON record.

use std::fmt::Debug;
use std::time::{Duration, SystemTime};

use agentctl_journal::internal::*;
use agentctl_journal::{Error, Journal};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const ID: &str = "exec-banana-pencil-owner-cube-social-judge";

/// Decodes the value that is stored under a key, and encodes it again.
type Recode = fn(&[u8], &[u8]) -> Result<Vec<u8>, Error>;

/// A row, with its type erased.
#[derive(Debug, Clone)]
struct Sample {
    table: Table,
    key: Vec<u8>,
    json: Value,
    recode: Recode,
}

impl Sample {
    fn of<R: Record + PartialEq + Debug>(json: Value) -> Self {
        let record: R = decode_json(json.to_string().as_bytes()).unwrap();
        assert_eq!(decode_json::<R>(&encode(&record).unwrap()).unwrap(), record);
        let recode = |key: &[u8], stored: &[u8]| Ok(encode(&decode::<R>(key, stored)?).unwrap());
        Self { table: R::TABLE, key: record.key(), json, recode }
    }

    /// Reads `body` as if it had been stored with a good seal.
    fn read(&self, body: impl AsRef<[u8]>) -> Result<Value, Error> {
        let json = (self.recode)(&self.key, &seal(self.table, &self.key, body.as_ref()))?;
        Ok(serde_json::from_slice(&json).unwrap())
    }

    /// The body that agentctl itself would store.
    fn as_written(&self) -> Vec<u8> {
        let body = self.json.to_string().into_bytes();
        (self.recode)(&self.key, &seal(self.table, &self.key, &body)).unwrap()
    }

    fn refuses(&self, body: impl AsRef<[u8]>) -> bool {
        matches!(self.read(body), Err(Error::Damaged(damage)) if damage.table() == Some(self.table))
    }
}

/// One row of each kind, written out as the format defines it, with only its required members.
fn minimal(text: &str, at: &str, number: u32) -> Vec<Sample> {
    let (digest, sub) = (Digest::of(text.as_bytes()), SubscriptionId::generate().unwrap());
    let counts: serde_json::Map<_, _> =
        Table::counted().map(|t| (t.as_str().into(), json!(number))).collect();
    vec![
        Sample::of::<Execution>(json!({
            "id": ID, "revision": number, "state": "running", "name": text, "adapter": "process",
            "scope": "unattributed", "depth": 1, "created_at": at, "updated_at": at,
            "input_digest": digest, "events": number,
        })),
        Sample::of::<Outcome>(
            json!({"execution_id": ID, "state": "completed", "availability": "omitted_by_policy"}),
        ),
        Sample::of::<KeyedRequest>(
            json!({"key": "k", "execution_id": ID, "scope": digest, "input_digest": digest}),
        ),
        Sample::of::<Tombstone>(
            json!({"execution_id": ID, "input_digest": digest, "expired_at": at}),
        ),
        Sample::of::<Expiry>(json!({"due_at": at, "execution_id": ID, "scope": digest})),
        Sample::of::<HookClaim>(json!({"execution_id": ID, "claimed_at": at})),
        Sample::of::<Subscription>(json!({
            "id": sub, "execution_id": ID, "destination": "file", "target": format!("/{text}"),
            "kinds": ["terminal"], "created_at": at, "expires_at": at,
        })),
        Sample::of::<SubscriptionLink>(json!({"id": sub, "execution_id": ID})),
        Sample::of::<QueuedNotification>(
            json!({"execution_id": ID, "sequence": number, "subscription_id": sub, "attempts": number}),
        ),
        Sample::of::<Format>(json!({"version": number})),
        Sample::of::<Host>(json!({"id": HostId::generate().unwrap()})),
        Sample::of::<Counts>(json!({"rows": counts})),
    ]
}

/// The two records that nest, with their optional members.
fn nested(text: &str, at: &str, number: u32, cost: f64) -> Vec<Sample> {
    let digest = Digest::of(text.as_bytes());
    let usage = json!({
        "input_tokens": number, "output_tokens": null, "cached_input_tokens": 0, "cost_usd": cost,
        "context_tokens": null, "context_window": u64::MAX,
    });
    let child = json!({
        "id": ID, "name": text, "created_at": at, "state": "running", "authority": "native",
        "adapter": "process", "reason": "running_without_known_waiter", "waiter_status": "unknown",
    });
    let alarm = json!({
        "complete": true, "outstanding": number, "children": [child],
        "auto_continue": "unavailable", "diagnostic": text,
    });
    vec![
        Sample::of::<Execution>(json!({
            "id": ID, "revision": number, "state": "failed", "name": text, "adapter": "claude",
            "labels": ["a.b"], "scope": digest, "depth": 1, "created_at": at, "updated_at": at,
            "caller": {"provider": "codex", "native_session_id": digest}, "terminal_at": at,
            "input_digest": digest, "request_key": "k", "omit_result": true, "events": number,
            "recipe": {"harness": "claude", "executable": text, "args": [text], "cwd": text},
            "session": {"provider": "claude", "id": "s", "totals": usage},
            "exit": {"checked_at": at, "alarm": alarm},
        })),
        Sample::of::<Outcome>(json!({
            "execution_id": ID, "state": "failed", "availability": "stored", "signal": 9,
            "content": {"bytes": 1, "sha256": digest, "truncated": false, "source": "partial"},
            "failure": {"code": "signal", "message": text, "retryable": true, "cause": "network", "resets_at": null,
                    "stderr_tail": text},
            "usage": usage, "notices": ["stdout_log_cut"],
        })),
    ]
}

fn samples() -> impl Strategy<Value = Vec<Sample>> {
    (any::<String>(), 1..1u64 << 57, 1..=u32::MAX, prop::num::f64::NORMAL).prop_map(
        |(text, micros, number, cost)| {
            let at = Timestamp::from(SystemTime::UNIX_EPOCH + Duration::from_micros(micros));
            let at = at.to_string();
            [minimal(&text, &at, number), nested(&text, &at, number, cost)].concat()
        },
    )
}

/// JSON pointers to every object in a value.
fn objects(value: &Value, at: &str) -> Vec<String> {
    let inner: Vec<_> = match value {
        Value::Object(members) => members.iter().map(|(name, v)| (name.clone(), v)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(n, v)| (n.to_string(), v)).collect(),
        _ => Vec::new(),
    };
    let below = inner.into_iter().flat_map(|(step, value)| objects(value, &format!("{at}/{step}")));
    value.is_object().then(|| at.to_owned()).into_iter().chain(below).collect()
}

const NOON: &str = "2026-01-31T12:00:00.000000Z";

#[test]
fn every_table_of_json_has_a_sample() {
    let sampled = |table: &&Table| minimal("", NOON, 1).iter().any(|row| row.table == **table);
    let others: Vec<_> = Table::ALL.iter().filter(|table| !sampled(table)).copied().collect();
    let packed = [
        Table::Acknowledgements,
        Table::Events,
        Table::Members,
        Table::Scopes,
        Table::Open,
        Table::ByTime,
    ];
    assert_eq!(others, [&[Table::Answers][..], &packed].concat());
}

#[test]
fn a_required_member_may_not_be_missing_or_null_nor_a_time_zero() {
    for sample in minimal("text", NOON, 1) {
        for name in sample.json.as_object().unwrap().keys() {
            let mut json = sample.json.clone();
            json[name] = Value::Null;
            assert!(sample.refuses(json.to_string()), "{json}");
            json.as_object_mut().unwrap().remove(name);
            assert!(sample.refuses(json.to_string()), "{json}");
        }
        let text = sample.json.to_string();
        assert_eq!(
            sample.refuses(text.replacen(NOON, "1970-01-01T00:00:00Z", 1)),
            text.contains(NOON)
        );
        assert!(sample.refuses(format!("{text}{{}}")) && sample.refuses(format!("[{text}]")));
    }
}

#[test]
fn a_member_may_not_come_twice_in_any_object_but_an_unknown_one_may_come_once() {
    for sample in [minimal("text", NOON, 1), nested("text", NOON, 1, 0.5)].concat() {
        for pointer in objects(&sample.json, "") {
            let mut json = sample.json.clone();
            let object = json.pointer_mut(&pointer).unwrap().as_object_mut().unwrap();
            let (name, value) = object.clone().into_iter().next().unwrap();
            object.insert("later".into(), value);
            let with = |alias: &str| json.to_string().replace("later", alias);
            assert!(sample.read(with("later")).is_ok(), "{json}");
            assert!(sample.refuses(with(&name)), "{json}");
            assert!(sample.refuses(with(&name.to_uppercase())), "{json}");
        }
    }
}

#[test]
fn a_record_may_fill_one_mebibyte_and_no_more() {
    let sample = &minimal("", NOON, 1)[0];
    let padded = |bytes: usize| {
        let json = sample.json.to_string();
        " ".repeat(bytes - json.len()) + &json
    };
    assert!(sample.read(padded(1 << 20)).is_ok());
    assert!(sample.refuses(padded((1 << 20) + 1)));
}

/// The expected seal comes from an independent implementation of the definition.
#[test]
fn the_seal_is_as_defined() {
    let stored = seal(Table::Meta, b"format", br#"{"version":1}"#);
    assert_eq!(hex::encode(&stored[..16]), "dda6cc3a6e5f487574c9d6795c3bd96d");
    assert_eq!(&stored[16..], br#"{"version":1}"#);
}

fn unknown_values() -> impl Strategy<Value = Value> {
    let leaves = prop_oneof![
        Just(Value::Null),
        any::<String>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        prop::num::f64::NORMAL.prop_map(Value::from),
    ];
    leaves.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[a-z]{1,3}", inner, 0..3).prop_map(|map| json!(map)),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn every_record_reads_back_as_it_was_written(samples in samples()) {
        for sample in samples {
            prop_assert_eq!(&sample.read(sample.json.to_string()).unwrap(), &sample.json);
        }
    }

    #[test]
    fn arbitrary_bytes_are_damage(samples in samples(), bytes in any::<Vec<u8>>()) {
        for sample in samples {
            prop_assert!(sample.refuses(&bytes));
            prop_assert!((sample.recode)(&sample.key, &bytes).is_err());
        }
    }

    #[test]
    fn a_seal_holds_only_for_its_own_table_key_and_bits(samples in samples(), bit: Index) {
        for Sample { table, key, json, recode } in samples {
            let body = json.to_string().into_bytes();
            let mut flipped = seal(table, &key, &body);
            let bit = bit.index(flipped.len() * 8);
            flipped[bit / 8] ^= 1 << (bit % 8);
            let other_key = [&key[..], b"x"].concat();
            prop_assert!(recode(&key, &flipped).is_err());
            prop_assert!(recode(&key, &seal(Table::Answers, &key, &body)).is_err());
            prop_assert!(recode(&key, &seal(table, &other_key, &body)).is_err());
            prop_assert!(recode(&other_key, &seal(table, &other_key, &body)).is_err());
        }
    }

    #[test]
    fn what_survives_an_edit_is_a_sound_record(samples in samples(), at: Index, byte in 32..127u8) {
        for sample in samples {
            let mut body = sample.as_written();
            *at.get_mut(&mut body) = byte;
            match sample.read(&body) {
                Ok(json) => prop_assert_eq!(sample.read(json.to_string()).unwrap(), json),
                Err(_) => prop_assert!(sample.refuses(&body)),
            }
        }
    }

    #[test]
    fn a_rewrite_keeps_unknown_members_at_any_depth(unknown in unknown_values()) {
        let Sample { key, mut json, .. } = nested("text", NOON, 1, 0.5).remove(0);
        for pointer in objects(&json, "") {
            json.pointer_mut(&pointer).unwrap()["later"] = unknown.clone();
        }
        let directory = tempfile::tempdir().unwrap();
        let journal = Journal::at(directory.path().join("journal.redb"));
        journal.create().unwrap();
        let rewritten = journal.write(|transaction| {
            transaction.put_body(Table::Executions, &key, json.to_string().as_bytes())?;
            let mut execution = transaction.execution(ID.parse().unwrap())?;
            execution.labels.clear();
            execution.session.as_mut().unwrap().unresumable = Some("gone".into());
            transaction.put(&execution)?;
            transaction.body(Table::Executions, &key)
        });

        json.as_object_mut().unwrap().remove("labels");
        json["session"]["unresumable"] = "gone".into();
        prop_assert_eq!(serde_json::from_slice::<Value>(&rewritten.unwrap().unwrap()).unwrap(), json);
    }
}
