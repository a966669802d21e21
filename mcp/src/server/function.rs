//! Plain async functions as tools, prompts and resources.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tieline_jsonrpc::json::{DecodeError, Reader};
use tieline_jsonrpc::{FromContext, Result};

use super::schema::Input;
use super::{Context, IntoOutput};

/// An async function that takes its arguments as one struct, if it has any,
/// and then up to three values such as [`Context`].
///
/// `Shape` only tells the implementations apart, and is always inferred.
///
/// ```compile_fail,E0277
/// tieline_mcp::Server::new("a", "1").tool("add", "", async |a: f64, b: f64| a + b);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handler",
    label = "not an async function that takes one struct of arguments",
    note = "a handler is an async function or closure: first one struct that derives `Deserialize` and `JsonSchema`, then values such as `Context`",
    note = "what it captures must be `Clone + Send + Sync` (use an `Arc` and `move`), and its future `Send`"
)]
pub trait Function<Shape>: Clone + Send + Sync + 'static {
    /// The struct of arguments.
    type Arguments: DeserializeOwned + JsonSchema + Send + 'static;
    /// What the function returns.
    type Output;

    /// Takes the further values from `context` and calls the function.
    fn call(
        self,
        arguments: Self::Arguments,
        context: &Context,
    ) -> Result<impl Future<Output = Self::Output> + Send + 'static + use<Self, Shape>>;
}

/// The arguments of a handler that has none.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(description = "")]
#[non_exhaustive]
pub struct NoArguments {}

macro_rules! function_with {
    ($($value:ident)*) => {
        impl<F, Fut, $($value: FromContext<Context>),*> Function<((), $($value,)*)> for F
        where
            F: FnOnce($($value),*) -> Fut + Clone + Send + Sync + 'static,
            Fut: Future + Send + 'static,
        {
            type Arguments = NoArguments;
            type Output = Fut::Output;

            fn call(
                self,
                _: NoArguments,
                _context: &Context,
            ) -> Result<impl Future<Output = Fut::Output> + Send + 'static + use<F, Fut, $($value),*>> {
                Ok(self($($value::from_context(_context)?),*))
            }
        }

        impl<F, Fut, A, $($value: FromContext<Context>),*> Function<((A,), $($value,)*)> for F
        where
            F: FnOnce(A, $($value),*) -> Fut + Clone + Send + Sync + 'static,
            Fut: Future + Send + 'static,
            A: DeserializeOwned + JsonSchema + Send + 'static,
        {
            type Arguments = A;
            type Output = Fut::Output;

            fn call(
                self,
                arguments: A,
                _context: &Context,
            ) -> Result<impl Future<Output = Fut::Output> + Send + 'static + use<F, Fut, A, $($value),*>> {
                Ok(self(arguments, $($value::from_context(_context)?),*))
            }
        }
    };
}

function_with!();
function_with!(V1);
function_with!(V1 V2);
function_with!(V1 V2 V3);

/// A function with its arguments decoded, ready to run.
pub(super) type Start<R> =
    Box<dyn FnOnce(&Context) -> Result<BoxFuture<'static, Result<R>>> + Send>;

type Decode<R> = dyn Fn(&mut Reader<'_>) -> Result<Start<R>, DecodeError> + Send + Sync;

/// A function that gives an `R`, with its other types erased.
pub(super) struct Callable<R> {
    /// An error here is reported when the function is mounted.
    pub(super) input: Result<Arc<Input>, String>,
    pub(super) decode: Box<Decode<R>>,
}

impl<R: 'static> Callable<R> {
    pub(super) fn new<F, Shape, Kind>(function: F) -> Self
    where
        F: Function<Shape>,
        F::Output: IntoOutput<R, Kind>,
    {
        let decode = move |reader: &mut Reader<'_>| -> Result<Start<R>, DecodeError> {
            let (arguments, function) = (reader.value()?, function.clone());
            Ok(Box::new(move |context| {
                let work = function.call(arguments, context)?;
                Ok(Box::pin(async { work.await.into_output() }))
            }))
        };
        Self {
            input: Input::of::<F::Arguments>(),
            decode: Box::new(decode),
        }
    }

    pub(super) fn input(&self) -> Result<&Input, String> {
        self.input.as_deref().map_err(String::clone)
    }

    /// Checks and decodes arguments. The error names the field at fault.
    pub(super) fn prepare(&self, json: &str) -> Result<Start<R>, String> {
        self.input()?.read(json, &self.decode)
    }

    /// The same for arguments that travel as text.
    pub(super) fn prepare_texts(
        &self,
        texts: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Start<R>, String> {
        self.prepare(&self.input()?.typed(texts))
    }
}
