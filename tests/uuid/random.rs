//! The random bits of v4 and v7.

use support::{Server, assert_no_repeat};

use crate::{draw, next};

/// The 62 bits after the variant.
const TAIL: u128 = (1 << 62) - 1;

#[test]
fn backends_forked_from_one_postmaster_draw_different_random_bits() {
    let server = Server::new();
    let mut tails = Vec::new();
    for _ in 0..2 {
        for version in [4, 7] {
            tails.extend((0..10).map(|_| next(&mut server.connect(), version) & TAIL));
        }
        server.restart();
    }
    assert_no_repeat(tails);
}

#[test]
fn every_random_bit_is_set_about_half_the_time() {
    let server = Server::new();
    let fixed = 15 << 76 | 3 << 62;
    for (version, random) in [(4, !fixed), (7, TAIL)] {
        let uuids = draw([server.connect(), server.connect()], version, 5000).concat();
        assert!(
            uuids
                .iter()
                .all(|uuid| uuid & fixed == u128::from(version) << 76 | 2 << 62)
        );
        for bit in (0..128).filter(|bit| random >> bit & 1 == 1) {
            let set = uuids.iter().filter(|&uuid| uuid >> bit & 1 == 1).count();
            // Ten standard deviations either way.
            assert!((4500..5500).contains(&set), "v{version}, bit {bit}: {set}");
        }
        assert_no_repeat(uuids);
    }
}
