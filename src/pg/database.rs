//! The current database's snowflake mark and layout: three sequences in `distid_state`.

use std::ffi::CStr;

use distid_logic::error::{Code, Result};
use distid_logic::layout::Layout;
use distid_logic::mark::Mark;
use distid_logic::snowflake::Database;

use super::sequence::{ACCESS_SHARE, Sequence};
use super::server::Server;
use super::settings;

fn state(name: &CStr) -> Result<Sequence> {
    Sequence::find(c"distid_state", name, ACCESS_SHARE)?.ok_or_else(|| {
        Code::NotReady.error(
            format!(
                "sequence distid_state.{} is missing",
                name.to_string_lossy()
            ),
            "It is part of the extension, which has been dropped or had it renamed.",
            "Give the sequence its name back, or run CREATE EXTENSION distid.",
        )
    })
}

fn stored_layout() -> Result<Option<Layout>> {
    let (epoch, bits) = (
        state(c"layout_epoch")?.read()?,
        state(c"layout_bits")?.read()?,
    );
    if !epoch.used || !bits.used {
        return Ok(None);
    }
    Layout::from_stored(epoch.value, bits.value)
        .map(Some)
        .ok_or_else(|| {
            Code::NotReady.error(
                "the database's stored snowflake layout is damaged",
                format!(
                    "layout_epoch is {} and layout_bits is {}.",
                    epoch.value, bits.value
                ),
                "Run SELECT setval('distid_state.layout_bits', 0, false), and the next ID stores \
             distid.layout.",
            )
        })
}

/// The layout for a reader that names none.
pub fn layout() -> Result<Layout> {
    if let Some(layout) = stored_layout()? {
        return Ok(layout);
    }
    Server::get().map_err(|_| {
        Code::NotReady.error(
            "the snowflake layout of this database is not known",
            "It has issued no ID, and distid is not in shared_preload_libraries.",
            "Pass the layout as the last argument, such as 'default', or preload distid.",
        )
    })?;
    settings::layout()
}

pub struct CurrentDatabase(Sequence);

impl CurrentDatabase {
    pub fn open() -> Result<Self> {
        let mark = state(c"mark")?;
        mark.require_settled()?;
        Ok(Self(mark))
    }

    pub fn sequence(&self) -> &Sequence {
        &self.0
    }
}

impl Database for CurrentDatabase {
    fn mark(&self) -> &impl Mark {
        &self.0
    }

    fn stored_layout(&self) -> Result<Option<Layout>> {
        stored_layout()
    }

    fn store_layout(&self, layout: &Layout) -> Result<()> {
        let (epoch, bits) = layout.to_stored();
        state(c"layout_epoch")?.write(epoch)?;
        state(c"layout_bits")?.write(bits).map(drop)
    }
}
