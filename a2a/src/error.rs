//! The protocol's errors, which are the engine's [`Error`] with a code and details.

use std::fmt::Display;

use serde_json::{Value, json};
use tieline_jsonrpc::json::DecodeError;
use tieline_jsonrpc::{Error, ErrorObject, code, excerpt};

pub(crate) const ERROR_INFO: &str = "type.googleapis.com/google.rpc.ErrorInfo";
pub(crate) const BAD_REQUEST: &str = "type.googleapis.com/google.rpc.BadRequest";
pub(crate) const DOMAIN: &str = "a2a-protocol.org";

macro_rules! reasons {
    ($($(#[$doc:meta])* $variant:ident = $code:literal $name:literal,)*) => {
        /// An error that A2A defines. It is the same on every binding.
        ///
        /// ```
        /// use tieline_a2a::Reason;
        ///
        /// let error = Reason::ContentTypeNotSupported.error("send a PNG");
        /// assert_eq!(error.code(), -32005);
        /// assert_eq!(Reason::of(&error), Some(Reason::ContentTypeNotSupported));
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Reason {
            $($(#[$doc])* $variant,)*
        }

        impl Reason {
            const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its JSON-RPC code.
            pub fn code(self) -> i64 {
                match self {
                    $(Self::$variant => $code,)*
                }
            }

            /// Its name in an `ErrorInfo` detail.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

reasons! {
    /// The task does not exist, has been dropped, or is somebody else's.
    TaskNotFound = -32001 "TASK_NOT_FOUND",
    /// The task has already ended.
    TaskNotCancelable = -32002 "TASK_NOT_CANCELABLE",
    /// The agent posts to no webhooks.
    PushNotificationNotSupported = -32003 "PUSH_NOTIFICATION_NOT_SUPPORTED",
    /// The agent does not do this, or not in the task's state.
    UnsupportedOperation = -32004 "UNSUPPORTED_OPERATION",
    /// The agent does not take a part's media type.
    ContentTypeNotSupported = -32005 "CONTENT_TYPE_NOT_SUPPORTED",
    /// An agent answered with something that breaks the protocol.
    InvalidAgentResponse = -32006 "INVALID_AGENT_RESPONSE",
    /// The card promises an extended card that the agent does not have.
    ExtendedAgentCardNotConfigured = -32007 "EXTENDED_AGENT_CARD_NOT_CONFIGURED",
    /// The caller did not ask for an extension that the agent requires.
    ExtensionSupportRequired = -32008 "EXTENSION_SUPPORT_REQUIRED",
    /// The agent does not speak the caller's version of the protocol.
    VersionNotSupported = -32009 "VERSION_NOT_SUPPORTED",
}

impl Reason {
    /// The reason that `error` has, if it is one of A2A's own.
    pub fn of(error: &Error) -> Option<Self> {
        Self::with_code(error.code())
    }

    /// An answer for the caller.
    pub fn error(self, message: impl Into<String>) -> Error {
        Error::new(self.code(), message).with_data([error_info(self.as_str())])
    }

    pub(crate) fn with_code(code: i64) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.code() == code)
    }

    /// The reason that a list of error details names.
    pub(crate) fn in_details(details: &[Value]) -> Option<Self> {
        let named = |it: &Self| {
            details
                .iter()
                .any(|info| info["@type"] == ERROR_INFO && info["reason"] == it.as_str())
        };
        Self::ALL.iter().copied().find(named)
    }
}

fn error_info(reason: &str) -> Value {
    json!({ "@type": ERROR_INFO, "reason": reason, "domain": DOMAIN })
}

/// An "Invalid params" answer that names the field at fault, also in a `BadRequest` detail.
pub fn invalid(field: &str, problem: impl Display) -> Error {
    let (field, problem) = (excerpt(field), problem.to_string());
    let violation = json!({ "field": field, "description": problem });
    let error = match &*field {
        "" => Error::invalid_params(format_args!("the request {problem}")),
        field => Error::invalid_params(format_args!("`{field}` {problem}")),
    };
    error.with_data([json!({ "@type": BAD_REQUEST, "fieldViolations": [violation] })])
}

pub(crate) fn undecodable(error: DecodeError) -> Error {
    invalid(
        error.path(),
        format_args!("is malformed: {}", error.message()),
    )
}

/// A fault on this side, or a wrong setting.
pub(crate) fn internal(cause: impl Display) -> Error {
    Error::internal(cause.to_string())
}

/// The code of a call that needs a caller and has none. The bindings answer with HTTP's 401.
pub(crate) const UNAUTHENTICATED: i64 = -31401;

/// An error's class in HTTP+JSON and gRPC.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Class {
    pub(crate) http: u16,
    pub(crate) grpc: i32,
    pub(crate) name: &'static str,
    /// The JSON-RPC code that it stands for when no reason is given.
    pub(crate) code: i64,
}

const fn class(http: u16, grpc: i32, name: &'static str, code: i64) -> Class {
    Class {
        http,
        grpc,
        name,
        code,
    }
}

const INVALID: Class = class(400, 3, "INVALID_ARGUMENT", code::INVALID_PARAMS);
const PRECONDITION: Class = class(400, 9, "FAILED_PRECONDITION", code::INVALID_REQUEST);
const NOT_FOUND: Class = class(404, 5, "NOT_FOUND", code::METHOD_NOT_FOUND);
const INTERNAL: Class = class(500, 13, "INTERNAL", code::INTERNAL_ERROR);

const CLASSES: [Class; 9] = [
    INVALID,
    class(501, 12, "UNIMPLEMENTED", code::METHOD_NOT_FOUND),
    class(503, 14, "UNAVAILABLE", code::OVERLOADED),
    class(429, 8, "RESOURCE_EXHAUSTED", code::OVERLOADED),
    class(499, 1, "CANCELLED", code::CANCELLED),
    class(401, 16, "UNAUTHENTICATED", UNAUTHENTICATED),
    INTERNAL,
    PRECONDITION,
    NOT_FOUND,
];

impl Class {
    pub(crate) const NOT_FOUND: Self = NOT_FOUND;

    pub(crate) fn find(is_it: impl FnMut(&Self) -> bool) -> Option<Self> {
        CLASSES.into_iter().find(is_it)
    }

    pub(crate) fn of(code: i64) -> Self {
        match (Reason::with_code(code), code) {
            (Some(Reason::TaskNotFound), _) => NOT_FOUND,
            (Some(Reason::InvalidAgentResponse), _) => INTERNAL,
            (Some(Reason::ContentTypeNotSupported), _) => INVALID,
            (_, code::PARSE_ERROR | code::INVALID_REQUEST) => INVALID,
            _ => Self::find(|it| it.code == code).unwrap_or(PRECONDITION),
        }
    }
}

/// The typed details of an error, which HTTP+JSON and gRPC require of A2A's own.
pub(crate) fn details(error: &ErrorObject) -> Vec<Value> {
    let given = error
        .data
        .as_ref()
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    let mut details: Vec<_> = given
        .filter(|it| it["@type"].is_string())
        .cloned()
        .collect();
    // The official SDKs know JSON-RPC's own errors by a reason too.
    let reason = match error.code {
        code::INVALID_PARAMS => Some("INVALID_PARAMS"),
        code::PARSE_ERROR | code::INVALID_REQUEST => Some("INVALID_REQUEST"),
        code::METHOD_NOT_FOUND => Some("METHOD_NOT_FOUND"),
        code::INTERNAL_ERROR => Some("INTERNAL_ERROR"),
        code => Reason::with_code(code).map(Reason::as_str),
    };
    if let Some(reason) = reason.filter(|_| !details.iter().any(|it| it["domain"] == DOMAIN)) {
        details.insert(0, error_info(reason));
    }
    details
}

/// The peer's error on HTTP+JSON or gRPC. Its reason says more than its class,
/// which differs between releases of the protocol.
pub(crate) fn from_peer(class: Option<Class>, message: &str, details: Vec<Value>) -> Error {
    let code = Reason::in_details(&details).map_or(class.unwrap_or(INTERNAL).code, Reason::code);
    let mut error = Error::new(code, message).into_reply();
    error.data = (!details.is_empty()).then(|| details.into());
    error.into()
}
