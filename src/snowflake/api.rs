//! Where an HTTP API serves the database, JavaScript reads its IDs, and rounds those of the default
//! layout. `sql/support/api.sql` knows such an API by the same sign.

use distid_logic::error::{Code, Result};
use distid_logic::layout::Layout;

use super::settings;
use crate::pg::catalog;

/// For a database that is about to make its first ID under `layout`.
pub(super) fn require_chosen(layout: &Layout) -> Result<()> {
    if !catalog::may_connect(c"authenticator") || settings::is_chosen(layout) {
        return Ok(());
    }
    Err(Code::NotReady.error(
        "the snowflake layout must be chosen",
        "An HTTP API serves this database, through the role authenticator. JavaScript rounds the \
         IDs of the default layout, and then reads the wrong rows.",
        "Set distid.layout to 'js53', with a worker ID up to 15, or to 'default' if all clients \
         read IDs as text. Then restart the server.",
    ))
}
