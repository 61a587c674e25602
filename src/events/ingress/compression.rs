//! The content codings of a request body.

use std::io::Read;

use encoding_rs::Encoding;
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

use super::response::RequestError;

const GZIP_MAGIC: [u8; 3] = [0x1F, 0x8B, 8];

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Gzip,
    Deflate,
}

impl Compression {
    pub(super) fn from_headers(headers: &HeaderMap) -> Result<Option<Self>, RequestError> {
        let lists = headers.get_all(CONTENT_ENCODING).iter().map(|value| value.as_bytes().to_ascii_lowercase());
        let lists = Vec::from_iter(lists);
        let codings = lists.iter().flat_map(|list| list.split(|byte| *byte == b',')).map(<[u8]>::trim_ascii);
        // Some clients put the charset in this header.
        let is_identity = |coding: &[u8]| matches!(coding, b"" | b"identity") || Encoding::for_label(coding).is_some();
        match Vec::from_iter(codings.filter(|coding| !is_identity(coding)))[..] {
            [] => Ok(None),
            [b"gzip" | b"x-gzip"] => Ok(Some(Self::Gzip)),
            [b"deflate"] => Ok(Some(Self::Deflate)),
            _ => Err(RequestError::UnsupportedEncoding),
        }
    }

    /// For a `.gz` file that is posted with no Content-Encoding.
    pub(super) fn from_content(bytes: &[u8]) -> Option<Self> {
        bytes.starts_with(&GZIP_MAGIC).then_some(Self::Gzip)
    }

    /// Stops as soon as the output exceeds `max_bytes`.
    pub(super) fn decompress(self, bytes: &[u8], max_bytes: usize) -> Result<Vec<u8>, RequestError> {
        // HTTP's `deflate` is zlib, but some clients omit the zlib header.
        let has_zlib_header = bytes
            .first_chunk()
            .is_some_and(|header| header[0] & 0x8F == 8 && u16::from_be_bytes(*header).is_multiple_of(31));
        let (decoder, name): (Box<dyn Read>, _) = match self {
            Self::Gzip => (Box::new(MultiGzDecoder::new(bytes)), "gzip"),
            Self::Deflate if has_zlib_header => (Box::new(ZlibDecoder::new(bytes)), "deflate"),
            Self::Deflate => (Box::new(DeflateDecoder::new(bytes)), "deflate"),
        };
        let mut output = Vec::new();
        match decoder.take(max_bytes as u64 + 1).read_to_end(&mut output) {
            Ok(byte_count) if byte_count > max_bytes => Err(RequestError::TooLarge { max_bytes }),
            Ok(_) => Ok(output),
            Err(error) => Err(RequestError::Invalid(format!(
                "The body is not valid {name} ({error}); compress it, or send no Content-Encoding."
            ))),
        }
    }
}
