//! Compact JSON, appended to a buffer. It writes what serde_json writes, but
//! escapes text with vector instructions, which serde_json has no hook for.

use serde::ser::{self, Error as _, Serialize};
use serde_json::Error;

use super::plain::quote_plain;

type Result<T = ()> = std::result::Result<T, Error>;

/// Appends `value` to `out` as JSON on one line.
#[inline]
pub fn write<T: Serialize + ?Sized>(out: &mut Vec<u8>, value: &T) -> Result {
    value.serialize(Writer {
        out,
        verbatim: false,
    })
}

/// Appends `text` to `out` as a JSON string.
pub fn write_str(out: &mut Vec<u8>, text: &str) {
    if !quote_plain(out, text.as_bytes()) {
        escape(out, text);
    }
}

/// Appends text that is already JSON, on one line.
pub fn write_raw(out: &mut Vec<u8>, json: &str) {
    let start = out.len();
    out.extend_from_slice(json.as_bytes());
    // In valid JSON a line end can only be white space.
    for line_end in memchr::memchr2_iter(b'\n', b'\r', json.as_bytes()) {
        out[start + line_end] = b' ';
    }
}

/// The escaper reserves six times its input, so long text goes in pieces.
#[inline(never)]
fn escape(out: &mut Vec<u8>, text: &str) {
    const PIECE: usize = 16 * 1024;
    let (first, mut rest) = text.split_at(text.floor_char_boundary(PIECE));
    json_escape_simd::escape_into(first, out);
    while !rest.is_empty() {
        let piece;
        (piece, rest) = rest.split_at(rest.floor_char_boundary(PIECE));
        // Drop the closing quote, and let the next opening quote land on the byte before it.
        let joint = out.len() - 2;
        let covered = out[joint];
        out.truncate(joint);
        json_escape_simd::escape_into(piece, out);
        out[joint] = covered;
    }
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    /// The string that comes is JSON text: a `RawValue`, or a `Number` under `arbitrary_precision`.
    verbatim: bool,
}

impl<'a> Writer<'a> {
    #[inline]
    fn open(self, bracket: u8, close: &'static str) -> Result<List<'a>> {
        self.out.push(bracket);
        Ok(List {
            out: self.out,
            close,
            is_empty: true,
        })
    }

    #[inline]
    fn variant(self, name: &str) -> Self {
        self.out.push(b'{');
        write_str(self.out, name);
        self.out.push(b':');
        self
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result {
            serde_json::Serializer::new(self.out).$method(value)
        }
    )*};
}

impl<'a> ser::Serializer for Writer<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = List<'a>;
    type SerializeTuple = List<'a>;
    type SerializeTupleStruct = List<'a>;
    type SerializeTupleVariant = List<'a>;
    type SerializeMap = List<'a>;
    type SerializeStruct = List<'a>;
    type SerializeStructVariant = List<'a>;

    scalars! {
        serialize_bool(bool) serialize_char(char) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i128(i128) serialize_u128(u128) serialize_f32(f32) serialize_f64(f64)
        serialize_unit_struct(&'static str)
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result {
        if self.verbatim {
            write_raw(self.out, text);
        } else {
            write_str(self.out, text);
        }
        Ok(())
    }

    #[inline]
    fn serialize_unit(self) -> Result {
        self.out.extend_from_slice(b"null");
        Ok(())
    }

    #[inline]
    fn serialize_none(self) -> Result {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result {
        self.serialize_str(variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T>(self, _: &str, _: u32, variant: &str, value: &T) -> Result
    where
        T: Serialize + ?Sized,
    {
        let out = self.variant(variant).out;
        write(out, value)?;
        out.push(b'}');
        Ok(())
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<List<'a>> {
        self.open(b'[', "]")
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<List<'a>> {
        self.open(b'[', "]")
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<List<'a>> {
        self.open(b'[', "]")
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, name: &str, _: usize) -> Result<List<'a>> {
        self.variant(name).open(b'[', "]}")
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<List<'a>> {
        self.open(b'{', "}")
    }

    #[inline]
    fn serialize_struct(self, name: &str, _: usize) -> Result<List<'a>> {
        if name.starts_with("$serde_json::private::") {
            return Ok(List {
                out: self.out,
                close: "",
                is_empty: true,
            });
        }
        self.open(b'{', "}")
    }

    fn serialize_struct_variant(self, _: &str, _: u32, name: &str, _: usize) -> Result<List<'a>> {
        self.variant(name).open(b'{', "}}")
    }
}

/// An open array or object.
struct List<'a> {
    out: &'a mut Vec<u8>,
    /// Empty for the struct in which serde_json wraps verbatim text.
    close: &'static str,
    is_empty: bool,
}

impl List<'_> {
    #[inline]
    fn separate(&mut self) {
        if !std::mem::take(&mut self.is_empty) {
            self.out.push(b',');
        }
    }

    #[inline]
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.separate();
        write(self.out, value)
    }

    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result {
        let verbatim = self.close.is_empty();
        if !verbatim {
            self.separate();
            write_str(self.out, name);
            self.out.push(b':');
        }
        value.serialize(Writer {
            out: self.out,
            verbatim,
        })
    }

    #[inline]
    fn close(self) -> Result {
        match self.close.as_bytes() {
            [bracket] => self.out.push(*bracket),
            brackets => self.out.extend_from_slice(brackets),
        }
        Ok(())
    }

    /// Quotes a key that was written as a number or a boolean.
    #[cold]
    fn quote_key(&mut self, start: usize) -> Result {
        if matches!(self.out.get(start), Some(b'{' | b'[' | b'n') | None) {
            return Err(Error::custom("a key must be a string"));
        }
        self.out.insert(start, b'"');
        self.out.push(b'"');
        Ok(())
    }
}

macro_rules! lists {
    ($($kind:ident::$method:ident($($name:ident)?) => $step:ident;)*) => {$(
        impl ser::$kind for List<'_> {
            type Ok = ();
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &str,)? value: &T) -> Result {
                self.$step($($name,)? value)
            }

            #[inline]
            fn end(self) -> Result {
                self.close()
            }
        }
    )*};
}

lists! {
    SerializeSeq::serialize_element() => item;
    SerializeTuple::serialize_element() => item;
    SerializeTupleStruct::serialize_field() => item;
    SerializeTupleVariant::serialize_field() => item;
    SerializeStruct::serialize_field(name) => field;
    SerializeStructVariant::serialize_field(name) => field;
}

impl ser::SerializeMap for List<'_> {
    type Ok = ();
    type Error = Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result {
        self.separate();
        let start = self.out.len();
        write(self.out, key)?;
        if self.out.get(start) != Some(&b'"') {
            self.quote_key(start)?;
        }
        self.out.push(b':');
        Ok(())
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        write(self.out, value)
    }

    #[inline]
    fn end(self) -> Result {
        self.close()
    }
}
