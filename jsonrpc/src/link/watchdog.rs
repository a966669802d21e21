//! Notices a handler that blocks its thread, and moves the connection elsewhere.
//!
//! A task of its own is not enough for such a handler: the thread that it
//! blocks may be the one that polls for I/O, while the others sleep. So one
//! thread looks at every handler being polled, and sleeps while none has been.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use super::Link;
use crate::Runtime;
use crate::unwind::lock;

const TICK: Duration = Duration::from_millis(10);
const IDLE_TICKS: u32 = 20;

static POSTS: Mutex<Vec<Seen>> = Mutex::new(Vec::new());
static IS_ASLEEP: AtomicBool = AtomicBool::new(false);
static WATCHDOG: LazyLock<Option<Thread>> = LazyLock::new(|| {
    let spawned = thread::Builder::new()
        .name("tieline-watchdog".into())
        .spawn(patrol);
    spawned.ok().map(|handle| handle.thread().clone())
});

/// What a blocked thread may be holding up.
pub(crate) trait Rescue: Send + Sync + 'static {
    fn rescue(&self);
}

impl Rescue for Link {
    fn rescue(&self) {
        match self.driver.get().and_then(Weak::upgrade) {
            Some(driver) => driver.take_over(),
            None => self.runtime.rescue(),
        }
    }
}

impl Rescue for Runtime {
    /// Any task from outside wakes a sleeping thread, which then polls for I/O.
    fn rescue(&self) {
        self.spawn(async {});
    }
}

/// What one thread shows the watchdog.
#[derive(Default)]
struct Post {
    /// Odd while a handler is being polled.
    count: AtomicU64,
    held_up: Mutex<Option<Weak<dyn Rescue>>>,
}

struct Seen {
    post: Weak<Post>,
    count: u64,
    ticks: u32,
}

thread_local! {
    static POST: (Arc<Post>, Cell<*const ()>) = {
        let post = Arc::new(Post::default());
        lock(&POSTS).push(Seen { post: Arc::downgrade(&post), count: 0, ticks: 0 });
        LazyLock::force(&WATCHDOG);
        (post, Cell::new(std::ptr::null()))
    };
}

/// Watches this thread until it is dropped.
pub(crate) struct Watch {
    is_outermost: bool,
}

pub(crate) fn watch<R: Rescue>(held_up: &Arc<R>) -> Watch {
    let is_outermost = POST.try_with(|(post, last)| {
        let count = post.count.load(Relaxed);
        if count % 2 == 1 {
            return false;
        }
        let address = Arc::as_ptr(held_up).cast();
        if last.replace(address) != address {
            *lock(&post.held_up) = Some(Arc::<R>::downgrade(held_up));
        }
        post.count.store(count + 1, SeqCst);
        if IS_ASLEEP.load(SeqCst) && IS_ASLEEP.swap(false, SeqCst) {
            WATCHDOG.iter().for_each(Thread::unpark);
        }
        true
    });
    Watch {
        is_outermost: is_outermost.unwrap_or(false),
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if self.is_outermost {
            let _ =
                POST.try_with(|(post, _)| post.count.store(post.count.load(Relaxed) + 1, Relaxed));
        }
    }
}

fn patrol() {
    let mut idle_ticks = 0;
    loop {
        thread::sleep(TICK);
        idle_ticks = if look() { 0 } else { idle_ticks + 1 };
        if idle_ticks >= IDLE_TICKS {
            IS_ASLEEP.store(true, SeqCst);
            if !look() {
                thread::park();
            }
            IS_ASLEEP.store(false, SeqCst);
            idle_ticks = 0;
        }
    }
}

/// Rescues what is held up by a handler that has not returned since the last look.
/// Gives whether any handler has been polled meanwhile.
fn look() -> bool {
    let (mut was_active, mut blocked) = (false, Vec::new());
    lock(&POSTS).retain_mut(|seen| {
        let Some(post) = seen.post.upgrade() else {
            return false;
        };
        let count = post.count.load(SeqCst);
        seen.ticks = if count == seen.count {
            seen.ticks.saturating_add(1)
        } else {
            0
        };
        seen.count = count;
        was_active |= seen.ticks == 0;
        if count % 2 == 1 && seen.ticks == 1 {
            blocked.extend(lock(&post.held_up).as_ref().and_then(Weak::upgrade));
        }
        true
    });
    blocked.iter().for_each(|held_up| held_up.rescue());
    was_active
}
