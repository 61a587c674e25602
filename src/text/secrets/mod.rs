//! Masks secrets in text, before it is stored or sent.
//!
//! Only known values and unmistakable formats are masked, never a value by the name of its key. Three passes find
//! candidates: `runs` for tokens, `@` for URL passwords, and `literals` for headers, private keys and known values.

mod authorization;
mod catalog;
mod json;
mod literals;
mod mask;
mod private_key;
mod runs;
mod span;
#[cfg(test)]
mod tests;
mod token;
mod url;

pub(crate) use json::{compute_short_digest, mask_json, mask_json_string, mask_strings};
pub(crate) use literals::register_secret;
pub(crate) use mask::{
    LineMasker, PrivateKeyFilter, find_first_secret, mask_line, mask_partial_text, mask_prefix, mask_secrets,
    mask_string, set_masking_enabled,
};
pub(crate) use url::CALLBACK_PATH;
