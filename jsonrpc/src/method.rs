//! Method names that carry their types.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

/// A method with params `P` and result `R`, declared once for both sides.
///
/// ```
/// use tieline_jsonrpc::{Method, Notification};
///
/// const ADD: Method<(i64, i64), i64> = Method::new("add");
/// const LOG: Notification<[String; 1]> = Notification::new("log");
/// ```
pub struct Method<P, R> {
    /// The name on the wire.
    pub name: &'static str,
    types: PhantomData<fn(P) -> R>,
}

/// A method with params `P` that is never answered.
pub type Notification<P> = Method<P, NoReply>;

/// The result type of a [`Notification`].
#[derive(Clone, Copy, Debug)]
pub enum NoReply {}

impl<P, R> Method<P, R> {
    /// Declares the method.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            types: PhantomData,
        }
    }
}

impl<P, R> Clone for Method<P, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P, R> Copy for Method<P, R> {}

impl<P, R> fmt::Debug for Method<P, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A [`Method`], which fixes the types, or a string, which leaves them open.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not name a method with params `{P}` and result `{R}`",
    note = "use a string, or a `Method` or `Notification` of exactly these types"
)]
pub trait MethodName<P, R>: Sized {
    /// The name on the wire.
    fn as_name(&self) -> &str;

    /// The name, to keep.
    fn into_name(self) -> Cow<'static, str> {
        Cow::Owned(self.as_name().to_owned())
    }
}

impl<P, R> MethodName<P, R> for Method<P, R> {
    fn as_name(&self) -> &str {
        self.name
    }

    fn into_name(self) -> Cow<'static, str> {
        Cow::Borrowed(self.name)
    }
}

impl<P, R> MethodName<P, R> for &str {
    fn as_name(&self) -> &str {
        self
    }
}

impl<P, R> MethodName<P, R> for String {
    fn as_name(&self) -> &str {
        self
    }

    fn into_name(self) -> Cow<'static, str> {
        Cow::Owned(self)
    }
}
