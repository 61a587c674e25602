//! Declares a storage type from a table of JSON keys, with conversions to and from its domain type. The conversions are
//! exhaustive, so a new domain field or variant does not compile until the table lists it.

use std::collections::BTreeMap;

/// Converts by value between a domain type and its storage type, in either direction.
pub(super) trait Convert<T> {
    fn convert(self) -> T;
}

impl<A: Convert<B>, B> Convert<Option<B>> for Option<A> {
    fn convert(self) -> Option<B> {
        self.map(A::convert)
    }
}

impl<A: Convert<B>, B> Convert<Box<B>> for Box<A> {
    fn convert(self) -> Box<B> {
        Box::new(A::convert(*self))
    }
}

impl<K: Ord, A: Convert<B>, B> Convert<BTreeMap<K, B>> for BTreeMap<K, A> {
    fn convert(self) -> BTreeMap<K, B> {
        self.into_iter().map(|(key, value)| (key, value.convert())).collect()
    }
}

/// Implements [`Convert`] for types that are stored as they are, and for collections of convertible items.
macro_rules! stored_primitives {
    (values: $($value:ty),*; collections: $($collection:ident),*) => {
        $(impl Convert<$value> for $value {
            fn convert(self) -> Self { self }
        })*
        $(impl<A: Convert<B>, B> Convert<$collection<B>> for $collection<A> where $collection<B>: FromIterator<B> {
            fn convert(self) -> $collection<B> { self.into_iter().map(A::convert).collect() }
        })*
    };
}

/// Each row is `"key" => field: StoredType`. A field after `skip` is not stored, and is read as its default.
macro_rules! stored_struct {
    ($(#[$attribute:meta])* $stored:ident for $domain:ident {
        $($(#[$field_attribute:meta])* $key:literal => $field:ident: $type:ty,)*
    } $(skip $skipped:ident)*) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$attribute])*
        pub(super) struct $stored { $($(#[$field_attribute])* #[serde(rename = $key)] $field: $type,)* }
        impl Convert<$stored> for $domain {
            fn convert(self) -> $stored { $stored { $($field: self.$field.convert(),)* } }
        }
        impl Convert<$domain> for $stored {
            fn convert(self) -> $domain {
                $domain { $($field: self.$field.convert(),)* $($skipped: Default::default(),)* }
            }
        }
    };
}

/// Each row is `"tag" => Variant`, optionally followed by `(name: StoredType)` or by rows of fields in braces.
macro_rules! stored_enum {
    ($(#[$attribute:meta])* $stored:ident for $domain:ident {$(
        $(#[$variant_attribute:meta])* $tag:literal => $variant:ident
        $(($value:ident: $value_type:ty))? $({ $($key:literal => $field:ident: $type:ty),* })?,
    )*}) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$attribute])*
        enum $stored {$(
            $(#[$variant_attribute])* #[serde(rename = $tag)]
            $variant $(($value_type))? $({ $(#[serde(rename = $key)] $field: $type),* })?,
        )*}
        stored_enum!(@convert $domain, $stored, $($variant $(($value))? $({ $($field)* })?)*);
        stored_enum!(@convert $stored, $domain, $($variant $(($value))? $({ $($field)* })?)*);
    };
    (@convert $from:ident, $to:ident, $($variant:ident $(($value:ident))? $({ $($field:ident)* })?)*) => {
        impl Convert<$to> for $from {
            fn convert(self) -> $to {
                match self {$(
                    Self::$variant $(($value))? $({ $($field),* })? =>
                        $to::$variant $(($value.convert()))? $({ $($field: $field.convert()),* })?,
                )*}
            }
        }
    };
}

pub(super) use {stored_enum, stored_primitives, stored_struct};
