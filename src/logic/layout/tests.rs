use proptest::prelude::*;

use super::{Fields, Layout};
use crate::error::Code;
use crate::time::Micros;

prop_compose! {
    fn layouts()(
        epoch_ms in -62_135_596_800_000..253_402_200_000_000_i64,
        tick_ms in prop::sample::select(vec![1, 10, 100, 1000]),
        worker in 0..=30_u32,
        sequence in 0..=30_u32,
        (time, datacenter, worker_last) in any::<(u32, u32, bool)>(),
    ) -> Layout {
        let (time, datacenter) = (1 + time % (63 - worker - sequence), datacenter % (worker + 1));
        Layout { epoch_ms, tick_ms, time, worker, sequence, datacenter, worker_last }
    }
}

fn fitted(layout: &Layout, (tick, worker, sequence): (u64, u32, u32)) -> Fields {
    Fields {
        tick: tick % layout.end(),
        worker: worker % layout.workers(),
        sequence: sequence % (1 << layout.sequence),
    }
}

proptest! {
    #![proptest_config(crate::tests::seeded())]

    #[test]
    fn compose_and_decode_round_trip(layout in layouts(), raw in any::<(u64, u32, u32)>()) {
        let fields = fitted(&layout, raw);
        let id = layout.compose(fields);
        prop_assert!(id >= 0);
        prop_assert_eq!(layout.decode(id), Ok(fields));
    }

    #[test]
    fn the_text_and_the_stored_form_give_the_layout_back(layout in layouts()) {
        let (epoch, bits) = layout.to_stored();
        prop_assert_eq!(Layout::from_stored(epoch, bits), Some(layout));
        prop_assert_eq!(Layout::parse(&layout.to_string()), Ok(layout));
    }

    #[test]
    fn snowflake_at_is_the_exact_lower_bound(
        layout in layouts(), raw in any::<(u64, u32, u32)>(), offset in -2_000_000..2_000_000_i64,
    ) {
        let near = layout.start_of(fitted(&layout, raw).tick % (1 << 40));
        for moment in [near, near - 1, near + 1, near + offset] {
            let bound = layout.lowest_id_at(moment);
            if bound == i64::MAX {
                prop_assert!(layout.start_of(layout.end() - 1) < moment);
            } else {
                prop_assert!(layout.time_of(bound).unwrap() >= moment);
                prop_assert!(bound == 0 || layout.time_of(bound - 1).unwrap() < moment);
            }
        }
    }

    #[test]
    fn a_mark_lies_between_the_ticks_that_it_parts(layout in layouts(), raw in any::<(u64, u32, u32)>()) {
        let fields = fitted(&layout, raw);
        let mark = layout.last_id_before(fields.tick + 1);
        prop_assert!(layout.compose(fields) <= mark);
        prop_assert_eq!(layout.tick_above(mark), fields.tick + 1);
    }

    #[test]
    fn any_number_gets_an_answer_or_22023(layout in layouts(), id in any::<i64>(), moment in any::<Micros>()) {
        for id in [id, i64::MIN, -1, 0, i64::MAX] {
            match layout.time_of(id) {
                Ok(time) => prop_assert!(id >= 0 && time >= layout.epoch()),
                Err(error) => prop_assert_eq!(error.code, Code::BadArgument),
            }
        }
        prop_assert!(layout.lowest_id_at(moment) >= 0);
        prop_assert_eq!(layout.lowest_id_at(Micros::MIN), 0);
        prop_assert_eq!(layout.lowest_id_at(Micros::MAX), i64::MAX);
        prop_assert!(Layout::from_stored(moment, id).is_none_or(|layout| layout.flaw().is_none()));
    }
}

#[test]
fn the_stored_form_is_fixed() {
    let stored = |text| Layout::parse(text).unwrap().to_stored();
    assert_eq!(stored("default"), (1_735_689_600_000, 1_411_012_050));
    assert_eq!(stored("sonyflake"), (1_409_529_600_000, 10_391_608_001));
}
