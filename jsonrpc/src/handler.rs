//! Plain async functions as handlers.

use std::any::{Any, type_name};
use std::ops::Deref;
use std::sync::Arc;

use serde::de::IgnoredAny;

use crate::{BoxError, CancelToken, Context, Encode, Error, Peer, Result};

/// An async function whose first argument is the params, and whose further
/// arguments, up to four, are taken [from the context](FromContext) `C`. One
/// with no argument at all ignores the params.
///
/// `Args` only tells the implementations apart, and is always inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handler",
    note = "a handler is an async function or closure: first the params, then arguments such as `Context`",
    note = "what it captures must be `Clone + Send + Sync` (use an `Arc` and `move`), and its future `Send`"
)]
pub trait Handler<C, Args>: Clone + Send + Sync + 'static {
    /// The type of the first argument.
    type Params;
    /// What the function returns.
    type Output;

    /// Takes the arguments from `context` and calls the function.
    fn call(
        self,
        params: Self::Params,
        context: &C,
    ) -> Result<impl Future<Output = Self::Output> + Send + use<Self, C, Args>>;
}

impl<C, F, Fut> Handler<C, ()> for F
where
    F: FnOnce() -> Fut + Clone + Send + Sync + 'static,
    Fut: Future + Send,
{
    type Params = IgnoredAny;
    type Output = Fut::Output;

    fn call(
        self,
        _: IgnoredAny,
        _: &C,
    ) -> Result<impl Future<Output = Fut::Output> + Send + use<C, F, Fut>> {
        Ok(self())
    }
}

macro_rules! handler_with {
    ($($extra:ident)*) => {
        impl<C, F, Fut, P, $($extra: FromContext<C>),*> Handler<C, (P, $($extra,)*)> for F
        where
            F: FnOnce(P, $($extra),*) -> Fut + Clone + Send + Sync + 'static,
            Fut: Future + Send,
        {
            type Params = P;
            type Output = Fut::Output;

            fn call(
                self,
                params: P,
                _context: &C,
            ) -> Result<impl Future<Output = Fut::Output> + Send + use<C, F, Fut, P, $($extra),*>> {
                Ok(self(params, $($extra::from_context(_context)?),*))
            }
        }
    };
}

handler_with!();
handler_with!(A1);
handler_with!(A1 A2);
handler_with!(A1 A2 A3);
handler_with!(A1 A2 A3 A4);

/// What a handler can ask for after its params.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be taken from a `{C}`",
    note = "only a handler's first argument is decoded from the params: put several in a struct or a tuple"
)]
pub trait FromContext<C = Context>: Sized {
    /// Takes the value. An error refuses the request.
    fn from_context(context: &C) -> Result<Self>;
}

impl<C: AsRef<Context>> FromContext<C> for Context {
    fn from_context(context: &C) -> Result<Self> {
        Ok(context.as_ref().clone())
    }
}

impl<C: AsRef<Context>> FromContext<C> for Peer {
    fn from_context(context: &C) -> Result<Self> {
        Ok(context.as_ref().peer().clone())
    }
}

impl<C: AsRef<Context>> FromContext<C> for CancelToken {
    fn from_context(context: &C) -> Result<Self> {
        Ok(context.as_ref().cancel_token().clone())
    }
}

impl<C, T: FromContext<C>> FromContext<C> for Option<T> {
    fn from_context(context: &C) -> Result<Self> {
        Ok(T::from_context(context).ok())
    }
}

/// A handler's argument: the `T` that a transport or a middleware attached.
#[derive(Debug)]
pub struct Extension<T>(pub Arc<T>);

impl<T> Deref for Extension<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<C: AsRef<Context>, T: Any + Send + Sync> FromContext<C> for Extension<T> {
    fn from_context(context: &C) -> Result<Self> {
        let missing = || Error::internal(format!("no `{}` is attached", type_name::<T>()));
        context.as_ref().extension().map(Self).ok_or_else(missing)
    }
}

/// What a handler may return: a value to send, or a `Result` of one.
///
/// `Shape` only tells the two apart, and is always inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent as a result",
    note = "return a `Serialize` value, or a `Result` of one with any error type"
)]
pub trait IntoReply<Shape> {
    /// The result's type.
    type Value: Encode;

    /// The result or the error.
    fn into_reply(self) -> Result<Self::Value>;
}

impl<T: Encode> IntoReply<()> for T {
    type Value = T;

    fn into_reply(self) -> Result<T> {
        Ok(self)
    }
}

impl<T: Encode, E: Into<BoxError>> IntoReply<Error> for Result<T, E> {
    type Value = T;

    fn into_reply(self) -> Result<T> {
        self.map_err(|error| Error::from(error.into()))
    }
}
