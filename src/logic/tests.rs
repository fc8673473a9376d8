//! Known answers and seeded properties of the small modules.

use ::uuid::uuid;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::error::Code;
use crate::layout::Layout;
use crate::series::Series;
use crate::snowflake::text_form::{from_text, to_text};
use crate::table::{Key, Row, Table};
use crate::uuid::{self as uuids, Node, Origin};
use crate::workers::{Worker, WorkerSet};

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(2025),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Any text, and text made of the parsers' own words, which gets further into them.
fn texts() -> impl Strategy<Value = String> {
    const WORDS: &str = "(default|twitter|epoch|tick|time|worker|sequence|datacenter|worker_last|env|auto|true|ms|\
        2024-01-01|T10:00|Z|utc|[=, :+.-]|[=, :+.-]|[0-9]{1,2}|[0-9]{9,20}|é){0,12}";
    prop_oneof![any::<String>(), WORDS, "[0-9A-Za-z-]{12,14}"]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_text_makes_a_parser_panic(text in texts()) {
        let layout = Layout::parse("default").unwrap();
        let errors = [
            Layout::parse(&text).err(),
            from_text(&text).err(),
            Worker::parse(&text, &layout, |_| Some(text.clone())).err(),
            WorkerSet::shards(&text, &layout).err(),
            Node::parse(&text).err(),
            uuids::namespace(&text).err(),
        ];
        for error in errors.into_iter().flatten() {
            prop_assert_eq!(error.code, Code::BadArgument);
            prop_assert!(!error.detail.is_empty() && !error.hint.is_empty());
        }
    }

    #[test]
    fn text_order_is_number_order(a in 0..=i64::MAX, b in 0..=i64::MAX, shift in 0..63) {
        let b = b >> shift;
        let (first, second) = (to_text(a).unwrap(), to_text(b).unwrap());
        prop_assert_eq!(first.cmp(&second), a.cmp(&b));
        prop_assert_eq!(from_text(&second.to_lowercase()), Ok(b));
    }

    #[test]
    fn a_range_is_the_next_numbers_of_its_series(
        near_the_end in any::<bool>(), start in 0..40_i64, stride in 1..9_i64, max in 0..60_i64,
        past in -1..60_i64, count in 1..20_usize,
    ) {
        let base = if near_the_end { i64::MAX - 59 } else { 0 };
        let series = Series { start: base + start, stride, max: base + max };
        let all = (series.start..=series.max).step_by(stride as usize);
        let expected: Vec<_> = all.filter(|&number| number > base + past).take(count).collect();
        let range = series.take(base + past, count as u64);
        prop_assert_eq!(range.map(|range| range.first), expected.first().copied());
        prop_assert_eq!(range.map(|range| range.last), expected.last().copied());
        prop_assert_eq!(range.map_or(0, |range| range.count()), expected.len() as u64);
    }

    #[test]
    fn the_table_finds_what_it_holds_and_nothing_else(steps in prop::collection::vec((0..12_u32, any::<bool>()), 0..60)) {
        let key = |sequence| Key { database: 1, sequence };
        let mut table = <[Row<u32>; 5]>::default();
        let mut rows = [None; 5];
        for (number, keep) in steps {
            if !keep {
                table.remove(key(number));
                rows = rows.map(|held| held.filter(|&held| held != number));
            } else if table.row_of(key(number)).is_none() {
                rows[table.insert(key(number), |row, _| row % 2 == 0)] = Some(number);
            }
            for number in 0..12 {
                prop_assert_eq!(table.row_of(key(number)), rows.iter().position(|&held| held == Some(number)));
            }
        }
    }
}

#[test]
fn uuids_match_the_examples_of_rfc_9562() {
    let origin = Origin {
        clock_sequence: 13256,
        node: [0x9f, 0x6b, 0xde, 0xce, 0xd8, 0x46],
    };
    let time = 138_648_505_420_000_000;
    assert_eq!(
        uuids::v1(time, &origin),
        uuid!("c232ab00-9414-11ec-b3c8-9f6bdeced846")
    );
    assert_eq!(
        uuids::v6(time, &origin),
        uuid!("1ec9414c-232a-6b00-b3c8-9f6bdeced846")
    );
    assert_eq!(
        uuids::v7(1_645_557_742_000 << 12 | 0xcc3, 0x18c4_dc0c_0c07_398f),
        uuid!("017f22e2-79b0-7cc3-98c4-dc0c0c07398f")
    );
    assert_eq!(
        uuids::v4(0x9191_08f7_52d1_3320_5bac_f847_db41_48a8),
        uuid!("919108f7-52d1-4320-9bac-f847db4148a8")
    );
}
