//! Decrypts a body as Feishu encrypts it: AES-256-CBC, whose key is the SHA-256 of the secret.

use aes::Aes256;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, KeyIvInit};
use sha2::{Digest, Sha256};

use super::signature::decode_base64;

const IV_BYTES: usize = 16;

/// `encoded` is the base64 of the IV followed by the ciphertext. The result is not authenticated.
pub(super) fn decrypt_text(encoded: &str, secret: &str) -> Option<String> {
    let mut bytes = decode_base64(encoded)?;
    let (iv, ciphertext) = bytes.split_at_mut_checked(IV_BYTES)?;
    let decryptor = cbc::Decryptor::<Aes256>::new_from_slices(&Sha256::digest(secret), iv).ok()?;
    String::from_utf8(decryptor.decrypt_padded::<Pkcs7>(ciphertext).ok()?.to_vec()).ok()
}
