//! Shorthands over the engine's macros.

/// A record with a free-form `_meta`.
macro_rules! message {
    (
        $(#[$attr:meta])* pub struct $name:ident { $($required:tt)* }
        $(optional { $($optional:tt)* })?
        $(defaulted { $($defaulted:tt)* })?
    ) => {
        tieline_jsonrpc::record! {
            $(#[$attr])* pub struct $name { $($required)* }
            optional {
                $($($optional)*)?
                /// Metadata for extensions.
                #[serde(rename = "_meta", deserialize_with = "tieline_jsonrpc::wire::lenient")]
                meta: $crate::types::Object,
            }
            defaulted { $($($defaulted)*)? }
        }
    };
}

/// A record that changes some members of something that the receiver holds.
macro_rules! upsert {
    (
        $(#[$attr:meta])* pub struct $name:ident { $($required:tt)* }
        changes { $($(#[$field_attr:meta])* $field:ident: $type:ty,)* }
    ) => {
        tieline_jsonrpc::record! {
            $(#[$attr])* pub struct $name { $($required)* }
            defaulted {
                $($(#[$field_attr])* $field: $crate::types::Change<$type>,)*
                /// Metadata for extensions, changed key by key.
                #[serde(rename = "_meta", deserialize_with = "tieline_jsonrpc::wire::lenient")]
                meta: $crate::types::Change<$crate::types::Object>,
            }
        }

        impl $name {
            /// Applies a later update of the same thing on top of this one.
            pub fn merge(&mut self, later: Self) {
                $(self.$field.merge(later.$field);)*
                self.meta.merge_keys(later.meta);
                self.extra.extend(later.extra);
            }
        }
    };
}

/// `From` for the variants of an enum that each wrap a type of their own.
macro_rules! wraps {
    ($enum:ident: $($variant:ident($body:ty)),* $(,)?) => {
        $(impl From<$body> for $enum {
            fn from(body: $body) -> Self {
                Self::$variant(body)
            }
        })*
    };
}
