//! The key as the time column: backfills, calendar partitions, and the planner's rewrite.

mod backfills;
mod differential;
mod partition_access;
mod partition_keys;
mod partition_locks;
mod partition_strays;
mod partitions;
mod plans;
mod ranges;

use support::*;

/// A server with a database that a plain role owns.
struct Site {
    server: Server,
}

impl Site {
    fn new(edition: Edition, builder: Builder) -> Self {
        let (server, _) = edition.start_with(builder);
        Self { server }
    }

    fn connect(&self) -> Client {
        self.server.connect_as(DATABASE, OWNER)
    }

    /// A superuser's session.
    fn connect_with_notices(&self) -> (Client, Notices) {
        self.server.connect_with_notices(DATABASE)
    }

    /// Sets the server's clock, which then runs on.
    fn set_time(&self, moment: &str) {
        let then: f64 = (self.connect()).one(&format!(
            "SELECT extract(epoch FROM timestamptz '{moment}')::float8"
        ));
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        self.server.set_clock(then - now);
    }
}

fn extension(builder: Builder) -> Site {
    Site::new(Edition::Extension, builder.no_extension())
}

fn change_layout(site: &Site, layout: &str) {
    site.server.set("distid.layout", layout);
    site.server.restart();
}
