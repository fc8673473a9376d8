//! The current database's snowflake mark and layout: three sequences in `distid_state`.

use std::ffi::CStr;

use distid_logic::error::{Code, Result};
use distid_logic::layout::Layout;
use distid_logic::mark::Mark;
use distid_logic::snowflake::ranges::retire;
use distid_logic::snowflake::{Database, Generator, Rules};
use distid_logic::time::Micros;

use super::{api, ranges, settings};
use crate::pg::guc::Setting;
use crate::pg::lock::ACCESS_SHARE;
use crate::pg::sequence::Sequence;
use crate::pg::server::Server;

pub(super) fn state(name: &CStr) -> Result<Sequence> {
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

/// `None` means the server's layout, which the next reservation stores.
pub(super) fn stored_layout() -> Result<Option<Layout>> {
    let (epoch, bits) = (
        state(c"layout_epoch")?.read()?,
        state(c"layout_bits")?.read()?,
    );
    // A tool that advances every sequence leaves two numbers that may pass for another layout.
    let is_shifted = |layout: &Layout| layout.is_shifted_to(epoch.value, bits.value);
    if !epoch.used || !bits.used || (epoch.value, bits.value) == (0, 0) {
        return Ok(None);
    }
    let (stored, server) = (
        Layout::from_stored(epoch.value, bits.value),
        settings::layout().ok(),
    );
    match stored {
        _ if server.as_ref().is_some_and(is_shifted) => Ok(None),
        Some(_) if stored == server || !Layout::presets().iter().any(is_shifted) => Ok(stored),
        _ => Err(Code::NotReady.error(
            "the database's stored snowflake layout is damaged",
            format!(
                "layout_epoch is {} and layout_bits is {}. A tool that sets every sequence must skip \
                 distid's schemas.",
                epoch.value, bits.value
            ),
            "If distid.layout is the layout of this database's IDs, call snowflake_accept_layout().",
        )),
    }
}

/// The layout for a reader that names none.
pub fn layout() -> Result<Layout> {
    if let Some(layout) = stored_layout()? {
        return Ok(layout);
    }
    let layout = settings::layout()?;
    settings::check_epoch(&layout, Setting::text).map(|()| layout)
}

pub(super) struct CurrentDatabase(Sequence);

impl CurrentDatabase {
    pub fn open() -> Result<Self> {
        let mark = state(c"mark")?;
        mark.require_settled()?;
        Ok(Self(mark))
    }

    /// For monitoring: see [`Sequence::without_waiting`].
    pub fn glance() -> Result<Self> {
        Ok(Self(state(c"mark")?.without_waiting()))
    }

    pub fn generator(&self, rules: Rules) -> Generator<'_, Server, Self> {
        Generator {
            host: &Server,
            database: self,
            rules,
        }
    }

    /// Whether this database could issue under the layout of `rules`.
    pub fn check_layout(&self, rules: Rules) -> Result<()> {
        if stored_layout()?.is_none() {
            settings::check_epoch(&rules.layout, Setting::at_first_use)?;
            api::require_chosen(&rules.layout)?;
        }
        self.generator(rules).check_layout()
    }

    /// Makes the layout of `rules` the server's, and says whether it is. One that this database
    /// cannot use is not kept, so that it can be corrected without a restart.
    pub fn fix_layout(&self, rules: Rules) -> Result<bool> {
        if settings::fixed_layout().is_none() {
            self.check_layout(rules)?;
            settings::fix_layout(rules.layout);
        }
        Ok(settings::fixed_layout() == Some(rules.layout))
    }
}

impl AsRef<Sequence> for CurrentDatabase {
    fn as_ref(&self) -> &Sequence {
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

    fn retire_layout(&self, old: Layout, new: &Layout, mark: i64, now: Micros) -> Result<()> {
        settings::check_epoch(new, Setting::at_first_use)?;
        let mut history = ranges::history()?;
        retire(&mut history, old, new, mark, now)?;
        ranges::store_history(&history)
    }

    fn store_layout(&self, layout: &Layout) -> Result<()> {
        settings::check_epoch(layout, Setting::at_first_use)?;
        api::require_chosen(layout)?;
        // Both are locked first, so that no cancel comes between the two writes.
        let (epoch, bits, values) = (
            state(c"layout_epoch")?,
            state(c"layout_bits")?,
            layout.to_stored(),
        );
        let written =
            epoch.locked(|| bits.locked(|| epoch.write(values.0).and(bits.write(values.1))))?;
        bits.flush(&written)
    }
}
