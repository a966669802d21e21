//! The macros that declare wire types. A crate that uses them depends on
//! `serde` with its `derive` feature.

/// Declares a JSON object as a `non_exhaustive` struct with camelCase members.
///
/// - Fields of the first block are required, and are the arguments of `new`.
///   With none, the type also implements `Default`.
/// - `optional` fields become `Option`s, left out when `None`.
/// - `defaulted` fields keep their type, and are left out at their default.
/// - Optional and defaulted fields get a setter of the same name.
/// - Unknown members are kept in `extra`.
///
/// Fields take further `#[serde(…)]` attributes, such as `rename` or one of the
/// decoders in [`wire`](crate::wire).
///
/// ```
/// tieline_jsonrpc::record! {
///     /// A document.
///     pub struct Page {
///         /// Where it is.
///         page_url: String,
///     }
///     optional {
///         /// What it is called.
///         #[serde(deserialize_with = "tieline_jsonrpc::wire::lenient")]
///         title: String,
///     }
///     defaulted {
///         /// What it is about.
///         tags: Vec<String>,
///     }
/// }
///
/// let page = Page::new("a.html").title("A");
/// assert_eq!(serde_json::to_string(&page)?, r#"{"pageUrl":"a.html","title":"A"}"#);
///
/// let page: Page = serde_json::from_str(r#"{"pageUrl":"b.html","title":7,"lang":"en"}"#)?;
/// assert_eq!((page.title, &page.extra["lang"]), (None, &"en".into()));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[macro_export]
macro_rules! record {
    (
        $(#[$attr:meta])*
        $vis:vis struct $name:ident {
            $($(#[$required_attr:meta])* $required:ident: $required_type:ty),* $(,)?
        }
        $(optional {
            $($(#[$optional_attr:meta])* $optional:ident: $optional_type:ty),* $(,)?
        })?
        $(defaulted {
            $($(#[$defaulted_attr:meta])* $defaulted:ident: $defaulted_type:ty),* $(,)?
        })?
    ) => {
        #[derive(Clone, Debug, PartialEq, ::serde::Serialize, ::serde::Deserialize)]
        #[serde(rename_all = "camelCase", expecting = "an object")]
        #[non_exhaustive]
        $(#[$attr])*
        $vis struct $name {
            $($(#[$required_attr])* $vis $required: $required_type,)*
            $($(
                $(#[$optional_attr])*
                #[serde(default, skip_serializing_if = "Option::is_none")]
                $vis $optional: Option<$optional_type>,
            )*)?
            $($(
                $(#[$defaulted_attr])*
                #[serde(default, skip_serializing_if = "::tieline_jsonrpc::wire::is_default")]
                $vis $defaulted: $defaulted_type,
            )*)?
            /// Members that this version does not know, kept as they came.
            #[serde(flatten)]
            $vis extra: $crate::wire::Object,
        }

        #[allow(dead_code, clippy::wrong_self_convention, clippy::too_many_arguments)]
        impl $name {
            /// Creates one from its required members.
            $vis fn new($($required: impl Into<$required_type>),*) -> Self {
                Self {
                    $($required: $required.into(),)*
                    $($($optional: None,)*)?
                    $($($defaulted: Default::default(),)*)?
                    extra: Default::default(),
                }
            }
            $($(
                #[doc = concat!("Sets `", stringify!($optional), "`.")]
                #[must_use]
                $vis fn $optional(mut self, value: impl Into<$optional_type>) -> Self {
                    self.$optional = Some(value.into());
                    self
                }
            )*)?
            $($(
                #[doc = concat!("Sets `", stringify!($defaulted), "`.")]
                #[must_use]
                $vis fn $defaulted(mut self, value: impl Into<$defaulted_type>) -> Self {
                    self.$defaulted = value.into();
                    self
                }
            )*)?
        }

        $crate::record!(@default $name $($required)*);
    };
    (@default $name:ident) => {
        impl Default for $name {
            fn default() -> Self {
                Self::new()
            }
        }
    };
    (@default $name:ident $($required:ident)+) => {};
}

/// Declares an enum of strings, with an `Unknown` variant for the rest.
///
/// ```
/// tieline_jsonrpc::open_enum! {
///     /// Who spoke.
///     pub enum Role {
///         /// A person.
///         User = "user",
///     }
/// }
///
/// assert_eq!(Role::User.as_str(), "user");
/// assert_eq!(serde_json::from_str::<Role>(r#""robot""#)?, Role::Unknown("robot".into()));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[macro_export]
macro_rules! open_enum {
    (
        $(#[$attr:meta])*
        $vis:vis enum $name:ident {
            $($(#[$variant_attr:meta])* $variant:ident = $text:literal),* $(,)?
        }
    ) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        $(#[$attr])*
        $vis enum $name {
            $($(#[$variant_attr])* $variant,)*
            /// A value that this version does not know.
            Unknown(String),
        }

        impl $name {
            /// The value as it is written on the wire.
            $vis fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $text,)*
                    Self::Unknown(text) => text,
                }
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                match text {
                    $($text => Self::$variant,)*
                    _ => Self::Unknown(text.to_owned()),
                }
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl ::serde::Serialize for $name {
            fn serialize<S>(&self, serializer: S) -> ::std::result::Result<S::Ok, S::Error>
            where
                S: ::serde::Serializer,
            {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> ::serde::Deserialize<'de> for $name {
            fn deserialize<D>(deserializer: D) -> ::std::result::Result<Self, D::Error>
            where
                D: ::serde::Deserializer<'de>,
            {
                $crate::wire::text(deserializer).map(|text| Self::from(&*text))
            }
        }
    };
}

/// Declares an enum of objects told apart by one member, with an `Unknown`
/// variant that keeps an object of any other kind whole. A known tag with a
/// malformed body is an error.
///
/// ```
/// tieline_jsonrpc::record! {
///     /// Plain text.
///     pub struct Text {
///         /// The words.
///         text: String,
///     }
/// }
/// tieline_jsonrpc::tagged_union! {
///     /// A piece of a message.
///     pub enum Block by "type" {
///         /// Plain text.
///         Text(Text) = "text",
///     }
/// }
///
/// let block: Block = serde_json::from_str(r#"{"text":"hi","type":"text"}"#)?;
/// assert_eq!(block, Block::Text(Text::new("hi")));
///
/// let newer = r#"{"notes":3,"type":"music"}"#;
/// let block: Block = serde_json::from_str(newer)?;
/// assert_eq!(block.tag(), "music");
/// assert_eq!(serde_json::to_string(&block)?, newer);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[macro_export]
macro_rules! tagged_union {
    (
        $(#[$attr:meta])*
        $vis:vis enum $name:ident by $tag:literal {
            $($(#[$variant_attr:meta])* $variant:ident($body:ty) = $text:literal),* $(,)?
        }
    ) => {
        #[derive(Clone, Debug, PartialEq, ::serde::Serialize)]
        #[serde(tag = $tag)]
        #[non_exhaustive]
        #[allow(clippy::large_enum_variant)]
        $(#[$attr])*
        $vis enum $name {
            $($(#[$variant_attr])* #[serde(rename = $text)] $variant($body),)*
            /// A kind that this version does not know, with its tag.
            #[serde(untagged)]
            Unknown($crate::wire::Object),
        }

        impl $name {
            #[doc = concat!("The value of `", $tag, "`.")]
            #[allow(dead_code)]
            $vis fn tag(&self) -> &str {
                match self {
                    $(Self::$variant(_) => $text,)*
                    Self::Unknown(object) => {
                        object.get($tag).and_then(|tag| tag.as_str()).unwrap_or_default()
                    }
                }
            }
        }

        impl $crate::wire::Tagged for $name {
            const TAG: &'static str = $tag;

            fn from_tag<'de, D>(tag: Option<&str>, rest: D) -> ::std::result::Result<Self, D::Error>
            where
                D: ::serde::Deserializer<'de>,
            {
                match tag {
                    $(Some($text) => ::serde::Deserialize::deserialize(rest).map(Self::$variant),)*
                    Some(other) => {
                        let mut object: $crate::wire::Object =
                            ::serde::Deserialize::deserialize(rest)?;
                        object.insert($tag.to_owned(), other.into());
                        Ok(Self::Unknown(object))
                    }
                    None => Err(::serde::de::Error::missing_field($tag)),
                }
            }
        }

        impl<'de> ::serde::Deserialize<'de> for $name {
            fn deserialize<D>(deserializer: D) -> ::std::result::Result<Self, D::Error>
            where
                D: ::serde::Deserializer<'de>,
            {
                $crate::wire::deserialize_tagged(deserializer)
            }
        }
    };
}
