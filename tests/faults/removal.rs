//! Taking distid away leaves nothing that a server needs it for.

use support::{Server, Sql, Stop};

use crate::{INSERT, Kind, for_both_kinds};

for_both_kinds!(servers_recover_after_the_extension_and_its_preload_are_gone);

fn servers_recover_after_the_extension_and_its_preload_are_gone(kind: Kind) {
    let primary = kind.start(Server::builder().preload());
    let standby = Server::builder().standby_of(&primary, "standby");
    // So both servers have to replay all of distid's WAL without the library.
    standby.stop(Stop::Fast);
    let mut session = primary.connect();
    session.run("ALTER DATABASE postgres SET distid.worker_id = '8'");
    session.run(INSERT);
    session.run("DROP EXTENSION distid CASCADE");
    primary.crash();

    for server in [&primary, &standby] {
        server.unset("shared_preload_libraries");
        server.start();
    }
    primary.connect().run("INSERT INTO orders VALUES (0)");
    standby.catch_up_with(&primary);
    primary.stop(Stop::Fast);
    standby.promote();
    let mut promoted = standby.connect();
    promoted.run("INSERT INTO orders VALUES (-1)");
    assert_eq!(promoted.text("SELECT count(*) FROM orders"), "502");
    let leftovers = "SELECT nspname FROM pg_namespace WHERE nspname LIKE 'distid%'";
    assert_eq!(promoted.text(leftovers), "");
}
