//! The node and the clock sequence of v1 and v6.

use std::fs;

use support::{Server, Sql, assert_contains, assert_no_repeat};

use crate::next;

const MULTICAST: u128 = 1 << 40;

fn node(server: &Server) -> u128 {
    let [v1, v6] = [1, 6].map(|version| next(&mut server.connect(), version) & 0xffff_ffff_ffff);
    assert_eq!(v1, v6);
    v1
}

/// This machine's addresses, without the loopback's zeros.
fn hardware_addresses() -> Vec<u128> {
    let interfaces = fs::read_dir("/sys/class/net").into_iter().flatten();
    interfaces
        .filter_map(|interface| fs::read_to_string(interface.ok()?.path().join("address")).ok())
        .filter_map(|address| u128::from_str_radix(&address.trim().replace(':', ""), 16).ok())
        .filter(|&address| address != 0)
        .collect()
}

#[test]
fn default_node_is_random_multicast_and_new_at_each_start() {
    let server = Server::new();
    let first = node(&server);
    server.restart();
    let nodes = [first, node(&server)];
    assert!(nodes.iter().all(|node| node & MULTICAST != 0));
    assert_no_repeat(
        nodes
            .into_iter()
            .chain(hardware_addresses().first().copied()),
    );
}

#[test]
fn mac_node_is_a_hardware_address_or_random_with_a_log_line() {
    let server = Server::builder().set("distid.uuid_node", "mac").start();
    let node = node(&server);
    if node & MULTICAST == 0 {
        assert!(hardware_addresses().contains(&node), "{node:012x}");
    } else {
        assert_contains(server.log(), &["distid.uuid_node", "random"]);
    }
}

#[test]
fn node_may_be_an_address_in_any_usual_spelling() {
    let server = Server::new();
    for address in [
        "08:00:2b:01:02:03",
        " 08-00-2B-01-02-03 ",
        "0800.2b01.0203",
        "08002b010203",
    ] {
        server.set("distid.uuid_node", address);
        server.restart();
        assert_eq!(node(&server), 0x0800_2b01_0203, "{address}");
    }
}

#[test]
fn fixed_node_gets_a_new_clock_sequence_after_a_crash() {
    let server = Server::builder()
        .set("distid.uuid_node", "08:00:2b:01:02:03")
        .start();
    let sequence = || {
        server
            .connect()
            .text("SELECT clock_sequence FROM uuid_decode(uuid_v1())")
    };
    let first = sequence();
    // It has 14 random bits, so one start in 16,384 draws the same again.
    let changes = (0..3).any(|_| {
        server.crash();
        server.start();
        sequence() != first
    });
    assert!(changes);
}

#[test]
fn bad_node_is_an_error_and_no_default() {
    let server = Server::builder()
        .set("distid.uuid_node", "08:00:2b")
        .start();
    let mut session = server.connect();
    assert_contains(session.error("SELECT uuid_v1()", "22023"), &["08:00:2b"]);
    session.error("SELECT uuid_v6()", "22023");
    session.error("ALTER SYSTEM SET distid.uuid_node = 'eth0'", "22023");
    assert_eq!(
        session.text("SELECT version FROM uuid_decode(uuid_v7())"),
        "7"
    );
}
