//! Public IDs, TypeIDs and ULIDs, in both editions, as a database's owner who is no superuser.

mod conversions;
mod dumps;
mod encoding;
mod identify;
mod keys;
mod other_languages;

use support::{APP, Client, DATABASE, Edition, Server, Sql};

/// The key of the prefix `ord`, and the public ID of 1 under it.
const KEY: &str = "000102030405060708090a0b0c0d0e0f";
const ONE: &str = "ord_0k32d6ns5b0yq718xaqmrbx6ey";

/// A server, and the owner's session in a database that has the prefix `ord`.
fn start(edition: Edition) -> (Server, Client) {
    let server = edition.builder().start();
    let mut owner = install(&server, edition, DATABASE);
    owner.run(&format!(r"SELECT public_id_create('ord', '\x{KEY}')"));
    (server, owner)
}

fn install(server: &Server, edition: Edition, database: &str) -> Client {
    let mut owner = edition.create_database(server, database);
    if edition == Edition::Portable {
        owner.run("CREATE EXTENSION pgcrypto");
    }
    owner
}

fn app(server: &Server) -> Client {
    server.connect_as(DATABASE, APP)
}
