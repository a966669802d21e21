use std::cell::RefCell;

use super::Timestamp;

const RANDOM_BYTES: usize = 10;
const IDS_PER_REFILL: usize = 128;

/// A fresh UUID, for a message, an artifact, a task or a context.
///
/// It is of version 7, so that ids made together lie together in an index.
pub fn new_id() -> String {
    id_at(Timestamp::now())
}

pub(crate) fn id_at(now: Timestamp) -> String {
    thread_local! {
        // Refilled in bulk, since a system call for each id would dominate a small task.
        static RANDOM: RefCell<Vec<[u8; RANDOM_BYTES]>> = const { RefCell::new(Vec::new()) };
    }
    let random = RANDOM.with_borrow_mut(|pool| {
        if pool.is_empty() {
            pool.resize(IDS_PER_REFILL, [0; RANDOM_BYTES]);
            getrandom::fill(pool.as_flattened_mut()).expect("the system gives no randomness");
        }
        pool.pop().unwrap_or_default()
    });
    let id = uuid::Builder::from_unix_timestamp_millis(now.unix_millis().unsigned_abs(), &random);
    let mut text = uuid::Uuid::encode_buffer();
    id.as_uuid().hyphenated().encode_lower(&mut text).to_owned()
}
