use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tieline_jsonrpc::CancelToken;

use crate::lock;

/// A lock that is granted in the order of joining, which is settled on admission
/// and not when a handler happens to start.
#[derive(Default)]
pub(super) struct Line(Arc<Mutex<VecDeque<Arc<CancelToken>>>>);

/// A place in a [`Line`], given up when dropped.
pub(super) struct Ticket {
    line: Line,
    is_first: Arc<CancelToken>,
}

impl Line {
    pub(super) fn join(&self) -> Ticket {
        let is_first = Arc::new(CancelToken::new());
        let mut waiting = lock(&self.0);
        if waiting.is_empty() {
            is_first.cancel();
        }
        waiting.push_back(is_first.clone());
        let line = Self(self.0.clone());
        Ticket { line, is_first }
    }
}

impl Ticket {
    pub(super) async fn reached(&self) {
        self.is_first.cancelled().await;
    }

    pub(super) fn is_reached(&self) -> bool {
        self.is_first.is_cancelled()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut waiting = lock(&self.line.0);
        waiting.retain(|other| !Arc::ptr_eq(other, &self.is_first));
        waiting.front().into_iter().for_each(|next| next.cancel());
    }
}
