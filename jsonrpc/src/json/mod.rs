//! JSON in one pass: a cursor that decodes members where they stand, and an
//! encoder that appends to a buffer.

mod locate;
mod plain;
mod reader;
mod writer;

pub use locate::DecodeError;
pub(crate) use locate::string_end;
pub use reader::{Reader, decode};
pub use writer::{write, write_raw, write_str};
