//! Random identifiers.

/// A version 4 UUID from the system's secure generator, as 32 hexadecimal digits.
pub(crate) fn generate_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
