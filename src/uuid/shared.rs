//! The UUIDs' shared memory: two clocks, and the node and clock sequence of versions 1 and 6.

use std::cell::Cell;
use std::ffi::CStr;

use distid_logic::error::Result;
use distid_logic::host::Lock;
use distid_logic::uuid::{Node, Origin, RisingClock};
use pgrx::guc::{GucContext, GucFlags};

use crate::pg::guc::{Setting, TextSetting, check_hook};
use crate::pg::process;
use crate::pg::shmem::{Locked, Segment};

static UUID_NODE: TextSetting = Setting::string(c"distid.uuid_node", c"random");

pub struct Shared {
    pub gregorian_clock: &'static RisingClock,
    pub unix_clock: &'static RisingClock,
    /// Chosen at the first use in a run of the server.
    chosen: Locked<Option<(Node, Origin)>>,
    /// This process's copy of that.
    pub origin: Cell<Option<Origin>>,
}

// SAFETY: the parts are fixed, and hold no pointers.
pub static SHARED: Segment<Shared> = unsafe {
    Segment::new(
        3,
        c"distid uuids",
        size_of::<([RisingClock; 2], Option<(Node, Origin)>)>,
        |block| Shared {
            gregorian_clock: block.value(RisingClock::default),
            unix_clock: block.value(RisingClock::default),
            chosen: block.locked(|| None),
            origin: Cell::new(None),
        },
    )
};

fn chosen() -> Option<(Node, Origin)> {
    SHARED.existing()?.chosen.read(|chosen| *chosen)
}

pub fn origin() -> Result<Origin> {
    let (_, origin) = match chosen() {
        Some(chosen) => chosen,
        None => {
            let node = Node::parse(&UUID_NODE.at_first_use())?;
            let new = (node, new_origin(node));
            SHARED
                .get()
                .chosen
                .write(|chosen| *chosen.get_or_insert(new))
        }
    };
    SHARED.get().origin.set(Some(origin));
    Ok(origin)
}

fn new_origin(node: Node) -> Origin {
    let address = match node {
        Node::Random => None,
        Node::Address(address) => Some(address),
        Node::Mac => {
            let found = mac_address::get_mac_address().ok().flatten();
            if found.is_none() {
                pgrx::log!("distid found no MAC address, and uses a random node for UUIDs");
            }
            found.map(|address| address.bytes())
        }
    };
    let node = address.unwrap_or_else(|| {
        // The multicast bit keeps a random node apart from every real address.
        let mut node = process::random();
        node[0] |= 1;
        node
    });
    Origin {
        clock_sequence: u16::from_ne_bytes(process::random()),
        node,
    }
}

/// The error that the next `uuid_v1()` would end in.
pub fn check() -> Result<()> {
    chosen().map_or_else(
        || Node::parse(&UUID_NODE.at_first_use()).map(drop),
        |_| Ok(()),
    )
}

/// The setting and its value in use, if the configuration has another.
pub fn changed_setting() -> Option<(&'static CStr, String)> {
    let (in_use, _) = chosen()?;
    (Node::parse(&UUID_NODE.configured()) != Ok(in_use))
        .then(|| (UUID_NODE.name, in_use.to_string()))
}

pub fn define_settings() {
    let about = c"Node of version 1 and 6 UUIDs: random, mac, or an address.";
    let hook = check_hook!(|text, _| Node::parse(text).map(drop));
    UUID_NODE.define_text(about, GucContext::Postmaster, GucFlags::empty(), hook);
}
