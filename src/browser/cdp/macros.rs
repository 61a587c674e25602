//! Declares CDP messages and types without repeating their serde attributes.

/// An enum with one `"Domain.method" => Variant { parameters }` entry per CDP method.
macro_rules! cdp_methods {
    ($(#[$meta:meta])* enum $name:ident$(<$lifetime:lifetime>)? { $($method:literal => $variant:ident $fields:tt)* }) => {
        $(#[$meta])*
        #[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
        pub(crate) enum $name$(<$lifetime>)? { $(#[serde(rename = $method)] $variant $fields),* }

        impl$(<$lifetime>)? $name$(<$lifetime>)? {
            #[allow(dead_code, reason = "only events use it")]
            pub(super) const METHODS: &'static [&'static str] = &[$($method),*];
        }
    };
}

/// Structs that derive `$derive`, with public fields that are camelCase in JSON.
macro_rules! cdp_types {
    ($derive:ident: $($(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty),* })*) => {$(
        $(#[$meta])*
        #[derive(serde::$derive)]
        #[serde(rename_all = "camelCase")]
        pub(crate) struct $name { $($(#[$field_meta])* pub $field: $type),* }
    )*};
}

pub(super) use {cdp_methods, cdp_types};
