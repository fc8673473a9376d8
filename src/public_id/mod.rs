//! Public IDs, and UUIDs as TypeIDs and ULIDs. They use no shared memory.

mod functions;
mod keys;
