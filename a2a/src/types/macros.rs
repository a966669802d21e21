//! One declaration of each A2A type gives its ProtoJSON and its protobuf form.

/// A [`record!`](tieline_jsonrpc::record) whose fields carry their protobuf
/// number and, where it differs, the snake_case name that ProtoJSON also allows.
///
/// Required members may be missing on input, because ProtoJSON writers drop
/// empty ones and protobuf cannot tell; `validate` enforces them.
macro_rules! message {
    (
        $(#[$attr:meta])*
        pub struct $name:ident {
            $($(#[$r_attr:meta])* $r:ident: $r_type:ty = $r_tag:literal $(or $r_alias:literal)?),* $(,)?
        }
        $(optional {
            $($(#[$o_attr:meta])* $o:ident: $o_type:ty = $o_tag:literal $(or $o_alias:literal)?),* $(,)?
        })?
        $(defaulted {
            $($(#[$d_attr:meta])* $d:ident: $d_type:ty = $d_tag:literal $(or $d_alias:literal)?),* $(,)?
        })?
    ) => {
        tieline_jsonrpc::record! {
            $(#[$attr])*
            pub struct $name {
                $(
                    $(#[$r_attr])*
                    #[serde(default, deserialize_with = "crate::types::json::or_default" $(, alias = $r_alias)?)]
                    $r: $r_type,
                )*
            }
            optional {
                $($(
                    $(#[$o_attr])*
                    #[serde(deserialize_with = "crate::types::json::Json::read" $(, alias = $o_alias)?)]
                    $o: $o_type,
                )*)?
            }
            defaulted {
                $($(
                    $(#[$d_attr])*
                    #[serde(deserialize_with = "crate::types::json::or_default" $(, alias = $d_alias)?)]
                    $d: $d_type,
                )*)?
            }
        }

        impl crate::types::json::Json for $name {
            fn forget_unknown(&mut self) {
                self.extra.clear();
                $(self.$r.forget_unknown();)*
                $($(self.$o.iter_mut().for_each(|value| value.forget_unknown());)*)?
                $($(self.$d.forget_unknown();)*)?
            }
        }

        #[cfg(feature = "grpc")]
        #[allow(unused, clippy::match_single_binding)]
        impl crate::types::protobuf::Fields for $name {
            fn write_fields(&self, out: &mut Vec<u8>) {
                use crate::types::protobuf::Field;
                $(self.$r.write($r_tag, out);)*
                $($(if let Some(value) = &self.$o {
                    value.write($o_tag, out);
                })*)?
                $($(if !tieline_jsonrpc::wire::is_default(&self.$d) {
                    self.$d.write($d_tag, out);
                })*)?
            }

            fn read_field(
                &mut self,
                tag: u32,
                wire: crate::types::protobuf::Wire<'_>,
            ) -> Result<(), crate::types::protobuf::Malformed> {
                use crate::types::protobuf::Field;
                let (name, read) = match tag {
                    $($r_tag => (stringify!($r), self.$r.absorb(wire)),)*
                    $($($o_tag => (stringify!($o), Field::optional(wire).map(|value| self.$o = value)),)*)?
                    $($($d_tag => (stringify!($d), self.$d.absorb(wire)),)*)?
                    _ => ("", Ok::<(), crate::types::protobuf::Malformed>(())),
                };
                read.map_err(|error| error.within(name))
            }
        }
    };
}

/// A protobuf `oneof`: in JSON, an object whose one member names the variant.
macro_rules! oneof {
    (
        $(#[$attr:meta])*
        pub enum $name:ident {
            $($(#[$v_attr:meta])* $variant:ident($body:ty) = $tag:literal as $key:literal $(or $alias:literal)?),* $(,)?
        }
    ) => {
        $(#[$attr])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize)]
        #[non_exhaustive]
        #[allow(clippy::large_enum_variant)]
        pub enum $name {
            $($(#[$v_attr])* #[serde(rename = $key)] $variant($body),)*
            /// A kind that this version does not know, kept as it came.
            #[serde(untagged)]
            Unknown(tieline_jsonrpc::wire::Object),
        }

        impl Default for $name {
            fn default() -> Self {
                Self::Unknown(Default::default())
            }
        }

        $(impl From<$body> for $name {
            fn from(body: $body) -> Self {
                Self::$variant(body)
            }
        })*

        impl crate::types::json::OneOf for $name {
            fn variant<'de, A: serde::de::MapAccess<'de>>(
                key: &str,
                map: &mut A,
            ) -> Result<Option<Option<Self>>, A::Error> {
                Ok(match key {
                    $($key $(| $alias)? => Some(map.next_value::<Option<$body>>()?.map(Self::$variant)),)*
                    _ => None,
                })
            }

            fn unknown(members: tieline_jsonrpc::wire::Object) -> Self {
                Self::Unknown(members)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                crate::types::json::one_of(deserializer)
            }
        }

        impl crate::types::json::Json for $name {
            fn forget_unknown(&mut self) {
                match self {
                    $(Self::$variant(body) => body.forget_unknown(),)*
                    Self::Unknown(members) => members.clear(),
                }
            }
        }

        #[cfg(feature = "grpc")]
        impl crate::types::protobuf::Fields for $name {
            fn write_fields(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant(body) => crate::types::protobuf::Field::write(body, $tag, out),)*
                    Self::Unknown(_) => {}
                }
            }

            fn read_field(
                &mut self,
                tag: u32,
                wire: crate::types::protobuf::Wire<'_>,
            ) -> Result<(), crate::types::protobuf::Malformed> {
                match tag {
                    $($tag => {
                        let body = crate::types::protobuf::Field::read(wire);
                        *self = Self::$variant(body.map_err(|error| error.within($key))?);
                    })*
                    _ => {}
                }
                Ok(())
            }
        }
    };
}

/// A protobuf enum: in JSON a name, though a number is read too.
macro_rules! enumeration {
    (
        $(#[$attr:meta])*
        pub enum $name:ident {
            $($(#[$v_attr:meta])* $variant:ident = $number:literal as $text:literal),* $(,)?
        }
    ) => {
        $(#[$attr])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$v_attr])* $variant,)*
            /// A name or number that this version does not know.
            Unknown(String),
        }

        impl $name {
            /// The value as it is written in JSON.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $text,)*
                    Self::Unknown(text) => text,
                }
            }

            #[allow(dead_code)]
            pub(crate) fn number(&self) -> i32 {
                match self {
                    $(Self::$variant => $number,)*
                    Self::Unknown(text) => text.parse().unwrap_or_default(),
                }
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                match text {
                    $($text | stringify!($number) => Self::$variant,)*
                    _ => Self::Unknown(text.to_owned()),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                crate::types::json::scalar(deserializer, |text| Ok(Self::from(text)))
            }
        }

        impl crate::types::json::Json for $name {}

        #[cfg(feature = "grpc")]
        impl crate::types::protobuf::Field for $name {
            fn write(&self, tag: u32, out: &mut Vec<u8>) {
                self.number().write(tag, out);
            }

            fn read(wire: crate::types::protobuf::Wire<'_>) -> Result<Self, crate::types::protobuf::Malformed> {
                i32::read(wire).map(|number| Self::from(&*number.to_string()))
            }
        }
    };
}
