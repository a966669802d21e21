//! Records with the members that every message of a kind has.

/// A record with more optional members, given first in brackets.
macro_rules! record_with {
    (
        [$($common:tt)*]
        $(#[$attr:meta])* pub struct $name:ident { $($required:tt)* }
        $(optional { $($optional:tt)* })?
    ) => {
        tieline_jsonrpc::record! {
            $(#[$attr])* pub struct $name { $($required)* }
            optional { $($($optional)*)? $($common)* }
        }
    };
}

/// A record with a free-form `_meta`.
macro_rules! extensible {
    ($($record:tt)*) => {
        record_with! {
            [
                /// Metadata for extensions.
                #[serde(rename = "_meta", deserialize_with = "tieline_jsonrpc::wire::lenient")]
                meta: $crate::types::Object,
            ]
            $($record)*
        }
    };
}

/// The params of a request.
macro_rules! params {
    ($(#[$attr:meta])* pub struct $name:ident $($body:tt)*) => {
        record_with! {
            [
                /// What the sender says about itself and about this request.
                #[serde(rename = "_meta")]
                meta: $crate::types::RequestMeta,
            ]
            $(#[$attr])* pub struct $name $($body)*
        }
    };
}

/// The params of a notification.
macro_rules! notification {
    ($($record:tt)*) => {
        record_with! {
            [
                /// The subscription that this belongs to, and other metadata.
                #[serde(rename = "_meta")]
                meta: $crate::types::NotificationMeta,
            ]
            $($record)*
        }
    };
}

/// The result of a request to a server.
macro_rules! result {
    (@with [$($common:tt)*] {$($methods:tt)*} $(#[$attr:meta])* pub struct $name:ident $($body:tt)*) => {
        record_with! {
            [
                $($common)*
                /// Whether this is the final answer. A server fills it in.
                result_type: $crate::types::ResultType,
                /// The server's identity, and other metadata.
                #[serde(rename = "_meta")]
                meta: $crate::types::ResultMeta,
            ]
            $(#[$attr])* pub struct $name $($body)*
        }

        impl $crate::types::ServerResult for $name {
            fn result_type_mut(&mut self) -> &mut Option<$crate::types::ResultType> {
                &mut self.result_type
            }

            fn meta_mut(&mut self) -> &mut Option<$crate::types::ResultMeta> {
                &mut self.meta
            }

            fn extra_mut(&mut self) -> &mut $crate::types::Object {
                &mut self.extra
            }

            $($methods)*
        }
    };
    ($($record:tt)*) => {
        result! { @with [] {} $($record)* }
    };
}

/// A result that a client may cache.
macro_rules! cacheable {
    ($($record:tt)*) => {
        result! {
            @with [
                /// For how many milliseconds this stays fresh. None means 0.
                #[serde(deserialize_with = "tieline_jsonrpc::wire::lenient")]
                ttl_ms: u64,
                /// Who may share a cached copy. None means private.
                #[serde(deserialize_with = "tieline_jsonrpc::wire::lenient")]
                cache_scope: $crate::types::CacheScope,
            ] {
                fn cache_hints_mut(
                    &mut self,
                ) -> Option<(&mut Option<u64>, &mut Option<$crate::types::CacheScope>)> {
                    Some((&mut self.ttl_ms, &mut self.cache_scope))
                }
            }
            $($record)*
        }
    };
}

/// One page of a list.
macro_rules! page {
    ($(#[$attr:meta])* pub struct $name:ident { $items:ident: $item:ty }) => {
        cacheable! {
            $(#[$attr])*
            pub struct $name {
                /// The entries of this page.
                $items: Vec<$item>,
            }
            optional {
                /// Asks for the next page. Absent on the last.
                next_cursor: String,
            }
        }

        impl $crate::types::Page for $name {
            type Item = $item;

            fn from_parts(items: Vec<$item>, next_cursor: Option<String>) -> Self {
                Self { next_cursor, ..Self::new(items) }
            }

            fn parts_mut(&mut self) -> (&mut Vec<$item>, &mut Option<String>) {
                (&mut self.$items, &mut self.next_cursor)
            }

            fn into_parts(self) -> (Vec<$item>, Option<String>) {
                (self.$items, self.next_cursor)
            }
        }
    };
}
