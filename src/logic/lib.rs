//! The rules of distid.
