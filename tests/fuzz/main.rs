//! What must hold for any input to the parsers. `make fuzz` runs it, with overflow checks on.
//!
//! Each input goes to every parser. One that begins with a layout and `|` is read under that layout.
#![no_main]

mod mark_file;

use distid_logic::error::{Code, Result};
use distid_logic::layout::Layout;
use distid_logic::public_id::{Codec, Flaw, typeid};
use distid_logic::snowflake::text_form;
use distid_logic::uuid::Node;
use distid_logic::workers::{MAX_SHARD_IDS, Worker, WorkerSet};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = String::from_utf8_lossy(bytes);
    let (first, text) = input.split_once('|').unwrap_or((&input, &input));
    let layout = layouts(first).unwrap_or(Layout::presets()[0]);
    layouts(&format!("epoch={text}"));
    workers(text, &layout);
    text_forms(text);
    public_ids(bytes, &input);
    mark_file::forged(text, &layout);
    mark_file::damaged(bytes);
});

/// The value, or `None` after checking that the refusal is a short and complete error with this code.
#[track_caller]
fn accepted<T>(outcome: Result<T>, code: Code) -> Option<T> {
    let checked = outcome.inspect_err(|error| {
        assert_eq!(error.code, code);
        for part in [&error.message, &error.detail, &error.hint] {
            assert!((1..1000).contains(&part.len()), "{error:?}");
        }
    });
    checked.ok()
}

fn layouts(text: &str) -> Option<Layout> {
    let strict = accepted(Layout::parse(text), Code::BadArgument);
    let lenient = accepted(Layout::parse_leniently(text), Code::BadArgument);
    assert!(strict.is_none() || strict == lenient);
    let layout = lenient?;
    assert_eq!(Layout::parse(&layout.to_string()), Ok(layout));
    let (epoch, bits) = layout.to_stored();
    assert_eq!(Layout::from_stored(epoch, bits), Some(layout));

    let last = layout.last_id_before(layout.end());
    assert_eq!(layout.compose(layout.decode(last).unwrap()), last);
    assert_eq!(layout.make(layout.epoch(), 0, 0), Ok(0));
    assert!(layout.runs_out_at() > layout.epoch() && layout.ids_per_second() > 0);
    Some(layout)
}

fn workers(text: &str, layout: &Layout) {
    // The text serves as the setting, and as the value of the variable that a setting names.
    for setting in [text, "env:NAME"] {
        let parse = |setting: &str| Worker::parse(setting, layout, |_| Some(text.to_owned()));
        if let Some(Some(Worker::Fixed(id))) = accepted(parse(setting), Code::BadArgument) {
            assert!(id < layout.workers());
            assert_eq!(parse(&id.to_string()), Ok(Some(Worker::Fixed(id))));
            if let Some((datacenter, machine)) = layout.split(id) {
                assert_eq!(parse(&format!("{datacenter}:{machine}")), parse(setting));
            }
        }
    }
    for parse in [WorkerSet::shards, WorkerSet::pool] {
        if let Some(set) = accepted(parse(text, layout), Code::BadArgument) {
            let runs = set.runs();
            assert!(
                runs.iter()
                    .all(|run| run.first <= run.last && run.last < layout.workers())
            );
            assert!(runs.windows(2).all(|pair| pair[0].last + 1 < pair[1].first));
            assert_eq!(parse(&set.to_string(), layout), Ok(set));
        }
    }
    if let Ok(shards) = WorkerSet::shards(text, layout) {
        let lengths = shards.runs().iter().map(|run| run.last - run.first + 1);
        assert!(lengths.map(u64::from).sum::<u64>() <= MAX_SHARD_IDS);
    }
}

fn text_forms(text: &str) {
    if let Some(id) = accepted(text_form::from_text(text), Code::BadArgument) {
        let plain = text.trim().to_uppercase().replace('-', "");
        let plain = plain.replace(['I', 'L'], "1").replace('O', "0");
        assert_eq!(text_form::to_text(id), Ok(plain));
    }
    if let Some(node) = accepted(Node::parse(text), Code::BadArgument) {
        assert_eq!(Node::parse(&node.to_string()), Ok(node));
    }
}

/// These read bytes in any encoding, and each value has one spelling but for case and spaces.
fn public_ids(bytes: &[u8], text: &str) {
    let refusal = |flaw: Flaw| flaw.in_typeid(text, "ord");
    let outcome = typeid::from_typeid(bytes, None).map_err(refusal);
    if let Some(uuid) = accepted(outcome, Code::BadArgument) {
        let prefix = text.rsplit_once('_').map_or("", |(prefix, _)| prefix);
        assert_eq!(*typeid::to_typeid(prefix.as_bytes(), uuid).unwrap(), *bytes);
    }
    if let Some(uuid) = accepted(typeid::from_ulid(bytes).map_err(refusal), Code::BadArgument) {
        assert!(typeid::to_ulid(uuid).eq_ignore_ascii_case(bytes));
    }

    let own = accepted(Codec::new(text, &[7; 16]), Code::Undefined);
    let codec = own.unwrap_or_else(|| Codec::new("ord", &[7; 16]).unwrap());
    // No fuzzer guesses a valid public ID, so the input also serves as a change to one.
    let id = i64::from_be_bytes(bytes.last_chunk().copied().unwrap_or_default());
    let mut changed = codec.encode(id);
    assert_eq!(codec.decode(&changed), Ok(id));
    (changed.iter_mut().rev().zip(bytes)).for_each(|(byte, change)| *byte ^= change);
    for candidate in [bytes, &changed] {
        if let Some(id) = accepted(codec.decode(candidate).map_err(refusal), Code::BadArgument) {
            assert!(
                codec
                    .encode(id)
                    .eq_ignore_ascii_case(candidate.trim_ascii())
            );
        }
    }
}
